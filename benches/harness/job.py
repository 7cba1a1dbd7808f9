"""What a worker process is asked to do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Result = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """One measurement of one contender. It travels to the worker as JSON."""

    contender: str
    """A module of `benches.contenders`."""
    task: str
    files: list[str]
    tokenizer: str
    """The path of the model's tokenizer file, or of a word dictionary."""
    measure: str = "pipelines.epoch"
    """A module of `benches.measures`, and a function in it."""
    seconds: float = 0
    """For how long to make passes, of which there is at least one."""
    threads: int | None = 1
    cores: list[int] | None = None
    """The cores that the process may use; all if `None`."""
    shuffled: bool = True
    """Only the storage suite turns it off."""
    state: Any = None
    """A loader state to resume from."""
    packages: str | None = None
    """A folder of packages that take the place of those installed."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """For `load`, where the task is a recipe. For a text task, the fields that differ."""
    batches: int | None = None
    """How many to take, where the measure does not decide that."""


Prepare = Callable[[Job], Any]
