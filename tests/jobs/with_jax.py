"""JAX's checks, in processes of their own: `with_jax.py`, or `with_jax.py PORT PROCESS` twice."""

import runpy
import sys
import time

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import feedmill as fm
from helpers import CORPUS, GPT2, ROOT

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
RECORDS = [{"id": n, "row": [n] * 4, "text": str(n), "in": {"x": 0.5}} for n in range(40)]


def arrays_are_not_copied():
    from feedmill._frameworks import converter

    for batch in fm.read(CORPUS).causal_lm(GPT2, 128, dtype="int32").batch(8, "drop"):
        for name, array in converter("jax", None).send(batch).items():
            assert array.unsafe_buffer_pointer() == batch[name].ctypes.data


def a_batch_sent_early_is_not_yet_handed_over():
    mesh = Mesh(np.array(jax.devices()).reshape(2, 1), ("data", "model"))
    sharding = NamedSharding(mesh, PartitionSpec("data", "model"))
    pipe = fm.from_records(RECORDS).shuffle().batch(4, "pad")
    plain, sent = pipe.load(lanes=3), pipe.load(lanes=3, framework="jax", device=sharding)
    start, early = plain.state_dict(), 0
    for step in range(30):
        if step in (3, 14):
            plain.advance(2), sent.advance(2)
        if step == 6:
            plain.load_state_dict(start), sent.load_state_dict(start)
        expected, batch = next(iter(plain), None), next(iter(sent), None)
        if expected is None:
            assert batch is None
            continue
        early += sent._source._early.result() is not None
        assert batch["row"].sharding == sharding and len(batch["id"].addressable_shards) == 2
        assert batch["text"] == list(expected["text"]) and isinstance(batch["in"]["x"], jax.Array)
        assert all(np.array_equal(batch[name], expected[name]) for name in ["id", "row", "_mask"])
        assert (sent.state_dict(), sent.origins()) == (plain.state_dict(), plain.origins())
        assert sent.stats()["batches"] == plain.stats()["batches"]
    assert early > 15


def a_number_that_jax_would_cut_is_an_error_in_its_turn():
    pipe = fm.from_records({"id": n} for n in [1, 2**40]).batch(1)
    loader = pipe.load(framework="jax", device=jax.devices()[1])
    assert next(loader)["id"].devices() == {jax.devices()[1]}
    time.sleep(0.1)
    with pytest.raises(fm.DataError, match="`id` holds 1099511627776"):
        next(loader)


def two_processes(port, process):
    address = f"127.0.0.1:{port}"
    # No collective is needed, and gloo would listen on the address of the host's name.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.distributed.initialize(
        address, 2, process, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    pipe = fm.from_records(RECORDS).keep("id").repeat().batch(4)
    assert (pipe.load().rank, pipe.load().world_size) == (process, 2)
    mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("across", "within"))
    for axis, rank, world_size in [("across", process, 2), ("within", 0, 1)]:
        loader = pipe.load(framework="jax", device=NamedSharding(mesh, PartitionSpec(axis)))
        ids, own = next(loader)["id"], next(pipe.load(rank=rank, world_size=world_size))["id"]
        assert (loader.rank, loader.world_size, len(ids)) == (rank, world_size, 4 * world_size)
        assert {int(n) for part in ids.addressable_shards for n in np.asarray(part.data)} == {*own}


if sys.argv[1:]:
    two_processes(*map(int, sys.argv[1:]))
else:
    arrays_are_not_copied()
    a_batch_sent_early_is_not_yet_handed_over()
    a_number_that_jax_would_cut_is_an_error_in_its_turn()
    runpy.run_path(str(ROOT / "examples" / "train_jax.py"))
