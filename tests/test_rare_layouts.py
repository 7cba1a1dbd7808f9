"""What a format allows but its writers seldom produce is read exactly, or refused."""

import bz2
import gzip
import io
import json
import re
import tarfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedmill as fm
import specimens
from formats import example, records, save, save_tfds, tfrecord
from helpers import column, write
from specimens import ROWS


@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress, bz2.compress])
@pytest.mark.parametrize("zeros", [0, 1, 300_000])
def test_zeros_may_follow_each_part_of_an_archive(tmp_path, pack, zeros):
    part = pack(specimens.records("jsonl")) + bytes(zeros)
    assert records(fm.read(write(tmp_path / "a.jsonl", part * 2))) == ROWS * 2
    with pytest.raises(fm.DataError, match="archive is damaged"):
        list(fm.read(write(tmp_path / "a.jsonl", part + b"no part of an archive")))


@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<u8", ">u8", ">i4", ">f8", "u1", "?"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(50,), (50, 3), (50, 2, 3, 4)])
def test_an_array_has_the_rows_that_numpy_gives(tmp_path, dtype, order, shape):
    array = np.random.default_rng(0).uniform(0, 200, shape).astype(dtype, order=order)
    np.save(path := tmp_path / "a.npy", array)
    assert [record["array"] for record in records(fm.read(path))] == array.tolist()
    shuffled = records(fm.read(path).shuffle(), lanes=3)
    assert sorted(record["array"] for record in shuffled) == sorted(array.tolist())


def test_each_float16_is_widened_exactly(tmp_path):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    np.save(tmp_path / "a.npy", halves[None])
    lists = pa.ListArray.from_arrays([0, len(halves)], halves)
    pq.write_table(pa.table({"array": lists}), tmp_path / "a.parquet")
    for name in "a.npy", "a.parquet":
        (record,) = fm.read(tmp_path / name)
        np.testing.assert_array_equal(record["array"], halves.astype(np.float32), strict=True)


def test_a_uint64_never_turns_negative(tmp_path):
    big = 2**63 + 5
    np.save(tmp_path / "a.npy", np.array([[1, 2], [3, big]], np.uint64))
    assert records(fm.read(tmp_path / "a.npy")) == [{"array": [1, 2]}, {"array": [3, str(big)]}]
    folder = save_tfds(tmp_path / "d", "array_record", train=[2])
    save(folder / "d-train.array_record-00000-of-00001", [{"id": 1}, {"id": big}])
    features = {"featuresDict": {"features": {"id": {"tensor": {"dtype": "uint64"}}}}}
    write(folder / "features.json", json.dumps(features))
    assert records(fm.read(folder)) == [{"id": 1}, {"id": str(big)}]


def archive(members, **options):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", **options) as out:
        for name, content, headers in members:
            info = tarfile.TarInfo(name)
            info.size, info.pax_headers = len(content), headers
            out.addfile(info, io.BytesIO(content))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "headers"),
    [
        ("GNUSparseFile.1/a.bin", {"GNU.sparse.major": "1", "GNU.sparse.name": "a.bin"}),
        ("a.bin", {"GNU.sparse.size": "9000", "GNU.sparse.numblocks": "1"}),
    ],
)
def test_a_sparse_member_spoils_its_own_sample(tmp_path, name, headers):
    members = [(name, b"packed", headers), ("a.txt", b"a", {}), ("b.txt", b"b", {})]
    pipe = fm.read(write(tmp_path / "a.tar", archive(members)))
    with pytest.raises(fm.DataError, match=r"`a\.bin`: it is a sparse file"):
        list(pipe)
    assert records(pipe, errors="skip") == [{"__key__": "b", "txt": "b"}]


def test_a_v7_tar_is_read(tmp_path):
    members = [(f"{n}.class", b"cat", {}) for n in range(9)]
    content = bytearray(archive(members, format=tarfile.USTAR_FORMAT))
    for at in range(0, 9 * 1024, 1024):
        content[at + 257 : at + 512] = bytes(255)
        content[at + 148 : at + 157] = b" " * 8 + b"\0"
        content[at + 148 : at + 155] = b"%06o\0" % sum(content[at : at + 512])
    pipe = fm.read(write(tmp_path / "a.tar", content))
    assert records(pipe) == [{"__key__": str(n), "class": "cat"} for n in range(9)]
    assert sorted(column(pipe.load(lanes=4), "__key__")) == list("012345678")


