"""Writes small documents as Textract would, and draws their images."""

import json

import numpy as np
from PIL import Image

from helpers import write, write_jsonl

NO_LOSS = -100


def grid(words, across=4):
    """A page of lines of `across` words, whose boxes do not touch. At most 25 lines fit."""
    width = 960 // across

    def placed(at, word):
        left, top = 20 + at % across * width, 10 + at // across * 39
        return word, (left, top, left + width - 20, top + 25)

    placed_words = [placed(at, word) for at, word in enumerate(words)]
    return [placed_words[at : at + across] for at in range(0, len(words), across)]


def blocks(pages):
    """The blocks of pages, which are lists of lines, which are lists of a word and its box."""
    made = []
    for p, lines in enumerate(pages):
        ids = [[f"{p}.{n}.{w}" for w in range(len(line))] for n, line in enumerate(lines)]
        made.append({"BlockType": "PAGE", "Id": f"{p}"})
        if lines:
            made[-1]["Relationships"] = children([f"{p}.{n}" for n in range(len(lines))])
        for n, line in enumerate(ids):
            made.append({"BlockType": "LINE", "Id": f"{p}.{n}", "Relationships": children(line)})
        for line, line_ids in zip(lines, ids, strict=True):
            for (text, box), id in zip(line, line_ids, strict=True):
                # A quarter of a step keeps the number clear of a line of the grid.
                x0, y0, x1, y1 = ((n + (0.25 if n >= 0 else -0.25)) / 1000 for n in box)
                sides = {"Left": x0, "Top": y0, "Width": x1 - x0, "Height": y1 - y0}
                geometry = {"BoundingBox": sides}
                made.append({"BlockType": "WORD", "Id": id, "Text": text, "Geometry": geometry})
    return made


def children(ids):
    return [{"Type": "CHILD", "Ids": ids}]


def response(pages):
    return {"DocumentMetadata": {"Pages": len(pages)}, "Blocks": blocks(pages)}


def write_response(path, pages):
    return write(path, json.dumps(response(pages)))


def write_image(path, colour=(200, 100, 50), size=(16, 16)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path)
    return path


def write_documents(folder, counts, words=("mill",) * 40):
    """Documents of so many pages, and a manifest. An image's red is 100 + its document's index,
    and its green 100 + its page's."""
    for document, pages in enumerate(counts):
        write_response(
            folder / f"textract/d{document}.pdf/consolidated.json", [grid(words)] * pages
        )
        for page in range(pages):
            colour = (100 + document, 100 + page, 255)
            write_image(folder / f"images/d{document}-0001-{page + 1}.png", colour)
    lines = [{"textract-ref": f"d{n}.pdf/consolidated.json"} for n in range(len(counts))]
    return write_jsonl(folder / "manifest.jsonl", lines)


def places(folder):
    return {"textract_path": folder / "textract", "images_path": folder / "images"}


def shown(image):
    """The document and the page that a BGR image of `write_documents` shows; None if black."""
    blue, green, red = np.asarray(image).max((1, 2)).tolist()
    return (red - 100, green - 100) if blue else None


def rect(box, side=224):
    x0, y0, x1, y1 = np.rint(np.float32(box) * side / 1000).astype(int)
    return slice(y0, y1), slice(x0, x1)
