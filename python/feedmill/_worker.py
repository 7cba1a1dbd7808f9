"""What a worker process does: it runs Python steps on the records that its loader sends."""

import contextlib
import ctypes
import fcntl
import os
import pickle
import signal
import stat
import sys
from collections.abc import Sequence
from typing import Any

from . import _generators, _native, _remote_errors
from ._functions import Function

_PR_SET_PDEATHSIG = 1

# In so many calls of a step, the worker looks whether it draws from a global generator.
_WATCHED_CALLS = 16


class _SeededStep:
    """A step before whose every call the global generators are seeded from the record's key."""

    def __init__(self, function: Function, args: list[Any], keywords: dict[str, Any]) -> None:
        # A function that is made from its arguments must come out the same in every worker.
        _generators.seed(0)
        self._run, self.kind = function.bind(args, keywords), function.kind
        self._calls, self.has_drawn = 0, False

    def __call__(self, record: dict[str, Any], key: int) -> Any:
        _generators.seed(key)
        if self._calls >= _WATCHED_CALLS:
            return self._run(record, key)
        self._calls += 1
        before = _generators.states()
        result, after = self._run(record, key), _generators.states()
        # A first call's imports may draw too.
        self.has_drawn |= self._calls > 1 and any(after[name] != before[name] for name in before)
        return result


def run(socket: int, memory: int, functions: Sequence[Function], server: int) -> None:
    """Serves the loader behind these descriptors, until it or the `server` has gone."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        _reopen_files()
    if os.getppid() != server:
        return
    worker = _native.Worker(socket, memory)
    _limit_torch()
    steps: dict[bytes, _SeededStep] = {}
    while definition := worker.receive():
        if not (step := steps.get(definition)):
            index, args, keywords = pickle.loads(definition)
            step = steps[definition] = _SeededStep(functions[index], args, keywords)
        modules = len(sys.modules)
        worker.run(step, step.kind, _remote_errors.pickled)
        # An import may have used up draws, or have brought in torch too late for it to be seeded.
        if len(sys.modules) != modules:
            _limit_torch()
            worker.run(step, step.kind, _remote_errors.pickled)
        flush_output()
        with contextlib.suppress(ConnectionError):
            worker.reply(step.has_drawn)


def _reopen_files() -> None:
    """Gives this process its own place in each file that is open for reading.

    After a fork they share one, so a step's `seek` would move another worker's `read`.
    """
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            if stat.S_ISREG(os.fstat(descriptor).st_mode) and flags & os.O_ACCMODE == os.O_RDONLY:
                own = os.open(f"/proc/self/fd/{descriptor}", flags & ~os.O_NOFOLLOW)
                os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
                os.dup2(own, descriptor, os.get_inheritable(descriptor))
                os.close(own)


def _limit_torch() -> None:
    """Torch would wait for the program's threads, which a fork leaves behind."""
    if _generators.torch_generator():
        sys.modules["torch"].set_num_threads(1)


def flush_output() -> None:
    """Writes what has been printed, which a fork would double and a kill would lose."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()