def test_a_tfrecord_that_holds_tfrecords_gives_only_its_own(tmp_path):
    inner = [b"".join(tfrecord(example({"id": n})) for _ in range(300)) for n in range(5)]
    pipe = fm.read(write(tmp_path / "a.tfrecord", b"".join(map(tfrecord, inner))))
    assert sorted(record["data"] for record in pipe.shuffle().load(lanes=4)) == sorted(inner)


def varint(number):
    """A number as Thrift stores it."""
    rest, stored = 2 * number, b""
    while rest > 127:
        rest, stored = rest >> 7, stored + bytes([rest & 127 | 128])
    return stored + bytes([rest])


@pytest.mark.parametrize("fault", ["a dictionary at 0", "a size without the dictionary's header"])
def test_what_old_versions_of_parquet_mr_misstate_is_corrected(tmp_path, fault):
    table, path = pa.table({"a": ["x" * n for n in range(90)]}), tmp_path / "a.parquet"
    pq.write_table(table, path, compression="none", row_group_size=50, store_schema=False)
    content, metadata = path.read_bytes(), pq.read_metadata(path)
    start = len(content) - 8 - metadata.serialized_size
    footer = content[start:-8]
    for chunk in (metadata.row_group(n).column(0) for n in range(2)):
        # The stored size, and the offsets of the first page of data and of the dictionary.
        size, data = chunk.total_compressed_size, chunk.data_page_offset
        stated = size, data, (first := chunk.dictionary_page_offset)
        wrong = (size, first, 0) if fault == "a dictionary at 0" else (size - 15, data, first)
        fields = [b"\x16" + b"\x26".join(map(varint, numbers)) for numbers in (stated, wrong)]
        assert footer.count(fields[0]) == 1
        footer = footer.replace(*fields)
    # After the counts of a column's encodings, Dremio's version lists its pages.
    encodings = b"\x15\x00\x15\x10\x15\x02\x00"
    sizes = re.escape(encodings) + rb"\x3c\x16.+?\x00\x00\x00"
    footer, lists = re.subn(
        sizes, encodings + b"\x29\x1c\x1c\x15\x00\x00\x00\x00\x00", footer, flags=re.S
    )
    assert lists == 2
    writer = metadata.created_by.encode()
    footer = footer.replace(writer, b"parquet-mr version 1.2.8".ljust(len(writer)))
    write(path, content[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    assert records(fm.read(path)) == pq.read_table(path).to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    ("name", "text", "line_box"),
    [
        (
            "a.hocr",
            "<div class='ocr_page' title='bbox 0 0 1000 1000'><span class='ocr_line' {}>"
            "<span class='ocrx_word' title='bbox 1 2 4 6'>a</span>"
            "<span class='ocrx_word'>b</span></span></div>",
            "title='bbox 1 2 10 7'",
        ),
        (
            "a.xml",
            "<alto><Page WIDTH='1000' HEIGHT='1000'><TextLine {}>"
            "<String CONTENT='a' HPOS='1' VPOS='2' WIDTH='3' HEIGHT='4'/>"
            "<String CONTENT='b'/></TextLine></Page></alto>",
            "HPOS='1' VPOS='2' WIDTH='9' HEIGHT='5'",
        ),
    ],
)
def test_a_word_without_a_box_gets_its_lines(tmp_path, name, text, line_box):
    (page,) = fm.read(write(tmp_path / name, text.format(line_box))).keep("words", "boxes")
    assert list(page["words"]) == ["a", "b"]
    assert page["boxes"].tolist() == [[1, 2, 4, 6], [1, 2, 10, 7]]
    with pytest.raises(fm.DataError, match=r"has no `bbox`|lacks one of `HPOS`"):
        list(fm.read(write(tmp_path / name, text.format(""))).keep("words"))
