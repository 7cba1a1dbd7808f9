"""The Python surface: pipelines as values, functions as steps, and a loader's life."""

import itertools
import os
import pickle
import re
import signal
import threading
import time
import traceback

import numpy as np
import pytest
import torch

import feedmill as fm
from helpers import BERT, CORPUS, GPT2, ROOT, column, digest, python


@fm.op
def shift(record, by=1):
    return {**record, "id": record["id"] + by}


@fm.op("multiple_of", filter=True)
def _is_multiple(record, n):
    return record["id"] % n == 0


def test_a_pipeline_prints_parses_back_and_pickles(shards):
    pipe = (
        fm.read(shards)
        .where("text", "!=", "a\"b'|\n\\é")
        .then("multiple_of(10)")
        .shift(by=5)
        .batch(9)
    )
    assert str(pipe).endswith(
        r"""where("text", "!=", "a\"b'|\n\\é") | multiple_of(10) | shift(by=5) | batch(9)"""
    )
    for copy in [pipe, fm.Pipeline(str(pipe)), pickle.loads(pickle.dumps(pipe))]:
        assert column(copy) == [5, 15, 25, 35, 45]
    records = fm.from_records([{"id": 1}]).map(shift)
    assert list(pickle.loads(pickle.dumps(records))) == [{"id": 2}]
    assert (pipe.count(), fm.read(shards).count()) == (1, 50)


def test_a_recipe_file_reads_from_its_own_folder():
    assert fm.Pipeline(ROOT / "examples" / "bert.mill").take(2).count() == 2


def test_mistakes_in_a_chain_say_what_to_type():
    with pytest.raises(AttributeError, match="did you mean `shuffle`"):
        fm.read("a").shufle()
    with pytest.raises(fm.RecipeError, match="unexpected keyword argument 'size'"):
        fm.Pipeline("shift(size=1)")
    with pytest.raises(fm.RecipeError, match="multiple of the world size"):
        fm.read(CORPUS).load(rank=0, world_size=2, lanes=3)
    with pytest.raises(fm.RecipeError, match="`seed` must be a whole number"):
        fm.read(CORPUS).load(seed=-1)


def test_values_pass_through_python_unchanged():
    array = np.arange(6, dtype=np.uint8).reshape(2, 3).T
    record = {"b": b"\0", "f": 0.5, "n": None, "l": ["a", [True]], "r": {"x": 1}, "a": array}
    [back] = fm.from_records([record]).map(dict)
    assert (back.pop("a") == record.pop("a")).all()
    assert back == record


def test_a_function_gets_the_records_own_generator(shards):
    pipe = fm.read(shards).map(lambda r, rng: {"id": r["id"], "x": rng.integers(2**60)})

    def draws(pipe, **options):
        return {int(r["id"]): int(r["x"]) for r in pipe.load(**options)}

    assert draws(pipe) == draws(pipe.shuffle(), lanes=3, threads=1) != draws(pipe, seed=1)
    assert len(set(column(pipe.repeat(2), "x"))) == 100


def test_a_function_after_batch_sees_the_batch(shards):
    sums = fm.read(shards).batch(25).map(lambda batch: {"sum": batch["id"].sum()})
    assert column(sums, "sum") == [300, 925]


def test_an_exception_arrives_with_its_traceback_and_the_records_origin(shards):
    def invert(record):
        return {"x": 1 / (record["id"] - 7)}

    pipe = fm.read(shards).map(invert)
    with pytest.raises(
        fm.DataError, match=r"b.jsonl, line 3, in `map\(invert\)`: ZeroDivisionError"
    ) as caught:
        list(pipe)
    assert traceback.extract_tb(caught.value.__cause__.__traceback__)[-1].name == "invert"
    assert pipe.count(errors="skip") == 49
    with pytest.raises(fm.DataError, match="must return the record, not NoneType"):
        list(fm.read(shards).map(lambda record: None))


