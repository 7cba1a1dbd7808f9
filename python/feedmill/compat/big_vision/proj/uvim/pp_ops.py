"""Stands for upstream's `proj.uvim.pp_ops`. scripts/generate.py writes this."""

from collections.abc import Sequence

from ....._ops import _changed
from ...._preprocessing import PreprocessFn, built_in


def get_rgb_to_grayscale_to_rgb(
    key: str | None = None, inkey: str | None = "image", outkey: str | None = "image"
) -> PreprocessFn:
    """The op `rgb_to_grayscale_to_rgb`."""
    return built_in(
        "big_vision",
        "rgb_to_grayscale_to_rgb",
        **_changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
    )


def get_inception_box(
    area: Sequence[float] = (0.05, 1.0),
    aspect: Sequence[float] = (0.75, 1.33),
    min_obj_cover: float = 0.0,
    outkey: str = "box",
    inkey: str = "image",
) -> PreprocessFn:
    """The op `inception_box`."""
    return built_in(
        "big_vision",
        "inception_box",
        **_changed(
            area=(area, (0.05, 1.0)),
            aspect=(aspect, (0.75, 1.33)),
            min_obj_cover=(min_obj_cover, 0.0),
            outkey=(outkey, "box"),
            inkey=(inkey, "image"),
        ),
    )


def get_crop_box(
    boxkey: str = "box",
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `crop_box`."""
    return built_in(
        "big_vision",
        "crop_box",
        **_changed(
            boxkey=(boxkey, "box"),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_randu(key: str) -> PreprocessFn:
    """The op `randu`."""
    return built_in("big_vision", "randu", key)


def get_det_fliplr(
    randkey: str = "fliplr",
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `det_fliplr`."""
    return built_in(
        "big_vision",
        "det_fliplr",
        **_changed(
            randkey=(randkey, "fliplr"),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_strong_hash(
    key: str | None = None, inkey: str | None = "tfds_id", outkey: str | None = "tfds_id"
) -> PreprocessFn:
    """The op `strong_hash`."""
    return built_in(
        "big_vision",
        "strong_hash",
        **_changed(key=(key, None), inkey=(inkey, "tfds_id"), outkey=(outkey, "tfds_id")),
    )
