"""Writes a pipeline's records as a data set, here or on a Ray cluster."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import DataError, Error, RecipeError
from ._loader import _count, report
from ._python_steps import PythonSteps
from ._ray import connect, publish

if TYPE_CHECKING:
    from ._pipeline import Pipeline

_Notices = list[tuple[bool, str]]


@dataclass(frozen=True)
class Written:
    """How a data set stands after `Pipeline.write`. The counts are 0 until it is complete."""

    __module__ = "feedmill"

    complete: bool
    """Whether the lanes of all ranks are done, so that `read` opens the folder."""
    records: int
    shards: int
    bytes: int


def write(pipeline: Pipeline, workers: str | None, **settings: Any) -> Written:
    """See `Pipeline.write`."""
    if workers not in (None, "ray"):
        raise RecipeError(f'`workers` is None or "ray", not {workers!r}')
    for name in ("shard_bytes", "seed", "threads", "rank", "world_size", "lanes"):
        settings[name] = _count(name, settings[name])
    settings |= {name: str(settings[name]) for name in ("format", "errors")}
    settings["folder"] = os.fspath(settings["folder"])
    notices: _Notices = []
    try:
        with PythonSteps(pipeline._steps, settings["processes"]) as steps:
            if workers:
                return _on_ray(pipeline, steps, settings, notices)
            return Written(*_native.Writer(steps, settings).write(notices))
    finally:
        report(list(dict.fromkeys(notices)), stacklevel=5)


def _on_ray(
    pipeline: Pipeline, steps: _native.Pipeline, settings: dict[str, Any], notices: _Notices
) -> Written:
    """Makes each lane a task. Ray runs a lost one again, and it goes on after its last shard."""
    if settings["world_size"] != 1:
        raise RecipeError('`workers="ray"` writes all lanes, so call it once and without ranks')
    ray = connect()
    settings = settings | {"threads": settings["threads"] or 1}
    cores = int(ray.cluster_resources().get("CPU", 1))
    begun = settings | {"world_size": max(cores // settings["threads"], 1)}
    lanes, left = _native.Writer(steps, begun).lanes()
    shared = publish(ray, pipeline)
    task = ray.remote(num_cpus=settings["threads"], scheduling_strategy="SPREAD")(_write_lane)
    settings["lanes"] = lanes
    running = [
        task.remote(shared, os.getcwd(), settings | {"rank": lane, "world_size": lanes})
        for lane in left
    ]
    try:
        while running:
            [done], running = ray.wait(running)
            heard, failure = ray.get(done)
            notices += heard
            if failure:
                raise failure
    except ray.exceptions.RayError as error:
        help = "run it again; the finished shards stay"
        raise DataError(f"a Ray task failed: {error}\nhelp: {help}") from error
    finally:
        for call in running:
            ray.cancel(call)
    writer = _native.Writer(steps, settings)
    if writer.lanes()[1]:
        raise DataError(
            f"{settings['folder']}: the workers' shards are not here\n"
            "help: write to a bucket, or to a folder that all nodes share"
        )
    return Written(*writer.write(notices))


def _write_lane(
    pipeline: Pipeline, directory: str, settings: dict[str, Any]
) -> tuple[_Notices, Error | None]:
    """Runs on a worker. An error is returned, so that the caller gets it as it is."""
    notices: _Notices = []
    # Relative paths mean what they do to the caller, if this node has its folder.
    with contextlib.suppress(OSError):
        os.chdir(directory)
    try:
        with PythonSteps(pipeline._steps, settings["processes"]) as steps:
            _native.Writer(steps, settings).write(notices)
    except Error as error:
        return notices, error
    return notices, None
