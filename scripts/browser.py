"""Drives headless Chromium through its DevTools pipe, for the tests and pictures of `show`."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
MOST_SECONDS = 120


def find() -> str | None:
    """The program that `CHROMIUM` names, or one on the path."""
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


class Tab:
    """One tab, and the events that it has sent since its page was opened."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process, self._unread, self._calls = process, b"", 0
        self._session: dict[str, str] = {}
        self.events: list[dict[str, Any]] = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)

    def _receive(self) -> dict[str, Any]:
        assert self._process.stdout
        watchdog = threading.Timer(MOST_SECONDS, self._process.kill)
        watchdog.start()
        try:
            while b"\0" not in self._unread:
                if not (more := os.read(self._process.stdout.fileno(), 1 << 20)):
                    raise RuntimeError("Chromium has ended, or did not answer")
                self._unread += more
        finally:
            watchdog.cancel()
        text, self._unread = self._unread.split(b"\0", 1)
        message: dict[str, Any] = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method: str, **params: object) -> Any:
        assert self._process.stdin
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._calls:
            pass
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    def open(self, path: Path, width: int = 1200, scheme: str = "light") -> None:
        size = {"width": width, "height": 400, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.events.clear()
        page = self.call("Page.navigate", url=path.resolve().as_uri())
        # The blank page that the tab starts with may report its own load as late as this.
        loaded = {"name": "load", "loaderId": page["loaderId"]}.items()
        while not any(loaded <= event.get("params", {}).items() for event in self.events):
            self._receive()

    def evaluate(self, expression: str) -> Any:
        options = {"returnByValue": True, "awaitPromise": True}
        reply = self.call("Runtime.evaluate", expression=expression, **options)
        if "exceptionDetails" in reply:
            raise RuntimeError(reply["exceptionDetails"])
        return reply["result"].get("value")

    def requests(self) -> list[str]:
        """What the page has asked for, itself included, apart from the data that it holds."""
        sent = [e for e in self.events if e["method"] == "Network.requestWillBeSent"]
        urls = [event["params"]["request"]["url"] for event in sent]
        return [url for url in urls if not url.startswith("data:")]

    def messages(self) -> list[Any]:
        """What its console shows, and any dialog."""
        kinds = {"Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"}
        kinds.add("Page.javascriptDialogOpening")
        return [event["params"] for event in self.events if event["method"] in kinds]

    def screenshot(self, scale: float = 1) -> bytes:
        """All of the page, as a PNG file."""
        box = self.evaluate("document.body.getBoundingClientRect().toJSON()")
        clip = {"x": 0, "y": 0, "width": box["width"], "height": box["height"], "scale": scale}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        return base64.b64decode(shot["data"])


@contextlib.contextmanager
def tab(program: str) -> Iterator[Tab]:
    """A tab of a new browser, which has an empty profile and can look up no host."""
    # Chromium refuses to start as root with its sandbox.
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    # It reads its orders from descriptor 3, and answers on 4.
    pipes = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [*pipes, program, *FLAGS, *as_root, f"--user-data-dir={profile}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            try:
                yield Tab(process)
            finally:
                process.terminate()
