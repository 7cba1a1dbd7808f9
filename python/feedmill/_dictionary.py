"""Word dictionaries, with the ids and the files of Federated Compute's."""

from __future__ import annotations

import enum
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _description, _native
from ._errors import RecipeError
from ._loader import _count, report

if TYPE_CHECKING:
    from ._ops import StrPath
    from ._pipeline import Pipeline

_Self = TypeVar("_Self", bound="Dictionary")


class VocabularyType(enum.Enum):
    """How a dictionary stores its tokens. There is one way: as a list, in the order of the ids."""

    TOKEN_INDEX = 3


def _listed(name: str, tokens: Iterable[str | bytes]) -> list[str | bytes]:
    if isinstance(tokens, str | bytes) or not isinstance(tokens, Iterable):
        raise RecipeError(f"`{name}` must be a list of tokens, not {tokens!r:.80}")
    return list(tokens)


def _special(**ids: int | None) -> tuple[int | None, ...]:
    for name, id in ids.items():
        if id is not None and not (hasattr(id, "__index__") and abs(operator.index(id)) < 2**31):
            raise RecipeError(f"`{name}` must be None, 0, 1 or 2, not {id!r}")
    return tuple(ids.values())


def _as_ids(ids: Sequence[Any]) -> NDArray[np.int64]:
    """The ids, with -1 for any that no dictionary can hold."""
    for id in ids:
        if not hasattr(id, "__index__"):
            raise RecipeError(f"an id is a whole number, not {id!r}")
    return np.array([id if 0 <= id < 2**31 else -1 for id in ids], np.int64)


def _keeping_shape(items: Any, convert: Callable[[Sequence[Any]], list[Any]], dtype: type) -> Any:
    """Converts one item, an array of any shape, or lists of any depth, which may be ragged."""
    if isinstance(items, list | tuple | range):
        if any(issubclass(kind, list | tuple | np.ndarray) for kind in set(map(type, items))):
            return [_keeping_shape(item, convert, dtype) for item in items]
        return convert(items)
    if hasattr(items, "__array__") and not isinstance(items, np.generic):
        array = np.asarray(items)
        return np.array(convert(array.ravel().tolist()), dtype).reshape(array.shape)
    return convert([items])[0]


