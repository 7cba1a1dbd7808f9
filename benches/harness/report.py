"""Writes figures as Markdown, with the conditions under which they were taken."""

import datetime
import os
import platform
import re
import shlex
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import median

from benches.harness import corpus
from benches.harness.bench import Bench


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def spread(values: Sequence[float]) -> str:
    """The median, then the range, with the decimals that give the median three digits."""
    middle = median(values)
    decimals = 0 if middle >= 100 else 1 if middle >= 10 else 2
    low, high = min(values), max(values)
    span = f" ({low:.{decimals}f}-{high:.{decimals}f})" if len(values) > 1 else ""
    return f"{middle:.{decimals}f}{span}"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def conditions(bench: Bench) -> str:
    peers = [package for peer in bench.peers for package in peer.packages]
    versions = ", ".join(f"{name} {version(name)}" for name in ["feedmill", "numpy", *peers])
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    # The folder's place on this machine means nothing to a reader.
    folders = r"(--data|--photos|--documents)[ =]('[^']*'|\S+)"
    command = re.sub(folders, r"\1 DIR", shlex.join(sys.argv[1:]))
    return (
        f"Measured on {datetime.date.today()} by `{f'benches/run {command}'.strip()}`. "
        f"Rounds: {bench.rounds}. Shards: {len(bench.plain)}, "
        f"{corpus.size(bench.plain) / 1e6:.1f} MB as plain JSON lines. "
        f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}. "
        f"Python {platform.python_version()}, {versions}."
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.machine()


def replace_section(page: Path, name: str, text: str) -> None:
    """Replaces what stands between `<!-- name -->` and `<!-- /name -->`."""
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    old = page.read_text()
    before, after = old[: old.index(opening)], old[old.index(closing) :]
    page.write_text(f"{before}{opening}\n{text}\n{after}")
