"""`layoutlm` on one core, from Textract JSON and image files to batches."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import orjson

import feedmill as fm
from benches.harness import corpus, process, report
from benches.harness.bench import Bench, check, check_rows, hub_file
from benches.harness.job import Job
from benches.harness.outcome import Goal, Outcome, Unmeasurable, ratios
from benches.suites.decoding import Floor
from benches.workloads import pages

PEER = "Hugging Face + NumPy"
DRAWN = {"masked", "mismatched", "covered", "aligned", "pixels"}
ONE_WORD = re.compile(rb'("Text"\s*:\s*)"[^ "\\]*"')
QUICK_COPIES = 12


@dataclass(frozen=True)
class Kind:
    title: str
    images: str | None
    """The folder of the images."""
    copies: int
    """Of the documents."""
    target: float
    floor_percent: float | None = None


KINDS = {
    "text": Kind("no images", None, 160, 20),
    "thumbnails": Kind("thumbnails", "thumbnails", 60, 8),
    "full": Kind("full pages", "images", 15, 2.5, 80),
}


def measure(kind: Kind, bench: Bench) -> Outcome:
    workload = f"`layoutlm`, {kind.title}"
    files = _copy(bench, kind, QUICK_COPIES if bench.quick else kind.copies)
    count = _with_words(*files[:2]).count()
    ours = Job("mill_pages", "layoutlm", files, hub_file(pages.MODEL), cores=process.cores(1))
    jobs = {"Feedmill": ours, PEER: replace(ours, contender="huggingface_pages")}
    rows = _audit(list(jobs.values()))
    floor = Floor({})
    if kind.floor_percent:
        given = (str(bench.documents / name) for name in ("manifest.jsonl", "textract", "images"))
        images = [page["image_path"] for page in _with_words(*given)]
        floor = Floor.checked(images, ["OpenCV"], "accurate")
    results = bench.race(floor.jobs | jobs)

    for name, job in jobs.items():
        check_rows(job, results[name], rows)
    rates = {name: [count / run["cpu"] for run in results[name]] for name in jobs}
    lines = [
        {"Workload": workload, "Contender": name, "Pages": f"{count:,}"}
        | {"Pages/CPU s": report.spread(rate), "Run, s": report.run_length(results[name])}
        for name, rate in rates.items()
    ]
    goals = [Goal(workload, "peer", PEER, ratios(*rates.values()), kind.target)]
    versions = report.versions("transformers", "pillow", "msgspec")
    if not kind.floor_percent:
        return Outcome(lines, goals, versions)
    share, floors = floor.share(workload, rates["Feedmill"], results, kind.floor_percent)
    versions += report.versions("opencv-python-headless")
    return Outcome(lines + floors, [*goals, share], versions)


def documents(bench: Bench) -> Path:
    if not (bench.documents / "manifest.jsonl").exists():
        raise Unmeasurable(f"{bench.documents} has no manifest.jsonl; see --documents")
    return bench.documents


def _with_words(manifest: str, textract: str, images: str | None = None) -> fm.Pipeline:
    return fm.read(manifest, textract_path=textract, images_path=images).where("len(words)", ">", 0)


def _copy(bench: Bench, kind: Kind, copies: int) -> list[str]:
    """Copies the documents, each time with other words, so that no tokenizer has seen the text."""
    source, folder = documents(bench), bench.scratch / f"pages-{kind.images}"
    lines = (source / "manifest.jsonl").read_bytes().splitlines()
    names = [orjson.loads(line)["textract-ref"] for line in lines]
    words = (word for text in corpus.texts(bench.plain) for word in text.split() if len(word) < 40)

    def next_word(old: re.Match[bytes]) -> bytes:
        if word := next(words, None):
            return old[1] + orjson.dumps(word)
        raise Unmeasurable(f"the corpus has too few words for {copies} copies of the documents")

    for number in range(copies):
        for name in names:
            copy = folder / "textract" / str(number) / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(ONE_WORD.sub(next_word, (source / "textract" / name).read_bytes()))
        if kind.images:
            (folder / "images" / str(number)).mkdir(parents=True)
            for image in (source / kind.images).iterdir():
                (folder / "images" / str(number) / image.name).symlink_to(image)
    references = ({"textract-ref": f"{n}/{name}"} for n in range(copies) for name in names)
    (folder / "manifest.jsonl").write_bytes(b"\n".join(map(orjson.dumps, references)))
    parts = ["manifest.jsonl", "textract", *(["images"] if kind.images else [])]
    return [str(folder / part) for part in parts]


def _audit(jobs: list[Job]) -> int:
    """The rows of an epoch, once both are seen to do the same work."""
    audits = _compare(jobs, "layoutlm", DRAWN)
    for job, audit in zip(jobs, audits, strict=True):
        check(job, pages.faults(audit))
    if "pixels" in audits[0]:
        _compare(jobs, "layoutlm, undisturbed", set())
    return audits[0]["rows"]


def _compare(jobs: list[Job], task: str, free: set[str]) -> list[dict[str, int]]:
    ours, theirs = (process.run(replace(job, task=task, measure="audits.layoutlm")) for job in jobs)
    differing = [n for n in sorted({*ours, *theirs} - free) if ours.get(n) != theirs.get(n)]
    check(jobs[1], [f"the {n} sum to {theirs.get(n)}, not {ours.get(n)}" for n in differing])
    return [ours, theirs]


ROWS = {name: partial(measure, kind) for name, kind in KINDS.items()}
