import itertools
import json
import pickle
import random
from collections import Counter

import numpy as np
import pytest

import feedmill as fm
from helpers import GPT2, column, digest, write, write_jsonl
from page_files import write_image


@pytest.fixture
def source(tmp_path):
    """Files of ids from 1000 times the source's number on."""

    def make(number, size, suffix="jsonl"):
        ids = range(1000 * number, 1000 * number + size)
        records = [{"id": n, "text": f"Text {n} is here. " * (1 + n % 7)} for n in ids]
        return fm.read(write_jsonl(tmp_path / str(number) / f"part.{suffix}", records))

    return make


def first(loader, n):
    return list(itertools.islice(loader, n))


def origin(ids):
    return Counter(n // 1000 for n in ids)


def saved(*loaders):
    return json.loads(json.dumps([loader.state_dict() for loader in loaders]))


def resumed(pipe, state, strict=True, **options):
    loader = pipe.load(**options)
    loader.load_state_dict(state, strict=strict)
    return loader


def test_every_prefix_is_within_a_record_of_the_weights(source):
    parts = [source(n, 40).repeat() for n in range(3)]
    ids = np.array(column(first(fm.mix(*parts, weights=[0.7, 0.2, 0.1]).batch(10), 30)))
    for number, weight in enumerate([0.7, 0.2, 0.1]):
        counts = np.cumsum(ids // 1000 == number)
        assert np.abs(counts - weight * np.arange(1, 301)).max() < 1
        assert (counts[9::10] == np.arange(1, 31) * round(10 * weight)).all()


def test_it_ends_with_its_last_finite_source_or_on_request_its_first(source):
    parts = source(0, 10), source(1, 99)
    assert origin(column(fm.mix(*parts, weights=[1, 3]))) == {0: 10, 1: 99}
    assert origin(column(fm.mix(*parts, weights=[1, 3], stop="first"))) == {0: 10, 1: 32}
    assert origin(column(fm.mix(parts[0], parts[1].repeat(), weights=[1, 3]))) == {0: 10, 1: 29}


def test_a_source_without_weight_is_never_read(source):
    pipe = fm.mix(fm.read("no/such/*.jsonl"), source(1, 5), source(2, 0), weights=[0, 1, 0])
    assert column(pipe) == list(range(1000, 1005))


@pytest.mark.parametrize("inside", [True, False])
def test_a_small_source_comes_in_a_new_order_each_time_round(source, inside):
    small, large = source(0, 5), source(1, 500)
    pipe = fm.mix(small.shuffle().repeat(), large.shuffle().repeat())
    loader = (pipe if inside else fm.mix(small, large).shuffle().repeat()).batch(10).load()
    ids = column(first(loader, 100))
    rounds = np.array([n for n in ids if n < 1000]).reshape(-1, 5)
    assert (np.sort(rounds) == range(5)).all()
    assert len({tuple(row) for row in rounds}) > 50
    assert sorted(n for n in ids if n >= 1000) == list(range(1000, 1500))
    stats = loader.stats()["sources"]
    assert [(s["rows"], s["share"], s["epochs"]) for s in stats] == [(500, 0.5, 100), (500, 0.5, 1)]


def test_the_same_files_twice_come_in_orders_of_their_own(source):
    ids = column(fm.mix(source(0, 50), source(0, 50)).shuffle())
    assert sorted(ids[::2]) == sorted(ids[1::2])
    assert ids[::2] != ids[1::2]


def test_after_a_task_it_weights_rows_and_before_it_documents(source):
    short, long = source(0, 300), source(1, 300).map(lambda r: {"text": r["text"] * 9})

    def files(pipe):
        loader = pipe.repeat().batch(8).load()
        rows = [row for _ in range(40) if next(iter(loader)) for row in loader.origins()]
        return Counter(row[0][0].split("/")[-2] for row in rows)

    assert files(fm.mix(short.causal_lm(GPT2, 32), long.causal_lm(GPT2, 32))) == {
        "0": 160,
        "1": 160,
    }
    before = files(fm.mix(short, long).causal_lm(GPT2, 32))
    assert before["1"] > 5 * before["0"] > 0


def test_after_a_task_the_weights_are_shares_of_real_tokens(source):
    full = source(0, 300).causal_lm(GPT2, 64)
    padded = source(1, 300).causal_lm(GPT2, 64, packing="none")
    loader = fm.mix(full, padded, weights=[3, 1], names=["full", "padded"]).repeat().batch(8).load()
    tokens = Counter()
    for batch in itertools.islice(loader, 100):
        for mask, origins in zip(batch["attention_mask"], loader.origins(), strict=True):
            tokens[origins[0][0].split("/")[-2]] += int(mask.sum())
    assert abs(tokens["0"] - 3 * tokens["1"]) < 4 * 64
    stats = loader.stats()["sources"]
    assert [(s["name"], s["tokens"]) for s in stats] == [
        ("full", tokens["0"]),
        ("padded", tokens["1"]),
    ]
    assert stats[0]["share"] == pytest.approx(0.75, abs=0.005)
    assert stats[1]["rows"] > 0.4 * 800


def test_weights_follow_from_sizes_and_a_temperature(source):
    def weights(*parts, **options):
        return [s["weight"] for s in fm.mix(*parts, **options).load().stats()["sources"]]

    small, large = source(0, 98), source(1, 882, "jsonl.zst")
    assert weights(small, large, weights="size") == pytest.approx([0.1, 0.9])
    assert weights(small, large, weights="size", temperature=2) == pytest.approx([0.25, 0.75])
    assert weights(small, large, weights=[1, 16], temperature=2) == pytest.approx([0.2, 0.8])
    tasks = [small.map(lambda r: {"text": r["text"] * 9}).causal_lm(GPT2), large.causal_lm(GPT2)]
    tokens = [sum(int(row["attention_mask"].sum()) for row in task) for task in tasks]
    assert weights(*tasks, weights="size") == pytest.approx(np.divide(tokens, sum(tokens)))


def test_show_and_explain_name_the_sources(source, capsys):
    pipe = fm.mix(source(0, 5), source(1, 5), names=["web", "code"]).batch(2)
    pipe.show()
    shown = capsys.readouterr().out
    assert "web: " in shown and "code: " in shown
    assert "50.0% from code: read(" in pipe.explain()


def test_a_task_inside_waits_for_the_batch_outside(source):
    parts = [source(n, 30).causal_lm(GPT2, 16, isolate="flash") for n in range(2)]
    pipe = fm.mix(*parts).batch(4)
    assert next(iter(pipe))["cu_seq_lens_q"][-1] == 64
    assert "50.0% from read(" in pipe.explain()


def test_whole_batches_are_mixed_as_they_are(source):
    pipe = fm.mix(source(0, 8).batch(2), source(1, 12).batch(3))
    assert [batch["id"].tolist() for batch in first(pipe, 3)] == [
        [0, 1],
        [1000, 1001, 1002],
        [2, 3],
    ]


def test_a_finite_mix_of_batches_ends_on_all_ranks_together(source):
    def ranks(remainder):
        pipe = fm.mix(source(0, 5).batch(2, remainder), source(1, 40).batch(2, remainder))
        return [list(pipe.load(rank=rank, world_size=2)) for rank in range(2)]

    with pytest.raises(fm.RecipeError, match="needs `remainder`"):
        ranks(None)
    one, other = ranks("pad")
    real = [n for batch in one + other for n in batch["id"][batch["_mask"]].tolist()]
    assert len(one) == len(other) and sorted(n for n in real if n < 1000) == list(range(5))


def test_text_records_and_functions_all_mix(source, tmp_path):
    pipe = fm.mix(source(0, 3), fm.mix(source(1, 3), source(2, 3)), weights=(1, 2)).keep("id")
    assert column(fm.Pipeline(str(pipe))) == column(pickle.loads(pickle.dumps(pipe)))
    assert origin(column(pipe)) == {0: 3, 1: 3, 2: 3}
    recipe = write(tmp_path / "both.mill", 'mix(read("0"), read("1") | skip(1)) | batch(4)')
    assert column(fm.Pipeline(recipe)) == [0, 1001, 1, 1002, 2]
    doubled = fm.from_records([{"id": 4}]).map(lambda record: {"id": 2 * record["id"]})
    assert column(fm.mix(doubled, source(0, 1).keep("id")).cache().repeat(2)) == [8, 0, 8, 0]


def test_a_bad_record_is_named_in_its_own_source(source, tmp_path):
    bad = fm.read(write(tmp_path / "bad.jsonl", '{"id": 7}\n{"id": \n{"id": 8}\n'))
    pipe, seen = fm.mix(source(0, 9).keep("id"), bad), []
    with pytest.raises(fm.DataError, match=r"bad\.jsonl, line 2"):
        seen.extend(record["id"] for record in pipe)
    assert seen == [0, 7, 1]
    loader = pipe.load(errors="skip")
    assert column(loader) == [0, 7, 1, 8, *range(2, 9)]
    assert loader.stats()["skipped"] == 1


def test_an_endless_mix_in_which_nothing_survives_is_an_error(source):
    with pytest.raises(fm.DataError, match="nothing survives of a mix of"):
        next(iter(fm.mix(source(0, 3), source(1, 4)).repeat().where("id", "<", 0).batch(2)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda a: fm.mix(a, a, weights=[1]), "2 pipelines and 1 weight"),
        (lambda a: fm.mix(a, a, weights=[0, 0]), "not all 0"),
        (lambda a: fm.mix(a, a, weights=[2, -1]), "0 or more"),
        (lambda a: fm.mix(a, a, weights="sizes"), '"size" or a list'),
        (lambda a: fm.mix(a, a, names=["x"]), "2 pipelines and 1 name"),
        (lambda a: fm.mix(a, a, names=["x", "x"]), 'two pipelines are named "x"'),
        (lambda a: fm.mix(a, a, temperature=0), "above 0"),
        (lambda a: fm.mix([a, a]), "separate arguments"),
        (lambda a: fm.mix(), "one or more pipelines"),
        (lambda a: a.mix(a), "must be the first step"),
        (lambda a: fm.mix(a, a.batch(2)), "both records and batches"),
        (lambda a: fm.mix(a.batch(2), a.batch(2, "pad")), "the same `remainder`"),
        (lambda a: fm.mix(a, a).batch(2).repeat(), "move `repeat` before `batch`"),
        (lambda a: fm.mix(a, a).encode(GPT2, inkey="txet"), "did you mean `text`"),
    ],
)
def test_mistakes_are_named(source, make, message):
    with pytest.raises(fm.RecipeError, match=message):
        make(source(0, 3)).load()


def shapes(source):
    a, b, c = source(0, 23), source(1, 61, "jsonl.gz"), source(2, 40)
    plain = fm.mix(a, b, c, weights=[1, 3, 2]).shuffle().repeat()
    tasks = fm.mix(a.causal_lm(GPT2, 16), b.causal_lm(GPT2, 16)).shuffle().repeat()
    return {
        "records": plain.keep("id").batch(4),
        "filtered": plain.where("len(text)", ">", 40).skip(5).keep("id").batch(4),
        "nested": fm.mix(fm.mix(a, b).skip(2), c.shuffle()).keep("id").batch(2, "pad"),
        "tasks": tasks.batch(3),
        "packed": fm.mix(a, b, weights=[1, 2])
        .shuffle()
        .repeat(9)
        .causal_lm(GPT2, 16)
        .batch(3, "drop"),
    }


@pytest.mark.parametrize("shape", ["records", "filtered", "nested", "tasks", "packed"])
@pytest.mark.parametrize("lanes", [1, 2])
def test_a_resume_at_any_batch_goes_on_exactly(source, shape, lanes):
    pipe = shapes(source)[shape]
    loader, states, batches = pipe.load(seed=3, lanes=lanes, threads=3), [], []
    for batch in itertools.islice(loader, 40):
        batches.append(batch)
        states.append(saved(loader))
    again = pipe.load(seed=3, threads=1)
    for done, state in list(enumerate(states, 1))[:-3]:
        again.load_state_dict(state)
        assert digest(first(again, 3)) == digest(batches[done : done + 3])
        assert saved(again) == states[done + 2]


def test_four_ranks_resume_batch_for_batch_on_two(source):
    pipe = shapes(source)["filtered"]
    ranks = [pipe.load(rank=rank, world_size=4) for rank in range(4)]
    [first(rank, 3) for rank in ranks]
    state = saved(*ranks)
    halves = [resumed(pipe, state, rank=rank, world_size=2) for rank in range(2)]
    steps = [
        [b for _ in range(20 // len(g)) for r in g for b in first(r, 1)] for g in (ranks, halves)
    ]
    assert digest(steps[0]) == digest(steps[1])


@pytest.mark.parametrize("seed", range(8))
def test_rescaling_and_reweighting_lose_and_repeat_nothing(source, seed):
    """Each record is tagged by a draw, which differs in each epoch."""
    rng, sizes = random.Random(seed), [23, 61, 40]
    parts = [source(n, size, "jsonl.gz" if n == 1 else "jsonl") for n, size in enumerate(sizes)]
    tag = lambda record, rng: {"id": record["id"], "tag": int(rng.integers(1 << 62))}  # noqa: E731
    parts = [part.shuffle().repeat().map(tag) for part in parts]
    state, seen = None, []
    for leg in range(6):
        weights = [1, 1, 1] if leg == 5 else [rng.randint(seed % 2, 3) for _ in parts]
        weights[leg % 3] += 1
        order = rng.sample(range(3), 3)
        pipe = fm.mix(*(parts[n] for n in order), weights=[weights[n] for n in order])
        pipe = (pipe.where("id", "!=", 1007) if seed % 2 else pipe).batch(4)
        world = rng.choice([1, 2, 3, 5])
        ranks = [pipe.load(rank=rank, world_size=world) for rank in range(world)]
        for rank in ranks:
            if state:
                rank.load_state_dict(state, strict=False)
            batches = first(rank, 150 if leg == 5 else rng.randint(0, 4))
            seen += zip(column(batches), column(batches, "tag"), strict=True)
        state = saved(*ranks)
    assert len(set(seen)) == len(seen)
    for number, size in enumerate(sizes):
        alone = fm.mix(parts[number]).take(size).keep("id", "tag")
        epoch = {(record["id"], record["tag"]) for record in alone if record["id"] != 1007}
        assert epoch <= set(seen)


def test_new_weights_and_a_new_source_hold_from_the_next_batch(source):
    a, b, c = (source(n, 400).shuffle().repeat() for n in range(3))
    loader = fm.mix(a, b).batch(8).load()
    before = column(first(loader, 10))
    changed = fm.mix(c, a, b, weights=[4, 3, 1]).batch(8)
    with pytest.raises(fm.StateError, match=r"shares were 0.5, 0.5.*\n.*strict=False"):
        resumed(changed, saved(loader))
    after = first(resumed(changed, saved(loader), strict=False), 20)
    assert all(origin(batch["id"]) == {2: 4, 0: 3, 1: 1} for batch in after)
    assert len(set(before + column(after))) == 240
    unbroken = [n for n in column(first(loader, 15)) if n < 1000]
    assert [n for n in column(after) if n < 1000] == unbroken


def test_new_weights_finish_the_open_group_of_a_task(source):
    def pipe(weights):
        return fm.mix(source(0, 90), source(1, 90), weights=weights).causal_lm(GPT2, 16).batch(2)

    loader = pipe([1, 1]).load()
    first(loader, 5)
    assert digest(resumed(pipe([1, 2]), saved(loader), strict=False)) == digest(loader)


def test_a_changed_source_is_named(source):
    loader = fm.mix(source(0, 9), source(1, 9)).load()
    first(loader, 4)
    grown = fm.mix(source(0, 9), source(1, 12))
    with pytest.raises(fm.StateError, match=r"in source 2 of the mix: .*`part.jsonl` had"):
        resumed(grown, saved(loader))
    with pytest.raises(fm.StateError, match=r"cannot go on where it was .*`part.jsonl` had"):
        resumed(grown, saved(loader), strict=False)


@pytest.mark.parametrize("stop", ["all", "first"])
def test_a_finite_mix_keeps_its_rows_on_any_number_of_ranks(source, stop):
    pipe = fm.mix(source(0, 60), source(1, 60), stop=stop).batch(3, "keep")
    ranks = [pipe.load(rank=rank, world_size=2) for rank in range(2)]
    [first(rank, 2) for rank in ranks]
    state = saved(*ranks)
    thirds = [column(resumed(pipe, state, rank=rank, world_size=3)) for rank in range(3)]
    assert sorted(itertools.chain(*thirds)) == sorted(column(ranks[0]) + column(ranks[1]))


def test_a_damaged_state_is_refused(source):
    pipe = shapes(source)["packed"]
    loader = pipe.load()
    first(loader, 2)
    text, rng = json.dumps(loader.state_dict()), random.Random(0)
    digits = [at for at, char in enumerate(text) if char.isdigit() and text[at - 1] in " ["]
    refused = 0
    for at in rng.sample(digits, 40):
        try:
            loader.load_state_dict(json.loads(text[:at] + "99999999999" + text[at:]))
            first(loader, 1)
        except fm.StateError:
            refused += 1
    assert refused > 15


def test_one_label_never_stands_for_two_classes(tmp_path):
    for name in ["pets/cat", "pets/dog", "farm/dog", "farm/hen"]:
        write_image(tmp_path / name / "0.png")

    def mixed(**options):
        return fm.mix(*(fm.read(tmp_path / name, **options) for name in ["pets", "farm"]))

    for mistake in [mixed().load, lambda: mixed().classes]:
        with pytest.raises(fm.RecipeError, match="different classes"):
            mistake()
    assert mixed().keep("image").count() == 4
    shared = mixed(classes=["cat", "dog", "hen"])
    assert [shared.classes[record["label"]] for record in shared] == ["cat", "dog", "dog", "hen"]
