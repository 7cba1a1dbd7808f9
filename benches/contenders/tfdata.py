"""tf.data with `FastBertTokenizer`, and packing, pairs and masking as dense ops.

TensorFlow has no JSON parser, so orjson reads the shards. The shuffle and the pairs are those of
`numpy_tasks` and `numpy_pairs`. Dense ops are faster than TensorFlow Text's ragged
`mask_language_model`, and fill the rows where Model Garden's single sentences do not.
"""

import random
from collections.abc import Iterator
from pathlib import Path

import orjson
import tensorflow as tf
import tensorflow_text

from benches.harness.job import Job
from benches.workloads import text
from benches.workloads.text import BATCH_SIZE, MASK_RATE, NO_LOSS, SEED, TASKS, Batch

Rows = dict[str, tf.Tensor]


def shuffled_shards(job: Job) -> tf.data.Dataset:
    """Sets TensorFlow up, and gives each shard's texts as one tensor."""
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.random.set_seed(SEED)

    def shards() -> Iterator[tf.Tensor]:
        rng = random.Random(SEED)
        for path in rng.sample(job.files, len(job.files)):
            with Path(path).open("rb") as lines:
                texts = [orjson.loads(line)["text"] for line in lines]
            rng.shuffle(texts)
            yield tf.constant(texts)

    return tf.data.Dataset.from_generator(shards, output_signature=tf.TensorSpec([None], tf.string))


def prepare(job: Job) -> Iterator[Batch]:
    dataset = shuffled_shards(job)
    with Path(job.tokenizer).open("rb") as file:
        vocab = orjson.loads(file.read())["model"]["vocab"]
    tokenizer = tensorflow_text.FastBertTokenizer(
        sorted(vocab, key=vocab.get), token_out_type=tf.int32, lower_case_nfd_strip_accents=True
    )
    make_rows = {"bert": _pairs, "masked_lm": _pack}[job.task]

    def shuffled_rows(texts: tf.Tensor) -> Rows:
        rows = make_rows(tokenizer.tokenize(texts), TASKS[job.task].length)
        order = tf.random.shuffle(tf.range(tf.shape(rows["input_ids"])[0]))
        return {key: tf.gather(value, order) for key, value in rows.items()}

    batches: Iterator[Batch] = (
        dataset.map(shuffled_rows).rebatch(BATCH_SIZE).map(_mask).as_numpy_iterator()
    )
    return batches


def _pack(documents: tf.RaggedTensor, length: int) -> Rows:
    ids = documents.flat_values
    count = tf.cast(documents.nrows(), tf.int32)
    owner = tf.cast(documents.value_rowids(), tf.int32)
    splits, before = tf.cast(documents.row_splits, tf.int32), 2 * tf.range(count)
    places = [tf.range(tf.size(ids)) + 2 * owner + 1, splits[:-1] + before, splits[1:] + before + 1]
    values = [ids, tf.fill([count], text.BERT_CLS), tf.fill([count], text.BERT_SEP)]
    flat = tf.dynamic_stitch(places, values)
    return {"input_ids": tf.reshape(tf.pad(flat, [[0, -tf.size(flat) % length]]), [-1, length])}


def _pairs(documents: tf.RaggedTensor, length: int) -> Rows:
    room = length - 3
    ids = documents.flat_values
    splits = tf.cast(documents.row_splits, tf.int32)
    starts, ends = splits[:-1], splits[1:]
    first, second, third = (tf.equal(ids, end) for end in text.BERT_SENTENCE_ENDS)
    sentences = tf.pad(tf.cast(tf.where(first | second | third)[:, 0], tf.int32) + 1, [[1, 0]])

    runs = tf.ragged.range(starts, ends - 1, room, row_splits_dtype=tf.int32)
    begin, owner = runs.flat_values, runs.value_rowids()
    end = tf.minimum(begin + room, tf.gather(ends, owner))
    low, high = tf.searchsorted(sentences, begin, "right"), tf.searchsorted(sentences, end)
    cut = tf.where(high > low, _take(sentences, low + _below(high - low)), (begin + end) // 2)

    true = tf.random.uniform(tf.shape(begin)) < 2 / 3
    lone_start = tf.concat([begin[~true], cut[~true]], 0)
    lone_size = tf.concat([cut[~true], end[~true]], 0) - lone_start
    step = tf.random.uniform(tf.shape(lone_size), 1, tf.size(starts), tf.int32)
    other = (tf.tile(owner[~true], [2]) + step) % tf.size(starts)
    other_start, other_size = tf.gather(starts, other), tf.gather(ends - starts, other)
    wanted = tf.minimum(room - lone_size, other_size)
    spot = other_start + _below(other_size - wanted + 1)
    sentence = tf.gather(sentences, tf.searchsorted(sentences, spot, "right") - 1)
    partner = tf.maximum(sentence, other_start)

    def column(of_true: tf.Tensor, of_random: tf.Tensor) -> tf.Tensor:
        return tf.concat([of_true[true], of_random], 0)[:, None]

    a_start, a_size = column(begin, lone_start), column(cut - begin, lone_size)
    b_start, b_size = column(cut, partner), column(end - cut, wanted)
    at = tf.range(length)
    middle, last = a_size + 1, a_size + b_size + 2
    rows = _take(ids, at - 1 + tf.where(at > middle, b_start - middle, a_start))
    rows = tf.where(tf.equal(at, middle) | tf.equal(at, last), text.BERT_SEP, rows)
    rows = tf.where(at > last, text.BERT_PAD, tf.where(tf.equal(at, 0), text.BERT_CLS, rows))
    return {
        "input_ids": rows,
        "token_type_ids": (at > middle) & (at <= last),
        "next_sentence_label": column(tf.zeros_like(cut), tf.ones_like(wanted))[:, 0],
    }


def _take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    return tf.gather(values, tf.clip_by_value(indices, 0, tf.size(values) - 1))


def _below(limits: tf.Tensor) -> tf.Tensor:
    return tf.random.uniform(tf.shape(limits), 0, 2**30, tf.int32) % tf.maximum(limits, 1)


def _mask(rows: Rows) -> Rows:
    ids = rows["input_ids"]
    fate = tf.random.uniform(tf.shape(ids)) / MASK_RATE
    chosen = (fate < 1) & (ids >= text.BERT_FIRST_WORD)
    words = tf.random.uniform(tf.shape(ids), text.BERT_FIRST_WORD, text.BERT_VOCAB_SIZE, tf.int32)
    masked = {
        "input_ids": tf.where(
            chosen & (fate < 0.9), tf.where(fate < 0.8, text.BERT_MASK, words), ids
        ),
        "attention_mask": tf.not_equal(ids, text.BERT_PAD),
        "labels": tf.where(chosen, ids, NO_LOSS),
    }
    return {key: tf.cast(value, tf.int64) for key, value in (rows | masked).items()}