class Dictionary:
    """A fixed list of words and their ids: the special ids first, then the tokens in order.

    It never changes, can be pickled, and goes wherever an op takes `dictionary`. The constructor
    takes a `DictionaryDescription` or its bytes.
    """

    __module__ = "feedmill"

    coverage: float | None = None
    """After `from_corpus`, the share of the corpus's words that have an id. It is not saved."""

    def __init__(self, dictionary_description: Any) -> None:
        message = dictionary_description
        if _description.is_message(message):
            message = message.SerializeToString()
        if not isinstance(message, bytes | bytearray | memoryview):
            raise RecipeError(
                f"expected a DictionaryDescription or its bytes, not {type(message).__name__}; "
                "`from_tokens` takes words, and `load` a path"
            )
        self._words = _native.Dictionary(bytes(message))

    @classmethod
    def _of(cls: type[_Self], words: _native.Dictionary) -> _Self:
        dictionary = cls.__new__(cls)
        dictionary._words = words
        return dictionary

    @classmethod
    def from_tokens(
        cls: type[_Self],
        tokens: Iterable[str | bytes],
        bos_id: int | None = None,
        eos_id: int | None = None,
        unk_id: int | None = None,
        output_blocklist_tokens: Iterable[str | bytes] | None = None,
        output_size: int | None = None,
        vocabulary_type: VocabularyType = VocabularyType.TOKEN_INDEX,
    ) -> _Self:
        """A dictionary of distinct tokens, whose order sets their ids.

        Args:
            tokens: Text, or UTF-8 bytes.
            bos_id: The id that starts a text. The special ids must be the lowest, in any order.
            eos_id: The id that ends a text.
            unk_id: The id of an unknown word.
            output_blocklist_tokens: Tokens that a model must not suggest.
            output_size: Unless it is 0, also blocks each token whose id is at least this.
            vocabulary_type: Always `TOKEN_INDEX`.
        """
        if vocabulary_type is not VocabularyType.TOKEN_INDEX:
            raise RecipeError(f"the only `vocabulary_type` is TOKEN_INDEX, not {vocabulary_type!r}")
        if isinstance(tokens, set | frozenset):
            raise RecipeError("a set of tokens would get other ids in each run: sort it")
        blocked = () if output_blocklist_tokens is None else output_blocklist_tokens
        words = _native.Dictionary.from_tokens(
            _listed("tokens", tokens),
            _special(unk_id=unk_id, bos_id=bos_id, eos_id=eos_id),
            _listed("output_blocklist_tokens", blocked),
            0 if output_size is None else _count("output_size", output_size) or 0,
        )
        return cls._of(words)

    @classmethod
    def from_dictionary_description(cls: type[_Self], dictionary_description: Any) -> _Self:
        """The dictionary that a `DictionaryDescription` describes."""
        return cls(dictionary_description)

    @classmethod
    def from_corpus(
        cls: type[_Self],
        corpus: Pipeline | StrPath | Sequence[StrPath],
        size: int,
        *,
        key: str = "text",
        unk_id: int | None = 0,
        bos_id: int | None = 1,
        eos_id: int | None = 2,
        seed: int = 0,
        threads: int | None = None,
        errors: Literal["raise", "skip"] = "raise",
    ) -> _Self:
        """The most frequent words, by falling count and then by word, as `feedmill vocab` has them.

        Args:
            corpus: A finite pipeline of records, or the paths to `read`. Every rank reads all.
            size: The most ids, the special ones included.
            key: The field that holds the text, or a list of texts.
            unk_id: The id of an unknown word.
            bos_id: The id that starts a text.
            eos_id: The id that ends a text.
            seed: The root of the pipeline's random draws, if it has any.
            threads: Worker threads, which change nothing in the result.
            errors: "skip" drops a bad record and logs where it was.
        """
        from ._pipeline import Pipeline, read

        pipeline = corpus if isinstance(corpus, Pipeline) else read(corpus)
        counts = {"size": size, "seed": seed, "threads": threads}
        settings: dict[str, object] = {name: _count(name, n) for name, n in counts.items()}
        special = _special(unk_id=unk_id, bos_id=bos_id, eos_id=eos_id)
        settings |= {"key": key, "special": special, "errors": errors}
        notices: list[tuple[bool, str]] = []
        try:
            words, coverage = _native.Dictionary.from_corpus(pipeline._steps, settings, notices)
        finally:
            report(notices, stacklevel=3)
        dictionary = cls._of(words)
        dictionary.coverage = coverage
        return dictionary

    @classmethod
    def load(cls: type[_Self], path: StrPath) -> _Self:
        """Reads a file that holds a serialized `DictionaryDescription`."""
        return cls._of(_native.Dictionary.load(os.fspath(path)))

    def save(self, path: StrPath) -> None:
        """Writes `dictionary_description_proto`. The file is replaced whole, or not at all."""
        self._words.save(os.fspath(path))

    def lookup(self, tokens: Any) -> Any:
        """The ids of a token, of lists of them, or of an array, in the same form and shape.

        A token must match exactly. An unknown one gives `unk_id`, or -1 if there is none.
        """
        return _keeping_shape(tokens, lambda flat: self._words.lookup(flat).tolist(), np.int64)

    def reverse_lookup(self, ids: Any) -> Any:
        """The tokens of an id, of lists of them, or of an array, in the same form and shape.

        An id that no token has, such as a special one, gives "".
        """
        return _keeping_shape(ids, lambda flat: self._words.reverse_lookup(_as_ids(flat)), object)

    @property
    def unk_id(self) -> int | None:
        """The id of an unknown word."""
        return self._words.special()[0]

    @property
    def bos_id(self) -> int | None:
        """The id that starts a text."""
        return self._words.special()[1]

    @property
    def eos_id(self) -> int | None:
        """The id that ends a text."""
        return self._words.special()[2]

    @property
    def special_ids(self) -> list[int]:
        """Those of `unk_id`, `bos_id` and `eos_id` that there are, in that order."""
        return [id for id in self._words.special() if id is not None]

    @property
    def size(self) -> int:
        """One more than the highest id: the rows of an embedding."""
        return self._words.size()

    @property
    def tokens(self) -> list[str]:
        """The tokens, in the order of their ids."""
        return self._words.tokens()

    @property
    def output_blocklist_ids(self) -> list[int]:
        """The ids that a model must not suggest, ascending."""
        return self._words.blocklist()

    @property
    def output_blocklist_tokens(self) -> list[str]:
        """The tokens of `output_blocklist_ids`."""
        return self._words.reverse_lookup(np.array(self.output_blocklist_ids, np.int64))

    @property
    def dictionary_description_proto(self) -> bytes:
        """The serialized `DictionaryDescription`."""
        return self._words.message()

    @property
    def dictionary_description(self) -> Any:
        """A copy of the `DictionaryDescription`, for which the extra `protobuf` is needed."""
        return _description.message_class().FromString(self.dictionary_description_proto)

    def __len__(self) -> int:
        return self.size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dictionary) and self._words.message() == other._words.message()

    def __hash__(self) -> int:
        return hash(self._words.name)

    def __repr__(self) -> str:
        special = f"unk_id={self.unk_id}, bos_id={self.bos_id}, eos_id={self.eos_id}"
        return f"<Dictionary of size {self.size}, {special}>"

    def __getstate__(self) -> tuple[bytes, float | None]:
        return self._words.message(), self.coverage

    def __setstate__(self, state: tuple[bytes, float | None]) -> None:
        self._words, self.coverage = _native.Dictionary(state[0]), state[1]
