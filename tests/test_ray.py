"""Lanes on a Ray cluster of two nodes, held to the same lanes in this process."""

import itertools
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import feedmill as fm
from helpers import CORPUS, GPT2, column, write

pytestmark = pytest.mark.usefixtures("ray_cluster")


def view(loader, batch):
    """All that a user can see after a batch."""
    stats = {name: n for name, n in loader.stats().items() if name != "seconds_waited"}
    fields = {name: (array.dtype, array.tolist()) for name, array in batch.items()}
    return fields, loader.state_dict(), loader.origins(), stats


def steps(loader, n=None):
    return [view(loader, batch) for batch in itertools.islice(loader, n)]


def whereabouts(record):
    import ray

    return {**record, "pid": os.getpid(), "node": ray.get_runtime_context().get_node_id()}


def is_running(pid):
    """Ray may take minutes to collect a process that has ended."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_batches_states_origins_and_counts_are_the_local_ones():
    corpus = fm.read(CORPUS).shuffle().map(lambda r, rng: {"text": r["text"][rng.integers(9) :]})
    pipe = corpus.causal_lm(GPT2, 32).batch(4, "pad")
    local, remote = (pipe.load(seed=5, lanes=2, workers=workers) for workers in [None, "ray"])
    assert steps(remote, 3) == steps(local, 3)
    state = local.state_dict()
    local.advance(4), remote.advance(4)
    for _ in range(2):
        assert steps(remote) == steps(local) != []
    local.load_state_dict(state), remote.load_state_dict(state)
    assert steps(remote) == steps(local) != []
    assert next(iter(remote))["input_ids"].flags.writeable


def test_each_actor_runs_python_steps_in_processes_of_its_own():
    pipe = fm.from_records([{}] * 9).map(lambda _: {"id": np.random.randint(10**9)})
    local, remote = (pipe.load(processes=2, workers=workers) for workers in [None, "ray"])
    assert column(remote) == column(local)


def test_a_rank_of_a_mixture_resumes_from_another_world_size(shards, monkeypatch):
    monkeypatch.chdir(shards)
    pipe = fm.mix(fm.read("a.jsonl").repeat(), fm.read("b.jsonl").shuffle().repeat()).batch(3)
    old = pipe.load()
    old.advance(7)
    local, remote = (pipe.load(rank=1, world_size=2, workers=workers) for workers in [None, "ray"])
    local.load_state_dict(old.state_dict()), remote.load_state_dict(old.state_dict())
    assert steps(remote, 30) == steps(local, 30)


def test_a_killed_workers_lane_goes_on_elsewhere_and_dropping_the_loader_ends_all(caplog):
    records = fm.from_records({"id": n, "wide": np.zeros(1 << 14)} for n in range(50))
    pipe = records.shuffle().repeat().map(whereabouts).batch(8)
    local, remote = pipe.load(lanes=2), pipe.load(lanes=2, workers="ray")
    pids, nodes = set(), set()
    for step in range(160):
        batch = next(remote)
        assert column([batch]) == column([next(local)])
        assert remote.state_dict() == local.state_dict()
        pids.update(column([batch], "pid")), nodes.update(batch["node"])
        if step == 5:
            assert len(nodes) == len(pids) == 2 and os.getpid() not in pids
            # The actor is one that this loader started.
            os.kill(int(batch["pid"][0]), signal.SIGKILL)
    assert len(pids) == 3 and "a Ray worker is lost" in caplog.text
    del remote
    deadline = time.monotonic() + 60
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_bad_record_is_reported_in_its_place(tmp_path):
    path = write(tmp_path / "a.jsonl", '{"id": 0}\n' * 3000 + "{oops\n")
    loader = fm.read(path).batch(1000).load(workers="ray")
    loader.advance(3)
    with pytest.raises(fm.DataError, match=r"a\.jsonl, line 3001") as caught:
        next(loader)
    assert (caught.value.path, caught.value.line) == (str(path), 3001)


def test_a_worker_that_sees_other_files_is_an_error(shards):
    loader = fm.read(shards).load(workers="ray")
    (shards / "a.jsonl").unlink()
    with pytest.raises(fm.DataError, match=r"a worker sees other data.*3 files"):
        next(loader)


def test_a_step_that_cannot_be_sent_is_an_error_at_once(shards):
    lock = threading.Lock()
    with pytest.raises(fm.RecipeError, match="cannot be sent"):
        fm.read(shards).map(lambda record: lock and record).load(workers="ray")
