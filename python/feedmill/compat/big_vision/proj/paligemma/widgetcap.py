"""Stands for upstream's `proj.paligemma.widgetcap`. scripts/generate.py writes this."""

from ....._ops import _changed
from ...._preprocessing import PreprocessFn, built_in


def get_draw_bbox(image_key: str = "image", bbox_key: str = "bbox") -> PreprocessFn:
    """The op `draw_bbox`."""
    return built_in(
        "big_vision",
        "draw_bbox",
        **_changed(image_key=(image_key, "image"), bbox_key=(bbox_key, "bbox")),
    )
