"""Which of the processes that share the data this one is."""

import gc
import os
import re
import sys
from typing import Any

from ._errors import RecipeError
from ._launchers import from_launcher

# Each is a module, and a global of it that is empty until the framework knows its ranks.
_TORCH_INDICATOR = ("torch.distributed.distributed_c10d", "_pg_map")
_JAX_INDICATOR = ("jax._src.xla_bridge", "_backends")

# The names of a mesh's dimensions along which ranks work on the same batch.
_MODEL_PARALLEL = re.compile(r"[tcspm]p(?![a-z])|tensor|context|seq|pipe|model", re.IGNORECASE)


def torch_distributed() -> Any:
    """`torch.distributed`, if it is up. It is not in a program that has not imported torch."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def from_torch(group: Any) -> tuple[int, int] | None:
    """This process's place in `group`, by default that of all, if `torch.distributed` is up."""
    if distributed := torch_distributed():
        if (rank := distributed.get_rank(group)) < 0:
            raise RecipeError("this process is not in `group`")
        return rank, distributed.get_world_size(group)
    if group is not None:
        raise RecipeError("`group` is given, but `torch.distributed` is not initialized")
    return None


def _jax_is_up() -> bool:
    """Whether JAX has a backend. Asking for its ranks would start one, which takes the devices."""
    module, name = _JAX_INDICATOR
    return "jax" in sys.modules and bool(getattr(sys.modules.get(module), name, True))


def _from_jax(device: Any, start: bool = False) -> tuple[int, int] | None:
    jax = sys.modules.get("jax")
    if not jax:
        return None
    # The hosts of a TPU pod know each other without `jax.distributed.initialize`.
    in_pod = (start or _jax_is_up()) and jax.process_count() > 1
    if not in_pod and not jax.distributed.is_initialized():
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


def find_rank(
    rank: int | None = None,
    world_size: int | None = None,
    group: Any = None,
    device: Any = None,
    framework: str = "numpy",
) -> tuple[int, int]:
    """The rank and world size: as given, else the group's, the framework's or the launcher's."""
    if rank is not None and world_size is not None:
        return rank, world_size
    if world_size == 1:
        return 0, 1
    found = from_torch(group) or _from_jax(device) or from_launcher()
    found = found or _from_jax(device, start=framework == "jax")
    if found is None and world_size is not None:
        raise RecipeError("`world_size` is given without `rank`, and no launcher has set one")
    found = found or (0, 1)
    return (found[0] if rank is None else rank, found[1] if world_size is None else world_size)


def local_ranks() -> int:
    """How many of torch's ranks share this machine, as far as that shows without asking them."""
    if not (distributed := torch_distributed()):
        return 1
    ranks: int = distributed.get_world_size()
    if os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1"):
        return ranks
    gpus: int = sys.modules["torch"].cuda.device_count()
    return min(ranks, max(gpus, 1))


def _refuse_model_parallelism() -> None:
    """Raises if a `DeviceMesh` shows that some of torch's ranks need the same batches."""
    if not (module := sys.modules.get("torch.distributed.device_mesh")):
        return
    # Torch keeps no list of its meshes, but each instance refers to its class.
    for mesh in gc.get_referrers(module.DeviceMesh):
        names = mesh.mesh_dim_names if type(mesh) is module.DeviceMesh else None
        for index, name in enumerate(names or ()):
            if _MODEL_PARALLEL.match(name) and mesh.size(index) > 1:
                raise RecipeError(
                    f"the ranks along the mesh dimension {name!r} need the same batches, but this "
                    "loader gives each rank its own\nhelp: pass the data-parallel group, as in "
                    '`load(group=mesh["dp"].get_group())`, or `world_size=1` if there is none'
                )


class FoundRank:
    """A place that `load` has found by itself, and that frameworks which come up later must share.

    The native loader calls `check` before a batch if one of the `indicators` is set.
    """

    def __init__(self, place: tuple[int, int], device: Any) -> None:
        self._place, self._device = place, device
        self.indicators = [_TORCH_INDICATOR, _JAX_INDICATOR]

    def check(self) -> None:
        """Raises if the job's ranks are by now others than the loader's."""
        if not self.indicators:
            return
        found = from_torch(None) or _from_jax(self._device)
        if found is None and _JAX_INDICATOR in self.indicators and _jax_is_up():
            self.indicators.remove(_JAX_INDICATOR)
        if found is None:
            return
        if found != self._place:
            raise self._outdated(found)
        if found[1] > 1 and torch_distributed():
            _refuse_model_parallelism()
        self.indicators.clear()

    def check_with_launcher(self) -> None:
        """Also looks at the environment, which a program that starts its own ranks fills in."""
        self.check()
        # A launcher's own variables were there at `load`. Only torch's are set by a program.
        is_alone = self.indicators and self._place == (0, 1)
        if is_alone and "RANK" in os.environ and (found := from_launcher()) and found[1] > 1:
            raise self._outdated(found)

    def _outdated(self, found: tuple[int, int]) -> RecipeError:
        return RecipeError(
            "this loader was made before the ranks were set up, or by another rank: it reads as "
            f"rank {self._place[0]} of {self._place[1]}, and this is rank {found[0]} of {found[1]}"
            "\nhelp: call `load` after the ranks are set up, or pass it `world_size=1` to read all "
            "of the data here"
        )
