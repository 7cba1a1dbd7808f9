"""What one epoch holds, off the clock."""

from dataclasses import asdict

from benches.harness.job import Job, Prepare, Result
from benches.workloads import images, megatron_rows, pages, text_audit, words
from benches.workloads.text import TASKS


def text(prepare: Prepare, job: Job) -> Result:
    return asdict(text_audit.audit(TASKS[job.task], prepare(job)))


def megatron(prepare: Prepare, job: Job) -> Result:
    return megatron_rows.audit(prepare(job))


def word_lm(prepare: Prepare, job: Job) -> Result:
    return words.audit(prepare(job))


def layoutlm(prepare: Prepare, job: Job) -> Result:
    return pages.audit(prepare(job))


def photos(prepare: Prepare, job: Job) -> Result:
    return images.audit(job.task, prepare(job))
