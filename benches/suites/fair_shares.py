"""What a job sees within its steps on data that is hard to share, and what that costs."""

import itertools
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import feedmill as fm
from benches.harness import corpus, process, report
from benches.harness.bench import Bench
from benches.harness.job import Job, Result
from benches.harness.outcome import Outcome
from benches.workloads import skewed
from benches.workloads.coverage import Documents
from benches.workloads.text import GPT2

Line = dict[str, str]
FIRST_BATCH_SECONDS, RESUME_SECONDS = 1, 60


def _line(case: str, figure: str, target: str = "", met: bool = True) -> Line:
    return {"Case": case, "Figure": figure, "Target": target and report.verdict(target, met)}


def _run(measure: str, pipe: fm.Pipeline, batches: int | None, **options: Any) -> Result:
    """Measures `pipe` in a process of its own. The `options` are those of a `Job` and of `load`."""
    own = {"threads": options.pop("threads", 1), "state": options.pop("state", None)}
    job = Job("mill_recipe", str(pipe), [], "", measure, arguments=options, batches=batches, **own)
    return process.run(job)


def _start(
    bench: Bench, case: str, pipe: fm.Pipeline, target: int = FIRST_BATCH_SECONDS, **options: Any
) -> Line:
    waits = [_run("footprint.cpu", pipe, 0, **options)["first"] for _ in range(bench.rounds)]
    verdict = report.verdict(f"{target} s", median(waits) <= target)
    return {"Start": case, "First batch, CPU s": report.spread(waits), "Target": verdict}


def _column(batches: Iterable[dict[str, Any]], name: str) -> np.ndarray:
    return np.concatenate([batch[name] for batch in batches])


def rescale(suffix: str, files: int, ranks: int, _: Bench, folder: Path) -> Iterator[Line]:
    records, size = 240_000, 25
    data = skewed.numbered(folder / "data", suffix, files, records)
    pipe, ids, state = fm.read(data).keep("id").shuffle().repeat().batch(size), [], None
    for lanes, epochs in [(ranks, 0.2), (2 * ranks, 0.7)]:
        loader = pipe.load(lanes=lanes)
        if state:
            loader.load_state_dict(state)
        steps = round(epochs * records / size / lanes)
        ids += _column(itertools.islice(loader, steps * lanes), "id").tolist()
        state = loader.state_dict()
    repeats = 1 - len(set(ids)) / len(ids)
    case = f"{files} `{suffix}` files, from {ranks} ranks to {2 * ranks} at 0.2 epochs, up to 0.9"
    yield _line(case, f"{repeats:.2%} of the rows are repeats", "under 1%", repeats < 0.01)


def uneven(bench: Bench, folder: Path) -> Iterator[Line]:
    data, size = skewed.uneven(folder, bench.plain, 64, 125_000_000), 8
    documents, rows = Documents(data), fm.read(data).shuffle().causal_lm(GPT2, 1024)
    shards = f"64 uneven shards of {documents.tokens / 1e6:.0f} M tokens"
    dropping, endless = rows.batch(size, "drop"), rows.repeat().batch(size)
    for ranks in (8, 64):
        lost = documents.unseen(dropping.load(lanes=ranks))
        case = f'`"drop"` on {shards}, {ranks} ranks'
        yield _line(case, f"{lost:.2%} of the tokens are lost", "under 2%", lost < 0.02)
        steps = round(documents.tokens / 1024 / size / ranks)
        unseen = documents.unseen(endless.take(steps * ranks).load(lanes=ranks))
        case = f"`repeat` on the same for one epoch's steps, {ranks} ranks"
        yield _line(case, f"{unseen:.2%} are never seen", "under 3%", unseen < 0.03)
    yield _start(bench, "The uneven shards, one rank of 64", endless, rank=40, world_size=64)
    error = abs(dropping.plan()["tokens"] / documents.tokens - 1)
    yield _line("`plan` on the same", f"{error:.1%} off in tokens", "under 5%", error < 0.05)


