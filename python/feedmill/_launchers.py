"""The rank and world size that a launcher leaves in the environment."""

import os
from pathlib import Path

from ._errors import RecipeError

_SLURM = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
# Those of MPICH and Intel MPI. Under `--mpi=pmi2`, srun sets them too.
_PMI = ("PMI_RANK", "PMI_SIZE")
# A launcher comes before those that it may itself be started by.
_VARIABLES = [
    ("RANK", "WORLD_SIZE"),
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    _PMI,
    _SLURM,
]
_RANKS_WITHOUT_SIZE = ["PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "PMI_RANK", "PMI_ID"]
_SHELLS = {"bash", "sh", "dash", "zsh", "fish", "ksh", "csh", "tcsh"}
_SAY_WHO = "pass `rank=` and `world_size=` to `load`, or `world_size=1` to read all of the data"


def _place(names: tuple[str, str]) -> tuple[int, int] | None:
    rank, world_size = (os.environ.get(name, "") for name in names)
    return (int(rank), int(world_size)) if rank.isdigit() and world_size.isdigit() else None


def _command(pid: str) -> list[str]:
    """The command line of a process, or nothing if it cannot be seen."""
    try:
        return os.fsdecode(Path("/proc", pid, "cmdline").read_bytes()).split("\0")[:-1]
    except OSError:
        return []


def _typed_into_srun_shell() -> bool:
    """Whether srun's first task is an interactive shell, whose programs no other task runs."""
    name = os.environ.get("SLURM_JOB_NAME")
    if "SLURM_PTY_PORT" not in os.environ and name not in {"interactive", *_SHELLS}:
        return False
    # An srun that is typed into such a shell inherits both signs, so its task's command decides.
    task = os.environ.get("SLURM_TASK_PID")
    if task is None or task == str(os.getpid()):
        return task is None
    program, *arguments = _command(task) or [""]
    if Path(program).name.lstrip("-") in _SHELLS:
        return all(argument.startswith("-") for argument in arguments)
    raise RecipeError(
        "this is the first of several tasks in an interactive Slurm job, and nothing shows whether "
        f"the others run this program too\nhelp: {_SAY_WHO}"
    )


def from_launcher() -> tuple[int, int] | None:
    """The rank and world size, if a launcher has started this program."""
    for names in _VARIABLES:
        if not (place := _place(names)):
            continue
        by_hydra = "MPI_LOCALNRANKS" in os.environ
        by_srun = names == _SLURM or (names == _PMI and place == _place(_SLURM) and not by_hydra)
        if by_srun and place[0] == 0 and place[1] > 1 and _typed_into_srun_shell():
            return None
        return place
    for name in _RANKS_WITHOUT_SIZE:
        if (rank := os.environ.get(name, "")).isdigit() and int(rank) > 0:
            raise RecipeError(
                f"`{name}` is {rank}, but the launcher does not say how many ranks there are"
                f"\nhelp: {_SAY_WHO}"
            )
    return None
