"""NumPy on a mapped file of uint16 ids, in which the separators are already written.

It cuts the file into fixed rows and takes them in random order.
"""

from collections.abc import Iterator

import numpy as np

from benches.contenders import numpy_tasks
from benches.harness import memory
from benches.harness.job import Job
from benches.workloads import text
from benches.workloads.text import BATCH_SIZE, NO_LOSS, SEED, TASKS, Array, Batch


def prepare(job: Job) -> Iterator[Batch]:
    memory.keep_freed()
    ids, length = np.asarray(np.memmap(job.files[0], np.uint16, "r")), TASKS[job.task].length
    rng = np.random.Generator(np.random.SFC64(SEED))
    if job.task == "masked_lm":
        return (numpy_tasks.mask(rows, rng) for rows in _rows(ids, length, text.BERT_PAD, rng))
    return map(_causal, _rows(ids, length, text.GPT2_EOS, rng))


def _rows(ids: Array, length: int, pad: int, rng: np.random.Generator) -> Iterator[Array]:
    full, rest = np.split(ids, [len(ids) - len(ids) % length])
    rows, order = full.reshape(-1, length), rng.permutation(len(full) // length)
    *whole, last = np.split(order, range(BATCH_SIZE, len(order) + 1, BATCH_SIZE))
    yield from (rows.take(chosen, 0) for chosen in whole)
    padded = np.pad(rest, (0, -len(rest) % length), constant_values=pad).reshape(-1, length)
    if len(last) + len(padded):
        yield np.vstack([rows[last], padded])


def _causal(rows: Array) -> Batch:
    """A batch has few ends of documents, so a loop over them beats a pass over every token."""
    ids, labels, length = rows.astype(np.int64), rows.astype(np.int64), rows.shape[1]
    columns, positions = np.arange(length), np.empty_like(ids)
    positions[:] = columns
    starts = np.flatnonzero(rows == text.GPT2_EOS) + 1
    starts = starts[starts % length > 0]
    flat = positions.reshape(-1)
    for start, left in zip(starts.tolist(), (-starts % length).tolist(), strict=True):
        flat[start : start + left] = columns[:left]
    labels[:, 0] = labels.reshape(-1)[starts] = NO_LOSS
    return {"input_ids": ids, "labels": labels, "position_ids": positions}
