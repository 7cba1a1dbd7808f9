"""Throughput from an S3 server on loopback, with and without a delay added to each request."""

import os
import time
from statistics import median
from unittest import mock

from tests.s3_server import Proxy, Request, find_rclone, rclone, s3_variables

import feedmill as fm
from benches.harness import corpus, process, report
from benches.harness.bench import Bench, progress
from benches.harness.job import Job
from benches.workloads.text import TASKS

DELAY_SECONDS = 0.05
TARGET_PERCENT = 80
ENLARGED = 4
# The fastest task, behind which the least waiting can hide.
TASK = TASKS["causal_lm"]
FORMS = ["jsonl", "jsonl.zst", "parquet"]
SHARD_BYTES = 32 << 20
HEADER = ["Files", "Order", "No delay, M tokens/s", "50 ms, M tokens/s", "Share, %", "Target"]


def run(bench: Bench) -> str:
    if not find_rclone():
        return (
            "Not measured: this needs rclone, which `need_rclone` of `scripts/setup.sh` installs."
        )
    rows = []
    root = bench.scratch / "buckets"
    text = corpus.enlarge(bench.plain, root / "text", "plain", ENLARGED)
    for form in FORMS:
        fm.read(text).write(root / "data" / form, form, shard_bytes=SHARD_BYTES)
    with (
        rclone(root, changing=False) as port,
        Proxy(port) as proxy,
        mock.patch.dict(os.environ, s3_variables(proxy.url), NO_PROXY="127.0.0.1"),
    ):
        for form in FORMS:
            for shuffled in (True, False):
                order = "shuffled" if shuffled else "in order"
                progress(f"storage: {form}, {order}")
                job = Job("mill_bucket", TASK.name, [f"s3://data/{form}"], "", shuffled=shuffled)
                rows.append([f"`{form}`", order, *_measure(bench, proxy, job)])
    return report.table(HEADER, rows)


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
    if len(counts) > 1:
        bench.blame(job, ["the runs gave different numbers of rows"])
    shares = [100 * slow / fast for fast, slow in rounds]
    target = report.verdict(f"{TARGET_PERCENT}%", median(shares) >= TARGET_PERCENT)
    return [*map(report.spread, zip(*rounds, strict=True)), report.spread(shares), target]
