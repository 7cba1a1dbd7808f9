"""Puts a loader in the place of each `DataLoader` that `Trainer` would make.

The stock one would batch a pipeline's batches again, deal them among the ranks again, read one
ahead of the state, and replay the whole run to resume.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, unwrap_peft_model

from .._errors import RecipeError, StateError
from .._filler import MASK
from .._loader import Loader
from .._pipeline import Pipeline
from ..torch import AllRanks
from . import _parallelism, _trl
from ._evaluation import Evaluation, strip

STATE_NAME = "feedmill_state.json"

if TYPE_CHECKING:
    _Base: Any = object
else:
    _Base = object


def _is_batched(pipeline: Pipeline, processes: int) -> bool:
    names = pipeline._steps.step_names()
    if "batch" in names or "mix" not in names:
        return "batch" in names
    # A mix may be one of batches. A loader that is never asked for one reads only a few records.
    try:
        loader = pipeline.load(rank=0, world_size=1, errors="skip", processes=processes)
        return loader._outline()[0] is not None
    except RecipeError as error:
        if "needs whole batches" in str(error):
            return False
        raise


def _is_causal(model: Any) -> bool:
    names = {kind.__name__ for kind in type(unwrap_peft_model(model)).__mro__}
    is_listed = not names.isdisjoint(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values())
    return is_listed and not model.config.is_encoder_decoder


class TrainerMixin(_Base):  # type: ignore[misc]
    """Lets a subclass of `transformers.Trainer` take pipelines. It goes first among the bases.

    TRL's `SFTTrainer` and `DPOTrainer` are such subclasses. A pipeline without `batch` gets one of
    the arguments' size. Other data sets work as before.

    Args:
        load_options: Arguments for `Pipeline.load`, such as `lanes` or `errors`.
        strict_state: Whether a resume needs the same pipeline; see `Loader.load_state_dict`.
    """

    gather_function: Any
    _loss_shifts_labels: bool

    def __init__(
        self,
        *args: Any,
        load_options: Mapping[str, Any] | None = None,
        strict_state: bool = True,
        **keywords: Any,
    ) -> None:
        self._load_options, self._strict_state = dict(load_options or {}), strict_state
        self.train_loader: Loader | None = None
        """The loader of the training pipeline, once `train` has started."""
        self._eval_loaders: dict[str | None, tuple[Pipeline, Loader]] = {}
        self._evaluation: Evaluation | None = None
        self._loss_weights: list[float] = []
        self._loss_weight = 1.0
        if _trl.prepares_data(self):
            _trl.initialize(self, super().__init__, args, keywords)
        else:
            super().__init__(*args, **keywords)

    def _prepare_dataset(self, dataset: Any, *args: Any, **keywords: Any) -> Any:
        if _trl.is_prepared(dataset):
            return dataset
        return super()._prepare_dataset(dataset, *args, **keywords)

    def _reject_skip_prepare_without_labels(self, datasets: Mapping[str, Any], *args: Any) -> None:
        others = {name: data for name, data in datasets.items() if not _trl.is_prepared(data)}
        super()._reject_skip_prepare_without_labels(others, *args)

    def _load(self, pipeline: Pipeline, size: int, remainder: str, restart: bool) -> Loader:
        args, replicas = self.args, _parallelism.count_replicas(self)
        # `Trainer` goes by "CausalLM" in a class's name, so for `GPT2LMHeadModel` it would divide
        # the loss by each row's first label too, which nothing predicts.
        self._loss_shifts_labels |= _is_causal(self.model)
        seed = args.seed if args.data_seed is None else args.data_seed
        options: dict[str, Any] = {"seed": seed, "framework": "torch", "restart": restart}
        if args.device.type == "cuda":
            options["device"] = args.device
        # With nothing given, the loader takes torch's ranks, and can talk to them.
        talks = args.world_size > 1 and replicas == 1 and torch.distributed.is_initialized()
        if not talks and "group" not in self._load_options:
            options["rank"] = args.process_index // replicas
            options["world_size"] = max(args.world_size // replicas, 1)
        options |= self._load_options
        if not _is_batched(pipeline, options.get("processes", 0)):
            pipeline = pipeline.then(f"batch({size}, {remainder!r})")
        loader = pipeline.load(**options)
        loader._require_common_end("`Trainer`", remainder)
        if restart and not loader._outline()[1]:
            raise RecipeError(
                "an endless pipeline cannot be evaluated\nhelp: remove `repeat`, or add `take`"
            )
        return loader

    def _prepare_context_parallel_inputs(self, model: Any, inputs: Any) -> Any:
        if self._evaluation or self.train_loader:
            _parallelism.check_batch(self, inputs)
        return super()._prepare_context_parallel_inputs(model, inputs)

    # Training.

    def get_train_dataloader(self) -> Any:
        self.train_loader = None
        if not isinstance(self.train_dataset, Pipeline):
            return super().get_train_dataloader()
        self.train_loader = self._load(self.train_dataset, self._train_batch_size, "drop", False)
        return self.train_loader

    def get_total_train_batch_size(self, args: Any) -> int:
        total = int(super().get_total_train_batch_size(args))
        size = self.train_loader._outline()[0] if self.train_loader else None
        return total // int(self._train_batch_size) * size if size else total

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: Any
    ) -> Any:
        batches, items = super().get_batch_samples(epoch_iterator, num_batches, device)
        self._loss_weights = []
        if not self.train_loader or not batches or MASK not in batches[0]:
            return batches, items
        batches, rows = zip(*map(strip, batches), strict=True)
        everywhere = self.accelerator.gather(torch.tensor(rows, device=device))
        # A loss that is divided by all ranks' labels has its weight already.
        scaled = getattr(self, "loss_is_scaled_for_ga", None)
        if scaled is None:
            scaled = (
                self.model_accepts_loss_kwargs and items is not None
            ) or self.compute_loss_func
        mean = int(everywhere.sum()) / len(everywhere)
        self._loss_weights = [
            float(real > 0) if scaled or not real else real / mean for real in rows
        ]
        return list(batches), items

    def training_step(self, *args: Any, **keywords: Any) -> Any:
        self._loss_weight = self._loss_weights.pop(0) if self._loss_weights else 1.0
        try:
            return super().training_step(*args, **keywords)
        finally:
            self._loss_weight = 1.0

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **keywords: Any) -> Any:
        inputs = _trl.with_countable_mask(self, inputs)
        with _trl.gathering_uneven_pairs(self, inputs):
            result = super().compute_loss(model, inputs, *args, **keywords)
        weight = self._loss_weight
        if weight == 1.0:
            return result
        # The mean loss of nothing but filler is NaN.
        loss = result[0] if isinstance(result, tuple) else result
        loss = (loss if weight else torch.nan_to_num(loss)) * weight
        return (loss, *result[1:]) if isinstance(result, tuple) else loss

    # Checkpoints.

    def _save_checkpoint(self, model: Any, trial: Any, *args: Any, **keywords: Any) -> None:
        if self.train_loader:
            states = AllRanks(self.train_loader).state_dict()["states"]
            # It is written first, so that no checkpoint that is otherwise whole lacks it.
            if self.args.should_save:
                name = f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}"
                folder = Path(self._get_output_dir(trial=trial), name)
                folder.mkdir(parents=True, exist_ok=True)
                (folder / STATE_NAME).write_text(states, encoding="utf-8")
        super()._save_checkpoint(model, trial, *args, **keywords)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if not self.train_loader or checkpoint is None or self.args.ignore_data_skip:
            return
        path = os.path.join(checkpoint, STATE_NAME)
        try:
            states = json.loads(Path(path).read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise StateError(
                f"{path}: the place in the data cannot be read: {error}"
                "\nhelp: `ignore_data_skip=True` resumes the model, and starts the data afresh"
            ) from None
        self.train_loader.load_state_dict(states, self._strict_state)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if self.train_loader:
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    # Evaluation.

    def _evaluation_of(self, pipeline: Pipeline, name: str | None) -> Evaluation:
        # The loader is kept, with its `cache` and the end that the ranks have agreed on.
        if name not in self._eval_loaders or self._eval_loaders[name][0] is not pipeline:
            loader = self._load(pipeline, self.args.eval_batch_size, "pad", True)
            self._eval_loaders[name] = pipeline, loader
        return Evaluation(self._eval_loaders[name][1], self, _parallelism.count_replicas(self))

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        name = eval_dataset if isinstance(eval_dataset, str) else None
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = data if name is None else self.eval_dataset[name]
        if isinstance(data, Pipeline):
            return self._evaluation_of(data, name)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Pipeline):
            return self._evaluation_of(test_dataset, None)
        return super().get_test_dataloader(test_dataset)

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        options = description, prediction_loss_only, ignore_keys, metric_key_prefix
        if not isinstance(dataloader, Evaluation):
            return super().evaluation_loop(dataloader, *options)
        if self.get_cp_size() > 1:
            _parallelism.check_context_parallel_evaluation(self, prediction_loss_only)
        before = self.gather_function, self.args.average_tokens_across_devices
        # Each rank's loss must be the mean over its own labels, to be weighted by their number.
        self.gather_function, self.args.average_tokens_across_devices = dataloader.gather, False
        self._evaluation = dataloader
        try:
            output = super().evaluation_loop(dataloader, *options)
        finally:
            self.gather_function, self.args.average_tokens_across_devices = before
            self._evaluation = None
        if f"{metric_key_prefix}_loss" in output.metrics:
            output.metrics[f"{metric_key_prefix}_loss"] = dataloader.loss()
        return output._replace(num_samples=dataloader.rows)

    def _get_num_items_in_batch(self, *args: Any, **keywords: Any) -> Any:
        items = super()._get_num_items_in_batch(*args, **keywords)
        if self._evaluation is None or not torch.is_tensor(items):
            return items
        # `Trainer` divides by the replicas even if it has not added up their counts.
        return items * _parallelism.count_replicas(self)

    def prediction_step(self, *args: Any, **keywords: Any) -> Any:
        result = super().prediction_step(*args, **keywords)
        if self._evaluation and result[0] is not None:
            self._evaluation.add_loss(result[0])
        return result


class Trainer(TrainerMixin, transformers.Trainer):
    """`transformers.Trainer`, taking pipelines and keeping their state in each checkpoint."""
