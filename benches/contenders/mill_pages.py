"""Feedmill's `layoutlm`, as a user writes it."""

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.pages import BATCH_SIZE, LENGTH, TASKS
from benches.workloads.text import SEED


def prepare(job: Job) -> fm.Loader:
    manifest, textract, images = [*job.files, None][:3]
    shares = TASKS[job.task]
    pages = fm.read(manifest, format="sagemaker", textract_path=textract, images_path=images)
    rows = pages.shuffle().layoutlm(
        job.tokenizer,
        LENGTH,
        shares.masked,
        shares.mismatched,
        shares.covered,
        family="v2" if images else "v1",
    )
    return rows.batch(BATCH_SIZE).load(seed=SEED, threads=job.threads)
