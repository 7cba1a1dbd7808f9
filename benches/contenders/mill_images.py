"""Feedmill's image work, as a user writes it."""

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.images import BATCH_SIZE, SIDE
from benches.workloads.text import SEED

STEPS = {
    "train": f"decode_jpeg_and_inception_crop({SIDE}) | flip_lr",
    "eval": f"decode | resize({SIDE})",
}


def prepare(job: Job) -> fm.Loader:
    steps = f'{STEPS[job.task]} | value_range(-1, 1) | keep("image", "label")'
    pipe = fm.read(job.files).shuffle().then(steps).batch(BATCH_SIZE)
    return pipe.load(seed=SEED, threads=job.threads)
