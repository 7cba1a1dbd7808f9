"""Feedmill's `chat` on conversations with images, as a user writes it."""

from typing import Any

import feedmill as fm
from benches.harness.job import Job
from benches.harness.passes import settle
from benches.workloads.text import SEED
from benches.workloads.vision_chat import LENGTH, ROWS

WARM_BATCHES = 4


def prepare(job: Job) -> Any:
    pipe = fm.read(job.files).shuffle().chat(job.tokenizer, LENGTH).batch(ROWS)
    # As the peer's has, the allocator then holds the memory that a long run reuses.
    list(pipe.take(WARM_BATCHES).load(seed=SEED + 1, threads=job.threads))
    settle()
    return pipe.load(seed=SEED, threads=job.threads)
