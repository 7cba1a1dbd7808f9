"""A Python step in two processes, against the same step in one."""

from dataclasses import replace

from benches.harness import process, report
from benches.harness.bench import Bench, check
from benches.harness.job import Job
from benches.harness.outcome import Goal, Outcome, Unmeasurable, ratios
from benches.suites import images

TIMES = 1.7


def cleaner(bench: Bench) -> Outcome:
    job = Job("mill_python", "cleaner", [str(file) for file in bench.plain], "")
    return _measure(bench, "Python's `re`, then `causal_lm`", job)


def timm(bench: Bench) -> Outcome:
    job = Job("mill_python", "timm", [images.folder(bench, 1)], "")
    outcome = _measure(bench, "timm's training transform", job)
    return replace(outcome, versions=report.versions("timm", "torchvision"))


def _measure(bench: Bench, workload: str, job: Job) -> Outcome:
    if len(cores := process.cores(2) or []) < 2:
        raise Unmeasurable("this needs two cores")
    jobs = {
        name: replace(job, cores=cores, threads=2, arguments={"processes": count})
        for name, count in [("One process", 1), ("Two processes", 2)]
    }
    audits = [process.run(replace(own, measure="pipelines.digest")) for own in jobs.values()]
    check(job, [] if audits[0] == audits[1] else ["one and two processes give other batches"])
    runs = bench.race(jobs)
    rates = {name: [run["rows"] / run["wall"] for run in own] for name, own in runs.items()}
    times = ratios(rates["Two processes"], rates["One process"])
    cells = {f"{name}, rows/s": report.spread(own) for name, own in rates.items()} | {
        "Times": report.spread(times),
        "The loader's own CPU, % of one process's time": report.spread(
            [100 * run["cpu"] / run["wall"] for run in runs["One process"]]
        ),
    }
    goal = Goal(workload, "least", "Two processes, times one", times, TIMES, "x")
    return Outcome([{"Python step": workload} | cells], [goal])


ROWS = {"cleaner": cleaner, "timm": timm}
