"""big_vision's ops that build PaliGemma's rows and questions."""

from collections import Counter

import numpy as np
import pytest

import feedmill as fm


def apply(text, /, **record):
    return fm.preprocess(text)(record)


def ids(*numbers):
    return np.array(numbers, np.int32)


def test_masked_concat_marks_each_part_and_may_overwrite_one():
    step = 'masked_concat(["text", "none", "end"], ar=[0, 5, 1], weight=[0.5, 0, 1])'
    found = apply(step, text=ids(7, 8), none=ids(), end=ids(1))
    assert [found[name].tolist() for name in ("text", "ar", "weight")] == [
        [7, 8, 1],
        [0, 0, 1],
        [0.5, 0.5, 1],
    ]
    assert [found[name].dtype for name in ("text", "ar", "weight")] == ["int32"] * 2 + ["float32"]


def test_masked_concat_as_a_method_keeps_its_outkey_beside_the_masks():
    pipe = fm.from_records([{"a": [3], "b": [4, 5]}]).masked_concat(["a", "b"], "row", m=[0, 1])
    (record,) = pipe
    assert (record["row"].tolist(), record["m"].tolist()) == ([3, 4, 5], [0, 1, 1])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("6, pad_value=9", [1, 2, 3, 4, 9, 9]),
        ('5, pad_key="pad"', [1, 2, 3, 4, 7]),
        ("4, pad_value=0, sticky_end=True", [1, 2, 3, 4]),
        ("2, pad_value=0", [1, 2]),
        ("3, pad_value=0, sticky_end=True", [1, 2, 4]),
        ("1, pad_value=0, sticky_end=True", [4]),
        ("None", [1, 2, 3, 4]),
    ],
)
def test_tolen(arguments, expected):
    found = apply(f'tolen({arguments}, key="row")', row=ids(1, 2, 3, 4), pad=ids(7, 8))["row"]
    assert (found.tolist(), found.dtype) == (expected, np.int32)


@pytest.mark.parametrize(
    ("step", "value", "expected"),
    [
        ('strjoin("-", key="x")', [["a", "b"], ["c", "d"]], "a-b-c-d"),
        ('strjoin("-", 0, key="x")', [["a", "b"], ["c", "d"]], ["a-c", "b-d"]),
        ('strjoin("-", -1, key="x")', [["a", "b"], ["c", "d"]], ["a-b", "c-d"]),
        ('strjoin("-", key="x")', [], ""),
        ('getidx("x", "last")', ["a", "b", "c"], "c"),
        ('getidx("x", "last")', np.arange(4).reshape(2, 2), [2, 3]),
        ('majority(key="x")', ["z", "b", "a", "b", "a"], "b"),
        ('majority(key="x")', ids(4, 2, 2), 2),
        ('tolen(2, pad_value="", key="x")', ["a"], ["a", ""]),
        ('replicate(key="x")', "a", ["a", "a"]),
    ],
)
def test_ops_on_lists(step, value, expected):
    assert np.asarray(apply(step, x=value, last=-1)["x"]).tolist() == expected


def test_strong_hash_gives_tensorflows_number():
    assert apply("strong_hash", tfds_id="a.tfrecord__7")["tfds_id"] == 4313258940465414003


def test_shuffled_choices_keep_their_answer_and_come_in_every_order():
    shuffle, orders = fm.preprocess("sci_qa_choices_shuffle"), Counter()
    for _ in range(600):
        found = shuffle({"choices": ["x", "y", "z"], "answer": 1})
        assert f"({found['indexed_answer']}) y" in found["indexed_choices"]
        orders[found["indexed_choices"]] += 1
    assert len(orders) == 6 and min(orders.values()) > 65
    assert "(A) z, (B) x, (C) y" in orders


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ('masked_concat(["row", "row"], mask=[1])', "`mask` has 1 values for 2 fields"),
        ('masked_concat(["row", "texts"])', "texts and numbers do not mix"),
        ('masked_concat(["row", "two"])', "do not join"),
        ('tolen(4, key="row")', "needs `pad_value` or `pad_key`"),
        ('tolen(4, pad_value=0, key="two")', "not that of a list"),
        ('tolen(4, pad_value=0.5, key="row")', "a fraction does not fit"),
        ('tolen(4, pad_key="empty", key="row")', "no single item"),
        ('tolen(1e12, pad_value=0, key="row")', "over 2"),
        ('getidx("texts", "two")', "a list of 2 has no item 2"),
        ('getidx("texts", "row")', "is no index"),
        ('strjoin("", 1, key="texts")', "no axis 1"),
        ('majority(key="empty")', "the list is empty"),
        ('sci_qa_choices_shuffle("texts", "two")', "`two` is 2, but `texts` has 2 choices"),
        ('stack_images(["row", "empty"])', "one size and one type"),
        ('video_ensure_shape("row", (None, 3))', r"has the shape \[2\], not \[None, 3\]"),
        ("nyu_depth", "`nyu_depth` is left out"),
        ('scenic.kitti_pp("x")', "`kitti_pp` is left out"),
    ],
)
def test_mistakes_are_named(step, message):
    with pytest.raises(fm.Error, match=message):
        apply(step, row=ids(1, 2), texts=["a", "b"], two=2, empty=ids())
