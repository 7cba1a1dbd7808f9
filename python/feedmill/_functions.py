"""Python functions as steps."""

import atexit
import inspect
import itertools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np

from . import _native
from ._errors import FeedmillWarning, RecipeError

_F = TypeVar("_F", bound=Callable[..., Any])

atexit.register(_native.shut_down)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_native.after_fork_in_child,
    )

DRAWS: ContextVar[Iterator[int] | None] = ContextVar("draws", default=None)
"""While a step runs on a record: keys for the draws of the ops that its function calls."""


@dataclass(frozen=True)
class Function:
    """A function and how the engine is to treat it."""

    call: Callable[..., Any]
    name: str
    filters: bool

    @property
    def random(self) -> bool:
        """Whether the function takes `rng`."""
        signature = self._signature()
        return signature is not None and "rng" in signature.parameters

    def _signature(self) -> inspect.Signature | None:
        try:
            return inspect.signature(self.call)
        except ValueError:  # Some built-in callables have none.
            return None

    def bind(
        self, args: list[Any], keywords: dict[str, Any]
    ) -> Callable[[dict[str, Any], int], Any]:
        """The function with a step's arguments, taking a record and the key of its draws."""
        call, random, filters = self.call, self.random, self.filters
        if signature := self._signature():
            signature.bind({}, *args, **keywords, **({"rng": None} if random else {}))

        def run(record: dict[str, Any], key: int) -> Any:
            draws = {"rng": np.random.Generator(np.random.Philox(key=key))} if random else {}
            outside = DRAWS.set(itertools.count(key))
            try:
                result = call(record, *args, **keywords, **draws)
            finally:
                DRAWS.reset(outside)
            if not filters and not isinstance(result, Mapping):
                raise TypeError(f"the function must return the record, not {type(result).__name__}")
            return result

        return run


REGISTERED: dict[str, Function] = {}


def as_step(call: Callable[..., Any], filters: bool) -> Function:
    """The step for `map` or `filter`: the op that `call` is registered as, or an unnamed one."""
    if not callable(call):
        name, other = ("filter", 'where("score", ">", 3)') if filters else ("map", 'then("lower")')
        raise RecipeError(f"`{name}` takes a function, not {call!r}\nhelp: or write `{other}`")
    for function in REGISTERED.values():
        if function.call is call and function.filters == filters:
            return function
    label = getattr(call, "__name__", type(call).__name__)
    return Function(call, f"{'filter' if filters else 'map'}({label})", filters)


@overload
def op(function: _F, /) -> _F: ...
@overload
def op(name: str | None = None, *, filter: bool = False) -> Callable[[_F], _F]: ...
def op(name: Callable[..., Any] | str | None = None, *, filter: bool = False) -> Any:
    """Makes a function a step that recipes and chains can call by name.

        @fm.op
        def shorten(record, size=100):
            return {**record, "text": record["text"][:size]}

        fm.Pipeline('read("a.jsonl") | shorten(size=20)')

    The function takes the record and then the step's arguments, and follows the rules of
    `Pipeline.map`. With `filter=True` it returns whether to keep the record instead. It wins
    over a built-in op of its name, so that a release which adds one changes no pipeline.
    """

    def register(function: _F) -> _F:
        step = name if isinstance(name, str) else function.__name__
        if not step.isidentifier():
            raise RecipeError(f"{step!r} is no name for an op; pass one, as in `fm.op('clean')`")
        if step in _native.op_names():
            hidden = f"`{step}` hides the built-in op, which is still there as `big_vision.{step}`"
            warnings.warn(hidden, FeedmillWarning, stacklevel=3 if callable(name) else 2)
        REGISTERED[step] = Function(function, step, filter)
        return function

    return register(name) if callable(name) else register
