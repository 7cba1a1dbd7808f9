"""Word-level work on one core: `word_lm`, `vocab`, and building a large dictionary."""

import re
from dataclasses import replace
from pathlib import Path
from statistics import median

import orjson

import feedmill as fm
from benches.harness import process, report
from benches.harness.bench import Bench, progress
from benches.harness.job import Job
from benches.harness.worker import Result
from benches.workloads.words import LENGTH, SIZE

RACES = ["Work", "Peer", "Feedmill, M words/CPU s", "Peer, M words/CPU s", "Ratio", "Target"]
BUILDS = ["Work", "Wall s", "Target"]
WORD_LM_TARGET, VOCAB_TARGET, BUILD_SECONDS = 10, 5, 1


def run(bench: Bench) -> str:
    files = [_with_ascii_spaces(file, bench.scratch) for file in bench.plain]
    dictionary = fm.Dictionary.from_corpus(files, SIZE)
    saved, listed = bench.scratch / "words.dict", bench.scratch / "words.txt"
    dictionary.save(saved)
    listed.write_text("\n".join(dictionary.tokens), encoding="utf-8")
    loader = fm.read(files).encode_words(dictionary).load(rank=0, world_size=1)
    words = sum(len(record["input_ids"]) for record in loader)

    ours = Job("mill_words", "word_lm", files, str(saved), cores=process.cores(1))
    theirs = replace(ours, contender="tfdata_words", tokenizer=str(listed))
    word_lm = _cells(_word_lm(bench, ours, theirs), words, WORD_LM_TARGET)
    ours = replace(ours, task="vocab", measure="word_list")
    vocab = _cells(_vocab(bench, ours, replace(ours, contender="counter")), words, VOCAB_TARGET)
    races = [
        [f"`word_lm` {LENGTH}", "tf.data + `StaticHashTable`", *word_lm],
        ["`vocab`", "`collections.Counter`", *vocab],
    ]

    waits = [result["wall"] for result in _race(bench, replace(ours, task="from_tokens"))[0]]
    verdict = report.verdict(f"{BUILD_SECONDS} s", median(waits) < BUILD_SECONDS)
    build = ["A million words, half of them blocked", report.spread(waits), verdict]
    return f"{report.table(RACES, races)}\n\n{report.table(BUILDS, [build])}"


def _with_ascii_spaces(shard: Path, folder: Path) -> str:
    """A copy with only the white space that `tf.strings.split` knows, so that all can be exact."""
    copy = folder / f"words-{shard.name}"
    with shard.open("rb") as lines, copy.open("wb") as out:
        for record in map(orjson.loads, lines):
            record["text"] = re.sub(r"[^\S \t-\r]", " ", record["text"])
            out.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
    return str(copy)


def _race(bench: Bench, *jobs: Job) -> list[list[Result]]:
    """Each job's results, taking turns."""
    runs: list[tuple[Job, list[Result]]] = [(job, []) for job in jobs]
    for number in range(bench.rounds):
        progress(f"words: {jobs[0].task}: round {number + 1} of {bench.rounds}")
        for job, results in runs[:: -1 if number % 2 else 1]:
            results.append(process.run(job))
    return [results for _, results in runs]


def _word_lm(bench: Bench, *jobs: Job) -> list[list[Result]]:
    ours, theirs = audits = [process.run(replace(job, measure="word_audit")) for job in jobs]
    differing = [name for name in ours if ours[name] != theirs[name]]
    bench.blame(jobs[1], [f"the {n} sum to {theirs[n]:,}, not {ours[n]:,}" for n in differing])
    raced = _race(bench, *jobs)
    for job, audit, results in zip(jobs, audits, raced, strict=True):
        if any(result["rows"] != audit["rows"] for result in results):
            bench.blame(job, ["two epochs had different numbers of rows"])
    return raced


def _vocab(bench: Bench, *jobs: Job) -> list[list[Result]]:
    raced = _race(bench, *jobs)
    if len({result["digest"] for results in raced for result in results}) > 1:
        bench.blame(jobs[1], ["the words are not Feedmill's"])
    return raced


def _cells(raced: list[list[Result]], words: int, target: int) -> list[str]:
    ours, theirs = ([words / 1e6 / result["cpu"] for result in results] for results in raced)
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    verdict = report.verdict(f"{target}x", median(ratios) >= target)
    return [*map(report.spread, [ours, theirs, ratios]), verdict]
