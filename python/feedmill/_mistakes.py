"""What to type in place of a call that cannot work. The advice on ops comes from Rust."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

from . import _native
from ._errors import RecipeError

_Args = ParamSpec("_Args")
_Result = TypeVar("_Result")

# Other loaders' keywords, by the function here that gets them.
_KEYWORDS = {
    "load": {
        "batch_size": "end the pipeline with `.batch(size)`",
        "collate_fn": "a task collates; for more, put `.map(fn)` after `.batch(size)`",
        "drop_last": 'end the pipeline with `.batch(size, remainder="drop")`',
        "num_workers": "write `processes=` for Python steps; `threads=` runs all others, by "
        "default on this process's share of the cores",
        "pin_memory": 'write `framework="torch", device="cuda"`, which pins and copies each batch',
        "prefetch_factor": "leave it out: a loader works ahead by itself",
        "return_tensors": 'write `framework="torch"` or `framework="jax"`',
        "shuffle": "put `.shuffle()` after `read`",
    },
    "map": {
        "batched": "put `.map(fn)` after `.batch(size)`, where it sees whole batches",
        "num_proc": "write `load(processes=n)`",
        "remove_columns": 'add `.drop("a", "b")`, or return only the fields that you want',
    },
    "mix": {"probabilities": "write `weights=`"},
}


def on_bad_arguments(
    function: Callable[_Args, _Result], instead: Callable[_Args, _Result]
) -> Callable[_Args, _Result]:
    """`function`, but with `instead` called where the arguments do not fit its signature."""

    @functools.wraps(function)
    def call(*args: _Args.args, **keywords: _Args.kwargs) -> _Result:
        try:
            return function(*args, **keywords)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
        return instead(*args, **keywords)

    return call


def explained(function: Callable[_Args, _Result]) -> Callable[_Args, _Result]:
    """`function`, with a `RecipeError` that says what to type for arguments that do not fit."""

    def refuse(*args: Any, **keywords: Any) -> Any:
        raise _argument_error(function, args, keywords)

    return on_bad_arguments(function, refuse)


def _argument_error(
    function: Callable[..., Any], args: Iterable[object], keywords: Mapping[str, object]
) -> RecipeError:
    name, signature = function.__name__, inspect.signature(function)
    own = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    cause, help = "", f"the call is `{name}{inspect.Signature(own)}`"
    if unknown := next((word for word in keywords if word not in signature.parameters), None):
        cause = f"`{name}` has no argument `{unknown}`"
        habit = _KEYWORDS.get(name, {}).get(unknown)
        help = habit or _native.did_you_mean(unknown, [p.name for p in own]) or help
    else:
        try:
            signature.bind(*args, **keywords)
        except TypeError as error:
            cause = f"`{name}`: {error}"
    return RecipeError(f"{cause}\nhelp: {help}")


def public_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if not name.startswith("_")]


def no_op(name: str, known: Iterable[str]) -> AttributeError:
    """The error for a method that is none of the `known` ones."""
    return AttributeError(f"there is no op `{name}`\nhelp: {_native.advice_on_op(name, [*known])}")


def not_in_package(name: str, known: list[str], pipeline: type) -> AttributeError:
    """The error for a name that is none of the package's `known` ones."""
    if name in ("compat", "hf", "lightning", "torch"):
        help = f"write `import feedmill.{name}` first"
    elif name in public_names(pipeline):
        help = f'it is a method of a pipeline: `fm.read("data/*.jsonl").{name}(...)`'
    else:
        help = (
            _native.did_you_mean(name, known) or 'a pipeline starts with `fm.read("data/*.jsonl")`'
        )
    return AttributeError(f"module 'feedmill' has no attribute {name!r}\nhelp: {help}")
