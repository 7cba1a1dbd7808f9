"""Stands for upstream's `tokenizer`. scripts/generate.py writes this."""

from ._registry import get_extra_tokens as get_extra_tokens
from ._registry import get_tokenizer as get_tokenizer
from ._tokenizers import Tokenizer as Tokenizer
