"""Throughput from an S3 server on loopback, with and without a delay added to each request."""

import os
import time
from functools import partial
from statistics import median
from unittest import mock

from tests.s3_server import Proxy, Request, find_rclone, rclone, s3_variables

import feedmill as fm
from benches.harness import corpus, process, report
from benches.harness.bench import Bench, check
from benches.harness.job import Job
from benches.harness.outcome import Outcome, Unmeasurable
from benches.workloads.text import TASKS

DELAY_SECONDS = 0.05
TARGET_PERCENT = 80
ENLARGED = 4
# The fastest task, behind which the least waiting can hide.
TASK = TASKS["causal_lm"]
FORMS = ["jsonl", "jsonl.zst", "parquet"]
SHARD_BYTES = 32 << 20
HEADER = ["Files", "Order", "No delay, M tokens/s", "50 ms, M tokens/s", "Share, %", "Target"]


def measure(form: str, bench: Bench) -> Outcome:
    if not find_rclone():
        raise Unmeasurable("this needs rclone, which `need_rclone` of `scripts/setup.sh` installs")
    lines, root = [], bench.scratch / "buckets"
    text = corpus.enlarge(bench.plain, root / "text", "plain", ENLARGED)
    fm.read(text).write(root / "data" / form, form, shard_bytes=SHARD_BYTES)
    with (
        rclone(root, changing=False) as port,
        Proxy(port) as proxy,
        mock.patch.dict(os.environ, s3_variables(proxy.url), NO_PROXY="127.0.0.1"),
    ):
        for order, shuffled in {"shuffled": True, "in order": False}.items():
            job = Job("mill_bucket", TASK.name, [f"s3://data/{form}"], "", shuffled=shuffled)
            cells = [f"`{form}`", order, *_measure(bench, proxy, job)]
            lines.append(dict(zip(HEADER, cells, strict=True)))
    return Outcome(lines)


def _measure(bench: Bench, proxy: Proxy, job: Job) -> list[str]:
    def delayed(request: Request) -> None:
        time.sleep(DELAY_SECONDS)
        proxy.forward(request)

    rounds, counts = [], set()
    for _ in range(bench.rounds):
        rates = []
        for way in (proxy.forward, delayed):
            proxy.meddle = way
            timed = process.run(job)
            rates.append(timed["rows"] * TASK.length / timed["wall"] / 1e6)
            counts.add(timed["rows"])
        rounds.append(rates)
    check(job, ["the runs gave different numbers of rows"] if len(counts) > 1 else [])
    shares = [100 * slow / fast for fast, slow in rounds]
    target = report.verdict(f"{TARGET_PERCENT}%", median(shares) >= TARGET_PERCENT)
    return [*map(report.spread, zip(*rounds, strict=True)), report.spread(shares), target]


ROWS = {form: partial(measure, form) for form in FORMS}
