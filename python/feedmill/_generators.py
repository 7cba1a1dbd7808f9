"""The global generators of Python, NumPy and torch, which third parties' transforms draw from.

A worker process runs one record at a time, so it can seed them for each. Threads share them with
each other and with the training loop, so there a step that draws from one is refused.
"""

import contextlib
import copy
import pickle
import random
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ._functions import Bound

# Only so many calls of a step are watched, since a `cache` runs all of the data at load.
_WATCHED_CALLS = 256

# A step is refused after so many rounds in which it draws and no other thread does.
_ROUNDS = 6

_DRAW: dict[str, Callable[[], object]] = {
    "Python": random.random,
    "NumPy": lambda: np.random.rand(),
    "torch": lambda: sys.modules["torch"].rand(1, device="cpu"),
}


class Misuse(Exception):
    """The engine reports its two arguments as the cause and the help of a `RecipeError`."""


def torch_generator() -> Any:
    """Torch's generator on the CPU, if the program has imported torch."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed(key: int) -> None:
    """Seeds each generator from a key of 64 bits."""
    random.seed(key)
    # These two are one algorithm, and would give the same bits for one seed.
    np.random.seed(key & 0xFFFF_FFFF)
    if generator := torch_generator():
        generator.manual_seed(key >> 32)


def states() -> dict[str, object]:
    """The state of each generator, by the name of its library."""
    found: dict[str, object] = {"Python": random.getstate()}
    found["NumPy"] = pickle.dumps(np.random.get_state(legacy=False))
    if generator := torch_generator():
        found["torch"] = generator.get_state().numpy().tobytes()
    return found


def _moved_since(before: dict[str, object]) -> set[str]:
    return {name for name, state in states().items() if state != before.get(name)}


class DrawWatch:
    """Refuses the steps that draw from a global generator, for as long as it is on."""

    is_on = True

    def watched(self, run: Bound) -> Bound:
        """`run`, which raises `Misuse` once it has been seen to draw."""
        calls_left, drawn = _WATCHED_CALLS, ""

        def call(record: dict[str, Any], key: int) -> Any:
            nonlocal calls_left, drawn
            if drawn:
                raise _refusal(drawn)
            if calls_left <= 0 or not self.is_on:
                return run(record, key)
            calls_left -= 1
            spare, before = copy.deepcopy(record), states()
            try:
                return run(record, key)
            finally:
                if (moved := _moved_since(before)) and (
                    drawn := _own_draws(moved, run, spare, key)
                ):
                    raise _refusal(drawn)

        return call


def _own_draws(suspects: set[str], run: Bound, record: dict[str, Any], key: int) -> str:
    """One of the `suspects` whose generator `run` moves on every call, or "" if there is none.

    An import moves one on the first call alone, and another thread also while nothing is called.
    """
    for _ in range(_ROUNDS):
        # A step that seeds the generator would otherwise leave it just where it was.
        for library in suspects:
            _DRAW[library]()
        started, before = time.monotonic(), states()
        with contextlib.suppress(Exception):
            run(copy.deepcopy(record), key)
        suspects &= _moved_since(before)
        if not suspects:
            return ""
        before = states()
        time.sleep(max(3 * (time.monotonic() - started), 0.05))
        suspects -= _moved_since(before)
    return min(suspects, default="")


def _refusal(library: str) -> Misuse:
    return Misuse(
        f"this step draws from {library}'s global generator, so on threads its batches would "
        "differ from run to run",
        "pass `processes=1` or more, as in `load(processes=4)`, which seeds that generator for "
        "each record; or give the function an `rng` parameter, and draw from that",
    )
