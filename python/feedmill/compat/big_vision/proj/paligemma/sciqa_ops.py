"""Stands for upstream's `proj.paligemma.sciqa_ops`. scripts/generate.py writes this."""

from ....._ops import _changed
from ...._preprocessing import PreprocessFn, built_in


def sci_qa_choices_shuffle(
    choice_str_inkey: str = "choices",
    ans_inkey: str = "answer",
    indexed_choices_outkey: str = "indexed_choices",
    indexed_answer_outkey: str = "indexed_answer",
) -> PreprocessFn:
    """The op `sci_qa_choices_shuffle`."""
    return built_in(
        "big_vision",
        "sci_qa_choices_shuffle",
        **_changed(
            choice_str_inkey=(choice_str_inkey, "choices"),
            ans_inkey=(ans_inkey, "answer"),
            indexed_choices_outkey=(indexed_choices_outkey, "indexed_choices"),
            indexed_answer_outkey=(indexed_answer_outkey, "indexed_answer"),
        ),
    )
