"""big_vision's builder and registry, and the tokenizers that it holds."""

import contextlib
import functools
import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, TypeVar

import numpy as np

from ... import _literals, _native
from ..._errors import RecipeError
from .._preprocessing import (
    OPS,
    BaseRegistry,
    Factory,
    Op,
    PreprocessFn,
    Record,
    compiled,
    keyed,
)
from ._tokenizers import (
    PieceTokenizer,
    Tokenizer,
)

_T = TypeVar("_T")


class Registry(BaseRegistry):
    """Ops, tokenizers and tokensets, as `preprocess_ops.x`, `tokenizers.x` and `tokensets.x`."""

    _dialect = "big_vision"
    _entries: ClassVar[dict[str, Any]] = {}

    @classmethod
    def register(cls, name: str, replace: bool = False) -> Callable[[_T], _T]:
        """A decorator that registers its function or class. It may take a built-in name."""

        def add(item: _T) -> _T:
            cls._add(name, item, replace)
            get_tokenizer.cache_clear()
            return item

        return add

    @classmethod
    def _built_in(cls, name: str) -> Callable[..., Any] | None:
        if name in ("tokensets.loc", "tokensets.seg"):
            return functools.partial(_tokenset, name.removeprefix("tokensets."))
        tokenizers: dict[str, Callable[..., Any]] = {
            "tokenizers.sp": SentencepieceTokenizer,
            "tokenizers.gemma": _gemma,
        }
        return tokenizers.get(name) or super()._built_in(name)


@contextlib.contextmanager
def temporary_ops(**kw: Callable[..., Op]) -> Iterator[None]:
    """Registers ops for the length of a `with` block."""
    with contextlib.ExitStack() as undo:
        for name, factory in kw.items():
            Registry.register(OPS + name)(factory)
            undo.callback(Registry.global_registry().pop, OPS + name)
        yield


class InKeyOutKey:
    """Gives an op on one value `key`, `inkey` and `outkey`. `with_data` also passes it `data=`."""

    def __init__(
        self,
        indefault: str | None = "image",
        outdefault: str | None = "image",
        with_data: bool = False,
    ) -> None:
        self.indefault, self.outdefault, self.with_data = indefault, outdefault, with_data

    def __call__(self, orig_get_pp_fn: Callable[..., Any]) -> Callable[..., Op]:
        def call(function: Callable[..., Any], value: Any, data: Record) -> Any:
            return function(value, data=data) if self.with_data else function(value)

        return keyed(orig_get_pp_fn, (self.indefault, self.outdefault), call)


def get_preprocess_fn(
    pp_pipeline: str | None, log_data: bool | str = True, log_steps: bool = False
) -> PreprocessFn:
    """The function that applies a preprocessing string to one record. Nothing is logged."""
    text, functions = pp_pipeline or "", Registry._functions()
    entries = (name.partition(".") for name in Registry.global_registry())
    if any(kind in ("tokenizers", "tokensets") and name in text for kind, _, name in entries):
        functions.append(Factory(_get_tok, "tok", filters=False))
    return compiled(text, "big_vision", functions)


def _tokenset(name: str, /, *args: object, **keywords: object) -> list[str]:
    return _native.SentencePiece.tokenset(_literals.call(name, args, keywords))


def get_extra_tokens(tokensets: Iterable[str]) -> list[str]:
    """The pieces of all these tokensets, each once, sorted by code point."""
    if isinstance(tokensets, str):
        raise TypeError(f"`tokensets` is a list, such as [{tokensets!r}]")
    sets = (Registry.lookup(f"tokensets.{name}")() for name in tokensets)
    return sorted({str(piece) for pieces in sets for piece in pieces})


class SentencepieceTokenizer(PieceTokenizer):
    """A SentencePiece model with the pieces of `tokensets` added, such as `["loc", "seg(64)"]`.

    `model` is a name in `KNOWN_TOKENIZERS`, a file, a URL, a folder or a hub name.
    """

    def __init__(self, model: str | os.PathLike[str], tokensets: Iterable[str] = ()) -> None:
        super().__init__(model, get_extra_tokens(tokensets))


def _gemma(tokensets: Iterable[str] = (), model: str = "gemma") -> SentencepieceTokenizer:
    return SentencepieceTokenizer(model, tokensets)


@functools.cache
def get_tokenizer(name: str) -> Tokenizer:
    """The registered tokenizer that a call such as `sp("c4_en", ["loc"])` names."""
    tokenizer: Tokenizer = Registry.lookup(f"tokenizers.{name}")()
    return tokenizer


def _get_tok(
    model: str,
    length: int | None = None,
    *,
    bos: str = "no",
    eos: str = "no",
    text: str | None = None,
    key: str | None = None,
    inkey: str | None = None,
    outkey: str | None = None,
) -> Op:
    """The op `tok`, for the tokenizers and tokensets that exist in Python alone."""
    source, target = inkey or key or "", outkey or key or ""
    if bos not in ("no", "yes") or eos not in ("no", "yes", "sticky"):
        raise RecipeError('`bos` is "no" or "yes", and `eos` is one of those or "sticky"')
    if not target or (not source if text is None else inkey):
        raise RecipeError("`tok` needs a field to write, and either one to read or `text`")
    tokenizer = get_tokenizer(model)
    if length and tokenizer.pad_token < 0:
        raise RecipeError(f"the model `{model}` has no padding piece")

    def tok(data: Record) -> Record:
        given = data[source] if text is None else text
        given = given.decode() if isinstance(given, bytes) else given
        ids = tokenizer.to_int(given, bos=bos == "yes", eos=eos != "no")
        if length:
            ids = _native.SentencePiece.fit(ids, length, eos == "sticky", tokenizer.pad_token)
        return {**data, target: np.array(ids, np.int32)}

    return tok


def __getattr__(name: str) -> Any:
    """`SPProcessor` and `SPModelProto` are the `sentencepiece` package's, which they import."""
    if name == "SPProcessor":
        return importlib.import_module("sentencepiece").SentencePieceProcessor
    if name == "SPModelProto":
        return importlib.import_module("sentencepiece.sentencepiece_model_pb2").ModelProto
    raise AttributeError(f"this module of `feedmill.compat.big_vision` has no attribute {name!r}")
