"""Which rank a process takes itself for, and how many threads it starts."""

import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import pytest

import feedmill as fm
from helpers import python

NUMBERS = fm.from_records({"id": n} for n in range(40))
SRUN = {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 4}
ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def place(monkeypatch):
    def under(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        loader = NUMBERS.load()
        return loader.rank, loader.world_size

    return under


@pytest.mark.parametrize(
    "names",
    [
        ("PMI_RANK", "PMI_SIZE"),
        ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
        ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
        ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ],
)
def test_a_launcher_outranks_the_slurm_step_that_started_it(place, names):
    assert place(**SRUN, **dict(zip(names, (2, 3), strict=True))) == (2, 3)


def test_a_launcher_that_gives_no_world_size_is_an_error(place):
    with pytest.raises(fm.RecipeError, match=r"(?s)`PMIX_RANK` is 3.*`world_size=`"):
        place(PMIX_RANK=3)
    assert NUMBERS.load(rank=3, world_size=4).rank == 3


@pytest.mark.parametrize("sign", [{"SLURM_PTY_PORT": 4000}, {"SLURM_JOB_NAME": "bash"}])
def test_a_program_typed_into_sruns_shell_is_alone(place, sign):
    assert place(**SRUN) == (0, 4)
    assert place(**sign) == place(PMI_RANK=0, PMI_SIZE=4) == (0, 1)
    assert place(MPI_LOCALNRANKS=4) == (0, 4)


@ON_LINUX
def test_an_srun_typed_into_sruns_shell_has_its_ranks(place):
    def with_task(*command):
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as task:
            # Once it has answered, it has its own command line.
            task.stdin.write(b"echo\n")
            task.stdin.flush()
            task.stdout.readline()
            return place(**SRUN, SLURM_PTY_PORT=4000, SLURM_TASK_PID=task.pid)

    assert with_task("sh") == (0, 1)
    assert with_task("sh", "-c", "cat; true") == (0, 4)
    with pytest.raises(fm.RecipeError, match="world_size=1"):
        with_task("cat")
    assert place(SLURM_TASK_PID=os.getpid()) == (0, 4)


@ON_LINUX
@pytest.mark.parametrize(
    "variables",
    [
        {"LOCAL_WORLD_SIZE": "4096"},
        {"OMPI_COMM_WORLD_LOCAL_SIZE": "4096"},
        {"MPI_LOCALNRANKS": "4096"},
        {"SLURM_STEP_TASKS_PER_NODE": "1(x2),4096", "SLURM_NODEID": "2"},
    ],
)
def test_the_ranks_of_a_machine_share_its_cores(variables):
    code = """
import os, time, feedmill as fm
pipe, loaders, counts = fm.from_records([{"id": 0}]), [], []
for threads in [1, 1, None]:
    loaders.append(pipe.load(rank=0, world_size=4096, threads=threads))
    time.sleep(0.05)
    counts.append(len(os.listdir("/proc/self/task")))
print(counts[1] - counts[0], counts[2] - counts[1])
"""
    with_one, by_default = python(code, env=os.environ | variables).stdout.split()
    assert by_default == with_one


def test_a_loader_made_before_the_program_sets_its_rank_is_an_error(monkeypatch):
    loader, alone = NUMBERS.load(), NUMBERS.load(world_size=1)
    copy = pickle.loads(pickle.dumps(loader))
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for each in (loader, copy):
        with pytest.raises(fm.RecipeError, match="before the ranks were set up"):
            iter(each)
    assert len(list(alone)) == 40


def test_the_hosts_of_a_pod_are_ranks_once_jax_is_in_use(monkeypatch):
    backends = {}

    def process_count():
        backends["tpu"] = True
        return 4

    jax = SimpleNamespace(
        Device=int,
        sharding=SimpleNamespace(Sharding=float, NamedSharding=float),
        distributed=SimpleNamespace(is_initialized=lambda: False),
        process_index=lambda: 2,
        process_count=process_count,
    )
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.setitem(sys.modules, "jax._src.xla_bridge", SimpleNamespace(_backends=backends))
    early = iter(NUMBERS.load())
    assert next(early) == {"id": 0} and not backends
    for options in [{"framework": "jax"}, {}]:
        loader = NUMBERS.load(**options)
        assert (loader.rank, loader.world_size) == (2, 4)
    with pytest.raises(fm.RecipeError, match="this is rank 2 of 4"):
        next(early)
