"""REVEAL's `data_utils`, and the parts of Scenic that its data sets call, without TensorFlow.

Its modules have the names of Scenic's. The names of `data_utils`, `dataset_utils`, `builder`,
`registry` and `utils` are also here. Arrays are NumPy's.
"""

from .._preprocessing import PreprocessFn, maybe_repeat, parse_name
from ._batches import Dataset, maybe_pad_batch, mixup, shard, tf_to_numpy, unshard
from ._data import Batches, distribute, get_data, get_dataset_tfds, get_num_examples, make_pipeline
from ._data import _extract_wit_features as _extract_wit_features
from ._ops import (
    BOS_ID,
    CAPTION_PREFIX,
    EOS_ID,
    KNOWLEDGE_PREFIX,
    MASK_TOKEN_ID,
    PROMPT_LENGTH,
    SEP_ID,
    VOCAB_SIZE_T5,
    VQA_PREFIX,
    InKeyOutKey,
    Registry,
    filter_text_length,
    get_preprocess_fn,
    inception_crop,
    map_generation_split,
    sample_retr_image,
)
from .data_utils import (
    get_coco_captions,
    get_list_t5_tokenize,
    get_multi_t5_tokenize,
    get_pp_clip_i1k_label_names,
    get_t5_tokenize,
)

__all__ = [
    "BOS_ID",
    "CAPTION_PREFIX",
    "EOS_ID",
    "KNOWLEDGE_PREFIX",
    "MASK_TOKEN_ID",
    "PROMPT_LENGTH",
    "SEP_ID",
    "VOCAB_SIZE_T5",
    "VQA_PREFIX",
    "Batches",
    "Dataset",
    "InKeyOutKey",
    "PreprocessFn",
    "Registry",
    "distribute",
    "filter_text_length",
    "get_coco_captions",
    "get_data",
    "get_dataset_tfds",
    "get_list_t5_tokenize",
    "get_multi_t5_tokenize",
    "get_num_examples",
    "get_pp_clip_i1k_label_names",
    "get_preprocess_fn",
    "get_t5_tokenize",
    "inception_crop",
    "make_pipeline",
    "map_generation_split",
    "maybe_pad_batch",
    "maybe_repeat",
    "mixup",
    "parse_name",
    "sample_retr_image",
    "shard",
    "tf_to_numpy",
    "unshard",
]
