"""megatron-core's data classes, for the benchmark and the oracles.

The package asks for Python 3.12, which only one name in `typing` and its built C++ call for.
"""

import importlib
import subprocess
import sys
import sysconfig
import types
import typing
import warnings
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import typing_extensions

VERSION = "0.21.0"


def install(folder: Path) -> str:
    """Puts the package in `folder` unless it is there, with its C++ built for this Python."""
    datasets = folder / "megatron" / "core" / "datasets"
    if not datasets.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
        wheels = ["--python-version", "3.12", "--ignore-requires-python", "--only-binary", ":all:"]
        packages = [f"megatron-core=={VERSION}", "pybind11~=3.0"]
        subprocess.run([*pip, *wheels, *packages], stdout=sys.stderr, check=True)
    built = datasets / f"helpers_cpp{sysconfig.get_config_var('EXT_SUFFIX')}"
    if not built.exists():
        headers = [f"-I{folder}/pybind11/include", f"-I{sysconfig.get_path('include')}"]
        options = ["-O3", "-shared", "-std=c++17", "-fPIC", *headers]
        subprocess.run(["c++", *options, datasets / "helpers.cpp", "-o", built], check=True)
    return str(folder)


def load(name: str) -> Any:
    """The module `name` of `megatron.core`."""
    if sys.version_info < (3, 12):
        typing.override = typing_extensions.override
    with warnings.catch_warnings():
        # Each kernel library that it misses gets one.
        warnings.simplefilter("ignore")
        return importlib.import_module(f"megatron.core.{name}")


def tokenizer(model: str) -> Any:
    """What `--tokenizer-type HuggingFaceTokenizer` gives."""
    return load("tokenizers").MegatronTokenizer.from_pretrained(model, {"library": "huggingface"})


def preprocess(
    documents: Iterable[list[str]], tokenizer: Any, prefix: Path, eod: bool = True
) -> None:
    """Writes documents, each a list of sentences, by the calls that `preprocess_data.py` makes."""
    indexed = load("datasets.indexed_dataset")
    dtype = indexed.DType.optimal_dtype(tokenizer.vocab_size)
    builder = indexed.IndexedDatasetBuilder(f"{prefix}.bin", dtype)
    for sentences in documents:
        parts = [ids for ids in map(tokenizer.tokenize, sentences) if ids]
        if parts and eod:
            parts[-1].append(tokenizer.eod)
        builder.add_document(list(chain.from_iterable(parts)), [len(ids) for ids in parts])
    builder.finalize(f"{prefix}.idx")


def gpt_dataset(prefix: Path, length: int, eod: int, vocab_size: int, **options: Any) -> Any:
    """One shuffled epoch of the files at `prefix`, with its last short row and no L x L mask."""
    gpt = load("datasets.gpt_dataset")
    names = {"class": "ids"}
    tokenizer = types.SimpleNamespace(eod=eod, vocab_size=vocab_size, unique_identifiers=names)
    switches = ["reset_position_ids", "reset_attention_mask", "eod_mask_loss"]
    config = gpt.GPTDatasetConfig(
        random_seed=0,
        sequence_length=length,
        blend=([str(prefix)], None),
        split="0,1,0",
        tokenizer=tokenizer,
        drop_last_partial_validation_sequence=False,
        **dict.fromkeys([*switches, "create_attention_mask"], False) | options,
    )
    stored = gpt.GPTDataset.build_low_level_dataset(str(prefix), config)
    documents = np.arange(len(stored), dtype=np.int32)
    return gpt.GPTDataset(stored, str(prefix), documents, None, gpt.Split.valid, config)
