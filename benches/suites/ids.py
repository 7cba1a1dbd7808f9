"""Masked and causal batches from ids written before, beside NumPy and a plain copy."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import feedmill as fm
from benches.contenders import FEEDMILL
from benches.harness import corpus, report
from benches.harness.bench import Bench, check
from benches.harness.job import Result
from benches.harness.outcome import Goal, Outcome, ratios
from benches.workloads import text, text_audit
from benches.workloads.text import TASKS, Task

OURS, PEER, FLOOR = "Feedmill", "NumPy, mapped file", "a plain copy"
TARGETS, FLOOR_PERCENT = {"masked_lm": 2, "causal_lm": 1.2}, 50
COPIES = 8
"""The ids are this many times the corpus, which puts them far beyond the CPU's caches."""
LAYOUTS = {
    "masked_lm": (text.BERT_FIRST_WORD, text.BERT_VOCAB_SIZE, [text.BERT_CLS], [text.BERT_SEP]),
    "causal_lm": (0, text.GPT2_EOS, [], [text.GPT2_EOS]),
}
"""The range of ordinary ids, and the tokens before and after a document."""


def measure(task: Task, bench: Bench) -> Outcome:
    folder = bench.scratch / f"ids-{task.name}"
    written, flat = _write(task, bench.plain, folder)
    jobs = {OURS: bench.job(FEEDMILL, task, written), PEER: bench.job("numpy_mapped", task, [flat])}
    ours, theirs = map(bench.audit, jobs.values())
    check(jobs[PEER], text_audit.differences(task, ours, theirs, 0))
    results = bench.race(jobs | {FLOOR: replace(jobs[OURS], measure="floors.copy")})

    rates = {
        name: [bench.tokens(job, run) / run["cpu"] / 1e6 for run in results[name]]
        for name, job in jobs.items()
    }
    per_row = ours.tokens / ours.rows
    rates[FLOOR] = [per_row * run["rows"] / run["cpu"] / 1e6 for run in results[FLOOR]]
    workload = f"{task}, from ids"
    lines = table(workload, flat, rates, results)
    shutil.rmtree(folder)
    goals = [
        Goal(workload, "peer", PEER, ratios(rates[OURS], rates[PEER]), TARGETS[task.name]),
        Goal(workload, "floor", FLOOR, ratios(rates[OURS], rates[FLOOR], 100), FLOOR_PERCENT),
    ]
    return Outcome(lines, goals)


def table(
    workload: str, ids: Path, rates: dict[str, list[float]], results: dict[str, list[Result]]
) -> list[dict[str, str]]:
    """A line for each contender, whose `rates` are millions of tokens from the file `ids`."""
    return [
        {"Workload": workload, "Contender": name, "MB of ids": f"{corpus.size([ids]) / 1e6:.0f}"}
        | {"M tokens/CPU s": report.spread(rate), "Run, s": report.run_length(results[name])}
        for name, rate in rates.items()
    ]


def write_ids(model: str, files: list[Path], folder: Path) -> None:
    ids = fm.read(files).encode(model).keep("input_ids").cast("uint16", key="input_ids")
    ids.write(folder, format="npy")


def _write(task: Task, shards: list[Path], folder: Path) -> tuple[list[Path], Path]:
    """Feedmill's data sets, and the peer's one file, which has its separators in place already.

    Each copy of the corpus has its ordinary ids turned by another amount, so none repeats.
    """
    low, high, before, after = LAYOUTS[task.name]
    write_ids(task.model, shards, folder / "first")
    copies, flat = [folder / str(number) for number in range(COPIES)], folder / "flat.bin"
    with flat.open("wb") as out:
        for number, copy in enumerate(copies):
            turned = np.arange(1 << 16, dtype=np.uint16)
            turned[low:high] = np.roll(turned[low:high], 1009 * number)
            for file in sorted(shutil.copytree(folder / "first", copy).glob("*.input_ids.npy")):
                ids = np.load(file, mmap_mode="r+")
                ids[:] = turned[ids]
                ids.flush()
                offsets = np.load(file.with_suffix(".offsets.npy"))
                starts, ends = (np.array(tokens, np.uint16) for tokens in (before, after))
                documents = np.split(np.asarray(ids), offsets[1:-1])
                out.write(np.concatenate([p for one in documents for p in (starts, one, ends)]))
    return copies, flat


ROWS = {name: partial(measure, TASKS[name]) for name in LAYOUTS}
