"""Stands for upstream's `ops_general`. scripts/generate.py writes this."""

from collections.abc import Sequence
from typing import Literal

from ..._ops import _changed
from .._preprocessing import PreprocessFn, built_in


def get_value_range(
    vmin: float = -1,
    vmax: float = 1,
    in_min: float | Sequence[float] = 0,
    in_max: float | Sequence[float] = 255.0,
    clip_values: bool = False,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `value_range`."""
    return built_in(
        "big_vision",
        "value_range",
        **_changed(
            vmin=(vmin, -1),
            vmax=(vmax, 1),
            in_min=(in_min, 0),
            in_max=(in_max, 255.0),
            clip_values=(clip_values, False),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_onehot(
    depth: int,
    key: str = "labels",
    key_result: str | None = None,
    multi: bool = True,
    on: float = 1.0,
    off: float = 0.0,
) -> PreprocessFn:
    """The op `onehot`."""
    return built_in(
        "big_vision",
        "onehot",
        depth,
        **_changed(
            key=(key, "labels"),
            key_result=(key_result, None),
            multi=(multi, True),
            on=(on, 1.0),
            off=(off, 0.0),
        ),
    )


def get_keep(*names: str) -> PreprocessFn:
    """The op `keep`."""
    return built_in("big_vision", "keep", *names)


def get_drop(*names: str) -> PreprocessFn:
    """The op `drop`."""
    return built_in("big_vision", "drop", *names)


def get_copy(inkey: str, outkey: str) -> PreprocessFn:
    """The op `copy`."""
    return built_in("big_vision", "copy", inkey, outkey)


def get_squeeze_last_dim(
    key: str | None = None, inkey: str | None = "image", outkey: str | None = "image"
) -> PreprocessFn:
    """The op `squeeze_last_dim`."""
    return built_in(
        "big_vision",
        "squeeze_last_dim",
        **_changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
    )


def get_concat(
    inkeys: str | Sequence[str], outkey: str | None = None, axis: int = -1
) -> PreprocessFn:
    """The op `concat`."""
    return built_in(
        "big_vision", "concat", inkeys, **_changed(outkey=(outkey, None), axis=(axis, -1))
    )


def get_pad_to_shape(
    shape: Sequence[int | None],
    pad_value: object = 0,
    where: Literal["after", "before", "both"] = "after",
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `pad_to_shape`."""
    return built_in(
        "big_vision",
        "pad_to_shape",
        shape,
        **_changed(
            pad_value=(pad_value, 0),
            where=(where, "after"),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_flatten(keys: str | Sequence[str] | None = None) -> PreprocessFn:
    """The op `flatten`."""
    return built_in("big_vision", "flatten", **_changed(keys=(keys, None)))


def get_reshape(
    new_shape: Sequence[int],
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `reshape`."""
    return built_in(
        "big_vision",
        "reshape",
        new_shape,
        **_changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
    )


def get_setdefault(key: str, value: object) -> PreprocessFn:
    """The op `setdefault`."""
    return built_in("big_vision", "setdefault", key, value)


def get_choice(
    n: Literal["single"] | int | Sequence[int] = "single",
    key: str | Sequence[str] | None = None,
    fewer_ok: bool = False,
    inkey: str | Sequence[str] | None = None,
    outkey: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `choice`."""
    return built_in(
        "big_vision",
        "choice",
        **_changed(
            n=(n, "single"),
            key=(key, None),
            fewer_ok=(fewer_ok, False),
            inkey=(inkey, None),
            outkey=(outkey, None),
        ),
    )


def get_choice_no_replacement(
    key: str | Sequence[str] | None = None,
    inkey: str | Sequence[str] | None = None,
    outkey: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `choice_no_replacement`."""
    return built_in(
        "big_vision",
        "choice_no_replacement",
        **_changed(key=(key, None), inkey=(inkey, None), outkey=(outkey, None)),
    )
