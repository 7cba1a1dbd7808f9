"""Cuts the filler rows of `remainder="pad"` from a batch of torch's tensors."""

from typing import Any

import torch

from ._frameworks import Batch, lists_images

MASK = "_mask"
# Flash attention's bounds of the documents, in all of a batch's rows laid end to end.
_BOUNDS = ("cu_seq_lens_q", "cu_seq_lens_k")
# Under `chat`, these list the images of the real rows, unless each row has its own as for SmolVLM.
_IMAGE_LISTS = ("pixel_values", "image_grid_thw")


def real_rows(batch: Batch) -> int:
    """How many rows of a padded batch are no filler. They come first."""
    return int(batch[MASK].sum())


def sides(batch: Batch) -> int:
    """How many rows each of a padded batch's records has: two for the pairs of `preference`."""
    return 2 if len(batch.get("completion_mask", ())) == 2 * len(batch[MASK]) else 1


def cut_filler(batch: Batch) -> Batch:
    """The real rows. A batch of nothing but filler stays whole, as each rank must run the model."""
    size, real = len(batch[MASK]), real_rows(batch)
    if real in (0, size):
        return batch

    def cut(name: str, value: Any) -> Any:
        if name in _BOUNDS:
            return value[value <= value[-1] // size * real]
        if name in _IMAGE_LISTS and lists_images(batch):
            return value
        if name == "position_ids" and "mm_token_type_ids" in batch and value.ndim == 3:
            return value[:, :real]
        if isinstance(value, dict):
            return {key: cut(key, item) for key, item in value.items()}
        if isinstance(value, tuple):
            return tuple(cut(name, item) for item in value)
        if sides(batch) == 2 and torch.is_tensor(value) and value.shape[:1] == (2 * size,):
            return torch.cat([value[:real], value[size : size + real]])
        has_rows = isinstance(value, list) or (torch.is_tensor(value) and value.ndim > 0)
        return value[:real] if has_rows and len(value) == size else value

    return {name: cut(name, value) for name, value in batch.items()}