def one_file(bench: Bench, folder: Path) -> Iterator[Line]:
    ranks, epochs, spreads = 32, 20, []
    texts = list(itertools.islice(corpus.texts(bench.plain), 1000))
    content = skewed.lines({"id": n, "text": text} for n, text in enumerate(texts))
    for name in ("a.jsonl.zst", "a.jsonl"):
        pipe = fm.read(skewed.write(folder / name, content)).keep("id").shuffle().repeat()
        seen = np.zeros(len(texts), int)
        for rank in range(ranks):
            # Each rank takes as much text, as it would in packed rows.
            loader = pipe.load(rank=rank, world_size=ranks, threads=1)
            left = epochs * sum(map(len, texts)) // ranks
            while left > 0:
                number = next(loader)["id"]
                seen[number] += 1
                left -= len(texts[number])
        spreads.append((f"{seen.min()} to {seen.max()} times", seen.std()))
    (compressed, deviation), (plain, usual) = spreads
    figure = f"Documents come {compressed}, and from a plain file {plain}"
    case = f"One zstd file on {ranks} ranks for {epochs} epochs"
    yield _line(case, figure, "as evenly", deviation <= 1.1 * usual)


def _one_plain_file(bench: Bench, folder: Path) -> Path:
    return skewed.write(folder / "all.jsonl", b"".join(map(Path.read_bytes, bench.plain)))


def small_source(bench: Bench, folder: Path) -> Iterator[Line]:
    small, ranks, length = _one_plain_file(bench, folder), 1024, 32_768
    parts = (fm.read(path) for path in (small, skewed.linked(folder / "web", [small], 2000)))
    pipe = fm.mix(*(part.causal_lm(GPT2, length) for part in parts)).shuffle().repeat().batch(1)
    given: list[Counter[str]] = [Counter(), Counter()]
    for rank in range(0, ranks, 103):
        loader = pipe.load(rank=rank, world_size=ranks, threads=1)
        loader.advance(40)
        for sums, source in zip(given, loader.stats()["sources"], strict=True):
            sums.update(rows=source["rows"], tokens=source["tokens"])
    share = given[0]["tokens"] / (given[0] + given[1])["tokens"]
    padding = 1 - given[0]["tokens"] / given[0]["rows"] / length
    yield _line(
        f"{corpus.size([small]) / 1e6:.0f} MB at weight 0.5 in a mix, length 32,768, 1,024 ranks",
        f"{share:.1%} of the tokens, in rows that are {padding:.2%} padding",
        "within 1 point, under 1%",
        abs(share - 0.5) <= 0.01 and padding < 0.01,
    )
    yield _start(bench, "That mix, one rank of 1,024", pipe, rank=700, world_size=ranks)


def validation(_: Bench, __: Path) -> Iterator[Line]:
    ends, counts = [0, 1000, 1277, 1286], []
    parts = [fm.from_records({"id": n} for n in range(*span)) for span in itertools.pairwise(ends)]
    for ranks in (1, 3, 8, 64):
        batches = list(fm.mix(*parts).batch(8, "pad").load(lanes=ranks))
        counts.append(len(set(_column(batches, "id")[_column(batches, "_mask")])))
    case = "Three validation sets in a finite mix, on 1, 3, 8 and 64 ranks"
    yield _line(case, f"At least {min(counts):,} of 1,286 rows", "all", min(counts) == ends[-1])


def sorted_shards(bench: Bench, folder: Path) -> Iterator[Line]:
    data = skewed.sorted_shards(folder, bench.plain, 64, 96_000_000)
    pipe = fm.read(data).keep("source").shuffle().repeat().batch(256)
    # That is nine tenths of the way through the files that are opened first.
    steps = int(0.9 / 4 * pipe.plan()["stages"][0]["sources"][0]["steps_per_epoch"])
    loader = pipe.load()
    sources = _column(itertools.islice(loader, steps), "source").reshape(steps, -1, 1)
    shares = (sources == np.arange(skewed.SOURCES)).mean(axis=1)
    fewest = (shares > 0).sum(axis=1).min()
    variation = np.abs(shares - 1 / skewed.SOURCES).sum(axis=1).mean() / 2
    yield _line(
        "64 zstd shards of 96 MB sorted into 8 sources, batches of 256",
        f"{fewest} sources in every batch; total variation {variation:.3f} (0.07)",
        "all 8, under 0.10",
        fewest == skewed.SOURCES and variation < 0.1,
    )
    yield _start(bench, "The sorted shards", pipe)
    yield _start(bench, "The sorted shards, one rank of 64", pipe, rank=40, world_size=64)
    case = "The sorted shards, resumed late in 16 open files"
    yield _start(bench, case, pipe, RESUME_SECONDS, state=loader.state_dict())


