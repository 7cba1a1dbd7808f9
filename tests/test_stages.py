"""`stages`, and the plan of a run."""

import itertools
import json
import pickle
import random
import shutil
from collections import Counter

import pytest

import feedmill as fm
from corpora import Corpus, run, words
from helpers import GPT2, column, digest, python


@pytest.fixture
def corpus(tmp_path):
    corpus = Corpus(tmp_path)
    for seed, (name, suffix) in enumerate(
        [("web", "jsonl.zst"), ("code", "parquet"), ("books", "jsonl")]
    ):
        corpus.source(name, 400, suffix, 3, seed=seed)
    return corpus


def stage(corpus, weights, length, size, task_first=True):
    parts = [fm.read(corpus.folder / name) for name in weights]
    task = fm.Pipeline().causal_lm(corpus.model, length, eos="[SEP]")
    parts = [part.then(task) if task_first else part for part in parts]
    mixed = fm.mix(*parts, weights=list(weights.values()), names=list(weights)).shuffle()
    return (mixed if task_first else mixed.then(task)).batch(size, "keep")


def schedule(corpus, task_first=True):
    return fm.stages(
        stage(corpus, {"web": 3, "code": 1}, 16, 2, task_first),
        stage(corpus, {"web": 3, "code": 1}, 16, 4, task_first),
        stage(corpus, {"books": 1, "web": 1}, 48, 3, not task_first),
        stage(corpus, {"code": 1, "books": 2, "web": 1}, 24, 5, task_first),
        batches=[31, 17, 10],
    )


SHAPES = [(2, 16)] * 31 + [(4, 16)] * 17 + [(3, 48)] * 10 + [(5, 24)] * 8


def shapes(batches):
    return [batch["input_ids"].shape for batch in batches[: len(SHAPES)]]


@pytest.mark.parametrize("task_first", [True, False])
@pytest.mark.parametrize("world_size", [1, 3])
def test_stages_change_at_their_batch_and_the_sources_go_on(corpus, task_first, world_size):
    batches, _ = run(schedule(corpus, task_first), world_size)
    assert shapes(batches) == SHAPES
    assert words(batches) == dict.fromkeys(range(corpus.words), 1)


@pytest.mark.parametrize("task_first", [True, False])
def test_a_resume_at_any_batch_goes_on_exactly(corpus, task_first):
    pipe = schedule(corpus, task_first).take(66)
    loader, again = pipe.load(lanes=2), pickle.loads(pickle.dumps(pipe)).load(threads=1)
    batches, states = zip(*((batch, loader.state_dict()) for batch in loader), strict=True)
    assert len(batches) == 66
    for done in [1, 29, 30, 31, 32, 33, 47, 48, 49, 57, 58, 59, 60, 65]:
        again.load_state_dict(json.loads(json.dumps(states[done - 1])))
        assert digest(itertools.islice(again, 4)) == digest(batches[done : done + 4])


@pytest.mark.parametrize("seed", range(8))
def test_rescales_keep_the_stages_exact(corpus, seed):
    rng, pipe, states, batches = random.Random(seed), schedule(corpus, seed % 2), None, []
    while len(batches) < 60:
        more, states = run(pipe, rng.choice([1, 2, 3, 4, 5]), rng.randint(1, 6), states)
        batches += more
    batches += run(pipe, 1, None, states)[0]
    # Ranks that take over lanes in mid-round have the batches of a step in another order.
    assert Counter(shapes(batches)) == Counter(SHAPES)
    assert words(batches) == dict.fromkeys(range(corpus.words), 1)


def test_a_ramp_of_the_batch_size_gives_the_rows_of_the_plain_run(corpus):
    rows = fm.read(corpus.folder / "web").shuffle().repeat().masked_lm(corpus.model, 16)
    ramp = fm.stages(rows.batch(2), rows.batch(4), rows.batch(8).take(5), batches=[6, 3])
    loader = ramp.load()
    stages = [
        (len(batch["labels"]), len(loader.origins()), loader.stats()["stage"]) for batch in loader
    ]
    assert stages == [(2, 2, 0)] * 6 + [(4, 4, 1)] * 3 + [(8, 8, 2)] * 5
    assert column(ramp, "labels") == column(rows.batch(8).take(8), "labels")
    assert digest(fm.Pipeline(str(ramp))) == digest(ramp)


