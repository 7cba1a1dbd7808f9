"""`chat` on one core, from JSON lines to packed batches with their labels."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import orjson

import feedmill as fm
from benches.harness import corpus, process, report
from benches.harness.bench import Bench, check, check_rows
from benches.harness.job import Job
from benches.harness.outcome import Goal, Outcome, Unmeasurable, ratios
from benches.workloads.chat import LENGTH, MODEL, template

OURS = "Feedmill"
PEERS = {"`apply_chat_template` + NumPy": ("huggingface_chat", 40), "Zephon": ("zephon_chat", 1)}
MOST_TURNS, MOST_CHARACTERS = 8, 1000
Record = dict[str, Any]


def _says(role: str, content: str) -> Record:
    return {"role": role, "content": content}


def _alternating(texts: list[str]) -> Record:
    return {"messages": [_says(("user", "assistant")[n % 2], it) for n, it in enumerate(texts)]}


def _from_text(shard: Path) -> Iterator[Record]:
    """The lines of each document, as the turns of conversations."""
    for text in corpus.texts([shard]):
        lines = [line.strip()[:MOST_CHARACTERS] for line in text.splitlines() if line.strip()]
        del lines[len(lines) // 2 * 2 :]
        for at in range(0, len(lines), MOST_TURNS):
            yield _alternating(lines[at : at + MOST_TURNS])


def _public(bench: Bench, name: str) -> list[Record]:
    file = bench.data.parent / "chat" / f"{name}_en_demo.json"
    if not file.exists():
        raise Unmeasurable(f"there is no {file}")
    return list(orjson.loads(file.read_bytes()))


def _with_tools(record: Record) -> Record:
    def message(turn: Record) -> Record:
        if turn["from"] != "function_call":
            roles = {"human": "user", "gpt": "assistant", "observation": "tool"}
            return _says(roles[turn["from"]], turn["value"])
        call = {"type": "function", "function": orjson.loads(turn["value"])}
        return _says("assistant", "") | {"tool_calls": [call]}

    tools = [{"type": "function", "function": tool} for tool in orjson.loads(record["tools"])]
    return {"messages": list(map(message, record["conversations"])), "tools": tools or None}


def _write(bench: Bench, name: str, records: Iterable[Record]) -> str:
    """A shard in a folder of its own, of the conversations that fit a row."""
    file = bench.scratch / f"chat-{name}" / "0.jsonl"
    file.parent.mkdir(exist_ok=True)
    lines = [orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records]
    numbered = fm.from_records(orjson.loads(line) | {"n": n} for n, line in enumerate(lines))
    kept = numbered.encode_chat(MODEL, LENGTH, overlong="drop", template=template("qwen2_5"))
    file.write_bytes(b"".join(lines[row["n"]] for row in kept.keep("n")))
    return str(file)


def made_of_text(bench: Bench) -> Outcome:
    files = [_write(bench, str(n), _from_text(shard)) for n, shard in enumerate(bench.plain)]
    return _measure(bench, "turns of English text", "smollm2", files)


def public(bench: Bench) -> Outcome:
    def alpaca(record: Record) -> Record:
        question = f"{record['instruction']}\n{record['input']}".strip()
        return _alternating([question, record["output"]])

    records = [*map(alpaca, _public(bench, "alpaca")), *_public(bench, "kto")]
    return _measure(bench, "public chats", "smollm2", [_write(bench, "public", records)])


def tools(bench: Bench) -> Outcome:
    file = _write(bench, "tools", map(_with_tools, _public(bench, "glaive_toolcall")))
    return _measure(bench, "public chats with tools", "qwen2_5", [file])


def _measure(bench: Bench, data: str, stock: str, files: list[str]) -> Outcome:
    """The peers read only the first file."""
    workload, first = f"`chat` {LENGTH}, {data}", files[:1]
    ours = Job("mill_chat", stock, files, "", cores=process.cores(1))
    jobs = {OURS: ours} | {
        n: replace(ours, contender=m, files=first) for n, (m, _) in PEERS.items()
    }
    audit = partial(replace, measure="audits.chat")
    audits = {name: process.run(audit(job)) for name, job in jobs.items()}
    expected = process.run(audit(ours, files=first))
    for name in PEERS:
        found = audits[name]
        wrong = [key for key in expected if key != "rows" and found[key] != expected[key]]
        check(jobs[name], [f"the {n} come to {found[n]:,}, not {expected[n]:,}" for n in wrong])

    results, rates, lines = bench.race(jobs), {}, []
    for name, job in jobs.items():
        check_rows(job, results[name], audits[name]["rows"])
        rows = fm.read(job.files).encode_chat(MODEL, template=template(stock)).keep("input_ids")
        tokens = sum(len(row["input_ids"]) for row in rows)
        rates[name] = [tokens / 1e6 / run["cpu"] for run in results[name]]
        lines.append(
            {
                "Workload": workload,
                "Contender": name,
                "M tokens read": f"{tokens / 1e6:.2f}",
                "Rows filled": f"{tokens / (audits[name]['rows'] * LENGTH):.1%}",
                "M tokens/CPU s": report.spread(rates[name]),
                "Run, s": report.run_length(results[name]),
            }
        )
    goals = [
        Goal(workload, "peer", name, ratios(rates[OURS], rates[name]), target)
        for name, (_, target) in PEERS.items()
    ]
    return Outcome(lines, goals, report.versions("transformers", "tokenizers", "zephon"))


def turns(bench: Bench) -> Outcome:
    """The cost of a turn, in conversations of few and of many."""
    texts = [it["content"] for record in _from_text(bench.plain[0]) for it in record["messages"]]
    line = {"Template": "Qwen3"}
    for size in (4, 40, 400, 4000):
        starts = range(0, len(texts) - size, size)
        file = bench.scratch / "turns.jsonl"
        file.write_bytes(
            b"\n".join(orjson.dumps(_alternating(texts[n : n + size])) for n in starts)
        )
        pipe, costs = fm.read(file).encode_chat(MODEL, template=template("qwen3")), []
        for _ in range(bench.rounds):
            loader, start = pipe.keep("labels").load(threads=1), time.process_time()
            loader.advance(len(starts))
            costs.append(1e6 * (time.process_time() - start) / max(len(starts) * size, 1))
        line[f"µs a turn, of {size:,}"] = report.spread(costs)
    return Outcome([line])


ROWS = {"text": made_of_text, "public": public, "tools": tools, "turns": turns}
