"""The loader: a running pipeline, and its place in the data."""

from __future__ import annotations

import json
import logging
import operator
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _callers, _dataloader, _native
from ._errors import Error, FeedmillWarning, RecipeError, StateError
from ._frameworks import converter
from ._peers import find_peers
from ._prefetch import DevicePrefetcher
from ._python_steps import PythonSteps
from ._ranks import FoundRank, find_rank, local_ranks, torch_distributed
from ._ray import Cluster

if TYPE_CHECKING:
    from ._pipeline import Pipeline

_log = logging.getLogger("feedmill")

_ONE_STATE_FOR_ALL = (
    "each rank must load the state that it saved, unless all save `feedmill.torch.AllRanks(loader)`"
)


def _count(name: str, value: int | None) -> int | None:
    """Checks a whole number, which may be NumPy's."""
    if value is None and name in ("threads", "lanes", "memory"):
        return None
    if value is None or not hasattr(value, "__index__") or not 0 <= operator.index(value) < 2**64:
        raise RecipeError(f"`{name}` must be a whole number, 0 or more, not {value!r}")
    return operator.index(value)


def report(notices: list[tuple[bool, str]], stacklevel: int) -> None:
    """Passes on warnings, and logs skipped records."""
    for is_warning, text in notices:
        if is_warning:
            warnings.warn(text, FeedmillWarning, stacklevel=stacklevel)
        else:
            _log.warning("skipped %s", text)


_TELL_FROM_NEXT = partial(report, stacklevel=3)


def _failing(error: Exception) -> Iterator[Any]:
    """An iterator whose first item is this error."""
    yield from ()
    raise error


