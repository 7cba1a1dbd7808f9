"""Python functions as steps."""

import atexit
import copy
import inspect
import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np

from . import _native
from ._errors import FeedmillWarning, RecipeError

_F = TypeVar("_F", bound=Callable[..., Any])

Bound = Callable[[dict[str, Any], int], Any]
"""A function with its step's arguments, which takes a record and the key of its draws."""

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
    multiplies: bool = False

    @property
    def kind(self) -> str:
        """The method of a pipeline whose rules the function follows."""
        return "flat_map" if self.multiplies else "filter" if self.filters else "map"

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

    def bind(self, args: list[Any], keywords: dict[str, Any]) -> Bound:
        """The function with a step's arguments."""
        call, random, kind = self.call, self.random, self.kind
        if signature := self._signature():
            signature.bind({}, *args, **keywords, **({"rng": None} if random else {}))

        def run(record: dict[str, Any], key: int) -> Any:
            draws = {"rng": np.random.Generator(np.random.Philox(key=key))} if random else {}
            outside = DRAWS.set(itertools.count(key))
            try:
                result = call(record, *args, **keywords, **draws)
                if kind == "flat_map":
                    return _records(result)
            finally:
                DRAWS.reset(outside)
            if kind == "map" and not isinstance(result, Mapping):
                raise TypeError(f"the function must return the record, not {type(result).__name__}")
            return result

        return run


def _records(result: object) -> list[Any]:
    if isinstance(result, Mapping | str | bytes) or not isinstance(result, Iterable):
        kind = type(result).__name__
        raise TypeError(f"the function must yield records or return a list of them, not {kind}")
    # A generator may change one record over and over, and yield it each time.
    return list(map(copy.deepcopy, result) if isinstance(result, Iterator) else result)


REGISTERED: dict[str, Function] = {}


def as_step(call: Callable[..., Any], kind: str) -> Function:
    """The step for the method `kind`: the op that `call` is registered as, or an unnamed one."""
    if not callable(call):
        other = {"filter": 'where("score", ">", 3)', "map": 'then("lower")'}.get(kind)
        help = f"\nhelp: or write `{other}`" if other else ""
        raise RecipeError(f"`{kind}` takes a function, not {call!r}{help}")
    for function in REGISTERED.values():
        if function.call is call and function.kind == kind:
            return function
    label = getattr(call, "__name__", type(call).__name__)
    return Function(call, f"{kind}({label})", kind == "filter", kind == "flat_map")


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
