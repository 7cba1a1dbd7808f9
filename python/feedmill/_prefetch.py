"""Sends the next batch to its device while the caller works on this one.

The native loader gives up the batch's fields early, but stays where it is, and hands the batch over
empty in its turn. So states, origins, counts and errors know nothing of the transfer.
"""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from . import _native
from ._frameworks import Batch, Converter

# A batch that takes longer is sent when it is asked for. Python's exit waits this long at most.
_EARLY_TIMEOUT = 1.0


def _send_early(loader: _native.Loader, converter: Converter, wanted: threading.Event) -> Any:
    deadline = time.monotonic() + _EARLY_TIMEOUT
    while (batch := loader.take_early()) is None:
        if wanted.wait(0.002) or time.monotonic() > deadline:
            return None
    return converter.send(batch)


class DevicePrefetcher:
    """Converts a loader's batches, one ahead if they go to a device."""

    def __init__(self, loader: _native.Loader, converter: Converter) -> None:
        self._loader, self._converter = loader, converter
        self._thread = None
        if converter.transfers:
            self._thread = ThreadPoolExecutor(1, "feedmill-send", converter.prepare_thread)
        self._wanted = threading.Event()
        self._early: Future[Any] | None = None

    def next(self) -> Batch | None:
        """The next batch, or `None` at the end."""
        if self._early:
            self._wanted.set()
            self._early.exception()
        batch = self._loader.next()
        early, self._early = self._early, None
        if batch is None:
            return None
        sent = early.result() if early and not batch else None
        if sent is None:
            sent = self._converter.send(batch)
        if self._thread:
            self._wanted.clear()
            self._early = self._thread.submit(
                _send_early, self._loader, self._converter, self._wanted
            )
        return self._converter.receive(sent)

    def __del__(self) -> None:
        self._wanted.set()
