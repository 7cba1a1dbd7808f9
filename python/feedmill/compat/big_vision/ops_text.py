"""Stands for upstream's `ops_text`. scripts/generate.py writes this."""

from typing import Literal

from ..._ops import StrPath, _changed
from .._preprocessing import PreprocessFn, built_in
from ._registry import SentencepieceTokenizer as SentencepieceTokenizer
from ._registry import __getattr__ as __getattr__
from ._tokenizers import KNOWN_TOKENIZERS as KNOWN_TOKENIZERS
from ._tokenizers import create_tokenizer as create_tokenizer
from ._tokenizers import tokenize as tokenize


def get_pp_tokenize(
    max_len: int,
    eos: Literal["none", "yes", "sticky"],
    model: StrPath = "c4_en",
    lower: bool = True,
    sample_if_multi: bool = True,
    pad_value: int | str = "<pad>",
    add_bos: bool = False,
    key: str | None = None,
    inkey: str | None = None,
    outkey: str | None = "labels",
) -> PreprocessFn:
    """The op `tokenize`."""
    return built_in(
        "big_vision",
        "tokenize",
        max_len,
        eos,
        **_changed(
            model=(model, "c4_en"),
            lower=(lower, True),
            sample_if_multi=(sample_if_multi, True),
            pad_value=(pad_value, "<pad>"),
            add_bos=(add_bos, False),
            key=(key, None),
            inkey=(inkey, None),
            outkey=(outkey, "labels"),
        ),
    )


def get_coco_captions(outkey: str = "captions") -> PreprocessFn:
    """The op `coco_captions`."""
    return built_in("big_vision", "coco_captions", **_changed(outkey=(outkey, "captions")))


def get_pp_clip_i1k_label_names(
    key: str | None = None, inkey: str | None = "label", outkey: str | None = "labels"
) -> PreprocessFn:
    """The op `clip_i1k_label_names`."""
    return built_in(
        "big_vision",
        "clip_i1k_label_names",
        **_changed(key=(key, None), inkey=(inkey, "label"), outkey=(outkey, "labels")),
    )


def get_lower(
    key: str | None = None, inkey: str | None = "text", outkey: str | None = "text"
) -> PreprocessFn:
    """The op `lower`."""
    return built_in(
        "big_vision",
        "lower",
        **_changed(key=(key, None), inkey=(inkey, "text"), outkey=(outkey, "text")),
    )


def get_strfmt(template: str, outkey: str = "text") -> PreprocessFn:
    """The op `strfmt`."""
    return built_in("big_vision", "strfmt", template, **_changed(outkey=(outkey, "text")))
