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
from benches.harness.job import Job, Result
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
TASKS = {"train": ("Images, training", 3.3), "eval": ("Images, evaluation", 2.3)}
FORMS = {"420": "4:2:0", "progressive": "progressive"}
"""The photos saved again, as they are found on the web."""
WEB_QUALITY, PROGRESSIVE_TARGET = 85, 1.3
FLOOR_PERCENT = 88
IMAGES, QUICK_IMAGES, PROBES = 1000, 64, 2000
"""About how many an epoch has, and an audit of crops. No one keeps anything of a photo."""
MOST_GROWTH = 2 * images.BATCH_SIZE * images.SIDE**2 * 3 * 4
"""Two batches: how many are alive at the peak depends on timing."""


def measure(task: str, bench: Bench) -> Outcome:
    (workload, target), originals = TASKS[task], photos(bench)
    jobs = _jobs(task, folder(bench, 1))
    _audit(bench, list(jobs.values()), originals)
    floor = Floor.checked([str(photo) for photo in originals], ["simplejpeg"], "fast")
    results = bench.race(floor.jobs | jobs)
    outcome, ours = _compare(workload, target, jobs, results)
    share, floors = floor.share(workload, ours, results, FLOOR_PERCENT)
    outcome.goals.append(share)
    outcome.lines += floors
    outcome.note = f"Photos: {len(originals)}, {_weigh(originals)}; {_count(jobs):,} an epoch."
    return outcome


def measure_form(task: str, form: str, bench: Bench) -> Outcome:
    """The same work on other files. It is audited in the row of the photos as they are."""
    (workload, target), files = TASKS[task], _saved_again(bench, form)
    jobs = _jobs(task, _epoch(bench, bench.scratch / f"photos-{form}", files, 1))
    del jobs["torchvision"]  # It is the slowest by far on these, and would only lengthen the run.
    target = PROGRESSIVE_TARGET if form == "progressive" else target
    outcome, _ = _compare(f"{workload}, {FORMS[form]}", target, jobs, bench.briefer().race(jobs))
    outcome.note = f"Saved again as {FORMS[form]}: {_weigh(files)}."
    return outcome


def _jobs(task: str, root: str) -> dict[str, Job]:
    job = Job("", task, [root], "", cores=process.cores(1))
    return {name: replace(job, contender=module) for name, module in CONTENDERS.items()}


def _count(jobs: dict[str, Job]) -> int:
    return sum(1 for _ in Path(jobs["Feedmill"].files[0]).glob("*/*"))


def _weigh(files: list[Path]) -> str:
    return f"{sum(file.stat().st_size for file in files) / len(files) / 1000:.0f} kB on average"


def _compare(
    workload: str, target: float, jobs: dict[str, Job], results: dict[str, list[Result]]
) -> tuple[Outcome, list[float]]:
    """Feedmill against the fastest peer, and Feedmill's rates."""
    count = _count(jobs)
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
    goal = Goal(workload, "peer", best, ratios(ours, rates[best]), target)
    return Outcome(lines, [goal], report.versions(*PACKAGES)), ours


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
    return _epoch(bench, bench.scratch / f"photos-{times}", photos(bench), times)


def _epoch(bench: Bench, root: Path, files: list[Path], times: int) -> str:
    copies = times * ((QUICK_IMAGES if bench.quick else IMAGES) // len(files))
    return str(root) if root.exists() else _folder(root, files, copies)


def _saved_again(bench: Bench, form: str) -> list[Path]:
    root = bench.scratch / f"saved-{form}"
    if not root.exists():
        root.mkdir()
        progressive = form == "progressive"
        for number, photo in enumerate(photos(bench)):
            Image.open(photo).convert("RGB").save(
                root / f"{number:06}.jpg",
                quality=WEB_QUALITY,
                subsampling="4:2:0",
                optimize=True,
                progressive=progressive,
            )
    return sorted(root.iterdir())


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


ROWS = {
    **{task: partial(measure, task) for task in TASKS},
    **{f"{task}-{form}": partial(measure_form, task, form) for form in FORMS for task in TASKS},
    "memory": memory,
}
