"""A data loader for torchtitan."""

import json
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torchtitan.components.data.loader import BaseDataLoader
from torchtitan.components.data.types import TokenizedTrainingMicrobatch
from torchtitan.models.deepseek_v3.mtp import get_mtp_token_counts

from ._errors import FeedmillWarning, RecipeError
from ._flat_rows import NO_LOSS, flatten
from ._pipeline import Pipeline
from ._ranks import torch_distributed
from .torch import AllRanks

__all__ = ["DataLoader"]

# With one of these steps, a recipe makes rows and not documents.
_ROW_STEPS = {"batch", "causal_labels", "causal_lm", "chat", "shift_labels"}


class DataLoader(BaseDataLoader):  # type: ignore[misc]
    """Gives torchtitan's trainer a recipe's microbatches, and keeps its place in checkpoints.

        config.dataloader = DataLoader.Config(recipe='read("corpus") | shuffle | repeat')

    A checkpoint resumes on any data-parallel size.
    """

    @dataclass(kw_only=True, slots=True)
    class Config(BaseDataLoader.Config):  # type: ignore[misc]
        recipe: str | Pipeline
        """A pipeline, its text or its `.mill` file. Documents get the trainer's tokenizer."""
        seed: int = 0
        threads: int | None = None
        """Worker threads; by default this process's share of the cores."""
        processes: int = 0
        """Runs the recipe's Python steps in so many processes."""
        errors: Literal["raise", "skip"] = "raise"
        """With "skip", a bad record is dropped, counted and logged."""
        strict: bool = True
        """False lets a resume change the microbatch's size, the context or the recipe's steps."""

    def __init__(
        self,
        config: Config,
        *,
        dp_world_size: int,
        dp_rank: int,
        tokenizer: Any,
        max_context_length: int,
        num_tokens_per_microbatch: int,
        **_: Any,
    ) -> None:
        self.max_num_documents = config.max_num_documents
        self._config, self._has_warned = config, False
        self._size, self._context = num_tokens_per_microbatch, max_context_length
        pipeline = self._in_batches(Pipeline().then(config.recipe), tokenizer)
        self._is_shifted = 'layout="shifted"' in str(pipeline) or _has(pipeline, {"shift_labels"})
        self.loader = pipeline.load(
            seed=config.seed,
            threads=config.threads,
            processes=config.processes,
            rank=dp_rank,
            world_size=dp_world_size,
            errors=config.errors,
        )
        """Feedmill's own loader, for `stats()` and `origins()`."""

    def _in_batches(self, pipeline: Pipeline, tokenizer: Any) -> Pipeline:
        """The pipeline with the task and the `batch` that it lacks."""
        if _has(pipeline, {"batch"}):
            return pipeline
        if _has(pipeline, _ROW_STEPS):
            first = next(pipeline.batch(1).load(rank=0, world_size=1, errors=self._config.errors))
            length = first["input_ids"].shape[1] if "input_ids" in first else self._context
            return pipeline.batch(max(self._size // length, 1), remainder="pad")
        if not hasattr(tokenizer, "tokenizer_path"):
            raise RecipeError(
                "the trainer's tokenizer has no files that Feedmill could load\nhelp: end the "
                'recipe with `causal_lm(MODEL, length=N, layout="shifted", isolate="positions")`'
            )
        rows = -(-self._size // self._context)
        task = pipeline.causal_lm(
            tokenizer.tokenizer_path,
            length=self._size // rows,
            bos=tokenizer.bos_id is not None,
            eos=tokenizer.eos_id,
            layout="shifted",
            isolate="positions",
        )
        return task.batch(rows, remainder="pad")

    def __iter__(self) -> Iterator[TokenizedTrainingMicrobatch]:
        return map(self._microbatch, self.loader)

    def _microbatch(self, batch: Mapping[str, Any]) -> TokenizedTrainingMicrobatch:
        flat = flatten(batch, self._is_shifted, self._size, self._context, self.max_num_documents)
        if flat.joined and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"a microbatch has {flat.joined} documents beyond `max_num_documents`, and each of "
                "those attends to the one before it\nhelp: raise `max_num_documents`",
                FeedmillWarning,
                stacklevel=2,
            )
        tensors = [*map(torch.from_numpy, flat[:3]), torch.arange(self._size) >= flat.tokens]
        if torch.accelerator.is_available():
            tensors = [tensor.pin_memory() for tensor in tensors]
        ids, labels, positions, padding = tensors
        layers = self._config.num_mtp_layers
        with_loss, routed = get_mtp_token_counts(
            target_mask=labels != NO_LOSS,
            positions=positions,
            padding_mask=padding,
            num_mtp_layers=layers,
        )
        return TokenizedTrainingMicrobatch(
            input=ids,
            labels=labels,
            positions=positions,
            padding_mask=padding,
            loss_token_counts=with_loss if layers else with_loss[0],
            routing_token_counts=routed,
        )

    def state_dict(self) -> dict[str, str]:
        """The states of all ranks as one value, since the checkpointer keeps one rank's copy."""
        if torch_distributed():
            return AllRanks(self.loader).state_dict()
        return {"states": json.dumps([self.loader.state_dict()])}

    def load_state_dict(self, state_dict: Mapping[str, str]) -> None:
        """Goes on from what `state_dict` gave, on this or another data-parallel size."""
        if state_dict:
            AllRanks(self.loader, self._config.strict).load_state_dict(state_dict)

    def close(self) -> None:
        """Stops the loader's threads."""
        self.__dict__.pop("loader", None)


def _has(pipeline: Pipeline, names: set[str]) -> bool:
    return not names.isdisjoint(pipeline._steps.step_names())
