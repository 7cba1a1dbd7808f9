"""Flipped or cut bytes give no panic, hang or abort, nor wrong records where a format can tell.

`DAMAGE_TRIALS` asks for more trials of each sample. Images are in `test_image_files.py`.
"""

import faulthandler
import json
import logging
import os
import random
import re
import sys

import numpy as np
import pyarrow as pa
import pytest

import feedmill as fm
import specimens
from formats import plain, records, save_tfds, varint
from helpers import python, write
from specimens import ROWS
from token_files import datatrove, llmc, megatron, numbered

TRIALS = int(os.environ.get("DAMAGE_TRIALS", 30))

pytestmark = pytest.mark.filterwarnings("ignore::feedmill.FeedmillWarning")


@pytest.fixture(autouse=True)
def no_panic_or_hang(capfd, caplog):
    caplog.set_level(logging.ERROR, "feedmill")
    faulthandler.dump_traceback_later(max(120, TRIALS), exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
    assert "panicked" not in capfd.readouterr().err


def spoiled(path):
    """Damages the file afresh for each trial. Yields how, and where."""
    whole, draws = path.read_bytes(), random.Random(0)
    # Most of a tar or an ArrayRecord file is padding.
    filled = [at for at, byte in enumerate(whole) if byte]
    for trial in range(TRIALS):
        at = min(draws.choice(filled) + draws.choice([0, 0, 1, 3]), len(whole) - 1)
        how = ["cut", "flipped", "flipped", "overwritten", "gap"][trial % 5]
        rest = {
            "cut": b"",
            "flipped": bytes([whole[at] ^ 1 << draws.randrange(8)]) + whole[at + 1 :],
            "overwritten": (b"\xff\xff\xff\x7f" + whole[at + 4 :])[: len(whole) - at],
            "gap": whole[at + draws.randint(1, 9) :],
        }
        path.write_bytes(whole[:at] + rest[how])
        yield how, at
    path.write_bytes(whole)


def attempt(pipe, **options):
    """The records that come, and the error that ends them."""
    found = []
    try:
        found.extend(map(plain, pipe.load(threads=1, **options)))
    except fm.DataError as error:
        assert "a bug" not in str(error)
        return found, error
    return found, None


# What a format can tell:
RECORDS = "each record or block has a checksum"
STREAM = "the stream has a checksum, which follows the records that it covers"
LENGTHS = "a cut shows"
NOTHING = "only what breaks its syntax"

SCANNED = ["jsonl", "txt", "csv", "tfrecord", "tar"]
CASES = [
    *[(kind, "", NOTHING) for kind in ["jsonl", "txt", "csv", "wiki", "stories"]],
    ("wiki.bz2", "", STREAM),
    ("stories.gz", "", STREAM),
    ("fortran", "", LENGTHS),
    *[(kind, "", LENGTHS) for kind in ["tar", "npy", "arrow", "feather"]],
    *[("feather", method, LENGTHS) for method in ["lz4", "zstd"]],
    *[
        ("parquet", method, LENGTHS)
        for method in ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]
    ],
    ("tfrecord", "", RECORDS),
    *[("array_record", method, RECORDS) for method in ["zstd", "brotli", "snappy", "uncompressed"]],
    *[
        (f"{kind}.{packer}", "", RECORDS if kind == "tfrecord" else STREAM)
        for kind in SCANNED
        for packer in specimens.PACKERS
    ],
]


@pytest.mark.parametrize(
    ("kind", "method", "tells"), CASES, ids=[f"{kind} {method}" for kind, method, _ in CASES]
)
def test_damaged_records_are_named_or_counted(tmp_path, kind, method, tells):
    path = tmp_path / f"a.{kind}".replace("fortran", "npy")
    if kind == "parquet":
        path.write_bytes(specimens.parquet(compression=method, write_page_checksum=True))
    else:
        path.write_bytes(specimens.records(kind, options=method))
    separator = "<|endoftext|>" if "stories" in kind else None
    pipe, errors = fm.read(path, separator=separator), 0
    sound = records(pipe)
    assert len(sound) == len(ROWS)
    for how, at in spoiled(path):
        found, error = attempt(pipe)
        assert not error or path.name in str(error), (how, at, error)
        if tells == RECORDS or (how == "cut" and tells != NOTHING):
            assert found == sound[: len(found)], (how, at)
        if tells in (RECORDS, STREAM) or (how == "cut" and tells != NOTHING):
            # A cut between two TFRecords leaves a sound, shorter file.
            assert error or found == sound or (how, kind) == ("cut", "tfrecord"), (how, at)
        elif how == "cut":
            assert found[:-1] == sound[: len(found[:-1])], at
        if error and found:
            loader = pipe.load(threads=1, errors="skip")
            kept = [plain(record) for record in loader]
            assert loader.stats()["skipped"] > 0, (how, at)
            assert tells != RECORDS or all(record in sound for record in kept), (how, at)
        errors += bool(error)
    assert errors > 0


