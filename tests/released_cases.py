"""The pipelines whose states, and the data sets and dictionary that, a release has stored.

tests/released holds their data and what commit b07ae12 saved. Nothing there is ever made again.
"""

import hashlib
import json
from dataclasses import dataclass

import numpy as np

from helpers import BERT, GPT2, ROOT, T5

RELEASED = ROOT / "tests" / "released"
VIT = "google/vit-base-patch16-224"
BEFORE, AFTER = 5, 30


@dataclass
class Case:
    """A recipe as it was run, whose paths start at tests/released.

    If a default has changed since, `respelt` is the recipe that gives the same batches today.
    """

    recipe: str
    respelt: str | None = None
    ranks: int = 1


def endless(source, steps="keep('id')"):
    return f"{source} | shuffle | repeat | {steps} | batch(3)"


def respelt(recipe, old, new, **options):
    assert old in recipe
    return Case(recipe, recipe.replace(old, new), **options)


LINES, PACKED = "read('data/lines')", "read('data/packed')"
CAUSAL, POSITIONS = f"causal_lm('{GPT2}', 16)", f"causal_lm('{GPT2}', 16, isolate='positions')"
PIXELS = "decode | inception_crop(4) | flip_lr | keep('image', 'label')"
WORDS = "keep('words', 'boxes', 'page')"

CASES = {
    "jsonl": Case(endless(LINES)),
    "jsonl on two ranks": Case(endless(LINES), ranks=2),
    "jsonl, finite": Case(f"{LINES} | shuffle | repeat(2) | batch(3, 'pad')", ranks=2),
    "jsonl, counted": Case(f"{LINES} | skip(3) | shuffle | repeat | batch(3) | take(20)"),
    "gzip and zstd": Case(endless(PACKED)),
    "json array": Case(endless("read('data/array.json')")),
    "text": Case(endless("read('data/plain.txt')", "keep('text')")),
    "text in blocks": Case(endless("read('data/plain.txt', document='block')", "keep('text')")),
    "csv": Case(endless("read('data/table.csv')")),
    "tsv": Case(endless("read('data/table.tsv')")),
    "parquet": Case(endless("read('data/table.parquet')")),
    "arrow": Case(endless("read('data/table.arrow')")),
    "save_to_disk": Case(endless("read('data/saved', split='train')")),
    "tfrecord": Case(endless("read('data/examples.tfrecord')")),
    "array_record": Case(endless("read('data/examples.array_record')")),
    "tfds": Case(endless("read('data/tfds', split='train[:90%]')")),
    "webdataset": Case(endless("read('data/samples.tar.gz')", "keep('__key__', 'txt')")),
    "npy": Case(endless("read('data/rows.npy')", "keep('array')")),
    "class folders": Case(endless("read('data/classes')", PIXELS)),
    "image metadata": Case(endless("read('data/listed')", "keep('text', 'file_name')")),
    "coco": Case(
        endless("read('data/coco/captions.json', images_path='data/listed')", "drop('x')")
    ),
    "textract": Case(endless("read('data/pages/textract')", WORDS)),
    "sagemaker": Case(
        endless(
            "read('data/pages/manifest.jsonl', textract_path='data/pages/textract', "
            "images_path='data/pages/images')",
            f"layoutlm('{BERT}', 8, family='v2')",
        )
    ),
    "hocr": Case(endless("read('data/hocr')", WORDS)),
    "alto": Case(endless("read('data/alto')", WORDS)),
    "tesseract": Case(endless("read('data/tesseract')", WORDS)),
    "one split": Case(endless("read('data/splits', split='train')")),
    "cache": Case(endless(f"{LINES} | where('id', '>', 4) | cache")),
    "holdout": Case(endless(f"{LINES} | holdout('train', 0.3)")),
    "written ids": Case(endless("read('written/npy')", f"masked_lm('{BERT}', 16)")),
    "written parquet": Case(endless("read('written/parquet')")),
    "bert": Case(endless(LINES, f"bert('{BERT}', 16)")),
    "span_corruption": Case(endless(LINES, f"span_corruption('{T5}', 32)")),
    "word_lm": Case(endless(LINES, "word_lm('words.dict', 8)")),
    "mix": Case(endless(f"mix({LINES}, {PACKED}, read('data/table.csv'), weights=[3, 2, 1])")),
    "mix on two ranks": Case(endless(f"mix({LINES}, {PACKED})"), ranks=2),
    "unisolated": Case(endless(LINES, f"causal_lm('{GPT2}', 16, isolate=False)")),
    "causal_lm": respelt(endless(LINES, CAUSAL), CAUSAL, POSITIONS),
    "mix of causal_lm": respelt(
        f"mix({LINES} | {CAUSAL}, {PACKED} | {CAUSAL}) | shuffle | repeat | batch(3)",
        CAUSAL,
        POSITIONS,
    ),
    "cached mix of causal_lm": respelt(
        f"mix({LINES} | {CAUSAL}) | cache | shuffle | repeat | batch(3)", CAUSAL, POSITIONS
    ),
    "image_text": respelt(
        endless("read('data/classes')", f"image_text('{VIT}')"), "224')", "224', exif=False)"
    ),
    "splits together": respelt(endless("read('data/splits')"), "splits'", "splits', split='all'"),
    "source code": respelt(
        endless("read('data/code')", "keep('text')"), "code'", "code', document='line'"
    ),
    "holdout of captions": respelt(
        endless("read('data/listed') | holdout('train', 0.3)", "keep('text')"),
        "0.3",
        "0.3, key='text'",
    ),
    "shuffle and skip": respelt(
        f"{LINES} | shuffle | skip(20) | repeat | batch(3)", "shuffle", "shuffle(resample=True)"
    ),
}

WRITTEN = {
    "parquet": (LINES, "parquet"),
    "jsonl": (LINES, "jsonl"),
    "jsonl.gz": (LINES, "jsonl.gz"),
    "jsonl.zst": (LINES, "jsonl.zst"),
    "npy": (f"{LINES} | encode('{BERT}') | keep('input_ids')", "npy"),
    "mix": (f"mix({LINES}, {PACKED})", "jsonl"),
}


def digest(value):
    def plain(item):
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else item.hex()

    return hashlib.sha256(json.dumps(value, default=plain, sort_keys=True).encode()).hexdigest()[
        :16
    ]
