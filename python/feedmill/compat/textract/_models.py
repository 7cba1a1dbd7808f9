"""What the data set and the collator need to know of a tokenizer and a processor."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import _native
from ..._errors import RecipeError
from ..._pipeline import Pipeline, from_records
from ..._tokenizer import Tokenizer


@contextlib.contextmanager
def model_name(tokenizer: Any) -> Iterator[str]:
    """A name that the ops can load the tokenizer by, for as long as the context lasts."""
    if isinstance(tokenizer, str | os.PathLike):
        yield os.fspath(tokenizer)
    elif isinstance(tokenizer, Tokenizer):
        yield tokenizer.model
    else:
        with tempfile.TemporaryDirectory(prefix="feedmill-") as folder:
            tokenizer.save_pretrained(folder)
            yield folder


def family(tokenizer: Any, processor: Any) -> str:
    """The kind of model: "v2" (which LayoutXLM is too), "v3", or else "v1"."""
    names = [kind.__name__ for part in (processor, tokenizer) for kind in type(part).__mro__]
    starts = {"LayoutLMv2": "v2", "LayoutXLM": "v2", "LayoutLMv3": "v3"}
    found = next((kind for n in names for start, kind in starts.items() if start in n), None)
    if found is None and isinstance(tokenizer, str | os.PathLike | Tokenizer):
        with model_name(tokenizer) as model:
            return _configured_family(model)
    return found or "v1"


def _configured_family(model: str) -> str:
    """The family whose row `layoutlm` makes for a name, which is the one that its config gives."""
    page = {"words": ["a"], "boxes": [[0] * 4], "image": np.zeros((1, 1), np.uint8)}
    task = from_records([page]).layoutlm(model, 8, probability=0, tim=0, tia=0)
    try:
        row = next(task.load(threads=1, rank=0, world_size=1))
    except RecipeError:
        return "v1"
    return "v3" if not row["bbox"].any() else "v2" if "image" in row else "v1"


def image_side(processor: Any) -> int:
    size = getattr(getattr(processor, "image_processor", None), "size", None) or 224
    return size if isinstance(size, int) else int(size["height"])


def steps(pipeline: Pipeline) -> _native.Preprocessor:
    return _native.Preprocessor(pipeline._steps, 0)


@functools.cache
def image_reader(side: int | None) -> _native.Preprocessor:
    return steps(Pipeline().page_image(side))


def run(
    preprocessor: _native.Preprocessor, record: dict[str, Any], draw: int = 0
) -> dict[str, Any]:
    """The record after steps that drop none. The number `draw` names their random draws."""
    return preprocessor(record, draw) or {}
