"""Scenic's builder and registry, and REVEAL's ops as functions."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from .._preprocessing import (
    BaseRegistry,
    Op,
    PreprocessFn,
    Record,
    built_in,
    compiled,
    keyed,
    parse_name,
)

CAPTION_PREFIX = "Please describe this image:"
VQA_PREFIX = "Please based on this image to answer the question:"
KNOWLEDGE_PREFIX = "Please summarize this knowledge:"

PROMPT_LENGTH = 6
VOCAB_SIZE_T5 = 32128
MASK_TOKEN_ID = 32099
BOS_ID = 32001
EOS_ID = 1
SEP_ID = 32000

_T = TypeVar("_T")
_op = functools.partial(built_in, "scenic")


class Registry(BaseRegistry):
    """The user's ops, as `preprocess_ops.name`, and anything else that a string is to name."""

    _dialect = "scenic"
    _entries: ClassVar[dict[str, Any]] = {}

    @classmethod
    def register(cls, name: str, item_type: str, replace: bool = False) -> Callable[[_T], _T]:
        """A decorator that registers its function or class. It may take a built-in name.

        `lookup` binds the arguments of a "function" or "factory", subclasses a "class" with them,
        and calls an "object" with them.
        """
        if item_type not in ("object", "function", "factory", "class"):
            raise ValueError(f"{item_type!r} is none of object, function, factory and class")

        def add(item: _T) -> _T:
            cls._add(name, (item, item_type), replace)
            return item

        return add

    @classmethod
    def _find(cls, name: str) -> Callable[..., Any]:
        found: Callable[..., Any]
        found, _ = cls._entries.get(name) or (super()._find(name), "function")
        return found

    @classmethod
    def lookup(cls, lookup_string: str, kwargs_extra: Mapping[str, Any] | None = None) -> Any:
        """The entry that `name(literals)` names, made as its type says."""
        bound = super().lookup(lookup_string, kwargs_extra)
        item, item_type = cls._entries.get(parse_name(lookup_string)[0], (None, "function"))
        if item_type == "class":
            init = functools.partialmethod(item.__init__, *bound.args, **bound.keywords)
            return type(item.__name__, (item,), {"__init__": init})
        return bound() if item_type == "object" else bound


class InKeyOutKey:
    """Gives an op on one value `key`, `inkey` and `outkey`.

    With `uses_rngkey`, the op also takes the record's `_rngkey`, and also returns the next.
    """

    def __init__(
        self,
        uses_rngkey: bool = False,
        indefault: str | None = "image",
        outdefault: str | None = "image",
    ) -> None:
        self.uses_rngkey, self.indefault, self.outdefault = uses_rngkey, indefault, outdefault

    def __call__(self, orig_get_pp_fn: Callable[..., Any]) -> Callable[..., Op]:
        def call(function: Callable[..., Any], value: Any, data: Record) -> Any:
            if not self.uses_rngkey:
                return function(value)
            value, data["_rngkey"] = function(value, data["_rngkey"])
            return value

        return keyed(orig_get_pp_fn, (self.indefault, self.outdefault), call)


def get_preprocess_fn(
    pp_pipeline: str | None, remove_tpu_dtypes: bool = True, log_data: bool = True
) -> PreprocessFn:
    """The function that applies a preprocessing string to one record.

    Nothing is logged, and no field is removed but by `keep` or `drop`.
    """
    return compiled(pp_pipeline or "", "scenic", Registry._functions())


def _only(record: Mapping[str, Any], *names: str) -> Record:
    """The fields that an op reads, so that the others are not copied."""
    return {name: record[name] for name in names if name in record}


def inception_crop(
    image: Any, resize_size: int | None = 224, area_min: float = 20, area_max: float = 80
) -> Any:
    """A random box of `area_min` to `area_max` percent of the image, resized if a size is set."""
    crop = _op("inception_crop", resize_size or None, area_min=area_min, area_max=area_max)
    return crop({"image": np.asarray(image)})["image"]


def sample_retr_image(batch: Record) -> Record:
    """Sets `retr_images` to a random crop of each `encoder_input_image`, at 224 pixels."""
    cropped = _op("sample_retr_image")(_only(batch, "encoder_input_image"))
    batch["retr_images"] = cropped["retr_images"]
    return batch


def map_generation_split(
    batch: Record,
    span_len: int,
    output_max_len: int,
    split_key: str = "tokens",
    add_retr: bool = False,
    prompt_length: int = PROMPT_LENGTH,
) -> Record:
    """Splits the batch's tokens into a prefix and a target, in place, as its op does."""
    split = _op(
        "map_generation_split", span_len, output_max_len, split_key, add_retr, prompt_length
    )
    made = split(_only(batch, split_key, *["retr_texts"] * bool(add_retr)))
    del batch[split_key]
    if "image" in batch:
        batch["encoder_input_image"] = batch.pop("image")
    batch.update(made)
    return batch


def filter_text_length(d: Mapping[str, Any], filter_len: int) -> bool:
    """Whether the record's first text has more than `filter_len` bytes, or it has no text field."""
    texts = _only(d, "texts", "caption", "alt_texts")
    return _op("filter_text_length", filter_len).apply(texts) is not None
