"""The tasks ask of a model what their papers ask, and lose no text on the way."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import feedmill as fm
from helpers import ALBERT, BERT, CORPUS, GPT2, ROBERTA, T5, column, stacked, texts, unmasked, write


def documents(path, model):
    """The ids of each document of a file, by line."""
    return dict(enumerate(fm.Tokenizer(model).encode_batch(column(fm.read(path), "text")), 1))


def rows(pipe):
    """Each row's fields, with the lines that it came from."""
    loader = pipe.batch(64).load()
    for batch in loader:
        for at, origins in enumerate(loader.origins()):
            yield {name: values[at] for name, values in batch.items()}, [n for _, n in origins]


def as_text(ids):
    """Ids as characters, so that runs of them can be searched for."""
    return "".join(chr(0x10000 + id) for id in ids)


@pytest.mark.parametrize(
    ("task", "model", "whole_word"),
    [("bert", BERT, False), ("albert", ALBERT, True), ("masked_lm", ROBERTA, False)],
)
def test_masking_chooses_15_percent_and_then_80_10_10(shard, task, model, whole_word):
    tokenizer = fm.Tokenizer(model)
    batch = stacked(getattr(fm.read(shard), task)(model, whole_word=whole_word).batch(256))
    original, chosen = unmasked(batch), batch["labels"] != -100
    ordinary = ~np.isin(original, tokenizer.special_ids)
    assert not (chosen & ~ordinary).any()
    assert not (chosen & (batch["attention_mask"] == 0)).any()
    assert chosen.any(axis=1).all()
    assert chosen.sum() / ordinary.sum() == pytest.approx(0.15, abs=0.001)
    shown, hidden = batch["input_ids"][chosen], original[chosen]
    masked, kept = shown == tokenizer.mask_id, shown == hidden
    assert (masked.mean(), kept.mean()) == pytest.approx((0.8, 0.1), abs=0.004)
    random = shown[~masked & ~kept]
    assert not np.isin(random, tokenizer.special_ids).any()
    assert len(set(random)) > len(random) / 2


def test_a_four_token_row_always_has_a_target():
    batch = stacked(texts("hello world").repeat(200).masked_lm(BERT, 4).batch(50))
    assert ((batch["labels"] != -100).sum(axis=1) == 1).all()


@pytest.mark.parametrize("model", [BERT, ROBERTA, ALBERT])
def test_whole_words_are_chosen_together_or_not_at_all(model):
    text = "unbelievably tokenization of a quixotically long sentence"
    words = np.array(fm.Tokenizer(model).word_ids(text))
    assert len(words) > words.max() + 3 == 9
    pipe = texts(text).repeat(300).masked_lm(model, 32, probability=0.4, whole_word=True)
    chosen = stacked(pipe.batch(50))["labels"][:, 1 : len(words) + 1] != -100
    for word in range(7):
        pieces = chosen[:, words == word]
        assert (pieces.all(axis=1) == pieces.any(axis=1)).all()
        assert 0 < pieces.mean() < 1


@pytest.mark.parametrize("pairs", ["segments", "sentences"])
@pytest.mark.parametrize("task", ["bert", "albert"])
def test_pairs_are_what_their_labels_say_and_use_the_text(shard, task, pairs):
    docs = {line: as_text(ids) for line, ids in documents(shard, BERT).items()}
    used = {line: np.zeros(len(doc), bool) for line, doc in docs.items()}
    labels, lengths, position = [], [], defaultdict(int)
    for row, lines in rows(getattr(fm.read(shard), task)(BERT, pairs=pairs)):
        ids = unmasked(row)[row["attention_mask"] == 1]
        middle, end = np.flatnonzero(ids == 102)
        assert (ids[0], end) == (101, len(ids) - 1)
        assert row["token_type_ids"][: end + 1].tolist() == [0] * (middle + 1) + [1] * (
            end - middle
        )
        a, b = as_text(ids[1:middle]), as_text(ids[middle + 1 : end])
        label = row["next_sentence_label" if task == "bert" else "sentence_order_label"]
        if label and task == "bert":
            assert lines[0] != lines[1]
            assert b in docs[lines[1]]
        run = a + b if not label else a if task == "bert" else b + a
        start = position[lines[0]] = docs[lines[0]].index(run, position[lines[0]])
        used[lines[0]][start : start + len(run)] = True
        labels.append(label)
        lengths.append(len(ids))
    assert np.mean(labels) == pytest.approx(0.5, abs=0.015)
    assert np.concatenate(list(used.values())).mean() > 0.99
    if pairs == "segments":
        assert np.mean(lengths) > (0.93 if task == "bert" else 0.83) * 128
        # A row's length must not give its label away.
        assert abs(np.corrcoef(labels, lengths)[0, 1]) < 0.05


