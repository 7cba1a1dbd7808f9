"""The tasks in NumPy, for peers that only tokenize. No Python loop runs per token or per row.

Shards are taken in random order. The documents of each are shuffled, and so are its rows, which
stay in 32 bits until they are batched.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.random import Generator

from benches.contenders import numpy_pairs, numpy_spans
from benches.harness import memory
from benches.workloads import text
from benches.workloads.text import BATCH_SIZE, MASK_RATE, NO_LOSS, SEED, Array, Batch, Task

Shards = Iterable[list[Array]]


def epoch(task: Task, files: list[str], encode: Callable[[str], list[Array]]) -> Iterator[Batch]:
    """The batches of `task`, given a function from a file to the ids of its documents."""
    memory.keep_freed()
    rng = np.random.Generator(np.random.SFC64(SEED))

    def shards() -> Shards:
        for file in rng.permutation(len(files)):
            documents = encode(files[file])
            yield [documents[i] for i in rng.permutation(len(documents)).tolist()]

    if task.name == "causal_lm":
        return _causal_lm(shards(), task.length, task.eos, rng)
    return _TASKS[task.name](shards(), task.length, rng)


def _bert(shards: Shards, length: int, rng: Generator) -> Iterator[Batch]:
    pairs = (numpy_pairs.pairs(documents, length, rng) for documents in shards)
    for rows in _batches(pairs, rng):
        masked = mask(rows.pop("input_ids"), rng)
        yield masked | {key: value.astype(np.int64) for key, value in rows.items()}


def _masked_lm(shards: Shards, length: int, rng: Generator) -> Iterator[Batch]:
    cls, sep = np.array([[text.BERT_CLS], [text.BERT_SEP]], np.int32)
    packed = (
        {"ids": _pack([part for ids in shard for part in (cls, ids, sep)], length, text.BERT_PAD)}
        for shard in shards
    )
    for rows in _batches(packed, rng):
        yield mask(rows["ids"], rng)


def _causal_lm(shards: Shards, length: int, eos_id: int, rng: Generator) -> Iterator[Batch]:
    eos = np.array([eos_id], np.int32)
    columns = np.arange(length, dtype=np.int32)

    def pack(shard: list[Array]) -> Batch:
        count = np.arange(max(map(len, shard)) + 1, dtype=np.int32)
        return {
            "ids": _pack([part for ids in shard for part in (ids, eos)], length, eos_id),
            "positions": _pack([count[: len(ids) + 1] for ids in shard], length, 0),
        }

    for rows in _batches(map(pack, shards), rng):
        ids = rows["ids"].astype(np.int64)
        positions = np.minimum(rows["positions"], columns, out=rows["positions"])
        labels = ids.copy()
        labels[positions == 0] = NO_LOSS
        yield {"input_ids": ids, "labels": labels, "position_ids": positions.astype(np.int64)}


def _span_corruption(shards: Shards, length: int, rng: Generator) -> Iterator[Batch]:
    for rows in _batches((numpy_spans.corrupt(shard, length, rng) for shard in shards), rng):
        rows["attention_mask"] = rows["input_ids"] != text.T5_PAD
        yield {key: value.astype(np.int64) for key, value in rows.items()}


_TASKS = {
    "bert": _bert,
    "masked_lm": _masked_lm,
    "span_corruption": _span_corruption,
}


def _pack(parts: list[Array], length: int, pad: int) -> Array:
    padding = np.full(-sum(map(len, parts)) % length, pad, np.int32)
    return np.concatenate([*parts, padding]).reshape(-1, length)


def _batches(groups: Iterable[Batch], rng: Generator) -> Iterator[Batch]:
    """Deals each group's rows at random into batches, of which only the last is short."""
    short: Batch = {}
    for group in groups:
        order = rng.permutation(_rows(group))
        for chosen in np.split(order, range(BATCH_SIZE - _rows(short), len(order), BATCH_SIZE)):
            batch = {key: value[chosen] for key, value in group.items()}
            if short:
                batch = {key: np.concatenate([short[key], batch[key]]) for key in batch}
            short = batch if _rows(batch) < BATCH_SIZE else {}
            if not short:
                yield batch
    if short:
        yield short


def _rows(batch: Batch) -> int:
    return len(next(iter(batch.values()), ()))


def mask(rows: Array, rng: Generator) -> Batch:
    """BERT's 80/10/10 masking, with 16 random bits a token and more only for those replaced."""
    narrow, limit = rows.reshape(-1), round(MASK_RATE * 2**16)
    draws = rng.bit_generator.random_raw(-(-narrow.size // 4)).view(np.uint16)[: narrow.size]
    chosen = np.flatnonzero((draws < limit) & (narrow >= text.BERT_FIRST_WORD))
    original, fate = narrow.take(chosen), draws.take(chosen)
    shown = np.where(fate < int(0.9 * limit), text.BERT_MASK, original).astype(np.int64)
    replaced = np.flatnonzero(fate < int(0.1 * limit))
    shown[replaced] = rng.integers(text.BERT_FIRST_WORD, text.BERT_VOCAB_SIZE, len(replaced))
    ids, labels = rows.astype(np.int64), np.full(rows.shape, NO_LOSS, np.int64)
    ids.reshape(-1)[chosen] = shown
    labels.reshape(-1)[chosen] = original.astype(np.int64)
    padded = not rows[:, -1].all()
    attention = (rows != text.BERT_PAD).astype(np.int64) if padded else np.ones_like(ids)
    return {"input_ids": ids, "attention_mask": attention, "labels": labels}
