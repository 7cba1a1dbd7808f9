"""Stands for upstream's `proj.image_text.ops_naflex`. scripts/generate.py writes this."""

from collections.abc import Sequence

from ....._ops import _changed
from ...._preprocessing import PreprocessFn, built_in


def get_resize_to_sequence(
    patch_size: int,
    max_sequence_len: int,
    divisible_by_patch: bool = True,
    eps: float = 1e-05,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `resize_to_sequence`."""
    return built_in(
        "big_vision",
        "resize_to_sequence",
        patch_size,
        max_sequence_len,
        **_changed(
            divisible_by_patch=(divisible_by_patch, True),
            eps=(eps, 1e-05),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_central_crop_to_sequence(
    patch_size: int,
    max_sequence_len: int,
    divisible_by_patch: bool = True,
    eps: float = 1e-05,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `central_crop_to_sequence`."""
    return built_in(
        "big_vision",
        "central_crop_to_sequence",
        patch_size,
        max_sequence_len,
        **_changed(
            divisible_by_patch=(divisible_by_patch, True),
            eps=(eps, 1e-05),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )


def get_patchify(
    patch_size: int | Sequence[int],
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `patchify`."""
    return built_in(
        "big_vision",
        "patchify",
        patch_size,
        **_changed(key=(key, None), inkey=(inkey, "image"), outkey=(outkey, "image")),
    )


def get_tuplify(inkeys: str | Sequence[str], outkey: str) -> PreprocessFn:
    """The op `tuplify`."""
    return built_in("big_vision", "tuplify", inkeys, outkey)
