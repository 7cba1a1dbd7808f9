"""Lets TRL's trainers take pipelines, whose batches they must not prepare again."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .._errors import RecipeError
from .._pipeline import Pipeline

# TRL's settings that act where it prepares a data set, and what takes the place of each.
_PREPARING = {
    "packing": "`chat` packs by itself",
    "padding_free": "`chat` packs by itself",
    "assistant_only_loss": "`chat` trains on the assistant's turns by itself",
    "completion_only_loss": "`chat` trains on the completion by itself",
    "chat_template_path": "the task takes `template=`",
    "precompute_ref_log_probs": "the reference model then runs on each batch",
    "formatting_func": "a pipeline takes `map`",
}

_STAND_IN = "feedmill_stand_in"


def _is_a(trainer: Any, *names: str) -> bool:
    kinds = type(trainer).__mro__
    return any(kind.__name__ in names and kind.__module__.startswith("trl.") for kind in kinds)


def prepares_data(trainer: Any) -> bool:
    return _is_a(trainer, "SFTTrainer", "DPOTrainer")


def is_prepared(data: Any) -> bool:
    return isinstance(data, Pipeline) or getattr(data, "column_names", None) == [_STAND_IN]


def initialize(
    trainer: Any, init: Callable[..., None], args: tuple[Any, ...], keywords: dict[str, Any]
) -> None:
    """Calls `init`, which insists on a `datasets` object and reads its first record."""
    import datasets

    call = inspect.signature(init).bind(*args, **keywords)
    named = call.arguments if "train_dataset" in call.arguments else keywords
    pipeline = named.get("train_dataset")
    if not isinstance(pipeline, Pipeline):
        init(*args, **keywords)
        return
    for name, instead in _PREPARING.items():
        if getattr(named.get("args"), name, None) or named.get(name):
            raise RecipeError(
                f"TRL's `{name}` has no effect on a pipeline\nhelp: leave it out: {instead}"
            )
    named["train_dataset"] = datasets.Dataset.from_dict({_STAND_IN: [0]}).to_iterable_dataset()
    if named is keywords:
        init(*args, **keywords)
    else:
        init(*call.args, **call.kwargs)
    trainer.train_dataset = pipeline


class _LayerMasks(dict[str, torch.Tensor]):
    def sum(self) -> torch.Tensor:
        """The positions in the batch."""
        mask = next(iter(self.values()))
        return torch.tensor(mask.shape[0] * mask.shape[-1], device=mask.device)


def with_countable_mask(trainer: Any, batch: Any) -> Any:
    """`SFTTrainer` counts tokens by the mask's `sum`, which a mask for each kind of layer lacks."""
    if _is_a(trainer, "SFTTrainer") and isinstance(batch.get("attention_mask"), dict):
        return {**batch, "attention_mask": _LayerMasks(batch["attention_mask"])}
    return batch


@contextlib.contextmanager
def gathering_uneven_pairs(trainer: Any, batch: Any) -> Iterator[None]:
    """`DPOTrainer` gathers a number for each pair. Without their filler, ranks differ in pairs."""
    accelerator = trainer.accelerator
    if accelerator.num_processes == 1 or not _is_a(trainer, "DPOTrainer"):
        yield
        return
    gather, is_filler = accelerator.gather, not batch["completion_mask"].any()

    def gather_real(values: Any) -> Any:
        if not torch.is_tensor(values) or values.ndim != 1:
            return gather(values)
        sizes = gather(torch.tensor([0 if is_filler else len(values)], device=values.device))
        ranks = gather(accelerator.pad_across_processes(values.detach())).chunk(len(sizes))
        return torch.cat([own[:size] for own, size in zip(ranks, sizes, strict=True)])

    accelerator.gather = gather_real
    try:
        yield
    finally:
        del accelerator.gather
