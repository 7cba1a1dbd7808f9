"""What a worker process is asked to do."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Job:
    """One measurement of one contender. It travels to the worker as JSON."""

    contender: str
    """A module of `benches.contenders`."""
    task: str
    files: list[str]
    tokenizer: str
    """The path of the model's `tokenizer.json`, for peers, or of a word dictionary."""
    measure: str = "epoch"
    """A function of `benches.harness.worker`."""
    threads: int | None = 1
    cores: list[int] | None = None
    """The cores that the process may use; all if `None`."""
    shuffled: bool = True
    """Only the storage suite turns it off."""
    state: Any = None
    """A loader state to resume from."""
