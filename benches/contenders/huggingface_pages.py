"""LayoutLMv2's Hugging Face processor, with msgspec, Pillow and NumPy around it.

Each file is parsed once, each page tokenized once and each image decoded once. The processor's
tokenizer is called below its Python wrapper, which aligns boxes token by token, and Pillow resizes
before the processor, which would copy the full page to NumPy and back.
"""

import gc
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image, ImageOps
from transformers import LayoutLMv2ImageProcessorPil, LayoutLMv2Processor, LayoutLMv2Tokenizer

from benches.harness.job import Job
from benches.workloads import pages as work
from benches.workloads.pages import BATCH_SIZE, LENGTH, SIDE
from benches.workloads.text import NO_LOSS, SEED, Batch

BUDGET = LENGTH - 2
DOCUMENTS_AT_ONCE = 64
PAGE_NUMBER = re.compile(r"(.+?)(?:-\d{4})?-(\d+)")


class Box(msgspec.Struct, rename="pascal", gc=False):
    left: float
    top: float
    width: float
    height: float


class Geometry(msgspec.Struct, rename="pascal", gc=False):
    bounding_box: Box


class Relationship(msgspec.Struct, rename="pascal", gc=False):
    ids: list[str]


class Block(msgspec.Struct, rename="pascal", gc=False):
    block_type: str
    id: str
    text: str | None = None
    geometry: Geometry | None = None
    relationships: list[Relationship] | None = None


class Response(msgspec.Struct, rename="pascal", gc=False):
    blocks: list[Block]


# With a schema the parser builds nothing for the polygons, and takes under half of orjson's time.
RESPONSES: Any = msgspec.json.Decoder(Response | list[Response])


@dataclass(slots=True)
class Row:
    document: int
    ids: Any
    boxes: Any
    lines: Any
    line_boxes: Any
    image: Any


def prepare(job: Job) -> Iterator[Batch]:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tokenizer = LayoutLMv2Tokenizer.from_pretrained(work.MODEL)
    images = LayoutLMv2ImageProcessorPil(apply_ocr=False, do_resize=False)
    # Parsing makes millions of objects, in no cycle, and the collector would walk them all.
    gc.disable()
    return Pipeline(job, LayoutLMv2Processor(images, tokenizer)).batches()


