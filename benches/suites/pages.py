"""`layoutlm` on one core, from Textract JSON and image files to batches."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

import orjson
from huggingface_hub import hf_hub_download

import feedmill as fm
from benches.harness import process, report
from benches.harness.bench import Bench, progress
from benches.harness.job import Job
from benches.workloads import pages

HEADER = ["Images", "Pages", "Feedmill, pages/CPU s", "Peer, pages/CPU s", "Ratio", "Target"]
ROWS = {"None": (None, 240, 10), "Thumbnails": ("thumbnails", 80, 5), "Full": ("images", 20, 2)}
"""Each row's folder of images, its copies of the documents, and its target."""
DRAWN = {"masked", "mismatched", "covered", "aligned", "pixels"}
ONE_WORD = re.compile(rb'("Text"\s*:\s*)"[^ "\\]*"')


def run(bench: Bench) -> str:
    if not (bench.documents / "manifest.jsonl").exists():
        raise process.WorkerError(f"{bench.documents} has no manifest.jsonl; see --documents")
    folder = bench.scratch / "pages"
    references = _copy(bench, folder, max(copies for _, copies, _ in ROWS.values()))
    tokenizer = hf_hub_download(pages.MODEL, "tokenizer.json")
    table = []
    for title, (images, copies, target) in ROWS.items():
        manifest = folder / f"{copies}.jsonl"
        lines = ({"textract-ref": f"{n}/{name}"} for n in range(copies) for name in references)
        manifest.write_bytes(b"\n".join(map(orjson.dumps, lines)))
        files = [str(path) for path in (manifest, folder / "textract")]
        count = fm.read(manifest, textract_path=files[1]).where("len(words)", ">", 0).count()
        files += [str(folder / images)] if images else []
        ours = Job("mill_pages", "layoutlm", files, tokenizer, cores=process.cores(1))
        seconds = _race(bench, title, ours, replace(ours, contender="huggingface_pages"))
        rates = [[count / cpu for cpu in taken] for taken in seconds]
        ratios = [a / b for a, b in zip(*rates, strict=True)]
        verdict = report.verdict(f"{target}x", median(ratios) >= target)
        table.append([title, f"{count:,}", *map(report.spread, [*rates, ratios]), verdict])
    peers = ", ".join(f"{name} {version(name)}" for name in ("transformers", "pillow", "msgspec"))
    return f"{report.table(HEADER, table)}\n\nThe peer has {peers}."


def _copy(bench: Bench, folder: Path, copies: int) -> list[str]:
    """Copies the documents, each time with other words, so that no tokenizer has seen the text."""
    manifest = (bench.documents / "manifest.jsonl").read_bytes().splitlines()
    references = [orjson.loads(line)["textract-ref"] for line in manifest]
    words = itertools.cycle(_words(bench.plain[0]))
    for number in range(copies):
        for name in references:
            copy = folder / "textract" / str(number) / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            original = (bench.documents / "textract" / name).read_bytes()
            copy.write_bytes(ONE_WORD.sub(lambda old: old[1] + orjson.dumps(next(words)), original))
        for images in ("thumbnails", "images"):
            (folder / images / str(number)).mkdir(parents=True)
            for image in (bench.documents / images).iterdir():
                (folder / images / str(number) / image.name).symlink_to(image)
    return references


def _words(shard: Path) -> Iterator[str]:
    with shard.open("rb") as lines:
        for line in lines:
            yield from (word for word in orjson.loads(line)["text"].split() if len(word) < 40)


def _race(bench: Bench, title: str, *jobs: Job) -> list[list[float]]:
    """Each job's CPU seconds, once both are seen to do the same work."""
    progress(f"pages: {title}: checks")
    audits = _compare(bench, jobs, "layoutlm", DRAWN)
    for job, audit in zip(jobs, audits, strict=True):
        bench.blame(job, pages.faults(audit))
    if "pixels" in audits[0]:
        _compare(bench, jobs, "layoutlm, undisturbed", set())
    seconds: list[list[float]] = [[] for _ in jobs]
    for number in range(bench.rounds):
        progress(f"pages: {title}: round {number + 1} of {bench.rounds}")
        for job, taken in list(zip(jobs, seconds, strict=True))[:: -1 if number % 2 else 1]:
            result = process.run(job)
            taken.append(result["cpu"])
            if result["rows"] != audits[0]["rows"]:
                bench.blame(job, ["two epochs had different numbers of rows"])
    return seconds


def _compare(
    bench: Bench, jobs: tuple[Job, ...], task: str, free: set[str]
) -> list[dict[str, int]]:
    ours, theirs = (process.run(replace(job, task=task, measure="page_audit")) for job in jobs)
    differing = [n for n in sorted({*ours, *theirs} - free) if ours.get(n) != theirs.get(n)]
    bench.blame(jobs[1], [f"the {n} sum to {theirs.get(n)}, not {ours.get(n)}" for n in differing])
    return [ours, theirs]
