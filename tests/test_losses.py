"""A pretrained model's `model(**batch).loss` is the loss that is worked out by hand."""

import json

import pytest
import torch
import transformers as tf
from torch.nn.functional import cross_entropy

import feedmill as fm
from helpers import ALBERT, BERT, CORPUS, ROBERTA, ROOT, T5, texts

DISTILGPT2 = "distilbert/distilgpt2"


@pytest.fixture(autouse=True)
def _inference():
    with torch.no_grad():
        yield


def documents(count, characters):
    lines = (ROOT / "examples" / "corpus" / "part-0.jsonl").read_text().splitlines()
    return [json.loads(line)["text"][:characters] for line in lines[:count]]


def unpadded_rows(batch, pad_id):
    """Each row's ids and labels, going by the ids and not by the batch's mask."""
    assert (batch["input_ids"] == pad_id).any()
    for ids, labels in zip(batch["input_ids"], batch["labels"], strict=True):
        yield ids[ids != pad_id], labels


def mean_loss(predictions):
    """The mean over all labels of these pairs of logits and labels."""
    logits, labels = zip(*predictions, strict=True)
    return float(cross_entropy(torch.cat(logits), torch.cat(labels)))


@pytest.mark.parametrize("isolate", [False, True])
def test_causal_lm(isolate):
    model = tf.AutoModelForCausalLM.from_pretrained(DISTILGPT2)
    tokenizer, corpus, length = tf.AutoTokenizer.from_pretrained(DISTILGPT2), documents(6, 300), 128
    runs, room = [], 0
    for text in corpus:
        for at, id in enumerate([*tokenizer(text).input_ids, tokenizer.eos_token_id]):
            if room == 0 or (isolate and at == 0):
                runs.append([])
            room = (room or length) - 1
            runs[-1].append(id)
    expected = mean_loss(
        (model(run[None]).logits[0, :-1], run[1:]) for run in map(torch.tensor, runs)
    )
    pipe = texts(*corpus).causal_lm(DISTILGPT2, length, isolate=isolate)
    [batch] = pipe.batch(8).load(framework="torch")
    assert len(batch["input_ids"]) > 1
    assert float(model(**batch).loss) == pytest.approx(expected, abs=1e-4)
    assert expected < 5


@pytest.mark.parametrize(
    ("task", "name", "label"),
    [("bert", BERT, "next_sentence_label"), ("albert", ALBERT, "sentence_order_label")],
)
def test_sentence_pairs(task, name, label):
    model = tf.AutoModelForPreTraining.from_pretrained(name)
    tokenizer = tf.AutoTokenizer.from_pretrained(name)
    batch = next(getattr(fm.read(CORPUS).shuffle(), task)(name).batch(6).load(framework="torch"))
    words, pairs = [], []
    for ids, labels in unpadded_rows(batch, tokenizer.pad_token_id):
        second = torch.arange(len(ids)) > ids.tolist().index(tokenizer.sep_token_id)
        of_words, of_pair = model(input_ids=ids[None], token_type_ids=second.long()[None])[:2]
        words.append((of_words[0], labels[: len(ids)]))
        pairs.append(of_pair)
    expected = mean_loss(words) + float(cross_entropy(torch.cat(pairs), batch[label]))
    assert float(model(**batch).loss) == pytest.approx(expected, abs=1e-4)
    assert expected < 5


@pytest.mark.parametrize("isolate", [False, True])
def test_masked_lm(isolate):
    model = tf.AutoModelForMaskedLM.from_pretrained(ROBERTA)
    pipe = texts(*documents(5, 300)).masked_lm(ROBERTA, 128, isolate=isolate)
    [batch] = pipe.batch(8).load(framework="torch")
    predictions = []
    for ids, labels in unpadded_rows(batch, model.config.pad_token_id):
        starts = (ids == model.config.bos_token_id).nonzero().flatten() if isolate else []
        for own in torch.arange(len(ids)).tensor_split(starts):
            if len(own):
                predictions.append((model(ids[own][None]).logits[0], labels[own]))
    assert float(model(**batch).loss) == pytest.approx(mean_loss(predictions), abs=1e-4)
    assert mean_loss(predictions) < 4


def test_span_corruption():
    model = tf.AutoModelForSeq2SeqLM.from_pretrained(T5)
    [batch] = texts(*documents(10, 300)).span_corruption(T5).batch(8).load(framework="torch")
    predictions = []
    for ids, labels in unpadded_rows(batch, model.config.pad_token_id):
        target = labels[labels != -100]
        shifted = torch.tensor([[model.config.decoder_start_token_id, *target[:-1]]])
        predictions.append((model(ids[None], decoder_input_ids=shifted).logits[0], target))
    assert float(model(**batch).loss) == pytest.approx(mean_loss(predictions), abs=1e-4)
    assert mean_loss(predictions) < 4
