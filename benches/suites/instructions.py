"""Instructions that the hot kernels run, against a stored baseline. Noise does not move them."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

from benches.harness import corpus
from benches.harness.bench import Bench, hub_file
from benches.harness.outcome import Outcome, Unmeasurable
from benches.suites import ids, images, pages
from benches.workloads.text import BERT, GPT2, T5

BASELINE = Path(__file__).resolve().parent.parent / "instructions.json"
TOLERANCE_PERCENT = 3
TEXT_BYTES, PHOTOS = 1_000_000, 8


def measure(bench: Bench) -> Outcome:
    if not shutil.which("valgrind"):
        raise Unmeasurable("this needs valgrind")
    folder = bench.scratch / "kernels"
    inputs = f"{platform.machine()}, inputs {_write_inputs(bench, folder):08x}"
    counts = _count(folder)
    if bench.record:
        BASELINE.write_text(json.dumps({"for": inputs, "counts": counts}, indent=2) + "\n")
    stored = json.loads(BASELINE.read_text()) if BASELINE.exists() else {"for": "nothing"}
    if stored["for"] != inputs:
        raise Unmeasurable(f"the baseline is for {stored['for']}, not {inputs}; see --record")

    outcome = Outcome([])
    for name, count in counts.items():
        if name not in stored["counts"]:
            raise Unmeasurable(f"the baseline lacks `{name}`; see --record")
        change = 100 * (count / stored["counts"][name] - 1)
        cells = {"M instructions": f"{count / 1e6:.2f}", "Against the baseline": f"{change:+.1f}%"}
        outcome.lines.append({"Kernel": name} | cells)
        if change > TOLERANCE_PERCENT:
            outcome.alarms.append(f"{name} runs {change:.1f}% more instructions than the baseline")
    return outcome


def _write_inputs(bench: Bench, folder: Path) -> int:
    """Writes what `benches.measures.kernels` reads, and returns a checksum of its sources."""
    (folder / "photos").mkdir(parents=True)
    for language in bench.patterns:
        [shard] = corpus.unpack(bench.stored(language)[:1], folder)
        corpus.sample(shard, folder / f"{language}.jsonl", TEXT_BYTES)
        shard.unlink()
    for photo in images.photos(bench)[:PHOTOS]:
        shutil.copyfile(photo, folder / "photos" / photo.name)
    shutil.copytree(pages.documents(bench), folder / "documents", copy_function=shutil.copyfile)
    checksum = 0
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        checksum = zlib.crc32(file.read_bytes(), checksum)
    for model in (BERT, GPT2, T5):
        hub_file(model)
        ids.write_ids(model, [folder / "English.jsonl"], folder / "ids" / model)
    return checksum


def _count(folder: Path) -> dict[str, int]:
    valgrind = ["valgrind", "--tool=callgrind", "--dump-before=getppid"]
    program = [sys.executable, "-m", "benches.measures.kernels", str(folder)]
    done = subprocess.run(
        [*valgrind, f"--callgrind-out-file={folder}/counts", *program],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONHASHSEED": "0"},
    )
    if done.returncode:
        raise Unmeasurable(f"valgrind ended with status {done.returncode}\n{done.stderr}")
    names = done.stdout.splitlines()
    # Each kernel lies between two marks, and each mark ends a numbered file.
    dumps = sorted(folder.glob("counts.*"), key=lambda dump: int(dump.suffix[1:]))
    totals = [re.findall(r"^totals: (\d+)", dump.read_text(), re.MULTILINE)[0] for dump in dumps]
    return dict(zip(names, map(int, totals[1::2]), strict=True))


ROWS = {"kernels": measure}
