"""What the suites share: the corpus, the chosen rows, and the audits taken so far."""

import sys
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download

from benches.contenders import Peer
from benches.harness import process
from benches.harness.job import Job
from benches.harness.worker import Result
from benches.workloads import text_audit
from benches.workloads.text import TASKS, Task
from benches.workloads.text_audit import Audit


@dataclass
class Bench:
    """One run of the command."""

    stored: list[Path]
    """The shards as they were given."""
    plain: list[Path]
    """The same shards, decompressed."""
    photos: Path
    """A folder of JPEG files."""
    scratch: Path
    tasks: list[Task]
    peers: list[Peer]
    rounds: int
    all_shards: bool
    documents: Path
    """The folder of Textract results and page images."""
    faults: list[str] = field(default_factory=list)
    """Failed checks, any of which voids the figures."""
    _audits: dict[tuple[str, ...], Audit] = field(default_factory=dict)

    def job(self, contender: str, task: Task, files: list[Path], **options: Any) -> Job:
        paths = [str(file) for file in files]
        return Job(contender, task.name, paths, _tokenizer_file(task.model), **options)

    def audit(self, job: Job) -> Audit:
        """What an epoch of `job` holds, from an untimed run that also warms the page cache."""
        key = (job.contender, job.task, *job.files)
        if key not in self._audits:
            found = self._audits[key] = Audit(**process.run(replace(job, measure="audit")))
            self.blame(job, text_audit.faults(TASKS[job.task], found))
        return self._audits[key]

    def tokens(self, job: Job, timed: Result) -> int:
        """The non-padding tokens of a timed epoch, which its seed makes the same as the audit's."""
        audit = self.audit(job)
        if timed["rows"] != audit.rows:
            self.blame(job, [f"one epoch had {audit.rows} rows and another {timed['rows']}"])
        return audit.tokens

    def blame(self, job: Job, faults: list[str]) -> None:
        self.faults += [f"in {job.contender} on {job.task}, {fault}" for fault in faults]


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@cache
def _tokenizer_file(model: str) -> str:
    return str(hf_hub_download(model, "tokenizer.json"))
