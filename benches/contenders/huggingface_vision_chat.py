"""A model's own processor, on the backend that the task names, behind libjpeg-turbo.

It gets one conversation a call, which is the fastest, since nothing is padded or stacked. It packs
nothing, and takes the loss off the image tokens alone.
"""

import ctypes
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
import simplejpeg
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoProcessor

from benches.harness.job import Job
from benches.workloads.text import NO_LOSS


def prepare(job: Job) -> Iterator[dict[str, Any]]:
    torch.set_num_threads(1)
    _reuse_large_blocks()
    processor = AutoProcessor.from_pretrained(job.tokenizer)
    processor.image_processor = AutoImageProcessor.from_pretrained(job.tokenizer, backend=job.task)
    file = Path(job.files[0])

    def batch(line: bytes) -> dict[str, Any]:
        record = orjson.loads(line)
        text = processor.apply_chat_template(record["messages"])
        images = [[_decode(file.parent / name, job.task) for name in record["images"]]]
        kind = "np" if job.task == "pil" else "pt"
        made = dict(processor(images, [text], add_special_tokens=False, return_tensors=kind))
        made["labels"] = made["input_ids"] + 0
        made["labels"][made["labels"] == processor.image_token_id] = NO_LOSS
        return made

    lines = file.read_bytes().splitlines()
    batch(lines[0])
    return map(batch, lines)


def _reuse_large_blocks() -> None:
    """Keeps glibc from handing each large array back to the kernel, which would clear it anew."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def _decode(path: Path, backend: str) -> Any:
    if backend == "pil":
        return Image.open(path)
    # With its channels last in memory, which is what torch's vectorised resize wants.
    return torch.from_numpy(simplejpeg.decode_jpeg(path.read_bytes())).permute(2, 0, 1)