def test_preprocess_draws_afresh_at_each_call():
    run = fm.preprocess(f"encode('{BERT}') | mask_tokens('{BERT}') | keep('labels')")
    results = {tuple(run({"text": "one two three four five six"})["labels"]) for _ in range(30)}
    assert len(results) > 3


def test_batches_are_writable_and_never_touched_again():
    pipe = fm.read(CORPUS).repeat(20).causal_lm(GPT2, 64).batch(4)
    kept = list(pipe)
    for batch, tensors in zip(pipe, pipe.load(framework="torch"), strict=True):
        assert all(torch.equal(torch.from_numpy(batch[name]), tensors[name]) for name in batch)
        batch["input_ids"][:] = 0
    assert digest(kept) == digest(pipe)


@pytest.mark.parametrize("restart", [False, True])
def test_an_iterator_can_be_sliced_and_stays_exhausted(shards, restart):
    batches = iter(fm.read(shards).batch(10).load(restart=restart))
    assert [len(list(itertools.islice(batches, 2))) for _ in range(5)] == [2, 2, 1, 0, 0]


def test_stats_count_what_was_handed_over():
    loader = fm.read(CORPUS).bert(BERT).batch(8).load()
    masks = [next(loader)["attention_mask"] for _ in range(3)]
    stats = loader.stats()
    assert (stats["batches"], stats["rows"], stats["records"]) == (3, 24, 40)
    assert (stats["tokens"], stats["padding"]) == (np.sum(masks), 24 * 128 - np.sum(masks))
    assert stats["seconds_waited"] > 0


@pytest.mark.parametrize(
    "names", [("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")]
)
def test_the_launchers_rank_is_used(shards, monkeypatch, names):
    monkeypatch.setenv(names[0], "1")
    monkeypatch.setenv(names[1], "2")
    assert column(fm.read(shards)) == column(fm.read(shards).load(rank=1, world_size=2))
    assert column(fm.read(shards)) == list(range(26, 50))


def test_prefetch_is_bounded():
    calls = []
    loader = (
        fm.from_records([{"id": 0}] * 100)
        .repeat()
        .map(lambda r: calls.append(1) or r)
        .load(threads=2)
    )
    next(loader)
    time.sleep(0.5)
    assert len(calls) < 2000


def test_a_signal_handler_can_save_the_state_and_ctrl_c_ends_a_wait():
    def handler(*_):
        states.append(loader.state_dict())
        raise KeyboardInterrupt

    states, previous = [], signal.signal(signal.SIGALRM, handler)
    records, gate = fm.from_records({"id": n} for n in range(10)), threading.Event()
    loader = records.filter(lambda r: r["id"] < 9 or gate.wait(60)).batch(10).load()
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        next(loader)
    gate.set()
    signal.signal(signal.SIGALRM, previous)
    assert states[0]["cursors"][0]["batches"] == 0
    assert column(loader) == list(range(10))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_goes_on_where_its_parent_stood(shards):
    code = """
import os, sys, feedmill as fm, helpers
loader = fm.read(sys.argv[1]).shuffle().repeat(50).keep("id").batch(4).load()
next(loader)
if child := os.fork():
    os.waitpid(child, 0)
print(helpers.digest(loader), flush=True)
"""
    child, parent = python(code, shards).stdout.split()
    assert child == parent


def ops_page_examples():
    return re.findall(r"^Example: `(.*)`$", (ROOT / "docs" / "ops.md").read_text(), re.MULTILINE)


@pytest.mark.parametrize("example", ops_page_examples())
def test_each_ops_example_runs(example, monkeypatch, assets):
    monkeypatch.chdir(ROOT / "examples")
    source = fm.Pipeline() if example.startswith(("read", "mix", "stages")) else fm.read(CORPUS)
    pipe = source.then(example)
    assert (pipe.take(200) if example.startswith("stages") else pipe).count() > 0
