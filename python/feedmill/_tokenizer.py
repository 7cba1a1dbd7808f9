"""The tokenizers that the text tasks use, on their own."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

from . import _native

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def _listed(texts: Iterable[str], method: str) -> list[str]:
    if isinstance(texts, str):
        raise TypeError(f"`{method}` takes a list of texts; `encode` takes one")
    return list(texts)


class Tokenizer:
    """A tokenizer from a hub name, a folder, or a file such as a `tokenizer.json`.

    Text that looks like a special token stays text.
    """

    __module__ = "feedmill"

    model: str
    vocab_size: int
    kind: str
    """The algorithm, such as "WordPiece"."""
    slow_reason: str | None
    """Why the slow general path is in use, if it is."""
    special_ids: list[int]
    pad_id: int | None
    unk_id: int | None
    mask_id: int | None
    bos_id: int | None
    eos_id: int | None

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self.model = os.fspath(model)
        self._tokenizer = _native.Tokenizer(self.model)
        vars(self).update(self._tokenizer.describe())

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        """The ids of one text, between the model's start and end tokens if asked."""
        return self._tokenizer.encode_batch([text], add_special_tokens)[0]

    def encode_batch(
        self, texts: Iterable[str], add_special_tokens: bool = False
    ) -> list[list[int]]:
        """The ids of each text."""
        return self._tokenizer.encode_batch(_listed(texts, "encode_batch"), add_special_tokens)

    def encode_flat(
        self, texts: Iterable[str], add_special_tokens: bool = False
    ) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The ids of all texts end to end, and offsets: text i has `ids[offsets[i]:offsets[i+1]]`.

        It makes no Python object for an id, which is most of the time of `encode_batch`.
        """
        texts = _listed(texts, "encode_flat")
        ids, offsets = self._tokenizer.encode_flat(texts, add_special_tokens)
        return ids.view("int32"), offsets

    def word_ids(self, text: str) -> list[int]:
        """For each of the text's ids, the number of its word, from 0."""
        starts = self._tokenizer.word_starts(text)
        return list(itertools.accumulate(starts[1:], initial=0)) if starts else []

    def decode(self, ids: Iterable[SupportsIndex], skip_special_tokens: bool = False) -> str:
        """The text that `ids` stand for."""
        return self._tokenizer.decode(list(ids), skip_special_tokens)

    def token_to_id(self, token: str) -> int | None:
        """The id of an entry of the vocabulary."""
        return self._tokenizer.token_to_id(token)

    def id_to_token(self, id: int) -> str | None:
        """The entry of the vocabulary that has this id."""
        return self._tokenizer.id_to_token(id)

    def __repr__(self) -> str:
        return f"Tokenizer({self.model!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer, (self.model,)
