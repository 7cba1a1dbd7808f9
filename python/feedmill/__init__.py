"""Feedmill turns raw files into model-ready batches.

import feedmill as fm

pipe = fm.read("wiki/*.jsonl.gz").shuffle().repeat().causal_lm("openai-community/gpt2")
for batch in pipe.batch(8).load(seed=0, framework="torch"):
    model(**batch).loss.backward()
"""

import typing as _typing

from . import _mistakes
from ._dictionary import Dictionary
from ._errors import DataError, Error, FeedmillWarning, RecipeError, StateError
from ._functions import op
from ._loader import Loader
from ._native import VERSION as __version__
from ._pipeline import Pipeline, from_records, mix, preprocess, read, stages
from ._reports import Report
from ._tokenizer import Tokenizer
from ._writing import Written

__all__ = [
    "DataError",
    "Dictionary",
    "Error",
    "FeedmillWarning",
    "Loader",
    "Pipeline",
    "RecipeError",
    "Report",
    "StateError",
    "Tokenizer",
    "Written",
    "__version__",
    "from_records",
    "mix",
    "op",
    "preprocess",
    "read",
    "stages",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        raise _mistakes.not_in_package(name, __all__, Pipeline)
