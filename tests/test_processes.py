"""`load(processes=n)`: the same batches as on threads, and workers that fail and end."""

import itertools
import os
import pickle
import random
import re
import signal
import subprocess
import sys
import threading
import time
import traceback

import numpy as np
import psutil
import pytest
import torch

import feedmill as fm
from helpers import CORPUS, GPT2, column, digest, python

NUMBERS = fm.from_records({"id": n} for n in range(40))


def clean(record):
    return record | {"text": re.sub(r"\s+", " ", re.sub(r"[^\w\s]", "", record["text"]))}


def augment(record):
    """Torch's own transform, and a draw from each of the other two generators."""
    dropped = torch.nn.Dropout(0.5)(torch.ones(48))
    return record | {"x": dropped, "y": np.random.rand(), "z": random.random()}


@fm.op
def scaled(record, by):
    return record | {"id": record["id"] * by}


def with_pid(record):
    time.sleep(0.005)
    return record | {"pid": os.getpid()}


def run_of(loader):
    return [(digest([batch]), loader.state_dict(), loader.origins()) for batch in loader]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


CLEANED = (
    fm.read(CORPUS)
    .shuffle()
    .map(clean)
    .filter(lambda record, rng: rng.random() < 0.9)
    .flat_map(lambda record: [record, {"text": record["text"][:50]}])
    .causal_lm(GPT2, 256)
    .batch(4)
    .map(lambda batch, rng: batch | {"noise": rng.random(2)})
)
AUGMENTED = fm.mix(NUMBERS.scaled(2).map(augment), NUMBERS.map(augment)).shuffle().batch(12)


@pytest.mark.parametrize(("pipe", "least"), [(CLEANED, 0), (AUGMENTED, 1)])
def test_any_number_of_processes_and_any_resume_give_the_same_batches(pipe, least):
    run = run_of(pipe.load(processes=least))
    assert len(run) > 4
    for processes in range(1, 4):
        assert run_of(pipe.load(processes=processes, threads=4 - processes)) == run
    for done, processes in zip(range(1, len(run)), itertools.cycle(range(least, 4))):
        resumed = pipe.load(processes=processes)
        resumed.load_state_dict(run[done - 1][1])
        assert run_of(resumed) == run[done:]


def test_global_generators_differ_by_record_epoch_and_seed_and_the_programs_are_untouched():
    pipe, before = NUMBERS.map(augment).repeat(2), (random.getstate(), torch.get_rng_state())
    records = [record for seed in range(2) for record in pipe.load(seed=seed, processes=2)]
    for name in "xyz":
        assert len({np.asarray(record[name]).tobytes() for record in records}) == 160
    assert random.getstate() == before[0] and torch.equal(torch.get_rng_state(), before[1])


def test_a_step_that_imports_what_it_draws_from_repeats(tmp_path):
    (tmp_path / "drawing.py").write_text("import random; random.random()")
    code = f"""
import random, sys, feedmill as fm, helpers
sys.path.append({str(tmp_path)!r})
def step(record):
    import drawing, time
    time.sleep(0.01)
    return {{"id": random.random()}}
pipe = fm.from_records([{{}}] * 12).map(step)
assert helpers.column(pipe.load(processes=1)) == helpers.column(pipe.load(processes=3))
assert fm.from_records([{{}}]).map(lambda r: __import__("drawing") and r).count() == 1
"""
    python(code)


def test_values_of_every_kind_and_size_come_back():
    large = np.arange(3 << 20, dtype=np.float32).reshape(3, -1)
    record = {"b": b"\0", "f": 0.5, "n": None, "l": ["é", [True]], "r": {"x": 1}, "a": large}
    [back] = fm.from_records([record]).map(lambda r: r | {"a": r["a"].T}).load(processes=1)
    assert np.array_equal(back.pop("a"), record.pop("a").T) and back == record


def test_few_records_are_made_ahead_if_a_step_makes_them_large():
    paths = fm.from_records({"id": n} for n in range(3000))
    loader = paths.map(lambda r: {"image": np.zeros(1 << 20, np.uint8)}).batch(2).load(processes=1)
    next(loader)
    assert loader.stats()["records"] < 10


