"""TF Model Garden's `segment_extractor`, without TensorFlow.

A batch is a list of documents, each a list of sentences: text, ids or anything else, since they are
only moved. Both functions return a partner and a label for every sentence, in the batch's shape.

`random_fn` is called as the original calls it, so recorded draws replay. It differs in three ways:
a batch with one document is a `DataError`; an empty document gives empty rows and is never drawn;
and a position that rounds up to its bound stays in its document.
"""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import numpy as np
import numpy.typing as npt

from .._errors import DataError
from .._native import SentenceBatch

__all__ = ["get_next_sentence_labels", "get_sentence_order_labels"]

_T = TypeVar("_T")
RandomFn = Callable[..., npt.ArrayLike]


def _uniform(shape: Any, minval: Any = 0, maxval: Any = 1, dtype: Any = None) -> Any:
    """Draws from NumPy's global generator, in double precision."""
    if dtype is np.int64:
        return np.random.randint(minval, maxval, shape, dtype=np.int64)
    return np.random.uniform(minval, maxval, shape)


class _Batch(Generic[_T]):
    """A batch's sentences in one list, and the draws for them."""

    def __init__(self, sentences: Iterable[Iterable[_T]], random_fn: RandomFn) -> None:
        documents = list(sentences)
        if any(isinstance(document, str | bytes) for document in documents):
            raise DataError("a document must be a list of sentences, not one text")
        rows = [list(document) for document in documents]
        self.sentences = [sentence for row in rows for sentence in row]
        self.lengths = [len(row) for row in rows]
        self.kernel = SentenceBatch(self.lengths)
        self.shape = [len(self.sentences)]
        self.zeros = np.zeros(self.shape, np.float32)
        self.random_fn = random_fn

    def draw(self, *args: Any, **keywords: Any) -> Any:
        values = np.asarray(self.random_fn(*args, **keywords))
        if list(values.shape) != self.shape:
            raise DataError(f"`random_fn` gave the shape {list(values.shape)}, not {self.shape}")
        return values

    def random_partners(self) -> tuple[list[int], list[float]]:
        others = sum(length > 0 for length in self.lengths) - 1
        drawn = self.draw(shape=self.shape, minval=0, maxval=others, dtype=np.int64)
        documents = drawn.astype(np.int64).tolist()
        lengths = np.array(self.kernel.other_lengths(documents), np.float32)
        return documents, self.draw(shape=self.shape, minval=self.zeros, maxval=lengths).tolist()

    def coins(self, threshold: float) -> Any:
        """Whether each coin is above `threshold`, in single precision as in the original."""
        coins = self.draw(shape=self.shape, minval=0, maxval=1, dtype=np.float32)
        return coins.astype(np.float32) > np.float32(threshold)

    def ragged(self, chosen: list[tuple[int, bool]]) -> tuple[list[list[_T]], list[list[bool]]]:
        ends = np.cumsum(self.lengths, dtype=np.int64)
        rows = [chosen[end - length : end] for end, length in zip(ends, self.lengths, strict=True)]
        partners = [[self.sentences[partner] for partner, _ in row] for row in rows]
        return partners, [[label for _, label in row] for row in rows]


def get_next_sentence_labels(
    sentences: Iterable[Iterable[_T]],
    random_threshold: float = 0.5,
    random_fn: RandomFn = _uniform,
) -> tuple[list[list[_T]], list[list[bool]]]:
    """Pairs each sentence with the next (True) or with one of another document (False).

    The next is taken with probability `random_threshold`, where there is one. Note that Hugging
    Face's `next_sentence_label` is the reverse.
    """
    batch = _Batch(sentences, random_fn)
    random = batch.random_partners()
    return batch.ragged(batch.kernel.next_sentences(random, batch.coins(random_threshold).tolist()))


def get_sentence_order_labels(
    sentences: Iterable[Iterable[_T]],
    random_threshold: float = 0.5,
    random_next_threshold: float = 0.5,
    random_fn: RandomFn = _uniform,
) -> tuple[list[list[_T]], list[list[bool]]]:
    """Pairs each sentence with an earlier one (False), or a later or a foreign one (True).

    An earlier one is taken with probability `random_next_threshold`, and otherwise a later one with
    probability `random_threshold`. Partners lie at any distance; ALBERT's own task is `albert`.
    """
    batch = _Batch(sentences, random_fn)
    positions = np.array([at for length in batch.lengths for at in range(length)], np.float32)
    lengths = np.repeat(batch.lengths, batch.lengths).astype(np.float32)
    before = batch.draw(shape=batch.shape, minval=batch.zeros, maxval=positions).tolist()
    after = batch.draw(batch.shape, minval=positions + 1, maxval=lengths).tolist()
    random = batch.random_partners()
    coins = batch.coins(random_threshold).tolist(), (~batch.coins(random_next_threshold)).tolist()
    return batch.ragged(batch.kernel.sentence_order((before, after), random, coins))
