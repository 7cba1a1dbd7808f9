"""Starts workers and collects their results."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import asdict

from benches.harness.job import Job, Result

SLOW_TO_IMPORT = {"tfdata", "tfdata_images", "tfdata_words", "vision", "huggingface_pages"}
SLOW_TO_IMPORT |= {"huggingface_vision_chat"}
"""Peers whose process serves all of a suite's runs, which can only be to their gain."""

_kept: dict[str, "_Worker"] = {}
_keeper = ExitStack()


class WorkerError(Exception):
    """A worker ended without a result."""


def cores(count: int) -> list[int] | None:
    """Up to `count` cores to hold a worker to, or `None` where the system cannot do that."""
    if not hasattr(os, "sched_getaffinity"):
        return None
    return sorted(os.sched_getaffinity(0))[-count:]


def run(job: Job) -> Result:
    return run_together([job])[0]


def end_kept() -> None:
    _kept.clear()
    _keeper.close()


def run_together(jobs: list[Job]) -> list[Result]:
    """Runs each job in its own process, starting them all once all have done their imports."""
    with ExitStack() as stack:
        workers = [_worker(job.contender, stack) for job in jobs]
        for worker, job in zip(workers, jobs, strict=True):
            worker.send(json.dumps(asdict(job)))
        for worker in workers:
            worker.receive()
        for worker in workers:
            worker.send("")
        return [json.loads(worker.receive()) for worker in workers]


def _worker(contender: str, stack: ExitStack) -> "_Worker":
    if contender not in SLOW_TO_IMPORT:
        return _Worker(contender, stack)
    if contender not in _kept or _kept[contender].process.poll() is not None:
        _kept[contender] = _Worker(contender, _keeper)
    return _kept[contender]


class _Worker:
    """A process that lives no longer than `stack`. Its log is shown only if it fails."""

    def __init__(self, contender: str, stack: ExitStack) -> None:
        self.contender = contender
        self.log = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        command = [sys.executable, "-m", "benches.harness.worker"]
        pipe = subprocess.PIPE
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.log, bufsize=0)
        )
        stack.callback(self.process.kill)

    def send(self, line: str) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `receive` reports why.
            self.process.stdin.write(f"{line}\n".encode())

    def receive(self) -> bytes:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line
        status = self.process.wait()
        self.log.seek(0)
        who = f"benches.contenders.{self.contender}"
        raise WorkerError(f"{who} ended with status {status}\n{self.log.read()}")
