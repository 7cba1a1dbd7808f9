"""Feedmill on files in a bucket, from its first batch on."""

from typing import Any

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.text import BATCH_SIZE, SEED, TASKS

EPOCHS = 2


def prepare(job: Job) -> Any:
    task, documents = TASKS[job.task], fm.read(job.files)
    documents = (documents.shuffle() if job.shuffled else documents).repeat(EPOCHS)
    rows = task.on(documents)
    loader = rows.batch(BATCH_SIZE).load(seed=SEED, threads=job.threads)
    next(loader)
    return loader
