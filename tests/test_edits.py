"""An edit at a resume loses and repeats nothing."""

import random

import numpy as np
import pytest

import feedmill as fm
from corpora import Corpus, run, words
from helpers import BERT, ROBERTA, column


class Data:
    def __init__(self, folder, suffix="jsonl"):
        corpus = Corpus(folder)
        (web, self.web_words), (code, self.code_words) = (
            corpus.source(name, 300, suffix, 3, seed=seed)
            for seed, name in enumerate(["web", "code"])
        )
        self.web, self.code, self.model = fm.read(web), fm.read(code), corpus.model
        self.all = dict.fromkeys(range(corpus.words), 1)

    def task(self, source, length, **options):
        return source.causal_lm(self.model, length, eos="[SEP]", **options)


@pytest.fixture
def data(tmp_path):
    return Data(tmp_path)


def named(*parts, **options):
    return fm.mix(*parts, names=["web", "code"][: len(parts)], **options)


def shapes(data, length, web=None):
    """Pipelines of both sources, with the task in each place that it can have."""
    web = web or data.web
    return {
        "task in the mix": named(data.task(web, length), data.task(data.code, length))
        .shuffle()
        .batch(4, "keep"),
        "task after the mix": data.task(named(web, data.code).shuffle(), length).batch(4, "keep"),
        "best fit": named(
            *(data.task(it, length, packing="best_fit") for it in (web, data.code))
        ).batch(4, "keep"),
        "budget": named(*(data.task(it, length, packing="none") for it in (web, data.code)))
        .shuffle()
        .batch(tokens=4 * length, remainder="keep"),
    }


SHAPES = ["task in the mix", "task after the mix", "best fit", "budget"]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("old", "new"), [(1, 1), (2, 2), (2, 3)])
def test_a_new_length_goes_on_at_the_token(data, shape, old, new):
    early, states = run(shapes(data, 16)[shape], old, 20)
    middle, states = run(shapes(data, 64)[shape], new, 3, states, strict=False)
    # This state holds what the first edit left.
    late, _ = run(shapes(data, 24)[shape], old, None, states, strict=False)
    assert words(early + middle + late) == data.all


@pytest.mark.parametrize("shape", SHAPES)
def test_a_filter_holds_from_the_next_batch_and_can_go_again(data, shape):
    filtered = data.web.where("len(text)", ">", 150)
    passing = words(data.task(filtered, 16).batch(4))
    early, states = run(shapes(data, 16)[shape], 2, 20)
    late, _ = run(shapes(data, 16, filtered)[shape], 2, None, states, strict=False)
    assert words(late).keys() == (passing.keys() | data.code_words) - words(early).keys()
    assert max(words(early + late).values()) == 1
    early, states = run(shapes(data, 16, filtered)[shape], 2, 20)
    seen = words(early + run(shapes(data, 16)[shape], 2, None, states, strict=False)[0])
    assert seen.keys() >= passing.keys() and max(seen.values()) == 1


def test_a_source_without_a_name_is_told_to_get_one(data):
    _, states = run(fm.mix(data.web, data.code).batch(4), 1, 5)
    parts = data.web.where("id", ">", 100), data.code
    with pytest.raises(fm.StateError, match=r"steps have changed.*\n.*names="):
        run(fm.mix(*parts).batch(4), 1, 1, states, strict=False)
    assert column(run(named(*parts).batch(4), 1, 1, states, strict=False)[0]) == [102, 30, 105, 33]


@pytest.mark.parametrize("shape", ["task in the mix", "task after the mix"])
@pytest.mark.parametrize(("length", "world_size"), [(16, 2), (48, 3)])
def test_a_lone_source_becomes_part_of_a_mix(data, shape, length, world_size):
    lone = data.task(data.code.shuffle(), 16).batch(4, "keep")
    early, states = run(lone, 2, 20)
    mixed = shapes(data, length)[shape]
    with pytest.raises(fm.StateError, match="steps have changed"):
        run(mixed, 2, 1, states)
    middle, states = run(mixed, world_size, 5, states, strict=False)
    assert words(early + middle + run(mixed, world_size, None, states)[0]) == data.all


def test_a_lone_source_keeps_what_is_left_of_its_take(data):
    early, states = run(data.web.keep("id").shuffle().repeat().batch(2).take(50), 2, 10)
    mixed = fm.mix(data.code, data.web).keep("id").shuffle().repeat().batch(2).take(50)
    assert len(early) + len(run(mixed, 2, None, states, strict=False)[0]) == 50


