"""big_vision's preprocessing strings, text ops and tokenizers, without TensorFlow.

This module stands for `pp.builder`, `pp.ops_text`, `pp.registry`, `pp.tokenizer` and `pp.utils`.
Arrays are NumPy's, and ragged ones are lists.
"""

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
    built_in,
    compiled,
    keyed,
    maybe_repeat,
    parse_name,
)
from ._tokenizers import (
    KNOWN_TOKENIZERS,
    PieceTokenizer,
    TextTokenizer,
    Tokenizer,
    create_tokenizer,
    tokenize,
)

__all__ = [
    "KNOWN_TOKENIZERS",
    "InKeyOutKey",
    "PreprocessFn",
    "Registry",
    "SentencepieceTokenizer",
    "TextTokenizer",
    "Tokenizer",
    "create_tokenizer",
    "get_coco_captions",
    "get_extra_tokens",
    "get_lower",
    "get_pp_clip_i1k_label_names",
    "get_pp_tokenize",
    "get_preprocess_fn",
    "get_strfmt",
    "get_tokenizer",
    "maybe_repeat",
    "parse_name",
    "temporary_ops",
    "tokenize",
]

_T = TypeVar("_T")
_op = functools.partial(built_in, "big_vision")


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


def get_pp_tokenize(
    max_len: int,
    eos: str,
    model: str | os.PathLike[str] = "c4_en",
    lower: bool = True,
    sample_if_multi: bool = True,
    pad_value: int | str = "<pad>",
    add_bos: bool = False,
    **keys: str | None,
) -> PreprocessFn:
    """The op `tokenize`."""
    return _op("tokenize", max_len, eos, model, lower, sample_if_multi, pad_value, add_bos, **keys)


def get_coco_captions(outkey: str = "captions") -> PreprocessFn:
    """The op `coco_captions`."""
    return _op("coco_captions", outkey)


def get_pp_clip_i1k_label_names(**keys: str | None) -> PreprocessFn:
    """The op `clip_i1k_label_names`."""
    return _op("clip_i1k_label_names", **keys)


def get_lower(**keys: str | None) -> PreprocessFn:
    """The op `lower`."""
    return _op("lower", **keys)


def get_strfmt(template: str, outkey: str = "text") -> PreprocessFn:
    """The op `strfmt`."""
    return _op("strfmt", template, outkey)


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
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
