"""A running loader and its process: Ctrl-C, Python's exceptions, dropping, exiting and `fork`."""

import gzip
import os
import signal
import subprocess
import sys
import threading
import time
import traceback

import pytest

import feedmill as fm
import specimens
from helpers import column, python, write
from page_files import grid, write_response

pytestmark = pytest.mark.skipif(os.name != "posix", reason="they need signals and `fork`")

INTERRUPTED = """
import os, signal, sys, time, numpy, feedmill as fm
# A shell starts a background job with the signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
path = sys.argv[1]
out = os.path.join(path, str(os.getpid()))
few = fm.from_records([{{"id": 0}}] * 1000)
def after(seconds):
    return lambda record: time.sleep(seconds) or record
def spin(record):
    while True:
        pass
{setup}
try:
    print("begun", flush=True)
    {work}
except KeyboardInterrupt:
    print(time.time(), flush=True)
"""


def check_ctrl_c(work, setup="", path=""):
    """A busy machine may hold up one process for a second, so a slow stop gets two more tries."""
    assert any(seconds_to_stop(work, setup, path) < 1 for _ in range(3))


def seconds_to_stop(work, setup, path):
    """Sends the signal to a process that is at `work`, which would take it much longer."""
    command = [sys.executable, "-c", INTERRUPTED.format(setup=setup, work=work), str(path)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as child:
        try:
            assert child.stdout.readline() == "begun\n", child.stderr.read()
            time.sleep(0.3)
            sent = time.time()
            child.send_signal(signal.SIGINT)
            stopped, errors = child.communicate(timeout=25)
        finally:
            child.kill()
    assert child.returncode == 0 and all("trying again" in it for it in errors.splitlines()), errors
    return float(stopped) - sent


# A step that is slow only after the first records gets past `load`, which tries it on them.
LATE = "fm.from_records({'id': n} for n in range(999)).map(lambda r: STEP(r) if r['id'] > 9 else r)"


@pytest.mark.parametrize(
    "work",
    [
        "few.map(after(30)).load()",
        "few.map(after(30)).explain()",
        "few.map(spin).load(errors='skip')",
        f"list({LATE.replace('STEP', 'after(30)')})",
        f"list({LATE.replace('STEP', 'spin')}.load(errors='skip'))",
        "few.repeat(10**9).count()",
        "few.repeat(99).map(after(0.01)).batch(1).count()",
        "few.repeat().batch(9).load().advance(10**12)",
        "next(few.repeat().skip(10**15).load())",
        "few.map(after(0.03)).cache().load()",
        "few.map(after(30)).write(out)",
        "few.repeat(10**9).write(out, 'jsonl.gz')",
        "fm.Dictionary.from_corpus(fm.from_records([{'text': 'a'}] * 999).repeat(10**9), 9)",
    ],
)
def test_ctrl_c_stops_a_call_within_a_second(tmp_path, work):
    check_ctrl_c(work, path=tmp_path)


def test_ctrl_c_stops_the_listing_of_millions_of_files(tmp_path):
    write(tmp_path / "0" / "a.txt", "a")
    for level in range(1, 8):
        (tmp_path / str(level)).mkdir()
        for name in range(9):
            (tmp_path / str(level) / str(name)).symlink_to(f"../{level - 1}")
    check_ctrl_c("fm.read(path).load()", path=tmp_path / "7")


@pytest.mark.parametrize("before", [b"", b"short\n" * 9], ids=["first", "later"])
def test_ctrl_c_stops_the_work_on_a_huge_record(tmp_path, before):
    path = tmp_path / "a.txt.gz"
    path.write_bytes(gzip.compress(before) + gzip.compress("É".encode() * (1 << 20)) * 10)
    check_ctrl_c("""list(fm.read(path).then("lower(key='text') |" * 500))""", path=path)


def test_ctrl_c_stops_the_compressing_of_a_large_shard(tmp_path):
    setup = "pipe = fm.from_records([{'text': os.urandom(1 << 16).hex()}]).repeat(9999)"
    work = "pipe.write(out, 'jsonl.gz', shard_bytes=100 << 20)"
    check_ctrl_c(work, setup, tmp_path)


def test_ctrl_c_stops_origins_while_it_counts_the_lines_of_a_remote_file(s3):
    write(s3.folder / "a.txt", "a line\n" * 99_999)
    mark = s3.folder / ".counting"
    setup = f"""
import pathlib
(mark := pathlib.Path({str(mark)!r})).unlink(missing_ok=True)
loader = fm.read(path).load(rank=1, world_size=2)
next(loader)
time.sleep(0.3)
mark.touch()
"""

    def refuse(request):
        if mark.exists():
            request.answer(503, headers={"Retry-After": "15"})
        else:
            s3.forward(request)

    s3.meddle = refuse
    check_ctrl_c("loader.origins()", setup, s3.bucket)


def test_a_loader_goes_on_after_ctrl_c_with_nothing_lost():
    records, gate = fm.from_records({"id": n} for n in range(200)), threading.Event()
    loader = records.filter(lambda r: r["id"] != 25 or gate.wait(60)).batch(50).load(threads=1)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            next(loader)
    signal.signal(signal.SIGALRM, previous)
    gate.set()
    assert column(loader) == list(range(200))


def test_ctrl_c_does_not_lose_a_batch_that_arrives_in_the_same_wait():
    def interrupt(record):
        if record["id"] == 19:
            time.sleep(0.2)
            signal.raise_signal(signal.SIGALRM)
        return record

    loader = fm.from_records({"id": n} for n in range(20)).map(interrupt).batch(20).load(threads=1)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        next(loader)
    signal.signal(signal.SIGALRM, previous)
    assert column(loader) == list(range(20))


@pytest.mark.parametrize("work", ["slow.explain()", "slow.lower(key='absent').load()"])
def test_a_python_step_is_not_called_on_after_ctrl_c_has_stopped_the_planning(work):
    code = f"""
import signal, time, feedmill as fm
calls = []
def step(record):
    calls.append(record)
    if len(calls) == 20:
        signal.raise_signal(signal.SIGINT)
    time.sleep(0.01)
    return record
signal.signal(signal.SIGINT, signal.default_int_handler)
slow = fm.from_records([{{"id": 0}}] * 1000).map(step)
try:
    {work}
except KeyboardInterrupt:
    time.sleep(1)
    before = len(calls)
    time.sleep(0.3)
    print(len(calls) - before)
"""
    assert python(code).stdout == "0\n"


def fail_at_seven(record):
    return lookup(record) and record


def lookup(record):
    return {n: True for n in range(24) if n != 7}[record["id"]]


@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz", "parquet", "tfrecord", "tar"])
@pytest.mark.parametrize(
    "run",
    [
        lambda pipe, _: list(pipe.shuffle().map(fail_at_seven).batch(5).load(lanes=2)),
        lambda pipe, _: pipe.filter(lookup).count(),
        lambda pipe, _: pipe.map(fail_at_seven).cache().load(),
        lambda pipe, _: pipe.cache().shuffle().map(fail_at_seven).count(),
        lambda pipe, _: fm.mix(pipe.map(fail_at_seven), pipe.repeat()).count(),
        lambda pipe, folder: pipe.map(fail_at_seven).write(folder),
    ],
    ids=["shuffled", "filter", "cache", "cached", "mix", "write"],
)
def test_an_exception_keeps_its_traceback_and_names_its_record(tmp_path, kind, run):
    (path := tmp_path / f"a.{kind}").write_bytes(specimens.records(kind))
    with pytest.raises(fm.DataError, match="KeyError: 7") as caught:
        run(fm.read(path), tmp_path / "out")
    assert (caught.value.path, caught.value.line) == (str(path), 8)
    last = traceback.extract_tb(caught.value.__cause__.__traceback__)[-1]
    assert (last.filename, last.name) == (__file__, "lookup")


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_thousand_dropped_loaders_leave_no_thread_or_descriptor(tmp_path):
    for kind in ["jsonl", "jsonl.gz", "parquet", "tar"]:
        (tmp_path / f"a.{kind}").write_bytes(specimens.records(kind))
    code = """
import contextlib, glob, os, sys, time, feedmill as fm
def held(): return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))
files = [fm.read(path).shuffle().repeat().keep("id") for path in glob.glob(sys.argv[1])]
pipes = [*files, fm.mix(*files), files[0].map(dict), files[0].map(lambda record: 1 / 0)]
before = held()
for n in range(1000):
    loader = pipes[n % len(pipes)].batch(4).load(threads=3, lanes=1 + n % 2)
    with contextlib.suppress(fm.DataError):
        loader.advance(n % 3)
        if n % 5 == 0:
            loader.load_state_dict(loader.state_dict())
del loader
deadline = time.monotonic() + 60
while held() != before and time.monotonic() < deadline:
    time.sleep(0.01)
assert held() == before, (held(), before)
"""
    assert python(code, tmp_path / "*", check=False, timeout=600).stderr == ""


@pytest.mark.parametrize(
    ("step", "ending", "status"),
    [
        ("keep('id')", "", 0),
        ("map(dict)", "", 0),
        ("map(dict)", "sys.exit(3)", 3),
        ("map(lambda r: time.sleep(0.05 * begun) or r)", "", 0),
        ("map(lambda r: time.sleep(600 * begun) or r)", "", 0),
        ("map(lambda r: any(time.sleep(0.001) for _ in range(9999 * begun)) or r)", "", 0),
        ("map(dict)", "threading.Thread(target=list, args=[loader], daemon=True).start()", 0),
        ("keep('id')", "threading.Thread(target=list, args=[loader], daemon=True).start()", 0),
    ],
)
def test_exiting_with_a_loader_running_is_clean(step, ending, status):
    code = f"""
import sys, threading, time, feedmill as fm
begun = False
loader = fm.from_records([{{"id": 0}}] * 9000).repeat().{step}.batch(2).load(threads=4)
next(loader)
begun = True
{ending}
time.sleep(0.05)
"""
    ended = python(code, check=False)
    assert (ended.returncode, ended.stderr) == (status, "")


@pytest.mark.parametrize(
    ("handler", "told"),
    [("time.sleep(0.5)", False), ("reader.join()", True), ("list(pipe.load())", True)],
)
def test_only_a_reader_that_outlives_the_exit_hears_that_python_steps_have_ended(handler, told):
    code = f"""
import atexit, threading, time
atexit.register(lambda: {handler})
import feedmill as fm
pipe = fm.from_records([{{"id": 0}}] * 9000).repeat().map(dict).batch(2)
loader = pipe.load()
next(loader)
reader = threading.Thread(target=list, args=[loader], daemon=True)
reader.start()
"""
    said = python(code).stderr
    assert "Python is exiting" in said if told else said == ""


@pytest.mark.parametrize("step", ["keep('id')", "map(dict).keep('id')"])
def test_children_forked_from_a_busy_loader_go_on_drop_it_or_exit(shards, step):
    code = f"""
import os, signal, sys, warnings, feedmill as fm
warnings.simplefilter("ignore", DeprecationWarning)
pipe = fm.read(sys.argv[1]).shuffle().repeat().{step}.batch(64)
loader = pipe.load(threads=4)
def draw(): return str([next(loader)["id"].tolist(), loader.origins()]).encode()
for n in range(12):
    loader.advance(20)
    reading, writing = os.pipe()
    if not (child := os.fork()):
        signal.alarm(20)
        if n % 3 == 0:
            os.write(writing, draw())
        elif n % 3 == 1:
            del loader
            next(pipe.load())
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0, n
    assert n % 3 or os.read(reading, 1 << 16) == draw()
"""
    assert python(code, shards, check=False).stderr == ""


def test_a_child_is_not_left_waiting_for_a_document_that_its_parent_was_parsing(tmp_path):
    first = write_response(tmp_path / "0.json", [grid(["mill"] * 80)] * 30)
    for n in range(1, 60):
        os.link(first, tmp_path / f"{n}.json")
    code = """
import os, signal, sys, warnings, feedmill as fm
warnings.simplefilter("ignore", DeprecationWarning)
for taken in (1, 100, 300):
    loader = fm.read(sys.argv[1]).keep("words").load(threads=2)
    loader.advance(taken)
    if not (child := os.fork()):
        signal.alarm(30)
        os._exit(sum(1 for _ in loader) != 1800 - taken)
    assert os.waitpid(child, 0)[1] == 0
"""
    assert python(code, tmp_path, check=False).stderr == ""


def test_no_worker_enters_python_while_it_forks(shards):
    """Python 3.11 hangs a child that is forked as a thread enters: about once in 6,000 forks."""
    calls = []
    loader = fm.read(shards).map(lambda r: calls.append(1) or r).batch(50).load(threads=2)
    tried, taker = len(calls), threading.Thread(target=next, args=[loader])
    fm._native.before_fork()
    try:
        taker.start()
        time.sleep(0.2)
        assert len(calls) == tried
    finally:
        fm._native.after_fork_in_parent()
    taker.join()
    assert len(calls) == tried + 50
