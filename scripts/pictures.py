"""Makes the pictures in docs/pictures: screenshots of `show` on the data in examples/.

It needs Chromium and Pillow. The font is Inter, if that is installed.
"""

import io
import os
import sys
import tempfile
from pathlib import Path

import browser
from PIL import Image

import feedmill as fm

ROOT = Path(__file__).resolve().parent.parent
WIDTH, SCALE = 880, 1.5

TEXT = 'read("corpus/*.jsonl") | shuffle'
BERT = '"google-bert/bert-base-uncased"'
ROBERTA = '"FacebookAI/roberta-base"'
T5 = '"google-t5/t5-small"'
SIGLIP = '"google/siglip-base-patch16-224"'
PAGES = 'read("pages") | shuffle | repeat'
PHOTOS = 'read("photos") | shuffle | repeat'

# Each picture's recipe, and what its rows must have between them to be worth a look.
PICTURES = {
    "show": (
        f"{TEXT} | bert({BERT}, length=64) | batch(3)",
        ["B follows A", "another document", '"replaced p', '"kept p'],
    ),
    "bert": (f"{TEXT} | bert({BERT}, length=48) | batch(2)", ["B follows A", "another document"]),
    "albert": (
        f'{TEXT} | albert("albert/albert-base-v2", length=48) | batch(2)',
        [">in order", ">swapped", '"padding p'],
    ),
    "masked_lm": (f"{TEXT} | masked_lm({ROBERTA}, length=128) | batch(1)", ['"tag p1"']),
    "causal_lm": (
        f'{TEXT} | causal_lm("openai-community/gpt2", 192, isolate="positions") | batch(1)',
        ['"tag p2"'],
    ),
    "span_corruption": (
        f"{TEXT} | span_corruption({T5}, length=96) | batch(1)",
        ['"tag p1"'],
    ),
    "word_lm": (f'{TEXT} | word_lm("words.dict", length=16) | batch(2)', ['"padding p', "bos"]),
    "image_text": (
        f"{PHOTOS} | image_text({SIGLIP}, crop=(0.3, 0.7), length=16) | batch(1)",
        ['"crop"', "disc"],
    ),
    "layoutlm": (
        f'{PAGES} | layoutlm({ROBERTA}, length=64, family="v3") | batch(1)',
        ["its own image", '"word covered"', "Invoice"],
    ),
    "prefix": (
        f"{PHOTOS} | scenic.decode_jpeg_and_inception_crop(224) | value_range(-1, 1)"
        f' | t5_tokenize(16, prompt="Please describe this image:", model={T5}, inkey="text")'
        ' | keep("image", "tokens") | batch(1) | map_generation_split(3, 12)',
        ['"crop"', "square"],
    ),
}


def first_page(recipe: str, wanted: list[str], page: Path) -> None:
    """Writes the page of the first batch that has all that is `wanted`."""
    for batch in range(200):
        fm.Pipeline(recipe).show(batch, out=page)
        rows = page.read_text(encoding="utf-8").partition("</header>")[2].split("<section>")
        drawn = "".join(row.partition("<details")[0] for row in rows)
        if all(part in drawn for part in wanted):
            return
    sys.exit(f"no batch of {recipe} has {wanted}")


def main() -> None:
    program = browser.find() or sys.exit("Chromium is needed; `CHROMIUM` can name it")
    folder = ROOT / "docs" / "pictures"
    folder.mkdir(exist_ok=True)
    os.chdir(ROOT / "examples")
    with tempfile.TemporaryDirectory() as scratch, browser.tab(program) as tab:
        for name in sys.argv[1:] or PICTURES:
            page = Path(scratch) / f"{name}.html"
            first_page(*PICTURES[name], page)
            tab.open(page, WIDTH)
            shot = Image.open(io.BytesIO(tab.screenshot(SCALE))).convert("RGB")
            small = shot.quantize(
                256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE
            )
            small.save(folder / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
