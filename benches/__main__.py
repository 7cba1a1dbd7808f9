"""The command line: picks suites, runs them and prints their tables."""

import argparse
import sys
import tempfile
from pathlib import Path

from benches.contenders import PEERS
from benches.harness import corpus, report
from benches.harness.bench import Bench
from benches.harness.process import WorkerError
from benches.suites import images, pages, scale, scaling, speed, start, storage, words
from benches.workloads.text import TASKS

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"
SUITES = {
    "speed": speed.run,
    "scaling": scaling.run,
    "start": start.run,
    "scale": scale.run,
    "words": words.run,
    "images": images.run,
    "pages": pages.run,
    "storage": storage.run,
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("benches/run", description="Feedmill beside tuned peers.")
    add = parser.add_argument
    add("--data", type=Path, default=ROOT.parent / "shared/data/text", help="folder of shards")
    add("--files", default="english-*.jsonl.zst", help="the shards in it (default: %(default)s)")
    add("--photos", type=Path, default=ROOT.parent / "shared/data/photos", help="folder of JPEGs")
    add("--documents", type=Path, default=ROOT.parent / "shared/data/documents", help="OCR pages")
    add("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS), help="`start` takes the first")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    add("--rounds", type=positive, default=3, help="timed runs of each row (default: %(default)s)")
    add("--all-shards", action="store_true", help="give the slow peers the whole corpus too")
    add("--write", action="store_true", help="put the tables into docs/benchmarks.md")
    return parser


def main() -> int:
    arguments = parser()
    options = arguments.parse_args()
    stored = sorted(options.data.resolve().glob(options.files))
    if not stored:
        arguments.error(f"no file matches {options.data / options.files}; see --data and --files")

    with tempfile.TemporaryDirectory(prefix="feedmill-bench-") as scratch:
        bench = Bench(
            stored=stored,
            plain=corpus.unpack(stored, Path(scratch) / "plain"),
            photos=options.photos.resolve(),
            scratch=Path(scratch),
            tasks=[TASKS[name] for name in options.tasks],
            peers=[PEERS[name] for name in options.peers],
            rounds=options.rounds,
            all_shards=options.all_shards,
            documents=options.documents.resolve(),
        )
        for suite in options.suites:
            try:
                section = f"{SUITES[suite](bench)}\n\n{report.conditions(bench)}"
            except WorkerError as error:
                print(f"error: {error}", file=sys.stderr)
                return 1
            print(f"## {suite.capitalize()}\n\n{section}\n", flush=True)
            if options.write and not bench.faults:
                report.replace_section(PAGE, suite, section)

    for fault in bench.faults:
        print(f"error: the figures do not count, because {fault}", file=sys.stderr)
    return 1 if bench.faults else 0


if __name__ == "__main__":
    sys.exit(main())