@pytest.mark.parametrize("lone", [False, True])
@pytest.mark.parametrize(("steps", "world_size"), [(7, 4), (15, 4), (8, 3)])
def test_teams_lose_and_repeat_nothing_at_an_edit(tmp_path, lone, steps, world_size):
    corpus = Corpus(tmp_path)
    web, code = (fm.read(corpus.source(name, 12, "jsonl.gz", 3)[0]) for name in "ab")

    def rows(source, length):
        return source.causal_lm(corpus.model, length, eos="[SEP]")

    first = rows(web, 12) if lone else named(rows(web, 12), rows(code, 12))
    early, states = run(first.shuffle().repeat(3).batch(1, "keep"), 4, steps)
    edited = named(rows(web, 20), rows(code, 20)).shuffle().repeat(3).batch(1, "keep")
    late, _ = run(edited, world_size, None, states, strict=False)
    assert words(early + late) == dict.fromkeys(range(corpus.words), 3)
    with pytest.raises(fm.StateError, match=r"share the rows.*\n.*all ranks' states"):
        edited.load(rank=0, world_size=4).load_state_dict(states[0], strict=False)


@pytest.mark.parametrize("batches", [12, 16, 20, 24])
def test_teams_lose_and_repeat_nothing_when_a_stage_changes_the_weights(tmp_path, batches):
    corpus = Corpus(tmp_path)
    folders = [corpus.source(name, 50, "jsonl.gz", 50, longest=8)[0] for name in "ab"]
    parts = [fm.read(folder).causal_lm(corpus.model, 32, eos="[SEP]") for folder in folders]
    stages = [
        named(*parts, weights=weights).shuffle().repeat(4).batch(1, "keep")
        for weights in ([1, 1], [30, 1])
    ]
    given, _ = run(fm.stages(*stages, batches=[batches]), 4)
    assert words(given) == dict.fromkeys(range(corpus.words), 4)


def stage_of_small_sources(corpus, change, late):
    """One of two stages, which differ in this way."""
    length = 20 if late and change != "budget" else 12
    packing = {"best fit": "best_fit", "budget": "none"}.get(change, "concat")
    task = fm.Pipeline().causal_lm(corpus.model, length, packing, eos="[SEP]")
    parts = [fm.read(corpus.folder / name) for name in "ab"]
    if change == "place" and late:
        rows = named(*parts).shuffle().then(task)
    else:
        rows = named(*(part.then(task) for part in parts)).shuffle()
    if change == "budget":
        return rows.repeat(4).batch(tokens=36 if late else 12, remainder="keep")
    return rows.repeat(4).batch(1, "keep")


@pytest.mark.parametrize("change", ["length", "best fit", "budget", "place"])
@pytest.mark.parametrize(("batches", "world_size"), [(3, 3), (72, 4), (120, 12)])
def test_a_small_source_loses_and_repeats_nothing_when_a_stage_changes_its_rows(
    tmp_path, change, batches, world_size
):
    corpus = Corpus(tmp_path)
    for name in "ab":
        corpus.source(name, 12, "jsonl.gz", 3)
    stages = [stage_of_small_sources(corpus, change, late) for late in (False, True)]
    every = dict.fromkeys(range(corpus.words), 4)
    pipe = fm.stages(*stages, batches=[batches])
    assert words(run(pipe, world_size)[0]) == every
    # The second stage may also be added at a resume.
    early, states = run(fm.stages(stages[0]), world_size, 2)
    assert words(early + run(pipe, world_size, None, states, strict=False)[0]) == every


def test_a_small_source_fills_its_rows_after_an_edit_to_longer_ones(data):
    short, long = (data.task(data.web.shuffle().repeat(), n).batch(1) for n in (8, 512))
    _, states = run(short, 8, 1)
    _, states = run(long, 8, 4, states, strict=False)
    assert np.mean([batch["attention_mask"] for batch in run(long, 8, 10, states)[0]]) > 0.95


def test_a_new_tokenizer_says_that_the_open_group_comes_again(data):
    _, states = run(data.web.masked_lm(BERT, 32).batch(2), 1, 5)
    with pytest.warns(fm.FeedmillWarning, match="open group.* come again"):
        run(data.web.masked_lm(ROBERTA, 32).batch(2), 1, 1, states, strict=False)


@pytest.mark.parametrize("seed", range(10))
def test_random_edits_and_rescales_give_each_token_once(tmp_path, seed):
    rng = random.Random(seed)
    data = Data(tmp_path, rng.choice(["jsonl", "jsonl.zst", "parquet"]))
    shape, states, batches = rng.choice(SHAPES), None, []
    for steps in [*(rng.randint(0, 6) for _ in range(5)), None]:
        pipe = shapes(data, rng.choice([8, 16, 40]))[shape]
        more, states = run(pipe, rng.choice([1, 2, 3, 5]), steps, states, strict=False)
        batches += more
    assert words(batches) == data.all
