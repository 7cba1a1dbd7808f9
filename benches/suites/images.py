"""Photos on one core, for training and for evaluation, and the memory that more of them take."""

import os
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benches.harness import process, report
from benches.harness.bench import Bench, check, check_rows
from benches.harness.job import Job
from benches.harness.outcome import Goal, Outcome, Unmeasurable, fastest, ratios
from benches.suites.decoding import Floor
from benches.workloads import images

CONTENDERS = {
    "Feedmill": "mill_images",
    "OpenCV": "opencv",
    "tf.data": "tfdata_images",
    "torchvision": "vision",
}
PACKAGES = ["opencv-python-headless", "tensorflow", "torch", "torchvision", "simplejpeg"]
TASKS = {"train": ("Images, training", 2.3), "eval": ("Images, evaluation", 1.4)}
FLOOR_PERCENT = 88
IMAGES, QUICK_IMAGES, PROBES = 1000, 64, 2000
"""About how many an epoch has, and an audit of crops. No one keeps anything of a photo."""
MOST_GROWTH = 2 * images.BATCH_SIZE * images.SIDE**2 * 3 * 4
"""Two batches: how many are alive at the peak depends on timing."""


def measure(task: str, bench: Bench) -> Outcome:
    (workload, target), originals = TASKS[task], photos(bench)
    job = Job("", task, [folder(bench, 1)], "", cores=process.cores(1))
    jobs = {name: replace(job, contender=module) for name, module in CONTENDERS.items()}
    _audit(bench, list(jobs.values()), originals)
    floor = Floor.checked([str(photo) for photo in originals], ["simplejpeg"], "fast")
    results = bench.race(floor.jobs | jobs)

    count = sum(1 for _ in Path(job.files[0]).glob("*/*"))
    for name, job in jobs.items():
        check_rows(job, results[name], count)
    rates = {name: [count / run["cpu"] for run in results[name]] for name in jobs}
    lines = [
        {"Workload": workload, "Contender": name, "Images/CPU s": report.spread(rate)}
        | {"Run, s": report.run_length(results[name])}
        for name, rate in rates.items()
    ]
    ours = rates.pop("Feedmill")
    best = fastest(rates)
    share, floors = floor.share(workload, ours, results, FLOOR_PERCENT)
    goals = [Goal(workload, "peer", best, ratios(ours, rates[best]), target), share]
    mean = sum(photo.stat().st_size for photo in originals) / len(originals) / 1000
    note = f"Photos: {len(originals)}, of {mean:.0f} kB on average; {count:,} an epoch."
    return Outcome(lines + floors, goals, report.versions(*PACKAGES), note)


def memory(bench: Bench) -> Outcome:
    job = Job(CONTENDERS["Feedmill"], "train", [], "", threads=2)
    results = [process.run(replace(job, files=[folder(bench, times)])) for times in (2, 10)]
    few, many = (result["peak_bytes"] for result in results)
    peaks = {f"{run['rows']:,.0f} images": f"{run['peak_bytes'] / 1e6:.0f} MB" for run in results}
    verdict = report.verdict("within two batches", many - few <= MOST_GROWTH)
    return Outcome([{"Peak memory": "Training, on two threads"} | peaks | {"Target": verdict}])


def photos(bench: Bench) -> list[Path]:
    found = sorted(p for p in bench.photos.glob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not found:
        raise Unmeasurable(f"{bench.photos} holds no JPEG files; see --photos")
    return found[: QUICK_IMAGES if bench.quick else IMAGES]


def folder(bench: Bench, times: int) -> str:
    """Class folders with `times` the images of an epoch."""
    root, originals = bench.scratch / f"photos-{times}", photos(bench)
    copies = times * ((QUICK_IMAGES if bench.quick else IMAGES) // len(originals))
    return str(root) if root.exists() else _folder(root, originals, copies)


def _folder(root: Path, files: list[Path], copies: int) -> str:
    """A class folder for each file, with so many links to it."""
    for label, file in enumerate(files):
        first = root / f"{label:06}" / "0.jpg"
        first.parent.mkdir(parents=True)
        shutil.copyfile(file, first)
        for copy in range(1, copies):
            os.link(first, first.with_stem(str(copy)))
    # One class alone would be taken for the root.
    if len(files) == 1:
        (root / "other").mkdir()
        os.link(first, root / "other" / first.name)
    return str(root)


def _probe(folder: Path) -> Path:
    y, x = np.meshgrid(*(np.linspace(0, 255, side) for side in images.PROBE), indexing="ij")
    pixels = np.stack([x, y, np.full_like(x, 128)], -1).round().astype(np.uint8)
    Image.fromarray(pixels).save(folder / "probe.jpg", quality=95, subsampling=0)
    return folder / "probe.jpg"


def _audit(bench: Bench, jobs: list[Job], originals: list[Path]) -> None:
    files, copies = ([_probe(bench.scratch)], PROBES) if jobs[0].task == "train" else (originals, 1)
    audited = [_folder(bench.scratch / f"audit-{jobs[0].task}", files, copies)]
    audits = [process.run(replace(job, files=audited, measure="audits.photos")) for job in jobs]
    for job, audit in zip(jobs, audits, strict=True):
        check(job, images.faults(audit, audits[0]))


ROWS = {task: partial(measure, task) for task in TASKS} | {"memory": memory}