def test_the_work_is_shared_whatever_the_threads_and_dropping_the_loader_ends_the_workers():
    others = set(psutil.Process().children())
    loader = NUMBERS.map(with_pid).repeat(4).load(processes=3, threads=1)
    workers = set(column(loader, "pid"))
    assert len(workers) == 3 and os.getpid() not in workers
    del loader
    assert not any(map(is_running, workers)) and set(psutil.Process().children()) <= others
    plain = NUMBERS.load(processes=3)
    assert set(psutil.Process().children()) <= others and len(list(plain)) == 40


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


@pytest.mark.parametrize(
    ("exception", "arrives"), [(KeyError("k"), KeyError), (Unpicklable(1, 2), RuntimeError)]
)
def test_an_exception_arrives_with_its_traceback_and_origin(shards, exception, arrives):
    def failing(record):
        if record["id"] == 7:
            raise exception
        return record

    pipe, words = fm.read(shards).map(failing), f"{type(exception).__name__}: {exception}"
    loader = pipe.batch(7).load(processes=2)
    assert next(loader)["id"].tolist() == list(range(7))
    with pytest.raises(
        fm.DataError, match=rf"b.jsonl, line 3, in `map\(failing\)`: {words}"
    ) as caught:
        next(loader)
    assert isinstance(caught.value.__cause__, arrives)
    assert "in failing\n    raise exception" in "".join(traceback.format_exception(caught.value))
    assert pipe.count(errors="skip", processes=1) == 49


def test_an_exit_is_never_skipped():
    with pytest.raises(SystemExit, match="3"):
        NUMBERS.map(lambda r: sys.exit(3) if r["id"] == 9 else r).count("skip", processes=1)


def test_killed_workers_are_replaced_by_ones_that_start_as_they_did(caplog):
    setting = {"factor": 1}
    # The loader runs up to ten batches ahead, and the last must be made after the kills.
    pipe = NUMBERS.map(lambda r: with_pid(r) | {"id": r["id"] * setting["factor"]}).repeat(20)
    loader, ids, killed = pipe.batch(40).load(processes=3, threads=1), [], set()
    setting["factor"] = 2
    for step, batch in enumerate(loader):
        ids += batch["id"].tolist()
        if step in (0, 5):
            for worker in filter(is_running, set(batch["pid"].tolist())):
                os.kill(worker, signal.SIGKILL)
                killed.add(worker)
    assert ids == list(range(40)) * 20 and not killed & set(batch["pid"].tolist())
    assert "has ended by signal 9" in caplog.text


def test_a_record_that_kills_every_worker_is_named(shards):
    pipe = fm.read(shards).map(lambda r: os._exit(5) if r["id"] == 7 else r)
    with pytest.raises(fm.Error, match=r"b.jsonl, line 3, .* 3 worker .* the last with status 5"):
        pipe.count(errors="skip", processes=2)


def test_a_killed_server_is_an_error_and_takes_its_workers_along():
    loader = NUMBERS.map(with_pid).repeat().load(processes=1)
    worker = next(loader)["pid"]
    psutil.Process(worker).parent().kill()
    with pytest.raises(fm.Error, match="starts the workers has been killed"):
        list(loader)
    assert eventually(lambda: not is_running(worker))


STUCK = """
import os, signal, sys, time, feedmill as fm
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
def step(record):
    if record["id"] == 9:
        print(os.getpid(), os.getppid(), flush=True)
        sum(range(1 << 60))  # It never lets go of Python's lock.
    return record
loader = fm.from_records({"id": n} for n in range(10)).map(step).load(processes=2)
if not os.fork():  # This holds the loader's sockets open.
    sys.stdin.read(), os._exit(0)
try:
    list(loader)
except KeyboardInterrupt:
    pass
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_the_program(ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK], **pipes) as program:
        pids = list(map(int, program.stdout.readline().split()))
        assert len(pids) == 2 and all(map(is_running, pids))
        program.send_signal(ending)
        assert eventually(lambda: not any(map(is_running, pids)))


def test_a_signal_to_the_whole_job_runs_the_programs_handler_once_and_the_run_goes_on():
    code = """