def test_damage_inside_a_parquet_page_with_a_checksum_is_always_found(tmp_path):
    whole = specimens.parquet(compression="none", write_page_checksum=True, write_statistics=False)
    for row in ROWS:
        at = whole.index(row["text"].encode())
        path = write(tmp_path / "a.parquet", whole[:at] + b"t" + whole[at + 1 :])
        found, error = attempt(fm.read(path))
        assert found == ROWS[: row["id"] // 8 * 8] and "checksum" in str(error)


@pytest.mark.parametrize("kind", ["parquet", "delta.parquet", "arrow"])
def test_damage_to_nested_columns_gives_records_or_an_error(tmp_path, kind):
    path, table = tmp_path / f"a.{kind}", specimens.nested_table()
    if kind == "arrow":
        with pa.ipc.new_stream(path, table.schema) as out:
            out.write_table(table)
    else:
        encodings = {"image.bytes": "DELTA_BYTE_ARRAY", "ids.list.element": "DELTA_BINARY_PACKED"}
        delta = {"use_dictionary": False, "column_encoding": encodings, "data_page_version": "2.0"}
        write(
            path, specimens.parquet(table, compression="none", **delta if "delta" in kind else {})
        )
    assert len(records(fm.read(path))) == 3
    assert sum(bool(attempt(fm.read(path))[1]) for _ in spoiled(path)) > TRIALS // 5


@pytest.mark.parametrize("name", specimens.PAGES)
def test_a_damaged_ocr_file_is_named_and_a_cut_one_gives_no_wrong_page(tmp_path, name):
    path = write(tmp_path / name, specimens.PAGES[name])
    kind = {"page": "hocr"}.get(path.stem, path.stem)
    pipe = fm.read(path, format=kind)
    sound = records(pipe)
    assert "café" in sound[0]["words"]
    for how, at in spoiled(path):
        found, error = attempt(pipe)
        assert not error or name in str(error), (how, at, error)
        # Nothing marks the end of Tesseract's table.
        assert how != "cut" or kind == "tesseract" or error or found == sound, at


@pytest.mark.parametrize("kind", ["npy", "parquet", "jsonl.zst", "tfrecord", "array_record"])
def test_damage_to_any_file_of_a_data_set_gives_records_or_an_error(tmp_path, kind):
    if "record" in kind:
        pipe = fm.read(save_tfds(tmp_path, kind, train=[4, 3]), split="train[1:]")
    else:
        fm.from_records({"ids": np.arange(n % 5), "id": n} for n in range(24)).write(tmp_path, kind)
        pipe = fm.read(tmp_path)
    sound = records(pipe)
    for path in sorted(tmp_path.iterdir()):
        for how, at in spoiled(path):
            try:
                found, error = attempt(pipe)
            except fm.RecipeError:  # The name of the split has changed.
                assert path.name == "dataset_info.json"
                continue
            assert how != "cut" or error or found == sound, (path.name, at)


@pytest.mark.parametrize("steps", ["keep('input_ids')", "pack(16, end=[0], if_missing=True)"])
@pytest.mark.parametrize(("save", "name"), [(megatron, "a"), (datatrove, "a.ds"), (llmc, "a.bin")])
def test_damage_to_a_token_file_gives_ids_or_an_error(tmp_path, save, name, steps):
    save(tmp_path / name, numbered([3, 0, 9] * 100))
    pipe = fm.read(tmp_path).then(steps)
    sound = records(pipe)
    for path in sorted(tmp_path.iterdir()):
        for how, at in spoiled(path):
            found, error = attempt(pipe)
            assert how != "cut" or error or found == sound, (path.name, at)


@pytest.mark.parametrize("name", ["unigram.model", "bpe.model", "vocab.txt", "a.dict"])
def test_a_damaged_vocabulary_is_refused_or_gives_ids_inside_it(tmp_path, name):
    path, text, refused = tmp_path / name, "Téxt 1 23 and  中", 0
    if name == "a.dict":
        fm.Dictionary.from_tokens(["Téxt", "1", "23", "and"]).save(path)
    elif name == "vocab.txt":
        write(path, "[UNK]\n[CLS]\n[SEP]\ntéxt\n1\n2\n##3\nand\n")
    else:
        write(path, specimens.sentencepiece_model(path.stem))
    for _ in spoiled(path):
        try:
            if name == "a.dict":
                words = fm.Dictionary.load(path)
                assert max(words.lookup(text.split())) < words.size
            else:
                tokenizer = fm.Tokenizer(path)
                assert isinstance(tokenizer.decode(tokenizer.encode(text)), str)
        except fm.Error as error:
            assert name in str(error)
            refused += 1
    assert 0 < refused < TRIALS


def numbers_in(value):
    """Each list or dict that holds a number, with that number's key."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict | list):
            yield from numbers_in(item)
        elif type(item) is int:
            yield value, key


@pytest.mark.parametrize("kind", ["jsonl", "jsonl.gz", "parquet", "mix"])
def test_a_state_with_any_number_changed_is_refused_or_gives_the_files_records(tmp_path, kind):
    name = "jsonl" if kind == "mix" else kind
    (path := tmp_path / f"a.{name}").write_bytes(specimens.records(name))
    pipe = fm.read(path).shuffle(buffer=8)
    pipe = fm.mix(pipe, pipe, weights=[1, 2]) if kind == "mix" else pipe
    pipe = pipe.repeat(2).take(40).keep("id").batch(3)
    loader = pipe.load(lanes=2, threads=1)
    loader.advance(3)
    state, refused = loader.state_dict(), 0
    for holder, key in list(numbers_in(state)):
        was = holder[key]
        for holder[key] in [0, was + 1, 2**31, 2**64 - 1]:
            try:
                loader.load_state_dict(state)
                assert all(0 <= n < 24 for batch in loader for n in batch["id"])
            except fm.StateError:
                refused += 1
        holder[key] = was
    assert refused > 10


def number(value):
    """A field of Thrift's compact protocol that follows the one before it and holds an `i32`."""
    return b"\x15" + varint(2 * value)


def crafted_parquet(claim):
    table = pa.table({"id": range(8)})
    if claim == "nesting":
        group = b"\x35\x00\x18\x01g" + number(1) + b"\x00"
        leaf = number(1) + b"\x25\x00\x18\x01x\x00"
        schema = b"\x19\xfc" + varint(100_001) + group * 100_000 + leaf
        footer = number(1) + schema + b"\x16\x00\x19\x0c\x00"
        return b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1"
    # The first page is a dictionary of eight numbers. What is claimed pushes its last bytes out.
    whole = specimens.parquet(table, compression="snappy" if claim == "values" else claim)
    old = b"\x4c" + number(8) if claim == "values" else number(2) + number(64)
    new = b"\x4c" + number(2**31 - 1) if claim == "values" else number(2) + number(2**31 - 1)
    footer = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    return whole.replace(old, new, 1)[:footer] + whole[footer:]


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux for the peak")
def test_a_parquet_file_gets_no_memory_or_stack_for_what_it_merely_claims(tmp_path):
    claims = ["snappy", "lz4", "zstd", "brotli", "values", "nesting"]
    code = r"""
import json, re, sys, feedmill as fm
for path in sys.argv[1:]:
    try:
        fm.read(path).count()
    except fm.DataError as error:
        print(json.dumps(error.cause))
print(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1])
"""
    paths = [write(tmp_path / f"{claim}.parquet", crafted_parquet(claim)) for claim in claims]
    *pages, nesting, peak = map(json.loads, python(code, *paths).stdout.splitlines())
    assert len(pages) == 5 and all("a page claims 2,147,483,647" in cause for cause in pages)
    assert "nest" in nesting and peak < 300 << 10


def test_a_parquet_file_whose_total_of_rows_was_left_at_zero_is_read(tmp_path):
    table = pa.table({"id": range(5)})
    # The total comes just before the list of row groups.
    content, found = re.subn(b"\x16\x0a(?=\x19\x1c\x19)", b"\x16\x00", specimens.parquet(table))
    assert found == 1
    assert records(fm.read(write(tmp_path / "a.parquet", content))) == table.to_pylist()


def delta_strings(words, encoding, **options):
    options |= {"use_dictionary": False, "column_encoding": {"words.list.element": encoding}}
    return specimens.parquet(pa.table({"words": [words]}), compression="none", **options)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("count", [1, 129, 300])
@pytest.mark.parametrize(
    ("encoding", "which"),
    [("DELTA_LENGTH_BYTE_ARRAY", 0), ("DELTA_BYTE_ARRAY", 0), ("DELTA_BYTE_ARRAY", 1)],
)
def test_a_count_inside_a_page_is_not_believed(tmp_path, version, count, encoding, which):
    words = [None, *(f"windmill {7**n % 1000}" for n in range(count))]
    whole = delta_strings(words, encoding, data_page_version=version)
    assert records(fm.read(write(tmp_path / "a.parquet", whole))) == [{"words": words}]
    # A list of lengths begins with the size of a block, the runs in one, and its count.
    at = [found.end() for found in re.finditer(b"\x80\x01\x04", whole)][which]
    claim = varint(2**50) + b"\0"
    path = write(tmp_path / "b.parquet", whole[:at] + claim + whole[at + len(claim) :])
    with pytest.raises(fm.DataError, match=f"row group 1.*a page claims {2**50:,} strings"):
        list(fm.read(path))


def test_the_lengths_of_delta_encoded_strings_count_as_decompressed(tmp_path):
    content = delta_strings([""] * 3_000_000, "DELTA_LENGTH_BYTE_ARRAY")
    pipe = fm.read(write(tmp_path / "a.parquet", content))
    assert [len(record["words"]) for record in pipe] == [3_000_000]
    with pytest.raises(fm.DataError, match="a page decompresses to more than the limit"):
        list(pipe.limits(decompressed_bytes=1 << 20))


@pytest.mark.parametrize("method", ["none", "snappy", "gzip", "zstd", "lz4", "brotli"])
def test_a_large_page_that_packs_as_well_as_any_can_is_read(tmp_path, method):
    table = pa.table({"zeros": [bytes(20 << 20)]})
    path = write(tmp_path / "a.parquet", specimens.parquet(table, compression=method))
    assert records(fm.read(path)) == table.to_pylist()
