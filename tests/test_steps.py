"""The stream steps and the ops on fields."""

import itertools
from collections import Counter

import numpy as np
import pytest

import feedmill as fm
from helpers import BERT, CORPUS, GPT2, column, digest, write_jsonl


def numbered(n):
    return fm.from_records({"id": i} for i in range(n))


def on_ranks(pipe, world_size, **options):
    return [list(pipe.load(rank=r, world_size=world_size, **options)) for r in range(world_size)]


@pytest.mark.parametrize(
    ("args", "kept"),
    [
        (("score", ">=", 3), [1, 2]),
        (("score", "!=", 3), [0, 2, 3]),
        (("meta/lang", "in", ["en", "de"]), [0, 2]),
        (("meta/lang", "not in", {"en"}), [1, 2, 3]),
        (("len(text)", ">", 2), [3]),
        (("rare", "!=", None), [1]),
    ],
)
def test_where(tmp_path, args, kept):
    records = [
        {"id": 0, "score": 1, "text": "éé", "meta": {"lang": "en"}},
        {"id": 1, "score": 3.0, "text": "", "meta": {"lang": "fr"}, "rare": 1},
        {"id": 2, "score": 4.5, "text": "ab", "meta": {"lang": "de"}},
        {"id": 3, "score": None, "text": "abc", "meta": {"lang": None}},
    ]
    path = write_jsonl(tmp_path / "a.jsonl", records)
    assert column(fm.read(path).where(*args).keep("id")) == kept


def test_where_refuses_to_compare_text_with_a_number(shards):
    with pytest.raises(
        fm.DataError, match=r"line 1, in `where`: `id` holds .* compared with \"3\""
    ):
        list(fm.read(shards).where("id", "==", "3"))


def test_holdout_splits_by_content_alone():
    data = fm.from_records({"id": n, "text": f"text {n % 2000}"} for n in range(4000))
    train = set(column(data.holdout("train", 0.1)))
    ranks = on_ranks(data.shuffle().holdout("validation", 0.1), 3, seed=5)
    validation = {n for rank in ranks for n in column(rank)}
    assert validation == set(range(4000)) - train
    assert 330 < len(validation) < 470
    assert all((n + 2000) % 4000 in validation for n in validation)


def test_rows_stay_full_after_a_filter_that_keeps_little(shared_text):
    pipe = fm.read(shared_text / "english-*").holdout("validation", 0.02)
    loader = pipe.causal_lm(GPT2).batch(8).load()
    list(loader)
    assert loader.stats()["padding"] < 0.01 * loader.stats()["tokens"]


@pytest.mark.parametrize("steps", ["shuffle(16) | repeat(3)", "repeat(3) | shuffle(16)"])
def test_epochs_never_mix_and_each_has_its_own_order(shards, steps):
    ids = column(fm.read(shards).then(steps).batch(7))
    epochs = [tuple(ids[at : at + 50]) for at in (0, 50, 100)]
    assert [sorted(epoch) for epoch in epochs] == [list(range(50))] * 3
    assert len({*epochs, tuple(range(50))}) == 4


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_data_sorted_by_source_comes_out_mixed(tmp_path, suffix):
    for source in range(8):
        records = [{"source": source, "id": n} for n in range(2000 * (1 + source % 2))]
        write_jsonl(tmp_path / f"{source}.jsonl{suffix}", records)
    batches = list(fm.read(tmp_path).shuffle(buffer=2000).batch(200))
    assert np.mean([len(set(batch["source"])) for batch in batches]) > 7.5
    assert max(max(Counter(batch["source"]).values()) for batch in batches) < 100


@pytest.mark.parametrize("suffix", ["", ".zst"])
@pytest.mark.parametrize("sizes", [[9000], [7000, 1500, 300, 200]])
def test_lanes_get_equal_shares_whatever_the_files(tmp_path, suffix, sizes):
    rng, ids = np.random.default_rng(0), itertools.count()
    for at, size in enumerate(sizes):
        records = [{"id": next(ids), "text": rng.bytes(30).hex()} for _ in range(size)]
        write_jsonl(tmp_path / f"{at}.jsonl{suffix}", records)
    shares = [column(rank) for rank in on_ranks(fm.read(tmp_path).shuffle().keep("id"), 5)]
    assert sorted(itertools.chain(*shares)) == list(range(9000))
    assert all(len(share) == pytest.approx(1800, rel=0.04) for share in shares)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_take_and_skip_after_read_count_in_file_order_whatever_the_lanes(tmp_path, suffix):
    for at in range(3):
        write_jsonl(tmp_path / f"{at}.jsonl{suffix}", [{"id": 20 * at + n} for n in range(20)])
    shares = [column(r) for r in on_ranks(fm.read(tmp_path).skip(15).take(30).shuffle(), 3)]
    assert sorted(itertools.chain(*shares)) == list(range(15, 45))
    assert all(7 <= len(share) <= 13 for share in shares)
    odd = fm.read(tmp_path).filter(lambda record: record["id"] % 2).take(12).shuffle().repeat(2)
    assert sorted(column(odd)) == sorted([*range(1, 24, 2)] * 2)


