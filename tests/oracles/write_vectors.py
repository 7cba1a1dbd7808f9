"""Has the other programs write tests/vectors/oracles. No code of Feedmill's runs here."""

import importlib.util
import json
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from benches.harness import megatron
from transformers import AutoTokenizer

from helpers import BERT, GPT2, ROBERTA, write_jsonl
from oracle_cases import LENGTH, MEGATRON_SETTINGS, PROMPT, SENTENCES, TEXTS, VECTORS, WIDE_MODEL


def stack(rows):
    rows = list(rows)
    arrays = {name: np.stack([np.asarray(row[name]) for row in rows]) for name in rows[0]}
    return {name: [str(array.dtype), array.tolist()] for name, array in arrays.items()}


def write_megatron(folder):
    documents = [[text] for text in [*TEXTS[:2], "", *TEXTS[2:]]]
    megatron.preprocess(documents, megatron.tokenizer(GPT2), folder / "narrow")
    documents.remove([""])
    megatron.preprocess(documents, megatron.tokenizer(WIDE_MODEL), folder / "wide", eod=False)
    bert = AutoTokenizer.from_pretrained(BERT)
    bare = SimpleNamespace(
        vocab_size=len(bert), tokenize=lambda text: bert.encode(text, add_special_tokens=False)
    )
    megatron.preprocess(SENTENCES, bare, folder / "sentences", eod=False)


def megatron_rows(prefix, cache, **settings):
    """`GPTDataset` has no switch for its shuffles, so they get an idle generator."""
    with mock.patch("numpy.random.RandomState"):
        rows = megatron.gpt_dataset(prefix, LENGTH, 50256, 50257, path_to_cache=cache, **settings)
    return stack(rows[at] for at in range(len(rows)))


def write_datatrove(folder, scratch):
    from datatrove.data import Document
    from datatrove.pipeline.tokens.tokenizer import DocumentTokenizer

    for name, model, masked in [
        ("narrow", GPT2, False),
        ("wide", WIDE_MODEL, False),
        ("masked", GPT2, True),
    ]:
        ranges = {"no_loss_ranges": [(0, PROMPT + 1)]}
        documents = [Document(text, str(at), metadata=ranges) for at, text in enumerate(TEXTS)]
        tokenizer = AutoTokenizer.from_pretrained(model)
        tokenizer.save_pretrained(scratch / name)
        writer = DocumentTokenizer(
            str(folder / name),
            str(scratch / name / "tokenizer.json"),
            eos_token=tokenizer.eos_token or tokenizer.sep_token,
            save_loss_metadata=masked,
            shuffle_documents=False,
        )
        # It loads the file, and records the model's name.
        assert writer.tokenizer
        writer.tokenizer_name_or_path = model
        writer.run(documents)


def torchtitan_rows(scratch, **settings):
    from torchtitan.components import data
    from torchtitan.components.data.text_datasets import TextProcessor
    from torchtitan.components.tokenizer import HuggingFaceTokenizer

    AutoTokenizer.from_pretrained(ROBERTA).save_pretrained(scratch / "roberta")
    path = write_jsonl(scratch / "texts.jsonl", [{"text": text} for text in TEXTS])
    source = data.IndexedJsonlSource.Config(patterns=(str(path),))
    documents = data.SingleDatasetConfig(source=source, processor=TextProcessor.Config())
    packed = data.ConcatThenSplitPackingConfig(dataset=documents)
    loader = data.GrainDataLoader.Config(
        dataset=packed, shuffle=False, repeat=False, **settings
    ).build(
        dp_world_size=1,
        dp_rank=0,
        tokenizer=HuggingFaceTokenizer.Config().build(tokenizer_path=str(scratch / "roberta")),
        max_context_length=LENGTH,
        num_tokens_per_microbatch=LENGTH,
    )
    counts = ["loss_token_counts", "routing_token_counts"]
    return stack(
        row.as_input_dict() | {name: getattr(row, name) for name in counts} for row in loader
    )


def maxtext_rows():
    """Its packing and its shift, without the modules that need a trainer's requirements."""
    import grain.python as grain

    package = Path(importlib.util.find_spec("maxtext").submodule_search_locations[0])
    absent = ["", ".utils", ".multimodal", ".diffusion", ".diffusion.block_diffusion"]
    absent += [f".input_pipeline.{name}" for name in ("protos", "tokenizer")]
    modules = {f"maxtext{name}": mock.MagicMock() for name in absent}
    modules["maxtext.input_pipeline"] = folder = type(sys)("maxtext.input_pipeline")
    folder.__path__ = [str(package / "input_pipeline")]
    sys.modules.update(modules)
    steps = importlib.import_module("maxtext.input_pipeline.data_processing_utils")
    tokenizer = AutoTokenizer.from_pretrained(ROBERTA)
    documents = [dict.fromkeys(["inputs", "targets"], np.int32(tokenizer.encode(t))) for t in TEXTS]
    config = SimpleNamespace(
        packing=True,
        grain_packing_type="concat_then_split",
        max_target_length=LENGTH,
        max_segments_per_seq=None,
        add_bos=False,
    )
    source = grain.MapDataset.source(documents).to_iter_dataset()
    batches = steps.format_and_batch(
        source, config, 1, tokenizer.pad_token_id, ["inputs", "targets"], None
    )
    return stack({name: array[0] for name, array in batch.items()} for batch in batches)


def write_all(folder):
    (folder / "megatron").mkdir(parents=True)
    write_megatron(folder / "megatron")
    with tempfile.TemporaryDirectory() as scratch:
        write_datatrove(folder / "datatrove", Path(scratch))
        rows = {
            f"megatron {isolate}": megatron_rows(
                folder / "megatron" / "narrow", scratch, **settings
            )
            for isolate, settings in MEGATRON_SETTINGS.items()
        }
        rows["torchtitan"] = torchtitan_rows(Path(scratch))
        rows["torchtitan limited"] = torchtitan_rows(
            Path(scratch), max_num_documents=4, num_mtp_layers=2
        )
    rows["maxtext"] = maxtext_rows()
    lines = [f"{json.dumps(name)}:{json.dumps(own, separators=',:')}" for name, own in rows.items()]
    (folder / "rows.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    shutil.rmtree(VECTORS, ignore_errors=True)
    write_all(VECTORS)
