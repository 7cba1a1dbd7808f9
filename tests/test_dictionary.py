"""`Dictionary`, its stored form, and Federated Compute's names for it."""

import json
import pickle
import random
import re

import numpy as np
import pytest

import feedmill as fm
from feedmill.compat import fcp
from helpers import ROOT, python

CALLS = json.loads((ROOT / "tests" / "vectors" / "dictionary.json").read_text("utf-8"))["calls"]
BUILDS = [case for case in CALLS if case["call"].startswith("Dictionary.")]
MASKS = [case for case in CALLS if case not in BUILDS]
PROPERTIES = ["size", "unk_id", "bos_id", "eos_id", "special_ids", "output_blocklist_ids"]

# Users keep these files, so every later release must open this one, and write it the same.
STORED = bytes.fromhex("0a06080010011802121312110a037468650a05636166c3a90a03e78cab1a030a0105")

XYZ = fm.Dictionary.from_tokens(["x", "y", "z"], unk_id=0)


@pytest.mark.parametrize("kind", [fm.Dictionary, fcp.Dictionary], ids=["native", "compat"])
@pytest.mark.parametrize("case", BUILDS, ids=lambda case: case.get("why", ""))
def test_dictionaries_match_the_reference(case, kind):
    args, expected = dict(case["args"]), case.get("right", case["result"])
    tokens, ids = args.pop("lookup"), args.pop("reverse_lookup")

    def build():
        if "tokens" in args:
            return kind.from_tokens(**args)
        message = fcp.DictionaryDescription.FromString(bytes.fromhex(args["proto_hex"]))
        return kind.from_dictionary_description(message)

    def text(items):
        return [item.decode() for item in items] if kind is fcp.Dictionary else items

    if expected == "error":
        with pytest.raises(ValueError if kind is fcp.Dictionary else fm.Error):
            build()
        return
    built = build()
    assert expected == {name: getattr(built, name) for name in PROPERTIES} | {
        "tokens": text(built.tokens),
        "output_blocklist_tokens": text(built.output_blocklist_tokens),
        "proto_hex": built.dictionary_description_proto.hex(),
        "lookup": built.lookup(tokens),
        "reverse_lookup": text(built.reverse_lookup(ids)),
    }
    assert (type(built), len(built)) == (kind, expected["size"])
    assert built.dictionary_description.SerializeToString().hex() == expected["proto_hex"]


@pytest.mark.parametrize("case", MASKS, ids=lambda case: case["call"])
def test_masks_match_the_reference(case):
    result = getattr(fcp, case["call"])(**case["args"])
    if isinstance(result, tuple):
        assert {"token_ids": result[0].tolist(), "mask": result[1].tolist()} == case["result"]
    else:
        assert (result.dtype, result.tolist()) == (bool, case["result"])


def test_masks_keep_the_type_and_leave_their_input_alone():
    ids = np.array([[5, 6], [7, 8]], np.uint8)
    replaced, _ = fcp.mask_and_replace_padding(ids, [1, 0], eos_id=2)
    assert (replaced.dtype, replaced.tolist()) == (np.uint8, [[5, 2], [2, 2]])
    assert ids.tolist() == [[5, 6], [7, 8]]
    assert fcp.mask_and_replace_padding([[], []], [0, 3])[1].shape == (2, 0)
    with pytest.raises(ValueError, match="300 does not fit in uint8"):
        fcp.mask_and_replace_padding(ids, [1, 0], eos_id=300)
    with pytest.raises(ValueError, match="not one length for each row"):
        fcp.mask_and_replace_padding(ids, [1])
    with pytest.raises(ValueError, match="not an array of whole numbers"):
        fcp.ignore_ids_mask([0.5], [0])


