import functools
import gzip
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import zstandard

import feedmill as fm

ROOT = Path(__file__).resolve().parent.parent
CORPUS = str(ROOT / "examples" / "corpus" / "*.jsonl")

BERT = "google-bert/bert-base-uncased"
ALBERT = "albert/albert-base-v2"
ROBERTA = "FacebookAI/roberta-base"
MODERNBERT = "answerdotai/ModernBERT-base"
GPT2 = "openai-community/gpt2"
T5 = "google-t5/t5-small"


@functools.cache
def hub_file(model, name):
    """The path of a model's file, from the cache if it is there."""
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(model, name)
    return Path(cached if isinstance(cached, str) else hub.hf_hub_download(model, name))


def write(path, content):
    """Writes text or bytes, compressed as the name says."""
    data = content.encode() if isinstance(content, str) else content
    pack = {".gz": lambda d: gzip.compress(d, mtime=0), ".zst": zstandard.compress}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pack.get(path.suffix, bytes)(data))
    return path


def write_jsonl(path, records):
    return write(path, "".join(json.dumps(record) + "\n" for record in records))


def texts(*items):
    return fm.from_records([{"text": text} for text in items])


def column(batches, name="id"):
    """One field of all records, or of all rows of all batches."""
    return [item for batch in batches for item in np.atleast_1d(batch[name]).tolist()]


def stacked(batches):
    batches = list(batches)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def unmasked(batch):
    return np.where(batch["labels"] == -100, batch["input_ids"], batch["labels"])


def digest(batches):
    total = hashlib.sha256()
    for batch in batches:
        for name in sorted(batch):
            total.update(name.encode() + json.dumps(batch[name].tolist()).encode())
    return total.hexdigest()[:16]


def at_the_start(state):
    """A state of version 1 before its first batch, from which a run has that version's order."""
    start = {"batches": 0, "ended": False, "position": {"jobs": [], "next_epoch": 0}}
    return state | {"end": None, "cursors": [start | {"lane": c["lane"]} for c in state["cursors"]]}


def python(code, *args, **options):
    """Runs code in a new process, which can import these helpers."""
    command = [sys.executable, "-c", code, *map(str, args)]
    options = {"cwd": ROOT / "tests", "timeout": 120, "check": True, **options}
    return subprocess.run(command, capture_output=True, text=True, **options)
