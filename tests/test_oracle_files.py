"""Feedmill beside the files and rows that other programs made. `scripts/oracles` checks those."""

import json

import numpy as np
import pytest
from tokenizers import Tokenizer

import feedmill as fm
from feedmill._flat_rows import flatten
from helpers import BERT, GPT2, ROBERTA, hub_file, stacked, texts
from oracle_cases import LENGTH, MEGATRON_SETTINGS, SENTENCES, TEXTS, VECTORS, WIDE_MODEL

WITH_EMPTY = [*TEXTS[:2], "", *TEXTS[2:]]


def theirs(name):
    rows = json.loads((VECTORS / "rows.json").read_text())[name]
    return {key: np.array(values, dtype) for key, (dtype, values) in rows.items()}


def assert_same(ours, expected):
    assert sorted(ours) == sorted(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(ours[name], array, err_msg=name, strict=True)


@pytest.mark.parametrize(
    "name, pipe",
    [
        ("narrow", texts(*WITH_EMPTY).encode(GPT2)),
        ("wide", texts(*TEXTS).encode(WIDE_MODEL)),
        ("sentences", texts(*SENTENCES).split_sentences().encode(BERT)),
    ],
)
def test_our_megatron_files_have_megatrons_bytes(tmp_path, name, pipe):
    pipe.write(tmp_path, format="megatron")
    for suffix in (".bin", ".idx"):
        ours = (tmp_path / f"part-00000-00000{suffix}").read_bytes()
        assert ours == (VECTORS / "megatron" / f"{name}{suffix}").read_bytes()


@pytest.mark.parametrize("isolate", MEGATRON_SETTINGS)
@pytest.mark.parametrize(
    "source", [texts(*WITH_EMPTY), fm.read(VECTORS / "megatron" / "narrow")], ids=["text", "stored"]
)
def test_the_megatron_layout_is_megatrons(source, isolate):
    task = source.causal_lm(GPT2, LENGTH, layout="megatron", isolate=isolate)
    assert_same(stacked(task.batch(4)), theirs(f"megatron {isolate}"))


@pytest.fixture(params=["text", "stored"])
def for_roberta(request, tmp_path):
    if request.param == "text":
        return texts(*TEXTS)
    return texts(*TEXTS).encode(ROBERTA).cache(folder=tmp_path)


def test_the_maxtext_layout_is_maxtexts(for_roberta):
    task = for_roberta.causal_lm(ROBERTA, LENGTH, layout="maxtext")
    assert_same(stacked(task.batch(4)), theirs("maxtext"))


def test_the_isolated_shifted_layout_is_torchtitans(for_roberta):
    task = for_roberta.causal_lm(ROBERTA, LENGTH, layout="shifted", isolate="positions")
    ours, usual, limited = (
        stacked(task.batch(4)),
        theirs("torchtitan"),
        theirs("torchtitan limited"),
    )
    # It drops a last short row. It also restarts a long document's positions within a row, unless
    # it is given a limit on documents.
    assert np.array_equal(ours["input_ids"][:-1], usual["input"])
    assert np.array_equal(ours["labels"][:-1], usual["labels"])
    flat = [flatten(batch, True, LENGTH, LENGTH, 4) for batch in task.batch(1)]
    assert np.array_equal([row.ids for row in flat], limited["input"])
    assert np.array_equal([row.labels for row in flat], limited["labels"])
    assert np.array_equal([row.positions for row in flat], limited["positions"])


def documents_of(model, end):
    tokenizer = Tokenizer.from_file(str(hub_file(model, "tokenizer.json")))
    return [tokenizer.encode(text).ids + end for text in TEXTS]


@pytest.mark.parametrize("program", ["megatron", "datatrove"])
def test_their_files_give_their_documents(program):
    def read(name):
        found = [record["input_ids"].tolist() for record in fm.read(VECTORS / program / name)]
        return [ids for ids in found if ids]

    assert read("narrow") == documents_of(GPT2, [50256])
    # datatrove puts its own end in place of the tokenizer's start and end.
    wide = [ids[program == "datatrove" :] for ids in documents_of(WIDE_MODEL, [])]
    assert read("wide") == wide and max(map(max, wide)) > 65535


def test_megatrons_sentences_are_read_as_such():
    tokenizer = Tokenizer.from_file(str(hub_file(BERT, "tokenizer.json")))
    for record, own in zip(fm.read(VECTORS / "megatron" / "sentences"), SENTENCES, strict=True):
        parts = np.split(record["input_ids"], record["sentence_ends"][:-1])
        wanted = [tokenizer.encode(text, add_special_tokens=False).ids for text in own if text]
        assert [ids.tolist() for ids in parts] == wanted


@pytest.mark.parametrize("layout", ["hf", "shifted", "megatron"])
def test_datatroves_loss_mask_is_honoured(layout):
    folder = VECTORS / "datatrove" / "masked"
    [ids], [mask] = (folder.glob(pattern) for pattern in ("*.ds", "*.ds.loss"))
    ids, mask = np.fromfile(ids, "<u2"), np.fromfile(mask, bool)
    rows = stacked(fm.read(folder).causal_lm(GPT2, LENGTH, layout=layout).batch(4))
    counts = rows["loss_mask"] == 1 if layout == "megatron" else rows["labels"] != -100
    assert not mask[0] and rows["labels"][counts].tolist() == ids[mask].tolist()


def test_rows_for_transformers_are_shifted_as_they_are_flattened():
    batch = {"input_ids": np.array([[5, 6, 7, 8], [9, 4, 0, 0]])}
    batch["labels"] = np.array([[-100, 6, -100, 8], [-100, 4, -100, -100]])
    batch["position_ids"] = np.array([[0, 1, 0, 1], [0, 1, 0, 1]])
    flat = flatten(batch, False, 9, 4, None)
    assert flat.ids.tolist() == [5, 6, 7, 9, 0, 0, 0, 0, 0]
    assert flat.labels.tolist() == [6, -100, 8, 4, *[-100] * 5]
    assert flat.positions.tolist() == [0, 1, 0, 0, 0, 1, 2, 3, 0] and flat.tokens == 4
    assert flatten(batch, False, 9, 4, 2).positions[:4].tolist() == [0, 1, 2, 0]
    with pytest.raises(fm.RecipeError, match="not those of a causal language model"):
        flatten(batch | {"labels": batch["labels"][::-1]}, False, 9, 4, None)
