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
        callbacks = None if self._keep_filler else getattr(self.trainer, "callbacks", None)
        if callbacks is not None and _RowWeights not in map(type, callbacks):
            callbacks.append(_RowWeights())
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


def _is_padded(batch: Any) -> bool:
    return isinstance(batch, dict) and MASK in batch


class _RealRows:
    """A loader's batches without filler rows.

    Ranks that must keep `in_step` still get their batches of nothing but filler.
    """

    def __init__(self, loader: Loader, in_step: bool) -> None:
        self.loader, self._in_step = loader, in_step

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.loader:
            if not _is_padded(batch):
                yield batch
            elif self._in_step or real_rows(batch):
                yield cut_filler(batch)


class _RowWeights(Callback):
    """Weights what a step logs about a padded batch by the batch's real rows."""

    def _start(self, *args: Any, **_: Any) -> None:
        trainer, module, batch = args[:3]
        self._end(trainer, module)
        if _is_padded(batch):
            module.log = partial(_log_weighted, module.log, real_rows(batch), trainer.world_size)

    def _end(self, *args: Any, **_: Any) -> None:
        module = args[1]
        if getattr(module.log, "func", None) is _log_weighted:
            del module.log

    on_train_batch_start = on_validation_batch_start = on_test_batch_start = _start
    on_train_batch_end = on_validation_batch_end = on_test_batch_end = on_exception = _end


def _log_weighted(
    log: Callable[..., None],
    rows: int,
    ranks: int,
    /,
    name: str,
    value: Any,
    *args: Any,
    **keywords: Any,
) -> None:
    # A mean over no rows is NaN. The call is not skipped, since the other ranks may wait in it.
    if rows == 0 and keywords.get("reduce_fx", "mean") in ("mean", "sum", torch.mean, torch.sum):
        if torch.is_tensor(value):
            value = torch.zeros_like(value)
        elif isinstance(value, int | float):
            value = 0.0
    given = keywords.get("batch_size")
    # Lightning averages the ranks' weights as whole numbers, which is exact for these multiples.
    weight = (rows if given is None or rows == 0 else given) * ranks
    log(name, value, *args, **keywords | {"batch_size": weight})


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