class Loader:
    """The batches of a pipeline, which `Pipeline.load` makes.

    A batch is a dict of arrays that are writable and never touched again. After a `break` the
    loader goes on where it was, and after the end a new loop starts the next epoch. Dropping it
    stops its threads and processes. A copy, by pickle or `fork`, goes on from the same place.

    `len(loader)` is the number of batches that this rank gets in a pass. Only a finite stream of
    stored tokens has it, and an endless stream that ends with `take`.
    """

    __module__ = "feedmill"

    rank: int
    """This process's place among those that share the data."""
    world_size: int
    """How many processes share the data."""

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        seed: int,
        threads: int | None,
        rank: int | None,
        world_size: int | None,
        group: Any,
        lanes: int | None,
        framework: str,
        device: Any,
        errors: str,
        restart: bool,
        workers: str | None,
        memory: int | None,
        processes: int,
    ) -> None:
        if workers not in (None, "ray"):
            raise RecipeError(
                f'`workers` is "ray" or None, not {workers!r}'
                "\nhelp: `threads` sets the number of workers in this process"
            )
        convert = converter(framework, device)
        self.rank, self.world_size = place = find_rank(rank, world_size, group, device, framework)
        counts = {"seed": seed, "threads": threads, "lanes": lanes, "memory": memory}
        counts |= {"rank": self.rank, "world_size": self.world_size}
        settings: dict[str, Any] = {name: _count(name, n) for name, n in counts.items()}
        settings |= {"errors": str(errors), "restart": bool(restart), "processes": processes}
        self._pipeline, self._group = pipeline, group
        self._options = settings | {"framework": framework, "device": device, "workers": workers}
        settings |= {
            "object_arrays": convert is None,
            "local_ranks": 1 if workers else local_ranks(),
        }
        self._python_steps = PythonSteps(pipeline._steps, processes)
        self._loader = self._python_steps.load(settings)
        self._source = DevicePrefetcher(self._loader, convert) if convert else None
        if workers:
            self._loader.set_host(Cluster(pipeline, settings))

        placed = world_size == 1 or (rank is not None and world_size is not None and group is None)
        self._found: FoundRank | None = None
        if rank is None and world_size is None and group is None:
            self._watch()
        in_worker, (_, finite, _) = _dataloader.worker_info(), self._outline()
        talks = finite and self.world_size > 1 and not placed and not in_worker
        if talks and (peers := find_peers(group, place)):
            self._loader.set_peers(peers)
        # A worker that names a rank of its own making has dealt the data itself.
        dealt = in_worker and placed and (self.world_size == 1 or place != find_rank())
        self._copies = None if dealt else _dataloader.Copies(finite, bool(restart))
        # The state in which the last loop began, if its caller holds a batch back.
        self._read_ahead_from: str | None = None
        _dataloader.register_as_dataset(Loader)
        if self._loader.steps() is not None:
            self.__class__ = _SizedLoader
        self._report(stacklevel=5)

    def _outline(self) -> tuple[int | None, bool, bool]:
        """The batch size, whether the stream ends, and whether the ranks may end apart."""
        return self._loader.outline()

    def _require_common_end(self, trainer: str, remainder: str) -> None:
        if self._outline()[2] and self.world_size > 1:
            raise RecipeError(
                f'with `remainder="keep"` the ranks end at different steps, and {trainer} would '
                f'hang\nhelp: use "{remainder}"'
            )

    def _watch(self) -> None:
        """Makes it an error to take a batch once the job's ranks are others than the loader's."""
        self._found = FoundRank((self.rank, self.world_size), self._options["device"])
        self._loader.set_watch(self._found.indicators, self._found.check)

    def _is_midway(self) -> bool:
        """Whether a pass has given batches, and has not ended."""
        state = json.loads(self._loader.state())
        has_rows = "rows" in state.get("order", {}).get("start", ())
        return any((has_rows or lane["batches"]) and not lane["ended"] for lane in state["cursors"])

    def _check_place(self) -> None:
        """Raises unless the loader stands after the batches that the program has been given."""
        if self._copies:
            self._copies.check_current(self._loader)
        if self._has_undelivered_batch() and not _callers.Callers().is_dataloader():
            raise _callers.read_ahead()

    def _has_undelivered_batch(self) -> bool:
        """Whether Accelerate has taken a batch that it has not passed on."""
        start = self._read_ahead_from
        return start is not None and start != self._loader.state() and self._is_midway()

    def _report(self, stacklevel: int = 3) -> None:
        report(self._loader.notices(), stacklevel + 1)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        callers = _callers.Callers()
        try:
            self._begin(callers)
        except Error as error:
            # An error from `iter` kills a persistent worker, and Lightning buries it under its own.
            if _dataloader.worker_info() or callers.is_lightning():
                return _failing(error)
            raise
        loop = _native.Loop(self._loader, self._source, self._report_notices)
        return map(_callers.check_prepared_batch, loop) if callers.is_accelerate() else loop

    def _begin(self, callers: _callers.Callers) -> None:
        restart = self._options["restart"]
        callers.check_loop(self.world_size, lambda: not restart and self._is_midway())
        if self._found:
            self._found.check_with_launcher()
        if not restart and self._has_undelivered_batch():
            raise _callers.read_ahead()
        if self._copies:
            self._copies.begin(self._loader, callers.is_dataloader())
        else:
            self._loader.begin()
        reads_ahead = callers.is_accelerate() and not _dataloader.worker_info()
        self._read_ahead_from = self._loader.state() if reads_ahead else None

    def __next__(self) -> dict[str, Any]:
        if self._copies:
            self._copies.check_current(self._loader)
        batch = self._loader.take(self._source, _TELL_FROM_NEXT)
        if batch is None:
            raise StopIteration
        return batch

    def _report_notices(self, notices: list[tuple[bool, str]]) -> None:
        """Reports for a loop, which keeps the loader alive by holding this."""
        report(notices, stacklevel=3)

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.context import get_spawning_popen

        callers = _callers.Callers()
        for_worker = bool(get_spawning_popen()) and callers.has_dataloader()
        if for_worker:
            # A spawned worker sees neither the process group nor who takes its batches.
            if self._found:
                self._found.check_with_launcher()
            callers.check_loop(self.world_size, lambda: False)
        else:
            self._check_place()
        state = json.loads(self._loader.state_for_copy())
        copies = self._copies if for_worker else None
        watches = bool(self._found) and not for_worker
        return _revive, (self._pipeline, self._options, state, copies, watches)

    if not TYPE_CHECKING:

        @property
        def set_epoch(self):
            """Accelerate looks for this on every rank before it starts a loop or a worker."""
            _callers.Callers().check_data_set(self.world_size)
            raise AttributeError("a loader needs no `set_epoch`: each loop is the next epoch")

    if TYPE_CHECKING:

        def __len__(self) -> int:
            """The batches that this rank gets in a pass, if that is known without reading them."""

    def _total(self) -> int:
        return self._loader.total()

    def advance(self, n: int) -> None:
        """Passes over `n` batches, such as those behind a loss spike.

        In the one order it reads none of them but the last.
        """
        if self._found:
            self._found.check()
        self._check_place()
        self._loader.advance(_count("n", n) or 0)
        self._report()

    def state_dict(self) -> dict[str, Any]:
        """Where this rank stands after the batches handed over, as plain JSON data."""
        self._check_place()
        _callers.Callers().check_saver(self.world_size)
        state: dict[str, Any] = json.loads(self._loader.state())
        return state

    def load_state_dict(
        self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]], strict: bool = True
    ) -> None:
        """Goes on from this rank's state, or from the list of all ranks' states.

        On a world size that divides the state's lanes, the batches are those of the unbroken run.
        On any other they differ, but nothing is lost or repeated. With `strict=False` the batch
        size, the steps and a mix's sources may have changed, and the data goes on where it was.
        """
        try:
            text = json.dumps(state)
        except (TypeError, ValueError) as error:
            raise StateError(f"this is no Feedmill state: {error}") from None
        try:
            if self._copies:
                self._copies.load_state(self._loader, text, strict)
            else:
                self._loader.load_state(text, strict)
        except StateError as error:
            if "needs the state that rank" in str(error) and torch_distributed():
                error.args = (f"{error}; {_ONE_STATE_FOR_ALL}",)
            raise
        self._read_ahead_from = None
        self._report()

    def origins(self) -> list[list[tuple[str, int]]]:
        """For each row of the last batch, the path and the line (from 1) of each of its records."""
        self._check_place()
        return self._loader.origins()

    def stats(self) -> dict[str, Any]:
        """Counts since the loader was made.

        - Of the batches taken: `batches`, `rows`, `tokens`, `padding`, `truncated_tokens`, and
          `seconds_waited` for them.
        - Of the records read, to the end of the current group: `records`, `bytes`, `filtered`,
          `skipped`, `empty` and `replaced_surrogates`.
        - Of their text: `text_tokens`, `unknown_tokens`, `unused_tokens`, `pairs` and `true_pairs`.
        - Of chats: `conversations`, `overlong`, `trained_tokens`, `dropped_reasoning`, and
          `spelt_tokens` for control tokens that were kept as text.
        - Of pages: `boxes`, `repaired_boxes`, and `lone_images` that had none to be swapped with.
        - Of `stages`: the `stage` of the last batch, from 0.
        - Of a mix: `sources`. Each has its `name`, `source` and `weight`, the `epochs` that it has
          begun, and the `rows`, `tokens` and `share` that it has given to this rank. These outlast
          a resume, but the last three restart when a rescale divides the data afresh.
        """
        self._check_place()
        return self._loader.stats()


