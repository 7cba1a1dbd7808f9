"""Feedmill, on the same files as three sources of a mix."""

from typing import Any

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.text import BATCH_SIZE, SEED, TASKS

SOURCES = 3


def prepare(job: Job) -> Any:
    task = TASKS[job.task]
    sources = [task.on(fm.read(job.files[first::SOURCES])) for first in range(SOURCES)]
    return fm.mix(*sources).shuffle().batch(BATCH_SIZE).load(seed=SEED, threads=job.threads)
