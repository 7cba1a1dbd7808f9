"""A tokenizer alone, on documents in memory. `prepare` gives an `Encoder`."""

import ctypes
import random
import time
import zlib
from collections.abc import Callable
from dataclasses import replace

from benches.harness import corpus, memory, passes
from benches.harness.job import Job, Prepare, Result
from benches.workloads.text import BATCH_SIZE, FIRST_CALL, SEED

Calls = list[list[str]]


def cold_then_warm(prepare: Prepare, job: Job) -> Result:
    """Times a new tokenizer on one half of the documents, and then on the other half."""
    texts = _texts(job)
    halves = {"cold": texts[: len(texts) // 2], "warm": texts[len(texts) // 2 :]}

    def once() -> Result:
        encode = prepare(job).encode
        encode([FIRST_CALL])
        wall = time.perf_counter()
        seconds = {name: _time(encode, _calls(half)) for name, half in halves.items()}
        return seconds | {"wall": time.perf_counter() - wall}

    sizes = {f"{name}_bytes": sum(len(t.encode()) for t in half) for name, half in halves.items()}
    return passes.repeat(job, once) | sizes


def loading(prepare: Prepare, job: Job) -> Result:
    """Times a tokenizer from its file to its first ids. One of `job.files` brings the imports."""
    memory.keep_freed()
    prepare(replace(job, tokenizer=job.files[0])).encode([FIRST_CALL])

    def once() -> Result:
        cpu, wall = time.process_time(), time.perf_counter()
        encoder = prepare(job)
        ids = encoder.encode([FIRST_CALL])
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        return {"cpu": cpu, "wall": wall, "digest": zlib.crc32(encoder.split(ids)[0].astype("<u4"))}

    return passes.repeat(job, once)


def digests(prepare: Prepare, job: Job) -> Result:
    """A checksum of each document's ids, in the order of the files."""
    encoder, calls = prepare(job), _calls(list(corpus.texts(job.files)))
    encoded = (encoder.split(encoder.encode(call)) for call in calls)
    return {"digests": [zlib.crc32(ids.astype("<u4")) for call in encoded for ids in call]}


def _texts(job: Job) -> list[str]:
    memory.keep_freed()
    texts = list(corpus.texts(job.files))
    random.Random(SEED).shuffle(texts)
    # Python keeps a string's UTF-8 once it is asked for, so no contender is timed on making it.
    for text in texts:
        ctypes.pythonapi.PyUnicode_AsUTF8(ctypes.py_object(text))
    return texts


def _calls(texts: list[str]) -> Calls:
    return [texts[at : at + BATCH_SIZE] for at in range(0, len(texts), BATCH_SIZE)]


def _time(encode: Callable[[list[str]], object], calls: Calls) -> float:
    started = time.process_time()
    for call in calls:
        encode(call)
    return time.process_time() - started
