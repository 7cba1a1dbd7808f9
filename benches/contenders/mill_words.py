"""Feedmill's word-level work, as a user writes it."""

import random
from collections.abc import Iterator
from typing import Any

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.text import BATCH_SIZE, SEED
from benches.workloads.words import LARGE_SIZE, LENGTH, SIZE


def prepare(job: Job) -> Any:
    if job.task == "word_lm":
        rows = fm.read(job.files).shuffle().word_lm(job.tokenizer, LENGTH)
        return rows.batch(BATCH_SIZE).load(seed=SEED, threads=job.threads)
    if job.task == "vocab":
        return lambda: fm.Dictionary.from_corpus(job.files, SIZE, threads=job.threads).tokens

    rng = random.Random(SEED)
    tokens = [f"word{number}" for number in rng.sample(range(10**9), LARGE_SIZE)]
    blocked = rng.sample(tokens, LARGE_SIZE // 2)
    return lambda: _blocked(fm.Dictionary.from_tokens(tokens, 1, 2, 0, blocked), blocked)


def _blocked(dictionary: fm.Dictionary, expected: list[str]) -> Iterator[str]:
    """The blocklist, checked when it is read, which is off the clock."""
    found = dictionary.output_blocklist_tokens
    if sorted(found) != sorted(expected):
        raise ValueError("the blocklist is not the one that was given")
    yield from found
