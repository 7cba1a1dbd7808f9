"""Torch's and JAX's arrays, and loaders inside a `DataLoader`."""

import pickle
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

import feedmill as fm
from feedmill._ray import publish
from helpers import column, python

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

JAX = "import runpy; runpy.run_module('jobs.with_jax')"


def test_importing_feedmill_imports_no_framework():
    code = "import sys, feedmill; list(feedmill.from_records([{'a': 1}])); print(*sys.modules)"
    heavy = {"torch", "jax", "ray", "transformers", "accelerate", "lightning"}
    assert not heavy & set(python(code).stdout.split())


def test_arrays_become_tensors_wherever_they_are():
    def record(n):
        pair, label = (np.full(2, n), np.zeros(1)), np.int32(n)
        return {"pair": pair, "in": {"labels": label}, "text": f"t{n}"}

    pipe = fm.from_records(map(record, range(2))).batch(2)
    [batch] = pipe.map(lambda b: {**b, "ragged": [np.ones(1), np.ones(2)]}).load(framework="torch")
    assert batch["pair"][0].tolist() == [[0, 0], [1, 1]] and isinstance(batch["pair"], tuple)
    assert batch["in"]["labels"].dtype == torch.int64 and batch["text"] == ["t0", "t1"]
    assert all(map(torch.is_tensor, [*batch["pair"], *batch["ragged"]]))
    assert next(pipe.load(framework="torch", device="meta"))["pair"][1].is_meta


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"framework": "torch", "device": "gpu"}, "no device of torch's"),
        ({"device": "cpu"}, "`device` needs"),
        ({"framework": "tf"}, '"numpy", "torch" or "jax"'),
        ({"workers": 4}, "`threads` sets the number"),
    ],
)
def test_a_wrong_option_says_what_is_right(shards, options, message):
    with pytest.raises(fm.RecipeError, match=message):
        fm.read(shards).load(**options)


def test_a_pipeline_that_ray_cannot_send_keeps_its_secrets():
    def put(value):
        raise TypeError(f"Could not serialize the put value {value!r}") from TypeError("a lock")

    with pytest.raises(fm.RecipeError, match=r"cannot be sent.*: a lock") as caught:
        publish(SimpleNamespace(put=put), fm.read("http://127.0.0.1/a.jsonl?sig=hush"))
    assert "hush" not in str(caught.value) and caught.value.__context__ is None


def test_a_pickled_loader_goes_on_from_the_same_place(shards):
    loader = fm.read(shards).shuffle().batch(4).load(seed=2, lanes=2)
    next(loader)
    loop = iter(loader)
    copies = [column(pickle.loads(pickle.dumps(each))) for each in (loader, loop)]
    assert copies == 2 * [column(loop)]
    assert list(pickle.loads(pickle.dumps(loop))) == []


@pytest.mark.parametrize(
    ("lanes", "options"),
    [
        (1, {"num_workers": 2}),
        (4, {"num_workers": 3}),
        (2, {"num_workers": 2, "persistent_workers": True}),
        (2, {"num_workers": 2, "multiprocessing_context": "spawn"}),
    ],
)
def test_a_dataloaders_workers_give_the_loaders_own_batches(shards, lanes, options):
    pipe = fm.read(shards).shuffle().map(dict).keep("id").batch(3, "pad")
    plain = pipe.load(lanes=lanes)
    loader = pipe.load(lanes=lanes, framework="torch")
    batches = DataLoader(loader, batch_size=None, timeout=200, **options)
    for _ in range(1 if "multiprocessing_context" in options else 3):
        assert column(batches) == column(plain)


class Made(IterableDataset):
    """Makes its loader in the worker, with the options that a function of the worker gives."""

    def __init__(self, pipe, options):
        self.pipe, self.options = pipe, options

    def __iter__(self):
        yield from self.pipe.load(**self.options(torch.utils.data.get_worker_info()))


@pytest.mark.parametrize(
    "options",
    [
        lambda _: {},
        lambda _: {"lanes": 2},
        lambda worker: {"rank": worker.id, "world_size": worker.num_workers},
    ],
)
def test_a_loader_made_in_each_worker_gives_no_duplicates(shards, options):
    batches = DataLoader(Made(fm.read(shards), options), batch_size=4, num_workers=2, timeout=200)
    assert sorted(column(batches)) == list(range(50))


def test_workers_forked_from_a_running_loader_give_the_rest(shards):
    pipe = fm.read(shards).shuffle().repeat(20).map(dict).keep("id").batch(5)
    loader, plain = pipe.load(lanes=2), pipe.load(lanes=2)
    loader.advance(2), plain.advance(2)
    assert column(DataLoader(loader, batch_size=None, num_workers=2, timeout=200)) == column(plain)


def test_jax_and_its_example():
    result = python(JAX, check=False, timeout=300)
    assert result.returncode == 0, result.stderr
    losses = [float(line.split()[-1]) for line in result.stdout.splitlines()]
    assert len(losses) == 3 and losses[-1] < np.log(50257) - 0.1


def test_jax_on_two_processes_makes_global_arrays():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(python, JAX, port, n, check=False, timeout=300) for n in range(2)]
    for run in runs:
        assert run.result().returncode == 0, run.result().stderr
