"""Gives a pipeline's Python steps their place for one run: on its threads, or in processes."""

import functools
import operator
import pickle
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from . import _native
from ._errors import RecipeError
from ._functions import Function
from ._generators import DrawWatch
from ._processes import ForkServer

_MOST_PROCESSES = 1024


@dataclass(frozen=True)
class _Placed:
    """What the engine gets in place of a `Function`."""

    name: str
    kind: str
    random: bool
    bind: Callable[[list[Any], dict[str, Any]], object]


class PythonSteps:
    """The processes end when this is dropped, or when its `with` block is left."""

    def __init__(self, pipeline: _native.Pipeline, processes: int) -> None:
        if not hasattr(processes, "__index__") or not 0 <= processes <= _MOST_PROCESSES:
            raise RecipeError(
                f"`processes` must be a whole number from 0 to {_MOST_PROCESSES}, not {processes!r}"
            )
        functions: list[Function] = []
        watch, server = DrawWatch(), ForkServer(functions)
        # What the workers find out about a step holds for each time that it is built.
        remote = functools.cache(_native.Processes(operator.index(processes), server).step)

        def place(function: Function) -> _Placed:
            index = len(functions)
            functions.append(function)

            def bind(args: list[Any], keywords: dict[str, Any]) -> object:
                # Arguments that do not fit are refused here, wherever the step will run.
                run = function.bind(args, keywords)
                if processes:
                    return remote(pickle.dumps((index, args, keywords)))
                return watch.watched(run)

            return _Placed(function.name, function.kind, function.random, bind)

        self._pipeline, self._watch = pipeline.with_functions(place), watch
        self._close = weakref.finalize(self, server.close)
        # An exit handler may still take batches, and the server notices the exit by itself.
        self._close.atexit = False
        if processes and functions:
            server.start()

    def load(self, settings: Mapping[str, object]) -> _native.Loader:
        """A loader of the pipeline. Once it is made, the program's own threads may draw."""
        try:
            return _native.Loader(self._pipeline, settings)
        except BaseException:
            self._close()
            raise
        finally:
            self._watch.is_on = False

    def __enter__(self) -> _native.Pipeline:
        return self._pipeline

    def __exit__(self, *_: object) -> None:
        self._close()
