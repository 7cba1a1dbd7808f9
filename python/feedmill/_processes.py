"""Starts and ends a loader's worker processes.

Workers are forked, so that they have the program's lambdas and whatever a notebook has defined.
They come from a server that is forked once, at `load`, and has one thread. So a worker that
replaces another weeks later starts as the first did, whatever locks the trainer holds by then.
"""

import contextlib
import gc
import logging
import os
import select
import signal
import socket
import struct
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Sequence
from functools import partial

from . import _worker
from ._errors import Error, RecipeError
from ._functions import Function

_log = logging.getLogger("feedmill")

# A request is `_START`, which gets a new worker's id, or an id, which gets that worker's status.
_NUMBER = struct.Struct("q")
_START = 0

# Other children of the loader's process hold its end of the socket open, so the server also looks
# this often, in seconds, whether that process is still there.
_PARENT_CHECK = 0.2

# A terminal or a scheduler sends these to all processes of a job, and the trainer may go on.
_JOB_SIGNALS = (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


class ForkServer:
    """The loader's side of the server. The native pool calls it, from one thread at a time."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self._functions = functions
        self._owner = self._server = 0
        self._is_closed = False

    def start(self) -> None:
        """Forks the server."""
        owner, (ours, theirs) = os.getpid(), _socket_pair()
        with theirs:
            try:
                self._server = _fork(partial(_serve, theirs, owner, self._functions), ours)
            except OSError as error:
                ours.close()
                raise RecipeError(f"`processes` cannot fork: {error}") from None
        self._socket, self._owner = ours, owner

    def start_worker(self) -> tuple[int, int, int]:
        """A new worker's id, and the descriptors of its socket and memory, to keep."""
        # A copy of a loader, in a child of `fork`, needs workers of its own.
        if self._owner != os.getpid() and not self._is_closed:
            self.start()
        worker, descriptors = self._ask(_START)
        if len(descriptors) != 2:
            cause = os.strerror(-worker) if worker < 0 else "too many files are open"
            raise Error(f"a worker process cannot be started: {cause}")
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        return worker, descriptors[0], descriptors[1]

    def remove_worker(self, worker: int) -> str:
        """How a worker that no longer answers has ended."""
        status, _ = self._ask(worker)
        ending = f"with status {status}"
        if status < 0:
            ending = f"by signal {-status} ({signal.strsignal(-status)})"
        _log.warning(
            "the worker process %d has ended %s; another takes its records", worker, ending
        )
        return ending

    def _ask(self, request: int) -> tuple[int, list[int]]:
        with contextlib.suppress(OSError):
            self._socket.sendall(_NUMBER.pack(request))
            answer, descriptors, _, _ = socket.recv_fds(self._socket, _NUMBER.size, 2)
            if answer:
                return _NUMBER.unpack(answer)[0], descriptors
        if self._is_closed:
            raise Error("the loader was stopped")
        raise Error("the process that starts the workers has been killed; resume from a state")

    def close(self) -> None:
        """Ends the server and its workers, whatever they are doing."""
        self._is_closed = True
        if self._owner == os.getpid():
            with self._socket, contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._server, 0)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
    return pair


def _fork(child: Callable[[], None], *unneeded: socket.socket) -> int:
    """Runs `child` in a new process, with all signals blocked. It never returns to the program."""
    _worker.flush_output()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if process := os.fork():
            return process
        try:
            for end in unneeded:
                end.close()
            child()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _outlast(*signals: int) -> None:
    """Drops the program's signal handlers, and makes these `signals` do nothing."""
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if number in signals:
            # An ignored signal would stay so in the programs that a step starts.
            signal.signal(number, lambda *_: None)
        elif callable(signal.getsignal(number)) or number == signal.SIGCHLD:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _serve(requests: socket.socket, owner: int, functions: Sequence[Function]) -> None:
    """The server's whole life."""
    # A collection would copy the program's pages, and run the destructors of its garbage.
    gc.freeze()
    _outlast(*_JOB_SIGNALS)
    # JAX warns of its threads at each fork, and this process has none.
    warnings.filterwarnings("ignore", r"os\.fork\(\) was called")
    workers: set[int] = set()
    waiting = select.poll()
    waiting.register(requests, select.POLLIN)
    with contextlib.suppress(ConnectionError):
        while os.getppid() == owner:
            if not waiting.poll(1000 * _PARENT_CHECK):
                continue
            if not (request := requests.recv(_NUMBER.size)):
                break
            [worker] = _NUMBER.unpack(request)
            if worker == _START:
                _add_worker(requests, functions, workers)
            else:
                workers.remove(worker)
                requests.sendall(_NUMBER.pack(_end(worker)))
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    for worker in workers:
        os.waitpid(worker, 0)


def _end(worker: int) -> int:
    os.kill(worker, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])


def _add_worker(requests: socket.socket, functions: Sequence[Function], workers: set[int]) -> None:
    """Answers with a new worker, or with the negative number of the error."""
    server = os.getpid()

    def work() -> None:
        _outlast(signal.SIGINT)
        _worker.run(theirs.detach(), memory, functions, server)

    with contextlib.ExitStack() as opened:
        try:
            ours, theirs = map(opened.enter_context, _socket_pair())
            opened.callback(os.close, memory := _memory_file())
            workers.add(worker := _fork(work, requests, ours))
        except OSError as error:
            requests.sendall(_NUMBER.pack(-(error.errno or 1)))
        else:
            socket.send_fds(requests, [_NUMBER.pack(worker)], [ours.fileno(), memory])


def _memory_file() -> int:
    """A file without a name. On Linux it is in memory, and takes no room in `/dev/shm`."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        return os.memfd_create("feedmill")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
