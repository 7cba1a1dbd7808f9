"""Runs loaders of text, tables and images under a stalled and then a fast consumer, and fails if
the process's memory, threads or descriptors grow. It reads them from Linux's /proc."""

import argparse
import json
import logging
import os
import random
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import feedmill as fm
from formats import save
from helpers import BERT, GPT2, ROOT, write_jsonl

# How far memory may rise within a phase, for the allocator's own ups and downs.
SLACK_MB = 16


def pipelines(folder):
    draws = random.Random(0)

    def word():
        # The rare ones are too many for a tokenizer's cache of words.
        return "".join(draws.choices("etaoinshrdlu", k=draws.choice([1, 2, 3, 3, 4, 9])))

    def text():
        sentences = (" ".join(word() for _ in range(12)) for _ in range(draws.randint(2, 30)))
        return " ".join(f"{sentence.capitalize()}." for sentence in sentences)

    rows = [{"id": n, "text": text()} for n in range(8000)]
    # One record in a hundred is bad, so that skipping is soaked too.
    write_jsonl(folder / "a.jsonl.gz", [{"text": 5} if r["id"] % 100 == 99 else r for r in rows])
    save(folder / "a.parquet", rows, block=500)
    save(folder / "a.tar", rows[:2000])
    lines, table, tar = (
        fm.read(folder / f"a.{kind}").shuffle().repeat() for kind in ["jsonl.gz", "parquet", "tar"]
    )
    photos = fm.read(ROOT / "examples" / "photos").shuffle().repeat()
    return [
        lines.bert(BERT).batch(64),
        fm.mix(table, tar.map(dict), weights=[3, 1]).causal_lm(GPT2, 512).batch(16),
        photos.then("decode | inception_crop(96) | flip_lr | value_range | keep('image')").batch(8),
    ]


def held():
    """Resident megabytes, threads and descriptors."""
    resident = int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return resident, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))


def watch(name, seconds, consume):
    """Calls `consume` for so long. Says whether the last quarter held no more than the second."""
    quarters, started, cpu, batches = [[], [], [], []], time.monotonic(), time.process_time(), 0
    while (passed := time.monotonic() - started) < seconds:
        quarters[int(4 * passed / seconds)].append(held())
        batches += consume()
    middles = [list(map(statistics.median, zip(*quarter, strict=True))) for quarter in quarters]
    memory, threads, descriptors = zip(*middles, strict=True)
    peak = max(sample[0] for quarter in quarters for sample in quarter)
    print(f"{name}: {seconds:.0f} s, {time.process_time() - cpu:.0f} CPU s, {batches:,} batches")
    print("  MB in each quarter:", *(f"{mb:.0f}" for mb in memory), f"(peak {peak:.0f})")
    print("  threads:", *map(round, threads), " descriptors:", *map(round, descriptors), flush=True)
    # A file is open while it is read.
    steady = threads[3] <= threads[1] and descriptors[3] <= descriptors[1] + 2
    return steady and memory[3] <= memory[1] + SLACK_MB


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--threads", type=int, help="for each loader")
    arguments = parser.parse_args()
    logging.getLogger("feedmill").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        pipes = pipelines(Path(folder))
        loaders = [pipe.load(threads=arguments.threads, errors="skip") for pipe in pipes]

        def stall():
            time.sleep(0.25)
            return 0

        def hurry():
            for loader in loaders:
                for _ in range(20):
                    next(loader)
                json.dumps([loader.state_dict(), loader.origins(), loader.stats()])
            return 20 * len(loaders)

        hurry()
        flat = [
            watch("stalled", arguments.seconds * 0.3, stall),
            watch("fast", arguments.seconds * 0.7, hurry),
        ]
    sys.exit(None if all(flat) else "error: what the process holds has grown")


if __name__ == "__main__":
    main()
