"""Stands for upstream's `proj.paligemma.ops`. scripts/generate.py writes this."""

from collections.abc import Sequence
from typing import Literal

from ....._ops import StrPath, _changed
from ...._preprocessing import PreprocessFn, built_in


def get_tolen(
    length: int | None,
    sticky_end: bool = False,
    pad_value: object | None = None,
    pad_key: str | None = None,
    key: str | None = None,
    inkey: str | None = None,
    outkey: str | None = None,
) -> PreprocessFn:
    """The op `tolen`."""
    return built_in(
        "big_vision",
        "tolen",
        length,
        **_changed(
            sticky_end=(sticky_end, False),
            pad_value=(pad_value, None),
            pad_key=(pad_key, None),
            key=(key, None),
            inkey=(inkey, None),
            outkey=(outkey, None),
        ),
    )


def get_tokenize(
    model: StrPath,
    length: int | None = None,
    bos: Literal["no", "yes"] = "no",
    eos: Literal["no", "yes", "sticky"] = "no",
    text: str | None = None,
    key: str | None = None,
    inkey: str | None = None,
    outkey: str | None = None,
) -> PreprocessFn:
    """The op `tok`."""
    return built_in(
        "big_vision",
        "tok",
        model,
        **_changed(
            length=(length, None),
            bos=(bos, "no"),
            eos=(eos, "no"),
            text=(text, None),
            key=(key, None),
            inkey=(inkey, None),
            outkey=(outkey, None),
        ),
    )


def get_masked_concat(
    keys: str | Sequence[str], outkey: str = "text", **masks: Sequence[float]
) -> PreprocessFn:
    """The op `masked_concat`."""
    return built_in(
        "big_vision", "masked_concat", keys, **_changed(outkey=(outkey, "text")), **masks
    )


def get_strjoin(
    glue: str,
    axis: int | None = None,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `strjoin`."""
    return built_in(
        "big_vision",
        "strjoin",
        glue,
        **_changed(
            axis=(axis, None), key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")
        ),
    )


def get_majority(
    key: str | None = None, inkey: str | None = "image", outkey: str | None = "image"
) -> PreprocessFn:
    """The op `majority`."""
    return built_in(
        "big_vision",
        "majority",
        **_changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
    )


def getidx(inkey: str, index_key: str, outkey: str | None = None) -> PreprocessFn:
    """The op `getidx`."""
    return built_in("big_vision", "getidx", inkey, index_key, **_changed(outkey=(outkey, None)))
