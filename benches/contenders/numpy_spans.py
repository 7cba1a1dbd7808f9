"""T5's span corruption, on all of a shard's rows at once."""

import numpy as np
from numpy.random import Generator

from benches.workloads import text
from benches.workloads.text import MASK_RATE, MEAN_SPAN, NO_LOSS, Array, Batch


def corrupt(documents: list[Array], length: int, rng: Generator) -> Batch:
    eos = np.array([text.T5_EOS], np.int32)
    ids = np.concatenate([part for document in documents for part in (document, eos)])
    width = max(n for n in range(length, 2 * length) if _input_size(n) <= length)
    full, rest = np.split(ids, [len(ids) - len(ids) % width])
    # A rest of one token is the last EOS.
    blocks = [full.reshape(-1, width), *([rest[None]] if len(rest) > 1 else [])]
    inputs, labels = zip(*(_corrupt_rows(block, rng) for block in blocks), strict=True)
    return {
        "input_ids": _stack(inputs, length, text.T5_PAD),
        "labels": _stack(labels, sum(_noise(width)) + 1, NO_LOSS),
    }


def _noise(width: int) -> tuple[int, int]:
    """How many of `width` tokens are hidden, and in how many spans."""
    hidden = max(round(width * MASK_RATE), 1)
    return hidden, max(round(hidden / MEAN_SPAN), 1)


def _input_size(width: int) -> int:
    hidden, spans = _noise(width)
    return width - hidden + spans + 1


def _corrupt_rows(rows: Array, rng: Generator) -> tuple[Array, Array]:
    count, width = rows.shape
    hidden, spans = _noise(width)
    parts = [_partition(total, spans, count, rng) for total in (width - hidden, hidden)]
    sizes = np.stack(parts, axis=2).reshape(-1)
    is_hidden = np.repeat(np.tile([False, True], count * spans), sizes)
    flat = rows.reshape(-1)
    sentinels = np.tile(text.T5_FIRST_SENTINEL - np.arange(spans), count)
    seen_sizes, hidden_sizes = sizes[0::2], sizes[1::2]
    inputs = np.insert(flat[~is_hidden], np.cumsum(seen_sizes), sentinels)
    labels = np.insert(flat[is_hidden], np.cumsum(hidden_sizes) - hidden_sizes, sentinels)
    eos = np.full((count, 1), text.T5_EOS, np.int32)
    return (
        np.hstack([inputs.reshape(count, width - hidden + spans), eos]),
        np.hstack([labels.reshape(count, hidden + spans), eos]),
    )


def _partition(total: int, parts: int, count: int, rng: Generator) -> Array:
    """`count` random ways to write `total` as a sum of `parts` positive numbers."""
    if parts == 1:
        return np.full((count, 1), total)
    cuts = np.argpartition(rng.random((count, total - 1), np.float32), parts - 2)[:, : parts - 1]
    return np.diff(np.sort(cuts) + 1, prepend=0, append=total)


def _stack(blocks: tuple[Array, ...], width: int, pad: int) -> Array:
    return np.vstack(
        [np.pad(rows, [(0, 0), (0, width - rows.shape[1])], constant_values=pad) for rows in blocks]
    )
