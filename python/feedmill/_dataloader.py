"""A loader inside torch's `DataLoader`, each of whose workers gets a copy of it."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from . import _native
from ._callers import Callers
from ._errors import RecipeError, StateError

_MOST_WORKERS = 512

# The places in `Copies._shared`: whether workers have run since the parent last knew its place,
# and the first epochs of the latest even and odd loops.
_OVERTAKEN, _EPOCHS = 0, 1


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


def register_as_dataset(cls: type) -> None:
    """Lets a `DataLoader` take instances of `cls`, if torch is imported."""
    if data := sys.modules.get("torch.utils.data"):
        data.IterableDataset.register(cls)


class Copies:
    """Deals a loader's lanes among its copies, and moves each new loop of theirs an epoch on.

    Unless they are persistent, workers start every loop from the parent's loader, which never
    moves. So they note their loop and its epoch in memory that they share with it. That
    memory has two pages, which take turns at each state that the parent loads. So a worker from
    before the load, which may still be starting, cannot leave a note for those after it.
    """

    def __init__(self, finite: bool, restart: bool) -> None:
        self._finite, self._restart = finite, restart
        self._made_by, self._claimed_by = os.getpid(), 0
        self._loop = 1
        self._begun = self._resumed = False
        self._notes: Any = None
        self._shared: Any = None
        if "torch.utils.data" in sys.modules and not worker_info():
            self._share_memory()

    def _share_memory(self) -> None:
        from multiprocessing import RawArray, RawValue

        self._made_by = os.getpid()
        self._loads, self._loads_seen = RawValue("q"), 0
        self._pages = [(RawArray("q", _MOST_WORKERS), RawArray("q", _EPOCHS + 2)) for _ in range(2)]
        self._notes, self._shared = self._pages[0]

    def _turn_page(self) -> None:
        self._loads_seen += 1
        self._notes, self._shared = self._pages[self._loads_seen % 2]
        self._notes[:], self._shared[_OVERTAKEN] = [0] * _MOST_WORKERS, False
        self._loads.value = self._loads_seen

    def _is_stale(self) -> bool:
        """Whether the parent has loaded a state since this copy was made."""
        return self._shared is not None and self._loads.value != self._loads_seen

    def _claim(self, loader: _native.Loader, resuming: bool = False) -> bool:
        """Says whether this is a worker. In one, narrows `loader` to its lanes, once."""
        if self._claimed_by == os.getpid():
            return True
        if not (info := worker_info()):
            return False
        if self._shared is None and self._made_by != os.getpid():
            raise RecipeError(
                "a `DataLoader`'s workers cannot share a loader that was made before torch was "
                "imported\nhelp: `import torch` before `load`"
            )
        loader.set_copy(info.id, info.num_workers)
        if self._shared is not None and not self._is_stale():
            self._loop = self._count_loop(info)
            self._shared[_OVERTAKEN] = True
            if self._loop > 1 and not resuming:
                self._begin_after(loader, self._shared[_EPOCHS + (self._loop - 1) % 2])
            self._note_epoch(loader)
        self._claimed_by = os.getpid()
        return True

    def _count_loop(self, info: Any) -> int:
        # A note holds the loop's number and its workers' common seed, by which one that a `break`
        # kept from starting last time catches up with the others.
        seed, slot = (info.seed - info.id) % 2**32, info.id % _MOST_WORKERS
        notes: list[tuple[int, int]] = [divmod(note, 2**32) for note in self._notes[:]]
        joined = [loop for loop, other in notes if other == seed and loop > notes[slot][0]]
        loop = max(joined, default=max(notes)[0] + 1)
        self._notes[slot] = loop * 2**32 + seed
        return loop

    def _begin_after(self, loader: _native.Loader, first_epoch: int) -> None:
        if not self._finite and not self._restart:
            raise RecipeError(
                "a second loop over a `DataLoader` with workers cannot go on where the first left "
                "an endless stream, since the workers had read ahead\nhelp: make one iterator, "
                "`batches = iter(dataloader)`, for all loops, or iterate over the loader itself"
            )
        loader.begin_after(first_epoch)

    def _note_epoch(self, loader: _native.Loader) -> None:
        if self._shared is not None:
            self._shared[_EPOCHS + self._loop % 2] = _first_epoch(loader)

    def begin(self, loader: _native.Loader, by_dataloader: bool) -> None:
        """Starts a loop over `loader`, in a worker or in the parent."""
        if not self._claim(loader):
            if self._restart and self._shared is not None:
                self._shared[_OVERTAKEN] = False
            self.check_current(loader)
            loader.begin()
            return
        if self._is_stale():
            raise StateError(
                "the loader has loaded a state, which its persistent workers do not have"
                "\nhelp: make a new `DataLoader` after `load_state_dict`"
            )
        if self._shared is not None:
            self._shared[_OVERTAKEN] = True
        # A worker that is resumed after its end stays there: the others may have batches left.
        if not self._resumed:
            if self._begun and by_dataloader:
                self._begin_after(loader, _first_epoch(loader))
            else:
                loader.begin()
        self._begun, self._resumed = True, False
        self._note_epoch(loader)

    def load_state(self, loader: _native.Loader, state: str, strict: bool) -> None:
        """Loads a worker's own state, as `StatefulDataLoader` does, or the parent's."""
        in_worker = self._claim(loader, resuming=True)
        loader.load_state(state, strict)
        if in_worker:
            self._resumed = Callers().has_stateful_dataloader()
            self._note_epoch(loader)
        elif self._shared is not None and self._made_by != os.getpid():
            self._share_memory()
        elif self._shared is not None:
            self._turn_page()

    def check_current(self, loader: _native.Loader) -> None:
        """Gives a worker its own lanes, and raises in a parent that workers have overtaken."""
        if worker_info():
            self._claim(loader)
        elif self._shared is not None and self._shared[_OVERTAKEN]:
            raise StateError(
                "a `DataLoader`'s workers have taken the batches from copies of this loader, so it "
                "knows neither its place nor its counts\nhelp: iterate over the loader itself, "
                "and run its Python steps side by side with `load(processes=n)`; or use "
                "torchdata's `StatefulDataLoader`, and save its `state_dict()`"
            )


def _first_epoch(loader: _native.Loader) -> int:
    return int(json.loads(loader.state())["first_epoch"])
