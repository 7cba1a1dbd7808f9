"""States: saved, moved, resumed in other processes and on other numbers of ranks.

The engine's property tests over random pipelines are in crates/feedmill/tests/engine.
"""

import itertools
import json
import os
import shutil

import numpy as np
import pytest

import feedmill as fm
from helpers import BERT, CORPUS, GPT2, ROBERTA, T5, column, digest, python, write_jsonl

TASKS = [
    f"bert('{BERT}')",
    f"albert('{BERT}', whole_word=True)",
    f"masked_lm('{ROBERTA}', packing='best_fit')",
    f"causal_lm('{GPT2}')",
    f"span_corruption('{T5}')",
]

RESUME = """
import itertools, json, sys, feedmill as fm, helpers
loader = fm.Pipeline(sys.argv[1]).load(seed=3, threads=7)
loader.load_state_dict(json.loads(sys.argv[2]))
print(helpers.digest(itertools.islice(loader, 20)))
"""


def take(loader, n):
    return list(itertools.islice(loader, n))


@pytest.mark.parametrize("task", TASKS)
def test_a_new_process_with_other_threads_goes_on_with_the_same_batches(shared_text, task):
    pipe = fm.read(shared_text / "english-*").shuffle(buffer=600).repeat().then(task).batch(64)
    loader = pipe.load(seed=3, threads=1)
    loader.advance(77)
    state = json.dumps(loader.state_dict())
    assert len(state) < 1000
    assert python(RESUME, pipe, state).stdout.strip() == digest(take(loader, 20))


def test_every_state_resumes_also_in_the_middle_of_a_packed_document(tmp_path):
    records = [{"text": f"number {n} " * (1 + n % 23)} for n in range(1000)]
    source = fm.read(write_jsonl(tmp_path / "a.jsonl.gz", records))
    pipe = source.shuffle(buffer=100).repeat(2).masked_lm(BERT, 32).batch(16)
    loader, resumed = pipe.load(), pipe.load()
    steps = [(digest([batch]), json.dumps(loader.state_dict())) for batch in loader]
    for done, (_, state) in enumerate(steps, start=1):
        resumed.load_state_dict(json.loads(state))
        assert [digest([b]) for b in take(resumed, 3)] == [d for d, _ in steps[done : done + 3]]


def test_rescaling_twice_in_one_window_keeps_each_token_once(shared_text):
    pipe = fm.read(shared_text / "english-0000[0-3]*").shuffle().causal_lm(GPT2).batch(8, "keep")

    def tokens(batches):
        return sum(np.bincount(b["input_ids"].ravel(), minlength=50257)[:-1] for b in batches)

    counts, states = 0, None
    for world_size, steps in [(4, 5), (3, 2), (8, None)]:
        ranks = [pipe.load(rank=rank, world_size=world_size) for rank in range(world_size)]
        for rank in ranks:
            if states:
                rank.load_state_dict(states + states[:1])
            counts += tokens(itertools.islice(rank, steps))
        states = [rank.state_dict() for rank in ranks]
    assert (counts == tokens(pipe)).all()


def test_a_loop_goes_on_after_a_break_and_starts_the_next_epoch_after_the_end(shards):
    pipe = fm.read(shards).shuffle()
    loader = pipe.load()
    first = column(take(loader, 20)) + column(loader)
    state = loader.state_dict()
    assert first + column(loader) == column(pipe.repeat(2))
    loader.load_state_dict(state)
    assert first + column(loader) == column(pipe.repeat(2))
    validation = pipe.load(restart=True)
    take(validation, 5)
    assert column(validation) == column(validation) == first


def test_adding_a_step_leaves_the_draws_alone():
    source, task = fm.read(CORPUS).shuffle(), f"bert('{BERT}') | batch(8)"
    with_more = source.map(lambda record, rng: {**record, "x": rng.random()})
    assert digest(source.then(task)) == digest(with_more.then(task))


def test_masks_change_with_the_seed_and_the_epoch():
    pipe = fm.read(CORPUS).masked_lm(BERT).batch(8)
    loader = pipe.load()
    assert len({digest(loader), digest(loader), digest(pipe.load(seed=1))}) == 3


@pytest.fixture
def state(shards):
    loader = fm.read(shards).shuffle().masked_lm(BERT, 16).batch(4).load()
    next(loader)
    return loader.state_dict()


def resume(
    state,
    folder,
    steps=f"shuffle | masked_lm('{BERT}', length=16) | batch(4)",
    strict=True,
    **options,
):
    loader = fm.read(folder).then(steps).load(**options)
    loader.load_state_dict(state, strict=strict)
    return loader


