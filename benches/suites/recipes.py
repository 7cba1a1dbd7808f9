"""DeiT's and DINO's recipes, and large photos, on one core."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

from benches.harness import process, report
from benches.harness.bench import Bench, check, check_rows
from benches.harness.job import Job
from benches.harness.outcome import Goal, Outcome, ratios
from benches.suites import images
from benches.workloads import recipes

TASKS = {
    "deit": ("DeiT's recipe", "timm", 4.0),
    "dino": ("DINO's ten crops", "torchvision", 7.0),
    "large": ("12-megapixel photos", "Pillow", 1.5),
}
LARGE_PHOTOS, QUICK_LARGE_PHOTOS = 16, 2
TILE = (504, 378)


def measure(task: str, bench: Bench) -> Outcome:
    workload, peer, target = TASKS[task]
    folder = _large_photos(bench) if task == "large" else images.folder(bench, 1)
    job = Job("mill_vision", task, [folder], "", cores=process.cores(1))
    jobs = {"Feedmill": job, peer: replace(job, contender="pillow_vision")}
    ours, theirs = (process.run(replace(job, measure="audits.vision")) for job in jobs.values())
    check(jobs[peer], recipes.faults(task, theirs, ours))

    results, count = bench.race(jobs), sum(1 for _ in Path(folder).glob("*/*"))
    for name, job in jobs.items():
        check_rows(job, results[name], count * (2 if task == "dino" else 1))
    rates = {name: [count / run["cpu"] for run in results[name]] for name in jobs}
    lines = [
        {"Workload": workload, "Contender": name, "Images/CPU s": report.spread(rate)}
        | {"Run, s": report.run_length(results[name])}
        for name, rate in rates.items()
    ]
    goal = Goal(workload, "peer", peer, ratios(rates["Feedmill"], rates[peer]), target)
    return Outcome(lines, [goal], report.versions("pillow", "timm", "torch", "torchvision"))


def _large_photos(bench: Bench) -> str:
    """Mosaics of the photos, which have a real photo's detail at a camera's size."""
    root, (width, height) = bench.scratch / "large-photos", recipes.LARGE
    tiles = [Image.open(file).convert("RGB").resize(TILE) for file in images.photos(bench)]
    places = [(x, y) for x in range(0, width, TILE[0]) for y in range(0, height, TILE[1])]
    for number in range(QUICK_LARGE_PHOTOS if bench.quick else LARGE_PHOTOS):
        mosaic = Image.new("RGB", recipes.LARGE)
        for at, place in enumerate(places):
            mosaic.paste(tiles[(at + 15 * number) % len(tiles)], place)
        (root / str(number)).mkdir(parents=True, exist_ok=True)
        mosaic.save(root / str(number) / "0.jpg", quality=90)
    return str(root)


ROWS = {task: partial(measure, task) for task in TASKS}
