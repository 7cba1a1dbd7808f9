"""Takes one measurement in a fresh process.

It imports its contender, prints a line, waits for a line, and then prints its result as JSON. The
wait lets several workers start together, and keeps imports out of every figure.
"""

import importlib
import json
import os
import resource
import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benches.harness.job import Job

Prepare = Callable[[Job], Any]
Result = dict[str, Any]

RESUME_AT = 0.9


def epoch(prepare: Prepare, job: Job, key: str = "input_ids") -> Result:
    """Times the set-up and one epoch, doing nothing with a batch but count its rows."""
    launched = time.process_time()
    batches = prepare(job)
    cpu, wall = time.process_time(), time.perf_counter()
    rows = sum(len(batch[key]) for batch in batches)
    return {
        "rows": rows,
        "setup_cpu": cpu - launched,
        "cpu": time.process_time() - cpu,
        "wall": time.perf_counter() - wall,
    }


def audit(prepare: Prepare, job: Job) -> Result:
    """Counts what one epoch holds."""
    from benches.workloads import text, text_audit

    return asdict(text_audit.audit(text.TASKS[job.task], prepare(job)))


def survey(prepare: Prepare, job: Job) -> Result:
    """Runs one epoch for its peak memory, a state from late in it and the batch that follows."""
    loader = prepare(job)
    states, digests = [], []
    state = json.dumps(loader.state_dict())
    for batch in loader:
        states.append(state)
        digests.append(zlib.crc32(batch["input_ids"]))
        state = json.dumps(loader.state_dict())
    late = int(len(states) * RESUME_AT)
    return {"peak_bytes": _peak_bytes(), "state": json.loads(states[late]), "digest": digests[late]}


def first_batch(prepare: Prepare, job: Job) -> Result:
    """Times everything from building the pipeline to holding a batch."""
    launched = time.perf_counter()
    loader = prepare(job)
    if job.state is not None:
        loader.load_state_dict(job.state)
    batch = next(iter(loader))
    return {"wall": time.perf_counter() - launched, "digest": zlib.crc32(batch["input_ids"])}


def word_audit(prepare: Prepare, job: Job) -> Result:
    """Sums up one epoch of `word_lm`."""
    from benches.workloads import words

    return words.audit(prepare(job))


def page_audit(prepare: Prepare, job: Job) -> Result:
    """Sums up one epoch of `layoutlm`."""
    from benches.workloads import pages

    return pages.audit(prepare(job))


def word_list(prepare: Prepare, job: Job) -> Result:
    """Times the function that `prepare` gives, and sums up the words that it returns."""
    make = prepare(job)
    cpu, wall = time.process_time(), time.perf_counter()
    words = make()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return {"cpu": cpu, "wall": wall, "digest": zlib.crc32(" ".join(words).encode())}


def image_epoch(prepare: Prepare, job: Job) -> Result:
    """Times an epoch of images, and gives its peak memory."""
    return {**epoch(prepare, job, "image"), "peak_bytes": _peak_bytes()}


def image_audit(prepare: Prepare, job: Job) -> Result:
    """Sums up the pixels or the crops of an epoch of images."""
    from benches.workloads import images

    return images.audit(job.task, prepare(job))


def _peak_bytes() -> int:
    # On Linux, `ru_maxrss` starts from the size of the parent process.
    status = Path("/proc/self/status")
    for line in status.read_text().splitlines() if status.exists() else []:
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) * 1024
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main() -> None:
    job = Job(**json.loads(input()))
    if job.cores:
        os.sched_setaffinity(0, job.cores)
    contender = importlib.import_module(f"benches.contenders.{job.contender}")
    for lazy in ("numpy", "numpy.random"):
        importlib.import_module(lazy)
    measure = globals()[job.measure]
    print(flush=True)
    input()
    print(json.dumps(measure(contender.prepare, job)), flush=True)


if __name__ == "__main__":
    main()
