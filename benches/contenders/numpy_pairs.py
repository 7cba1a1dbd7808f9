"""Next-sentence pairs that fill their rows, in whole-array steps.

A document is cut into runs that fill a row, and each run is split in two at a sentence end. Two
runs in three make a true pair. In the third, each half is given a partner from another document,
so the labels are balanced and no text is lost. A sentence ends at any `.`, `!` or `?` token.
"""

import numpy as np
from numpy.random import Generator

from benches.workloads import text
from benches.workloads.text import Array, Batch


def pairs(documents: list[Array], length: int, rng: Generator) -> Batch:
    room = length - 3
    ids = np.concatenate(documents)
    sizes = np.array([len(document) for document in documents])
    ends = np.cumsum(sizes)
    starts = ends - sizes
    sentences = np.append(0, np.flatnonzero(np.isin(ids, text.BERT_SENTENCE_ENDS)) + 1)

    # A last run of one token cannot be split, and is left out.
    runs = [np.arange(start, end - 1, room) for start, end in zip(starts, ends, strict=True)]
    begin = np.concatenate(runs)
    owner = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    end = np.minimum(begin + room, ends[owner])
    low, high = np.searchsorted(sentences, begin, "right"), np.searchsorted(sentences, end)
    pick = rng.integers(low, np.maximum(high, low + 1))
    cut = np.where(high > low, sentences.take(pick, mode="clip"), (begin + end) // 2)

    true = rng.random(len(begin)) < 2 / 3
    lone_start = np.concatenate([begin[~true], cut[~true]])
    lone_size = np.concatenate([cut[~true], end[~true]]) - lone_start
    other = (np.tile(owner[~true], 2) + rng.integers(1, len(sizes), len(lone_size))) % len(sizes)
    wanted = np.minimum(room - lone_size, sizes[other])
    spot = rng.integers(starts[other], ends[other] - wanted + 1)
    partner = np.maximum(sentences[np.searchsorted(sentences, spot, "right") - 1], starts[other])

    def column(of_true: Array, of_random: Array) -> Array:
        return np.concatenate([of_true[true], of_random], dtype=np.int32)[:, None]

    a_start, a_size = column(begin, lone_start), column(cut - begin, lone_size)
    b_start, b_size = column(cut, partner), column(end - cut, wanted)
    at = np.arange(length, dtype=np.int32)
    middle, last = a_size + 1, a_size + b_size + 2
    rows = ids.take(at + np.where(at > middle, b_start - middle, a_start) - 1, mode="clip")
    rows[at > last] = text.BERT_PAD
    rows[:, 0] = text.BERT_CLS
    np.put_along_axis(rows, np.hstack([middle, last]), text.BERT_SEP, axis=1)
    return {
        "input_ids": rows,
        "token_type_ids": (at > middle) & (at <= last),
        "next_sentence_label": np.arange(len(rows)) >= np.count_nonzero(true),
    }
