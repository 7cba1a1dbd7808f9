"""Measures time and memory on extreme inputs, at a quarter of each size and at all of it.

Run it on an optimised build: `python scripts/extremes.py [WORD]` runs the cases with WORD in their
names. Linear growth shows as a ratio of 4 or less.
"""

import os
import random
import string
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

TOKENIZERS = {
    "WordPiece": "google-bert/bert-base-uncased",
    "byte-level BPE": "openai-community/gpt2",
    "Unigram": "google-t5/t5-small",
    "SentencePiece BPE": "bpe.model",
}
RUN = "import sys, feedmill as fm\nfor _ in fm.read('data').then(sys.argv[1]): pass"


def document(folder: Path, size: int) -> None:
    draw = random.Random(0)
    words = ["The", "mill", "turns", "slowly", "beside", "an", "unremarkable", "river.", "Grain"]
    text = " ".join(draw.choices(words, k=size // 6))[:size]
    (folder / "a.jsonl").write_text(f'{{"text": "A short one. It ends."}}\n{{"text": "{text}"}}\n')


def word(folder: Path, size: int) -> None:
    letters = random.Random(0).choices(string.ascii_lowercase, k=size)
    (folder / "a.txt").write_text("".join(letters))


def train_bpe(folder: str) -> None:
    """A SentencePiece model with Llama's options, whose own is not open to all."""
    corpus = Path(__file__).resolve().parent.parent / "examples/corpus/part-0.jsonl"
    options = f"--input={corpus} --model_prefix=bpe --model_type=bpe --vocab_size=800"
    options += " --byte_fallback --normalization_rule_name=identity --minloglevel=2"
    code = "import sys, sentencepiece; sentencepiece.SentencePieceTrainer.train(sys.argv[1])"
    subprocess.run(
        [sys.executable, "-c", code, options], cwd=folder, check=True, capture_output=True
    )


def empty_records(folder: Path, size: int) -> None:
    (folder / "a.jsonl").write_text('{"text": ""}\n' * size + '{"text": "One word."}\n')


def files(folder: Path, size: int) -> None:
    """They are links, which take far less time to make."""
    for part in range(size // 1000):
        (folder / str(part)).mkdir()
        (folder / f"{part}/0.txt").write_text("One small document.")
        for number in range(1, 1000):
            os.link(f"{folder}/{part}/0.txt", f"{folder}/{part}/{number}.txt")


Make = Callable[[Path, int], None]
BERT, GPT2 = TOKENIZERS["WordPiece"], TOKENIZERS["byte-level BPE"]
CASES: list[tuple[str, Make, int, str]] = [
    ("50 MB document, causal_lm", document, 50_000_000, f'causal_lm("{GPT2}") | batch(8)'),
    ("50 MB document, bert", document, 50_000_000, f'bert("{BERT}") | batch(256)'),
    *((f"10 MB word, {k}", word, 10_000_000, f'encode("{v}")') for k, v in TOKENIZERS.items()),
    ("million empty records", empty_records, 10**6, f'shuffle | masked_lm("{BERT}") | batch(8)'),
    ("million files", files, 10**6, "shuffle | batch(1000)"),
]


def measure(make: Make, size: int, steps: str) -> tuple[float, float]:
    """The CPU seconds and the peak MB of a process that reads what `make` writes."""
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder, "data")).mkdir()
        if "bpe.model" in steps:
            train_bpe(folder)
        # In a process of its own, since a child starts with its parent's peak of memory.
        if (writer := os.fork()) == 0:
            make(data, size)
            os._exit(0)
        os.waitpid(writer, 0)
        child = subprocess.Popen([sys.executable, "-W", "ignore", "-c", RUN, steps], cwd=folder)
        _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit(f"`{steps}` failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    print(f"{'':32}{'CPU s':>16}{'peak MB':>16}")
    for name, make, size, steps in CASES:
        if all(wanted in name for wanted in sys.argv[1:]):
            (t1, m1), (t2, m2) = measure(make, size // 4, steps), measure(make, size, steps)
            print(f"{name:32}{t1:8.2f}{t2:8.2f}{m1:8.0f}{m2:8.0f}", flush=True)


if __name__ == "__main__":
    main()
