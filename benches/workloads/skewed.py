"""Data that is hard to share fairly: sorted, uneven, small or large. Its text is the corpus's."""

import base64
import itertools
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

from benches.harness import corpus

SOURCES = 8

# For each source: the bytes of noise beside each byte of text, and how often a document comes on
# average. They compress 1.9 to 6.4 times.
MAKEUP = [(0, 1), (0.6, 1), (0, 2.37), (0.25, 1), (0, 1.35), (0.4, 1), (0, 1.8), (0.1, 1)]


def lines(records: Iterable[dict[str, Any]]) -> bytes:
    return b"".join(orjson.dumps(record) + b"\n" for record in records)


def write(path: Path, content: bytes) -> Path:
    """Writes a file, compressed if its name says so. Like a stream's, its header has no size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zst":
        content = zstandard.ZstdCompressor(write_content_size=False).compress(content)
    path.write_bytes(content)
    return path


def linked(folder: Path, files: list[Path], copies: int) -> Path:
    """A folder with so many hard links to each of the `files`, in their order."""
    folder.mkdir()
    for number, (file, _) in enumerate(itertools.product(files, range(copies))):
        (folder / f"{number:04}{''.join(file.suffixes)}").hardlink_to(file)
    return folder


def numbered(folder: Path, suffix: str, files: int, records: int) -> Path:
    """Files of records that have an `id` each, from 0 to `records`."""
    folder.mkdir()
    for number, ids in enumerate(np.array_split(np.arange(records), files)):
        path, rows = folder / f"{number:03}{suffix}", {"id": ids, "text": ["x" * 300] * len(ids)}
        if suffix == ".parquet":
            pq.write_table(pa.table(rows), path)
        else:
            write(path, lines(pa.table(rows).to_pylist()))
    return folder


def uneven(folder: Path, plain: list[Path], shards: int, characters: int) -> Path:
    """Shards with as much text each, sorted into sources that compress differently."""
    rng, texts = random.Random(0), itertools.cycle(corpus.texts(plain))
    for shard in range(shards):
        (noise, copies), records, room = MAKEUP[shard * SOURCES // shards], [], characters / shards
        while room > 0:
            text = next(texts)
            for _ in range(int(copies + rng.random())):
                extra = base64.b64encode(rng.randbytes(int(len(text) * noise * 0.75))).decode()
                records.append({"text": text, "extra": extra})
                room -= len(text)
        write(folder / f"{shard:02}.jsonl.zst", lines(records))
    return folder


def passages(plain: list[Path], length: int) -> list[str]:
    """The corpus, cut anew."""
    text = " ".join(corpus.texts(plain))
    return [text[at : at + length] for at in range(0, len(text) - length + 1, length)]


def sorted_shards(folder: Path, plain: list[Path], shards: int, stored: int) -> Path:
    """Zstandard shards of about so many `stored` bytes, whose records name their `source`."""
    texts, files = passages(plain, 2000), []
    for source in range(SOURCES):
        records = ({"source": source, "text": text} for text in texts[source::SOURCES])
        frame = write(file := folder / f"{source}.jsonl.zst", lines(records)).read_bytes()
        file.write_bytes(frame * (stored // len(frame)))
        files.append(file)
    return linked(folder / "shards", files, shards // SOURCES)


def sorted_table(path: Path, rows: int, size: int, classes: int) -> Path:
    """One Parquet file of rows of `size` bytes that do not compress, sorted by `label`."""
    noise = np.random.default_rng(0).bytes(rows * size)
    images = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(size), rows, [None, pa.py_buffer(noise)]
    )
    table = pa.table({"label": np.arange(rows) * classes // rows, "image": images.cast("binary")})
    pq.write_table(table, path, use_dictionary=False)
    return path