@pytest.mark.parametrize("ending", ["batch(2)", "repeat | batch(2)"])
def test_one_document_alone_makes_no_next_sentence_pairs(ending):
    with pytest.raises(fm.DataError, match="one document alone cannot make next-sentence pairs"):
        list(texts("One sentence. And another. And a third.").bert(BERT).then(ending))


def test_a_blank_line_after_every_sentence_is_warned_of(tmp_path):
    path = write(tmp_path / "a.txt", "".join(f"This is sentence {n}.\n\n" for n in range(60)))
    with pytest.warns(fm.FeedmillWarning, match="100% are random and 0% are true"):
        list(fm.read(path, document="block").bert(BERT).batch(8))


def test_berts_own_corpus_layout_gives_balanced_pairs(shared_text):
    loader = fm.read(shared_text / "bert-layout.txt", document="block").bert(BERT).batch(8).load()
    assert np.mean(column(loader, "next_sentence_label")) == pytest.approx(0.5, abs=0.05)
    assert (loader.stats()["records"], loader.stats()["unused_tokens"]) == (90, 0)


def test_text_that_makes_no_pair_is_counted():
    loader = texts("Just one sentence.", *["First. Second one."] * 30).albert(BERT).load()
    assert len(list(loader)) == 30
    assert loader.stats()["unused_tokens"] == 4


