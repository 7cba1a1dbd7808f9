"""Writes the inputs that each target starts from, into a folder of its name under the one given."""

import gzip
import io
import json
import re
import struct
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image

import specimens
from formats import example, tfrecord, varint
from image_cases import noise, saved
from page_files import blocks, grid
from token_files import megatron, numbered

ROOT = Path(__file__).resolve().parent.parent
FEW = specimens.ROWS[:3]
PICTURE = Image.fromarray(noise(0, 4, 5, 4)).resize((35, 19), Image.Resampling.BICUBIC)
JSON = r'{"a": [1, -2.5e3, [true, null]], "b": {"c": "\u00e9\ud83d\ude00\n"}, "d": NaN, "e": []}'


def megatron_indexes():
    with tempfile.TemporaryDirectory() as folder:
        for sentences in [None, [[2, 3], [], [20, 7]]]:
            megatron(Path(folder, "ids"), numbered([5, 0, 27]), sentences=sentences)
            yield Path(folder, "ids.idx").read_bytes()


def field(number, body):
    return bytes([number << 3 | 2]) + varint(len(body)) + body


def recipes():
    yield from re.findall(r"^Example: `(.*)`$", (ROOT / "docs/ops.md").read_text(), re.MULTILINE)
    yield from (path.read_text() for path in ROOT.glob("examples/*.mill"))
    yield r"""where('x', 'in', [-0x10, .5, 1_0e-3, (1,), {'k': None}, r'\d', '''\u00e9\101'''])"""


def tfrecords():
    floats = field(2, field(1, struct.pack("<2f", 1, 2)))
    lists = field(2, field(1, field(1, b"steps") + field(2, field(1, floats) * 2)))
    yield specimens.records("tfrecord", FEW)
    yield tfrecord(example({"ids": [1, 300], "text": "a"}) + lists)
    yield tfrecord(b"plain") + tfrecord(b"")


def array_records():
    """Without the padding that follows the index."""
    for method in ["uncompressed", "zstd", "brotli", "snappy"]:
        file, end = specimens.records("array_record", specimens.ROWS[:10], method), 64
        while file[end + 24] == ord("r"):
            end += 40 + int.from_bytes(file[end + 8 : end + 16], "little")
        yield file[:end]


def tars():
    members = {"a.txt": b"x", "a.cls": b"3", "b" * 110 + ".json": b"[1]", "c.jpg": b""}
    for kind in [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]:
        with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=kind) as archive:
            for name, content in members.items():
                (info := tarfile.TarInfo(name)).size = len(content)
                archive.addfile(info, io.BytesIO(content))
            end = archive.offset + 512
        yield file.getvalue()[:end]


def parquets():
    table = specimens.nested_table()
    for method in ["none", "snappy", "zstd"]:
        yield specimens.parquet(table, compression=method, store_schema=False)
    for encoding in ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"]:
        encodings = {"id": "DELTA_BINARY_PACKED", "text": encoding}
        options = {"use_dictionary": False, "column_encoding": encodings, "store_schema": False}
        yield specimens.parquet(pa.Table.from_pylist(FEW), compression="none", **options)


def arrows():
    table = specimens.nested_table()
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema) as out:
        out.write_table(table)
    yield file.getvalue()
    yield from (specimens.records("feather", FEW, method) for method in ["", "lz4", "zstd"])


def models():
    yield specimens.sentencepiece_model("unigram", user_defined_symbols=["<b>"])
    yield specimens.sentencepiece_model("bpe", byte_fallback=True, vocab_size=290)
    yield specimens.sentencepiece_model("bpe", add_dummy_prefix=False)
    with tempfile.NamedTemporaryFile("w") as rules:
        print("FB01\t66 69\n54\t74\n4E2D 6587\t20", file=rules, flush=True)
        yield specimens.sentencepiece_model("unigram", normalization_rule_tsv=rules.name)


def textracts():
    yield specimens.PAGES["textract.json"]
    page = blocks([grid(["a", "b"])])
    first = {"DocumentMetadata": {"Pages": 1}, "JobStatus": "SUCCEEDED", "NextToken": "n"}
    yield json.dumps({**first, "Blocks": page[:2]}) + "\0" + json.dumps({"Blocks": page[2:]})
    page[2]["Geometry"]["Polygon"] = [{"X": 0.12345678901234567, "Y": 1e-7}] * 4
    yield json.dumps(page, indent=1)


