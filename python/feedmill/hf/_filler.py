"""Keeps the filler rows of `remainder="pad"` out of losses and metrics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from accelerate.utils import recursively_apply
from transformers.trainer_pt_utils import find_batch_size

from .._frameworks import Batch
from .._loader import Loader

MASK = "_mask"
IGNORE = -100


def strip(batch: Batch) -> tuple[Batch, int]:
    """The batch without `_mask` and its filler rows, and the number of real ones.

    A batch of nothing but filler stays whole, since each rank must run the model. So does one with
    bounds over all its rows, as for flash attention, whose filler has no labels anyway.
    """
    if MASK not in batch:
        return batch, find_batch_size(batch) or 0
    size, real = len(batch[MASK]), int(batch[MASK].sum())
    batch = {name: value for name, value in batch.items() if name != MASK}

    def cut(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: cut(item) for name, item in value.items()}
        if isinstance(value, tuple):
            return tuple(map(cut, value))
        has_rows = isinstance(value, list) or (torch.is_tensor(value) and value.ndim > 0)
        return value[:real] if has_rows and len(value) == size else value

    return (cut(batch) if 0 < real < size and "cu_seq_lens_q" not in batch else batch), real


class Evaluation:
    """One pass over a validation loader, in the form that `Trainer.evaluation_loop` takes.

    Accelerate's own loaders would deal the batches among the ranks a second time.
    """

    # What Accelerate asks of the loader that is running.
    end_of_dataloader = False
    remainder = -1

    def __init__(self, loader: Loader, accelerator: Any, counts: bool) -> None:
        """The rows count unless another rank, under tensor parallelism, has the same."""
        self._loader, self._accelerator, self._counts = loader, accelerator, counts
        self.rows = 0
        """The real rows so far, on all ranks."""
        self._real: list[int] = []
        self._weight = 0
        self._loss: Any = None
        self._sums = [0.0, 0.0]

    def __iter__(self) -> Iterator[Batch]:
        accelerator, batches = self._accelerator, iter(self._loader)
        following = next(batches, None)
        accelerator.gradient_state._add_dataloader(self)
        try:
            while following is not None:
                (batch, real), following = strip(following), next(batches, None)
                real, labels = real * self._counts, batch.get("labels")
                per_token = torch.is_tensor(labels) and labels.ndim > 1
                per_token = per_token and not batch["labels"].is_floating_point()
                self._weight = int((batch["labels"][:real] != IGNORE).sum()) if per_token else real
                self._real = self._everywhere([real], torch.int64).flatten().tolist()
                self.rows += sum(self._real)
                self.end_of_dataloader = following is None
                yield batch
        finally:
            accelerator.gradient_state._remove_dataloader(self)

    def _everywhere(self, numbers: list[Any], dtype: torch.dtype) -> Any:
        own = torch.tensor([numbers], dtype=dtype, device=self._accelerator.device)
        return self._accelerator.gather(own)

    def add_loss(self, loss: torch.Tensor) -> None:
        """Takes the mean loss of the last batch, which is NaN if it has no labels."""
        self._loss = loss
        if self._weight:
            self._sums = [self._sums[0] + float(loss) * self._weight, self._sums[1] + self._weight]

    def loss(self) -> float:
        """The mean over all ranks' labels, or rows if a row has one."""
        total, weight = self._everywhere(self._sums, torch.float32).cpu().double().sum(0)
        return float(total / weight)

    def gather(self, data: Any) -> Any:
        """The real rows of all ranks. The loop calls this on the loss first, if there is one."""
        most = max(self._real)
        if self._loss is not None:
            data, self._loss = self._loss.repeat(most), None

        def real_rows(tensor: torch.Tensor) -> Any:
            if tensor.ndim == 0:
                return self._accelerator.gather(tensor)
            rows = tensor.new_zeros((most, *tensor.shape[1:]))
            rows[: len(tensor)] = tensor[:most]
            ranks = self._accelerator.gather(rows).unflatten(0, (len(self._real), most))
            return torch.cat([own[:real] for own, real in zip(ranks, self._real, strict=True)])

        return recursively_apply(real_rows, data)
