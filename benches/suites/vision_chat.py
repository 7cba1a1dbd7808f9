"""`chat` for vision-language models on one core, from JSON lines and JPEG files to batches."""

import itertools
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import orjson

from benches.harness import corpus, process, report
from benches.harness.bench import Bench, check, check_rows
from benches.harness.job import Job
from benches.harness.outcome import Goal, Outcome, ratios
from benches.suites import images
from benches.workloads import vision_chat

OURS, TARGET = "Feedmill", 5
PILLOW, TORCH = "Its processor, Pillow", "Its processor, torchvision"
MODELS = {"smolvlm": ("SmolVLM", 96), "qwen": ("Qwen2.5-VL", 240)}
QUICK_COUNT, ANSWER_CHARACTERS = 3, 400


def _write(bench: Bench, name: str, count: int) -> str:
    """Conversations of a photo, a question, and an answer from the English text."""
    folder, lines = bench.scratch / f"vision-chat-{name}", []
    folder.mkdir()
    pairs = zip(images.photos(bench), corpus.texts(bench.plain[:1]), strict=False)
    for number, (photo, text) in enumerate(itertools.islice(pairs, count)):
        shutil.copyfile(photo, folder / f"{number}.jpg")
        question = [{"type": "image"}, {"type": "text", "text": "Describe this photo."}]
        answer = [{"type": "text", "text": text[:ANSWER_CHARACTERS]}]
        messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        lines.append(orjson.dumps({"messages": messages, "images": [f"{number}.jpg"]}))
    (folder / "chats.jsonl").write_bytes(b"\n".join(lines))
    return str(folder / "chats.jsonl")


def measure(name: str, bench: Bench) -> Outcome:
    label, count = MODELS[name]
    count, workload = QUICK_COUNT if bench.quick else count, f"`chat` with photos, {label}"
    is_qwen = name == "qwen"
    model = vision_chat.write_qwen(bench.scratch / name) if is_qwen else vision_chat.SMOLVLM
    few = max(count // 8, 1)
    files, first = [_write(bench, name, count)], [_write(bench, f"{name}-few", few)]
    ours = Job("mill_vision_chat", name, files, model, cores=process.cores(1))
    peer = partial(replace, ours, contender="huggingface_vision_chat")
    jobs = {OURS: ours, PILLOW: peer(task="pil", files=first), TORCH: peer(task="torchvision")}
    audits = {
        title: process.run(replace(job, measure="audits.vision_chat", files=first))
        for title, job in jobs.items()
    }
    # torchvision's resize rounds otherwise than Pillow's.
    for title, key in [(PILLOW, "values"), (PILLOW, "checksum"), (TORCH, "values")]:
        differs = audits[title][key] != audits[OURS][key]
        check(jobs[title], [f"the pixels' {key} differ from ours"] * differs)

    results, counts = bench.race(jobs), {OURS: count, PILLOW: few, TORCH: count}
    for title in (PILLOW, TORCH):
        check_rows(jobs[title], results[title], counts[title])
    rates = {title: [counts[title] / run["cpu"] for run in results[title]] for title in jobs}
    lines = [
        {"Workload": workload, "Contender": title, "Conversations/CPU s": report.spread(rate)}
        | {"Run, s": report.run_length(results[title])}
        for title, rate in rates.items()
    ]
    fastest = max(PILLOW, TORCH, key=lambda title: sorted(rates[title])[len(rates[title]) // 2])
    goal = Goal(workload, "peer", fastest, ratios(rates[OURS], rates[fastest]), TARGET)
    return Outcome(lines, [goal], report.versions("pillow", "torchvision", "transformers"))


def memory(bench: Bench) -> Outcome:
    """The peak over an epoch of Qwen's conversations, and over ten times as many."""
    file = Path(_write(bench, "memory", QUICK_COUNT if bench.quick else MODELS["qwen"][1]))
    model, lines = vision_chat.write_qwen(bench.scratch / "qwen"), file.read_bytes().splitlines()
    line = {"Workload": "`chat` with photos, Qwen2.5-VL"}
    for times in (1, 10):
        file.write_bytes(b"\n".join(lines * times))
        peak = process.run(Job("mill_vision_chat", "qwen", [str(file)], model))["peak_bytes"]
        line[f"Peak MB, {len(lines) * times:,} conversations"] = f"{peak / 1e6:.0f}"
    return Outcome([line])


ROWS = {name: partial(measure, name) for name in MODELS} | {"memory": memory}