def tiffs():
    for mode in ["1", "L", "LA", "P", "RGB", "CMYK", "I;16"]:
        yield saved(PICTURE.resize((9, 5)).convert("RGB").convert(mode), "TIFF")
    for coding in ["group4", "group3", "tiff_ccitt", "tiff_lzw", "packbits"]:
        for tags in [{}, {266: 2, 274: 6}, {292: 1, 278: 7}]:
            yield saved(PICTURE.convert("1"), "TIFF", compression=coding, tiffinfo=tags)
    page = PICTURE.resize((3, 2))
    yield saved(page, "TIFF", save_all=True, append_images=[page], big_tiff=True)


def jpegs():
    for image in [PICTURE.convert("RGB"), Image.fromarray(noise(1, 17, 18, 3))]:
        for subsampling in range(3):
            yield saved(image, "JPEG", subsampling=subsampling, optimize=True, quality=60)
            yield saved(image, "JPEG", subsampling=subsampling, restart_marker_blocks=1)
            yield saved(image, "JPEG", subsampling=subsampling, progressive=True)
        yield saved(image, "JPEG", progressive=True, restart_marker_blocks=2)
        yield saved(image.convert("L"), "JPEG", quality=100)


def pngs():
    """At level 0 the rows are stored as they are, so that a changed byte is a filter or a pixel."""
    small = PICTURE.resize((19, 5))
    for level in [0, 6]:
        for mode in ["1", "L", "LA", "P", "RGB", "RGBA"]:
            yield saved(small.convert(mode), "PNG", compress_level=level)
        palette = small.convert("RGB").quantize(4)
        yield saved(palette, "PNG", compress_level=level, transparency=1)


def seeds():
    """Each target's inputs, with the bytes that choose its options."""

    def led(*contents):
        return [b"\x80" + (c.encode() if isinstance(c, str) else c) for c in contents]

    text = "\ufeffa line\r\nand one\n \n\nlast é"
    arrays = [np.arange(6).astype(dtype).reshape(3, 2) for dtype in ["u1", "i8", "f4", "?"]]
    arrays += [np.ones((3, 2, 2), dtype, order="F") for dtype in [">f2", "u8"]]
    words = b"".join(field(1, word.encode()) for word in ["the", "mill", "é", "'s", "x" * 20])
    return {
        "recipe": recipes(),
        "state": [bytes([which, lanes, 9, 1, 1]) for which in range(5) for lanes in range(4)],
        "jsonl": led(specimens.records("jsonl", FEW), JSON, '[{"a": 1},\n {"a": 2}]'),
        "text": [
            *led(*(text.encode(f"utf-{name}") for name in ["8", "16-le", "16-be"])),
            *led(gzip.compress(text.encode()), "<s>\na\n\nb\n</s>\n\n</s>\nc"),
            b"\x81" + specimens.records("wiki", FEW),
            b"\x7e" + text.encode(),
        ],
        "csv": led('a,b\r\n1,"x""\ny"\r\n.5,NA\n', "Title\n\na;b\nTrue;007\n", "a\tb\n1\t2"),
        "tfrecord": led(*tfrecords()),
        "array_record": led(*array_records()),
        "tar": led(*tars()),
        "npy": led(*map(specimens.array, [*arrays, np.arange(3)])),
        "megatron": led(*megatron_indexes()),
        "parquet": led(*parquets()),
        "arrow": led(*arrows()),
        "dictionary": [(ROOT / "tests/vectors/mill.dict").read_bytes(), field(2, field(1, words))],
        "sentencepiece": models(),
        "tokenizer": [
            bytes([n]) + (JSON + text).encode() + bytes(range(128, 192)) for n in range(27)
        ],
        "textract": textracts(),
        "hocr": [specimens.HOCR],
        "alto": [specimens.ALTO],
        "tesseract": [specimens.TESSERACT],
        "tiff": [file + b"\x00\x01\x02\x09\x09" for file in tiffs()],
        "jpeg": [file + bytes([n, 9, 17, 5, 9]) for n, file in enumerate(jpegs())],
        "png": [file + bytes([flags, 1, 2, 3, 9]) for file in pngs() for flags in [1, 32]],
    }


if __name__ == "__main__":
    for target, inputs in seeds().items():
        (folder := Path(sys.argv[1], target)).mkdir(parents=True, exist_ok=True)
        for number, content in enumerate(inputs):
            content = content.encode() if isinstance(content, str) else content
            (folder / f"seed-{number}").write_bytes(content)
