"""Turns rows into a batch with the three objectives, through the ops of the `layoutlm` task."""

from __future__ import annotations

import importlib
import logging
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._pipeline import Pipeline
from ..._tokenizer import Tokenizer
from ._dataset import Columns, Row
from ._models import family, image_reader, image_side, model_name, run, steps

Box = tuple[int, int, int, int]
Rows = Sequence[Mapping[str, Any]] | Mapping[str, Sequence[Any]]
Pixels = NDArray[np.uint8]

_NO_LOSS = -100
_DROPPED = 0.25
_MATCH_LABEL, _LINE_LABEL = "image_mask_label", "imline_mask_label"

_logger = logging.getLogger(__package__)


@dataclass
class _Steps:
    encode: _native.Preprocessor
    mask: _native.Preprocessor
    start: int
    end: int
    pad: int


@dataclass
class TextractLayoutLMDataCollatorForLanguageModelling:
    """Makes a batch of rows with `text` and `boxes`, and perhaps `line-ids` and `images`.

    The draws follow torch's global generator, or NumPy's in `numpy_call`.

    Attributes:
        tokenizer: A Hugging Face tokenizer, a hub name or a folder. The processor's class, its own
            or a name's `config.json` tells the model's family, which is v1 if none does.
        mlm: Whether tokens are masked. If not, `labels` is `input_ids`, less the padding.
        pad_to_multiple_of: Rows are padded to the longest, rounded up to this within `max_length`.
        return_tensors: "pt" or "np".
        bos_token_box: The box of the start token; like the next two, for v1 only.
        model_param_names: The names that the model's `forward` takes. Matching is on only if
            `image_mask_label` is among them, and alignment only if `imline_mask_label` is.
        tim_probability: The share of rows whose image does not match; a quarter of those are black.
        tiam_probability: The share of lines to cover.
        max_length: By default the length that the rows' data set was made for.
    """

    tokenizer: Any
    mlm: bool = True
    mlm_probability: float = 0.15
    pad_to_multiple_of: int | None = None
    tf_experimental_compile: bool = False
    return_tensors: str = "pt"
    bos_token_box: Box = (0, 0, 0, 0)
    pad_token_box: Box = (0, 0, 0, 0)
    sep_token_box: Box = (1000, 1000, 1000, 1000)
    processor: Any = None
    model_param_names: Iterable[str] | None = None
    tim_probability: float = 0.2
    tiam_probability: float = 0.15
    max_length: int | None = None

    def __post_init__(self) -> None:
        if self.model_param_names is not None:
            self.model_param_names = list(self.model_param_names)
        for name in ("mlm_probability", "tim_probability", "tiam_probability"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"`{name}` must be from 0 to 1, not {getattr(self, name)}")
        if self.mlm and getattr(self.tokenizer, "mask_token", "") is None:
            raise ValueError("the tokenizer has no mask token, so `mlm` must be False")
        for task, label, option in [
            ("Text-Image Matching", _MATCH_LABEL, "tim_probability"),
            ("Text-Image Alignment", _LINE_LABEL, "tiam_probability"),
        ]:
            wanted, taken = getattr(self, option) > 0, label in (self.model_param_names or ())
            if wanted and not taken:
                message = "%s is disabled, and %s ignored: model_param_names does not contain %s."
                _logger.warning(message, task, option, label)
            elif taken and not wanted:
                _logger.warning("%s disabled (%s = 0), though the model takes it.", task, option)

    @property
    def takes_images(self) -> bool:
        """Whether the model's family has an image."""
        return self._family != "v1"

    @property
    def matches(self) -> bool:
        """Whether text-image matching is on."""
        return self.tim_probability > 0 and _MATCH_LABEL in (self.model_param_names or ())

    @property
    def aligns(self) -> bool:
        """Whether text-image alignment is on."""
        return self.tiam_probability > 0 and _LINE_LABEL in (self.model_param_names or ())

    def __call__(self, features: Rows, return_tensors: str | None = None) -> dict[str, Any]:
        calls = {"pt": self.torch_call, "np": self.numpy_call, "tf": self.tf_call}
        kind = return_tensors or self.return_tensors
        if kind not in calls:
            raise ValueError(f'`return_tensors` is "pt" or "np", not {kind!r}')
        return calls[kind](features)

    def torch_call(self, batch: Rows) -> dict[str, Any]:
        """A batch of tensors, from a list of rows or a dict of columns."""
        torch = importlib.import_module("torch")
        arrays = self._collate(batch, int(torch.randint(1 << 62, ())))
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def numpy_call(self, examples: Rows) -> dict[str, Any]:
        """A batch of arrays, from a list of rows or a dict of columns."""
        return self._collate(examples, int(np.random.randint(1 << 62, dtype=np.int64)))

    def tf_call(self, examples: Rows) -> dict[str, Any]:
        raise NotImplementedError("the collator returns torch or NumPy, and no TensorFlow")

    def torch_permute_images(self, images: Sized) -> tuple[Any, Any]:
        """Whether each image is swapped, and the index of the one that takes its place.

        It sees only images, so it swaps within the batch. `torch_call` does not rely on it.
        """
        torch, count = importlib.import_module("torch"), len(images)
        chance = self.tim_probability if self.matches and count > 1 else 0.0
        swapped = (torch.rand(count) < chance).long()
        shifts = swapped * torch.randint(1, max(count, 2), (count,))
        return swapped, (torch.arange(count) + shifts) % max(count, 1)

    def torch_mask_lines_in_image(
        self, image: Any, word_line_ids: Any, word_boxes: Any, is_permuted: Any, token_line_ids: Any
    ) -> Any:
        """Covers some lines of a channels-first `image` in place, and labels each token."""
        torch = importlib.import_module("torch")
        lines = word_line_ids.unique()
        chosen = lines[torch.bernoulli(torch.full(lines.shape, float(self.tiam_probability))) > 0]
        for line in chosen:
            bounds = _union(word_boxes[word_line_ids == line].numpy())
            x0, y0, x1, y1 = _native.page_rect(bounds, image.shape[2], image.shape[1])
            image[:, y0:y1, x0:x1] = 0
        covered = torch.isin(token_line_ids, chosen) | bool(is_permuted)
        return covered.long().masked_fill(token_line_ids < 0, _NO_LOSS)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_steps"}

    @cached_property
    def _family(self) -> str:
        return family(self.tokenizer, self.processor)

    @cached_property
    def _steps(self) -> _Steps:
        with model_name(self.tokenizer) as model:
            tokenizer = Tokenizer(model)
            encode = steps(Pipeline().encode_page(model))
            mask = Pipeline().mask_tokens(model, self.mlm_probability) if self.mlm else Pipeline()
            frame = tokenizer.encode("", add_special_tokens=True)
            if len(frame) != 2 or tokenizer.pad_id is None:
                raise ValueError("the tokenizer must have a start, an end and a pad token")
            return _Steps(encode, steps(mask), frame[0], frame[1], tokenizer.pad_id)

    def _collate(self, batch: Rows, seed: int) -> dict[str, NDArray[Any]]:
        rows, rng = _rows(batch), np.random.default_rng(seed)
        made = [self._tokens(row, int(rng.integers(1 << 62))) for row in rows]
        fillers: dict[str, Any] = {
            "input_ids": self._steps.pad,
            "attention_mask": 0,
            "bbox": self._boxes()[2],
            "labels": _NO_LOSS,
        }
        stacked = {}
        if self.takes_images and "images" in rows[0]:
            made = self._with_images(rows, made, rng)
            fillers |= {_LINE_LABEL: _NO_LOSS} if self.aligns else {}
            names = ["pixel_values" if self._family == "v3" else "image"]
            names += [_MATCH_LABEL] * self.matches
            stacked = {name: np.stack([row[name] for row in made]) for name in names}
        length = self._length(rows, max(len(row["input_ids"]) for row in made))
        padded = {}
        for name, filler in fillers.items():
            padded[name] = np.full((len(rows), length, *np.shape(filler)), filler, np.int64)
            for target, row in zip(padded[name], made, strict=True):
                target[: len(row[name])] = row[name]
        if not self.mlm:
            padded["labels"] = np.where(padded["attention_mask"], padded["input_ids"], _NO_LOSS)
        if self._family != "v3":
            padded["token_type_ids"] = np.zeros_like(padded["input_ids"])
        return padded | stacked

    def _boxes(self) -> tuple[Box, Box, Box]:
        """Those of the start, the end and the padding."""
        if self._family == "v1":
            return self.bos_token_box, self.sep_token_box, self.pad_token_box
        edge = 0 if self._family == "v3" else 1000
        return (0, 0, 0, 0), (edge, edge, edge, edge), (0, 0, 0, 0)

    def _length(self, rows: Sequence[Mapping[str, Any]], longest: int) -> int:
        rounded = longest + -longest % (self.pad_to_multiple_of or 1)
        own = rows[0].dataset.max_length if isinstance(rows[0], Row) else None
        limits = [self.max_length or own, getattr(self.tokenizer, "model_max_length", None)]
        return max(longest, min([rounded, *filter(None, limits)]))

    def _tokens(self, row: Mapping[str, Any], draw: int) -> dict[str, Any]:
        """A row's masked tokens between the start and the end, with their boxes and lines."""
        lines, (start, end, _) = row.get("line-ids"), self._boxes()
        words = {"words": list(row["text"]), "boxes": np.asarray(row["boxes"]), "line_ids": lines}
        page = run(self._steps.encode, words)
        line_boxes = page["line_boxes"]
        if isinstance(row, Row) and lines is not None and len(lines):
            # The row's first and last lines may go on outside it.
            for at, line in [(0, min(lines)), (-1, max(lines))]:
                whole = row.page.boxes[row.page.line_ids == line]
                line_boxes[at] = _union(np.vstack([whole, line_boxes[at]]))
        ids = np.concatenate([[self._steps.start], page["input_ids"], [self._steps.end]])
        return {
            "labels": np.full(len(ids), _NO_LOSS),
            **run(self._steps.mask, {"input_ids": ids}, draw),
            "attention_mask": np.ones(len(ids), np.int64),
            "bbox": np.vstack([start, page["bbox"], end]),
            "token_lines": np.concatenate([[-1], page["token_lines"], [-1]]),
            "line_boxes": line_boxes,
        }

    def _with_images(
        self,
        rows: Sequence[Mapping[str, Any]],
        made: list[dict[str, Any]],
        rng: np.random.Generator,
    ) -> list[dict[str, Any]]:
        reader = image_reader(image_side(self.processor))
        images = [run(reader, {"image": _pixels(row["images"])})["image"] for row in rows]
        finish = Pipeline().cover_masked()
        if self.aligns:
            finish = finish.cover_lines(self.tiam_probability)
        if self._family == "v3":
            finisher = steps(finish.page_pixels("pixel_values", normalize=True))
        else:
            finisher = steps(finish.page_pixels(bgr=True))
        finished = []
        for at, tokens in enumerate(made):
            mismatched = self.matches and rng.random() < self.tim_probability
            image = self._mismatch(at, rows, images, rng) if mismatched else images[at]
            record = tokens | {"image": image, _MATCH_LABEL: int(mismatched)}
            finished.append(run(finisher, record, int(rng.integers(1 << 62))))
        return finished

    def _mismatch(
        self,
        at: int,
        rows: Sequence[Mapping[str, Any]],
        images: list[Pixels],
        rng: np.random.Generator,
    ) -> Pixels:
        """Another document's image, from the batch or else the data set; or a black one."""
        row, own = rows[at], images[at]
        if rng.random() >= _DROPPED:
            for other in rng.permutation(len(rows)):
                same = _document(row) is not None and _document(row) == _document(rows[other])
                if not same and not np.array_equal(own, images[other]):
                    return images[int(other)]
            if isinstance(row, Row) and (page := row.dataset.stranger(row.page.document, rng)):
                pixels = page.pixels(len(own)) if page.image else own
                if not np.array_equal(own, pixels):
                    return pixels
        return np.zeros_like(own)


