"""tf.data with a `StaticHashTable`. Each op works on a whole shard, which is its fastest form."""

from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from benches.contenders.tfdata import Rows, shuffled_shards
from benches.harness.job import Job
from benches.workloads.text import BATCH_SIZE, NO_LOSS, Batch
from benches.workloads.words import BOS, EOS, FIRST_WORD, LENGTH, UNK


def prepare(job: Job) -> Iterator[Batch]:
    shards = shuffled_shards(job)
    words = Path(job.tokenizer).read_text(encoding="utf-8").split()
    ids = tf.range(FIRST_WORD, FIRST_WORD + len(words), dtype=tf.int64)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(words, ids), UNK)

    def shuffled_rows(texts: tf.Tensor) -> Rows:
        # The kernel of `tf.strings.split`, whose ragged wrapper would add half as much again.
        split = tf.raw_ops.StringSplitV2(input=texts, sep="")
        numbers = tf.range(tf.size(texts, tf.int64) + 1)
        splits = tf.searchsorted(split.indices[:, 0], numbers, out_type=tf.int64)
        return _rows(table.lookup(split.values), splits)

    batches: Iterator[Batch] = shards.map(shuffled_rows).rebatch(BATCH_SIZE).as_numpy_iterator()
    # The table must live as long as the iterator that uses it.
    vars(batches)["table"] = table
    return batches


def _rows(ids: tf.Tensor, splits: tf.Tensor) -> Rows:
    """Gathers each row's ids and the one before them, and then writes BOS, EOS and the padding."""
    starts, ends = splits[:-1], splits[1:]
    rows = tf.ragged.range(starts, ends + tf.cast(ends > starts, tf.int64), LENGTH)
    order = tf.random.shuffle(tf.range(tf.size(rows.flat_values)))
    first, owner = tf.gather(rows.flat_values, order), tf.gather(rows.value_rowids(), order)
    left = tf.gather(ends, owner) - first
    lengths = tf.minimum(left + 1, LENGTH)

    columns = tf.range(LENGTH + 1, dtype=tf.int64)
    window = tf.gather(tf.pad(ids, [[1, LENGTH]]), first[:, None] + columns)
    window = tf.where(columns <= left[:, None], window, EOS)
    opening = tf.where(tf.equal(first, tf.gather(starts, owner)), _int64(BOS), window[:, 0])
    mask = columns[:-1] < lengths[:, None]
    return {
        "input_ids": tf.concat([opening[:, None], window[:, 1:-1]], 1),
        "labels": tf.where(mask, window[:, 1:], NO_LOSS),
        "mask": mask,
        "lengths": lengths,
    }


def _int64(value: int) -> tf.Tensor:
    return tf.constant(value, tf.int64)
