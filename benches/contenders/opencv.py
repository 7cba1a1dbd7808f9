"""OpenCV: it decodes straight to RGB, resizes in uint8, and scales into a batch that it reuses."""

import random
from collections.abc import Iterator

import cv2
import numpy as np

from benches.harness.job import Job
from benches.workloads.images import BATCH_SIZE, SIDE, box, shuffled_files
from benches.workloads.text import SEED, Batch


def prepare(job: Job) -> Iterator[Batch]:
    cv2.setNumThreads(1)
    return _batches(shuffled_files(job.files[0]), job.task == "train")


def _batches(files: list[tuple[str, int]], train: bool) -> Iterator[Batch]:
    rng, flags = random.Random(SEED), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    small = np.empty((SIDE, SIDE, 3), np.uint8)
    images = np.empty((BATCH_SIZE, SIDE, SIDE, 3), np.float32)
    for start in range(0, len(files), BATCH_SIZE):
        paths, labels = zip(*files[start : start + BATCH_SIZE], strict=True)
        for path, out in zip(paths, images, strict=False):
            with open(path, "rb", buffering=0) as file:
                image = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
            if train:
                top, left, height, width = box(rng, *image.shape[:2])
                image = image[top : top + height, left : left + width]
            cv2.resize(image, (SIDE, SIDE), small, interpolation=cv2.INTER_LINEAR)
            if train and rng.random() < 0.5:
                cv2.flip(small, 1, small)
            cv2.addWeighted(small, 2 / 255, small, 0, -1, out, cv2.CV_32F)
        yield {"image": images[: len(paths)], "label": np.array(labels)}
