"""A whole pipeline: an epoch's time, its first batch, and its state."""

import json
import tempfile
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

from benches.harness import memory, passes
from benches.harness.job import Job, Prepare, Result
from benches.workloads.text import Batch

RESUME_AT = 0.9


def epoch(prepare: Prepare, job: Job) -> Result:
    """Times the set-up and an epoch, as means over the passes."""

    def once() -> Result:
        launched = time.process_time()
        batches = prepare(job)
        setup = time.process_time() - launched
        return drain(batches) | {"setup_cpu": setup}

    return passes.repeat(job, once) | {"peak_bytes": memory.peak_bytes()}


def drain(batches: Iterable[Batch]) -> Result:
    """Times a loop that does nothing with a batch but count its rows."""
    cpu, wall = time.process_time(), time.perf_counter()
    rows = sum(len(next(iter(batch.values()))) for batch in batches)
    return {"rows": rows, "cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}


def digest(prepare: Prepare, job: Job) -> Result:
    """A checksum of all arrays of an epoch."""
    total = 0
    for batch in prepare(job):
        for array in batch.values():
            total = zlib.crc32(array, total)
    return {"digest": total}


def survey(prepare: Prepare, job: Job) -> Result:
    """Runs one epoch for its peak memory, a state from late in it and the batch that follows."""
    loader = prepare(job)
    states, digests = [], []
    state = json.dumps(loader.state_dict())
    for batch in loader:
        states.append(state)
        digests.append(zlib.crc32(batch["input_ids"]))
        state = json.dumps(loader.state_dict())
    late, peak = int(len(states) * RESUME_AT), memory.peak_bytes()
    return {"peak_bytes": peak, "state": json.loads(states[late]), "digest": digests[late]}


def first_batch(prepare: Prepare, job: Job) -> Result:
    """Times everything from building the pipeline to holding a batch."""
    launched = time.perf_counter()
    loader = prepare(job)
    if job.state is not None:
        loader.load_state_dict(job.state)
    batch = next(iter(loader))
    return {"wall": time.perf_counter() - launched, "digest": zlib.crc32(batch["input_ids"])}


def written(prepare: Prepare, job: Job) -> Result:
    """Times the function that `prepare` gives, and sums up the files that it puts in its folder."""

    def once() -> Result:
        write = prepare(job)
        with tempfile.TemporaryDirectory() as folder:
            cpu, wall = time.process_time(), time.perf_counter()
            write(Path(folder))
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            content = b"".join(file.read_bytes() for file in sorted(Path(folder).glob("part*")))
        return {"cpu": cpu, "wall": wall, "digest": zlib.crc32(content)}

    return passes.repeat(job, once)


def word_list(prepare: Prepare, job: Job) -> Result:
    """Times the function that `prepare` gives, and sums up the words that it returns."""

    def once() -> Result:
        make = prepare(job)
        cpu, wall = time.process_time(), time.perf_counter()
        words = make()
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        return {"cpu": cpu, "wall": wall, "digest": zlib.crc32(" ".join(words).encode())}

    return passes.repeat(job, once)
