"""The language-model tasks on one core, from raw files to batches, beside peers and the floor."""

from functools import partial
from statistics import median

from benches.contenders import FEEDMILL, PEERS
from benches.harness import corpus, report
from benches.harness.bench import Bench, check, hub_file
from benches.harness.job import Job, Result
from benches.harness.outcome import Goal, Outcome, ratios
from benches.suites import tokenizers
from benches.workloads import text_audit
from benches.workloads.text import LANGUAGES, TASKS, Task

OURS, FLOOR = "Feedmill", "our tokenizer alone"
FLOOR_PERCENT = {"bert": 65, "masked_lm": 65, "causal_lm": 75, "span_corruption": 65}
"""The targets for English."""


def measure(task: Task, language: str, bench: Bench) -> Outcome:
    plain, workload = bench.shards(language), f"{task}, {LANGUAGES[language]}"
    peers = [peer for peer in PEERS if (task.name, language) in peer.targets]
    jobs = {OURS: bench.job(FEEDMILL, task, plain)}
    for peer in peers:
        files = plain[: None if bench.all_shards else peer.shards]
        jobs[peer.title] = bench.job(peer.module, task, files)
    tolerances = {peer.title: peer.tolerance for peer in peers}
    read = {name: plain[: len(job.files)] for name, job in jobs.items()}
    for name, job in jobs.items():
        ours, theirs = bench.audit(bench.job(FEEDMILL, task, read[name])), bench.audit(job)
        check(job, text_audit.differences(task, ours, theirs, tolerances.get(name, 0)))

    results = bench.briefer(1 / 2).race(
        {FLOOR: tokenizers.alone(hub_file(task.model), plain)} | jobs
    )
    rates, lines = {}, []
    for name, job in jobs.items():
        size, audit = corpus.size(read[name]), bench.audit(job)
        rates[name] = _rates(bench, job, results[name], size / corpus.size(plain))
        lines.append(
            {
                "Workload": workload,
                "Contender": name,
                "MB read": f"{size / 1e6:.1f}",
                "Rows filled": f"{audit.tokens / (audit.rows * task.length):.1%}",
                "M tokens/CPU s": report.spread(rates[name]["Per CPU s"]),
                "Set-up, CPU s": f"{median(run['setup_cpu'] for run in results[name]):.2f}",
                "Run, s": report.run_length(results[name]),
            }
        )

    goals = []
    for peer in peers:
        times = {how: ratios(rates[OURS][how], rate) for how, rate in rates[peer.title].items()}
        cells = {how: report.spread(values) for how, values in times.items()}
        lines.append({"Workload": workload, "Feedmill against": peer.title} | cells)
        target = peer.targets[task.name, language]
        goals.append(Goal(workload, "peer", peer.title, times["Per CPU s"], target))
    alone = [run["cold"] + run["warm"] for run in results[FLOOR]]
    shares = ratios(alone, [run["cpu"] for run in results[OURS]], 100)
    target = FLOOR_PERCENT[task.name] if language == "English" else None
    goals.append(Goal(workload, "floor", FLOOR, shares, target))
    versions = report.versions(*(package for peer in peers for package in peer.packages))
    return Outcome(lines, goals, versions, bench.describe(language))


def _rates(bench: Bench, job: Job, runs: list[Result], share: float) -> dict[str, list[float]]:
    """Millions of tokens a second. A peer that reads a `share` bears that share of its set-up."""
    millions = [bench.tokens(job, run) / 1e6 for run in runs]
    seconds = {
        "Per CPU s": [run["cpu"] for run in runs],
        "Per wall s": [run["wall"] for run in runs],
        "Per CPU s, with set-up": [run["cpu"] + share * run["setup_cpu"] for run in runs],
    }
    return {how: ratios(millions, taken) for how, taken in seconds.items()}


ROWS = {
    f"{name}/{language.lower()}": partial(measure, task, language)
    for language in LANGUAGES
    for name, task in TASKS.items()
}
