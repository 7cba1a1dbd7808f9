"""Writes small TFDS folders of whole numbers, texts and bytes, without TensorFlow."""

import json
import struct

from helpers import write


def _checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def _varint(n):
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + _varint(n >> 7)


def _field(number, data):
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _example(record):
    def feature(value):
        if isinstance(value, int):
            return _field(3, _field(1, _varint(value)))
        items = value if isinstance(value, list) else [value]
        items = [item.encode() if isinstance(item, str) else item for item in items]
        return _field(1, b"".join(_field(1, item) for item in items))

    entries = (_field(1, name.encode()) + _field(2, feature(v)) for name, v in record.items())
    return _field(1, b"".join(_field(1, entry) for entry in entries))


def _framed(data):
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def write_tfds(folder, splits, features=None):
    """`folder` is `.../name/version`, and each split is a list of shards of records."""
    name, listed = folder.parent.name, []
    for split, shards in splits.items():
        for at, records in enumerate(shards):
            content = b"".join(_framed(_example(record)) for record in records)
            write(folder / f"{name}-{split}.tfrecord-{at:05}-of-{len(shards):05}", content)
        listed.append({"name": split, "shardLengths": [str(len(shard)) for shard in shards]})
    info = {"name": name, "version": folder.name, "fileFormat": "tfrecord", "splits": listed}
    write(folder / "dataset_info.json", json.dumps(info))
    number = {"tensor": {"dtype": "int64", "encoding": "none", "shape": {}}}
    first = next(iter(splits.values()))[0][0]
    plain = {k: number if isinstance(v, int) else {"text": {}} for k, v in first.items()}
    write(folder / "features.json", json.dumps({"featuresDict": {"features": features or plain}}))
