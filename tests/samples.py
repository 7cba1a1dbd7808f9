"""The manual's code samples, and the files that they read."""

import json
import re
import shutil
import tarfile
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from helpers import ROOT, write, write_jsonl
from tfds_files import write_tfds

EXAMPLES = ROOT / "examples"
FENCED = re.compile(r"(^<!-- needs .*-->\n+)?^```(\w*).*\n((?s:.*?))^```$", re.MULTILINE)


@dataclass
class Sample:
    line: int
    language: str
    code: str
    runs: bool


def samples(text):
    for found in FENCED.finditer(text):
        needs, language, code = found.groups()
        line = text.count("\n", 0, found.start(3)) + 1
        yield Sample(line, language, code, runs=not needs)


def write_files(folder):
    shutil.copytree(EXAMPLES, folder / "examples")
    _write_text(folder)
    _write_tables(folder)
    _write_photos(folder)
    _write_pages(folder)


def _records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def _write_text(folder):
    for part in range(2):
        texts = _records(EXAMPLES / "corpus" / f"part-{part}.jsonl")
        records = [record | {"score": n % 6} for n, record in enumerate(texts * 4)]
        write_jsonl(folder / f"wiki/{part:02}.jsonl.gz", records)
        write_jsonl(folder / f"web/{part:02}.jsonl.zst", records)
    (folder / "code").mkdir()
    pq.write_table(pa.table({"content": [r["text"] for r in records]}), folder / "code/0.parquet")
    task = 'bert("google-bert/bert-base-uncased")'
    write(folder / "train.mill", f'read("wiki/*.jsonl.gz") | shuffle | {task} | batch(2)')
    write(folder / "stories.txt", "A mill.\n<|endoftext|>\nA wheel.\n")
    write(folder / "sentences.txt", "A mill.\nIt grinds.\n\nA wheel.\n")
    chats = _records(EXAMPLES / "chats/conversations.jsonl")
    write_jsonl(folder / "chats/00.jsonl", chats)


def _write_tables(folder):
    write(folder / "export.csv", "id,text\n1,Café\n".encode("cp1252"))
    write(folder / "releases.csv", "version,downloads\n3.9,5\n3.10,7\n")
    write(folder / "captions.tsv", 'A 12" disc\tdisc.jpg\n')


def _write_photos(folder):
    photos = shutil.copytree(EXAMPLES / "photos", folder / "photos")
    rows = _records(photos / "metadata.jsonl")
    for split in ("train", "val"):
        for n, row in enumerate(rows):
            name = row["file_name"]
            write(folder / f"imagenet/{split}/n{n % 2}/{name}", (photos / name).read_bytes())
    (folder / "shards").mkdir()
    with tarfile.open(folder / "shards/000.tar", "w") as tar:
        for n, row in enumerate(rows):
            tar.add(photos / row["file_name"], f"{n}.jpg")
            tar.add(write(folder / "caption.txt", row["text"]), f"{n}.txt")

    shard = [
        {"image": (photos / row["file_name"]).read_bytes(), "captions/text": [row["text"] * 2] * 2}
        for row in rows
    ]
    text = {"featuresDict": {"features": {"text": {"text": {}}}}}
    features = {
        "image": {"image": {"dtype": "uint8", "shape": {"dimensions": ["-1", "-1", "3"]}}},
        "captions": {"sequence": {"feature": text, "length": "-1"}},
    }
    coco = folder / "tensorflow_datasets/coco_captions/2014/1.1.0"
    write_tfds(coco, {"train": [shard], "restval": [shard]}, features)


def _write_pages(folder):
    for name in ("scans", "textract", "thumbnails"):
        shutil.copytree(EXAMPLES / "pages", folder / name)
    place = "s3://bucket/data/textracted"
    lines = [{"textract-ref": f"{place}/{name}.json"} for name in ("invoice", "notice")]
    write_jsonl(folder / "train.manifest", lines)
