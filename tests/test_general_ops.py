"""big_vision's ops on fields and arrays."""

import json
from collections import Counter

import numpy as np
import pytest

import feedmill as fm
from helpers import write_jsonl


def apply(text, **record):
    return fm.preprocess(text)(record)


def plain(record):
    return json.loads(json.dumps(record, default=np.ndarray.tolist))


def test_flatten_takes_a_string_as_one_key_and_drops_empty_records():
    record = {"a": {"x": 1}, "ab": {"y": {"z": ["t"]}, "empty": {}}}
    assert apply('flatten("ab")', **record) == {"a": {"x": 1}, "ab/y/z": ["t"]}


@pytest.mark.parametrize("after", ['drop("a")', 'copy("b", "a") | keep("a/x", "a")'])
def test_readers_decode_the_records_that_flatten_needs(tmp_path, after):
    path = write_jsonl(tmp_path / "a.jsonl", [{"a": {"x": 1}, "b": 2}])
    (record,) = fm.read(path).flatten().then(after)
    assert record["a/x"] == 1


def test_setdefault_keeps_the_type_and_rank_of_an_empty_array():
    text = 'setdefault("a", 7) | setdefault("b", 0.5) | setdefault("c", 3) | setdefault("d/e", 1)'
    found = apply(text, a=np.zeros((0, 2), np.uint8), c=None, d={"e": 5})
    assert plain(found) == {"a": [[7, 7]], "b": 0.5, "c": 3, "d": {"e": 5}, "d/e": 5}
    assert [found[name].dtype for name in "abc"] == [np.uint8, np.float32, np.int32]


def test_find_field_takes_the_first_that_is_there():
    text = 'find_field(["a", "b", "c"], "x") | find_field("d", "y", required=False)'
    assert apply(text, c=3, b=2, a=None) == {"c": 3, "a": None, "x": 2}


def test_choice_draws_the_same_items_of_each_field_uniformly_and_in_order():
    choose = fm.preprocess('choice([1, 3], inkey=["a", "b"], outkey="some_{key}")')
    record = {"a": list("wxyz"), "b": np.arange(8, dtype=np.int16).reshape(4, 2)}
    counts, items = Counter(), Counter()
    for _ in range(900):
        found = choose(record)
        places = ["wxyz".index(item) for item in found["some_a"]]
        assert places == sorted(set(places))
        assert np.array_equal(found["some_b"], record["b"][places])
        counts[len(places)] += 1
        items.update(places)
    assert all(250 < counts[count] < 350 for count in (1, 2, 3)), counts
    assert all(400 < items[place] < 500 for place in range(4)), items


def test_a_single_choice_drops_the_axis():
    choose = fm.preprocess('choice(key="a")')
    found = {tuple(choose({"a": np.arange(6).reshape(3, 2)})["a"]) for _ in range(40)}
    assert found == {(0, 1), (2, 3), (4, 5)}


def test_choice_no_replacement_goes_through_a_records_items_over_the_epochs():
    records = [{"id": n, "a": list(range(2 + n % 4))} for n in range(40)]
    pipe = fm.from_records(records).shuffle().repeat(60).choice_no_replacement("a").batch(10)
    loader, drawn = pipe.load(seed=1), {record["id"]: [] for record in records}
    steps = [(plain(batch), loader.state_dict()) for batch in loader]
    for batch, _ in steps:
        for n, item in zip(batch["id"], batch["a"], strict=True):
            drawn[n].append(item)
    for record in records:
        rounds = np.reshape(drawn[record["id"]], (-1, len(record["a"])))
        assert (np.sort(rounds) == record["a"]).all()
        assert len(np.unique(rounds, axis=0)) > 1
    assert len({tuple(items) for items in drawn.values()}) == len(records)

    resumed = pipe.load(seed=1, threads=3)
    resumed.load_state_dict(steps[6][1])
    assert [plain(batch) for batch in resumed] == [batch for batch, _ in steps[7:]]