import os, signal, feedmill as fm, helpers
signal.signal(signal.SIGTERM, lambda *_: print("saved", flush=True))
signal.signal(signal.SIGINT, lambda *_: None)
print("started")
loader = fm.from_records({"id": n} for n in range(9)).map(dict).repeat(50).load(processes=2)
next(loader)
os.killpg(0, signal.SIGINT), os.killpg(0, signal.SIGTERM)
assert helpers.column(loader) == (list(range(9)) * 50)[1:]
"""
    assert python(code, start_new_session=True).stdout.split() == ["started", "saved"]


def test_a_copy_has_workers_of_its_own():
    loader = AUGMENTED.load(processes=2, lanes=2)
    copy, wanted = pickle.loads(pickle.dumps(loader)), digest(AUGMENTED.load(processes=1, lanes=2))
    assert digest(copy) == wanted
    assert digest(torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2)) == wanted


def test_an_edit_at_a_resume_runs_the_former_arguments_in_a_worker():
    loader = NUMBERS.scaled(1).where("id", "<", 99).batch(10).load(processes=1)
    next(loader)
    edited = NUMBERS.scaled(2).where("id", "<", 99).batch(10).load(processes=1)
    edited.load_state_dict(loader.state_dict(), strict=False)
    assert column(edited) == list(range(20, 80, 2))


def test_the_tools_take_processes_too(tmp_path, capsys):
    pipe = NUMBERS.map(lambda record: {"id": random.randrange(10**9)})
    ids = column(pipe.load(processes=1))
    pipe.write(tmp_path / "out", "jsonl", processes=2)
    assert column(fm.read(tmp_path / "out")) == ids
    pipe.batch(4).show(processes=1)
    assert str(ids[0]) in capsys.readouterr().out.replace(",", "")
    assert pipe.check(processes=1)["ok"]
    for tool in [pipe.show, pipe.check, pipe.count, lambda: pipe.write(tmp_path / "other")]:
        with pytest.raises(fm.RecipeError, match="global generator"):
            tool()
    for cached in [pipe.cache(), pipe.cache(folder=tmp_path / "cache")]:
        with pytest.raises(fm.RecipeError, match="same draws of `map"):
            cached.load(processes=1)
    with pytest.raises(fm.RecipeError, match="`processes` must be a whole number"):
        pipe.load(processes=-1)


@pytest.mark.parametrize(
    ("library", "draw"),
    [
        ("Python", lambda _: random.random()),
        ("NumPy", lambda _: np.random.rand()),
        ("NumPy", lambda id: np.random.seed(id) or np.random.rand()),
        ("torch", lambda _: torch.rand(1)),
    ],
)
def test_a_step_that_draws_from_a_global_generator_is_refused_on_threads(library, draw):
    def step(record):
        return record | {"x": draw(record["id"])}

    late = NUMBERS.where("id", ">", 30)
    for pipe in [
        NUMBERS.map(step),
        late.map(step),
        late.batch(8).map(step),
        fm.mix(late.map(step)),
    ]:
        words = rf"(?s)from {library}'s global generator.*map\(step\).*`processes=1`.*`rng`"
        with pytest.raises(fm.RecipeError, match=words):
            pipe.load(errors="skip")


def test_another_threads_draws_are_not_taken_for_a_steps():
    def train():
        while not done.wait(0.001):
            random.random()

    done, thread = threading.Event(), threading.Thread(target=train)
    thread.start()
    try:
        assert NUMBERS.take(2).map(lambda record: time.sleep(0.2) or record).count() == 2
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("processes", [0, 2])
def test_a_generator_of_a_steps_own_gets_a_warning(processes):
    own = np.random.default_rng(0)
    with pytest.warns(fm.FeedmillWarning, match="two results for one record.*`rng`"):
        NUMBERS.map(lambda record: {"x": own.random()}).load(processes=processes)


def test_workers_do_not_share_their_place_in_an_open_file(tmp_path):
    (tmp_path / "side").write_bytes(bytes(range(60)))
    with (tmp_path / "side").open("rb", buffering=0) as side:

        def look_up(record):
            side.seek(record["id"])
            time.sleep(0.005)
            return {"id": side.read(1)[0]}

        pipe = fm.from_records({"id": n} for n in range(60)).map(look_up)
        assert [record["id"] for record in pipe.load(processes=2)] == list(range(60))