class Pipeline:
    def __init__(self, job: Job, processor: LayoutLMv2Processor) -> None:
        self.manifest, self.textract, self.images = [*job.files, None][:3]
        self.processor, self.shares = processor, work.TASKS[job.task]
        self.tokenizer = processor.tokenizer.backend_tokenizer
        self.rng = np.random.default_rng(SEED)

    def batches(self) -> Iterator[Batch]:
        lines = Path(self.manifest).read_bytes().splitlines()
        references = [msgspec.json.decode(line)["textract-ref"] for line in lines]
        order = iter(self.rng.permutation(len(references)).tolist())
        self.files = index_images(Path(self.images)) if self.images else {}
        rows: list[Row] = []
        while documents := list(islice(order, DOCUMENTS_AT_ONCE)):
            rows += [row for at in documents for row in self.rows(at, references[at])]
            self.rng.shuffle(rows)
            pool = list(rows)
            while len(rows) >= BATCH_SIZE:
                yield self.collate([rows.pop() for _ in range(BATCH_SIZE)], pool)
        if rows:
            yield self.collate(rows, pool)

    def rows(self, document: int, reference: str) -> Iterator[Row]:
        pages = list(read_pages(Path(self.textract, reference)))
        encoded = self.tokenizer.encode_batch(
            [words for _, words, _, _ in pages], is_pretokenized=True, add_special_tokens=False
        )
        for (number, words, boxes, counts), encoding in zip(pages, encoded, strict=True):
            ids, word_of = np.array(encoding.ids), np.array(encoding.word_ids)
            starts = np.searchsorted(word_of, np.arange(len(words) + 1))
            lines = line_boxes = image = None
            if self.images:
                firsts = np.cumsum(counts) - counts
                lines = np.repeat(np.arange(len(counts)), counts)[word_of]
                corners = np.minimum.reduceat(boxes, firsts), np.maximum.reduceat(boxes, firsts)
                line_boxes = np.hstack([corners[0][:, :2], corners[1][:, 2:]])
                image = self.image(reference.removesuffix("/consolidated.json"), number)
            boxes = boxes[word_of]
            for part in split(starts):
                own = None if lines is None else lines[part]
                yield Row(document, ids[part], boxes[part], own, line_boxes, image)

    def image(self, title: str, page: int) -> Any:
        image = Image.open(self.files[title.rpartition(".")[0], page])
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "RGBA" and image.getchannel("A").getextrema()[0] < 255:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        if image.mode != "RGB":
            image = image.convert("RGB")
        if image.size != (SIDE, SIDE):
            image = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        return np.ascontiguousarray(self.processor.image_processor(image)["pixel_values"][0])

    def collate(self, rows: list[Row], pool: list[Row]) -> Batch:
        ids = np.zeros((len(rows), LENGTH), np.int64)
        bbox = np.zeros((len(rows), LENGTH, 4), np.int64)
        ids[:, 0] = work.START
        for at, row in enumerate(rows):
            end = len(row.ids) + 1
            ids[at, 1:end], ids[at, end] = row.ids, work.END
            bbox[at, 1:end], bbox[at, end] = row.boxes, 1000
        attention = (ids != work.PAD).astype(np.int64)
        draws = self.rng.random(ids.shape, np.float32)
        masked = (draws < self.shares.masked) & (ids > work.MASK)
        labels = np.where(masked, ids, NO_LOSS)
        replaced = masked & (draws >= 0.9 * self.shares.masked)
        ids[masked & (draws < 0.8 * self.shares.masked)] = work.MASK
        ids[replaced] = self.rng.integers(999, 30522, replaced.sum())
        batch = {"input_ids": ids, "bbox": bbox, "attention_mask": attention, "labels": labels}
        return batch | self.show(rows, pool, bbox, masked) if self.images else batch

    def show(self, rows: list[Row], pool: list[Row], bbox: Any, masked: Any) -> Batch:
        images = np.empty((len(rows), 3, SIDE, SIDE), np.uint8)
        draws = self.rng.random(len(rows))
        mismatched = draws < self.shares.mismatched
        aligned = np.full(masked.shape, NO_LOSS)
        for at, (row, image) in enumerate(zip(rows, images, strict=True)):
            donor = row
            while mismatched[at] and donor.document == row.document:
                donor = pool[self.rng.integers(len(pool))]
            covered = self.rng.random(len(row.line_boxes)) < self.shares.covered
            covered[: row.lines[0]] = covered[row.lines[-1] + 1 :] = False
            aligned[at, 1 : len(row.ids) + 1] = covered[row.lines] | mismatched[at]
            if draws[at] < self.shares.mismatched * work.DROPPED:
                image[:] = 0
                continue
            image[:] = donor.image
            hidden = np.vstack([row.line_boxes[covered], bbox[at, masked[at]]])
            rects = np.rint(hidden * (SIDE / 1000)).astype(np.int64)
            rects[:, 2:] = np.maximum(rects[:, 2:], rects[:, :2] + 1)
            for x0, y0, x1, y1 in rects.tolist():
                image[:, y0:y1, x0:x1] = 0
        if not self.shares.mismatched:
            return {"image": images}
        aligned[masked] = NO_LOSS
        labels = {"image_mask_label": mismatched.astype(np.int64), "imline_mask_label": aligned}
        return {"image": images} | labels


def read_pages(path: Path) -> Iterator[tuple[int, list[str], Any, list[int]]]:
    """Each page with words: its number, its words, their boxes, and how many each line has."""
    responses = RESPONSES.decode(path.read_bytes())
    words: dict[str, Any] = {}
    pages: list[list[list[str]]] = []
    for response in responses if isinstance(responses, list) else [responses]:
        for block in response.blocks:
            kind = block.block_type
            if kind == "WORD":
                words[block.id] = block
            elif kind == "LINE":
                pages[-1].append(block.relationships[0].ids)
            elif kind == "PAGE":
                pages.append([])
    for number, lines in enumerate(pages, 1):
        if blocks := [words[child] for line in lines for child in line]:
            sides = [block.geometry.bounding_box for block in blocks]
            flat = [n for s in sides for n in (s.left, s.top, s.width, s.height)]
            boxes = np.array(flat, np.float64).reshape(-1, 4)
            boxes[:, 2:] += boxes[:, :2]
            boxes = (boxes * 1000).astype(np.int64).clip(0, 1000)
            yield number, [block.text for block in blocks], boxes, list(map(len, lines))


def split(starts: Any) -> Iterator[slice]:
    """The tokens of each row, given where each word starts and where the last one ends."""
    start = 0
    while start < starts[-1]:
        end = starts[np.searchsorted(starts, start + BUDGET, "right") - 1]
        if 2 * (end - start) < BUDGET:
            start = starts[np.searchsorted(starts, end - BUDGET)]
        yield slice(start, end)
        start = end


def index_images(folder: Path) -> dict[tuple[str, int], Path]:
    """Each image, by its document's path without the extension, and its page."""
    files = {}
    for path in folder.rglob("*.*"):
        stem = str(path.relative_to(folder).with_suffix(""))
        paged = PAGE_NUMBER.fullmatch(stem)
        files[(paged[1], int(paged[2])) if paged else (stem, 1)] = path
    return files
