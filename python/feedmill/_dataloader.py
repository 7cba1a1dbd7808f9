"""A loader inside torch's `DataLoader`, each of whose workers gets a copy of it."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import _native

_MOST_WORKERS = 512


def worker_info() -> Any:
    """Torch's description of this process, if it is a worker that iterates over its data set."""
    data = sys.modules.get("torch.utils.data")
    info = data and data.get_worker_info()
    return info if data and info and isinstance(info.dataset, data.IterableDataset) else None


def worker_seed() -> int:
    """In any worker of a `DataLoader`, the seed that torch gave it for this loop; else 0."""
    data = sys.modules.get("torch.utils.data")
    info = data and data.get_worker_info()
    return int(info.seed) if info else 0


def enrol(cls: type) -> None:
    """Lets a `DataLoader` take instances of `cls`, if torch is imported."""
    if data := sys.modules.get("torch.utils.data"):
        data.IterableDataset.register(cls)


class Copies:
    """Deals a loader's lanes among its copies, and moves each new set of workers an epoch on.

    Unless they are persistent, workers start every loop from the parent's loader, which never
    moves. So they note their loop in memory that they share with it.
    """

    def __init__(self) -> None:
        self._claimed_by = 0
        self._notes: Any = None
        if "torch.utils.data" in sys.modules and not worker_info():
            from multiprocessing import RawArray

            self._notes = RawArray("q", _MOST_WORKERS)

    def claim(self, loader: _native.Loader) -> None:
        """In a worker, narrows `loader` to this one's lanes, once."""
        if self._claimed_by != os.getpid() and (info := worker_info()):
            self._claimed_by = os.getpid()
            loader.set_copy(info.id, info.num_workers, self._earlier_loops(info))

    def _earlier_loops(self, info: Any) -> int:
        if self._notes is None:
            return 0
        # A note holds the loop's number and its workers' common seed, by which one that a `break`
        # kept from starting last time catches up with the others.
        seed, slot = (info.seed - info.id) % 2**32, info.id % _MOST_WORKERS
        notes: list[tuple[int, int]] = [divmod(note, 2**32) for note in self._notes[:]]
        joined = [loop for loop, other in notes if other == seed and loop > notes[slot][0]]
        loop = max(joined, default=max(notes)[0] + 1)
        self._notes[slot] = loop * 2**32 + seed
        return loop - 1

    def __getstate__(self) -> dict[str, Any]:
        from multiprocessing.context import get_spawning_popen

        # Shared memory can be pickled only for a process that is being started.
        spawning = get_spawning_popen()
        return {"_claimed_by": self._claimed_by, "_notes": self._notes if spawning else None}
