"""`word_lm`, the ops on a dictionary's ids, and `feedmill vocab`."""

import gc
import json
import pickle
import sys
from collections import Counter

import numpy as np
import pytest

import feedmill as fm
from helpers import CORPUS, ROOT, digest, python, stacked, texts, write, write_jsonl

WORDS = ROOT / "examples" / "words.dict"
ABC = fm.Dictionary.from_tokens(["a", "b", "c"], unk_id=0, bos_id=1, eos_id=2)


def vocab(*args):
    code = "import sys; from feedmill.__main__ import main; sys.exit(main())"
    return python(code, "vocab", *args, check=False)


def ranked(counts):
    return sorted(counts, key=lambda word: (-counts[word], word))


def test_word_lm_splits_long_texts_and_counts_what_it_met():
    loader = texts("a b ? c", " ", "c\na b").word_lm(ABC, length=4).batch(8).load()
    [batch] = loader
    assert {name: (value.dtype.name, value.tolist()) for name, value in batch.items()} == {
        "input_ids": ("int64", [[1, 3, 4, 0], [5, 2, 2, 2], [1, 5, 3, 4]]),
        "labels": ("int64", [[3, 4, 0, 5], [2, -100, -100, -100], [5, 3, 4, 2]]),
        "mask": ("bool", [[True] * 4, [True, False, False, False], [True] * 4]),
        "lengths": ("int64", [4, 1, 4]),
    }
    counts = {"text_tokens": 7, "unknown_tokens": 1, "tokens": 9, "padding": 3, "empty": 1}
    assert counts.items() <= loader.stats().items()
    assert [[line for _, line in row] for row in loader.origins()] == [[1], [1], [3]]


@pytest.mark.parametrize("length", [1, 20])
def test_word_lm_predicts_each_word_once(shard, length):
    documents = fm.read(shard).take(30)
    words = fm.Dictionary.from_corpus(documents, 2000)
    ids = {word: id for id, word in enumerate(words.tokens, start=3)}
    encoded = [[ids.get(word, 0) for word in record["text"].split()] for record in documents]
    rows = stacked(documents.word_lm(words, length).batch(100))
    assert rows["input_ids"][rows["mask"]].tolist() == [i for ids in encoded for i in [1, *ids]]
    assert rows["labels"][rows["mask"]].tolist() == [i for ids in encoded for i in [*ids, 2]]
    shuffled = stacked(documents.shuffle().word_lm(words, length).batch(100))
    assert shuffled["labels"].tolist() != rows["labels"].tolist()
    assert sorted(shuffled["labels"].tolist()) == sorted(rows["labels"].tolist())


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_batch_written_at_once_equals_its_rows(dtype):
    rows = fm.read(CORPUS).rename(body="text").shuffle().word_lm(WORDS, 7, key="body", dtype=dtype)
    loaders = [rows.batch(9).load(threads=3), rows.map(dict).batch(9).load(threads=1)]
    at_once, one_by_one = map(stacked, loaders)
    assert list(at_once) == list(one_by_one)
    for name in at_once:
        np.testing.assert_array_equal(at_once[name], one_by_one[name], strict=True)
    assert at_once["lengths"].dtype == dtype
    assert len({(loader.stats()["tokens"], loader.stats()["padding"]) for loader in loaders}) == 1


def test_filler_rows_have_no_loss():
    [batch] = texts("a b").word_lm(ABC, 4).batch(2, remainder="pad")
    assert batch["mask"].tolist() == (batch["labels"] != -100).tolist()
    assert batch["mask"].sum(1).tolist() == [3, 0]


def test_word_lm_names_the_special_ids_that_a_dictionary_lacks():
    with pytest.raises(fm.RecipeError, match="has no `unk_id` or `eos_id`, which `word_lm` needs"):
        texts("a").word_lm(fm.Dictionary.from_tokens(["a"], bos_id=0)).load()


def test_a_pipeline_with_a_dictionary_resumes_in_another_process(tmp_path):
    pipe = fm.read(CORPUS).shuffle().word_lm(fm.Dictionary.load(WORDS)).batch(8)
    gc.collect()
    loader = pipe.load()
    loader.advance(3)
    state, rest = loader.state_dict(), digest(loader)
    code = """
import json, pickle, sys, helpers
loader = pickle.loads(bytes.fromhex(sys.argv[1])).load()
loader.load_state_dict(json.loads(sys.argv[2]))
print(helpers.digest(loader))
"""
    assert python(code, pickle.dumps(pipe).hex(), json.dumps(state)).stdout.strip() == rest
    assert digest(fm.Pipeline(str(pipe))) == digest(fm.Pipeline(pipe.explain())) == digest(pipe)
    elsewhere = python(
        "import sys, feedmill; feedmill.Pipeline(sys.argv[1]).load()", pipe, check=False
    )
    assert "is not in this process's memory" in elsewhere.stderr

    path = write(tmp_path / "moved.dict", WORDS.read_bytes())
    from_file = fm.read(CORPUS).shuffle().word_lm(path).batch(8)
    loader = from_file.load()
    loader.load_state_dict(state)
    assert digest(loader) == rest
    ABC.save(path)
    with pytest.raises(fm.StateError, match="the dictionary or the tokenizer has changed"):
        from_file.load().load_state_dict(state)


