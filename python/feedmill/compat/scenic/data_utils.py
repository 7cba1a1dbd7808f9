"""Stands for upstream's `data_utils`. scripts/generate.py writes this."""

from ..._ops import StrPath, _changed
from .._preprocessing import PreprocessFn, built_in
from ._data import _extract_wit_features as _extract_wit_features
from ._data import get_data as get_data
from ._ops import BOS_ID as BOS_ID
from ._ops import CAPTION_PREFIX as CAPTION_PREFIX
from ._ops import EOS_ID as EOS_ID
from ._ops import KNOWLEDGE_PREFIX as KNOWLEDGE_PREFIX
from ._ops import MASK_TOKEN_ID as MASK_TOKEN_ID
from ._ops import PROMPT_LENGTH as PROMPT_LENGTH
from ._ops import SEP_ID as SEP_ID
from ._ops import VOCAB_SIZE_T5 as VOCAB_SIZE_T5
from ._ops import VQA_PREFIX as VQA_PREFIX
from ._ops import filter_text_length as filter_text_length
from ._ops import inception_crop as inception_crop
from ._ops import map_generation_split as map_generation_split
from ._ops import sample_retr_image as sample_retr_image


def get_pp_clip_i1k_label_names(
    key: str | None = None,
    inkey: str | None = "label",
    outkey: str | None = "texts",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `scenic.clip_i1k_label_names`."""
    return built_in(
        "scenic",
        "scenic.clip_i1k_label_names",
        **_changed(
            key=(key, None),
            inkey=(inkey, "label"),
            outkey=(outkey, "texts"),
            data_key=(data_key, None),
        ),
    )


def get_coco_captions(
    sample: bool = False,
    key: str | None = None,
    inkey: str | None = "captions",
    outkey: str | None = "texts",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `scenic.coco_captions`."""
    return built_in(
        "scenic",
        "scenic.coco_captions",
        **_changed(
            sample=(sample, False),
            key=(key, None),
            inkey=(inkey, "captions"),
            outkey=(outkey, "texts"),
            data_key=(data_key, None),
        ),
    )


def get_t5_tokenize(
    max_num_tokens: int | None,
    append_eos: bool = True,
    prompt: str | None = None,
    model: StrPath = "t5",
    key: str | None = None,
    inkey: str | None = "texts",
    outkey: str | None = "tokens",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `t5_tokenize`."""
    return built_in(
        "scenic",
        "t5_tokenize",
        max_num_tokens,
        **_changed(
            append_eos=(append_eos, True),
            prompt=(prompt, None),
            model=(model, "t5"),
            key=(key, None),
            inkey=(inkey, "texts"),
            outkey=(outkey, "tokens"),
            data_key=(data_key, None),
        ),
    )


def get_list_t5_tokenize(
    max_num_tokens: int | None,
    prompt: str | None = None,
    model: StrPath = "t5",
    key: str | None = None,
    inkey: str | None = "texts",
    outkey: str | None = "tokens",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `list_t5_tokenize`."""
    return built_in(
        "scenic",
        "list_t5_tokenize",
        max_num_tokens,
        **_changed(
            prompt=(prompt, None),
            model=(model, "t5"),
            key=(key, None),
            inkey=(inkey, "texts"),
            outkey=(outkey, "tokens"),
            data_key=(data_key, None),
        ),
    )


def get_multi_t5_tokenize(
    max_num_tokens: int | None,
    append_eos: bool = True,
    model: StrPath = "t5",
    key: str | None = None,
    inkey: str | None = "texts",
    outkey: str | None = "tokens",
    data_key: str | None = None,
) -> PreprocessFn:
    """The op `multi_t5_tokenize`."""
    return built_in(
        "scenic",
        "multi_t5_tokenize",
        max_num_tokens,
        **_changed(
            append_eos=(append_eos, True),
            model=(model, "t5"),
            key=(key, None),
            inkey=(inkey, "texts"),
            outkey=(outkey, "tokens"),
            data_key=(data_key, None),
        ),
    )


def get_qa_pair() -> PreprocessFn:
    """The op `get_qa_pair`."""
    return built_in("scenic", "get_qa_pair")


def get_vqa_pair() -> PreprocessFn:
    """The op `get_vqa_pair`."""
    return built_in("scenic", "get_vqa_pair")


def get_vqa_knowledge() -> PreprocessFn:
    """The op `get_vqa_knowledge`."""
    return built_in("scenic", "get_vqa_knowledge")


def get_wit_knowledge() -> PreprocessFn:
    """The op `get_wit_knowledge`."""
    return built_in("scenic", "get_wit_knowledge")


def get_table_knowledge() -> PreprocessFn:
    """The op `get_table_knowledge`."""
    return built_in("scenic", "get_table_knowledge")
