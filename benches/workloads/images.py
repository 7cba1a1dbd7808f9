"""The image work, as every contender must do it, and its audit.

`train` is decode, inception crop, bilinear resize, flip and scaling to [-1, 1]. `eval` is decode,
resize and scaling. Both read a folder of class folders in a shuffled order.
"""

import math
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benches.workloads.text import SEED, Batch

SIDE = 224
BATCH_SIZE = 64
AREA = (0.05, 1.0)
RATIO = (0.75, 1.33)
PROBE = (375, 500)
"""The size of the image whose red is its x and whose green is its y, so that a crop shows."""

_CELLS = 7


def shuffled_files(folder: str) -> list[tuple[str, int]]:
    """Each image's path and label."""
    classes = enumerate(sorted(Path(folder).iterdir()))
    files = [(str(file), label) for label, inner in classes for file in sorted(inner.iterdir())]
    return random.Random(SEED).sample(files, len(files))


def box(rng: random.Random, height: int, width: int) -> tuple[int, int, int, int]:
    """The top, left, height and width of a box, distributed as TensorFlow's."""
    least, most = (share * height * width for share in AREA)
    for _ in range(100):
        ratio = rng.uniform(*RATIO)
        tallest = min(int(math.sqrt(most / ratio)), int(width / ratio), height)
        shortest = math.ceil(math.sqrt(least / ratio))
        if shortest <= tallest:
            h = rng.randint(shortest, tallest)
            w = round(h * ratio)
            return rng.randint(0, height - h), rng.randint(0, width - w), h, w
    return 0, 0, height, width


def audit(task: str, batches: Iterable[Batch]) -> dict[str, Any]:
    """For `eval`, a thumbnail of each class in levels. For `train` on probes, the mean crop."""
    thumbnails, crops = {}, []
    for batch in batches:
        images = np.asarray(batch["image"])
        shaped = images.shape[1:] == (SIDE, SIDE, 3) and len(images) <= BATCH_SIZE
        if not shaped or images.dtype != np.float32 or np.abs(images).max() > 1.0001:
            raise ValueError(f"not a batch of images: {images.dtype}{images.shape}")
        if task == "eval":
            cells = images.reshape(-1, _CELLS, SIDE // _CELLS, _CELLS, SIDE // _CELLS * 3)
            cells = cells.mean(2).reshape(len(images), _CELLS, _CELLS, -1, 3).mean(3) * 127.5
            thumbnails |= dict(zip(batch["label"].tolist(), cells.tolist(), strict=True))
        else:
            across = (images[:, :, -1, 0] - images[:, :, 0, 0]).mean(1) / 2
            down = (images[:, -1, :, 1] - images[:, 0, :, 1]).mean(1) / 2
            ratio = abs(across) * PROBE[1] / (down * PROBE[0])
            crops += np.stack([abs(across) * down, ratio, across < 0], 1).tolist()
    if task == "eval":
        return {"thumbnails": [thumbnails[label] for label in sorted(thumbnails)]}
    return dict(zip(["area", "ratio", "flips"], np.mean(crops, 0).tolist(), strict=True))


def faults(found: dict[str, Any], expected: dict[str, Any]) -> list[str]:
    """How an audit differs from Feedmill's by more than rounding or chance can explain."""
    if "thumbnails" not in expected:
        limits = {"area": 0.025, "ratio": 0.025, "flips": 0.06}
        differing = [name for name in limits if abs(found[name] - expected[name]) > limits[name]]
        return [f"the mean of {n} is {found[n]:.3f}, not {expected[n]:.3f}" for n in differing]
    ours, theirs = np.array(expected["thumbnails"]), np.array(found["thumbnails"])
    if ours.shape != theirs.shape:
        return [f"there are {len(theirs)} photos, not {len(ours)}"]
    worst = np.abs(ours - theirs).mean((1, 2, 3)).max()
    return [f"a photo is {worst:.1f} levels from Feedmill's"] if worst > 2 else []
