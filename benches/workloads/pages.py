"""LayoutLM's pretraining batches, as every contender must make them, and their audit."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from benches.workloads.text import NO_LOSS, Batch

MODEL = "google-bert/bert-base-uncased"
LENGTH, SIDE, BATCH_SIZE = 512, 224, 32
SPECIAL = PAD, UNK, START, END, MASK = 0, 100, 101, 102, 103


@dataclass(frozen=True)
class Shares:
    """How much of the tokens, the images and the lines each objective takes."""

    masked: float
    mismatched: float
    covered: float


DROPPED = 0.25
"""The share of mismatched images that are black."""

TASKS = {"layoutlm": Shares(0.15, 0.2, 0.15), "layoutlm, undisturbed": Shares(0, 0, 0)}
"""The second is never timed. It shows that the contenders make the same pixels."""


def audit(batches: Iterable[Batch]) -> dict[str, int]:
    """Totals over an epoch, which do not depend on the order of its rows."""
    totals: Counter[str] = Counter()
    short = 0
    for batch in batches:
        rows, ids, labels = len(batch["input_ids"]), batch["input_ids"], batch["labels"]
        short += rows != BATCH_SIZE
        shapes = {
            "bbox": (LENGTH, 4),
            "image": (3, SIDE, SIDE),
            "image_mask_label": (),
        }
        for name, array in batch.items():
            dtype, shape = "uint8" if name == "image" else "int64", shapes.get(name, (LENGTH,))
            if (array.dtype, array.shape) != (dtype, (rows, *shape)) or short > 1:
                raise ValueError(f"not a batch of layoutlm: {name} is {array.dtype}{array.shape}")
            totals[f"rows with {name}"] += rows
        original = np.where(labels == NO_LOSS, ids, labels)
        sums = {"rows": rows, "tokens": batch["attention_mask"].sum(), "ids": original.sum()}
        sums |= {"boxes": batch["bbox"].sum(), "masked": (labels != NO_LOSS).sum()}
        if "image" in batch:
            sums["pixels"] = (batch["image"].sum((0, 2, 3), dtype=np.int64) * [1, 2, 3]).sum()
        if "image_mask_label" in batch:
            lines = batch["imline_mask_label"][batch["image_mask_label"] == 0]
            sums |= {"mismatched": batch["image_mask_label"].sum()}
            sums |= {"covered": (lines == 1).sum(), "aligned": (lines != NO_LOSS).sum()}
        totals.update({name: int(total) for name, total in sums.items()})
    return dict(totals)


def faults(totals: dict[str, int]) -> list[str]:
    """The objectives whose shares are off."""
    shares = {"masked": (totals["masked"] / totals["tokens"], 0.14, 0.16)}
    if "mismatched" in totals:
        shares["mismatched"] = totals["mismatched"] / totals["rows"], 0.13, 0.27
        shares["covered"] = totals["covered"] / totals["aligned"], 0.13, 0.17
    return [f"{v:.1%} are {name}" for name, (v, low, high) in shares.items() if not low < v < high]
