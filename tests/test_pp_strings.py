"""Every string of big_vision's and Scenic's configs runs unchanged, alone and into a batch."""

import re

import numpy as np
import pytest

import feedmill as fm
from helpers import BERT, ROOT, hub_file

LEFT_OUT = re.compile(r"render_unifont|map\(")
PHOTO = (ROOT / "examples" / "photos" / "red-disc.jpg").read_bytes()
WIT_FIELDS = [
    "hierarchical_section_title",
    "context_section_description",
    "context_page_description",
    "caption_reference_description_canonicalized",
    "caption_alt_text_description_canonicalized",
    "caption_attribution_description_canonicalized",
]


@pytest.fixture
def strings(shared, assets):
    """Each string with its dialect."""
    lines = shared("vectors/pp-strings.txt").read_text(encoding="utf-8").splitlines()
    vocab = str(hub_file(BERT, "vocab.txt"))
    return [line.replace("{vocab}", vocab).split("\t") for line in lines if line[0] != "#"]


def record_for(text):
    """A record with the fields of the data set that the string is written for."""
    answers = ["a disc", "red"]
    pairs = {"question_text": "What is it?", "answers": answers}
    if "get_vqa" in text:
        pairs = {name: [value] * 5 for name, value in pairs.items()}
    return {
        "image": PHOTO if "decode" in text else np.full((300, 400, 3), 51, np.uint8),
        "label": "a class name" if 'inkey="label"' in text else 7,
        "real_label": [7, 9],
        "text": "A red disc.",
        "texts": ["A red disc."],
        "alt_texts": ["A red disc."],
        "captions": {"id": [1, 2], "text": ["A red disc.", "A disc that is red."]},
        "canonical_doc_id": 3,
        "question/answers": {**pairs, "top_answers": [answers] * 5},
        **dict.fromkeys(WIT_FIELDS, "A red disc."),
    }


def check(text, record):
    """Holds a result to what its string promises."""
    if kept := re.search(r"keep\((.*)\)$", text):
        assert set(record) == set(re.findall(r'"(\w+)"', kept[1]))
    if "tuplify" in text:
        assert [part.shape for part in record["image"]] == [(256, 768), (256,), (256,), (256,)]
        return
    if "value_range" in text:
        assert (record["image"].shape, record["image"].dtype) == ((224, 224, 3), np.float32)
        assert np.abs(record["image"]).max() <= 1
    if "onehot" in text:
        assert np.flatnonzero(record["labels"]).tolist() == ([7, 9] if "real_" in text else [7])
    if "get_vqa_pair" in text:
        assert record["answers"].shape == (5, 2, 32)
    rows = [
        value for value in record.values() if getattr(value, "dtype", None) in ("int16", "int32")
    ]
    lengths = re.findall(r"(?:max_len|max_num_tokens|length)=(\d+)", text)
    # Scenic puts BOS and a prompt before that many tokens.
    spare = 16 if "t5_tokenize" in text else 0
    widths = sorted(row.shape[-1] for row in rows)
    for width, length in zip(widths, sorted(map(int, lengths)), strict=True):
        assert length <= width <= length + spare
    assert all(row.any() for row in rows)


def test_each_string_runs(strings, subtests):
    runnable = [(dialect, text) for dialect, text in strings if not LEFT_OUT.search(text)]
    assert len(runnable) == len(strings) - 6
    for dialect, text in runnable:
        with subtests.test(text):
            record = record_for(text)
            single = fm.preprocess(text, dialect=dialect)(record)
            check(text, single)
            (batch,) = fm.from_records([record] * 2).then(text, dialect=dialect).batch(2)
            assert batch.keys() == single.keys()
            for name, value in single.items():
                if isinstance(value, np.ndarray):
                    assert batch[name].shape == (2, *value.shape)


def test_the_ops_that_are_left_out_say_so(strings):
    refused = [(dialect, text) for dialect, text in strings if LEFT_OUT.search(text)]
    assert len(refused) == 6
    for dialect, text in refused:
        with pytest.raises(fm.RecipeError, match=r"(render_unifont|map).* is left out"):
            fm.Pipeline(text, dialect=dialect)
