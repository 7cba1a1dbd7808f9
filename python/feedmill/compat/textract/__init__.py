"""The masked-language-model data of amazon-textract-transformer-pipeline, under its own names.

`get_task` gives data sets and a collator for Hugging Face's `Trainer`. The differences from the
original are listed in docs/other_libraries.md.
"""

import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ._collator import TextractLayoutLMDataCollatorForLanguageModelling
from ._dataset import PageDataset, prepare_dataset

__all__ = [
    "PageDataset",
    "TaskData",
    "TextractLayoutLMDataCollatorForLanguageModelling",
    "get_task",
    "logger",
    "prepare_dataset",
]

logger = logging.getLogger(__name__)


@dataclass
class TaskData:
    """What a training script needs for a task."""

    train_dataset: PageDataset
    data_collator: Callable[..., Any] | None = None
    eval_dataset: PageDataset | None = None
    metric_computer: Callable[..., Any] | None = None


def get_task(
    data_args: Any,
    tokenizer: Any,
    processor: Any = None,
    model_param_names: Iterable[str] | None = None,
    n_workers: int | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> TaskData:
    """The data sets and the collator for pretraining.

    Args:
        data_args: An object with `textract` and `train`, and perhaps `validation`, `images`,
            `textract_prefix`, `images_prefix`, `max_seq_length`, `pad_to_multiple_of`,
            `mlm_probability`, `tiam_probability` and `tim_probability`.
        tokenizer: A Hugging Face tokenizer, a hub name or a folder.
        processor: The model's processor, if it has one.
        model_param_names: The names that the model's `forward` takes. Matching and alignment are
            on only if their labels are among them.
        n_workers: The threads that read the files.
        cache_dir: Not used: nothing is cached, so nothing is stale.
    """

    def option(name: str, default: Any = None) -> Any:
        return getattr(data_args, name, default)

    if model_param_names is None:
        logger.warning(
            "model_param_names is not provided, so the model may not take line IDs, and the data "
            "set leaves them out."
        )
    length = option("max_seq_length", 512)
    collator = TextractLayoutLMDataCollatorForLanguageModelling(
        tokenizer,
        mlm_probability=option("mlm_probability", 0.15),
        pad_to_multiple_of=option("pad_to_multiple_of", 8),
        processor=processor,
        model_param_names=model_param_names,
        tim_probability=option("tim_probability", 0.2),
        tiam_probability=option("tiam_probability", 0.15),
        max_length=length,
    )
    if option("images") and not collator.takes_images:
        logger.warning(
            "The images are ignored: neither the processor nor the tokenizer is of LayoutLMv2, "
            "LayoutXLM or LayoutLMv3, so the model is taken for LayoutLM v1."
        )

    def dataset(manifest: str | None) -> PageDataset:
        return prepare_dataset(
            data_args.textract,
            tokenizer,
            manifest,
            images_path=option("images") if collator.takes_images else None,
            images_prefix=option("images_prefix") or "",
            textract_prefix=option("textract_prefix") or "",
            output_line_ids=collator.aligns,
            max_seq_len=length - 2,
            num_workers=n_workers,
            cache_dir=cache_dir,
        )

    validation = option("validation")
    return TaskData(dataset(data_args.train), collator, dataset(validation) if validation else None)
