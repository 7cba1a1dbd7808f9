"""Tokenizers alone, each by its fastest call that gives ids. `job.task` names one.

Each is imported only when asked for, because two of them are versions of one package.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benches.harness.job import Job
from benches.workloads.text import Array


@dataclass
class Encoder:
    encode: Callable[[list[str]], Any]
    """The call that is timed."""
    split: Callable[[Any], list[Array]]
    """Each document's ids from what it gave, off the clock."""


def prepare(job: Job) -> Encoder:
    return _LOADERS[job.task](job.tokenizer)


def _cut(ids: Array, offsets: Array) -> list[Array]:
    return [ids[start:end] for start, end in pairwise(offsets.tolist())]


def _cut_bytes(flat: tuple[bytes, bytes]) -> list[Array]:
    return _cut(np.frombuffer(flat[0], "<u4"), np.frombuffer(flat[1], "<u8"))


def _feedmill(path: str) -> Encoder:
    import feedmill as fm

    return Encoder(fm.Tokenizer(path).encode_flat, lambda flat: _cut(*flat))


def _nanotoken(path: str) -> Encoder:
    import nanotoken

    tokenizer = nanotoken.WordPieceTokenizer.from_json(Path(path).read_bytes())
    encode = partial(tokenizer.encode_batch, add_special_tokens=False, parallel=False)
    return Encoder(encode, lambda flat: _cut(*flat))


def _gigatoken(path: str) -> Encoder:
    import awkward  # noqa: F401  (gigatoken would import it on the clock)
    import gigatoken

    encode = partial(gigatoken.Tokenizer(path).encode_batch, parallel=False)
    return Encoder(encode, lambda ids: _cut(ids.layout.content.data, ids.layout.offsets.data))


def _fastokens(path: str) -> Encoder:
    import fastokens

    return Encoder(fastokens.Tokenizer.from_file(path).encode_batch_flat, _cut_bytes)


def _splintr(path: str) -> Encoder:
    import splintr

    tokenizer = splintr.from_json(path)
    # Its batch calls always add the model's start and end tokens.
    added = len(tokenizer.encode(""))
    return Encoder(
        tokenizer.encode_batch_flat,
        lambda flat: [ids[added // 2 : len(ids) - (added + 1) // 2] for ids in _cut_bytes(flat)],
    )


def _tokenizers(path: str) -> Encoder:
    import tokenizers

    tokenizers.set_max_threads(1)
    compiled = tokenizers.Tokenizer.from_file(path).compile()
    encode = partial(compiled.encode_batch, add_special_tokens=False, padding=None, truncation=None)
    return Encoder(encode, lambda encodings: [np.array(encoding.ids) for encoding in encodings])


def _tokenizers_0(path: str) -> Encoder:
    import tokenizers

    from benches.contenders.huggingface import CACHED_WORDS

    tokenizer = tokenizers.Tokenizer.from_file(path)
    tokenizer.model._resize_cache(CACHED_WORDS)
    encode = partial(tokenizer.encode_batch_fast, add_special_tokens=False)
    return Encoder(encode, lambda encodings: [np.array(encoding.ids) for encoding in encodings])


def _sentencepiece(path: str) -> Encoder:
    import sentencepiece

    tokenizer = sentencepiece.SentencePieceProcessor(model_file=path)
    return Encoder(partial(tokenizer.encode, return_type="numpy", num_threads=1), list)


_LOADERS = {
    "feedmill": _feedmill,
    "nanotoken": _nanotoken,
    "gigatoken": _gigatoken,
    "fastokens": _fastokens,
    "splintr-rs": _splintr,
    "tokenizers": _tokenizers,
    "tokenizers 0.23": _tokenizers_0,
    "sentencepiece": _sentencepiece,
}
