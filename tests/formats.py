"""Writes records in each format, with the format's own library where the tests have it."""

import csv
import gzip
import json
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import webdataset
from array_record.python.array_record_module import ArrayRecordWriter


def plain(value):
    """The value with its arrays as lists, so that `==` compares it."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def records(pipe, **options):
    return [plain(record) for record in pipe.load(**options)]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def example(record):
    """A `tf.Example` of texts, whole numbers and lists of whole numbers."""

    def field(number, body):
        return bytes([number << 3 | 2]) + varint(len(body)) + body

    def feature(value):
        if isinstance(value, str):
            return field(1, field(1, value.encode()))
        return field(3, field(1, b"".join(map(varint, np.atleast_1d(value).tolist()))))

    entries = (field(1, name.encode()) + field(2, feature(v)) for name, v in record.items())
    return field(1, b"".join(field(1, entry) for entry in entries))


def crc_step(crc):
    for _ in range(8):
        crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc


CRC_TABLE = [crc_step(byte) for byte in range(256)]


def tfrecord(content):
    def with_sum(data):
        crc = 0xFFFFFFFF
        for byte in data:
            crc = CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
        crc ^= 0xFFFFFFFF
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    return with_sum(struct.pack("<Q", len(content))) + with_sum(content)


def save(path, rows, block=8, options=""):
    """Writes `rows` in the format that the name says, `block` to a row group, batch or chunk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    kind = path.suffixes[0][1:].split("-")[0]
    if kind == "parquet":
        table = pa.Table.from_pylist(rows)
        pq.write_table(table, path, row_group_size=block, write_page_checksum=True)
    elif kind in ("arrow", "feather"):
        table = pa.Table.from_pylist(rows)
        new = pa.ipc.new_stream if kind == "arrow" else pa.ipc.new_file
        with new(
            path, table.schema, options=pa.ipc.IpcWriteOptions(compression=options or None)
        ) as out:
            out.write_table(table, block)
    elif kind == "array_record":
        writer = ArrayRecordWriter(str(path), f"group_size:{block},{options or 'zstd'}")
        for row in rows:
            writer.write(example(row))
        writer.close()
    elif kind == "tfrecord":
        path.write_bytes(b"".join(tfrecord(example(row)) for row in rows))
    elif kind == "tar":
        with path.open("wb") as file, webdataset.TarWriter(file, mtime=0.5) as out:
            for row in rows:
                out.write({"__key__": f"{row['id']:06}", **row})
    elif kind == "csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            out = csv.DictWriter(file, rows[0])
            out.writeheader()
            out.writerows(rows)
    if pack := {".gz": gzip.compress, ".zlib": zlib.compress}.get(path.suffix):
        path.write_bytes(pack(path.read_bytes()))
    return path


def save_tfds(folder, kind, **splits):
    """A prepared data set of `id`s, with these lengths of shards in each split."""
    first = 0
    for split, lengths in splits.items():
        for at, length in enumerate(lengths):
            rows = [{"id": n} for n in range(first, first + length)]
            save(folder / f"d-{split}.{kind}-{at:05}-of-{len(lengths):05}", rows)
            first += length

    def describe(split, first):
        size = sum(len(example({"id": first + n})) for n in range(sum(splits[split])))
        return {"name": split, "shardLengths": list(map(str, splits[split])), "numBytes": str(size)}

    starts = np.cumsum([0] + [sum(lengths) for lengths in splits.values()]).tolist()
    info = {"name": "d", "fileFormat": kind, "splits": list(map(describe, splits, starts))}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    features = {"featuresDict": {"features": {"id": {"classLabel": {}}}}}
    (folder / "features.json").write_text(json.dumps(features))
    return folder
