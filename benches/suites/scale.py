"""One rank of a large job, by simulation: its first batch, its resume, and its state."""

import json
import os
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from benches.contenders.mill_scale import FILES
from benches.harness import corpus, process, report
from benches.harness.bench import Bench, check
from benches.harness.job import Job
from benches.harness.outcome import Outcome

TARGET_SECONDS = 2
TARGET_BYTES = 10_000
HEADER = [
    "Shards",
    "Listing, s",
    "First batch, s",
    "After a resume, s",
    "Target",
    "State, bytes",
    "Bound",
]


def measure(form: str, source: str, bench: Bench) -> Outcome:
    title = form if source == "read" else f"{form}, as a `mix` of two halves"
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        halves = _links(corpus.convert(bench.plain, Path(folder), form), Path(folder))
        job = Job("mill_scale", source, halves, "", "pipelines.first_batch", threads=None)
        return Outcome([dict(zip(HEADER, [title, *_measure(bench, job)], strict=True))])


def _links(shards: list[Path], folder: Path) -> list[str]:
    """Two folders of hard links to the shards, which take no room."""
    halves = [folder / "first", folder / "second"]
    for half in halves:
        half.mkdir()
    for number in range(FILES):
        shard = shards[number % len(shards)]
        os.link(shard, halves[2 * number // FILES] / f"{number:06}-{shard.name}")
    return list(map(str, halves))


def _listing(folders: list[str]) -> float:
    """The seconds that it takes to learn the files' names and sizes."""
    started = time.perf_counter()
    for folder in folders:
        with os.scandir(folder) as entries:
            sum(entry.stat().st_size for entry in entries)
    return time.perf_counter() - started


def _measure(bench: Bench, job: Job) -> list[str]:
    survey = process.run(replace(job, measure="pipelines.survey"))
    fresh = [process.run(job) for _ in range(bench.rounds)]
    resumed = [process.run(replace(job, state=survey["state"])) for _ in range(bench.rounds)]
    same = all(result["digest"] == survey["digest"] for result in resumed)
    check(job, [] if same else ["a resumed run gave another batch than the unbroken one"])
    waits = [[result["wall"] for result in results] for results in (fresh, resumed)]
    size = len(json.dumps(survey["state"]))
    listings = [_listing(job.files) for _ in range(bench.rounds)]
    beyond = max(map(median, waits)) - median(listings)
    return [
        *map(report.spread, [listings, *waits]),
        report.verdict(f"{TARGET_SECONDS} s more", beyond < TARGET_SECONDS),
        f"{size:,}",
        report.verdict(f"{TARGET_BYTES:,}", size < TARGET_BYTES),
    ]


ROWS = {
    "plain": partial(measure, "plain", "read"),
    "zstd": partial(measure, "zstd", "read"),
    "mix": partial(measure, "zstd", "mix"),
}
