"""The ids of big_vision's and Scenic's ops, beside TensorFlow Text's."""

import random
import unicodedata

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_text
from sentencepiece import sentencepiece_model_pb2

import feedmill as fm
from feedmill.compat import big_vision
from helpers import BERT, T5, hub_file, write
from text_cases import DIGESTS, HARD, digest_of

CODE_POINTS = [
    f"a{c}b {c} 1{c}"
    for c in map(chr, range(0x110000))
    if unicodedata.category(c) not in "Cn Co Cs"
]


@pytest.fixture(scope="module")
def documents(shared_text):
    english = fm.read(shared_text / "english-00000.jsonl.zst").take(400)
    others = fm.read(shared_text / "multilingual.jsonl.zst").shuffle().take(400)
    return [record["text"][:20_000] for pipe in (english, others) for record in pipe]


@pytest.fixture(scope="module")
def broken():
    """Texts with bytes that are no UTF-8."""
    draws = random.Random(0)
    texts = [text.encode() for text in HARD]
    return [b"".join(text[draws.randrange(len(text)) :][:9] for _ in range(9)) for text in texts]


def differing(texts, ours, theirs):
    return [t for t, a, b in zip(texts, ours, theirs, strict=True) if a.tolist() != b.tolist()]


@pytest.mark.parametrize("model", ["t5", "t5 with sentinels", "albert/albert-base-v2"])
def test_sentencepiece_ids(model, documents, broken, tmp_path):
    content = hub_file(model if "/" in model else T5, "spiece.model").read_bytes()
    texts = [*documents, *HARD, *broken]
    if "sentinels" in model:
        proto = sentencepiece_model_pb2.ModelProto.FromString(content)
        for n in range(100):
            proto.pieces.add(piece=f"▁<extra_id_{n}>", score=0, type=4)
        content = proto.SerializeToString()
        texts = [text.replace(". ", ". <extra_id_99> ") for text in [*documents[:100], *HARD]]
    elif model == "t5":
        texts += CODE_POINTS
    theirs = tensorflow_text.SentencepieceTokenizer(content)
    ours = big_vision.create_tokenizer(write(tmp_path / "a.model", content), add_eos=False)
    assert differing(texts, ours.tokenize(texts), theirs.tokenize(texts).numpy()) == []
    assert model != "t5" or digest_of(theirs.tokenize(HARD).numpy()) == DIGESTS["sentencepiece"]


def test_bert_ids(documents):
    theirs = tensorflow_text.BertTokenizer(str(hub_file(BERT, "vocab.txt")), lower_case=True)

    def rows(texts, length):
        ids = theirs.tokenize(texts).merge_dims(1, 2).to_tensor(shape=[None, length - 1])
        return np.insert(ids.numpy(), 0, 101, axis=1)

    for texts, length in [(documents, 4096), (HARD, 256), (CODE_POINTS, 24)]:
        ours = fm.preprocess(f'bert_tokenize("{BERT}", {length}, key="t")')
        assert differing(texts, [ours({"t": t})["t"] for t in texts], rows(texts, length)) == []
    assert digest_of(rows(HARD, 256)) == DIGESTS["bert"]


def test_strfmt_writes_numbers_as_tensorflow():
    draws, strfmt = np.random.default_rng(0), fm.preprocess('strfmt("{x}")')
    numbers = draws.normal(size=(2, 3, 50)) * 10.0 ** draws.integers(-20, 20, 50)
    for x in [numbers, numbers.astype("float32"), numbers.round(2)[0], numbers[0, 0] > 0]:
        expected = tf.strings.format("{}", tf.constant(x), summarize=-1).numpy().decode()
        assert strfmt({"x": x})["text"] == expected
