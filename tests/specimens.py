"""A small file of each format, for the damage tests to spoil and for the fuzzers to start from."""

import bz2
import gzip
import io
import json
import lzma
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import sentencepiece
import zstandard

from formats import save
from page_files import grid, response

ROWS = [{"id": n, "text": f"Téxt {n} " * (1 + n % 7)} for n in range(24)]

PACKERS = {
    "gz": lambda content: gzip.compress(content, mtime=0),
    "zlib": zlib.compress,
    "zst": zstandard.ZstdCompressor(write_checksum=True).compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
}

HOCR = """<!DOCTYPE html><html><head><meta name=ocr-system></head><body><!-- a page -->
<div class='ocr_page' title='image "a.png"; bbox 0 0 200 100; ppageno 0'>
<span class='ocr_line' title='bbox 0 0 90 10'><br>
<span class='ocrx_word' title='bbox 2 1 40 10; x_wconf 9'><em>R&amp;D</em></span></span>
<span class='ocr_caption' title='bbox 0 20 100 30'>caf&#233; bar</span></div></body></html>"""

ALTO = """<?xml version="1.0"?><alto><fileName>a.png</fileName>
<Page WIDTH='200' HEIGHT='100' PHYSICAL_IMG_NR='0'><TextLine>
<String CONTENT='R&amp;' HPOS='2' VPOS='1' WIDTH='38.0' HEIGHT='9'/><HYP CONTENT='D'/></TextLine>
<TextLine><String CONTENT='caf&#233;' HPOS='0' VPOS='20' WIDTH='100' HEIGHT='10'/></TextLine>
</Page></alto>"""

TESSERACT = """level page_num block_num par_num line_num word_num left top width height conf text
1 1 0 0 0 0 0 0 200 100 -1\x20
5 1 1 1 1 1 2 1 38 9 90 R&D
5 1 2 1 1 1 0 20 100 10 90 café
""".replace(" ", "\t")

PAGES = {
    "textract.json": json.dumps(response([grid(["café", 'a"]', "b"], 2), [], grid(["c"])])),
    "page.hocr": HOCR,
    "alto.xml": ALTO,
    "tesseract.tsv": TESSERACT,
}


def article(number, title, text):
    """An article as WikiExtractor writes it."""
    tag = f'<doc id="{number}" url="https://example.org/wiki?curid={number}" title="{title}">'
    return f"{tag}\n{title}\n\n{text}\n\n</doc>\n"


def records(kind, rows=ROWS, options=""):
    """The bytes of `rows` in a format, named by its extension, such as `tar.gz`."""
    kind, _, packer = kind.partition(".")
    if packer:
        return PACKERS[packer](records(kind, rows, options))
    if kind == "jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    if kind == "txt":
        return "".join(row["text"] + "\n" for row in rows).encode()
    if kind == "wiki":
        return "".join(article(row["id"], "Title", row["text"]) for row in rows).encode()
    if kind == "stories":
        return "".join(row["text"] + "\n<|endoftext|>\n" for row in rows).encode()
    if kind == "fortran":
        return array(np.array([[row["id"], 7] for row in rows], ">f2", order="F"))
    if kind == "npy":
        return array(np.array([[row["id"], 7] for row in rows], np.uint16))
    with tempfile.TemporaryDirectory() as folder:
        return save(Path(folder, f"a.{kind}"), rows, options=options).read_bytes()


def parquet(table=None, **options):
    file, table = io.BytesIO(), pa.Table.from_pylist(ROWS) if table is None else table
    pq.write_table(table, file, row_group_size=8, **options)
    return file.getvalue()


def nested_table():
    """A column of each way in which Arrow lays values out."""
    return pa.table(
        {
            "ids": pa.array([[1, 2], [], None], pa.list_(pa.uint16())),
            "box": pa.array([[0.5, 1], [2, 3], [4, 5]], pa.list_(pa.float32(), 2)),
            "lang": pa.array(["en", None, "en"]).dictionary_encode(),
            "hash": pa.array([b"abcd", None, b"efgh"], pa.binary(4)),
            "image": pa.array([{"bytes": b"\xff", "ok": True}] * 3),
            "tags": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        }
    )


def array(items):
    np.save(file := io.BytesIO(), items)
    return file.getvalue()


def sentencepiece_model(kind, **options):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(row["text"] for row in ROWS),
        model_writer=(file := io.BytesIO()),
        model_type=kind,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **{"vocab_size": 30, "normalization_rule_name": "identity", **options},
    )
    return file.getvalue()
