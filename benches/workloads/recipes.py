"""The vision recipes, as both contenders must do them, and their audit.

`deit` and `dino` are those of `examples/`. `large` decodes a 12-megapixel photo at a reduced scale,
resizes its shorter side to 256, and cuts out the middle 224.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from benches.workloads.text import Batch

BATCH_SIZE = 32
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
POLICY = "rand-m9-mstd0.5-inc1"
LARGE = (4032, 3024)
SMALLER_SIDE = 256


def audit(batches: Iterable[Batch]) -> dict[str, Any]:
    """The type of each field of images, and the mean and deviation of its values."""
    values: dict[str, list[np.ndarray]] = {}
    for batch in batches:
        for name, array in ((name, np.asarray(array)) for name, array in batch.items()):
            if array.ndim == 4:
                values.setdefault(f"{name} {array.dtype}{array.shape[1:]}", []).append(
                    array[:, ::2, ::5, ::2].flatten()
                )
    joined = {name: np.concatenate(parts).astype(float) for name, parts in values.items()}
    fields = {name: [all_.mean(), all_.std()] for name, all_ in joined.items()}
    return {"fields": fields, "batches": max(map(len, values.values()))}


def faults(task: str, found: dict[str, Any], expected: dict[str, Any]) -> list[str]:
    """How an audit differs from Feedmill's: at all, or for random work by more than chance."""
    theirs, ours = found["fields"], expected["fields"]
    if theirs.keys() != ours.keys():
        return [f"the images are {list(theirs)}, not {list(ours)}"]
    # A batch has one draw of `mixup`, which moves the deviation by up to three tenths.
    limit = 1e-6 if task == "large" else 0.7 / expected["batches"] ** 0.5
    return [
        f"the mean and deviation of {name} are {theirs[name]}, not {ours[name]}"
        for name in ours
        if not np.allclose(theirs[name], ours[name], rtol=0, atol=limit)
    ]
