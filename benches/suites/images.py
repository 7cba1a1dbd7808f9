"""Photos on one core, for training and for evaluation, and the memory that more of them take."""

import os
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

from benches.harness import process, report
from benches.harness.bench import Bench, progress
from benches.harness.job import Job
from benches.workloads import images

CONTENDERS = {
    "Feedmill": "mill_images",
    "OpenCV": "opencv",
    "tf.data": "tfdata_images",
    "torchvision": "vision",
}
PACKAGES = ["opencv-python-headless", "tensorflow", "torch", "torchvision"]
TASKS = {"train": ("Training", 1.6), "eval": ("Evaluation", 1.1)}
IMAGES = 2000
"""About how many an epoch has. No contender keeps anything from one copy of a photo to the next."""
MOST_GROWTH = 2 * images.BATCH_SIZE * images.SIDE**2 * 3 * 4
"""Two batches: how many are alive at the peak depends on timing."""


def run(bench: Bench) -> str:
    photos = sorted(p for p in bench.photos.glob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        return "Not run: the folder of `--photos` holds no JPEG files."
    files = [photo.read_bytes() for photo in photos]
    copies = max(IMAGES // len(files), 1)
    folder = _folder(bench.scratch / "photos", files, copies)
    audited = {
        "train": _folder(bench.scratch / "probes", [_probe(bench.scratch)], IMAGES),
        "eval": _folder(bench.scratch / "once", files, 1),
    }
    rows = []
    for task, (title, target) in TASKS.items():
        job = Job("", task, [folder], "", measure="image_epoch", cores=process.cores(1))
        jobs = [replace(job, contender=module) for module in CONTENDERS.values()]
        _audit(bench, jobs, audited[task])
        ours, *peers = rates = _race(bench, jobs, copies * len(files))
        ratios = [rate / max(others) for rate, *others in zip(ours, *peers, strict=True)]
        verdict = report.verdict(f"{target}x", median(ratios) >= target)
        rows.append([title, *map(report.spread, [*rates, ratios]), verdict])
    speed = report.table(["Images/CPU s", *CONTENDERS, "Times the fastest peer", "Target"], rows)

    tenfold = _folder(bench.scratch / "tenfold", files, 10 * copies)
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    mean = sum(map(len, files)) / len(files) / 1000
    note = f"Photos: {len(files)}, of {mean:.0f} kB on average, {copies} times each. {versions}."
    return f"{speed}\n\n{_memory(folder, tenfold)}\n\n{note}"


def _folder(root: Path, files: list[bytes], copies: int) -> str:
    """A class folder for each file, with so many links to it."""
    for label, content in enumerate(files):
        first = root / f"{label:06}" / "0.jpg"
        first.parent.mkdir(parents=True)
        first.write_bytes(content)
        for copy in range(1, copies):
            os.link(first, first.with_stem(str(copy)))
    # One class alone would be taken for the root.
    if len(files) == 1:
        (root / "other").mkdir()
        os.link(first, root / "other" / first.name)
    return str(root)


def _probe(folder: Path) -> bytes:
    y, x = np.meshgrid(*(np.linspace(0, 255, side) for side in images.PROBE), indexing="ij")
    pixels = np.stack([x, y, np.full_like(x, 128)], -1).round().astype(np.uint8)
    Image.fromarray(pixels).save(folder / "probe.jpg", quality=95, subsampling=0)
    return (folder / "probe.jpg").read_bytes()


def _audit(bench: Bench, jobs: list[Job], folder: str) -> None:
    progress(f"images: {jobs[0].task}: checking that all do the same work")
    audits = [process.run(replace(job, files=[folder], measure="image_audit")) for job in jobs]
    for job, audit in zip(jobs, audits, strict=True):
        bench.blame(job, images.faults(audit, audits[0]))


def _race(bench: Bench, jobs: list[Job], count: int) -> list[list[float]]:
    """Each job's images per CPU second, taking turns."""
    runs: list[tuple[Job, list[float]]] = [(job, []) for job in jobs]
    for number in range(bench.rounds):
        progress(f"images: {jobs[0].task}: round {number + 1} of {bench.rounds}")
        for job, rates in runs[:: -1 if number % 2 else 1]:
            result = process.run(job)
            rates.append(result["rows"] / result["cpu"])
            if result["rows"] < count:
                bench.blame(job, [f"an epoch had {result['rows']} images, not {count}"])
    return [rates for _, rates in runs]


def _memory(*folders: str) -> str:
    progress("images: memory")
    job = Job(CONTENDERS["Feedmill"], "train", [], "", measure="image_epoch", threads=2)
    few, many = results = [process.run(replace(job, files=[folder])) for folder in folders]
    growth = many["peak_bytes"] - few["peak_bytes"]
    header = ["Peak memory", *(f"{result['rows']:,} images" for result in results), "Target"]
    peaks = [f"{result['peak_bytes'] / 1e6:.0f} MB" for result in results]
    verdict = report.verdict("within two batches", growth <= MOST_GROWTH)
    return report.table(header, [["Training, on two threads", *peaks, verdict]])
