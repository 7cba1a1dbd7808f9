"""Keeps the filler rows of `remainder="pad"` out of losses and metrics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from accelerate.utils import recursively_apply
from transformers.trainer_pt_utils import find_batch_size

from .._filler import MASK, cut_filler, real_rows, sides
from .._frameworks import Batch
from .._loader import Loader

IGNORE = -100


def strip(batch: Batch) -> tuple[Batch, int]:
    """The batch without `_mask` and its filler rows, and the number of real ones."""
    if MASK not in batch:
        return batch, find_batch_size(batch) or 0
    fields = {name: value for name, value in cut_filler(batch).items() if name != MASK}
    return fields, real_rows(batch)


class Evaluation:
    """One pass over a validation loader, in the form that `Trainer.evaluation_loop` takes.

    Accelerate's own loaders would deal the batches among the ranks a second time.
    """

    # What Accelerate asks of the loader that is running.
    end_of_dataloader = False
    remainder = -1

    def __init__(self, loader: Loader, trainer: Any, replicas: int) -> None:
        """So many `replicas`, under tensor or context parallelism, work on the same rows."""
        self._loader, self._accelerator = loader, trainer.accelerator
        self._counts = trainer.args.process_index % replicas == 0
        # Each of these ranks has the loss of its own part of the rows, and those add up.
        self._parts: int = trainer.get_cp_size()
        # A causal model's loss leaves out each row's first label.
        self._first_label = int(trainer._loss_shifts_labels)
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
                each = sides(following) if MASK in following else 1
                (batch, real), following = strip(following), next(batches, None)
                self._weight = self._count_labels(batch.get("labels"), real)
                counted = real * each if self._counts else 0
                self._real = self._everywhere([counted], torch.int64).flatten().tolist()
                self.rows += sum(self._real) // each
                self.end_of_dataloader = following is None
                yield batch
        finally:
            accelerator.gradient_state._remove_dataloader(self)

    def _count_labels(self, labels: Any, real: int) -> int:
        """What a batch's mean loss is a mean of: its tokens' labels, or else its rows."""
        if not torch.is_tensor(labels) or labels.ndim < 2 or labels.is_floating_point():
            return real
        return int((labels[:real, self._first_label :] != IGNORE).sum())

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
        return float(total / weight) * self._parts

    def gather(self, data: Any) -> Any:
        """The real rows of all ranks. The loop calls this on the loss first, if there is one."""
        most = max(self._real)
        if self._loss is not None:
            data, self._loss = self._loss.repeat(most), None

        def from_all_ranks(tensor: torch.Tensor) -> Any:
            if tensor.ndim == 0:
                return self._accelerator.gather(tensor)
            rows = tensor.new_zeros((most, *tensor.shape[1:]))
            rows[: len(tensor)] = tensor[:most]
            ranks = self._accelerator.gather(rows).unflatten(0, (len(self._real), most))
            return torch.cat([own[:real] for own, real in zip(ranks, self._real, strict=True)])

        return recursively_apply(from_all_ranks, data)
