"""`write(format="megatron")`. test_oracle_files.py compares its bytes with megatron-core's."""

import struct
from itertools import pairwise

import numpy as np
import pytest

import feedmill as fm
from helpers import BERT, CORPUS, GPT2, ROBERTA, digest, python, texts, write


def stored(folder):
    """The type of a folder's ids, and each document as a list of its sequences."""
    documents, types = [], set()
    for path in sorted(folder.glob("*.idx")):
        index = path.read_bytes()
        magic, version, code, count, starts = struct.unpack_from("<9sQBQQ", index)
        assert (magic, version, len(index)) == (b"MMIDIDX\0\0", 1, 34 + 12 * count + 8 * starts)
        types.add(dtype := {4: "int32", 8: "uint16"}[code])
        lengths = np.frombuffer(index, "<i4", count, 34)
        offsets = np.frombuffer(index, "<i8", count, 34 + 4 * count)
        ids = path.with_suffix(".bin").read_bytes()
        sequences = [
            np.frombuffer(ids, dtype, *at).tolist() for at in zip(lengths, offsets, strict=True)
        ]
        bounds = np.frombuffer(index, "<i8", starts, 34 + 12 * count)
        documents += [sequences[a:b] for a, b in pairwise(bounds)]
    [dtype] = types
    return dtype, documents


def ids_of(pipe):
    return [record["input_ids"].tolist() for record in pipe]


@pytest.mark.parametrize(
    "model, start, end",
    [(GPT2, [], [50256]), (ROBERTA, [0], [2])],
)
def test_documents_are_stored_with_their_start_and_end(tmp_path, model, start, end):
    encoded = fm.read(CORPUS).encode(model)
    written = encoded.write(tmp_path, format="megatron", shard_bytes=4000)
    assert written.records == 40 and written.shards > 2
    assert stored(tmp_path) == ("uint16", [[start + ids + end] for ids in ids_of(encoded)])


def test_a_step_says_what_goes_around_a_document(tmp_path):
    encoded = texts("a b", "", "c<|endoftext|>").encode(GPT2, special=True)
    encoded.write(tmp_path / "usual", format="megatron")
    assert stored(tmp_path / "usual")[1] == [[[64, 275, 50256]], [], [[66, 50256]]]
    encoded.wrap_document().write(tmp_path / "bare", format="megatron")
    assert stored(tmp_path / "bare")[1] == [[[64, 275]], [], [[66, 50256]]]


def test_each_sentence_is_a_sequence(tmp_path):
    texts(["", "a b", "", "c", ""]).encode(GPT2).wrap_document(start=[1], end=[2]).write(
        tmp_path, "megatron"
    )
    assert stored(tmp_path)[1] == [[[1, 64, 275], [66, 2]]]


def test_sentences_get_no_start_or_end(tmp_path):
    texts("It is. It was.").split_sentences().encode(BERT).write(tmp_path, "megatron")
    assert stored(tmp_path)[1] == [[[2009, 2003, 1012], [2009, 2001, 1012]]]


@pytest.mark.parametrize("dtype, kept", [("int64", "int32"), ("uint16", "uint16")])
def test_ids_of_an_unknown_tokenizer_are_stored_as_they_are(tmp_path, dtype, kept):
    fm.from_records([{"input_ids": np.array([65535, 0], dtype)}]).write(tmp_path, "megatron")
    assert stored(tmp_path) == (kept, [[[65535, 0]]])


@pytest.mark.parametrize(
    "records, message",
    [
        ([{"text": "a"}], "`encode` the text"),
        ([{"input_ids": [1, 2], "labels": [-100, 2]}], "no place for `labels`"),
        ([{"input_ids": [1]}, {"input_ids": [-100]}], "record 2.*-100, which is no token"),
        ([{"input_ids": [1]}, {"input_ids": [2**31]}], "record 2.*2147483648"),
        ([{"input_ids": [1, 2], "sentence_ends": [3]}], "do not divide the 2 ids"),
    ],
)
def test_what_the_files_cannot_hold_is_an_error(tmp_path, records, message):
    with pytest.raises(fm.Error, match=message):
        fm.from_records(records).write(tmp_path, format="megatron")


def test_the_files_are_read_back_as_the_text_would_be(tmp_path):
    fm.read(CORPUS).encode(ROBERTA).write(tmp_path, "megatron", shard_bytes=4000)
    # Megatron's trainer keeps its own indexes in a folder named as the prefix.
    own = tmp_path / "part-00000-00000" / "cache" / "GPTDataset_indices"
    write(own / "0a1b-GPTDataset-train-description.txt", "{}")
    np.save(own / "0a1b-GPTDataset-train-shuffle_index.npy", np.arange(3))
    first = [
        fm.read(files).causal_lm(ROBERTA, 32).batch(100).take(1) for files in (tmp_path, CORPUS)
    ]
    assert digest(first[0]) == digest(first[1])
    assert ids_of(fm.read(tmp_path / "part-00000-00000")) == ids_of(
        fm.read(tmp_path / "*-00000.bin")
    )
    with pytest.raises(fm.RecipeError, match="the stored ids are from the tokenizer of"):
        fm.read(tmp_path).causal_lm(GPT2).load()


def test_ranks_and_the_command_line_write_the_same_files(tmp_path):
    encoded = fm.read(CORPUS).encode(GPT2)
    for rank in (1, 0):
        written = encoded.write(
            tmp_path / "a", "megatron", shard_bytes=2000, rank=rank, world_size=2
        )
        assert written.complete == (rank == 0)
    options = ["--out", tmp_path / "b", "--format", "megatron", "--shard-bytes", 2000, "--lanes", 2]
    python(
        "import runpy; runpy.run_module('feedmill', run_name='__main__')",
        "run",
        f'encode("{GPT2}")',
        CORPUS,
        *options,
    )
    files = [{path.name: path.read_bytes() for path in (tmp_path / n).iterdir()} for n in "ab"]
    assert files[0] == files[1]


def test_a_write_goes_on_after_its_last_shard(tmp_path):
    def fragile(record):
        if broken and record["input_ids"] == [4500]:
            raise OSError("the disk is gone")
        return record

    pipe = fm.from_records([{"input_ids": [n]} for n in range(5000)]).map(fragile)
    broken = True
    with pytest.raises(fm.Error, match="the disk is gone"):
        pipe.write(tmp_path, "megatron", shard_bytes=24_000)
    first = (tmp_path / "part-00000-00000.bin").stat().st_mtime_ns
    broken = False
    pipe.write(tmp_path, "megatron", shard_bytes=24_000)
    assert stored(tmp_path)[1] == [[[n]] for n in range(5000)]
    assert (tmp_path / "part-00000-00000.bin").stat().st_mtime_ns == first