def sorted_table(bench: Bench, folder: Path) -> Iterator[Line]:
    table = skewed.sorted_table(folder / "a.parquet", 10_000, 50_000, 100)
    pipe = fm.read(table).shuffle().batch(256, "drop")
    classes = np.mean([len(set(batch["label"])) for batch in pipe])
    case = "10,000 Parquet rows of 50 kB sorted into 100 classes, batches of 256"
    yield _line(case, f"{classes:.0f} classes a batch (93)", "75", classes >= 75)
    yield _start(bench, "The sorted Parquet rows", pipe)


def books(bench: Bench, folder: Path) -> Iterator[Line]:
    texts = skewed.passages(bench.plain, 500_000)
    path = skewed.write(folder / "a.jsonl", skewed.lines({"text": text} for text in texts))
    pipe = fm.read(path).shuffle().causal_lm(GPT2, 1024).batch(64, "drop")
    loader = pipe.load()
    found = np.mean([len({row[0] for row in loader.origins()}) for _ in loader])
    ideal = len(texts) * (1 - (1 - 1 / len(texts)) ** 64)
    case = f"{len(texts)} books of 500 kB, batches of 64 rows"
    yield _line(case, f"{found:.0f} books a batch ({ideal:.0f})", "35", found >= 35)
    yield _start(bench, "The books", pipe)


def lost_rank(bench: Bench, folder: Path) -> Iterator[Line]:
    data = skewed.linked(folder / "data", [_one_plain_file(bench, folder)], 12)
    pipe = fm.read(data).shuffle().causal_lm(GPT2, 1024).batch(8, "drop")
    loader = pipe.load(lanes=12)
    loader.advance(12)
    cost = partial(_run, "footprint.cpu", pipe, None, state=loader.state_dict(), rank=5)
    ratios = [
        cost(world_size=11)["each"] / cost(world_size=12)["each"] for _ in range(bench.rounds)
    ]
    case = 'A `"drop"` run that goes from 12 ranks to 11'
    yield _line(
        case, f"{report.spread(ratios)} times the CPU a batch", "1.3", median(ratios) <= 1.3
    )


def _memory(case: str, found: Result, megabytes: int) -> Line:
    figure = f"{found['megabytes']:,.0f} MB, {found['threads']} threads"
    return _line(case, figure, f"{megabytes:,} MB", found["megabytes"] <= megabytes)


def sources(bench: Bench, folder: Path) -> Iterator[Line]:
    shard = skewed.write(folder / "all.jsonl.zst", b"".join(map(Path.read_bytes, bench.plain)))
    for count, files, weights, megabytes in [(20, 4, [981] + [1] * 19, 500), (300, 16, None, 2000)]:
        folders = (skewed.linked(folder / f"{count}-{n}", [shard], files) for n in range(count))
        parts = (fm.read(own).causal_lm(GPT2, 1024) for own in folders)
        pipe = fm.mix(*parts, weights=weights).shuffle().repeat().batch(32)
        case = f"{count} sources of {files} zstd files"
        case += ", 19 of them at weight 0.001" if weights else ""
        yield _memory(case, _run("footprint.at_rest", pipe, 200), megabytes)
        yield _start(bench, f"The {count} sources", pipe)


def threads(bench: Bench, folder: Path) -> Iterator[Line]:
    data = skewed.linked(folder / "data", [_one_plain_file(bench, folder)], 40)
    for length, count, memory in [(1024, 64, None), (131_072, 4, None), (1024, 64, 128 << 20)]:
        pipe = fm.read(data).shuffle().repeat().causal_lm(GPT2, length).batch(1)
        case = f"Length {length:,} with `threads={count}`"
        case += f" and a `memory` of {memory >> 20} MiB" if memory else ""
        yield _memory(case, _run("footprint.at_rest", pipe, 1, threads=count, memory=memory), 1000)
        if length > 1024:
            yield _start(bench, f"Length {length:,}", pipe)


def _in_a_folder(lines: Callable[[Bench, Path], Iterator[Line]], bench: Bench) -> Outcome:
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`length` is")  # More than GPT-2 has positions for.
        return Outcome(list(lines(bench, Path(folder))))


CASES = [uneven, one_file, small_source, validation, sorted_shards, sorted_table, books]
ROWS = {
    "rescale/zstd": partial(_in_a_folder, partial(rescale, ".jsonl.zst", 30, 8)),
    "rescale/parquet": partial(_in_a_folder, partial(rescale, ".parquet", 300, 64)),
} | {case.__name__: partial(_in_a_folder, case) for case in [*CASES, lost_rank, sources, threads]}
