"""Rows of words and boxes, each of which fits the model, with their images read on demand."""

from __future__ import annotations

import json
import os
import tempfile
import warnings
from collections import UserDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._errors import DataError
from ..._pipeline import read
from ._models import image_reader, model_name, run

StrPath = str | os.PathLike[str]

_IMAGE_FIELDS = ("image_path", "image_page", "ocr_size")
_TOKEN_FIELDS = ("input_ids", "bbox", "token_lines", "line_boxes")


@dataclass
class Page:
    document: str
    words: list[str]
    boxes: NDArray[np.int32]
    line_ids: NDArray[np.int32]
    image: dict[str, Any]
    """Where its image is, or nothing."""
    fields: dict[str, Any]
    """Those of the manifest's line, and `page-num`."""

    def pixels(self, side: int | None = None) -> NDArray[np.uint8]:
        return np.asarray(run(image_reader(side), self.image)["image"])


class Row(UserDict[str, Any]):
    """A row's fields. It is no `dict`, so that `Trainer` leaves in those that the model lacks.

    It also knows its page and its data set, where the collator finds whole lines and other images.
    """

    page: Page
    dataset: PageDataset


class Columns(UserDict[str, list[Any]]):
    """Several rows, as a list for each field."""

    rows: list[Row]


class PageDataset:
    """Rows by index, as `torch.utils.data.DataLoader` and `Trainer` read them.

    A slice or a list of indexes gives a list for each field, and a field's name gives its column.
    """

    def __init__(
        self, pages: list[Page], chunks: list[tuple[int, int, int]], line_ids: bool, length: int
    ) -> None:
        self.pages = pages
        self.max_length = length
        """The most tokens in a row, with its start and end."""
        self._chunks = chunks
        self._line_ids = line_ids
        self._fields = list(dict.fromkeys(name for page in pages for name in page.fields))
        own = ["text", "boxes"] + ["line-ids"] * line_ids
        own += ["images"] * any(page.image for page in pages)
        self.column_names = [name for name in self._fields if name not in own] + own

    @property
    def num_rows(self) -> int:
        return len(self._chunks)

    def __len__(self) -> int:
        return len(self._chunks)

    def __iter__(self) -> Iterator[Row]:
        return map(self._row, range(len(self)))

    def __getitem__(self, key: SupportsIndex | str | slice | Iterable[SupportsIndex]) -> Any:
        if isinstance(key, str):
            return [self._row(at, images=key == "images")[key] for at in range(len(self))]
        if not isinstance(key, slice | Iterable):
            return self._row(key)
        indexes: Iterable[Any] = range(len(self))[key] if isinstance(key, slice) else key
        rows = [self._row(at) for at in indexes]
        columns = Columns({name: [row[name] for row in rows] for name in self.column_names})
        columns.rows = rows
        return columns

    def __repr__(self) -> str:
        return f"PageDataset(features={self.column_names}, num_rows={len(self)})"

    def _row(self, index: SupportsIndex, images: bool = True) -> Row:
        number, start, end = self._chunks[index]
        page, row = self.pages[number], Row()
        row.page, row.dataset = page, self
        for name in self._fields:
            value = page.fields.get(name)
            by_word = isinstance(value, list) and len(value) == len(page.words)
            row[name] = page.fields[name][start:end] if by_word else value
        row.update(text=page.words[start:end], boxes=page.boxes[start:end].tolist())
        if self._line_ids:
            row["line-ids"] = page.line_ids[start:end].tolist()
        if images and page.image:
            row["images"] = page.pixels()
        return row

    def stranger(self, document: str, rng: np.random.Generator) -> Page | None:
        """A random page of another document, if there is one."""
        for _ in range(16):
            if (page := self.pages[rng.integers(len(self.pages))]).document != document:
                return page
        others = [page for page in self.pages if page.document != document]
        return others[rng.integers(len(others))] if others else None


def prepare_dataset(
    textract_path: StrPath,
    tokenizer: Any,
    manifest_file_path: StrPath | None,
    images_path: StrPath | None = None,
    images_prefix: str = "",
    textract_prefix: str = "",
    output_line_ids: bool = True,
    max_seq_len: int = 512,
    num_workers: int | None = None,
    batch_size: int = 16,
    cache_dir: StrPath | None = None,
    cache_file_prefix: str | None = None,
) -> PageDataset:
    """Reads Textract results, and splits their pages into rows.

    A row has the manifest's fields, `page-num`, `text` and `boxes`, and if asked for `line-ids`
    and `images` (RGB, height by width by 3). The words are held in memory, and the images are not.

    Args:
        textract_path: The folder of the results.
        tokenizer: A Hugging Face tokenizer, a hub name or a folder.
        manifest_file_path: A manifest or a folder of them; `None` takes every file.
        images_path: The folder of the images, if the rows are to have them.
        images_prefix: The start of the S3 keys that `images_path` stands for.
        textract_prefix: The same for `textract_path`.
        output_line_ids: Whether the rows have each word's line.
        max_seq_len: The most tokens in a row, without its start and end.
        num_workers: The threads that read the files.
        batch_size: Not used.
        cache_dir: Not used: nothing is cached, so nothing is stale.
        cache_file_prefix: Not used.
    """
    if max_seq_len < 1:
        raise ValueError(f"`max_seq_len` must be 1 or more, not {max_seq_len}")
    with tempfile.TemporaryDirectory(prefix="feedmill-") as scratch, model_name(tokenizer) as model:
        source = read(
            manifest_file_path or _list_every_file(Path(textract_path), Path(scratch)),
            format="sagemaker",
            textract_path=textract_path,
            textract_prefix=textract_prefix,
            images_path=images_path or None,
            images_prefix=images_prefix,
        )
        unused = ["image", *_TOKEN_FIELDS, *(() if images_path else _IMAGE_FIELDS)]
        pipeline = source.encode_page(model).drop(*unused)
        with warnings.catch_warnings():
            # Only some pages have these fields, so their absence is no slip of the hand.
            warnings.filterwarnings("ignore", "`drop` names")
            loader = pipeline.load(threads=num_workers or None, rank=0, world_size=1)
    pages: list[Page] = []
    chunks: list[tuple[int, int, int]] = []
    for record in loader:
        if spans := _native.split_page(record.pop("word_lengths").tolist(), max_seq_len):
            chunks += [(len(pages), start, end) for start, end in spans]
            pages.append(_page(record))
    return PageDataset(pages, chunks, output_line_ids, max_seq_len + 2)


def _page(record: dict[str, Any]) -> Page:
    image = {name: record.pop(name) for name in _IMAGE_FIELDS if name in record}
    own = [record.pop(name) for name in ("document", "words", "boxes", "line_ids")]
    record["page-num"] = record.pop("page")
    fields = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in record.items()}
    return Page(own[0], own[1], own[2], own[3], image, fields)


def _list_every_file(folder: Path, scratch: Path) -> Path:
    """Writes a manifest of the files in `folder`. A job's numbered parts are one document."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    visible = (path for path in files if not any(part.startswith(".") for part in path.parts))
    documents = sorted({path.parent if path.name.isdecimal() else path for path in visible})
    if not documents:
        raise DataError(f"{folder}: there is no file in this folder")
    lines = (json.dumps({"textract-ref": path.as_posix()}) + "\n" for path in documents)
    manifest = scratch / "every-file.jsonl"
    manifest.write_text("".join(lines), encoding="utf-8")
    return manifest
