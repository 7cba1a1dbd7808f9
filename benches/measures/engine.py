"""The engine's own costs. `prepare` gives a Feedmill loader."""

import os
import subprocess
import sys
import threading
import time
from statistics import median

import numpy as np

from benches.harness import passes
from benches.harness.job import Job, Prepare, Result
from benches.measures.pipelines import drain, epoch

WORKERS = "feedmill-work"
_LEAST_TAKES = 10
_SPIN = "import os\nwhile os.getppid() == {}: sum(range(100_000))"


def serial(prepare: Prepare, job: Job) -> Result:
    """An epoch, with the CPU seconds of the Python thread and of the pool.

    The rest is that of the threads which order the work. They have ended by then, and are found by
    subtraction, so no thread escapes the count.
    """

    def once() -> Result:
        loader = prepare(job)
        pool, python = _pool_seconds(), time.thread_time()
        timed = drain(loader)
        python = time.thread_time() - python
        if not passes.threads(WORKERS):
            raise RuntimeError(f"no thread called {WORKERS} is left to read the time of")
        return timed | {"python": python, "pool": _pool_seconds() - pool}

    return passes.repeat(job, once)


def _pool_seconds() -> float:
    stats = ((thread / "schedstat").read_text() for thread in passes.threads(WORKERS))
    return sum(int(stat.split()[0]) for stat in stats) / 1e9


def take(prepare: Prepare, job: Job) -> Result:
    """The median seconds of `next`, and of dropping its batch, in a loop slower than the loader."""
    started = time.perf_counter()
    count = sum(1 for _ in prepare(job))
    pause = 2 * (time.perf_counter() - started) / count
    passes.settle()

    batches, takes, cpus, drops = iter(prepare(job)), [], [], []
    next(batches)
    time.sleep(0.1)
    for _ in range(min(count - 1, max(int(job.seconds / pause), _LEAST_TAKES))):
        _spin(pause)
        cpu, asked = time.thread_time(), time.perf_counter()
        batch = next(batches)
        taken, cpu = time.perf_counter(), time.thread_time() - cpu
        dropping = time.perf_counter()
        del batch
        drops.append(time.perf_counter() - dropping)
        takes.append(taken - asked)
        cpus.append(cpu)
    bare = median(_empty_batch(pause) for _ in takes)
    return {"take": median(takes), "take_cpu": median(cpus), "drop": median(drops), "bare": bare}


def _spin(seconds: float) -> None:
    """A training loop keeps its core busy. After a sleep the core itself would have to wake."""
    due = time.perf_counter() + seconds
    while time.perf_counter() < due:
        pass


def _empty_batch(pause: float) -> float:
    """The seconds that NumPy takes for a dict of three empty arrays, after the same pause."""
    _spin(pause)
    asked = time.perf_counter()
    _ = {"a": np.empty(0), "b": np.empty(0), "c": np.empty(0)}
    return time.perf_counter() - asked


def beside_thread(prepare: Prepare, job: Job) -> Result:
    """Epochs beside a Python thread that never lets go of the lock unless it is made to."""
    spinning = True

    def spin() -> None:
        while spinning:
            pass

    def once() -> Result:
        nonlocal spinning
        loader, spinning, thread = prepare(job), True, threading.Thread(target=spin)
        thread.start()
        try:
            return drain(loader)
        finally:
            spinning = False
            thread.join()

    return passes.repeat(job, once)


def beside_process(prepare: Prepare, job: Job) -> Result:
    """Epochs beside a busy process, which takes a core as that thread does, but no lock."""
    with subprocess.Popen([sys.executable, "-c", _SPIN.format(os.getpid())]) as process:
        try:
            return epoch(prepare, job)
        finally:
            process.kill()
