"""Rewrites a corpus of JSON lines at other sizes and in other compressions."""

import gzip
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson
import zstandard

SUFFIXES = {"plain": ".jsonl", "zstd": ".jsonl.zst", "gzip": ".jsonl.gz"}
SHARD_BYTES = 100_000_000


def size(files: list[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def texts(files: Iterable[str | Path]) -> Iterator[str]:
    """The documents of plain shards."""
    for file in files:
        with Path(file).open("rb") as lines:
            yield from (orjson.loads(line)["text"] for line in lines)


def sample(file: Path, to: Path, size: int) -> Path:
    """Writes about `size` bytes of a plain shard's lines, taken evenly from all of it."""
    lines = file.read_bytes().splitlines(keepends=True)
    to.write_bytes(b"".join(lines[:: max(file.stat().st_size // size, 1)]))
    return to


def form(file: Path) -> str:
    return {".zst": "zstd", ".gz": "gzip"}.get(file.suffix, "plain")


def unpack(files: list[Path], folder: Path) -> list[Path]:
    return convert(files, folder, "plain")


def convert(files: list[Path], folder: Path, to: str) -> list[Path]:
    """The same shards in the form `to`."""
    shards = _shard_names(folder, len(files), to)
    for file, shard in zip(files, shards, strict=True):
        with _open(file, "rb") as source, _open(shard, "wb") as target:
            shutil.copyfileobj(source, target)
    return shards


def tables(plain: list[Path], folder: Path) -> list[Path]:
    """The same documents as Parquet, with `pyarrow`'s Snappy and FineWeb's rows to a group."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder.mkdir(parents=True, exist_ok=True)
    shards = [folder / f"{file.stem}.parquet" for file in plain]
    for file, shard in zip(plain, shards, strict=True):
        pq.write_table(pa.table({"text": list(texts([file]))}), shard, row_group_size=1000)
    return shards


def enlarge(plain: list[Path], folder: Path, to: str, times: int) -> list[Path]:
    """The lines over and over, `times` the size, in shards of up to `SHARD_BYTES` of text."""
    full, rest = divmod(size(plain) * times, SHARD_BYTES)
    limits = [SHARD_BYTES] * full + [rest] * (rest > 0)
    shards = _shard_names(folder, len(limits), to)
    for number, (shard, room) in enumerate(zip(shards, limits, strict=True)):
        if 0 < number < full:
            shutil.copyfile(shards[0], shard)
            continue
        with _open(shard, "wb") as target:
            for line in _endless_lines(plain):
                room -= len(line)
                if room < 0:
                    break
                target.write(line)
    return shards


def _endless_lines(plain: list[Path]) -> Iterator[bytes]:
    while True:
        for file in plain:
            with file.open("rb") as lines:
                yield from (line.removesuffix(b"\n") + b"\n" for line in lines)


def _shard_names(folder: Path, count: int, to: str) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    return [folder / f"{number:05}{SUFFIXES[to]}" for number in range(count)]


def _open(file: Path, mode: str) -> Any:
    """Opens a shard, compressed as its name says, at the level of that format's own tool."""
    if form(file) == "zstd":
        return zstandard.open(file, mode)
    return gzip.open(file, mode, compresslevel=6) if form(file) == "gzip" else file.open(mode)
