"""A mix of three sources, against one source of the same files."""

from functools import partial

from benches.contenders import FEEDMILL
from benches.contenders.mill_mix import SOURCES
from benches.harness import report
from benches.harness.bench import Bench
from benches.harness.outcome import Goal, Outcome, Unmeasurable, ratios
from benches.workloads.text import TASKS, Task

PERCENT = 95


def measure(task: Task, bench: Bench) -> Outcome:
    files = bench.plain[: len(bench.plain) // SOURCES * SOURCES]
    if not files:
        raise Unmeasurable("this needs three shards")
    jobs = {"One source": FEEDMILL, "Three sources": "mill_mix"}
    runs = bench.briefer().race({name: bench.job(job, task, files) for name, job in jobs.items()})
    speeds = {name: [run["rows"] / run["cpu"] for run in own] for name, own in runs.items()}
    share = ratios(speeds["Three sources"], speeds["One source"], 100)
    cells = {f"{name}, rows/s": report.spread(own) for name, own in speeds.items()}
    goal = Goal(str(task), "least", "A mix of three, % of one source", share, PERCENT, "%")
    return Outcome([{"Workload": str(task)} | cells | {"Mix, %": report.spread(share)}], [goal])


ROWS = {name: partial(measure, task) for name, task in TASKS.items()}
