"""Feedmill's `chat`, as a user writes it."""

from typing import Any

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.chat import BATCH_SIZE, LENGTH, MODEL, template
from benches.workloads.text import SEED


def prepare(job: Job) -> Any:
    rows = fm.read(job.files).shuffle().chat(MODEL, LENGTH, template=template(job.task))
    return rows.batch(BATCH_SIZE).load(seed=SEED, threads=job.threads)
