"""Keeps each row's last outcome, and from those writes the page, the plot and README's table."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from benches.harness import plot, report
from benches.harness.outcome import Goal, Outcome

RESULTS, PAGE, PLOT = "benches/results.json", "docs/benchmarks.md", "docs/pictures/speed.svg"
README = "README.md"
README_ROWS = """
    text/causal_lm/english text/masked_lm/english chat/public megatron/batches ids/causal_lm
    images/train recipes/deit vision_chat/smolvlm pages/thumbnails
"""


def save(root: Path, order: Iterable[str], row: str, outcome: Outcome) -> None:
    """Replaces `row`'s outcome in the tree at `root`. Rows that are not in `order` are dropped."""
    file = root / RESULTS
    stored = (json.loads(file.read_text()) if file.exists() else {}) | {row: asdict(outcome)}
    stored = {name: stored[name] for name in order if name in stored}
    rows = (f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in stored.items())
    _write(file, "{\n" + ",\n".join(rows) + "\n}\n")

    outcomes = {
        name: Outcome(**fields | {"goals": [Goal(**goal) for goal in fields["goals"]]})
        for name, fields in stored.items()
    }
    suite = row.split("/")[0]
    own = [found for name, found in outcomes.items() if name.split("/")[0] == suite]
    page = _with_section((root / PAGE).read_text(), suite, report.section(own))
    if any(found.goals for found in outcomes.values()):
        headline = report.headline(list(outcomes.values()))
        if pairs := report.beside([goal for found in outcomes.values() for goal in found.goals]):
            _write(root / PLOT, plot.draw(pairs))
            headline += f"\n\n![{plot.TITLE}]({PLOT.removeprefix('docs/')})"
        page = _with_section(page, "headline", headline)
    _write(root / PAGE, page)
    if (root / README).exists():
        chosen = [outcomes[name] for name in README_ROWS.split() if name in outcomes]
        readme = (root / README).read_text()
        _write(root / README, _with_section(readme, "summary", report.summary(chosen)))


def _with_section(page: str, name: str, text: str) -> str:
    """Replaces what stands between `<!-- name -->` and `<!-- /name -->`."""
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    return f"{page[: page.index(opening)]}{opening}\n{text}\n{page[page.index(closing) :]}"


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".part")
    draft.write_text(text, encoding="utf-8")
    draft.replace(file)
