"""`flat_map`: many records from one, each with its own draws and its exact place in a state."""

import itertools
from collections import Counter

import pytest

import feedmill as fm
from corpora import run
from helpers import column, write_jsonl

RECORDS = 60
PARTS = [10 * n + k for n in range(RECORDS) for k in range(n % 5)]


def parts(record):
    for k in range(record["id"] % 5):
        yield {"id": 10 * record["id"] + k}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_jsonl(folder / "a.jsonl", [{"id": n} for n in range(25)])
    write_jsonl(folder / "b.jsonl", [{"id": n} for n in range(25, RECORDS)])
    return fm.read(folder)


def test_each_record_gives_its_parts_in_order(source):
    pipe = source.flat_map(parts)
    loader = pipe.batch(len(PARTS)).load()
    assert column(loader) == PARTS == column(source.flat_map(lambda r: list(parts(r))))
    assert [line for [(_, line)] in loader.origins()[:4]] == [2, 3, 3, 4]
    assert loader.stats()["filtered"] == RECORDS // 5
    assert pipe.count() == pipe.check()["sources"][0]["stats"]["rows"] == len(PARTS)
    assert column(pipe.skip(2).take(3)) == PARTS[2:5]


def test_shuffle_parts_the_parts_of_one_record(source):
    for pipe in [source.flat_map(parts), fm.mix(source).flat_map(parts)]:
        first, second = (column(pipe.shuffle().batch(4).load(seed=seed)) for seed in range(2))
        assert sorted(first) == sorted(second) == PARTS and first != second
        assert sum(a // 10 == b // 10 for a, b in itertools.pairwise(first)) < 10


def test_copies_draw_apart_in_later_steps(source):
    copies = source.flat_map(lambda r: [r] * 3).flat_map(lambda r: [r] * 2)
    pipe = copies.map(lambda r, rng: {"x": rng.integers(2**60)}).repeat(2)
    assert len(set(column(pipe, "x"))) == RECORDS * 6 * 2
    assert sorted(column(pipe, "x")) == sorted(column(pipe.shuffle().load(lanes=3), "x"))
    masked = fm.from_records([{"t": list("abcdefgh")}]).flat_map(lambda r: [r] * 40)
    assert len({record["t"] for record in masked.then('choice(key="t")')}) > 4


PIPELINES = {
    "plain": lambda source: source.flat_map(parts),
    "shuffled": lambda source: source.shuffle(buffer=16).flat_map(parts).repeat(2),
    "random": lambda source: source.shuffle().flat_map(lambda r, rng: [r] * rng.integers(4)),
    "before a mix": lambda source: fm.mix(source.flat_map(parts), source).shuffle(),
    "after a mix": lambda source: fm.mix(source, source.take(9)).shuffle().flat_map(parts),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_resume_from_any_batch_gives_the_rest_of_the_run(source, name):
    pipe = PIPELINES[name](source).batch(11)
    loader = pipe.load(lanes=2)
    steps = [(batch["id"].tolist(), loader.state_dict()) for batch in loader]
    for done, (_, state) in enumerate(steps, start=1):
        resumed = pipe.load(threads=1)
        resumed.load_state_dict(state)
        rest = [batch["id"].tolist() for batch in itertools.islice(resumed, len(steps) - done)]
        assert rest == [ids for ids, _ in steps[done:]]


def test_a_rescale_loses_and_repeats_no_part(source):
    pipe = source.shuffle().flat_map(parts).batch(3, "keep")
    before = [pipe.load(rank=rank, world_size=2) for rank in range(2)]
    seen = [n for loader in before for n in column(itertools.islice(loader, 5))]
    for rank in range(3):
        loader = pipe.load(rank=rank, world_size=3)
        loader.load_state_dict([each.state_dict() for each in before])
        seen += column(loader)
    assert sorted(seen) == PARTS


EDITS = {
    "rows": lambda source, size: source.flat_map(parts).where("id", "<", 9000 + size).batch(size),
    "nested": lambda source, size: (
        source.flat_map(lambda r: [r, {"id": r["id"] + 100}])
        .flat_map(parts)
        .where("id", "<", 9000 + size)
        .batch(size)
    ),
    "a source of a mix": lambda source, size: (
        fm.mix(source.flat_map(parts), names=["a"]).where("id", "<", 9000 + size).batch(size)
    ),
    "after a mix": lambda source, size: (
        fm.mix(source, source).flat_map(parts).where("id", "<", 9000 + size).batch(size)
    ),
    "in and after a mix": lambda source, size: (
        fm.mix(source.flat_map(lambda r: [r, r]).where("id", "<", 900 + size), names=["a"])
        .flat_map(lambda r: [r, {"id": r["id"] + 100}])
        .flat_map(parts)
        .repeat(2)
        .batch(size)
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_at_a_resume_loses_and_repeats_no_part(source, name):
    def pipe(size):
        return EDITS[name](source.shuffle(), size)

    seen, state = [], None
    for size, batches in [(5, 3), (7, 2), (4, None)]:
        loader = pipe(size).load()
        if state:
            loader.load_state_dict(state, strict=False)
        seen += column(itertools.islice(loader, batches))
        state = loader.state_dict()
    assert sorted(seen) == sorted(column(pipe(5)))


def test_ranks_that_have_divided_a_records_parts_repeat_none_after_an_edit(source):
    seen, states = [], None
    for world_size, size, steps in [(1, 5, 3), (3, 5, 1), (1, 7, 2), (2, 4, None)]:
        pipe = fm.mix(source).shuffle().flat_map(parts).where("id", "<", 9000 + size)
        batches, states = run(pipe.batch(5, "keep"), world_size, steps, states, strict=False)
        seen += column(batches)
    assert sorted(seen) == PARTS


def test_a_lone_source_joins_a_mix_and_repeats_no_part(source):
    lone = source.shuffle().flat_map(parts).repeat(2).batch(5).load()
    seen = column(itertools.islice(lone, 30))
    other = fm.from_records([{"id": 1001}])
    mixed = fm.mix(source, other).shuffle().flat_map(parts).repeat(2).batch(5).load()
    mixed.load_state_dict(lone.state_dict(), strict=False)
    assert sorted(seen + column(mixed)) == sorted([*PARTS, 10010] * 2)


@pytest.mark.parametrize("place", ["alone", "before a mix", "after a mix"])
def test_stages_of_two_lengths_lose_no_token_of_a_part(source, place):
    def documents(record):
        return [{"input_ids": [100 + 10 * p["id"] + k for k in range(7)]} for p in parts(record)]

    own = source.shuffle()
    rows = {
        "alone": own.flat_map(documents),
        "before a mix": fm.mix(own.flat_map(documents)),
        "after a mix": fm.mix(own).flat_map(documents),
    }[place]
    stages = [rows.pack(length).pad_row(length).keep("input_ids").batch(2) for length in (12, 20)]
    batches = fm.stages(*stages, batches=[9])
    counts = Counter(n for batch in batches for n in batch["input_ids"].flat if 100 <= n < 9000)
    assert sorted(counts) == [100 + 10 * part + k for part in PARTS for k in range(7)]
    assert set(counts.values()) == {1}


def test_mistakes_say_what_to_type(source):
    with pytest.raises(
        fm.DataError, match=r"line 1, in `flat_map\(dict\)`.*yield records.*not dict"
    ):
        list(source.flat_map(dict))
    with pytest.raises(fm.DataError, match="a record must be a dict, not str"):
        list(source.flat_map(lambda record: ["a"]))
    with pytest.raises(fm.RecipeError, match="move it before `batch`"):
        source.batch(2).flat_map(parts).load()
    with pytest.raises(fm.RecipeError, match="cannot count between `flat_map"):
        source.flat_map(parts).take(3).shuffle().load()
    with pytest.raises(fm.RecipeError, match="needs a stream"):
        fm.preprocess(fm.Pipeline().flat_map(parts))


def test_a_record_whose_function_fails_midway_gives_no_part(source):
    def failing(record):
        yield record
        yield {"id": -1 // (record["id"] % 2)}

    assert source.flat_map(failing).count(errors="skip") == RECORDS


def test_a_generator_may_yield_one_record_over_and_over():
    def count_up(record):
        for record["k"] in range(3):
            yield record

    assert [record["k"] for record in fm.from_records([{"id": 0}]).flat_map(count_up)] == [0, 1, 2]
