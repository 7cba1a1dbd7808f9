"""What a row of a suite finds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Literal


@dataclass
class Goal:
    """A figure of the headline tables, with its value in each round."""

    workload: str
    kind: Literal["peer", "floor", "least", "most"]
    """Times a peer's speed, percent of a floor's, or an engine figure with such a bound."""
    against: str
    """The peer, the floor, or what the engine figure is."""
    values: list[float]
    target: float | None
    unit: str = ""

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        middle = median(self.values)
        return middle < self.target if self.kind == "most" else middle >= self.target


@dataclass
class Outcome:
    """Lines of a suite's tables, by column. Lines with the same columns share a table."""

    lines: list[dict[str, str]]
    goals: list[Goal] = field(default_factory=list)
    versions: list[str] = field(default_factory=list)
    """The peers' packages."""
    note: str = ""
    """The inputs."""
    alarms: list[str] = field(default_factory=list)
    """What fails the command, though the figures stand."""
    conditions: str = ""


class Unmeasurable(Exception):
    """The machine or the data lacks what a row needs."""


def ratios(over: Sequence[float], under: Sequence[float], scale: float = 1) -> list[float]:
    """The ratio within each round."""
    return [scale * a / b for a, b in zip(over, under, strict=True)]


def fastest(rates: dict[str, list[float]]) -> str:
    """The name with the highest median."""
    return max(rates, key=lambda name: median(rates[name]))
