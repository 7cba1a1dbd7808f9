"""Stands for upstream's `ops_image`. scripts/generate.py writes this."""

from collections.abc import Sequence
from typing import Literal

from ..._ops import _changed
from .._preprocessing import PreprocessFn, built_in


def get_decode(
    channels: Literal[0, 1, 3, 4] = 3,
    precise: bool = False,
    exif: bool = False,
    alpha: Literal["drop", "white"] = "drop",
    page: int = 1,
    min_size: int | None = None,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `decode`."""
    return built_in(
        "big_vision",
        "decode",
        **_changed(
            channels=(channels, 3),
            precise=(precise, False),
            exif=(exif, False),
            alpha=(alpha, "drop"),
            page=(page, 1),
            min_size=(min_size, None),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_resize(
    size: int | Sequence[int],
    method: Literal[
        "bilinear",
        "nearest",
        "bicubic",
        "area",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "mitchellcubic",
    ] = "bilinear",
    antialias: bool = False,
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `resize`."""
    return built_in(
        "big_vision",
        "resize",
        size,
        **_changed(
            method=(method, "bilinear"),
            antialias=(antialias, False),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_resize_small(
    smaller_size: int,
    method: Literal[
        "bilinear",
        "nearest",
        "bicubic",
        "area",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "mitchellcubic",
    ] = "area",
    antialias: bool = False,
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `resize_small`."""
    return built_in(
        "big_vision",
        "resize_small",
        smaller_size,
        **_changed(
            method=(method, "area"),
            antialias=(antialias, False),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_resize_long(
    longer_size: int,
    method: Literal[
        "bilinear",
        "nearest",
        "bicubic",
        "area",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "mitchellcubic",
    ] = "area",
    antialias: bool = True,
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `resize_long`."""
    return built_in(
        "big_vision",
        "resize_long",
        longer_size,
        **_changed(
            method=(method, "area"),
            antialias=(antialias, True),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_inception_crop(
    size: int | Sequence[int] | None = None,
    area_min: float = 5,
    area_max: float = 100,
    method: Literal[
        "bilinear",
        "nearest",
        "bicubic",
        "area",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "mitchellcubic",
    ] = "bilinear",
    antialias: bool = False,
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `inception_crop`."""
    return built_in(
        "big_vision",
        "inception_crop",
        **_changed(
            size=(size, None),
            area_min=(area_min, 5),
            area_max=(area_max, 100),
            method=(method, "bilinear"),
            antialias=(antialias, False),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_decode_jpeg_and_inception_crop(
    size: int | Sequence[int] | None = None,
    area_min: float = 5,
    area_max: float = 100,
    ratio_min: float = 0.75,
    ratio_max: float = 1.33,
    method: Literal[
        "bilinear",
        "nearest",
        "bicubic",
        "area",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "mitchellcubic",
    ] = "bilinear",
    antialias: bool = False,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `decode_jpeg_and_inception_crop`."""
    return built_in(
        "big_vision",
        "decode_jpeg_and_inception_crop",
        **_changed(
            size=(size, None),
            area_min=(area_min, 5),
            area_max=(area_max, 100),
            ratio_min=(ratio_min, 0.75),
            ratio_max=(ratio_max, 1.33),
            method=(method, "bilinear"),
            antialias=(antialias, False),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_random_crop(
    crop_size: int | Sequence[int],
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `random_crop`."""
    return built_in(
        "big_vision",
        "random_crop",
        crop_size,
        **_changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
    )


def get_central_crop(
    crop_size: int | Sequence[int] | None = None,
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `central_crop`."""
    return built_in(
        "big_vision",
        "central_crop",
        **_changed(
            crop_size=(crop_size, None),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_random_flip_lr(
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `flip_lr`."""
    return built_in(
        "big_vision",
        "flip_lr",
        **_changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
    )


def get_vgg_value_range(
    mean: float | Sequence[float] = (123.675, 116.28, 103.53),
    std: float | Sequence[float] = (58.395, 57.12, 57.375),
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `vgg_value_range`."""
    return built_in(
        "big_vision",
        "vgg_value_range",
        **_changed(
            mean=(mean, (123.675, 116.28, 103.53)),
            std=(std, (58.395, 57.12, 57.375)),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_clip_value_range(
    key: str | None = None, inkey: str | None = "image", outkey: str | None = "image"
) -> PreprocessFn:
    """The op `clip_value_range`."""
    return built_in(
        "big_vision",
        "clip_value_range",
        **_changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
    )
