"""Which of the processes that share the data this one is, and how they talk."""

import atexit
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from ._errors import RecipeError

# The variables of torchrun, Open MPI and Slurm's srun.
_LAUNCHERS = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]


def _distributed() -> Any:
    """`torch.distributed`, if it is up. It is not in a program that has not imported torch."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def _from_torch(group: Any) -> tuple[int, int] | None:
    if distributed := _distributed():
        if (rank := distributed.get_rank(group)) < 0:
            raise RecipeError("this process is not in `group`")
        return rank, distributed.get_world_size(group)
    if group is not None:
        raise RecipeError("`group` is given, but `torch.distributed` is not initialized")
    return None


def _from_jax(device: Any) -> tuple[int, int] | None:
    jax = sys.modules.get("jax")
    if not jax or not jax.distributed.is_initialized():
        return None
    if not isinstance(device, jax.sharding.NamedSharding) or device.is_fully_addressable:
        return jax.process_index(), jax.process_count()
    # Processes whose devices hold the same rows, as under model parallelism, are one rank.
    by_rows = jax.sharding.NamedSharding(device.mesh, jax.sharding.PartitionSpec(*device.spec[:1]))
    rows: dict[int, set[int]] = {}
    for chip, (held,) in by_rows.devices_indices_map((device.num_devices,)).items():
        rows.setdefault(chip.process_index, set()).add(held.start or 0)
    shares = sorted({tuple(sorted(starts)) for starts in rows.values()})
    return shares.index(tuple(sorted(rows[jax.process_index()]))), len(shares)


def _from_launcher() -> tuple[int, int] | None:
    for names in _LAUNCHERS:
        rank, world_size = (os.environ.get(name, "") for name in names)
        if rank.isdigit() and world_size.isdigit():
            return int(rank), int(world_size)
    return None


def find_rank(
    rank: int | None = None, world_size: int | None = None, group: Any = None, device: Any = None
) -> tuple[int, int]:
    """The rank and world size: as given, else the group's, the framework's or the launcher's."""
    if rank is not None and world_size is not None:
        return rank, world_size
    if world_size == 1:
        return 0, 1
    found = _from_torch(group) or _from_jax(device) or _from_launcher()
    if found is None and world_size is not None:
        raise RecipeError("`world_size` is given without `rank`, and no launcher has set one")
    found = found or (0, 1)
    return (found[0] if rank is None else rank, found[1] if world_size is None else world_size)


_PRIVATE: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
# A thread of gloo's that frees a tensor while Python exits would abort the process.
atexit.register(_PRIVATE.clear)


def _private(group: Any) -> Any:
    """A gloo group of the same ranks as `group`, which all of them must ask for together.

    It is made by hand because `new_group` needs the ranks outside `group` too, and changes the
    names of the groups that the program makes later.
    """
    distributed = _distributed()
    if not distributed:
        raise RecipeError("the ranks' process group has been destroyed")
    group = group or distributed.group.WORLD
    if group not in _PRIVATE:
        store, size = group.get_group_store(), group.size()
        # A store can outlive its group, and then holds the addresses of the last one.
        generation = (store.add("feedmill/joined", 1) - 1) // size
        store = distributed.PrefixStore(f"feedmill/{generation}", store)
        timeout = distributed.constants.default_pg_timeout
        _PRIVATE[group] = distributed.ProcessGroupGloo(store, group.rank(), size, timeout)
    return _PRIVATE[group]


def _largest(group: Any, numbers: list[int]) -> list[int]:
    import torch

    tensor = torch.tensor(numbers, dtype=torch.int64, device="cpu")
    _private(group).allreduce([tensor], torch.distributed.ReduceOp.MAX).wait()
    return tensor.tolist()


def find_peers(group: Any, place: tuple[int, int]) -> Callable[[list[int]], list[int]] | None:
    """The largest of each number over all ranks, if those are the ranks of torch's `group`."""
    distributed = _distributed()
    if not distributed or not distributed.is_gloo_available() or _from_torch(group) != place:
        return None
    return lambda numbers: _largest(group, numbers)


def gather(text: str, group: Any = None) -> list[str]:
    """The `text` of every process in torch's `group`, by default all, which call this together."""
    if not _distributed():
        raise RecipeError("gathering the ranks' states needs `torch.distributed` to be initialized")
    import torch

    data = text.encode()
    [longest] = _largest(group, [len(data)])
    own = torch.frombuffer(bytearray(data.ljust(longest, b"\0")), dtype=torch.uint8)
    gathered = [torch.empty_like(own) for _ in range(_private(group).size())]
    _private(group).allgather([gathered], [own]).wait()
    return [part.numpy().tobytes().rstrip(b"\0").decode() for part in gathered]
