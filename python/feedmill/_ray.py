"""Runs a loader's lanes on a Ray cluster, one actor a lane.

This only carries jobs and parcels. The native loader makes and reads both, and starts a lane again
from its last batch when its actor is lost.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import itertools
import logging
import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import DataError, RecipeError
from ._frameworks import need
from ._python_steps import PythonSteps

if TYPE_CHECKING:
    from ._pipeline import Pipeline

_log = logging.getLogger("feedmill")

# A lane that loses this many actors without a batch in between is probably what kills them.
_MOST_LOSSES = 3
_PULLS_IN_FLIGHT = 2
_NOTHING = np.empty(0, np.uint8)


def connect() -> Any:
    """The `ray` module, connected to the running cluster if the program has not done that."""
    ray = need("ray", 'workers="ray"')
    if not ray.is_initialized():
        try:
            ray.init(address="auto")
        except ConnectionError as error:
            raise RecipeError(
                '`workers="ray"` finds no cluster\nhelp: call `ray.init`, or set `RAY_ADDRESS`'
            ) from error
    return ray


def publish(ray: Any, pipeline: Pipeline) -> Any:
    """Puts `pipeline` where the cluster's workers can fetch it."""
    try:
        return ray.put(pipeline)
    except TypeError as error:
        # Ray's own message quotes the pipeline, with any password or signature in its URLs.
        cause = error.__cause__ or "it cannot be pickled"
    raise RecipeError(f"the pipeline cannot be sent to Ray's workers: {cause}")


class _Worker:
    """The actor. It keeps its plan from one lane to the next."""

    def __init__(self) -> None:
        self._loader: _native.Loader | None = None
        self._server: _native.Server | None = None

    def open(self, pipeline: Pipeline, folder: str, options: dict[str, Any], job: str) -> Any:
        if self._loader is None:
            # Relative paths mean what they do to the loader, if this node has its folder.
            with contextlib.suppress(OSError):
                os.chdir(folder)
            self._python_steps = PythonSteps(pipeline._steps, options["processes"])
            self._loader = self._python_steps.load(options)
        self._server = self._loader.serve(job)
        return self.pull()

    def pull(self) -> NDArray[np.uint8]:
        return self._server.pull() if self._server else _NOTHING

    def close(self) -> None:
        self._server = None


class Cluster:
    """The actors of one loader, which end when it is dropped."""

    def __init__(self, pipeline: Pipeline, settings: dict[str, Any]) -> None:
        self.ray = connect()
        # Lanes must have stopped calling Ray before its own handler, which runs later, ends it.
        atexit.unregister(_native.shut_down)
        atexit.register(_native.shut_down)
        self._pipeline = publish(self.ray, pipeline)
        self._folder, self._settings = os.getcwd(), settings
        # Reserving cores could wait for ever, and an actor that asks for nothing goes to any node.
        self._class = self.ray.remote(num_cpus=0, memory=1 << 20)(_Worker)
        self._places = itertools.count(settings["rank"], settings["world_size"])
        self.idle: list[Any] = []
        self.losses: collections.Counter[str] = collections.Counter()

    def _nodes(self) -> list[dict[str, Any]]:
        """The nodes with cores and no accelerator, or failing that, the nearest kind."""
        alive = [node for node in self.ray.nodes() if node["Alive"]]
        cored = [node for node in alive if node["Resources"].get("CPU")]
        plain = [node for node in cored if not {"GPU", "TPU"} & node["Resources"].keys()]
        return sorted(plain or cored or alive, key=lambda node: node["NodeID"])

    def _start_actor(self, lanes: int) -> tuple[Any, int]:
        """A new actor on the next node in turn, and its share of that node's cores."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        nodes = self._nodes()
        node = nodes[next(self._places) % len(nodes)]
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
        share = int(node["Resources"].get("CPU", 1)) // -(-lanes // len(nodes))
        return self._class.options(scheduling_strategy=there).remote(), max(share, 1)

    def check(self) -> None:
        """Any call after `ray.shutdown` would start a new cluster."""
        if not self.ray.is_initialized():
            raise RecipeError("Ray has been shut down")

    def open(self, job: str, lanes: int) -> Session:
        """Starts a lane, of `lanes` on all ranks."""
        self.check()
        try:
            actor, share = self.idle.pop(), 1
        except IndexError:
            actor, share = self._start_actor(lanes)
        threads = self._settings["threads"] or share
        options = self._settings | {"threads": threads, "rank": 0, "world_size": 1, "lanes": None}
        return Session(
            self, actor, job, actor.open.remote(self._pipeline, self._folder, options, job)
        )


class Session:
    """One lane on one actor."""

    def __init__(self, cluster: Cluster, actor: Any, job: str, opened: Any) -> None:
        self._cluster, self._actor, self._job = cluster, actor, job
        self._calls = collections.deque([opened])

    def fetch(self) -> NDArray[np.uint8] | None:
        """The next parcel (empty if none comes in a moment), or `None` if the actor is lost."""
        cluster, ray = self._cluster, self._cluster.ray
        cluster.check()
        while len(self._calls) < _PULLS_IN_FLIGHT:
            self._calls.append(self._actor.pull.remote())
        try:
            parcel: NDArray[np.uint8] = ray.get(self._calls[0], timeout=0.1)
        except ray.exceptions.GetTimeoutError:
            return _NOTHING
        except ray.exceptions.RayTaskError as error:
            raise DataError(f"on a Ray worker: {error.cause}") from error
        except ray.exceptions.RayError as error:
            self._drop_lost_actor(error)
            return None
        self._calls.popleft()
        if len(parcel):
            # The lane has moved on, so this job will not be tried again.
            cluster.losses.pop(self._job, None)
        return parcel

    def _drop_lost_actor(self, error: Exception) -> None:
        # The traceback would keep the cluster, and so its actors, until a full collection.
        error.__traceback__ = None
        actor, self._actor = self._actor, None
        self._cluster.ray.kill(actor)
        self._cluster.losses[self._job] += 1
        if self._cluster.losses[self._job] >= _MOST_LOSSES:
            raise DataError(f"a lane lost {_MOST_LOSSES} Ray workers in a row: {error}") from error
        _log.warning("a Ray worker is lost (%s); another takes its lane", type(error).__name__)

    def close(self) -> None:
        """Stops the lane, and keeps its actor for the next."""
        if self._actor is not None and self._cluster.ray.is_initialized():
            self._actor.close.remote()
            self._cluster.idle.append(self._actor)
