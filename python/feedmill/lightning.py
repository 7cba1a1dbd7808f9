"""Pipelines as the data of Lightning's `Trainer`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from lightning.pytorch import Callback, LightningDataModule

from ._filler import MASK, cut_filler, real_rows
from ._frameworks import Batch
from ._loader import Loader
from ._pipeline import Pipeline
from ._ranks import from_torch
from .torch import AllRanks

__all__ = ["DataModule"]


class DataModule(LightningDataModule):
    """Loads batched pipelines once the ranks are up, and keeps the training place in checkpoints.

        trainer.fit(model, datamodule=DataModule(train, validation, seed=0), ckpt_path="last")

    `options` are those of `Pipeline.load`, and `strict` is that of `load_state_dict`. The filler
    rows of `remainder="pad"` are cut, unless `keep_filler` asks for batches of one size.
    """

    def __init__(
        self,
        train: Pipeline | None = None,
        validation: Pipeline | None = None,
        test: Pipeline | None = None,
        predict: Pipeline | None = None,
        *,
        strict: bool = True,
        keep_filler: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        self._pipelines = {"train": train, "val": validation, "test": test, "predict": predict}
        self._strict, self._keep_filler, self._options = strict, keep_filler, options
        self._training: _Training | None = None

    def _place(self) -> dict[str, Any]:
        """The arguments by which ranks that share a model get the same batches."""
        if not self.trainer or self._options.keys() & {"rank", "world_size", "group"}:
            return {}
        sampler = self.trainer.distributed_sampler_kwargs
        if sampler is None:
            return {"world_size": 1}
        if (mesh := getattr(self.trainer.strategy, "device_mesh", None)) is not None:
            return {"group": mesh["data_parallel"].get_group()}
        place = sampler["rank"], sampler["num_replicas"]
        # With nothing given, the loader takes torch's ranks, and can talk to them.
        return {} if place == from_torch(None) else {"rank": place[0], "world_size": place[1]}

    def _load(self, pipeline: Pipeline, restart: bool) -> Loader:
        device = self.trainer.strategy.root_device if self.trainer else None
        options: dict[str, Any] = {"framework": "torch", "restart": restart} | self._place()
        if device is not None and device.type == "cuda":
            options["device"] = device
        callbacks = getattr(self.trainer, "callbacks", None)
        if callbacks is not None and _UnloggedFiller not in map(type, callbacks):
            callbacks.append(_UnloggedFiller())
        return pipeline.load(**options | self._options)

    def _evaluation(self, name: str) -> Any:
        if (pipeline := self._pipelines[name]) is None:
            return []
        loader = self._load(pipeline, restart=True)
        return loader if self._keep_filler else _RealRows(loader, in_step=name != "predict")

    def _reads_ahead(self) -> bool:
        """Lightning does when it cannot otherwise tell which batch is an epoch's last."""
        if not self.trainer or self.trainer.num_training_batches != math.inf:
            return False
        step = self.trainer.lightning_module.training_step
        return "dataloader_iter" not in inspect.signature(step).parameters

    def train_dataloader(self) -> Any:
        # One loader serves every call, or reloading it would start the data again.
        if self._training is None and (pipeline := self._pipelines["train"]) is not None:
            loader = self._load(pipeline, restart=False)
            loader._require_common_end("Lightning", "drop")
            self._training = _Training(loader, self._strict, self._keep_filler, self._reads_ahead)
        return self._training or []

    def val_dataloader(self) -> Any:
        return self._evaluation("val")

    def test_dataloader(self) -> Any:
        return self._evaluation("test")

    def predict_dataloader(self) -> Any:
        return self._evaluation("predict")


def _is_all_filler(batch: Any) -> bool:
    return isinstance(batch, dict) and MASK in batch and real_rows(batch) == 0


class _RealRows:
    """A loader's batches without filler rows.

    Ranks that must keep `in_step` still get their batches of nothing but filler.
    """

    def __init__(self, loader: Loader, in_step: bool) -> None:
        self.loader, self._in_step = loader, in_step

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.loader:
            if self._in_step or not _is_all_filler(batch):
                yield cut_filler(batch) if MASK in batch else batch


class _UnloggedFiller(Callback):
    """Gives no weight to what a step logs about a batch of nothing but filler, such as a NaN."""

    def _start(self, *args: Any, **_: Any) -> None:
        module, batch = args[1:3]
        if _is_all_filler(batch):
            module.log = partial(_log_without_weight, module.log)

    def _end(self, *args: Any, **_: Any) -> None:
        module = args[1]
        if getattr(module.log, "func", None) is _log_without_weight:
            del module.log

    on_train_batch_start = on_validation_batch_start = on_test_batch_start = _start
    on_train_batch_end = on_validation_batch_end = on_test_batch_end = _end


def _log_without_weight(
    log: Callable[..., None], name: str, value: Any, *args: Any, **keywords: Any
) -> None:
    # The call is not skipped, since the other ranks may wait in it.
    adds_up = keywords.get("reduce_fx", "mean") in ("mean", "sum", torch.mean, torch.sum)
    if adds_up and (torch.is_tensor(value) or isinstance(value, int | float)):
        value = torch.zeros_like(value) if torch.is_tensor(value) else 0.0
    log(name, value, *args, **keywords | {"batch_size": 0})


class _Training(AllRanks):
    """The training batches.

    If Lightning holds one batch ahead of the step, the state is that from before that batch. It
    drops the batch when it ends an epoch early, so a new loop starts with it again.
    """

    def __init__(
        self, loader: Loader, strict: bool, keep_filler: bool, reads_ahead: Callable[[], bool]
    ) -> None:
        super().__init__(loader, strict)
        self._keep_filler, self._reads_ahead = keep_filler, reads_ahead
        self._last: tuple[dict[str, Any], Batch] | None = None

    def __iter__(self) -> Iterator[Batch]:
        if self._last and self._reads_ahead():
            yield self._last[1]
        batches = iter(self.loader if self._keep_filler else _RealRows(self.loader, in_step=True))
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
