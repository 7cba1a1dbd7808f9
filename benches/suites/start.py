"""Time to the first batch, fresh and resumed, and peak memory, as the corpus grows."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from benches.contenders import FEEDMILL
from benches.harness import corpus, process, report
from benches.harness.bench import Bench, check
from benches.harness.outcome import Outcome
from benches.workloads.text import TASKS

TASK = TASKS["bert"]
TARGET_SECONDS = 1
TARGET_MB = 600
ENLARGED = 10
HEADER = ["Task", "Corpus", "First batch, s", "After a resume, s", "Target", "Peak MB", "Bound"]


def measure(times: int, form: str, bench: Bench) -> Outcome:
    title = f"{corpus.size(bench.plain) * times / 1e6:.0f} MB, {form}"
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        if times == 1:
            files = corpus.convert(bench.plain, Path(folder), form)
        else:
            files = corpus.enlarge(bench.plain, Path(folder), form, times)
        cells = [str(TASK), title, *_measure(bench, files)]
    return Outcome([dict(zip(HEADER, cells, strict=True))])


def _measure(bench: Bench, files: list[Path]) -> list[str]:
    job = bench.job(
        FEEDMILL, TASK, files, measure="pipelines.first_batch", threads=None, cores=None
    )
    survey = process.run(replace(job, measure="pipelines.survey"))
    fresh = [process.run(job) for _ in range(bench.rounds)]
    resumed = [process.run(replace(job, state=survey["state"])) for _ in range(bench.rounds)]
    same = all(result["digest"] == survey["digest"] for result in resumed)
    check(job, [] if same else ["a resumed run gave another batch than the unbroken one"])
    waits = [[result["wall"] for result in results] for results in (fresh, resumed)]
    peak = survey["peak_bytes"] / 1e6
    return [
        *map(report.spread, waits),
        report.verdict(f"{TARGET_SECONDS} s", max(map(median, waits)) <= TARGET_SECONDS),
        f"{peak:.0f}",
        report.verdict(f"{TARGET_MB} MB", peak < TARGET_MB),
    ]


ROWS = {
    f"{size}/{form}": partial(measure, times, form)
    for size, times in {"small": 1, "large": ENLARGED}.items()
    for form in corpus.SUFFIXES
}