@pytest.mark.parametrize("packing", ["concat", "best_fit", "none"])
@pytest.mark.parametrize(
    ("task", "model", "start", "end"),
    [("masked_lm", BERT, [101], [102]), ("causal_lm", GPT2, [], [50256])],
)
def test_undoing_masks_and_packing_gives_back_every_document(
    shard, task, model, start, end, packing
):
    pipe = getattr(fm.read(shard), task)(model, packing=packing, document_ids=True)
    pieces = defaultdict(list)
    for row, lines in rows(pipe):
        for number, line in enumerate(lines, 1):
            pieces[line].append(unmasked(row)[row["document_ids"] == number].tolist())
    expected = {line: start + ids + end for line, ids in documents(shard, model).items()}
    for line, parts in pieces.items():
        if packing != "concat":
            assert len(parts) == -(-len(expected[line]) // len(row["labels"]))
    assert {
        line: [id for part in parts for id in part] for line, parts in pieces.items()
    } == expected


def unspanned(row):
    """The tokens of a T5 row with its spans filled back in, and which of them were in spans."""
    inputs, labels = (
        row["input_ids"][row["attention_mask"] == 1],
        row["labels"][row["labels"] != -100],
    )
    assert inputs[-1] == labels[-1] == 1
    spans = np.split(labels[:-1], np.flatnonzero(labels[:-1] >= 32000))[1:]
    assert [span[0] for span in spans] == [32099 - n for n in range(len(spans))]
    parts = [(spans[32099 - id][1:], True) if id >= 32000 else ([id], False) for id in inputs[:-1]]
    return [id for ids, _ in parts for id in ids], [hidden for ids, hidden in parts for _ in ids]


def test_undoing_spans_gives_back_every_token_in_order(shard):
    restored = [unspanned(row) for row, _ in rows(fm.read(shard).span_corruption(T5))]
    tokens = [id for ids in documents(shard, T5).values() for id in ids]
    assert [id for ids, _ in restored for id in ids] == tokens
    assert sum(sum(hidden) for _, hidden in restored) / len(tokens) == pytest.approx(
        0.15, abs=0.001
    )


def test_a_span_can_lie_anywhere():
    pipe = texts(" ".join(["the"] * 20)).repeat(500).span_corruption(T5, 32)
    rates = np.mean([unspanned(row)[1] for row, _ in rows(pipe)], axis=0)
    assert len(rates) == 20
    assert ((rates > 0.02) & (rates < 0.3)).all()


def test_a_bare_sentencepiece_file_gets_t5s_sentinels():
    row = next(iter(fm.read(CORPUS).span_corruption(hf_hub_download(T5, "spiece.model"))))
    assert (row["labels"][0], row["labels"].shape, len(unspanned(row)[0])) == (32099, (114,), 568)


def test_each_shuffled_epoch_holds_each_token_once_with_little_padding(shared_text):
    source = fm.read(shared_text / "english-*")
    encoded = np.concatenate([record["input_ids"] for record in source.encode(GPT2)])
    expected = np.bincount(encoded, minlength=50257)
    loader = source.shuffle().causal_lm(GPT2).batch(8).load()
    for _ in range(2):
        counts, shares = 0, []
        for batch in loader:
            counts += np.bincount(batch["input_ids"].ravel(), minlength=50257)
            shares.append(max(Counter(row[0] for row in loader.origins()).values()))
        assert (counts[:-1] == expected[:-1]).all()
        assert np.mean(shares) < 2.5  # A long document does not fill a batch.
    assert loader.stats()["padding"] < 0.005 * loader.stats()["tokens"]


@pytest.mark.parametrize(
    ("model", "text"),
    [(BERT, "a [SEP] b [MASK]"), (GPT2, "a<|endoftext|>b"), (T5, "a </s> <extra_id_0>")],
)
def test_text_that_looks_special_stays_text(model, text):
    tokenizer = fm.Tokenizer(model)
    [record] = texts(text).encode(model)
    assert set(record["input_ids"]) & set(tokenizer.special_ids) <= {tokenizer.unk_id}
    assert model != GPT2 or 50256 not in record["input_ids"]


def test_documents_follow_each_other_by_default():
    [row] = texts("a b", "", "c").causal_lm(GPT2, 7)
    assert {name: values.tolist() for name, values in row.items()} == {
        "input_ids": [64, 275, 50256, 66, 50256, 50256, 50256],
        "attention_mask": [1, 1, 1, 1, 1, 0, 0],
        "labels": [64, 275, 50256, 66, 50256, -100, -100],
    }


def test_positions_restart_at_each_document_from_the_models_first():
    [row] = texts("a b", "", "c").causal_lm(GPT2, 7, isolate="positions")
    assert row["input_ids"].tolist() == [64, 275, 50256, 66, 50256, 50256, 50256]
    assert row["labels"].tolist() == [-100, 275, 50256, -100, 50256, -100, -100]
    assert row["position_ids"].tolist() == [0, 1, 2, 0, 1, 0, 1]
    [row] = texts("a b", "c").masked_lm(ROBERTA, 7, isolate="positions")
    assert row["position_ids"].tolist() == [2, 3, 4, 5, 2, 3, 4]
    assert set(row) == {"input_ids", "labels", "position_ids"}
    [batch] = texts("a b", "c d e").causal_lm(GPT2, 4, isolate="flash").batch(2)
    assert batch["cu_seq_lens_q"].tolist() == batch["cu_seq_lens_k"].tolist() == [0, 3, 4, 7, 8]
    assert (batch["cu_seq_lens_q"].dtype, batch["max_length_q"], batch["max_length_k"]) == (
        "int32",
        3,
        3,
    )


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (f"masked_lm('{ALBERT}', isolate='positions')", r'type `albert`(.|\n)*isolate="mask"'),
        (f"masked_lm('{GPT2}')", "has no mask token"),
        (f"span_corruption('{BERT}')", "has no sentinels"),
        (f"span_corruption('{T5}', 4096)", "sentinels, but there are 100"),
        (f"bert('{BERT}', 4)", "`length` of 5 or more"),
        ("bert('./absent')", "there is no file or folder"),
    ],
)
def test_a_task_that_the_model_cannot_take_is_refused(steps, message):
    with pytest.raises(fm.RecipeError, match=message):
        fm.read(CORPUS).then(steps).load()
