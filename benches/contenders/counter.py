"""`collections.Counter` on `str.split`, whose loops both run in C, with orjson."""

import heapq
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import orjson

from benches.harness.job import Job
from benches.workloads.words import FIRST_WORD, SIZE


def prepare(job: Job) -> Callable[[], list[str]]:
    def most_frequent() -> list[str]:
        counts: Counter[str] = Counter()
        for path in job.files:
            with Path(path).open("rb") as lines:
                for line in lines:
                    counts.update(orjson.loads(line)["text"].split())
        least = heapq.nlargest(SIZE - FIRST_WORD, counts.values())[-1]
        ranked = sorted((-count, word) for word, count in counts.items() if count >= least)
        return [word for _, word in ranked[: SIZE - FIRST_WORD]]

    return most_frequent
