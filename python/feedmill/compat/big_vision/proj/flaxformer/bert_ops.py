"""Stands for upstream's `proj.flaxformer.bert_ops`. scripts/generate.py writes this."""

from ....._ops import StrPath, _changed
from ...._preprocessing import PreprocessFn, built_in


def get_pp_bert_tokenize(
    vocab_path: StrPath,
    max_len: int,
    sample_if_multi: bool = True,
    key: str | None = None,
    inkey: str | None = None,
    outkey: str | None = "labels",
) -> PreprocessFn:
    """The op `bert_tokenize`."""
    return built_in(
        "big_vision",
        "bert_tokenize",
        vocab_path,
        max_len,
        **_changed(
            sample_if_multi=(sample_if_multi, True),
            key=(key, None),
            inkey=(inkey, None),
            outkey=(outkey, "labels"),
        ),
    )
