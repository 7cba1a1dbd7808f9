"""Time to the first batch, fresh and resumed, and peak memory, as the corpus grows."""

import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from benches.contenders import FEEDMILL
from benches.harness import corpus, process, report
from benches.harness.bench import Bench, progress

TARGET_SECONDS = 1
TARGET_MB = 600
ENLARGED = 10
HEADER = ["Task", "Corpus", "First batch, s", "After a resume, s", "Target", "Peak MB", "Target"]


def run(bench: Bench) -> str:
    rows = []
    for times in (1, ENLARGED):
        for form in corpus.SUFFIXES:
            title = f"{corpus.size(bench.plain) * times / 1e6:.0f} MB, {form}"
            progress(f"start: {title}")
            with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
                if times == 1:
                    files = corpus.convert(bench.plain, Path(folder), form)
                else:
                    files = corpus.enlarge(bench.plain, Path(folder), form, times)
                rows.append([str(bench.tasks[0]), title, *_measure(bench, files)])
    return report.table(HEADER, rows)


def _measure(bench: Bench, files: list[Path]) -> list[str]:
    job = bench.job(FEEDMILL, bench.tasks[0], files, measure="first_batch", threads=None)
    survey = process.run(replace(job, measure="survey"))
    fresh = [process.run(job) for _ in range(bench.rounds)]
    resumed = [process.run(replace(job, state=survey["state"])) for _ in range(bench.rounds)]
    if any(result["digest"] != survey["digest"] for result in resumed):
        bench.blame(job, ["a resumed run gave another batch than the unbroken one"])

    waits = [[result["wall"] for result in results] for results in (fresh, resumed)]
    peak = survey["peak_bytes"] / 1e6
    return [
        *map(report.spread, waits),
        report.verdict(f"{TARGET_SECONDS} s", max(map(median, waits)) <= TARGET_SECONDS),
        f"{peak:.0f}",
        report.verdict(f"{TARGET_MB} MB", peak < TARGET_MB),
    ]