def test_moving_the_folder_is_no_mismatch(shards, state):
    expected = digest(resume(state, shards))
    assert digest(resume(state, shutil.move(shards, shards.with_name("moved")))) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: write_jsonl(d / "d.jsonl", [{"text": "x"}]), "`d.jsonl` is new"),
        (lambda d: os.remove(d / "b.jsonl"), "there were 3 files, and there are 2"),
        (lambda d: os.truncate(d / "c.jsonl", 100), r"`c.jsonl` had \d+ bytes, and has 100"),
        (lambda d: os.rename(d / "c.jsonl", d / "e.jsonl"), "their names differ"),
        (
            lambda d: (d / "b.jsonl").write_text((d / "b.jsonl").read_text().replace("two", "six")),
            "the records at the state's cursor differ",
        ),
    ],
)
def test_changed_files_are_named(shards, state, change, message):
    change(shards)
    with pytest.raises(fm.StateError, match=message):
        resume(state, shards)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "the seed has changed: it was 0, and is 1"),
        ({"steps": f"shuffle | masked_lm('{BERT}', 16) | batch(5)"}, r"it was `batch\(size=4\)`"),
        (
            {"steps": f"shuffle | masked_lm('{ROBERTA}', 16) | batch(4)"},
            "the tokenizer has changed",
        ),
        (
            {"steps": f"masked_lm('{BERT}', 16) | batch(4)", "strict": False},
            "the steps have changed",
        ),
    ],
)
def test_a_changed_pipeline_is_named(shards, state, options, message):
    with pytest.raises(fm.StateError, match=message):
        resume(state, shards, **options)


def test_without_strict_the_batch_size_may_change(shards):
    pipe = fm.read(shards).shuffle()
    loader, wider = pipe.batch(4).load(), pipe.batch(7).load()
    before = column(take(loader, 3))
    wider.load_state_dict(loader.state_dict(), strict=False)
    assert before + column(wider) == column(pipe)


def test_rescaling_needs_every_ranks_state(shards):
    pipe = fm.read(shards).repeat().batch(2)
    state = pipe.load(rank=0, world_size=2).state_dict()
    for rank, world_size in [(1, 2), (0, 1), (0, 3)]:
        with pytest.raises(fm.StateError, match="the state that rank 1 of 2 ranks saved"):
            pipe.load(rank=rank, world_size=world_size).load_state_dict(state)


def test_a_damaged_state_is_an_error_or_harmless_and_never_a_crash(shards, state, capfd):
    def variants(value):
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                for variant in variants(value[key]):
                    copy = value.copy()
                    copy[key] = variant
                    yield copy
        yield from [None, -1, 0, 7, 2**64 - 1, "x", [], {}]

    loader, refused = resume(state, shards), 0
    for variant in variants(state):
        try:
            loader.load_state_dict(variant)
            take(loader, 3)
        except fm.StateError:
            refused += 1
    assert refused > 200
    assert "panicked" not in capfd.readouterr().err
    with pytest.raises(fm.StateError, match="upgrade"):
        loader.load_state_dict({**state, "version": 99})


@pytest.mark.parametrize(("first", "second"), [(2, 3), (4, 8), (1, 3)])
def test_a_rescale_under_drop_keeps_the_rest_of_the_epoch(first, second):
    pipe = fm.from_records({"id": n} for n in range(1000)).shuffle().batch(4, "drop")
    ids, states = [], None
    for world_size, steps in [(first, 1), (second, 2), (second, None)]:
        ranks = [pipe.load(rank=rank, world_size=world_size) for rank in range(world_size)]
        for rank in ranks if states else []:
            rank.load_state_dict(states)
        shares = [column(itertools.islice(rank, steps)) for rank in ranks]
        assert len({len(share) for share in shares}) == 1
        ids += itertools.chain(*shares)
        states = [rank.state_dict() for rank in ranks]
    assert len(ids) == len(set(ids)) >= 1000 - 4 * (first + second)
    assert len({n for rank in ranks for n in column(rank)}) >= 1000 - 4 * second


def test_a_rescale_keeps_the_ranks_in_step_to_the_end_of_a_take():
    pipe = fm.from_records({"id": n} for n in range(100)).repeat().batch(2).take(120)
    ranks = [pipe.load(rank=rank, world_size=4) for rank in range(4)]
    states = [take(rank, 1) and rank.state_dict() for rank in ranks]
    for rank in range(3):
        loader = pipe.load(rank=rank, world_size=3)
        loader.load_state_dict(states)
        assert len(list(loader)) == 116 // 3


def test_a_state_from_before_the_first_batch_resumes_with_python_steps(shards):
    pipe = fm.read(shards).map(dict).batch(5, "pad")
    loader = pipe.load(lanes=2)
    loader.load_state_dict(loader.state_dict())
    assert digest(loader) == digest(pipe.load(lanes=2))


@pytest.mark.parametrize("steps", ["repeat({}) | batch(5)", "repeat | batch(5) | take({}0)"])
def test_without_strict_a_finished_run_can_be_made_longer(shards, steps):
    short, long = (fm.read(shards).shuffle().then(steps.format(n)) for n in (2, 3))
    loader, longer = short.load(), long.load()
    before = column(loader)
    longer.load_state_dict(loader.state_dict(), strict=False)
    assert before + column(longer) == column(long)


def test_even_without_strict_the_records_may_not_change(shards):
    state = fm.read(shards).take(20).load().state_dict()
    with pytest.raises(fm.StateError, match=r"it was `take\(n=20\)`"):
        fm.read(shards).take(30).load().load_state_dict(state, strict=False)
