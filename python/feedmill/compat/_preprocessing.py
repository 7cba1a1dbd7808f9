"""What big_vision's and Scenic's preprocessing share: strings as functions, and op registries."""

from __future__ import annotations

import ast
import functools
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from .. import _literals, _native
from .._dataloader import worker_seed
from .._functions import DRAWS, REGISTERED, Function
from .._pipeline import Pipeline, _build, _from_parts, _Recipe

Record = dict[str, Any]
Op = Callable[[Record], Record]

OPS = "preprocess_ops."

# Workers have seeds in a row, and this sets their calls' numbers far apart.
_STRIDE = 0x9E3779B97F4A7C15


class PreprocessFn:
    """A preprocessing string as a function from a record to a new record.

    Each call draws afresh, and a pickled copy goes on after the calls made so far. Each worker of
    torch's `DataLoader` draws apart in each loop. Inside a pipeline's step, the draws are that
    record's own.
    """

    def __init__(self, pipeline: Pipeline, calls: int = 0) -> None:
        self.pipeline = pipeline
        """The same steps, which `Pipeline.then` appends to run them without Python."""
        self._run = _native.Preprocessor(pipeline._steps, 0)
        self._calls, self._numbers = calls, itertools.count(calls)

    def apply(self, data: Mapping[str, Any]) -> Record | None:
        """The new record, or `None` if a filter drops it."""
        if (draws := DRAWS.get()) is not None:
            return self._run(data, next(draws) % 2**64)
        number = next(self._numbers)
        self._calls = number + 1
        return self._run(data, (number + worker_seed() * _STRIDE) % 2**64)

    def __call__(self, data: Mapping[str, Any]) -> Record:
        record = self.apply(data)
        if record is None:
            raise ValueError(f"a filter of `{self.pipeline}` drops this record; see `apply`")
        return record

    def __reduce__(self) -> tuple[Any, ...]:
        return PreprocessFn, (self.pipeline, self._calls)

    def __repr__(self) -> str:
        return f"PreprocessFn({str(self.pipeline)!r})"


def compiled(text: str, dialect: str, functions: Sequence[Function] = ()) -> PreprocessFn:
    """The function for a string. Configs ask for it once a record, as TensorFlow traced that."""
    named = tuple(function for function in functions if function.name in text)
    return _compiled(text, dialect, named, (os.getcwd(), os.environ.get("FEEDMILL_ASSETS")))


@functools.lru_cache(maxsize=32)
def _compiled(
    text: str, dialect: str, functions: tuple[Function, ...], places: object
) -> PreprocessFn:
    """`places` is where the string's files are looked for."""
    recipe = _Recipe(text, None, dialect, functions)
    return PreprocessFn(_from_parts((recipe,), _build(recipe)))


def built_in(dialect: str, name: str, /, *args: object, **keywords: object) -> PreprocessFn:
    """One of Feedmill's ops, whatever the user has registered."""
    return compiled(_literals.call(name, args, keywords), dialect)


@dataclass(frozen=True)
class Factory(Function):
    """An op as both projects write them: `call` takes the arguments and returns the function."""

    @property
    def random(self) -> bool:
        return True

    def bind(self, args: list[Any], keywords: dict[str, Any]) -> Callable[[Record, int], Any]:
        return Function(self.call(*args, **keywords), self.name, filters=False).bind([], {})


def parse_name(string_to_parse: str) -> tuple[str, tuple[Any, ...], dict[str, Any]]:
    """The name, the arguments and the keywords of `name` or `name(literals)`."""
    node = ast.parse(string_to_parse.strip(), mode="eval").body
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = ast.unparse(call.func)
    if not all(map(str.isidentifier, name.split("."))) or not all(k.arg for k in call.keywords):
        raise ValueError(f"{string_to_parse!r} is neither a name nor a call")
    keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    return name, tuple(map(ast.literal_eval, call.args)), keywords


class BaseRegistry:
    """The user's entries, which win over Feedmill's of the same name."""

    _dialect: ClassVar[str]
    _entries: ClassVar[dict[str, Any]]

    @classmethod
    def global_registry(cls) -> dict[str, Any]:
        """The user's entries by name. Feedmill's own are not among them."""
        return cls._entries

    @classmethod
    def _add(cls, name: str, entry: object, replace: bool) -> None:
        if name in cls._entries and not replace:
            raise KeyError(f"{name!r} is registered already; pass `replace=True` to replace it")
        cls._entries[name] = entry

    @classmethod
    def _built_in(cls, name: str) -> Callable[..., Any] | None:
        op = name.removeprefix(OPS)
        if op != name and {op, f"{cls._dialect}.{op}"} & set(_native.op_names()):
            return functools.partial(built_in, cls._dialect, op)
        return None

    @classmethod
    def _find(cls, name: str) -> Callable[..., Any]:
        found = cls._entries.get(name) or cls._built_in(name)
        if found is None:
            raise KeyError(f"nothing is registered as {name!r}")
        return found

    @classmethod
    def knows(cls, lookup_string: str) -> bool:
        """Whether `lookup` would find the name."""
        name = parse_name(lookup_string)[0]
        return name in cls._entries or cls._built_in(name) is not None

    @classmethod
    def lookup(cls, lookup_string: str, kwargs_extra: Mapping[str, Any] | None = None) -> Any:
        """The entry that `name(literals)` names, with those arguments bound."""
        name, args, keywords = parse_name(lookup_string)
        return functools.partial(cls._find(name), *args, **{**keywords, **(kwargs_extra or {})})

    @classmethod
    def _functions(cls) -> list[Function]:
        """The user's ops, and then those of `feedmill.op`."""
        names = [name for name in cls._entries if name.startswith(OPS)]
        own = [Factory(cls._find(name), name.removeprefix(OPS), filters=False) for name in names]
        return [*own, *REGISTERED.values()]


def keyed(
    get_function: Callable[..., Any],
    defaults: tuple[str | None, str | None],
    call: Callable[[Callable[..., Any], Any, Record], Any],
) -> Callable[..., Op]:
    """Turns a factory of functions on one value into a factory of ops with the three keys."""

    @functools.wraps(get_function, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def get_op(*args: Any, **keywords: Any) -> Op:
        key = keywords.pop("data_key", keywords.pop("key", None))
        inkey, outkey = keywords.pop("inkey", defaults[0]), keywords.pop("outkey", defaults[1])
        if not key and not (inkey and outkey):
            raise TypeError(f"the op needs `key` or `{'outkey' if inkey else 'inkey'}`")
        function = get_function(*args, **keywords)

        def op(data: Record) -> Record:
            data[key or outkey] = call(function, data[key or inkey], data)
            return data

        return op

    return get_op


def maybe_repeat(arg: Any, n_reps: int) -> Any:
    """A sequence as it is, and anything else (text included) as a tuple of `n_reps` of it."""
    return arg if isinstance(arg, Sequence) and not isinstance(arg, str) else (arg,) * n_reps
