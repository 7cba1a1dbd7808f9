"""Stands for upstream's `ops`. scripts/generate.py writes this."""

from collections.abc import Sequence
from typing import Literal

from ..._ops import _changed
from .._preprocessing import PreprocessFn, built_in


def get_color_distortion(
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `color_distort`."""
    return built_in(
        "scenic",
        "color_distort",
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_random_brightness(
    max_delta: float = 0.1,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `random_brightness`."""
    return built_in(
        "scenic",
        "random_brightness",
        **_changed(
            max_delta=(max_delta, 0.1),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_random_saturation(
    lower: float = 0.5,
    upper: float = 2.0,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `random_saturation`."""
    return built_in(
        "scenic",
        "random_saturation",
        **_changed(
            lower=(lower, 0.5),
            upper=(upper, 2.0),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_random_hue(
    max_delta: float = 0.1,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `random_hue`."""
    return built_in(
        "scenic",
        "random_hue",
        **_changed(
            max_delta=(max_delta, 0.1),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_random_contrast(
    lower: float = 0.5,
    upper: float = 2.0,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `random_contrast`."""
    return built_in(
        "scenic",
        "random_contrast",
        **_changed(
            lower=(lower, 0.5),
            upper=(upper, 2.0),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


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
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `decode`."""
    return built_in(
        "scenic",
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
            data_key=(data_key, None),
        ),
    )


def get_decode_grayscale(
    channels: Literal[0, 1, 3, 4] = 1,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `scenic.decode_grayscale`."""
    return built_in(
        "scenic",
        "scenic.decode_grayscale",
        **_changed(
            channels=(channels, 1),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_pad(
    pad_size: int | Sequence[int],
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `scenic.pad`."""
    return built_in(
        "scenic",
        "scenic.pad",
        pad_size,
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_resize(
    resize_size: int | Sequence[int],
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
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `scenic.resize`."""
    return built_in(
        "scenic",
        "scenic.resize",
        resize_size,
        **_changed(
            method=(method, "bilinear"),
            antialias=(antialias, False),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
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
    antialias: bool = True,
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `scenic.resize_small`."""
    return built_in(
        "scenic",
        "scenic.resize_small",
        smaller_size,
        **_changed(
            method=(method, "area"),
            antialias=(antialias, True),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_inception_crop(
    resize_size: int | Sequence[int] | None = None,
    area_min: float = 5,
    area_max: float = 100,
    resize_method: Literal[
        "bilinear",
        "nearest",
        "bicubic",
        "area",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "mitchellcubic",
    ] = "bilinear",
    resize_antialias: bool = False,
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `scenic.inception_crop`."""
    return built_in(
        "scenic",
        "scenic.inception_crop",
        **_changed(
            resize_size=(resize_size, None),
            area_min=(area_min, 5),
            area_max=(area_max, 100),
            resize_method=(resize_method, "bilinear"),
            resize_antialias=(resize_antialias, False),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_decode_jpeg_and_inception_crop(
    resize_size: int | Sequence[int] | None = None,
    area_min: float = 5,
    area_max: float = 100,
    aspect_ratio_range: Sequence[float] | None = None,
    resize_method: Literal[
        "bilinear",
        "nearest",
        "bicubic",
        "area",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "mitchellcubic",
    ] = "bilinear",
    resize_antialias: bool = False,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `scenic.decode_jpeg_and_inception_crop`."""
    return built_in(
        "scenic",
        "scenic.decode_jpeg_and_inception_crop",
        **_changed(
            resize_size=(resize_size, None),
            area_min=(area_min, 5),
            area_max=(area_max, 100),
            aspect_ratio_range=(aspect_ratio_range, None),
            resize_method=(resize_method, "bilinear"),
            resize_antialias=(resize_antialias, False),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_decode_jpeg_and_center_crop(
    crop_size: int | Sequence[int],
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `scenic.decode_jpeg_and_center_crop`."""
    return built_in(
        "scenic",
        "scenic.decode_jpeg_and_center_crop",
        crop_size,
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_decode_jpeg_and_random_crop(
    crop_size: int | Sequence[int],
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `scenic.decode_jpeg_and_random_crop`."""
    return built_in(
        "scenic",
        "scenic.decode_jpeg_and_random_crop",
        crop_size,
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_random_crop(
    crop_size: int | Sequence[int],
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `random_crop`."""
    return built_in(
        "scenic",
        "random_crop",
        crop_size,
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_central_crop(
    crop_size: int | Sequence[int] | None = None,
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `central_crop`."""
    return built_in(
        "scenic",
        "central_crop",
        **_changed(
            crop_size=(crop_size, None),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_central_crop_longer(
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `scenic.central_crop_longer`."""
    return built_in(
        "scenic",
        "scenic.central_crop_longer",
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_random_flip_lr(
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `flip_lr`."""
    return built_in(
        "scenic",
        "flip_lr",
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_random_flip_ud(
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `flip_ud`."""
    return built_in(
        "scenic",
        "flip_ud",
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_random_rotation(
    min_angle: float = 0,
    max_angle: float = 360,
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `random_rotate`."""
    return built_in(
        "scenic",
        "random_rotate",
        **_changed(
            min_angle=(min_angle, 0),
            max_angle=(max_angle, 360),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_random_rotation90(
    key: str | Sequence[str] | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | Sequence[str] | None = None,
) -> PreprocessFn:
    """The op `random_rotate90`."""
    return built_in(
        "scenic",
        "random_rotate90",
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_rotate(create_labels: Literal["rotation", "supervised"] | None = None) -> PreprocessFn:
    """The op `scenic.rotate`."""
    return built_in("scenic", "scenic.rotate", **_changed(create_labels=(create_labels, None)))


def get_value_range(
    vmin: float = -1,
    vmax: float = 1,
    in_min: float | Sequence[float] = 0,
    in_max: float | Sequence[float] = 255.0,
    clip_values: bool = False,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `value_range`."""
    return built_in(
        "scenic",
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
            data_key=(data_key, None),
        ),
    )


def get_value_range_mc(vmin: float, vmax: float, *args: float) -> PreprocessFn:
    """The op `scenic.value_range_mc`."""
    return built_in("scenic", "scenic.value_range_mc", vmin, vmax, *args)


def get_delete_field(key: str) -> PreprocessFn:
    """The op `scenic.delete_field`."""
    return built_in("scenic", "scenic.delete_field", key)


def get_replicate(
    num_replicas: int = 2,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `replicate`."""
    return built_in(
        "scenic",
        "replicate",
        **_changed(
            num_replicas=(num_replicas, 2),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_standardize(
    mean: float | Sequence[float],
    std: float | Sequence[float],
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `scenic.standardize`."""
    return built_in(
        "scenic",
        "scenic.standardize",
        mean,
        std,
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_select_channels(
    channels: Sequence[int],
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `select_channels`."""
    return built_in(
        "scenic",
        "select_channels",
        channels,
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def get_extract_patches(
    patch_size: int,
    stride: int,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `scenic.extract_patches`."""
    return built_in(
        "scenic",
        "scenic.extract_patches",
        patch_size,
        stride,
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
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
    """The op `scenic.onehot`."""
    return built_in(
        "scenic",
        "scenic.onehot",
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
    return built_in("scenic", "keep", *names)


def get_drop(*names: str) -> PreprocessFn:
    """The op `drop`."""
    return built_in("scenic", "drop", *names)


def get_copy(inkey: str, outkey: str) -> PreprocessFn:
    """The op `copy`."""
    return built_in("scenic", "copy", inkey, outkey)


def get_randaug(
    num_layers: int = 2,
    magnitude: float = 10,
    transforms: Sequence[str] | None = None,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `randaug`."""
    return built_in(
        "scenic",
        "randaug",
        **_changed(
            num_layers=(num_layers, 2),
            magnitude=(magnitude, 10),
            transforms=(transforms, None),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )


def patchify(
    patch_size: int | Sequence[int],
    stride: int | Sequence[int],
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `scenic.patchify`."""
    return built_in(
        "scenic",
        "scenic.patchify",
        patch_size,
        stride,
        **_changed(
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
            data_key=(data_key, None),
        ),
    )
