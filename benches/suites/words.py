"""Word-level work on one core: `word_lm`, `vocab`, and building a large dictionary."""

import re
from dataclasses import replace
from pathlib import Path
from statistics import median

import orjson

import feedmill as fm
from benches.harness import corpus, process, report
from benches.harness.bench import Bench, check, check_rows
from benches.harness.job import Job, Result
from benches.harness.outcome import Goal, Outcome, ratios
from benches.workloads.words import LENGTH, SIZE

WORD_LM_TARGET, VOCAB_TARGET, BUILD_SECONDS = 10, 5, 1
LISTS = "pipelines.word_list"


def word_lm(bench: Bench) -> Outcome:
    files, peer = _files(bench), "tf.data"
    dictionary = fm.Dictionary.from_corpus(files, SIZE)
    saved, listed = bench.scratch / "words.dict", bench.scratch / "words.txt"
    dictionary.save(saved)
    listed.write_text("\n".join(dictionary.tokens), encoding="utf-8")
    job = Job("mill_words", "word_lm", files, str(saved), cores=process.cores(1))
    jobs = {"Feedmill": job, peer: replace(job, contender="tfdata_words", tokenizer=str(listed))}

    ours, theirs = (process.run(replace(job, measure="audits.word_lm")) for job in jobs.values())
    differing = [name for name in ours if ours[name] != theirs[name]]
    check(jobs[peer], [f"the {n} sum to {theirs[n]:,}, not {ours[n]:,}" for n in differing])
    results = bench.race(jobs)
    for name, job in jobs.items():
        check_rows(job, results[name], ours["rows"])
    outcome = _outcome(bench, f"`word_lm` {LENGTH}", results, WORD_LM_TARGET)
    return replace(outcome, versions=report.versions("tensorflow"))


def vocab(bench: Bench) -> Outcome:
    job = Job("mill_words", "vocab", _files(bench), "", LISTS, cores=process.cores(1))
    counter = replace(job, contender="counter")
    results = bench.race({"Feedmill": job, "`collections.Counter`": counter})
    digests = {run["digest"] for runs in results.values() for run in runs}
    check(counter, ["the words are not Feedmill's"] if len(digests) > 1 else [])
    return _outcome(bench, "`vocab`", results, VOCAB_TARGET)


def from_tokens(bench: Bench) -> Outcome:
    job = Job("mill_words", "from_tokens", [], "", LISTS, cores=process.cores(1))
    waits = [process.run(job)["wall"] for _ in range(bench.rounds)]
    verdict = report.verdict(f"{BUILD_SECONDS} s", median(waits) < BUILD_SECONDS)
    work = "A million words, half of them blocked"
    return Outcome([{"Work": work, "Wall s": report.spread(waits), "Target": verdict}])


def _outcome(bench: Bench, workload: str, results: dict[str, list[Result]], target: int) -> Outcome:
    words = sum(len(text.split()) for text in corpus.texts(bench.plain))
    rates = {name: [words / 1e6 / run["cpu"] for run in runs] for name, runs in results.items()}
    lines = [
        {"Workload": workload, "Contender": name, "M words/CPU s": report.spread(rate)}
        | {"Run, s": report.run_length(results[name])}
        for name, rate in rates.items()
    ]
    goal = Goal(workload, "peer", list(rates)[1], ratios(*rates.values()), target)
    return Outcome(lines, [goal], note=bench.describe("English"))


def _files(bench: Bench) -> list[str]:
    return [_with_ascii_spaces(file, bench.scratch) for file in bench.plain]


def _with_ascii_spaces(shard: Path, folder: Path) -> str:
    """A copy with only the white space that `tf.strings.split` knows, so that all can be exact."""
    copy = folder / f"words-{shard.name}"
    if copy.exists():
        return str(copy)
    with shard.open("rb") as lines, copy.open("wb") as out:
        for record in map(orjson.loads, lines):
            record["text"] = re.sub(r"[^\S \t-\r]", " ", record["text"])
            out.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
    return str(copy)


ROWS = {"word_lm": word_lm, "vocab": vocab, "from_tokens": from_tokens}
