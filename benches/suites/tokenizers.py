"""Our tokenizer alone beside the fastest exact ones, for each family, cold and warm."""

import subprocess
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benches.harness import process, report
from benches.harness.bench import Bench, check, hub_file
from benches.harness.job import Job
from benches.harness.outcome import Goal, Outcome, Unmeasurable, fastest, ratios
from benches.workloads import vocabularies
from benches.workloads.text import BERT, GPT2, LANGUAGES, T5

TARGET = 1.2
TOKENIZERS_1 = "1.0.0"
"""It cannot be installed beside 0.23, which `transformers` needs and the other suites use."""


@dataclass(frozen=True)
class Family:
    title: str
    model: str
    peers: tuple[str, ...]
    """Their packages."""
    slow: tuple[str, ...] = ()
    """The peers that read only one shard. They are no faster warm than cold."""
    file: str = "tokenizer.json"
    target: float = TARGET


FAMILIES = {
    "wordpiece": Family("WordPiece", BERT, ("nanotoken", "tokenizers"), ("tokenizers",)),
    "bpe": Family("Byte BPE", GPT2, ("gigatoken", "fastokens", "tokenizers")),
    "unigram": Family("Unigram", T5, ("splintr-rs", "tokenizers"), ("tokenizers",)),
    "spiece": Family(
        "Unigram `.model`", T5, ("sentencepiece",), ("sentencepiece",), "spiece.model"
    ),
}


def alone(tokenizer: str, files: list[Path]) -> Job:
    """Our tokenizer alone, on one core."""
    measure, paths = "tokenizers.cold_then_warm", [str(file) for file in files]
    return Job("encoders", "feedmill", paths, tokenizer, measure, cores=process.cores(1))


def measure(family: Family, language: str, bench: Bench) -> Outcome:
    return race(family, hub_file(family.model, family.file), language, bench)


def race(family: Family, file: str, language: str, bench: Bench) -> Outcome:
    ours = alone(file, bench.shards(language))
    jobs, versions = {"Feedmill": ours}, []
    for peer in family.peers:
        few = peer in family.slow and not bench.all_shards
        job = replace(ours, task=peer, files=ours.files[: 1 if few else None])
        if peer == "tokenizers":
            jobs["tokenizers 1"] = replace(job, packages=tokenizers_1())
            versions.append(f"tokenizers {TOKENIZERS_1}")
        else:
            jobs[peer] = job
            versions += report.versions(peer.split()[0])
    check_ids(*jobs.values())

    results = bench.briefer(1 / 3).race(jobs)
    rates = {
        heat: {
            name: [run[f"{heat}_bytes"] / run[heat] / 1e6 for run in runs]
            for name, runs in results.items()
        }
        for heat in ("cold", "warm")
    }
    goals = []
    for heat, rate in rates.items():
        best = fastest({name: rate[name] for name in rate if name != "Feedmill"})
        workload = f"{family.title}, {LANGUAGES[language]}, {heat}"
        goals.append(
            Goal(workload, "peer", best, ratios(rate["Feedmill"], rate[best]), family.target)
        )
    lines = [
        {"Family": family.title, "Text": language, "Tokenizer": name}
        | {"MB read": f"{(runs[0]['cold_bytes'] + runs[0]['warm_bytes']) / 1e6:.1f}"}
        | {f"{heat.capitalize()}, MB/CPU s": report.spread(rates[heat][name]) for heat in rates}
        | {"Run, s": report.run_length(runs)}
        for name, runs in results.items()
    ]
    return Outcome(lines, goals, versions, bench.describe(language))


def check_ids(ours: Job, *peers: Job) -> None:
    """A peer may read only the first of our files."""

    def digests(job: Job) -> list[int]:
        return process.run(replace(job, measure="tokenizers.digests"))["digests"]

    whole = digests(ours)
    for job in peers:
        theirs = digests(job)
        expected = whole if job.files == ours.files else whole[: len(theirs)]
        wrong = sum(a != b for a, b in zip(expected, theirs, strict=True))
        check(job, [f"{wrong} of {len(expected)} documents have other ids"] if wrong else [])


def tokenizers_1() -> str:
    try:
        return str(vocabularies.package(f"tokenizers=={TOKENIZERS_1}"))
    except subprocess.CalledProcessError as error:
        raise Unmeasurable(f"tokenizers {TOKENIZERS_1} could not be installed") from error


ROWS = {
    f"{name}/{language.lower()}": partial(measure, family, language)
    for language in LANGUAGES
    for name, family in FAMILIES.items()
}
