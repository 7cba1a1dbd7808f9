"""The command line: picks rows, runs them, and prints and stores their tables."""

import argparse
import importlib
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from benches.harness import process, report, store
from benches.harness.bench import Bench, CheckError, progress
from benches.harness.outcome import Outcome, Unmeasurable
from feedmill import _native

ROOT = Path(__file__).resolve().parent.parent
SPEED = [
    "text",
    "tokenizers",
    "patterns",
    "models",
    "ids",
    "images",
    "pages",
    "words",
    "engine",
    "mix",
]
SPEED += ["instructions", "megatron", "processes", "chat", "vision_chat", "recipes"]
OTHERS = ["start", "scale", "storage", "fair_shares"]
ROWS: dict[str, Callable[[Bench], Outcome]] = {
    f"{suite}/{name}": measure
    for suite in SPEED + OTHERS
    for name, measure in importlib.import_module(f"benches.suites.{suite}").ROWS.items()
}
ROUNDS = 3


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("benches/run", description="Feedmill beside tuned peers.")
    add, data = parser.add_argument, ROOT.parent / "shared/data"
    add("rows", nargs="*", default=SPEED, help=f"suites or rows (default: {' '.join(SPEED)})")
    add("--list", action="store_true", help="name the rows, and stop")
    add("--data", type=Path, default=data / "text", help="folder of shards")
    add("--english", default="english-*.jsonl.zst", help="shards in it (default: %(default)s)")
    add("--multilingual", default="multilingual.jsonl.zst", help="likewise (default: %(default)s)")
    add("--photos", type=Path, default=data / "photos", help="folder of JPEGs")
    add("--documents", type=Path, default=data / "documents", help="folder of OCR pages")
    add("--rounds", type=positive, help=f"timed runs of each contender (default: {ROUNDS})")
    add("--seconds", type=float, default=1.5, help="least length of a run (default: %(default)s)")
    add("--all-shards", action="store_true", help="give the slow peers the whole corpus too")
    add("--quick", action="store_true", help="try it out: one short round on little data")
    add("--record", action="store_true", help="store the instruction counts as the new baseline")
    add("--no-write", action="store_true", help=f"only print, as with under {ROUNDS} rounds")
    add("--into", type=Path, help="write the page, plot and results below this folder instead")
    return parser


def chosen(arguments: argparse.ArgumentParser, names: list[str]) -> list[str]:
    rows = []
    for name in names:
        found = [row for row in ROWS if f"{row}/".startswith(f"{name.rstrip('/')}/")]
        rows += found or arguments.error(f"no suite or row is called `{name}`; see --list")
    return list(dict.fromkeys(rows))


def destination(options: argparse.Namespace, rounds: int) -> Path | None:
    """The tree to write to. Only a full measurement goes into the project's own."""
    if options.into and not (options.into / store.PAGE).exists():
        (options.into / store.PAGE).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / store.PAGE, options.into / store.PAGE)
    full = rounds >= ROUNDS and not options.quick
    return None if options.no_write else options.into or (ROOT if full else None)


def run(bench: Bench, rows: list[str], root: Path | None) -> list[str]:
    """Measures each row and stores it at once, going on past any that fail. Returns the errors."""
    errors = []
    for suite in dict.fromkeys(row.split("/")[0] for row in rows):
        outcomes = []
        for row in (row for row in rows if row.startswith(f"{suite}/")):
            started = time.perf_counter()
            try:
                outcome = ROWS[row](bench)
                outcome.conditions = report.conditions(bench.rounds)
                outcomes.append(outcome)
                errors += [f"{row}: {alarm}" for alarm in outcome.alarms]
                if root:
                    store.save(root, ROWS, row, outcome)
                progress(f"{row}: {time.perf_counter() - started:.0f} s")
            except Exception as error:
                known = isinstance(error, CheckError | Unmeasurable | process.WorkerError)
                progress(f"{row} failed: {error if known else traceback.format_exc()}")
                errors.append(f"{row}: {str(error).partition(chr(10))[0]}")
        process.end_kept()
        if outcomes:
            print(
                f"## {suite.capitalize().replace('_', ' ')}\n\n{report.section(outcomes)}\n",
                flush=True,
            )
    return errors


def main() -> int:
    arguments = parser()
    options = arguments.parse_args()
    rows = chosen(arguments, options.rows)
    if options.list:
        print("\n".join(ROWS))
        return 0
    if _native.DEBUG:
        arguments.error(f"{_native.__file__} is not optimised: `pip install .` builds one that is")
    started, rounds = time.perf_counter(), options.rounds or (1 if options.quick else ROUNDS)
    with tempfile.TemporaryDirectory(prefix="feedmill-bench-") as scratch:
        bench = Bench(
            data=options.data.resolve(),
            patterns={"English": options.english, "Multilingual": options.multilingual},
            photos=options.photos.resolve(),
            documents=options.documents.resolve(),
            scratch=Path(scratch),
            rounds=rounds,
            seconds=0.05 if options.quick else options.seconds,
            quick=options.quick,
            all_shards=options.all_shards,
            record=options.record,
        )
        try:
            errors = run(bench, rows, destination(options, rounds))
        finally:
            process.end_kept()
    progress(f"in all: {(time.perf_counter() - started) / 60:.1f} minutes")
    for error in errors:
        progress(f"error: {error}")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
