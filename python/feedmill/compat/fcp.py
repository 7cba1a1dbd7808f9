"""Federated Compute's `dictionary_ops`, without TensorFlow or its custom op library.

Tensors are NumPy arrays, tokens come back as bytes, and each mistake is a `ValueError`. `name`
labelled a TensorFlow op, and is ignored. `DictionaryDescription` needs the extra `protobuf`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _description, _dictionary
from .._dictionary import VocabularyType
from .._errors import Error
from .._pipeline import Pipeline, preprocess

__all__ = [
    "Dictionary",
    "VocabularyType",
    "dictionary_lookup",
    "dictionary_reverse_lookup",
    "dictionary_size",
    "ignore_ids_mask",
    "mask_and_replace_padding",
]

_Args = ParamSpec("_Args")
_Result = TypeVar("_Result")


def __getattr__(name: str) -> Any:
    if name == "DictionaryDescription":
        return _description.message_class()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _value_errors(function: Callable[_Args, _Result]) -> Callable[_Args, _Result]:
    @functools.wraps(function)
    def call(*args: _Args.args, **keywords: _Args.kwargs) -> _Result:
        try:
            return function(*args, **keywords)
        except Error as error:
            raise ValueError(error.cause or str(error)) from None

    return call


def _encoded(tokens: Any) -> Any:
    return tokens.encode() if isinstance(tokens, str) else [_encoded(token) for token in tokens]


class Dictionary(_dictionary.Dictionary):
    """`feedmill.Dictionary` with the reference's types. Feedmill's ops take it too."""

    @_value_errors
    def __init__(self, dictionary_description: Any) -> None:
        if not _description.is_message(dictionary_description):
            kind = type(dictionary_description).__name__
            raise ValueError(f"expected a DictionaryDescription, not {kind}")
        super().__init__(dictionary_description)

    from_tokens: Any = classmethod(
        _value_errors(vars(_dictionary.Dictionary)["from_tokens"].__func__)
    )

    @_value_errors
    def lookup(self, tokens: list[Any]) -> list[Any]:
        """The ids of a list of tokens."""
        if not isinstance(tokens, list):
            raise ValueError(f"`lookup` takes a list of tokens, not {type(tokens).__name__}")
        return list(super().lookup(tokens))

    @_value_errors
    def reverse_lookup(self, ids: list[Any]) -> list[Any]:
        """The tokens of a list of ids, as bytes."""
        if not isinstance(ids, list):
            raise ValueError(f"`reverse_lookup` takes a list of ids, not {type(ids).__name__}")
        return list(_encoded(super().reverse_lookup(ids)))

    @property
    def tokens(self) -> list[Any]:
        """The tokens in the order of their ids, as bytes."""
        return list(_encoded(super().tokens))

    @property
    def output_blocklist_tokens(self) -> list[Any]:
        """The tokens that a model must not suggest, as bytes."""
        return list(_encoded(super().output_blocklist_tokens))


# The reference's ops parse their message once, when the graph is built.
_parsed = functools.lru_cache(maxsize=4)(_dictionary.Dictionary)


@_value_errors
def dictionary_size(dictionary_description_proto: bytes, name: str | None = None) -> np.int64:
    """The size of the dictionary that a serialized message describes."""
    return np.int64(_parsed(dictionary_description_proto).size)


@_value_errors
def dictionary_lookup(
    tokens: Any, dictionary_description_proto: bytes, name: str | None = None
) -> NDArray[np.int64]:
    """The ids of tokens of any shape."""
    return np.asarray(_parsed(dictionary_description_proto).lookup(np.asarray(tokens, object)))


@_value_errors
def dictionary_reverse_lookup(
    token_ids: ArrayLike, dictionary_description_proto: bytes, name: str | None = None
) -> NDArray[np.object_]:
    """The tokens of ids of any shape, as bytes."""
    tokens = _parsed(dictionary_description_proto).reverse_lookup(np.asarray(token_ids))
    return np.array(_encoded(tokens.ravel()), object).reshape(tokens.shape)


def _apply(step: Pipeline, **fields: ArrayLike) -> dict[str, Any]:
    arrays = {name: np.asarray(value) for name, value in fields.items()}
    # NumPy takes an empty list for floats.
    empty = {n: a.astype(np.int64) for n, a in arrays.items() if a.dtype == float and not a.size}
    return preprocess(step)(arrays | empty) or {}


@_value_errors
def ignore_ids_mask(
    token_ids: ArrayLike, ignore_ids: Any, name: str | None = None
) -> NDArray[np.bool_]:
    """True where an id is none of `ignore_ids`."""
    step = Pipeline().ignore_ids_mask(ignore_ids, inkey="token_ids")
    return np.asarray(_apply(step, token_ids=token_ids)["mask"])


@_value_errors
def mask_and_replace_padding(
    token_ids: ArrayLike,
    lengths: ArrayLike,
    eos_id: int | None = None,
    special_tokens: Iterable[int] | None = (),
    name: str | None = None,
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The ids, with `eos_id` beyond each row's length if it is given, and a mask.

    The mask is True within the length, where the id is none of `special_tokens`.
    """
    special = [] if special_tokens is None else list(special_tokens)
    step = Pipeline().mask_and_replace_padding(eos_id, special, key="token_ids")
    record = _apply(step, token_ids=token_ids, lengths=lengths)
    return record["token_ids"], record["mask"]