class _SizedLoader(Loader):
    """A loader that has a length. Others have no `__len__`, since libraries look for that name."""

    # Whether the program has asked for the length, and whether it had when the last loop began.
    _was_measured = _loop_may_count = False

    def __len__(self) -> int:
        steps = self._loader.steps()
        # Lightning would stop after so many, and take the rest of the pass for unread.
        if steps is None or _callers.Callers().is_lightning():
            raise TypeError("this loader has no length here")
        self._was_measured = True
        return steps

    def __bool__(self) -> bool:
        return True

    def _begin(self, callers: _callers.Callers) -> None:
        # A loop that stops after `len` batches has not met the end, and the next must not be empty.
        if self._loop_may_count and not _dataloader.worker_info():
            self._loader.end_if_over()
        self._loop_may_count = self._was_measured
        super()._begin(callers)


def _revive(
    pipeline: Pipeline,
    options: dict[str, Any],
    state: dict[str, Any],
    copies: _dataloader.Copies | None,
    watches: bool = False,
) -> Loader:
    loader = pipeline.load(**options)
    # Loading a state starts the lanes, which a worker's copy may not be the one to run.
    if state != json.loads(loader._loader.state()):
        loader.load_state_dict(state)
    loader._copies = copies or loader._copies
    if watches:
        loader._watch()
    return loader
