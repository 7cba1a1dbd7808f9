"""Stands for upstream's `archive.randaug`. scripts/generate.py writes this."""

from collections.abc import Sequence

from ...._ops import _changed
from ..._preprocessing import PreprocessFn, built_in


def get_randaug(
    num_layers: int = 2,
    magnitude: float = 10,
    transforms: Sequence[str] | None = None,
    key: str | None = None,
    inkey: str | None = "image",
    outkey: str | None = "image",
) -> PreprocessFn:
    """The op `randaug`."""
    return built_in(
        "big_vision",
        "randaug",
        **_changed(
            num_layers=(num_layers, 2),
            magnitude=(magnitude, 10),
            transforms=(transforms, None),
            key=(key, None),
            inkey=(inkey, "image"),
            outkey=(outkey, "image"),
        ),
    )
