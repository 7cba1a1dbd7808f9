"""What each rank runs in a job where Gloo cannot work: `without_gloo.py fake`.

Torch's fake backend stands in for NCCL. `scripts/old-torch` also passes "gloo", which works.
"""

import datetime
import json
import os
import sys
import time
import warnings

import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg
from ranks import ids, trace

import feedmill as fm
from feedmill import _peers
from feedmill.torch import AllRanks

warnings.simplefilter("ignore", fm.FeedmillWarning)
backend = sys.argv[1]
if backend != "gloo":
    os.environ["GLOO_SOCKET_IFNAME"] = "none"
store, rank, size = next(dist.rendezvous("env://", timeout=datetime.timedelta(seconds=200)))
dist.init_process_group(backend, store=store, rank=rank, world_size=size)

uneven = fm.from_records({"id": n} for n in range(100)).where("id", "<", 80)
for ending in ["drop", "pad"]:
    pipe = uneven.batch(4, ending)
    assert trace(pipe.load()) == trace(pipe.load(rank=rank, world_size=size))
assert backend == "gloo" or store.num_keys() < 40, "the votes have left their keys behind"

pipe = uneven.shuffle().repeat().batch(4).map(lambda batch: batch | {"x": torch.rand(2)})
loader, resumed = (pipe.load(framework="torch", processes=1) for _ in range(2))
next(loader)
checkpoint = AllRanks(loader).state_dict()
assert json.loads(checkpoint["states"])[rank] == loader.state_dict()
AllRanks(resumed).load_state_dict(checkpoint)
wanted, found = next(loader), next(resumed)
assert ids(found) == ids(wanted) and torch.equal(found["x"], wanted["x"])

_peers._PIECE_BYTES = 16
assert _peers.gather(f"é\n{rank}") == [f"é\n{other}" for other in range(size)]

# A rank that waits in vain gives up after the job's own timeout.
group = dist.new_group()
store.set_timeout(datetime.timedelta(seconds=1))
if rank == 0:
    started = time.monotonic()
    try:
        _peers.gather("", group)
        raise AssertionError("a lone rank has gathered")
    except RuntimeError:
        assert time.monotonic() - started < 60
