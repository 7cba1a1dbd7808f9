"""A corpus of source code: the Python and C++ files of the pinned torch."""

from importlib.metadata import distribution
from pathlib import Path

import orjson

SHARDS = 8
HEADERS = ("torch/include/c10/", "torch/include/torch/")
"""Most of the others are generated, and differ in little but a name."""


def write(folder: Path) -> list[Path]:
    """Writes a line for each file, but for the empty ones and copies, and returns the shards."""
    files = sorted(distribution("torch").files or [])
    kept = (f for f in files if f.suffix == ".py" or f.as_posix().startswith(HEADERS))
    texts = dict.fromkeys(filter(None, (file.read_text("utf-8") for file in kept)))
    lines = [orjson.dumps({"text": text}) + b"\n" for text in texts]
    folder.mkdir(parents=True, exist_ok=True)
    shards = [folder / f"{number:05}.jsonl" for number in range(SHARDS)]
    for number, shard in enumerate(shards):
        shard.write_bytes(b"".join(lines[number::SHARDS]))
    return shards