def test_lookups_keep_any_shape():
    assert (XYZ.lookup("y"), XYZ.reverse_lookup(np.int32(2))) == (2, "y")
    assert XYZ.lookup([["x"], [], [b"z", b"\xff", "\ud800", "x\0"]]) == [[1], [], [3, 0, 0, 0]]
    assert XYZ.reverse_lookup([[1], [], [3, 10**30, -(2**63)]]) == [["x"], [], ["z", "", ""]]
    assert XYZ.reverse_lookup(range(XYZ.size)) == ["", "x", "y", "z"]
    ids = np.arange(6).reshape(1, 2, 3).T % 4
    tokens = XYZ.reverse_lookup(ids)
    for array in [tokens, tokens.astype(str), tokens.astype(bytes)]:
        np.testing.assert_array_equal(XYZ.lookup(array), ids, strict=True)
    assert XYZ.lookup(np.empty((0, 2), str)).shape == (0, 2)
    with pytest.raises(fm.RecipeError, match="text or bytes, not None"):
        XYZ.lookup(["x", None])
    with pytest.raises(fm.RecipeError, match=r"whole number, not 1\.5"):
        XYZ.reverse_lookup([1.5])


def test_the_references_ops_take_the_serialized_message():
    proto = XYZ.dictionary_description_proto
    ids = fcp.dictionary_lookup([["x", "?"], [b"z", "y"]], dictionary_description_proto=proto)
    assert (ids.dtype, ids.tolist()) == (np.int64, [[1, 0], [3, 2]])
    assert fcp.dictionary_reverse_lookup(ids, proto).tolist() == [[b"x", b""], [b"z", b"y"]]
    assert (fcp.dictionary_size(proto), fcp.dictionary_lookup("y", proto)) == (4, 2)
    assert fcp.dictionary_reverse_lookup(1, proto).item() == b"x"
    assert fcp.VocabularyType.TOKEN_INDEX.value == 3
    for call in [fcp.Dictionary, fcp.dictionary_size, fcp.Dictionary.from_tokens(["x"]).lookup]:
        with pytest.raises(ValueError):
            call(b"x")


def test_a_stored_dictionary_opens_and_is_written_the_same(tmp_path):
    (tmp_path / "old").write_bytes(STORED)
    old = fm.Dictionary.load(tmp_path / "old")
    assert (old.tokens, old.special_ids) == (["the", "café", "猫"], [0, 1, 2])
    assert (old.lookup(["猫", "?"]), old.output_blocklist_tokens) == ([5, 0], ["猫"])
    fm.Dictionary.from_tokens(old.tokens, 1, 2, 0, output_size=5).save(tmp_path / "new")
    assert (tmp_path / "new").read_bytes() == STORED
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "old"]
    assert pickle.loads(pickle.dumps(old)) == old != XYZ


@pytest.mark.parametrize("special", [{}, {"unk": 0}, {"eos": 0, "bos": 1}])
def test_protobuf_writes_our_bytes_and_we_read_its(special):
    tokens = [f"w{n}" * (1 + n % 70) for n in range(300)]
    theirs = fcp.DictionaryDescription(
        special_ids=special or None,
        vocabulary={"index": {"token": tokens}},
        output_blocklist_ids={"id": range(100, 300 + len(special))},
    )
    ids = {f"{name}_id": id for name, id in special.items()}
    ours = fm.Dictionary.from_tokens(tokens, output_size=100, **ids)
    assert ours.dictionary_description == theirs
    assert fm.Dictionary(theirs) == ours
    for name in ["unk", "bos", "eos"]:
        assert ours.dictionary_description.special_ids.HasField(name) == (name in special)
        assert getattr(ours.dictionary_description.special_ids, name) == special.get(name, -1)


def test_any_valid_encoding_is_read_as_protobuf_reads_it():
    unknown, unpacked = bytes.fromhex("2001 2d00000000"), bytes.fromhex("1a020807")
    more = fm.Dictionary.from_tokens(["x", "y"]).dictionary_description_proto
    merged = fm.Dictionary(STORED + unknown + more + unpacked)
    message = merged.dictionary_description
    assert merged.tokens == message.vocabulary.index.token == ["the", "café", "猫", "x", "y"]
    assert merged.output_blocklist_ids == message.output_blocklist_ids.id == [5, 7]


