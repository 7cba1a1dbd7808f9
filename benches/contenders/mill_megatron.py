"""Feedmill in Megatron's place: as its loader, or as the writer of its files."""

from functools import partial
from typing import Any

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.megatron_rows import LENGTH
from benches.workloads.text import BATCH_SIZE, GPT2, SEED


def prepare(job: Job) -> Any:
    if job.task == "write":
        return partial(
            fm.read(job.files).encode(GPT2).write, format="megatron", threads=job.threads
        )
    rows = fm.read(job.files).shuffle().causal_lm(GPT2, LENGTH, layout="megatron")
    return rows.batch(BATCH_SIZE).load(seed=SEED, threads=job.threads, framework="torch")
