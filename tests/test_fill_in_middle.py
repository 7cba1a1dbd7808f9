"""Fill-in-the-middle, in each family's order."""

import re

import numpy as np
import pytest

import feedmill as fm
from chats import save_byte_tokenizer, tokenizer_of
from helpers import CORPUS, GPT2, texts

PSM, SPM = "{0}(?P<p>.*){1}(?P<s>.*){2}(?P<m>.*)", "{0}{1}(?P<s>.*){2}(?P<p>.*)(?P<m>)"
# Each family's tokens, and its orders with their shares.
FAMILIES = {
    "StarCoder": (["<fim_prefix>", "<fim_suffix>", "<fim_middle>"], {SPM: 0.5, PSM: 0.5}),
    "Qwen": (["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"], {PSM: 1}),
    "DeepSeek": (["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"], {PSM: 1}),
    "Code Llama": (["▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>"], {SPM + "{3}": 0.5, PSM + "{3}": 0.5}),
    "Mistral": (["[SUFFIX]", "[PREFIX]"], {"{0}(?P<s>.*){1}(?P<p>.*)(?P<m>)": 1}),
}
DOCUMENTS = [f"def größe_{n}(x):\n    return '{'好🙂' * (n % 9)}' * {n}\n" * 3 for n in range(400)]


@pytest.mark.parametrize("family", FAMILIES)
def test_undoing_it_gives_back_each_document(family, tmp_path):
    tokens, orders = FAMILIES[family]
    model = str(save_byte_tokenizer(tmp_path, tokens))
    rows = texts(*DOCUMENTS).causal_lm(model, 512, packing="none", fim=0.75)
    patterns = {order: order.format(*map(re.escape, tokens)) for order in orders}
    patterns["whole"] = "(?P<p>.*)(?P<m>)(?P<s>)"
    seen = dict.fromkeys(patterns, 0)
    for row, document in zip(rows, DOCUMENTS, strict=True):
        ids = row["input_ids"][row["attention_mask"] == 1].tolist()
        assert row["labels"][: len(ids)].tolist() == ids
        text = tokenizer_of(model).decode(ids)
        matches = ((order, re.fullmatch(f"{it}</s>", text, re.S)) for order, it in patterns.items())
        order, parts = next(match for match in matches if match[1])
        assert parts["p"] + parts["m"] + parts["s"] == document
        seen[order] += 1
    expected = {order: 300 * share for order, share in orders.items()} | {"whole": 100}
    assert seen == pytest.approx(expected, abs=30)


def test_the_cuts_fall_evenly_on_characters_and_anew_in_each_epoch(tmp_path):
    model = str(save_byte_tokenizer(tmp_path, FAMILIES["Qwen"][0]))
    rows = texts("é好").repeat(1800).fill_in_middle(model, rate=1)
    found = [tokenizer_of(model).decode(row["input_ids"].tolist()) for row in rows]
    parts, counts = np.unique([re.sub(r"<.*?>", "|", it) for it in found], return_counts=True)
    same, apart = ["||é好|", "|é|好|", "|é好||"], ["||好|é", "|||é好", "|é||好"]
    expected = dict.fromkeys(same, 200) | dict.fromkeys(apart, 400)
    assert dict(zip(parts.tolist(), counts, strict=True)) == pytest.approx(expected, abs=55)


def test_a_document_cannot_spell_the_tokens_even_if_they_are_not_special(tmp_path):
    tokens = FAMILIES["Qwen"][0]
    model = str(save_byte_tokenizer(tmp_path, [], tokens))
    for rate, each in [(0, 0), (1, 1)]:
        for row in texts(" ".join(tokens * 4)).repeat(20).fill_in_middle(model, rate):
            assert (row["input_ids"] > 255).sum() == 3 * each
    [row] = texts(tokens[0]).fill_in_middle(model, 0, special=True)
    assert len(row["input_ids"]) == 1


def test_only_the_prefix_gets_sentencepieces_leading_space(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    pieces = {"<unk>": 0, "▁": 1, "\n": 2, "a": 3}
    tokenizer = Tokenizer(models.BPE(pieces, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    tokenizer.add_special_tokens(FAMILIES["Code Llama"][0])
    tokenizer.save(file := str(tmp_path / "tokenizer.json"))
    for row in texts("a" * 9).repeat(30).fill_in_middle(file, 1, spm=0):
        assert re.fullmatch("4(13+)?53*63*7", "".join(map(str, row["input_ids"])))


def test_a_tokenizer_without_the_tokens_is_refused():
    with pytest.raises(fm.RecipeError, match="has no tokens to fill in the middle"):
        fm.read(CORPUS).causal_lm(GPT2, fim=0.5).load()
