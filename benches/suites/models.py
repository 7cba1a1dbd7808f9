"""Today's models on prose and code: pretraining from packed files, Gemma's tokenizer, loading."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from benches.contenders import FEEDMILL
from benches.harness import corpus, process, report
from benches.harness.bench import Bench, check, hub_file
from benches.harness.job import Job
from benches.harness.outcome import Goal, Outcome, fastest, ratios
from benches.suites import tokenizers
from benches.workloads import text_audit, vocabularies
from benches.workloads.text import GPT2, PROSE_AND_CODE, TASKS

OURS, PEER = "Feedmill", "gigatoken + NumPy"
TASK = TASKS["causal_lm"]
TITLES = {"llama3": "Llama 3", "qwen3": "Qwen 3", "o200k": "o200k", "gemma3": "Gemma 3"}
FORMS = ("zstd", "Parquet")
TIMES_THE_PEER, GEMMA_SHARE, LOADING_TIMES = 1.5, 0.7, 3
CHECKED_BYTES = 1_000_000
"""How much text Gemma's slow oracles get."""


def pretraining(name: str, language: str, form: str, bench: Bench) -> Outcome:
    file, eos = vocabularies.with_eos(name)
    files, model = [str(shard) for shard in _packed(bench, language, form)], str(file)
    ours = Job(FEEDMILL, TASK.name, files, model, cores=process.cores(1))
    ours = replace(ours, arguments={"model": model, "eos": eos})
    jobs = {OURS: ours, PEER: replace(ours, contender="giga")}
    check(jobs[PEER], text_audit.differences(TASK, bench.audit(ours), bench.audit(jobs[PEER]), 0))

    results = bench.briefer(1 / 4).race(jobs)
    rates = {
        who: [bench.tokens(job, run) / run["cpu"] / 1e6 for run in results[who]]
        for who, job in jobs.items()
    }
    workload = f"`{TASK.name}`, {TITLES[name]}, {PROSE_AND_CODE[language]}, {form}"
    cells = {f"{who}, M tokens/CPU s": report.spread(rate) for who, rate in rates.items()}
    goal = Goal(workload, "peer", PEER, ratios(rates[OURS], rates[PEER]), TIMES_THE_PEER)
    versions = report.versions("gigatoken")
    return Outcome([{"Workload": workload} | cells], [goal], versions, bench.describe(language))


def _packed(bench: Bench, language: str, form: str) -> list[Path]:
    folder, plain = bench.scratch / f"{language}-{form}", bench.shards(language)
    if folder.exists():
        return sorted(folder.iterdir())
    return corpus.convert(plain, folder, form) if form == "zstd" else corpus.tables(plain, folder)


def gemma(language: str, bench: Bench) -> Outcome:
    files = {
        "Llama 3": vocabularies.tokenizer_json("llama3"),
        "Gemma 3": vocabularies.tokenizer_json("gemma3"),
        "Gemma 3 `.model`": vocabularies.published("gemma3"),
    }
    jobs = {who: tokenizers.alone(str(file), bench.shards(language)) for who, file in files.items()}
    sample = corpus.sample(bench.shards(language)[0], bench.scratch / "sample", CHECKED_BYTES)
    for who, oracle in {"Gemma 3": "tokenizers 0.23", "Gemma 3 `.model`": "sentencepiece"}.items():
        ours = replace(jobs[who], files=[str(sample)])
        tokenizers.check_ids(ours, replace(ours, task=oracle))

    rates = {
        who: [(r["cold_bytes"] + r["warm_bytes"]) / (r["cold"] + r["warm"]) / 1e6 for r in runs]
        for who, runs in bench.briefer(1 / 4).race(jobs).items()
    }
    line = {"Tokenizer alone": language}
    line |= {f"{who}, MB/CPU s": report.spread(rate) for who, rate in rates.items()}
    llama, text = rates.pop("Llama 3"), PROSE_AND_CODE[language]
    goals = [
        Goal(f"{who}, {text}", "peer", "our Llama 3", ratios(rate, llama), GEMMA_SHARE)
        for who, rate in rates.items()
    ]
    return Outcome([line], goals, note=bench.describe(language))


def loading(name: str, bench: Bench) -> Outcome:
    ours = tokenizers.alone(str(vocabularies.tokenizer_json(name)), [Path(hub_file(GPT2))])
    ours = replace(ours, measure="tokenizers.loading")
    peers = {
        "tokenizers 0.23": replace(ours, task="tokenizers 0.23"),
        "tokenizers 1": replace(ours, task="tokenizers", packages=tokenizers.tokenizers_1()),
    }
    results = bench.briefer(1 / 6).race({OURS: ours} | peers)
    for who, job in peers.items():
        same = results[who][0]["digest"] == results[OURS][0]["digest"]
        check(job, [] if same else ["its first ids differ"])

    rates = {who: [1 / run["cpu"] for run in runs] for who, runs in results.items()}
    best = fastest({who: rates[who] for who in peers})
    line = {"Loading": TITLES[name]} | {
        f"{who}, CPU s": report.spread([run["cpu"] for run in runs])
        for who, runs in results.items()
    }
    times = ratios(rates[OURS], rates[best])
    goal = Goal(f"Loading {TITLES[name]}'s tokenizer", "peer", best, times, LOADING_TIMES)
    versions = [*report.versions("tokenizers"), f"tokenizers {tokenizers.TOKENIZERS_1}"]
    return Outcome([line], [goal], versions)


ROWS = {
    f"causal_lm/{name}/{language}/{form}".lower(): partial(pretraining, name, language, form)
    for name in ("llama3", "qwen3", "o200k")
    for language in PROSE_AND_CODE
    for form in FORMS
}
ROWS |= {f"gemma3/{language.lower()}": partial(gemma, language) for language in PROSE_AND_CODE}
ROWS |= {f"loading/{name}": partial(loading, name) for name in TITLES}