def test_damaged_bytes_are_refused_or_read_as_protobuf_reads_them():
    rng = random.Random(0)
    for _ in range(5000):
        data = bytearray(STORED[: rng.choice([len(STORED), rng.randrange(1, len(STORED))])])
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            read = fm.Dictionary(data)
        except fm.DataError:
            continue
        assert read.tokens == read.dictionary_description.vocabulary.index.token


MISTAKES = {
    "from_tokens(['a', 'b', b'a'])": 'the token "a" is at index 0 and again at 2',
    "from_tokens(['a', ''])": "the token at index 1 is empty",
    "from_tokens([b'\\xff'])": 'the token b"\\xff" at index 0 is not UTF-8',
    "from_tokens(['a', 7])": "text or bytes, not 7",
    "from_tokens('abc')": "a list of tokens, not 'abc'",
    "from_tokens({'a', 'b'})": "sort it",
    "from_tokens(['a'], unk_id=0, eos_id=2)": "`eos_id` is 2, but the special ids must be",
    "from_tokens(['a'], unk_id=0, bos_id=0)": "`unk_id` and `bos_id` are both 0",
    "from_tokens(['a'], unk_id=-1)": "`unk_id` is -1",
    "from_tokens(['a'], unk_id=2**40)": "`unk_id` must be",
    "from_tokens(['a'], output_blocklist_tokens=['zz'])": '"zz" is not among the tokens',
    "from_tokens(['a'], output_blocklist_tokens=['a', 'a'])": '"a" is given twice',
    "from_tokens(['a'], 0, 1, output_size=1)": "an `output_size` of 1 would block",
    "from_tokens(['a'], output_size=-1)": "`output_size` must be a whole number",
    "from_dictionary_description(bytes.fromhex('0a0608ffffffff07120512030a0161'))": "32 bits",
    "load('absent.dict')": "absent.dict: the dictionary cannot be read",
    "from_tokens(['a']).save('absent/a.dict')": "absent/a.dict: cannot be written",
}


def test_each_mistake_is_named_even_without_assertions(monkeypatch):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    code = """
import sys, feedmill as fm
for call in sys.argv[1:]:
    try:
        print(eval("fm.Dictionary." + call))
    except fm.Error as error:
        print(error)
"""
    errors = python(code, *MISTAKES).stdout.splitlines()
    for expected, error in zip(MISTAKES.values(), errors, strict=True):
        assert expected in error


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (STORED[:20], "DictionaryDescription.vocabulary: buffer underflow, at byte 10"),
        (STORED[:8], "no `vocabulary.index`"),
        (b"", "no `vocabulary.index`"),
        (b"the\nof\nand\n", "this is no dictionary"),
        (STORED.replace(b"the", b"th\xff"), 'b"th\\xff" at index 0 is not UTF-8'),
    ],
)
def test_a_damaged_file_is_named(tmp_path, content, cause):
    path = tmp_path / "bad.dict"
    path.write_bytes(content)
    for load in [fm.Dictionary.load, lambda path: fm.from_records([{}]).word_lm(path).load()]:
        with pytest.raises(fm.DataError, match=re.escape(cause)) as caught:
            load(path)
        assert caught.value.path == str(path)


def test_only_the_message_class_needs_protobuf():
    code = """
import sys
sys.modules["google.protobuf"] = None
from feedmill.compat.fcp import *
words = Dictionary.from_tokens(["a"], unk_id=0)
print(dictionary_lookup(["a"], words.dictionary_description_proto), words.tokens)
words.dictionary_description
"""
    result = python(code, check=False)
    assert result.stdout == "[1] [b'a']\n"
    assert "pip install 'feedmill[protobuf]'" in result.stderr
