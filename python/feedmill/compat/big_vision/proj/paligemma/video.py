"""Stands for upstream's `proj.paligemma.video`. scripts/generate.py writes this."""

from collections.abc import Sequence

from ....._ops import _changed
from ...._preprocessing import PreprocessFn, built_in


def video_ensure_shape(key: str, shape: Sequence[int | None]) -> PreprocessFn:
    """The op `video_ensure_shape`."""
    return built_in("big_vision", "video_ensure_shape", key, shape)


def stack_images(inkeys: str | Sequence[str], outkey: str = "image") -> PreprocessFn:
    """The op `stack_images`."""
    return built_in("big_vision", "stack_images", inkeys, **_changed(outkey=(outkey, "image")))
