"""Made-up corpora in which each word says which record it is from, and ranks that read them."""

import itertools
import json
import random
from collections import Counter

import numpy as np

from formats import save
from helpers import write_jsonl


def store(path, records):
    """Writes `records` in the format that the name says."""
    return (write_jsonl if ".jsonl" in path.suffixes else save)(path, records)


class Corpus:
    """Documents of words that occur once, and a dictionary-like model in which each is a token."""

    def __init__(self, folder):
        self.folder, self.words = folder, 0

    def source(self, name, documents, suffix="jsonl", files=1, longest=60, seed=0):
        """Writes a source. Returns its folder and the ids of its words."""
        rng, first = random.Random(seed), self.words
        for file in range(files):
            records = []
            for number in range(file, documents, files):
                count = rng.randint(1, longest)
                text = " ".join(f"w{n}" for n in range(self.words, self.words + count))
                records.append({"id": number, "text": text})
                self.words += count
            store(self.folder / name / f"{file:03}.{suffix}", records)
        return self.folder / name, range(first, self.words)

    @property
    def model(self):
        path = self.folder / f"{self.words}" / "vocab.txt"
        if not path.exists():
            path.parent.mkdir()
            special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
            path.write_text("\n".join([*special, *(f"w{n}" for n in range(self.words))]))
        return path


def words(batches):
    """How often each word of a `Corpus` is in `batches`."""
    ids = np.concatenate([np.zeros(0, int), *(batch["input_ids"].ravel() for batch in batches)])
    return Counter((ids[ids >= 5] - 5).tolist())


def run(pipe, world_size, steps=None, states=None, strict=True, **options):
    """Runs each rank for so many steps. Returns the batches step by step, and the ranks' states."""
    each, saved = [], []
    for rank in range(world_size):
        loader = pipe.load(rank=rank, world_size=world_size, threads=1, **options)
        if states:
            loader.load_state_dict(states, strict=strict)
        each.append(list(itertools.islice(loader, steps)))
        saved.append(json.loads(json.dumps(loader.state_dict())))
    steps = itertools.zip_longest(*each)
    return [batch for step in steps for batch in step if batch is not None], saved


def repeats(counts):
    """The part of what is counted that has come before."""
    return 1 - len(counts) / sum(counts.values())