def test_take_elsewhere_is_a_total_dealt_over_the_lanes():
    assert [len(rank) for rank in on_ranks(numbered(30).repeat().take(100), 3)] == [34, 33, 33]
    assert column(numbered(10).batch(3).skip(1).take(2).repeat(2)) == [3, 4, 5, 6, 7, 8] * 2
    assert list(numbered(10).take(0)) == []


@pytest.mark.parametrize(
    "steps",
    [
        "shuffle | take(20) | repeat",
        "shuffle | skip(20) | repeat(2)",
        "shuffle | where('id', '>', 1) | take(20) | shuffle | batch(2) | repeat",
        "shuffle | batch(2) | take(3) | repeat",
    ],
)
def test_a_repeat_of_a_split_by_shuffle_is_refused(steps):
    with pytest.raises(fm.RecipeError, match=r"leak(?s:.*)holdout"):
        numbered(50).then(steps).load()


@pytest.mark.parametrize(
    "pipe",
    [
        numbered(50).shuffle().take(20),
        numbered(50).shuffle().batch(2).skip(5),
        fm.mix(numbered(50).shuffle().take(20)),
        fm.mix(numbered(50)).shuffle().take(20),
    ],
)
def test_a_second_loop_over_such_a_split_is_refused(pipe):
    loader, replayed = pipe.load(), pipe.load(restart=True)
    assert len(column(loader)) == len(column(replayed))
    assert column(replayed) == column(replayed)
    with pytest.raises(fm.RecipeError, match=r"leak(?s:.*)holdout"):
        list(loader)


def test_such_a_split_is_refused_where_the_order_is_not_that_of_one_lane():
    train = numbered(50).shuffle().skip(20)
    for pipe, options in [(train, {"lanes": 2}), (fm.mix(train), {})]:
        with pytest.raises(fm.RecipeError, match=r"leak(?s:.*)holdout"):
            pipe.load(**options)
    assert sorted(column(fm.mix(train.cache(freeze=True)).load(lanes=2))) == sorted(column(train))


def test_the_advice_on_such_a_split_holds():
    shuffled = numbered(50).shuffle()
    sides = [shuffled.take(20), shuffled.skip(20)]
    a, b = (set(column(side.cache(freeze=True).shuffle().repeat(5))) for side in sides)
    assert (len(a), len(b), a & b) == (20, 30, set())
    assert len(set(column(numbered(50).shuffle(resample=True).take(20).repeat(5)))) > 20
    steps = shuffled.batch(2).take(3).load()
    assert len(column(steps)) == len(column(steps)) == 6


@pytest.mark.parametrize("steps", ["batch(2147483648, 'pad')", "repeat | batch(2147483648)"])
def test_a_batch_that_memory_cannot_hold_is_refused(steps):
    records = fm.from_records([{"text": "a" * 100_000}])
    with pytest.raises(fm.RecipeError, match=r"2,147,483,648 rows takes [\d,]+ MB"):
        records.then(steps).load()
    assert len(list(records.batch(2**31))) == 1


def test_keep_drop_rename_and_cast():
    data = fm.from_records([{"a": 1, "b": [2.9, 3], "c": {"d": "x"}}])
    assert list(data.keep("a", "absent")) == [{"a": 1}]
    assert list(data.drop("b").rename(a="c/d", c="a")) == [{"a": "x", "c": 1}]
    [batch] = data.cast("int16").batch(1)
    assert (batch["a"].dtype, batch["b"].tolist(), batch["c"]["d"].tolist()) == (
        "int16",
        [[2, 3]],
        ["x"],
    )
    with pytest.raises(fm.DataError, match="record 129, in `cast`: `id`: 128 does not fit in int8"):
        list(numbered(200).cast(np.int8, key="id"))


def test_cache_runs_the_steps_before_it_once_and_keeps_origins(shards):
    calls = []
    pipe = fm.read(shards).map(lambda r: calls.append(1) or r).cache().shuffle().repeat(20)
    loader = pipe.batch(1).load()
    for path in shards.iterdir():
        path.write_text(path.read_text().replace("text", "gone"))
    assert Counter(column(loader)) == dict.fromkeys(range(50), 20)
    assert len(calls) <= 100
    assert loader.origins()[0][0][0].startswith(str(shards))


def test_cache_after_a_random_op_must_be_frozen():
    task = fm.read(CORPUS).masked_lm(BERT, 64)
    with pytest.raises(fm.RecipeError, match="same draws of `masked_lm`"):
        task.cache().load()
    loader = task.cache(freeze=True).batch(8).load()
    assert digest(loader) == digest(loader)


def test_the_end_of_a_finite_stream():
    sizes = [[len(b["id"]) for b in numbered(10).batch(4, end)] for end in ["keep", "drop", "pad"]]
    assert sizes == [[4, 4, 2], [4, 4], [4, 4, 4]]
    with pytest.raises(fm.RecipeError, match="needs `remainder`"):
        numbered(10).batch(4).load(rank=0, world_size=2)