def test_stages_to_come_can_be_edited_and_added(corpus):
    first, second = stage(corpus, {"web": 1, "code": 1}, 16, 2), stage(corpus, {"web": 1}, 32, 2)
    early, states = run(fm.stages(first, second, batches=[20]), 2, 5)
    last = stage(corpus, {"web": 1, "code": 1, "books": 1}, 8, 4)
    edited = fm.stages(stage(corpus, {"web": 2, "code": 1}, 12, 2), second, last, batches=[14, 4])
    with pytest.raises(fm.StateError, match="strict=False"):
        run(edited, 2, 1, states)
    late, _ = run(edited, 2, None, states, strict=False)
    assert [batch["input_ids"].shape[1] for batch in late[:10]] == [12] * 4 + [32] * 4 + [8] * 2
    assert words(early + late) == dict.fromkeys(range(corpus.words), 1)


def test_show_and_check_know_stages(corpus, capsys):
    schedule(corpus).show(50, steps=True)
    assert "books: " in capsys.readouterr().out
    assert schedule(corpus).check()["ok"]
    assert "17 batches from" in schedule(corpus).explain()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda a, b: fm.stages(a.batch(2), b.batch(2)), "2 pipelines, and 0 numbers"),
        (lambda a, b: fm.stages([a.batch(2)]), "separate arguments"),
        (lambda a, b: fm.stages(a.batch(2), b, batches=[1]), "stage 2 gives records"),
        (lambda a, b: fm.stages(a.batch(2)).repeat(), "`repeat` cannot follow `stages`"),
        (lambda a, b: fm.stages(a.batch(2).take(3), b.batch(2), batches=[4]), "`take` leaves 3"),
        (lambda a, b: fm.mix(fm.stages(a.batch(2)), b.batch(2)), "cannot be a part"),
        (
            lambda a, b: fm.stages(
                *(fm.mix(it, names=["x"]).batch(2) for it in (a, b)), batches=[1]
            ),
            '"x" of stage 2 is not that of stage 1',
        ),
    ],
)
def test_mistakes_are_named(corpus, make, message):
    with pytest.raises(fm.RecipeError, match=message):
        make(fm.read(corpus.folder / "web"), fm.read(corpus.folder / "code")).load()


def test_a_stage_that_runs_out_is_an_error(corpus):
    web = fm.read(corpus.folder / "web").batch(100)
    with pytest.raises(fm.DataError, match=r"stage 1 has no batch 5.*\n.*repeat"):
        list(fm.stages(web, web, batches=[9]))


def test_the_plan_of_stages_is_what_they_do(corpus):
    pipe = schedule(corpus)
    plan, loader, tokens = pipe.plan(world_size=1), pipe.load(), [0] * 4
    for batch in loader:
        tokens[loader.stats()["stage"]] += int(batch["attention_mask"].sum())
    assert plan["exact"] and [stage["steps"] for stage in plan["stages"][:3]] == [31, 17, 10]
    assert plan["steps"] == pytest.approx(loader.stats()["batches"], abs=2)
    assert [stage["tokens"] for stage in plan["stages"]] == pytest.approx(tokens, rel=0.01)
    web, code = plan["stages"][0]["sources"]
    assert (web["name"], web["records"], web["share"]) == ("web", 400, pytest.approx(0.75))
    assert code["epochs"] == pytest.approx(tokens[0] / 4 / code["tokens"], rel=0.01)
    assert [source["total_epochs"] for source in plan["stages"][3]["sources"]] == pytest.approx(
        [1] * 3
    )
    command = "import sys, runpy; runpy.run_module('feedmill', run_name='__main__')"
    assert python(command, "plan", pipe).stdout == f"{plan}\n"
    assert "Stage 3: 10 steps" in repr(plan)


def test_an_endless_plan_says_how_long_an_epoch_lasts(corpus):
    plan = fm.read(corpus.folder / "web").repeat().batch(10).plan(world_size=4)
    [source] = plan["stages"][0]["sources"]
    assert (plan["steps"], source["steps_per_epoch"], source["tokens"]) == (None, 10, None)


def test_the_plan_of_large_data_is_close_and_that_of_stored_ids_exact(shard, tmp_path):
    for copy in range(32):
        (tmp_path / "text").mkdir(exist_ok=True)
        shutil.copy(shard, tmp_path / "text" / f"{copy}.jsonl.zst")
    fm.read(shard).encode(GPT2).keep("input_ids").write(tmp_path / "ids", "npy")
    tokens = sum(len(record["input_ids"]) + 1 for record in fm.read(tmp_path / "ids"))
    estimate = fm.read(tmp_path / "text").causal_lm(GPT2).batch(8).plan()
    assert not estimate["exact"] and "~" in repr(estimate)
    assert estimate["tokens"] == pytest.approx(32 * tokens, rel=0.05)
    counted = fm.read(tmp_path / "ids").causal_lm(GPT2).batch(8).plan()
    assert (counted["exact"], counted["tokens"]) == (True, tokens)
