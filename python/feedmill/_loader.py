"""The loader: a running pipeline, and its place in the data."""

from __future__ import annotations

import json
import logging
import operator
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _dataloader, _native
from ._courier import Courier
from ._errors import FeedmillWarning, RecipeError, StateError
from ._frameworks import converter
from ._ranks import find_peers, find_rank
from ._ray import Cluster

if TYPE_CHECKING:
    from ._pipeline import Pipeline

_log = logging.getLogger("feedmill")


def _count(name: str, value: int | None) -> int | None:
    """Checks a whole number, which may be NumPy's."""
    if value is None and name in ("threads", "lanes"):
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


class Loader:
    """The batches of a pipeline, which `Pipeline.load` makes.

    A batch is a dict of arrays that are writable and never touched again. After a `break` the
    loader goes on where it was, and after the end a new loop starts the next epoch. Dropping it
    stops its threads. A copy, by pickle or `fork`, goes on from the same place.
    """

    __module__ = "feedmill"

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
    ) -> None:
        if workers not in (None, "ray"):
            raise RecipeError(
                f'`workers` is "ray" or None, not {workers!r}'
                "\nhelp: `threads` sets the number of workers in this process"
            )
        convert = converter(framework, device)
        self.rank, self.world_size = place = find_rank(rank, world_size, group, device)
        counts = {"seed": seed, "threads": threads, "lanes": lanes}
        counts |= {"rank": self.rank, "world_size": self.world_size}
        settings: dict[str, Any] = {name: _count(name, n) for name, n in counts.items()}
        settings |= {"errors": str(errors), "restart": bool(restart)}
        self._pipeline, self._group = pipeline, group
        self._options = settings | {"framework": framework, "device": device, "workers": workers}
        settings["object_arrays"] = convert is None
        self._loader = _native.Loader(pipeline._steps, settings)
        self._source = Courier(self._loader, convert) if convert else None
        if workers:
            self._loader.set_host(Cluster(pipeline, settings))

        placed = world_size == 1 or (rank is not None and world_size is not None and group is None)
        self._assumes_alone = not placed and self.world_size == 1 and group is None
        in_worker, (_, finite, _) = _dataloader.worker_info(), self._outline()
        talks = finite and self.world_size > 1 and not placed and not in_worker
        if talks and (peers := find_peers(group, place)):
            self._loader.set_peers(peers)
        # A worker that names a rank of its own making has dealt the data itself.
        dealt = in_worker and placed and (self.world_size == 1 or place != find_rank())
        self._copies = None if dealt else _dataloader.Copies()
        _dataloader.enrol(Loader)
        self._report(stacklevel=5)

    def _outline(self) -> tuple[int | None, bool, bool]:
        """The batch size, whether the stream ends, and whether the ranks may end apart."""
        return self._loader.outline()

    def _join(self) -> None:
        """Looks at what has come up around the loader since it was made."""
        if self._copies:
            self._copies.claim(self._loader)
        if self._assumes_alone and find_rank(device=self._options["device"])[1] > 1:
            self._assumes_alone = False
            warning = (
                "this loader was made before the ranks were set up, so it reads all of the data; "
                "call `load` after that, or pass `world_size=1` if this is meant"
            )
            report([(True, warning)], stacklevel=4)

    def _report(self, stacklevel: int = 3) -> None:
        report(self._loader.notices(), stacklevel + 1)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._join()
        self._loader.begin()
        return _native.Loop(self._loader, self._source, self._tell)

    def __next__(self) -> dict[str, Any]:
        if self._copies:
            self._copies.claim(self._loader)
        batch = self._loader.take(self._source, _TELL_FROM_NEXT)
        if batch is None:
            raise StopIteration
        return batch

    def _tell(self, notices: list[tuple[bool, str]]) -> None:
        """Reports for a loop, which keeps the loader alive by holding this."""
        report(notices, stacklevel=3)

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self._pipeline, self._options, self.state_dict(), self._copies)

    def _total(self) -> int:
        return self._loader.total()

    def advance(self, n: int) -> None:
        """Passes over `n` batches, such as those behind a loss spike."""
        self._loader.advance(_count("n", n) or 0)
        self._report()

    def state_dict(self) -> dict[str, Any]:
        """Where this rank stands after the batches handed over, as plain JSON data."""
        state: dict[str, Any] = json.loads(self._loader.state())
        return state

    def load_state_dict(
        self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]], strict: bool = True
    ) -> None:
        """Goes on from this rank's state, or from the list of all ranks' states.

        On a world size that divides the state's lanes, the batches are those of the unbroken run.
        On any other they differ, but nothing is lost or repeated. With `strict=False` the batch
        size and the ops' arguments may have changed, and at most the open group is repeated.
        """
        try:
            text = json.dumps(state)
        except (TypeError, ValueError) as error:
            raise StateError(f"this is no Feedmill state: {error}") from None
        self._loader.load_state(text, strict)
        self._report()

    def origins(self) -> list[list[tuple[str, int]]]:
        """For each row of the last batch, the path and the line (from 1) of each of its records."""
        return self._loader.origins()

    def stats(self) -> dict[str, Any]:
        """Counts since the loader was made, the time spent waiting, and a `mix`'s `sources`."""
        return self._loader.stats()


def _revive(
    pipeline: Pipeline,
    options: dict[str, Any],
    state: dict[str, Any],
    copies: _dataloader.Copies | None,
) -> Loader:
    loader = pipeline.load(**options)
    # Loading a state starts the lanes, which a worker's copy may not be the one to run.
    if state != loader.state_dict():
        loader.load_state_dict(state)
    loader._copies = copies
    return loader
