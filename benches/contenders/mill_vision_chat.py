"""Feedmill's `chat` on conversations with images, as a user writes it."""

from typing import Any

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.text import SEED
from benches.workloads.vision_chat import LENGTH, ROWS


def prepare(job: Job) -> Any:
    rows = fm.read(job.files).shuffle().chat(job.tokenizer, LENGTH)
    return rows.batch(ROWS).load(seed=SEED, threads=job.threads)
