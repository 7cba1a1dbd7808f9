"""Texts on which tokenizers disagree, and digests of TensorFlow Text's ids for them."""

import hashlib
import json
import random

DIGESTS = {"sentencepiece": "a90d9ebbbd4f1c3c", "bert": "77e521c8826d5c52"}

_WORDS = """
xxxvii xxx iii 000 0000 ... ---- www aaa llll the mill Grinds slowly, 1999 co-op it's
Straße ÉCOLE ﬁn ＡＢＣ ½ İstanbul ΟΔΟΣ 東京 서울 नमस्ते 🎉 „so“ ™ ▁x </s>
"""
_PARTS = [
    *_WORDS.split(),
    " ",
    "  ",
    *"\t\n\x00\x07\xa0\xad\u200b\u2028\ufffd",
    "e\u0301",
    "é" * 51,
]


def _text(draws):
    parts = [_PARTS[int(draws.random() ** 2 * len(_PARTS))] for _ in range(40)]
    return "".join(part + " " * (draws.random() < 0.8) for part in parts)


HARD = [_text(random.Random(seed)) for seed in range(300)]


def digest_of(rows):
    rows = [[int(id) for id in row] for row in rows]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]