def _rows(batch: Rows) -> Sequence[Mapping[str, Any]]:
    if not isinstance(batch, Mapping):
        rows = list(batch)
    else:
        rows = [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    if isinstance(batch, Columns) and len(batch.rows) == len(rows):
        rows = [Row(row) for row in rows]
        for row, original in zip(rows, batch.rows, strict=True):
            vars(row).update(page=original.page, dataset=original.dataset)
    if not rows or "text" not in rows[0] or "boxes" not in rows[0]:
        raise ValueError(
            "a batch needs rows with `text` and `boxes`; "
            "`Trainer` takes them from plain dicts unless `remove_unused_columns=False`"
        )
    return rows


def _document(row: Mapping[str, Any]) -> Any:
    return row.page.document if isinstance(row, Row) else row.get("textract-ref")


def _pixels(image: Any) -> Any:
    """What `page_image` takes, from that, from nested lists, or from a Pillow image."""
    if hasattr(image, "convert"):
        image = image.convert("RGBA")
    if isinstance(image, str | bytes | Mapping):
        return image
    pixels = np.asarray(image)
    fits = pixels.dtype.kind == "i" and pixels.size and pixels.min() >= 0 and pixels.max() < 256
    return pixels.astype(np.uint8) if fits else pixels


def _union(boxes: NDArray[Any]) -> list[int]:
    return [*boxes[:, :2].min(0).tolist(), *boxes[:, 2:].max(0).tolist()]
