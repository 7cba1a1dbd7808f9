"""The order and the draws are part of the state's format, so a saved run must go on as recorded.

If this fails, the change breaks every user's checkpoint. Give the state a new version, and keep
the old behaviour for the old one.
"""

import gzip
import itertools
import json

import pytest

import feedmill as fm
from formats import save
from helpers import BERT, GPT2, ROOT, T5, at_the_start, digest, write

WORDS = ROOT / "tests" / "vectors" / "mill.dict"
PINNED = {n: ROOT / "tests" / "vectors" / f"states-v{n}.json" for n in (1, 2)}

RECIPES = {
    "order": ("*.jsonl", "shuffle(500) | keep('id')"),
    "streams": ("*.gz", "shuffle(500) | keep('id')"),
    "holdout": ("*.jsonl", "holdout('validation', 0.3) | keep('id')"),
    "bert": ("*.jsonl", f"shuffle | bert('{BERT}', 32)"),
    "albert": ("*.gz", f"shuffle | albert('{BERT}', 32, whole_word=True)"),
    "causal_lm": ("*.jsonl", f"shuffle | causal_lm('{GPT2}', 64, 'best_fit', isolate='positions')"),
    "spans": ("*.jsonl", f"shuffle | span_corruption('{T5}', 64)"),
    "word_lm": ("*.jsonl", f"shuffle | word_lm({str(WORDS)!r}, 8)"),
    "mix": ("*.jsonl", "shuffle(500) | keep('id')"),
    "mix of documents": ("*.jsonl", f"shuffle | causal_lm('{GPT2}', 64, isolate='positions')"),
    "tfrecord": ("*.tfrecord", "shuffle(500) | keep('id')"),
    "csv": ("*.csv", "shuffle(500) | keep('id')"),
    "parquet": (ROOT / "tests" / "vectors" / "ids.parquet", "shuffle(100)"),
    "images": (
        ROOT / "examples" / "photos",
        "shuffle | decode | inception_crop(4) | flip_lr | random_crop(2) | keep('image', 'label')",
    ),
    "layoutlm": (ROOT / "examples" / "pages", f"shuffle | layoutlm('{BERT}', 8, family='v1')"),
}


def pipeline(name, folder):
    files, steps = RECIPES[name]
    source = fm.read(folder / files)
    if name.startswith("mix"):
        source = fm.mix(source, fm.read(folder / "0.jsonl.gz"), weights=[5, 2])
    return source.then(steps).repeat().batch(32)


def make_data(folder):
    """Three shards in forms whose size no library version changes, such as gzip's stored one."""
    for shard in range(3):
        texts = {
            n: f"Mill {n} grinds. " * (1 + n % 7) + "Dr. Oat waits!" for n in range(shard, 9000, 3)
        }
        lines = "".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in texts.items())
        path = write(folder / f"{shard}.jsonl", lines)
        members = [gzip.compress(line, 0, mtime=0) for line in path.read_bytes().splitlines(True)]
        (folder / f"{shard}.jsonl.gz").write_bytes(b"".join(members))
        for kind in ["tfrecord", "csv"]:
            save(folder / f"{shard}.{kind}", [{"id": n, "text": text} for n, text in texts.items()])


def record(name, folder, state=None):
    loader = pipeline(name, folder).load(seed=7, lanes=2)
    if state:
        loader.load_state_dict(state)
    start, state = digest(itertools.islice(loader, 25)), loader.state_dict()
    return {"start": start, "state": state, "rest": digest(itertools.islice(loader, 200))}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    make_data(path := tmp_path_factory.mktemp("pinned"))
    return path


@pytest.mark.parametrize("version", PINNED)
@pytest.mark.parametrize("name", RECIPES)
def test_a_stored_state_goes_on_as_recorded(folder, name, version):
    pinned = json.loads(PINNED[version].read_text())[name]
    start = at_the_start(pinned["state"]) if version == 1 else None
    assert record(name, folder, start)["start"] == pinned["start"]
    loader = pipeline(name, folder).load(seed=7)
    loader.load_state_dict(pinned["state"])
    assert digest(itertools.islice(loader, 200)) == pinned["rest"]
