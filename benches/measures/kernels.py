"""Runs each hot kernel once, between two calls of `getppid`, at which callgrind stores its count.

It prints their names in order. Loading tokenizers and planning pipelines stay outside the marks.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import feedmill as fm
from benches.contenders.mill_images import STEPS
from benches.harness import corpus, passes
from benches.workloads.text import BERT, FIRST_CALL, GPT2, LANGUAGES, SEED, T5, TASKS

ROWS_A_BATCH = 32


def kernels(folder: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    for family, model in {"WordPiece": BERT, "Byte BPE": GPT2, "Unigram": T5}.items():
        tokenizer = fm.Tokenizer(model)
        tokenizer.encode(FIRST_CALL)
        for language, phrase in LANGUAGES.items():
            texts = list(corpus.texts([folder / f"{language}.jsonl"]))
            yield f"{family}, {phrase}", partial(tokenizer.encode_flat, texts)
    for name, pipe in _pipelines(folder):
        yield name, partial(deque, pipe.batch(ROWS_A_BATCH).load(seed=SEED, threads=1), 0)


def _pipelines(folder: Path) -> Iterator[tuple[str, fm.Pipeline]]:
    text = fm.read(folder / "English.jsonl")
    yield "JSON lines", text.where("len(text)", "<", 1000).keep("text")
    yield "`bert`, from text", text.shuffle().bert(BERT)
    for name in ("masked_lm", "causal_lm", "span_corruption"):
        task = TASKS[name]
        yield f"`{name}`, from ids", task.on(fm.read(folder / "ids" / task.model).shuffle())
    yield (
        "`word_lm`",
        text.shuffle().word_lm(fm.Dictionary.from_corpus(folder / "English.jsonl", 10_000)),
    )

    photos, scaled = fm.read(folder / "photos"), 'value_range(-1, 1) | keep("image")'
    yield "Images, training", photos.then(f"{STEPS['train']} | {scaled}")
    yield "Images, evaluation", photos.then(f"{STEPS['eval']} | {scaled}")
    documents = folder / "documents"
    pages = partial(fm.read, documents / "manifest.jsonl", textract_path=documents / "textract")
    yield "`layoutlm`, no images", pages().layoutlm(BERT, family="v1")
    yield (
        "`layoutlm`, full pages",
        pages(images_path=documents / "images").layoutlm(BERT, family="v2"),
    )


def main() -> None:
    for name, kernel in kernels(Path(sys.argv[1])):
        print(name)
        os.getppid()
        kernel()
        os.getppid()
        del kernel
        passes.settle()


if __name__ == "__main__":
    main()
