"""What the suites share: the data, the length of a run, and the audits taken so far."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download

from benches.harness import corpus, process
from benches.harness.job import Job, Result
from benches.harness.outcome import Unmeasurable
from benches.workloads import source_code, text_audit
from benches.workloads.text import CODE, TASKS, Task
from benches.workloads.text_audit import Audit

QUICK_BYTES = 700_000


class CheckError(Exception):
    """Two contenders did not do the same work, which voids their row."""


@dataclass
class Bench:
    """One run of the command."""

    data: Path
    patterns: dict[str, str]
    """The shards of each language in `data`."""
    photos: Path
    """A folder of JPEG files."""
    documents: Path
    """The folder of Textract results and page images."""
    scratch: Path
    rounds: int
    seconds: float
    """The least timed length of a run."""
    quick: bool
    """Whether to use little data, to try the command out."""
    all_shards: bool
    record: bool
    """Whether instruction counts replace the stored ones."""
    _plain: dict[str, list[Path]] = field(default_factory=dict)
    _audits: dict[tuple[str, ...], Audit] = field(default_factory=dict)

    def stored(self, language: str) -> list[Path]:
        """The shards as they were given."""
        if files := sorted(self.data.glob(self.patterns[language])):
            return files
        raise Unmeasurable(f"no file matches {self.data / self.patterns[language]}; see --data")

    def shards(self, language: str) -> list[Path]:
        """The shards, decompressed. `CODE` is a language too."""
        if language not in self._plain:
            folder = self.scratch / language
            if language == CODE:
                files = source_code.write(folder)
            else:
                files = corpus.unpack(self.stored(language), folder)
            if self.quick:
                files = [corpus.sample(file, file, QUICK_BYTES) for file in files[:2]]
            self._plain[language] = files
        return self._plain[language]

    @cached_property
    def plain(self) -> list[Path]:
        return self.shards("English")

    def describe(self, language: str) -> str:
        files = self.shards(language)
        return f"{language}: {corpus.size(files) / 1e6:.1f} MB of JSON lines, shards: {len(files)}."

    def job(self, contender: str, task: Task, files: list[Path], **options: Any) -> Job:
        """A text task, on one core unless `options` say otherwise."""
        paths, options = [str(file) for file in files], {"cores": process.cores(1)} | options
        return Job(contender, task.name, paths, hub_file(task.model), **options)

    def audit(self, job: Job) -> Audit:
        """What an epoch of `job` holds, from an untimed run that also warms the page cache."""
        key = (job.contender, job.task, job.tokenizer, *job.files)
        if key not in self._audits:
            found = Audit(**process.run(replace(job, measure="audits.text")))
            check(job, text_audit.faults(TASKS[job.task], found))
            self._audits[key] = found
        return self._audits[key]

    def tokens(self, job: Job, timed: Result) -> int:
        """The non-padding tokens of a timed epoch, which its seed makes the same as the audit's."""
        audit = self.audit(job)
        check_rows(job, [timed], audit.rows)
        return audit.tokens

    def briefer(self, share: float = 2 / 3) -> "Bench":
        """With shorter runs, for a suite that has many."""
        return replace(self, seconds=self.seconds * share)

    def race(self, jobs: Mapping[str, Job]) -> dict[str, list[Result]]:
        """Each job's result in each round. They take turns, in an order that flips each round."""
        results: dict[str, list[Result]] = {name: [] for name in jobs}
        for number in range(self.rounds):
            for name in list(jobs)[:: -1 if number % 2 else 1]:
                results[name].append(process.run(replace(jobs[name], seconds=self.seconds)))
        return results


def check(job: Job, faults: list[str]) -> None:
    if faults:
        raise CheckError(f"in {job.contender} on {job.task}, {'; '.join(faults)}")


def check_rows(job: Job, results: list[Result], rows: int) -> None:
    counts = {result["rows"] for result in results} - {rows}
    check(job, [f"one epoch had {rows} rows and another {count:g}" for count in counts])


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@cache
def hub_file(model: str, name: str = "tokenizer.json") -> str:
    return str(hf_hub_download(model, name))
