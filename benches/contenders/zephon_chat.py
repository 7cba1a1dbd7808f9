"""Zephon's `tokenize_chat` and `pack_flat`, on the caller's thread."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from zephon import Pipeline
from zephon.io import Dataset
from zephon.work import StaticMixtureWorkSource

from benches.contenders.huggingface_chat import load_tokenizer
from benches.harness.job import Job
from benches.workloads.chat import BATCH_SIZE, LENGTH, STOP_ID
from benches.workloads.text import SEED, Batch


def prepare(job: Job) -> Iterator[Batch]:
    [file] = map(Path, job.files)
    data = Dataset.from_path("chats", str(file.parent))
    # It leaves out a last chunk that is not full.
    records = file.read_bytes().count(b"\n")
    source = StaticMixtureWorkSource([data], {"chats": 1.0}, chunk_size=records, seed=SEED)
    pipeline = (
        Pipeline(source)
        .tokenize_chat(load_tokenizer(job))
        .pack_flat(LENGTH, num_bins=32, algorithm="best_fit", pad_token_id=STOP_ID)
        .batch(BATCH_SIZE, drop_last=False)
        .options(runner="inline", auto_validation="off")
    )
    fields = {"dtype": np.int64, "return_labels": True, "exclude_fields": ("ids", "texts")}
    return (batch.to_training(return_cu_seqlens=True, **fields) for batch in pipeline)
