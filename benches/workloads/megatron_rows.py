"""Megatron's batches, as every contender must give them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

LENGTH = 1024
TYPES = {"tokens": "int64", "labels": "int64", "loss_mask": "float32", "position_ids": "int64"}


def audit(batches: Iterable[dict[str, Any]]) -> dict[str, float]:
    """The rows, the predictions and their mean id. Raises for a batch that is not Megatron's."""
    rows = tokens = total = 0
    for tensors in batches:
        batch = {name: np.asarray(tensor) for name, tensor in tensors.items()}
        counts = batch["loss_mask"] == 1
        if (
            {name: str(array.dtype) for name, array in batch.items()} != TYPES
            or (batch["position_ids"] != np.arange(LENGTH)).any()
            or (batch["labels"][:, :-1] != batch["tokens"][:, 1:])[counts[:, :-1]].any()
        ):
            raise ValueError("not a batch of Megatron's")
        rows, tokens = rows + len(counts), tokens + int(counts.sum())
        total += int(batch["labels"].sum())
    return {"rows": rows, "tokens": tokens, "mean_id": total / tokens}
