"""Megatron's batches and Megatron's files, beside megatron-core."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import feedmill as fm
from benches.harness import corpus, megatron, process, report
from benches.harness.bench import Bench, check, check_rows
from benches.harness.job import Job
from benches.harness.outcome import Goal, Outcome, Unmeasurable, ratios
from benches.suites.ids import COPIES, table
from benches.workloads.megatron_rows import LENGTH
from benches.workloads.text import GPT2, GPT2_EOS

OURS, LOADER, WRITER = "Feedmill", "Megatron's `GPTDataset`", "Megatron + Hugging Face"
VERSIONS = [f"megatron-core {megatron.VERSION}"]
PEER_BATCHES = 50
"""The peer takes so many batches of its epoch, whose rows lie all over the file."""


def _jobs(task: str, peer: str, ours: list[Path], theirs: list[Path]) -> dict[str, Job]:
    folder = Path(sys.prefix) / "share" / "feedmill-bench" / f"megatron-core-{megatron.VERSION}"
    try:
        packages = megatron.install(folder)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Unmeasurable(f"megatron-core could not be installed into {folder}") from error
    job = Job("mill_megatron", task, list(map(str, ours)), GPT2, cores=process.cores(1))
    files = list(map(str, theirs))
    return {
        OURS: job,
        peer: replace(job, contender="megatron_core", files=files, packages=packages),
    }


def batches(bench: Bench) -> Outcome:
    folder = bench.scratch / "megatron-batches"
    files = [_write_copies(bench.plain, folder)]
    jobs = _jobs("batches", LOADER, files, files)
    jobs[LOADER] = replace(jobs[LOADER], batches=PEER_BATCHES)
    audits = {
        name: process.run(replace(job, measure="audits.megatron")) for name, job in jobs.items()
    }
    means = [audit["mean_id"] for audit in audits.values()]
    check(jobs[LOADER], [f"the mean ids are {means}"] * (abs(means[0] / means[1] - 1) > 0.02))
    results, rates = bench.race(jobs), {}
    for name, job in jobs.items():
        check_rows(job, results[name], audits[name]["rows"])
        rates[name] = [audits[name]["tokens"] / run["cpu"] / 1e6 for run in results[name]]
    workload = f'`causal_lm` {LENGTH}, `layout="megatron"`'
    lines = table(workload, files[0], rates, results)
    shutil.rmtree(folder)
    goal = Goal(workload, "peer", LOADER, ratios(rates[OURS], rates[LOADER]), 5)
    return Outcome(lines, [goal], VERSIONS)


def _write_copies(shards: list[Path], folder: Path) -> Path:
    """One `.bin` of the corpus over and over, each time with its ids turned by another amount."""
    ids = [record["input_ids"] for record in fm.read(shards).encode(GPT2)]
    turned = (
        {"input_ids": np.append((own + 1009 * number) % GPT2_EOS, GPT2_EOS).astype(np.uint16)}
        for number in range(COPIES)
        for own in ids
    )
    fm.from_records(turned).write(folder / "written", "megatron", shard_bytes=1 << 30)
    # Without the manifest, as a lab's own files are.
    for file in (folder / "written").glob("part-00000-00000.*"):
        file.rename(folder / f"corpus{file.suffix}")
    return folder / "corpus.bin"


def write(bench: Bench) -> Outcome:
    some = bench.plain if bench.all_shards else bench.plain[:1]
    jobs = _jobs("write", WRITER, bench.plain, some)
    jobs = {name: replace(job, measure="pipelines.written") for name, job in jobs.items()}
    results = bench.race(jobs)
    same = process.run(replace(jobs[OURS], files=jobs[WRITER].files))
    check(
        jobs[WRITER],
        ["the files differ"] * any(run["digest"] != same["digest"] for run in results[WRITER]),
    )
    sizes = {name: corpus.size(list(map(Path, job.files))) / 1e6 for name, job in jobs.items()}
    rates = {name: [sizes[name] / run["cpu"] for run in results[name]] for name in jobs}
    workload = '`write(format="megatron")`'
    lines = [
        {"Workload": workload, "Contender": name, "MB of text": f"{sizes[name]:.0f}"}
        | {"MB/CPU s": report.spread(rate), "Run, s": report.run_length(results[name])}
        for name, rate in rates.items()
    ]
    goal = Goal(workload, "peer", WRITER, ratios(rates[OURS], rates[WRITER]), 30)
    return Outcome(lines, [goal], VERSIONS + report.versions("transformers", "tokenizers"))


ROWS = {"batches": batches, "write": write}
