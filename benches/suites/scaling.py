"""Two threads of one loader against two processes that share nothing, on the same two cores."""

from statistics import median

from benches.contenders import FEEDMILL
from benches.harness import process, report
from benches.harness.bench import Bench, progress
from benches.harness.job import Job

TARGET_PERCENT = 90
HEADER = ["Task", "Two threads, M tokens/s", "Two processes, M tokens/s", "Share, %", "Target"]


def run(bench: Bench) -> str:
    cores = process.cores(2)
    if len(bench.plain) < 2 or (cores and len(cores) < 2):
        return "Not measured: this needs two cores and two shards."
    rows = []
    for task in bench.tasks:
        progress(f"scaling: {task.name}")
        whole = [bench.job(FEEDMILL, task, bench.plain, threads=2, cores=cores)]
        halves = [bench.job(FEEDMILL, task, bench.plain[i::2], cores=cores) for i in range(2)]
        for job in whole + halves:
            bench.audit(job)
        rounds = [(_rate(bench, whole), _rate(bench, halves)) for _ in range(bench.rounds)]
        shares = [100 * threads / processes for threads, processes in rounds]
        target = report.verdict(f"{TARGET_PERCENT}%", median(shares) >= TARGET_PERCENT)
        rates = map(report.spread, zip(*rounds, strict=True))
        rows.append([str(task), *rates, report.spread(shares), target])
    return report.table(HEADER, rows)


def _rate(bench: Bench, jobs: list[Job]) -> float:
    """Millions of tokens per wall second, summed over jobs that run at once."""
    results = zip(jobs, process.run_together(jobs), strict=True)
    return float(sum(bench.tokens(job, timed) / timed["wall"] for job, timed in results) / 1e6)
