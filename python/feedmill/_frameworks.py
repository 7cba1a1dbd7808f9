"""What depends on the training framework: its arrays, and its idea of ranks."""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ._errors import RecipeError

Batch = dict[str, Any]


# The variables of torchrun, Open MPI and Slurm's srun.
_LAUNCHERS = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]


def _from_launcher() -> tuple[int, int] | None:
    for names in _LAUNCHERS:
        rank, world_size = (os.environ.get(name, "") for name in names)
        if rank.isdigit() and world_size.isdigit():
            return int(rank), int(world_size)
    return None


def find_rank(rank: int | None, world_size: int | None, group: Any) -> tuple[int, int]:
    """The rank and the world size: as given, else the group's, torch's or the launcher's."""
    if rank is not None and world_size is not None:
        return rank, world_size
    if world_size == 1:
        return 0, 1
    # A program that has not imported torch has no process group.
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        found = distributed.get_rank(group), distributed.get_world_size(group)
    elif group is not None:
        raise RecipeError("`group` is given, but `torch.distributed` is not initialized")
    elif launched := _from_launcher():
        found = launched
    elif world_size is not None:
        raise RecipeError("`world_size` is given without `rank`, and no launcher has set one")
    else:
        found = 0, 1
    return (found[0] if rank is None else rank, found[1] if world_size is None else world_size)


def converter(framework: str, device: Any) -> Callable[[Batch], Batch] | None:
    """The function that turns a NumPy batch into the framework's, unless that is NumPy."""
    if framework == "torch":
        return _torch_converter(device)
    if framework != "numpy":
        raise RecipeError(f'`framework` is "numpy" or "torch", not {framework!r}')
    if device is not None:
        raise RecipeError('`device` needs `framework="torch"`')
    return None


def _torch_converter(device: Any) -> Callable[[Batch], Batch]:
    try:
        import torch
    except ImportError as error:
        raise RecipeError('`framework="torch"` needs torch: `pip install torch`') from error

    def convert(batch: Batch) -> Batch:
        for name, value in batch.items():
            if isinstance(value, np.ndarray):
                tensor = torch.from_numpy(value)
                # Torch's losses refuse labels of any other integer type.
                if tensor.dtype is torch.int32 and name.endswith(("labels", "label")):
                    tensor = tensor.long()
                batch[name] = tensor if device is None else tensor.to(device)
            elif isinstance(value, dict):
                convert(value)
        return batch

    return convert
