"""Lays a batch's rows end to end, as a trainer without a batch axis takes them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._errors import RecipeError

NO_LOSS = -100


class FlatRows(NamedTuple):
    """The tokens of a batch, and then its padding."""

    ids: NDArray[np.int64]
    labels: NDArray[np.int64]
    """The token after each."""
    positions: NDArray[np.int64]
    """0 where a document or a row starts."""
    tokens: int
    """How many are no padding."""
    joined: int
    """How many documents were joined to the one before, to keep to a limit."""


def flatten(
    batch: Mapping[str, Any], shifted: bool, size: int, context: int, most_documents: int | None
) -> FlatRows:
    """Fills `size` positions with the rows of `batch`, whose labels may be `shifted` already.

    No run of positions is longer than `context`, and there are up to `most_documents` of them.
    """
    if "input_ids" not in batch or "labels" not in batch:
        raise RecipeError(
            f"the batches hold {', '.join(batch)}, and torchtitan needs `input_ids` and `labels`"
            '\nhelp: end the recipe before its task, or give `causal_lm` `layout="shifted"`'
        )
    ids, labels = batch["input_ids"], batch["labels"]
    if not shifted:
        if labels.shape != ids.shape or ((labels != ids) & (labels != NO_LOSS)).any():
            raise RecipeError("the recipe's `labels` are not those of a causal language model")
        labels = np.pad(labels[:, 1:], [(0, 0), (0, 1)], constant_values=NO_LOSS)
    rows, length = ids.shape
    if length > context or rows * length > size:
        raise RecipeError(
            f"a batch of {rows} x {length} tokens does not fit torchtitan's microbatch of {size} "
            f"and its context of {context}\nhelp: lower the task's `length`, or the size of `batch`"
        )
    # What follows a row's last label affects no loss, so it is as good as padding.
    is_real = np.logical_or.accumulate(labels[:, ::-1] != NO_LOSS, axis=1)[:, ::-1]
    starts_row = np.broadcast_to(np.arange(length) == 0, ids.shape)
    starts = (batch["position_ids"] == 0) | starts_row if "position_ids" in batch else starts_row
    starts, starts_row = starts[is_real], starts_row[is_real]
    joined = max(int(starts.sum()) - most_documents, 0) if most_documents else 0
    if joined:
        inner = np.flatnonzero(starts & ~starts_row)
        if joined > len(inner):
            raise RecipeError(f"`max_num_documents` must be {rows} or more, which is one a row")
        starts[inner[-joined:]] = False
    places, padding = np.arange(len(starts)), size - len(starts)
    positions = places - np.maximum.accumulate(np.where(starts, places, 0))
    return FlatRows(
        np.concatenate([ids[is_real], np.zeros(padding, np.int64)]),
        np.concatenate([labels[is_real], np.full(padding, NO_LOSS, np.int64)]),
        np.concatenate([positions, np.arange(padding) % context]),
        len(starts),
        joined,
    )
