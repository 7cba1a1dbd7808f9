"""A record of many fields takes linear time, and one of many values takes bounded memory."""

import io
import json
import tarfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from array_record.python.array_record_module import ArrayRecordWriter

import feedmill as fm
from formats import example, records, save, varint
from helpers import column, write, write_jsonl


def wide_rows(fields):
    """Two rows with the same fields in opposite orders."""
    row = {"id": 0, **{f"k{n}": str(n) for n in range(fields)}}
    return [row, {**dict(reversed(row.items())), "id": 1}]


@pytest.mark.parametrize("kind", ["jsonl", "nested", "csv", "arrow", "array_record"])
def test_time_is_linear_in_the_fields(tmp_path, kind):
    def seconds(fields):
        rows, folder = wide_rows(fields), tmp_path / str(fields)
        if kind == "nested":
            rows = [{"id": row["id"], "inner": row} for row in rows]
        is_json = kind in ("jsonl", "nested")
        path = (
            write_jsonl(folder / "a.jsonl", rows) if is_json else save(folder / f"a.{kind}", rows)
        )
        start = time.process_time()
        (batch,) = fm.read(path).rename(n="id").flatten().batch(2).load(threads=1)
        assert batch["n"].tolist() == [0, 1] and len(batch) > fields
        return time.process_time() - start

    # A first touch of memory can cost a second, so the best of three counts.
    limit = 24 * max(seconds(2_000), 0.03)
    assert any(seconds(16_000) < limit for _ in range(3))


def test_a_wide_record_finds_its_fields_after_each_change(tmp_path):
    rows = wide_rows(60)
    pipe = fm.read(write_jsonl(tmp_path / "a.jsonl", rows))
    pipe = pipe.rename(first="k0").drop(*(f"k{n}" for n in range(1, 9))).rename(k1="k59", k2="k30")
    pipe.write(tmp_path / "out", "parquet")
    for n, record in enumerate(records(fm.read(tmp_path / "out"))):
        rest = {f"k{n}": str(n) for n in range(9, 59) if n != 30}
        assert record == {"id": n, "first": "0", "k1": "59", "k2": "30", **rest}


MANY = 2_500_000


def many_values(folder, kind):
    """A small file of three records, of which the second takes over 16 MiB once parsed."""
    path, lists = folder / f"a.{kind}", [[0], np.zeros(MANY, np.int64), [0]]
    if kind == "jsonl.zst":
        return write_jsonl(path, [{"id": n, "v": [0] * len(v)} for n, v in enumerate(lists)])
    if kind == "csv.zst":
        return write(path, "id,v\n0,a\n1," + "a," * MANY + "\n2,a\n")
    if kind == "tar":
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as out:
            for n, v in enumerate(lists):
                for name, text in ("id", str(n)), ("json", json.dumps([0] * len(v))):
                    (info := tarfile.TarInfo(f"{n}.{name}")).size = len(text)
                    out.addfile(info, io.BytesIO(text.encode()))
        return write(path, zstandard.compress(file.getvalue()))
    if kind == "array_record":

        def field(number, body):
            return bytes([number << 3 | 2]) + varint(len(body)) + body

        writer = ArrayRecordWriter(str(path), "group_size:1")
        for n, v in enumerate(lists):
            entry = field(1, b"v") + field(2, field(1, field(1, b"") * len(v)))
            writer.write(example({"id": n}) + field(1, field(1, entry)))
        writer.close()
        return path
    if kind == "parquet":
        pq.write_table(pa.table({"id": range(3), "v": lists}), path, row_group_size=1)
        return path
    words = pa.DictionaryArray.from_arrays(np.zeros(1002, np.int8), ["x" * 50_000])
    table = pa.table({"id": range(3), "v": pa.ListArray.from_arrays([0, 1, 1001, 1002], words)})
    with pa.ipc.new_stream(path, table.schema) as out:
        out.write_table(table)
    return path


@pytest.mark.parametrize(
    "kind", ["jsonl.zst", "csv.zst", "tar", "array_record", "parquet", "arrow"]
)
def test_a_record_that_is_huge_once_parsed_is_a_bad_one(tmp_path, kind):
    pipe = fm.read(many_values(tmp_path, kind)).limits(decompressed_bytes=16 << 20)
    with pytest.raises(fm.DataError, match=r"once parsed\n.*decompressed_bytes="):
        list(pipe)
    assert column(pipe.load(errors="skip")) == [0, 2]
    if kind != "csv.zst":
        assert column(pipe.keep("id")) == [0, 1, 2]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_long_parquet_row_is_refused_before_it_is_unpacked(tmp_path, version):
    items = np.zeros(17_000_000, np.int8)
    for ends, ids in ([0, 1, 3, len(items)], []), (range(0, len(items) + 1, 100_000), range(170)):
        lists = pa.ListArray.from_arrays(ends, items)
        table = pa.table({"id": range(len(lists)), "v": lists})
        pq.write_table(table, tmp_path / "a.parquet", data_page_version=version)
        # The long row is 17 MB as a value, and 16 times that in the Parquet crate.
        pipe = fm.read(tmp_path / "a.parquet").limits(decompressed_bytes=64 << 20)
        if ids:
            assert column(pipe) == list(ids)
        else:
            with pytest.raises(fm.DataError, match="once parsed"):
                list(pipe)