@pytest.mark.parametrize(("sizes", "world_size"), [([3, 1], 2), ([10], 3), ([2], 4)])
@pytest.mark.parametrize("steps", ["", "where('id', '!=', 0)"])
def test_padding_gives_equal_batch_counts_and_each_row_once(tmp_path, sizes, world_size, steps):
    ids = itertools.count()
    for at, size in enumerate(sizes):
        write_jsonl(tmp_path / f"{at}.jsonl", [{"id": next(ids), "label": 1} for _ in range(size)])
    ranks = on_ranks(fm.read(tmp_path).then(steps).batch(2, "pad"), world_size)
    assert len({len(rank) for rank in ranks}) == 1
    batches = list(itertools.chain(*ranks))
    real = sorted(n for batch in batches for n in batch["id"][batch["_mask"]])
    assert real == list(range(1 if steps else 0, sum(sizes)))
    assert all((batch["label"] == np.where(batch["_mask"], 1, -100)).all() for batch in batches)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["a", 5, "b"], "has the number 5 where others have no number"),
        ([1, None, 2], "has null where others have numbers"),
        ([[1], [1, 2], [3]], r"has the shape \[2\] where others have \[1\]"),
    ],
)
def test_a_record_that_does_not_fit_its_batch_is_named(values, cause):
    with pytest.raises(fm.DataError, match=f"record 2, in `batch`: `x`: this record {cause}"):
        list(fm.from_records({"x": value} for value in values).batch(3))


@pytest.mark.parametrize("ending", ["", "repeat", "repeat | batch(2)"])
def test_a_stream_in_which_nothing_survives_is_an_error(shards, ending):
    with pytest.raises(fm.DataError, match=r"nothing survives .*50 records read, 50 filtered out"):
        list(fm.read(shards).where("id", "<", 0).then(ending))


def test_an_endless_stream_that_never_fills_a_batch_is_an_error():
    with pytest.raises(fm.DataError, match="the 3 rows of an epoch make no batch"):
        list(numbered(3).batch(4, "drop").repeat())


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (f"batch(2) | bert('{BERT}')", "`bert` works on records, but here come batches"),
        ("batch(2) | shuffle", "move it before `batch`"),
        ("repeat | cache", "endless"),
        ("repeat(2) | take(3) | shuffle", "cannot count between `repeat` and `shuffle`"),
        (f"read('{CORPUS}')", "must be the first step"),
        (f"causal_lm('{GPT2}', isolate='flash')", "add `batch`"),
    ],
)
def test_an_order_of_steps_that_means_nothing_is_refused(shards, steps, message):
    with pytest.raises(fm.RecipeError, match=message):
        fm.read(shards).then(steps).load()


@pytest.mark.parametrize(
    "steps", ["keep('id', 'meta/url')", "drop('meta/url')", "cast('int8', 'meta/url')"]
)
def test_a_nested_name_is_refused_where_it_would_do_nothing(steps):
    with pytest.raises(fm.RecipeError, match="inside a nested record"):
        fm.from_records([{"id": 1, "meta": {"url": 2}}]).then(steps).load()


def test_a_lane_that_draws_only_filtered_files_for_some_epochs_goes_on(tmp_path):
    for at in range(8):
        write_jsonl(tmp_path / f"{at}.jsonl.gz", [{"id": at % 2}] * 6000)
    pipe = fm.read(tmp_path).where("id", "==", 1).shuffle().repeat().batch(6000).take(8 * 30)
    assert [len(rank) for rank in on_ranks(pipe, 8)] == [30] * 8


def test_a_rank_that_gets_nothing_says_so(shards):
    with pytest.warns(fm.FeedmillWarning, match="on rank 1, nothing survives"):
        list(fm.read(shards).where("id", "<", 3).batch(2, "keep").load(rank=1, world_size=2))


@pytest.mark.parametrize(("remainder", "count"), [("drop", 2), ("pad", 3)])
def test_cached_batches_end_together_too(remainder, count):
    ranks = on_ranks(numbered(10).batch(2, remainder).cache(), 2)
    assert [len(rank) for rank in ranks] == [count] * 2
    assert remainder == "drop" or sum(column(itertools.chain(*ranks), "_mask")) == 10


def test_a_take_of_batches_from_an_endless_stream_needs_no_counting():
    pipe = numbered(10).repeat().batch(2, "drop").take(10**12)
    assert len(next(pipe.load(rank=0, world_size=2))["id"]) == 2
    with pytest.raises(fm.RecipeError, match="needs `remainder`"):
        numbered(10).repeat().batch(2).take(12).skip(1).load(rank=0, world_size=2)


def test_skipping_errors_reaches_the_ops_after_packing():
    pipe = fm.from_records({"input_ids": [7] * n} for n in [2, 5, 3]).pack(8, packing="none")
    loader = pipe.pad_row(4).keep("input_ids").batch(2).load(errors="skip")
    assert column(loader, "input_ids") == [[7, 7, 0, 0], [7, 7, 7, 0]]