def test_a_recipe_finds_its_dictionary_in_its_own_folder():
    assert fm.Pipeline(ROOT / "examples" / "word_lm.mill").count() > 0


def test_words_are_those_of_pythons_split():
    text = "x".join(chr(code) for code in range(sys.maxunicode) if not 0xD800 <= code < 0xE000)
    assert fm.preprocess("split_words")({"text": text})["words"] == text.split()
    counts = Counter(text.split())
    assert fm.Dictionary.from_corpus(texts(text), 100).tokens == ranked(counts)


def test_the_lookup_ops_keep_shapes_in_records_and_batches():
    there_and_back = fm.Pipeline().dictionary_lookup(ABC).dictionary_reverse_lookup(dictionary=ABC)
    run = fm.preprocess(there_and_back.ignore_ids_mask([0]))
    square = run({"words": [["a", "?"], [b"c", "b"]]})
    assert (square["input_ids"].dtype, square["input_ids"].tolist()) == ("int64", [[3, 0], [5, 4]])
    assert square["words"] == [["a", ""], ["c", "b"]]
    ragged = run({"words": [["a", "?"], []]})
    assert ragged["words"] == [["a", ""], []]
    assert [mask.tolist() for mask in ragged["mask"]] == [[True, False], []]
    assert run({"words": "b"})["input_ids"] == 4
    [batch] = texts("a b", "c ?").split_words().batch(2).then(there_and_back)
    assert batch["input_ids"].tolist() == [[3, 4], [5, 0]]
    with pytest.raises(fm.DataError, match="`words` holds the number 1, not a token"):
        run({"words": ["a", 1]})


def test_padding_is_masked_alike_before_and_after_batch():
    rows = fm.from_records([{"input_ids": [5, 0, 6], "lengths": n} for n in (2, 9, -1)])
    step = "mask_and_replace_padding(2, [0])"
    for [batch] in [rows.then(step).batch(3), rows.batch(3).then(step)]:
        assert batch["input_ids"].tolist() == [[5, 0, 2], [5, 0, 6], [2, 2, 2]]
        assert batch["mask"].tolist() == [[1, 0, 0], [1, 0, 1], [0, 0, 0]]


def test_vocab_equals_a_plain_count_on_any_number_of_threads(shared_text, tmp_path):
    files = shared_text / "*.jsonl.zst"
    counts = Counter()
    for record in fm.read(files):
        counts.update(record["text"].split())
    expected = ranked(counts)
    coverage = sum(counts[word] for word in expected[:49_997]) / counts.total()
    for threads in [1, 2, 7]:
        result = vocab("", files, "--size", 50_000, "--out", tmp_path / "d", "--threads", threads)
        assert f"{coverage:.2%} coverage of {counts.total():,} words" in result.stderr
        assert fm.Dictionary.load(tmp_path / "d").tokens == expected[:49_997]
    whole = fm.Dictionary.from_corpus(files, 10**9)
    assert (whole.tokens, whole.coverage) == (expected, 1)


def test_vocab_counts_only_what_the_pipeline_hands_over(tmp_path):
    records = [{"n": n, "doc": {"body": [f"w{n % 997} all", f"v{n}"]}} for n in range(40_000)]
    pipe = fm.read(write_jsonl(tmp_path / "a.jsonl", records)).where("n", ">", 1).take(5000)
    counts = Counter(" ".join(part for r in records[2:5002] for part in r["doc"]["body"]).split())
    words = fm.Dictionary.from_corpus(pipe, 1200, key="doc/body", bos_id=None, eos_id=None)
    assert (words.tokens, words.special_ids) == (ranked(counts)[:1199], [0])
    assert words.coverage == sum(counts[word] for word in words.tokens) / 15_000


@pytest.mark.parametrize(
    ("recipe", "flags", "status", "cause"),
    [
        ("", [], 1, "a.jsonl, line 3, in `vocab`: `text` holds the number 7, not text"),
        ("take(1)", [], 1, "no record has a word in `text`"),
        ("", ["--key", "txet"], 2, "did you mean `text`?"),
        ("repeat", [], 2, "an endless pipeline"),
        ("batch(2)", [], 2, "works on records"),
        ("", ["--size", 3], 2, "no room for a word after 3 special ids"),
        ("", ["--out", "absent/d"], 2, "absent/d: cannot be written"),
    ],
)
def test_a_failed_vocab_says_why_and_leaves_the_old_file(tmp_path, recipe, flags, status, cause):
    data = write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in ["", "a", 7]])
    out = write(tmp_path / "d", "old")
    options = {"--size": 9, "--out": out} | dict([flags] if flags else [])
    result = vocab(recipe, data, *(part for option in options.items() for part in option))
    assert result.returncode == status
    assert cause in result.stderr
    assert (out.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)


def test_vocab_can_skip_bad_records(caplog):
    assert fm.Dictionary.from_corpus(texts("b a b", None), 9, errors="skip").tokens == ["b", "a"]
    assert "record 2" in caplog.text


def test_the_examples_dictionary_is_what_vocab_makes():
    assert fm.Dictionary.from_corpus(CORPUS, 500) == fm.Dictionary.load(WORDS)
