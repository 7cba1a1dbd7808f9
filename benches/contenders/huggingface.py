"""Hugging Face `tokenizers` with NumPy, without `transformers`, `datasets` or torch."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import orjson
from tokenizers import Tokenizer

from benches.contenders import numpy_tasks
from benches.harness.job import Job
from benches.workloads.text import TASKS, Array, Batch

CACHED_WORDS = 1_000_000


def prepare(job: Job) -> Iterator[Batch]:
    tokenizer = Tokenizer.from_file(job.tokenizer)
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    if hasattr(tokenizer.model, "_resize_cache"):
        tokenizer.model._resize_cache(CACHED_WORDS)

    def encode(path: str) -> list[Array]:
        # On one core, a call per document is as fast as any larger batch. The batch call is the
        # only one that skips the offsets.
        with Path(path).open("rb") as lines:
            texts = ([orjson.loads(line)["text"]] for line in lines)
            encoded = (tokenizer.encode_batch_fast(one, add_special_tokens=False) for one in texts)
            return [np.array(encoding.ids, np.int32) for [encoding] in encoded]

    return numpy_tasks.epoch(TASKS[job.task], job.files, encode)
