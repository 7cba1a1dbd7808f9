"""Makes a run long enough, from a corpus that may be read only once by any tokenizer."""

import gc
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from benches.harness.job import Job, Result

_MOST_WAIT = 2.0


def repeat(job: Job, once: Callable[[], Result]) -> Result:
    """The mean of each number that `once` gives, and the timed `seconds` of all passes.

    `once` must build its tokenizer and pipeline anew, and give its timed seconds as `wall`. Where
    that set-up is slow, the run is cut off at twice `job.seconds`.
    """
    deadline, passes, timed = time.perf_counter() + 2 * job.seconds, [], 0.0
    while not passes or (timed < job.seconds and time.perf_counter() < deadline):
        passes.append(once())
        timed += passes[-1]["wall"]
        settle()
    return {name: fmean(one[name] for one in passes) for name in passes[0]} | {"seconds": timed}


def settle() -> None:
    """Waits for the threads of a dropped loader, whose last work is no part of the next pass."""
    gc.collect(1)
    deadline = time.perf_counter() + _MOST_WAIT
    while threads("feedmill-") and time.perf_counter() < deadline:
        time.sleep(0.002)


def threads(prefix: str) -> list[Path]:
    """The folders in `/proc` of this process's threads whose names start so. Linux only."""
    found = []
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # The thread has ended.
            found += [thread] if (thread / "comm").read_text().startswith(prefix) else []
    return found
