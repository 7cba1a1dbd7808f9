"""The engine on two cores: scaling, its serial share, taking a batch, and a busy Python thread."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from benches.contenders import FEEDMILL
from benches.harness import process, report
from benches.harness.bench import Bench, check
from benches.harness.job import Job
from benches.harness.outcome import Goal, Outcome, Unmeasurable, ratios
from benches.suites import images
from benches.workloads.text import TASKS, Task

SCALING_PERCENT, SERIAL_PERCENT, TAKE_MICROSECONDS, SLOWDOWN_PERCENT = 95, 1, 20, 5


def text(task: Task, bench: Bench) -> Outcome:
    if len(bench.plain) < 2:
        raise Unmeasurable("this needs two shards")
    halves = [bench.job(FEEDMILL, task, bench.plain[first::2]) for first in range(2)]
    return _measure(bench, str(task), bench.job(FEEDMILL, task, bench.plain), halves)


def photos(bench: Bench) -> Outcome:
    def job(times: int) -> Job:
        return Job("mill_images", "train", [images.folder(bench, times)], "")

    return _measure(bench, "Images, training", job(2), [job(1)] * 2)


def _measure(bench: Bench, workload: str, whole: Job, halves: list[Job]) -> Outcome:
    cores = process.cores(2) or []
    if len(cores) < 2 or not Path("/proc/self/schedstat").exists():
        raise Unmeasurable("this needs two cores, and Linux's account of each thread's time")
    bench = bench.briefer()
    whole, *halves = (replace(job, cores=cores, seconds=bench.seconds) for job in [whole, *halves])

    threads, processes = [], []
    for _ in range(2 * bench.rounds - 1):
        threads.append(process.run(replace(whole, threads=2, measure="engine.serial")))
        processes.append(process.run_together(halves))
    together, apart = threads[0]["rows"], sum(run["rows"] for run in processes[0])
    same = abs(apart / together - 1) < 0.02
    check(whole, [] if same else [f"the halves have {apart:g} rows, the whole {together:g}"])
    by_threads = [run["rows"] / run["wall"] for run in threads]
    by_processes = [sum(run["rows"] / run["wall"] for run in pair) for pair in processes]
    serial = [100 * (1 - run["pool"] / run["cpu"]) for run in threads]
    python = [100 * run["python"] / run["cpu"] for run in threads]

    measures = ["pipelines.epoch", "engine.beside_thread", "engine.beside_process", "engine.take"]
    alone, *beside, taken = bench.race({m: replace(whole, measure=m) for m in measures}).values()
    by_thread, by_process = (
        [100 * (run["wall"] / base["wall"] - 1) for run, base in zip(runs, alone, strict=True)]
        for runs in beside
    )
    keys = ("take", "take_cpu", "drop", "bare")
    take, cpu, drop, bare = ([1e6 * run[key] for run in taken] for key in keys)

    scaling = ratios(by_threads, by_processes, 100)
    goals = [
        Goal(workload, "least", "Two threads, % of two processes", scaling, SCALING_PERCENT, "%"),
        Goal(workload, "most", "Serial share, %", serial, SERIAL_PERCENT, "%"),
        Goal(workload, "most", "Taking a batch, µs", take, TAKE_MICROSECONDS, " µs"),
        Goal(workload, "most", "Slowed by a busy thread, %", by_thread, SLOWDOWN_PERCENT, "%"),
    ]
    share = max(median(serial), 0) / 100
    parallel = {
        "Two threads, rows/s": report.spread(by_threads),
        "Two processes, rows/s": report.spread(by_processes),
        "Serial, %": report.spread(serial),
        "In Python's thread, %": report.spread(python),
        "Room on 64 cores": f"{1 / (share + (1 - share) / 64):.0f}x",
    }
    in_python = {
        "Taking a batch, µs": report.spread(take),
        "Its CPU time, µs": report.spread(cpu),
        "Three empty arrays, µs": report.spread(bare),
        "Dropping it, µs": report.spread(drop),
        "Slowed by a busy thread, %": report.spread(by_thread),
        "By a busy process, %": report.spread(by_process),
    }
    return Outcome([{"Workload": workload} | cells for cells in (parallel, in_python)], goals)


ROWS = {name: partial(text, task) for name, task in TASKS.items()} | {"images": photos}
