"""`replace`, `normalize_text` and `where`'s patterns and sets, against Python's own."""

import random
import re
import unicodedata

import pytest

import feedmill as fm
from helpers import column, texts

TEXTS = [
    "",
    "Write to  ann@example.org,\tor to Bob@Example.org.\n\nIt costs $5 or 10€.",
    "<p>Größe: <b>ＸＬ</b></p>\r\n",
    "ﬁve cafés, cafe\u0301, 한국어, ①, a\u0323\u0307 and a\u0307\u0323",
]


def cleaned(pipe):
    return [record["text"] for record in pipe]


@pytest.mark.parametrize(
    ("pattern", "by"),
    [
        (r"\s+", " "),
        (r"(?i)(\w+)@(example)\.org", r"\2:\g<1>0"),
        (r"(?P<sum>\d+)(€)?", r"$1 ${sum} \g<sum>\2\\"),
        (r"\<[^>]*\>", ""),
        (r"(?m)^\w", r"\n\g<0>\t"),
        (r"\\<|nothing", "$"),
    ],
)
def test_replace_gives_what_re_sub_does(pattern, by):
    wanted = [re.sub(pattern, by, text) for text in TEXTS]
    assert cleaned(texts(*TEXTS).replace(pattern, by)) == wanted


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normalize_text_gives_what_unicodedata_does(form):
    wanted = [unicodedata.normalize(form, text) for text in TEXTS]
    assert cleaned(texts(*TEXTS).normalize_text(form)) == wanted != TEXTS


def test_lists_and_bytes_keep_their_form_and_other_values_are_bad_records():
    pipe = fm.from_records([{"a": ["x y", [b"y z"]]}]).then(r'replace(r"\s", "", inkey="a")')
    assert list(pipe) == [{"a": ["x y", [b"y z"]], "text": ["xy", [b"yz"]]}]
    for value, cause in [(3, "the number 3 is not text"), (b"a\xff", "byte 1 is no UTF-8")]:
        for step in ['replace("a", "")', "normalize_text", 'where("text", "matches", "a")']:
            with pytest.raises(fm.DataError, match=f"record 2, in .*`text`: {cause}"):
                list(texts("a", value).then(step))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ('replace("(a", "")', "unclosed group"),
        ('replace("a(?=b)", "")', "look-around.*help: use Python's `re`"),
        (r'replace("(a)", r"\2")', "has no group `2`"),
        (r'replace("a", r"\d")', r"`\\d` means nothing"),
        (r'replace("a", "\\")', "means nothing"),
        (r'replace(r"\w{1000}{1000}", "")', "size limit"),
        ('where("text", "matches", 3)', "takes a regular expression"),
        ('where("len(text)", "matches", "3")', "a length is a number"),
    ],
)
def test_a_bad_pattern_is_refused_at_load(step, words):
    with pytest.raises(fm.RecipeError, match=f"(?s){words}"):
        texts("a").then(step).load()


def test_where_finds_a_pattern_anywhere():
    for pattern in [r"\w+@\w+", "^<", "(?i)GRÖßE", "^$"]:
        found = [text for text in TEXTS if re.search(pattern, text)]
        others = [text for text in TEXTS if text not in found]
        assert cleaned(texts(*TEXTS, None).where("text", "matches", pattern)) == found
        assert cleaned(texts(*TEXTS, None).where("text", "not matches", pattern)) == [*others, None]


@pytest.mark.parametrize("kind", [int, str, lambda n: n / 2])
def test_where_in_a_long_list_is_pythons_in(kind):
    ids = {kind(n) for n in random.Random(0).sample(range(-4000, 4000), 3000)}
    pipe = fm.from_records({"id": kind(n)} for n in range(-500, 500))
    inside, outside = (column(pipe.where("id", test, ids)) for test in ["in", "not in"])
    assert inside == [n for n in column(pipe) if n in ids]
    assert outside == [n for n in column(pipe) if n not in ids]


def test_where_in_takes_equal_numbers_as_one_and_refuses_another_kind():
    values = [1, 2.0, 2.5, -0.0, None, float("nan"), 2**62 + 1, 7]
    pipe = fm.from_records({"n": at, "x": x} for at, x in enumerate(values))
    assert column(pipe.where("x", "in", [1.0, 2, 2.5, 0, None, 2**62]), "n") == [0, 1, 2, 3, 4]
    with pytest.raises(fm.DataError, match='the number 1, which cannot be compared with "1"'):
        list(pipe.where("x", "not in", ["1", "2"]))


@pytest.mark.parametrize("pattern", ["[+--]", "[a&&b]", "[~~-]", "[[a]b]"])
def test_a_class_that_python_reads_otherwise_is_refused(pattern):
    with pytest.raises(fm.RecipeError, match="would not mean what it does in Python"):
        fm.from_records([{"text": "a"}]).replace(pattern, "").load()
