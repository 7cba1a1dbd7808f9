"""What one epoch holds, off the clock."""

from dataclasses import asdict

import numpy as np

from benches.harness.job import Job, Prepare, Result
from benches.workloads import images, megatron_rows, pages, recipes, text_audit, words
from benches.workloads.chat import NEWLINE_ID, STOP_ID
from benches.workloads.text import NO_LOSS, task_of


def text(prepare: Prepare, job: Job) -> Result:
    return asdict(text_audit.audit(task_of(job), prepare(job)))


def megatron(prepare: Prepare, job: Job) -> Result:
    return megatron_rows.audit(prepare(job))


def word_lm(prepare: Prepare, job: Job) -> Result:
    return words.audit(prepare(job))


def layoutlm(prepare: Prepare, job: Job) -> Result:
    return pages.audit(prepare(job))


def vision(prepare: Prepare, job: Job) -> Result:
    return recipes.audit(prepare(job))


def photos(prepare: Prepare, job: Job) -> Result:
    return images.audit(job.task, prepare(job))


def chat(prepare: Prepare, job: Job) -> Result:
    """Sums up the labels, less those after a stop token: TRL's tags take in the newline there, and
    Zephon adds a second stop token to a conversation."""
    rows = labelled = total = 0
    for batch in prepare(job):
        labels = batch["labels"]
        counts = labels != NO_LOSS
        is_newline = (labels[:, :-1] == STOP_ID) & (labels[:, 1:] == NEWLINE_ID)
        counts[:, 1:] &= ~is_newline
        counts[:, 2:] &= ~is_newline[:, :-1]
        rows += len(labels)
        labelled += int(counts.sum())
        total += int(labels[counts].sum())
    return {"rows": rows, "labels": labelled, "ids of the labels": total}


def vision_chat(prepare: Prepare, job: Job) -> Result:
    """Counts the pixel values, and sums up their bits, which their order does not change."""
    rows = values = checksum = 0
    for batch in prepare(job):
        pixels = np.asarray(batch["pixel_values"])
        rows, values = rows + len(batch["labels"]), values + pixels.size
        checksum += int(pixels.view(np.uint32).sum(dtype=np.uint64))
    return {"rows": rows, "values": values, "checksum": checksum}
