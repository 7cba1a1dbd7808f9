"""big_vision's two kinds of SentencePiece tokenizer: TensorFlow Text's, and its own class."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._errors import DataError

_NAMED = dict(_native.SentencePiece.named())

KNOWN_TOKENIZERS = {name: address for name, address in _NAMED.items() if name != "gemma"}
"""Where each named model is published. These classes honour a change to it, but ops do not."""


def _each_text(texts: Any, function: Callable[[bytes], Any]) -> Any:
    """`function` of one text, or nested lists of that for nested lists of texts."""
    if isinstance(texts, np.ndarray):
        texts = texts.tolist()
    if isinstance(texts, str):
        return function(texts.encode())
    if isinstance(texts, bytes):
        return function(bytes(texts))
    return [_each_text(text, function) for text in texts]


def _each_row(tokens: Any, function: Callable[[list[int]], Any]) -> Any:
    """`function` of one row of ids, or nested lists of that for nested rows."""
    if getattr(tokens, "ndim", 1) > 1 or (len(tokens) and np.ndim(tokens[0]) > 0):
        return [_each_row(row, function) for row in tokens]
    return function([int(token) for token in tokens])


class _Model:
    """A loaded model, which is pickled by its name."""

    def __init__(
        self, name: str | os.PathLike[str], tensorflow: bool, extra: Sequence[str]
    ) -> None:
        name = os.fspath(name)
        address = KNOWN_TOKENIZERS.get(name, name)
        self._arguments = (name if address == _NAMED.get(name) else address, tensorflow, extra)
        self.native = _native.SentencePiece(*self._arguments)
        self.pad, self.unk, self.bos, self.eos = self.native.special()

    def piece(self, id: Any) -> str:
        piece = self.native.id_to_piece(int(id))
        if piece is None:
            raise DataError(f"id {id} is outside the vocabulary of {self.native.size()} tokens")
        return piece

    def __reduce__(self) -> tuple[Any, ...]:
        return _Model, self._arguments


class TextTokenizer:
    """What `create_tokenizer` returns, with the ids of TensorFlow Text's tokenizer."""

    def __init__(self, model: str | os.PathLike[str], add_eos: bool, add_bos: bool) -> None:
        self._model = _Model(model, tensorflow=True, extra=())
        self.add_eos, self.add_bos = add_eos, add_bos
        self.tokenize("")

    def tokenize(self, input: Any) -> Any:
        """An int32 array for one text, and lists of them for lists of texts."""
        encode = self._model.native.encode
        return _each_text(
            input, lambda text: np.array(encode(text, self.add_bos, self.add_eos), np.int32)
        )

    def detokenize(self, input: Any) -> Any:
        """The text of one row of ids, or lists of texts for several."""
        return _each_row(input, self._model.native.decode)

    def string_to_id(self, input: Any) -> Any:
        """The id of a piece, or of each in a list. One that the model lacks gets the unknown id."""

        def find(piece: bytes) -> int:
            id = self._model.native.piece_to_id(piece.decode(errors="replace"))
            return self._model.unk if id is None else id

        return _each_text(input, find)

    def id_to_string(self, input: Any) -> Any:
        """The piece of an id, or of each in a list."""
        if np.isscalar(input) or getattr(input, "ndim", 1) == 0:
            return self._model.piece(input)
        return [self.id_to_string(id) for id in input]

    def vocab_size(self) -> int:
        """The number of pieces."""
        return self._model.native.size()


def create_tokenizer(
    model: str | os.PathLike[str] = "c4_en", add_eos: bool = True, add_bos: bool = False
) -> TextTokenizer:
    """The tokenizer of a name in `KNOWN_TOKENIZERS`, a file, a URL, a folder or a hub name."""
    return TextTokenizer(model, add_eos, add_bos)


def tokenize(
    input_text: Any,
    tokenizer: TextTokenizer,
    max_len: int,
    *,
    pad_value: int,
    force_eos: bool,
    multi_text: bool = False,
) -> NDArray[np.int32]:
    """The ids of a text, cut or padded to `max_len`; with `force_eos`, a cut text keeps its last.

    With `multi_text`, each text of any nested lists gives such a row.
    """
    shape = np.shape(np.array(input_text, object))
    if shape and not multi_text:
        raise TypeError("a list of texts needs `multi_text=True`")

    def row(text: bytes) -> list[int]:
        ids = tokenizer.tokenize(text).tolist()
        return _native.SentencePiece.fit(ids, max_len, force_eos, pad_value)

    return np.array(_each_text(input_text, row), np.int32).reshape(*shape, max_len)


class Tokenizer(Protocol):
    """What `tok` needs of a tokenizer that is registered as `tokenizers.name`."""

    def to_int(self, text: Any, *, bos: bool = False, eos: bool = False) -> Any:
        """The ids of a text, or of each text in a list."""

    def to_str(self, tokens: Any, *, stop_at_eos: bool = True) -> Any:
        """The text of a row of ids, or of each row in a batch."""

    @property
    def pad_token(self) -> int:
        """The id that pads a row."""


class PieceTokenizer(Tokenizer):
    """A SentencePiece model with extra pieces, which gives the current `sentencepiece`'s ids."""

    extras: dict[int, str]
    """Each extra piece, by its id."""

    def __init__(self, model: str | os.PathLike[str], extra: Sequence[str]) -> None:
        self._model = _Model(model, tensorflow=False, extra=extra)
        find = self._model.native.piece_to_id
        self.extras = {find(piece.replace(" ", "▁")) or 0: piece for piece in extra}

    def to_int(self, text: Any, *, bos: bool = False, eos: bool = False) -> Any:
        """The ids of a text, or of each text in a list. Nothing is lower-cased or padded."""
        ids = _each_text(text, functools.partial(self._model.native.encode, bos=bos, eos=eos))
        return tuple(ids) if isinstance(text, tuple) else ids

    def to_str(self, tokens: Any, *, stop_at_eos: bool = True) -> Any:
        """The text of a row of ids, or of each row in a batch, up to the first EOS if asked."""

        def decode(ids: list[int]) -> str:
            stops = stop_at_eos and self.eos_token in ids
            return self._model.native.decode(ids[: ids.index(self.eos_token)] if stops else ids)

        return _each_row(tokens, decode)

    def to_piece(self, idx: Any) -> str:
        """The piece that has this id."""
        return self._model.piece(idx)

    @property
    def pad_token(self) -> int:
        """The id that pads a row, or -1."""
        return self._model.pad

    @property
    def eos_token(self) -> int:
        """The id that ends a text, or -1."""
        return self._model.eos

    @property
    def bos_token(self) -> int:
        """The id that starts a text, or -1."""
        return self._model.bos

    @property
    def vocab_size(self) -> int:
        """The number of pieces, the extra ones included."""
        return self._model.native.size()

    def to_int_tf_op(self, text: Any, *, bos: bool = False, eos: bool = False) -> Any:
        """As `to_int`, with an int32 array for each text."""
        return _each_text(text, lambda one: np.array(self.to_int(one, bos=bos, eos=eos), np.int32))

    def to_str_tf_op(self, tokens: Any, *, stop_at_eos: bool = True) -> Any:
        """The same as `to_str`."""
        return self.to_str(tokens, stop_at_eos=stop_at_eos)
