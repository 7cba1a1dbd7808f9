"""What `Pipeline.check`, `Pipeline.plan` and `Pipeline.profile` give."""

from __future__ import annotations

import json
from typing import Any

from . import _native
from ._loader import _count


class Report(dict[str, Any]):
    """A dict of what the command's `--json` prints. It prints as the command's text."""

    __module__ = "feedmill"

    def __init__(self, content: str, text: str) -> None:
        super().__init__(json.loads(content))
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._text)


def _settings(seed: int, threads: int | None, errors: str) -> dict[str, object]:
    counts = {"seed": _count("seed", seed), "threads": _count("threads", threads)}
    return {"rank": 0, "world_size": 1, "lanes": None, "errors": str(errors), **counts}


def check(steps: _native.Pipeline, seed: int, threads: int | None) -> Report:
    """See `Pipeline.check`."""
    return Report(*_native.check(steps, _settings(seed, threads, "skip")))


def plan(steps: _native.Pipeline, world_size: int) -> Report:
    """See `Pipeline.plan`."""
    settings = _settings(0, None, "raise") | {"world_size": _count("world_size", world_size)}
    return Report(*_native.plan(steps, settings))


def profile(
    steps: _native.Pipeline, seconds: float, seed: int, threads: int | None, errors: str
) -> Report:
    """See `Pipeline.profile`."""
    return Report(*_native.profile(steps, _settings(seed, threads, errors), seconds))
