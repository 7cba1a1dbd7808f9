"""What each rank of tests/test_torchrun.py runs: `ranks.py FOLDER first|resume`."""

import itertools
import json
import os
import signal
import sys
import warnings
from pathlib import Path

import feedmill as fm

SAVED_AT, KILLED_AT, STEPS = 5, 8, 24
ENDINGS = {"endless": "repeat | batch(4)", "drop": "batch(4, 'drop')", "pad": "batch(4, 'pad')"}


def pipeline(folder, ending):
    """Uneven lanes, since only some files lose records to the filter."""
    source = fm.read(Path(folder) / "*.jsonl*").where("good", "==", True).shuffle(buffer=40)
    return source.keep("id").then(ENDINGS.get(ending, ending))


def ids(batch):
    return batch["id"][batch.get("_mask", slice(None))].tolist()


def trace(loader):
    """Two loops' batches and states."""
    loops = [[(ids(batch), loader.state_dict()) for batch in loader] for _ in range(2)]
    return loops, loader.state_dict()


def agreement(folder):
    """Runs on four ranks, and compares each loader that talks with one that counts."""
    rank = dist.get_rank()
    halves = [dist.new_group([0, 2]), dist.new_group([1, 3])]
    tiny = fm.from_records({"id": n} for n in range(3))
    pipes = [pipeline(folder, "drop"), pipeline(folder, "pad"), tiny.batch(2, "pad")]
    pipes += [
        tiny.batch(2, "drop"),
        fm.mix(tiny, fm.read(folder / "a.jsonl").keep("id")).batch(1, "pad"),
    ]
    for pipe, lanes in itertools.product(pipes, [4, 8]):
        counted = trace(pipe.load(rank=rank, world_size=4, lanes=lanes))
        assert trace(pipe.load(lanes=lanes)) == counted
        steps = counted[0][0]
        for done in range(len(steps))[-2:]:
            rests = []
            for resumed in [pipe.load(), pipe.load(rank=rank, world_size=4)]:
                resumed.load_state_dict(steps[done][1])
                rests.append([(ids(batch), resumed.state_dict()) for batch in resumed])
            assert rests[0] == rests[1]
            assert [batch for batch, _ in rests[0]] == [batch for batch, _ in steps[done + 1 :]]
    half = pipes[1].load(group=halves[rank % 2], restart=True)
    assert trace(half) == trace(pipes[1].load(rank=rank // 2, world_size=2, restart=True))

    # Nothing is counted before the first batch, which would meet every record.
    seen = []
    long = fm.from_records({"id": n} for n in range(80_000)).map(lambda r: seen.append(0) or r)
    next(long.batch(4, "drop").load(threads=1))
    assert len(seen) < 10_000

    try:
        next(pipes[0].load(seed=rank))
        raise AssertionError("ranks with different seeds went on")
    except fm.RecipeError as error:
        assert "different pipelines, files, seeds" in str(error)

    # Rank 0 is signalled while it waits for the others' votes.
    loader, saved = pipes[0].load(), []
    next(loader)
    before = loader.state_dict()
    if rank == 0:
        signal.signal(signal.SIGALRM, lambda *_: saved.append(loader.state_dict()))
        signal.setitimer(signal.ITIMER_REAL, 0.2)
    else:
        time.sleep(0.6)
    next(loader)
    while rank == 0 and not saved:
        time.sleep(0.01)
    assert rank > 0 or saved[0] in [before, loader.state_dict()]


def train(folder, first):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
    loaders = {name: pipeline(folder, name).load(framework="torch") for name in ENDINGS}
    state = {name: AllRanks(loader) for name, loader in loaders.items()} | {"model": model}
    if not first:
        dcp.load(state, checkpoint_id=folder / "checkpoint")
    seen = {name: [] for name in ENDINGS}

    def steps(name, n):
        for batch in itertools.islice(loaders[name], n):
            # The ranks meet in each backward pass, so one that ended early would hang the rest.
            model(batch["id"].float()[:, None]).sum().backward()
            seen[name].append(ids(batch))

    for name in ENDINGS:
        steps(name, SAVED_AT if first else STEPS if name == "endless" else None)
    if first:
        dcp.save(state, checkpoint_id=folder / "checkpoint")
        for name in ENDINGS:
            steps(name, KILLED_AT - SAVED_AT)
    else:
        seen["states"] = json.loads(state["endless"].state_dict()["states"])
    (folder / f"{dist.get_rank()}-of-{dist.get_world_size()}.log").write_text(json.dumps(seen))
    dist.barrier()
    if first:
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    import time

    import torch
    import torch.distributed as dist
    import torch.distributed.checkpoint as dcp

    from feedmill.torch import AllRanks

    warnings.simplefilter("ignore", fm.FeedmillWarning)
    folder, first = Path(sys.argv[1]), sys.argv[2] == "first"
    dist.init_process_group("gloo")
    if first:
        agreement(folder)
    train(folder, first)
    dist.destroy_process_group()
