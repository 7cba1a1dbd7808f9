"""Tokens per second on one core, from raw files to batches in Python, beside each peer."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benches.contenders import FEEDMILL, Peer
from benches.harness import corpus, process, report
from benches.harness.bench import Bench, progress
from benches.harness.job import Job
from benches.workloads import text_audit
from benches.workloads.text import Task

SPEED = ["Task", "Contender", "MB read", "Rows filled", "M tokens/CPU s", "M tokens/wall s"]
RATIOS = ["Task", "Feedmill against", "Per CPU s", "Per wall s", "Per CPU s, with set-up", "Target"]


@dataclass
class Row:
    """One contender on one task, with a figure for each round. Rates are in millions."""

    title: str
    job: Job
    plain_bytes: int
    peer: Peer | None = None
    per_cpu: list[float] = field(default_factory=list)
    per_wall: list[float] = field(default_factory=list)
    per_cpu_with_setup: list[float] = field(default_factory=list)
    setup: list[float] = field(default_factory=list)


def run(bench: Bench) -> str:
    speeds, ratios = [], []
    for task in bench.tasks:
        progress(f"speed: {task.name}: checking that all do the same work")
        rows = _rows(bench, task)
        for number in range(bench.rounds):
            progress(f"speed: {task.name}: round {number + 1} of {bench.rounds}")
            for row in rows[:: -1 if number % 2 else 1]:
                _time(bench, row)
        speeds += [_speed_cells(bench, task, row) for row in rows]
        ratios += [_ratio_cells(task, rows[0], row, row.peer) for row in rows if row.peer]
    tables = [report.table(RATIOS, ratios)] if ratios else []
    return "\n\n".join([*tables, report.table([*SPEED, "Set-up CPU s"], speeds)])


def _rows(bench: Bench, task: Task) -> list[Row]:
    """Feedmill's row and then the others, each audited against Feedmill on the same shards."""

    def job(contender: str, files: list[Path]) -> Job:
        return bench.job(contender, task, files, cores=process.cores(1))

    def row(title: str, timed: Job, peer: Peer | None = None) -> Row:
        plain = bench.plain[: len(timed.files)]
        ours, theirs = bench.audit(job(FEEDMILL, plain)), bench.audit(timed)
        bench.blame(
            timed, text_audit.differences(task, ours, theirs, peer.tolerance if peer else 0)
        )
        return Row(title, timed, corpus.size(plain), peer)

    rows = [row("Feedmill", job(FEEDMILL, bench.plain))]
    if (form := corpus.form(bench.stored[0])) != "plain":
        rows.append(row(f"Feedmill, from {form}", job(FEEDMILL, bench.stored)))
    for peer in bench.peers:
        if task.name in peer.tasks:
            files = bench.plain[: None if bench.all_shards else peer.shards]
            rows.append(row(peer.title, job(peer.module, files), peer))
    return rows


def _time(bench: Bench, row: Row) -> None:
    timed = process.run(row.job)
    millions = bench.tokens(row.job, timed) / 1e6
    # A peer that reads part of the corpus bears only that part of its set-up.
    setup = timed["setup_cpu"] * row.plain_bytes / corpus.size(bench.plain)
    row.per_cpu.append(millions / timed["cpu"])
    row.per_wall.append(millions / timed["wall"])
    row.per_cpu_with_setup.append(millions / (timed["cpu"] + setup))
    row.setup.append(timed["setup_cpu"])


def _speed_cells(bench: Bench, task: Task, row: Row) -> list[str]:
    audit = bench.audit(row.job)
    return [
        str(task),
        row.title,
        f"{row.plain_bytes / 1e6:.1f}",
        f"{audit.tokens / (audit.rows * task.length):.1%}",
        report.spread(row.per_cpu),
        report.spread(row.per_wall),
        f"{median(row.setup):.2f}",
    ]


def _ratio_cells(task: Task, ours: Row, theirs: Row, peer: Peer) -> list[str]:
    ratios = [
        [a / b for a, b in zip(getattr(ours, rate), getattr(theirs, rate), strict=True)]
        for rate in ("per_cpu", "per_wall", "per_cpu_with_setup")
    ]
    met = all(median(rounds) >= peer.target for rounds in ratios)
    target = report.verdict(f"{peer.target:g}x", met)
    return [str(task), peer.title, *map(report.spread, ratios), target]
