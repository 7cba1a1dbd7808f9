"""One rank of many, in the first steps of a run over many files."""

from typing import Any

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.text import BATCH_SIZE, SEED, TASKS

FILES = 100_000
RANKS, RANK = 1024, 700
STEPS = 100


def prepare(job: Job) -> Any:
    task = TASKS["causal_lm"]

    def rows(folders: list[str]) -> fm.Pipeline:
        return task.on(fm.read(folders).shuffle().repeat())

    mixed = job.task == "mix"
    pipe = fm.mix(*(rows([folder]) for folder in job.files)) if mixed else rows(job.files)
    pipe = pipe.batch(BATCH_SIZE).take(STEPS * RANKS)
    return pipe.load(seed=SEED, threads=job.threads, rank=RANK, world_size=RANKS)
