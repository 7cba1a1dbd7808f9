"""Feedmill's vision recipes, as a user writes them."""

import feedmill as fm
from benches.harness.job import Job
from benches.workloads.recipes import BATCH_SIZE, MEAN, POLICY, SMALLER_SIDE, STD
from benches.workloads.text import SEED

STEPS = {
    "deit": 'decode(precise=True) | random_resized_crop(224, interpolation="bicubic") | flip_lr'
    f'| rand_augment("{POLICY}", "bicubic") | normalize({MEAN}, {STD})'
    f'| random_erasing(0.25, mode="pixel") | channels_first | batch({BATCH_SIZE})'
    "| mixup(0.8, 1.0)",
    "dino": f"dino(exif=False) | batch({BATCH_SIZE})",
    "large": f"decode(precise=True, min_size={SMALLER_SIDE})"
    f'| pillow_resize_small({SMALLER_SIDE}, "bilinear") | central_crop(224) | batch({BATCH_SIZE})',
}


def prepare(job: Job) -> fm.Loader:
    pipe = fm.read(job.files).shuffle().keep("image", "label").then(STEPS[job.task])
    return pipe.load(seed=SEED, threads=job.threads)
