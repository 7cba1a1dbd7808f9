"""Pipelines as the data of Lightning's `Trainer`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any

from lightning.pytorch import LightningDataModule

from ._frameworks import Batch
from ._loader import Loader
from ._pipeline import Pipeline
from .torch import AllRanks

__all__ = ["DataModule"]


class DataModule(LightningDataModule):
    """Loads batched pipelines once the ranks are up, and keeps the training place in checkpoints.

        trainer.fit(model, datamodule=DataModule(train, validation, seed=0), ckpt_path="last")

    `options` are those of `Pipeline.load`, and `strict` is that of `load_state_dict`.
    """

    def __init__(
        self,
        train: Pipeline | None = None,
        validation: Pipeline | None = None,
        test: Pipeline | None = None,
        predict: Pipeline | None = None,
        *,
        strict: bool = True,
        **options: Any,
    ) -> None:
        super().__init__()
        self._pipelines = {"train": train, "val": validation, "test": test, "predict": predict}
        self._strict, self._options = strict, options
        self._training: _Training | None = None

    def _load(self, name: str) -> Any:
        if (pipeline := self._pipelines[name]) is None:
            return []
        device = self.trainer.strategy.root_device if self.trainer else None
        options: dict[str, Any] = {"framework": "torch", "restart": name != "train"}
        if device is not None and device.type == "cuda":
            options["device"] = device
        return pipeline.load(**options | self._options)

    def _reads_ahead(self) -> bool:
        """Lightning does when it cannot otherwise tell which batch is an epoch's last."""
        if not self.trainer or self.trainer.num_training_batches != math.inf:
            return False
        step = self.trainer.lightning_module.training_step
        return "dataloader_iter" not in inspect.signature(step).parameters

    def train_dataloader(self) -> Any:
        # One loader serves every call, or reloading it would start the data again.
        if self._training is None and self._pipelines["train"] is not None:
            self._training = _Training(self._load("train"), self._strict, self._reads_ahead)
        return self._training or []

    def val_dataloader(self) -> Any:
        return self._load("val")

    def test_dataloader(self) -> Any:
        return self._load("test")

    def predict_dataloader(self) -> Any:
        return self._load("predict")


class _Training(AllRanks):
    """The training batches.

    If Lightning holds one batch ahead of the step, the state is that from before that batch. It
    drops the batch when it ends an epoch early, so a new loop starts with it again.
    """

    def __init__(self, loader: Loader, strict: bool, reads_ahead: Callable[[], bool]) -> None:
        super().__init__(loader, strict)
        self._reads_ahead = reads_ahead
        self._last: tuple[dict[str, Any], Batch] | None = None

    def __iter__(self) -> Iterator[Batch]:
        if self._last and self._reads_ahead():
            yield self._last[1]
        batches = iter(self.loader)
        while True:
            state, batch = self.loader.state_dict(), next(batches, None)
            self._last = None if batch is None else (state, batch)
            if batch is None:
                return
            yield batch

    def state_dict(self) -> dict[str, str]:
        held = self._last if self._reads_ahead() else None
        return self._gather(held[0] if held else self.loader.state_dict())

    def load_state_dict(self, state: Any) -> None:
        super().load_state_dict(state)
        self._last = None
