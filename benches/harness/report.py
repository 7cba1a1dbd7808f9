"""Writes figures as Markdown, with the conditions under which they were taken."""

import datetime
import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path
from statistics import median

from benches.harness.job import Result
from benches.harness.outcome import Goal, Outcome


def tables(lines: Iterable[dict[str, str]]) -> str:
    """A table for each set of columns."""
    grouped: dict[tuple[str, ...], list[Iterable[str]]] = {}
    for line in lines:
        grouped.setdefault(tuple(line), []).append(line.values())
    return "\n\n".join(
        "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
        for header, rows in grouped.items()
    )


def number(value: float, like: float | None = None) -> str:
    """`value`, with the decimals that give `like` three digits."""
    size = abs(value if like is None else like)
    return f"{value:.{0 if size >= 100 else 1 if size >= 10 else 2}f}"


def spread(values: Sequence[float]) -> str:
    """The median, then the range."""
    middle = median(values)
    low, high = number(min(values), middle), number(max(values), middle)
    span = f" ({low}{' to ' if low[0] == '-' else '-'}{high})" if len(values) > 1 else ""
    return f"{number(middle)}{span}"


def run_length(results: list[Result]) -> str:
    return f"{median(result['seconds'] for result in results):.1f}"


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def target(goal: Goal) -> str:
    if goal.target is None:
        return ""
    unit = {"peer": "x", "floor": "%"}.get(goal.kind, goal.unit)
    return verdict(f"{'under ' * (goal.kind == 'most')}{goal.target:g}{unit}", goal.met)


def versions(*packages: str) -> list[str]:
    return [f"{name} {version(name)}" for name in packages]


def conditions(rounds: int) -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return (
        f"Measured on {datetime.date.today()}. Rounds: {rounds}. "
        f"{name[1] if name else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}. Python {platform.python_version()}, "
        f"{', '.join(versions('feedmill', 'numpy'))}."
    )


def section(outcomes: list[Outcome]) -> str:
    """A suite's tables, inputs, versions and hardware."""
    peers = ", ".join(sorted({name for outcome in outcomes for name in outcome.versions}))
    notes = [outcome.note for outcome in outcomes] + [outcome.conditions for outcome in outcomes]
    small_print = " ".join(filter(None, dict.fromkeys([*notes, peers and f"Peers: {peers}."])))
    return f"{tables(line for outcome in outcomes for line in outcome.lines)}\n\n{small_print}"


def beside(goals: Sequence[Goal]) -> list[tuple[Goal, Goal | None]]:
    """Each ratio to a peer, with its workload's share of the floor beside the first."""
    pairs = []
    for workload in dict.fromkeys(goal.workload for goal in goals if goal.kind == "peer"):
        own = [goal for goal in goals if goal.workload == workload]
        pairs += zip_longest(*([g for g in own if g.kind == kind] for kind in ("peer", "floor")))
    return pairs


def headline(outcomes: list[Outcome]) -> str:
    """Every figure that has a target, beside it."""
    goals, lines = [goal for outcome in outcomes for goal in outcome.goals], []
    for peer, floor in beside(goals):
        line = {"Workload": peer.workload, "Peer": peer.against}
        line |= {"Times the peer": spread(peer.values), "Target": target(peer)}
        cells = [floor.against, spread(floor.values), target(floor)] if floor else [""] * 3
        lines.append(line | dict(zip(["Floor", "Share, %", "Its target"], cells, strict=True)))
    engine: dict[str, dict[str, str]] = {}
    bounds = [goal for goal in goals if goal.kind in ("least", "most")]
    for goal in bounds:
        blank = {"Engine": goal.workload} | {other.against: "" for other in bounds}
        engine.setdefault(goal.workload, blank)[goal.against] = (
            f"{spread(goal.values)}; {target(goal)}"
        )
    measured = " ".join(dict.fromkeys(outcome.conditions for outcome in outcomes if outcome.goals))
    return f"{tables([*lines, *engine.values()])}\n\n{measured}"


def summary(outcomes: list[Outcome]) -> str:
    """Each row's ratio to its fastest peer."""
    lines = []
    for outcome in outcomes:
        peers = (goal for goal in outcome.goals if goal.kind == "peer")
        goal = min(peers, key=lambda goal: median(goal.values))
        times = number(median(goal.values))
        lines.append({"Workload": goal.workload, "Fastest peer": goal.against, "Speed-up": times})
    return tables(lines)
