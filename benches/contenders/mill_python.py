"""Feedmill with one Python step: a cleaner of web text, or timm's training transform."""

import io
import re
from collections.abc import Callable
from typing import Any

import feedmill as fm
from benches.harness.job import Job
from benches.workloads import images, text

Record = dict[str, Any]

RULES = [
    (re.compile(r"https?://\S+|www\.\S+"), ""),
    (re.compile(r"[\w.+-]+@[\w-]+\.[\w.-]+"), "someone@example.org"),
    (re.compile(r"\b\d{3}[-. ]\d{3}[-. ]\d{4}\b"), "000-000-0000"),
    (re.compile(r"[ \t]{2,}"), " "),
]


def clean(record: Record) -> Record:
    for pattern, by in RULES:
        record["text"] = pattern.sub(by, record["text"])
    return record


def augmenter() -> Callable[[Record], Record]:
    from PIL import Image
    from timm.data import create_transform

    transform = create_transform(
        images.SIDE, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25
    )

    def augment(record: Record) -> Record:
        photo = Image.open(io.BytesIO(record["image"])).convert("RGB")
        return {"image": transform(photo), "label": record["label"]}

    return augment


def prepare(job: Job) -> fm.Loader:
    source = fm.read(job.files).shuffle()
    if job.task == "timm":
        pipe = source.map(augmenter()).batch(images.BATCH_SIZE)
    else:
        pipe = text.TASKS["causal_lm"].on(source.map(clean)).batch(text.BATCH_SIZE)
    return pipe.load(seed=text.SEED, threads=job.threads, **job.arguments)
