"""big_vision's preprocessing strings, ops and tokenizers, without TensorFlow.

This package stands for `big_vision.pp`, and has its modules. The names of `builder`, `ops_text`,
`registry`, `tokenizer` and `utils` are also here. Arrays are NumPy's, and ragged ones are lists.
"""

from .._preprocessing import PreprocessFn, maybe_repeat, parse_name
from ._registry import (
    InKeyOutKey,
    Registry,
    SentencepieceTokenizer,
    get_extra_tokens,
    get_preprocess_fn,
    get_tokenizer,
    temporary_ops,
)
from ._registry import __getattr__ as __getattr__
from ._tokenizers import KNOWN_TOKENIZERS, TextTokenizer, Tokenizer, create_tokenizer, tokenize
from .ops_text import (
    get_coco_captions,
    get_lower,
    get_pp_clip_i1k_label_names,
    get_pp_tokenize,
    get_strfmt,
)

__all__ = [
    "KNOWN_TOKENIZERS",
    "InKeyOutKey",
    "PreprocessFn",
    "Registry",
    "SentencepieceTokenizer",
    "TextTokenizer",
    "Tokenizer",
    "create_tokenizer",
    "get_coco_captions",
    "get_extra_tokens",
    "get_lower",
    "get_pp_clip_i1k_label_names",
    "get_pp_tokenize",
    "get_preprocess_fn",
    "get_strfmt",
    "get_tokenizer",
    "maybe_repeat",
    "parse_name",
    "temporary_ops",
    "tokenize",
]