def test_onehot_gives_each_label_a_vector_unless_it_merges_them():
    assert apply("onehot(3, multi=False)", labels=[[2], [0]])["labels"].tolist() == [
        [[0, 0, 1]],
        [[1, 0, 0]],
    ]
    assert apply("onehot(3)", labels=[])["labels"].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("where", "widths"),
    [
        ("after", [(0, 3), (0, 0), (0, 1)]),
        ("before", [(3, 0), (0, 0), (1, 0)]),
        ("both", [(1, 2), (0, 0), (0, 1)]),
    ],
)
def test_pad_to_shape_equals_numpys_pad(where, widths):
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    found = apply(f"pad_to_shape((5, None, 5), -1, {where!r})", image=array)["image"]
    assert found.dtype == np.float32
    assert np.array_equal(found, np.pad(array, widths, constant_values=-1))


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
def test_concat_equals_numpys(axis):
    a = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    found = apply(f'concat(["a", "b", "a"], axis={axis})', a=a, b=-a)["a"]
    assert found.dtype == np.int32
    assert np.array_equal(found, np.concatenate([a, -a, a], axis))


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ('pad_to_shape([2, 2], "-")', [["a"]], [["a", "-"], ["-", "-"]]),
        ('pad_to_shape([2], "")', [], ["", ""]),
        ("pad_to_shape([2], -1)", [], [-1, -1]),
        ("reshape([-1, 2])", list("abcd"), [["a", "b"], ["c", "d"]]),
        ("reshape([])", [7], 7),
        ("squeeze_last_dim", [["a"], ["b"]], ["a", "b"]),
        ('concat(["none", "image", "image"], "image")', ["a"], ["a", "a"]),
        ('concat(["none", "image"], "image")', [0.5], [0.5]),
    ],
)
def test_texts_and_empty_lists_are_arrays_too(text, value, expected):
    assert plain(apply(text, image=value, none=[]))["image"] == expected


def test_tuplify_gives_a_tuple_in_records_in_batches_and_through_python():
    records = [{"a": np.full(3, n), "b": {"c": f"text {n}"}} for n in range(2)]
    pipe = fm.from_records(records).tuplify(["a", "b/c"], "pair").keep("pair")
    assert type(next(iter(pipe))["pair"]) is tuple
    for batched in (pipe.batch(2), pipe.map(lambda record: record).batch(2)):
        (batch,) = batched
        assert type(batch["pair"]) is tuple
        assert plain(batch) == {"pair": [[[0, 0, 0], [1, 1, 1]], ["text 0", "text 1"]]}


@pytest.mark.parametrize(
    ("text", "value", "message"),
    [
        ('onehot(3, key="image")', 3, "3 is no class from 0 to 2"),
        ('onehot(3, key="image")', [0, -1], "-1 is no class"),
        ('onehot(3, key="image")', 1.5, "1.5 is no class"),
        ('onehot(3, key="image")', [[1]], "make no single vector"),
        ('scenic.onehot(3, key="image", on=0.9)', 1, "sum to 0.9"),
        ('choice(key="image")', "text", "holds text, not a list"),
        ('choice(key="image")', [], "`image` is empty"),
        ('choice(3, key="image")', [1, 2], "has 2 items, fewer than 3"),
        ('choice(key=["image", "other"])', [1, 2], "`image` has 2 items, `other` 1"),
        ('choice(inkey="image")', [1], "needs `key` or `outkey`"),
        ("pad_to_shape([1])", [1, 2], r"\[2\] does not fit in \[1\]"),
        ("pad_to_shape([3, 3])", [1, 2], "has 1 axes, not 2"),
        ("pad_to_shape([3], -1)", np.zeros(1, np.uint8), "-1 does not fit in uint8"),
        ("pad_to_shape([3], 0.5)", [1], "a fraction does not fit in int64"),
        ("pad_to_shape([3])", ["a"], "texts and numbers do not mix"),
        ("pad_to_shape([100000000000])", [1], "over 2\\^28 items"),
        ("reshape([-1, 2])", [1, 2, 3], "cannot become"),
        ("reshape([-1])", [["a"], ["b", "c"]], "unequal lengths"),
        ("reshape([100000000000, 0])", [], "over 2\\^28 items"),
        ("squeeze_last_dim", [1, 2], "does not end in 1"),
        ('concat(["image", "other"])', [[1]], "do not join on axis 1"),
        ('concat(["image", "other"], axis=1)', [1], "no axis 1"),
        ('find_field(["image"], "x")', None, "`image` is null"),
        ('render_unifont(inkey="texts")', 0, "`render_unifont` is left out"),
        ('map("i1k_i1ka")', 0, "is left out"),
    ],
)
def test_mistakes_are_named(text, value, message):
    with pytest.raises(fm.Error, match=message):
        apply(text, image=value, other=[1])
