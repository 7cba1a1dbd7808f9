"""Feedmill, as a user writes it."""

from typing import Any

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.text import BATCH_SIZE, SEED, task_of


def prepare(job: Job) -> Any:
    task = task_of(job)
    documents = fm.read(job.files).shuffle()
    rows = task.on(documents)
    return rows.batch(BATCH_SIZE).load(seed=SEED, threads=job.threads)
