"""Real models take the batches as they are."""

import json

import pytest
import torch
import transformers as tf
from huggingface_hub import hf_hub_download

import feedmill as fm
from helpers import ALBERT, BERT, CORPUS, GPT2, MODERNBERT, ROBERTA, T5, texts

TINY = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
TINY["initializer_range"] = 0.3


@pytest.fixture(autouse=True)
def _inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def first(pipe, size):
    return next(pipe.batch(size).load(framework="torch"))


def losses(model, batch, **options):
    """The loss, and the loss with each label moved to the next target."""
    labels = batch["labels"].clone()
    labels[labels != -100] = labels[labels != -100].roll(1)
    return [
        float(model(**{**batch, "labels": y}, **options).loss) for y in (batch["labels"], labels)
    ]


def test_pretrained_bert_knows_the_next_sentence_and_the_masked_words(shard):
    model = tf.BertForPreTraining.from_pretrained(BERT)
    loader = fm.read(shard).shuffle().bert(BERT).batch(32).take(4).load(framework="torch")
    batch, *others = batches = list(loader)
    output = model(**batch)
    targets = batch["labels"] != -100
    logits, labels = output.prediction_logits[targets], batch["labels"][targets]
    loss = float(output.loss)
    shifted = float(torch.nn.functional.cross_entropy(logits, labels.roll(1)))

    def next_sentence_logits(batch):
        """Leaves out the head for the masked words, which is a fifth of the work."""
        inputs = {key: batch[key] for key in ["input_ids", "token_type_ids", "attention_mask"]}
        return model.cls.seq_relationship(model.bert(**inputs).pooler_output)

    guesses = torch.cat([output.seq_relationship_logits, *map(next_sentence_logits, others)])
    right = guesses.argmax(1) == torch.cat([b["next_sentence_label"] for b in batches])
    accuracy = float(right.float().mean())
    print(f"accuracy {accuracy:.3f}, loss {loss:.2f}, shifted {shifted:.2f}")
    assert accuracy > 0.9
    assert loss < 3 < 9 < shifted


def test_pretrained_t5_fills_the_spans(shard):
    model = tf.T5ForConditionalGeneration.from_pretrained(T5)
    batch = first(fm.read(shard).shuffle().span_corruption(T5), 4)
    # T5 makes its decoder's input from the labels, which would shift that along with them.
    inputs = model.prepare_decoder_input_ids_from_labels(batch["labels"])
    loss, shifted = losses(model, batch, decoder_input_ids=inputs)
    assert float(model(**batch).loss) == pytest.approx(loss)
    print(f"loss {loss:.2f}, shifted {shifted:.2f}")
    assert loss < 3 < 8 < shifted


def test_pretrained_gpt2_predicts_the_next_token(shard):
    model = tf.GPT2LMHeadModel.from_pretrained(GPT2)
    batch = first(fm.read(shard).shuffle().causal_lm(GPT2, 512, dtype="int32"), 3)
    assert (batch["input_ids"].dtype, batch["labels"].dtype) == (torch.int32, torch.int64)
    loss, shifted = losses(model, batch)
    print(f"loss {loss:.2f}, shifted {shifted:.2f}")
    assert loss < 4.2 < 8 < shifted


def test_albert_gets_a_loss_with_its_sentence_order_label():
    model = tf.AlbertForPreTraining(tf.AlbertConfig(embedding_size=16, **TINY))
    batch = first(fm.read(CORPUS).albert(ALBERT), 4)
    assert set(batch) == {
        "input_ids",
        "token_type_ids",
        "attention_mask",
        "labels",
        "sentence_order_label",
    }
    assert model(**batch).loss.isfinite()


WINDOW = {"sliding_window": 4, "num_key_value_heads": 2}


@pytest.mark.parametrize(
    ("tokenizer", "kind", "settings", "isolate"),
    [
        (GPT2, "llama", {}, "positions"),
        (GPT2, "llama", {}, "mask"),
        (GPT2, "gpt2", {}, "positions"),
        (GPT2, "mistral", WINDOW, "mask"),
        (GPT2, "gemma2", WINDOW, "mask"),
        (BERT, "bert", {}, "positions"),
        (BERT, "bert", {}, "mask"),
        (ROBERTA, "roberta", {}, "positions"),
        (ROBERTA, "xlm-roberta", {}, "positions"),
        (ALBERT, "albert", {}, True),
        (MODERNBERT, "modernbert", {"local_attention": 6}, "mask"),
    ],
)
def test_the_loss_on_packed_rows_is_that_on_the_documents_alone(
    tmp_path, tokenizer, kind, settings, isolate
):
    causal = tokenizer == GPT2
    config = tf.AutoConfig.for_model(
        kind, vocab_size=fm.Tokenizer(tokenizer).vocab_size, **TINY, **settings
    )
    (tmp_path / "config.json").write_text(json.dumps(config.to_dict()))
    (tmp_path / "tokenizer.json").symlink_to(hf_hub_download(tokenizer, "tokenizer.json"))
    model = (
        (tf.AutoModelForCausalLM if causal else tf.AutoModelForMaskedLM).from_config(config).eval()
    )
    options = {"use_cache": False} if causal else {}

    docs = texts(
        *[record["text"][: 40 + 9 * n] for n, record in enumerate(fm.read(CORPUS).take(6))]
    )
    task = docs.causal_lm if causal else docs.masked_lm
    batch = first(task(tmp_path, 48, packing="best_fit", isolate=isolate, document_ids=True), 8)
    numbers = batch.pop("document_ids")
    assert numbers.max() > 1
    assert (numbers == 0).any()

    total = 0.0
    for row, ids, labels in zip(numbers, batch["input_ids"], batch["labels"], strict=True):
        for own in (row == number for number in range(1, int(row.max()) + 1)):
            if targets := int((labels[own] != -100).sum()):
                alone = model(input_ids=ids[own][None], labels=labels[own][None], **options)
                total += targets * float(alone.loss)
    expected = total / int((batch["labels"] != -100).sum())
    assert float(model(**batch, **options).loss) == pytest.approx(expected, abs=1e-4)
    leaking = model(input_ids=batch["input_ids"], labels=batch["labels"], **options)
    assert float(leaking.loss) != pytest.approx(expected, abs=1e-3)
