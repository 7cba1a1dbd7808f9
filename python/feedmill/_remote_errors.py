"""Carries an exception from a worker process to the loader's, with its traceback as text."""

import contextlib
import os
import pickle
import traceback


class WorkerTraceback(Exception):
    """The cause of an exception that was raised in a worker process. It shows where."""


def pickled(exception: BaseException) -> bytes:
    """What `revive` needs."""
    own = b""
    with contextlib.suppress(Exception):
        own = pickle.dumps(exception)
    summary = "".join(traceback.format_exception_only(exception)).strip()
    text = "".join(traceback.format_exception(exception)).rstrip()
    return pickle.dumps((own, summary, f"in process {os.getpid()}\n{text}"))


def revive(description: bytes) -> BaseException:
    """The exception, or a `RuntimeError` with its words if its class does not survive pickling."""
    own, summary, text = pickle.loads(description)
    exception: BaseException = RuntimeError(summary)
    with contextlib.suppress(Exception):
        if isinstance(loaded := pickle.loads(own), BaseException):
            exception = loaded
    exception.__cause__ = WorkerTraceback(text)
    return exception
