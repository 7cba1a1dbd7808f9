"""What a loader costs: its start, each later batch, and what it holds when it has come to rest."""

import itertools
import resource
import time
from pathlib import Path

from benches.harness import memory
from benches.harness.job import Job, Prepare, Result

DESCRIPTORS = 1024


def cpu(prepare: Prepare, job: Job) -> Result:
    """The CPU seconds from building the pipeline to holding a batch, and for each later one."""
    launched = time.process_time()
    loader = prepare(job)
    next(loader)
    first = time.process_time()
    batches = sum(1 for _ in itertools.islice(loader, job.batches))
    return {"first": first - launched, "each": (time.process_time() - first) / max(batches, 1)}


def at_rest(prepare: Prepare, job: Job) -> Result:
    """The peak memory and the threads, once a loader has given its batches and reads no further."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))
    loader = prepare(job)
    loader.advance(job.batches)
    before = -1.0
    while time.process_time() - before > 0.02:
        before = time.process_time()
        time.sleep(1)
    threads = len(list(Path("/proc/self/task").iterdir()))
    return {"megabytes": memory.peak_bytes() / 1e6, "threads": threads}
