"""torchvision: its own JPEG decoder, the uint8 resize, and scaling into a batch that it reuses."""

import random
from collections.abc import Iterator

import numpy as np
import torch
from torchvision.io import ImageReadMode, decode_jpeg, read_file
from torchvision.transforms.v2.functional import resize_image

from benches.harness.job import Job
from benches.workloads.images import BATCH_SIZE, SIDE, box, shuffled_files
from benches.workloads.text import SEED, Batch


def prepare(job: Job) -> Iterator[Batch]:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    return _batches(shuffled_files(job.files[0]), job.task == "train")


def _batches(files: list[tuple[str, int]], train: bool) -> Iterator[Batch]:
    rng, images = random.Random(SEED), torch.empty(BATCH_SIZE, SIDE, SIDE, 3)
    for start in range(0, len(files), BATCH_SIZE):
        paths, labels = zip(*files[start : start + BATCH_SIZE], strict=True)
        for path, out in zip(paths, images, strict=False):
            image = decode_jpeg(read_file(path), ImageReadMode.RGB)
            if train:
                top, left, height, width = box(rng, *image.shape[1:])
                image = image[:, top : top + height, left : left + width]
            image = resize_image(image, [SIDE, SIDE], antialias=False)
            if train and rng.random() < 0.5:
                image = image.flip(-1)
            out.copy_(image.permute(1, 2, 0)).mul_(2 / 255).sub_(1)
        yield {"image": images[: len(paths)].numpy(), "label": np.array(labels)}
