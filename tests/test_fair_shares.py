"""What a job sees within its steps is right on any number of ranks, and takes bounded memory."""

import itertools
import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedmill as fm
from corpora import Corpus, repeats, run, store, words
from helpers import GPT2, column, digest, python, write, write_jsonl


def skewed(folder, files, records, suffix="jsonl.zst", seed=0, sources=8):
    """Shards sorted by source, whose records are alike in size and compress 2 to 7 times."""
    rng = random.Random(seed)
    for file in range(files):
        source = file * sources // files
        noise = 90 - 10 * (source * 5 % 8)
        rows = [
            {
                "id": file * records + n,
                "source": source,
                "text": rng.randbytes(noise).hex().ljust(200),
            }
            for n in range(records)
        ]
        store(folder / f"{file:03}.{suffix}", rows)
    return fm.read(folder).keep("id", "source")


@pytest.mark.parametrize(
    ("suffix", "files", "old", "new"),
    [
        ("jsonl.zst", 30, 8, 16),
        ("parquet", 300, 16, 32),
        ("jsonl", 4, 1, 7),
        ("jsonl.gz", 12, 12, 5),
    ],
)
@pytest.mark.parametrize("buffer", [None, 100])
def test_a_rescale_repeats_nothing_within_the_epoch(tmp_path, suffix, files, old, new, buffer):
    pipe = skewed(tmp_path, files, 6000 // files, suffix).shuffle(buffer).repeat().batch(5)
    early, states = run(pipe, old, 1200 // old // 5)
    late, _ = run(pipe, new, 4200 // new // 5, states)
    assert repeats(Counter(column(early + late))) < 0.01


@pytest.mark.parametrize("seed", range(12))
def test_random_data_and_ranks_repeat_little_before_the_epoch_ends(tmp_path, seed):
    rng = random.Random(seed)
    suffix = rng.choice(["jsonl", "jsonl.gz", "jsonl.zst", "parquet", "csv", "tfrecord"])
    corpus, tokens = Corpus(tmp_path), 0
    for source in range(rng.randint(1, 5)):
        longest, files = rng.choice([10, 40, 120]), rng.choice([1, 3, 20])
        documents = rng.randint(10_000, 40_000) // longest
        tokens += documents + len(
            corpus.source(f"{source}", documents, suffix, files, longest, seed)[1]
        )
    pipe = fm.read(f"{tmp_path}/*/*.{suffix}").shuffle(rng.choice([None, 200])).repeat()
    pipe = pipe.causal_lm(corpus.model, 16, eos="[SEP]").batch(2)
    seen, states = Counter(), None
    for part in (0.2, 0.3, 0.35):
        world_size = rng.choice([1, 2, 3, 5, 8])
        batches, states = run(pipe, world_size, int(part * tokens / 32 / world_size), states)
        seen += words(batches)
    assert repeats(seen) < 0.01


@pytest.mark.parametrize("world_size", [8, 64])
def test_an_epochs_steps_see_nearly_all_of_shards_that_compress_unevenly(tmp_path, world_size):
    pipe = skewed(tmp_path, 64, 200).shuffle().repeat().batch(4)
    batches, _ = run(pipe, world_size, 12_800 // 4 // world_size)
    assert len(set(column(batches))) > 0.97 * 12_800


@pytest.mark.parametrize("shuffled", [True, False])
def test_drop_loses_less_than_a_step_or_two_however_uneven_the_lanes(tmp_path, shuffled):
    # Only the filter knows which files give many rows.
    kept = skewed(tmp_path, 16, 250).filter(
        lambda record: record["id"] % (2 + record["source"]) == 0
    )
    pipe = (kept.shuffle() if shuffled else kept).batch(4, "drop")
    batches, _ = run(pipe, 5)
    assert kept.count() - 2 * 20 < len(set(column(batches))) == len(column(batches))
    # Ranks that count first and a lone rank that votes agree, also from any state.
    alone = pipe.load(lanes=5)
    states = [alone.state_dict() for _ in alone]
    assert len(states) == len(batches)
    for done in range(len(batches) // 2, len(batches), 7):
        alone.load_state_dict(states[done - 1])
        assert digest(alone) == digest(batches[done:])
        if done % 5 == 0:
            assert digest(run(pipe, 5, states=[states[done - 1]])[0]) == digest(batches[done:])


def test_a_drop_run_that_loses_a_rank_deals_its_lanes_afresh(tmp_path):
    pipe = skewed(tmp_path, 12, 500, "jsonl").shuffle().batch(4, "drop")
    early, states = run(pipe, 6, 20)
    late, states = run(pipe, 5, 30, states)
    assert [(state["lanes"], len(state["cursors"])) for state in states] == [(5, 1)] * 5
    rest = []
    for rank, state in enumerate(states):
        loader = pipe.load(rank=rank, world_size=5)
        loader.load_state_dict(state)
        rest.append(list(loader))
    assert len({len(own) for own in rest}) == 1
    ids = column(itertools.chain(early, late, *rest))
    assert 6000 - 2 * 20 < len(ids) == len(set(ids))


def test_one_compressed_file_is_shared_as_evenly_as_a_plain_one(tmp_path):
    rng, spread = random.Random(0), {}
    records = [{"id": n, "text": "x" * int(rng.lognormvariate(6, 1.2))} for n in range(400)]
    size = sum(len(record["text"]) + 24 for record in records)
    for name in ("a.jsonl", "a.jsonl.zst"):
        pipe, seen = fm.read(write_jsonl(tmp_path / name, records)).shuffle().repeat(), Counter()
        for rank in range(16):
            loader, left = pipe.load(rank=rank, world_size=16, threads=1), 20 * size // 16
            while left > 0:
                record = next(loader)
                seen[record["id"]] += 1
                left -= len(record["text"]) + 24
        spread[name] = np.std(list(seen.values()))
    assert spread["a.jsonl.zst"] < max(1.2 * spread["a.jsonl"], 1)


def test_a_small_source_on_many_ranks_has_its_share_in_full_rows(tmp_path):
    corpus = Corpus(tmp_path)
    (small, own), (large, _) = corpus.source("small", 1500), corpus.source("large", 3000)
    for copy in range(600):
        (large / f"copy{copy}.jsonl").hardlink_to(large / "000.jsonl")
    parts = [fm.read(path).causal_lm(corpus.model, 256, eos="[SEP]") for path in (small, large)]
    pipe, rows = fm.mix(*parts).shuffle().repeat().batch(4), []
    for rank in (0, 300, 600, 1023):
        loader = pipe.load(rank=rank, world_size=1024, threads=1)
        rows += [row for batch in itertools.islice(loader, 25) for row in batch["input_ids"]]
    of_small = np.array([row for row in rows if row.max() - 5 in own])
    assert (of_small > 0).sum() / (np.array(rows) > 0).sum() == pytest.approx(0.5, abs=0.01)
    assert (of_small == 0).mean() < 0.015


@pytest.mark.parametrize("world_size", [7, 40])
def test_the_lanes_of_a_small_source_give_each_epoch_once(tmp_path, world_size):
    corpus = Corpus(tmp_path)
    path, own = corpus.source("small", 60, "jsonl.gz")
    pipe = (
        fm.read(path).shuffle().repeat(3).causal_lm(corpus.model, 64, eos="[SEP]").batch(1, "keep")
    )
    early, states = run(pipe, world_size, 1)
    batches = early + run(pipe, 3, states=states)[0]
    assert words(batches) == dict.fromkeys(own, 3)
    assert np.mean([batch["attention_mask"].mean() for batch in batches]) > 0.95


def test_a_team_with_far_fewer_rows_than_lanes_serves_each_in_time(tmp_path):
    corpus = Corpus(tmp_path)
    corpus.source("words", 1)
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": "w0", "unused": "x" * 3000}] * 4)
    pipe = fm.read(path).shuffle().repeat().causal_lm(corpus.model, 16, eos="[SEP]").batch(1)
    assert words(itertools.islice(pipe.load(rank=9, world_size=120), 10)) == {0: 40}
    nothing = fm.read(path).where("text", "==", "").shuffle().repeat()
    with pytest.raises(fm.DataError, match="nothing in lane 9 survives"):
        next(nothing.causal_lm(corpus.model, 16, eos="[SEP]").load(rank=9, world_size=120))


def test_an_endless_source_with_fewer_records_than_lanes_serves_all(tmp_path):
    few = fm.read(write_jsonl(tmp_path / "a.jsonl", [{"id": n} for n in range(3)]))
    for source in (few, few.shuffle(), few.cache()):
        assert Counter(column(run(source.repeat().batch(6), 8, 1)[0])) == {0: 16, 1: 16, 2: 16}


@pytest.mark.parametrize("world_size", [1, 3, 16])
def test_a_finite_mix_gives_every_row_on_any_number_of_ranks(world_size):
    ends = [0, 1000, 1277, 1286]
    parts = [fm.from_records({"id": n} for n in range(*span)) for span in itertools.pairwise(ends)]
    batches, _ = run(fm.mix(*parts).batch(8, "pad"), world_size)
    assert sorted(n for batch in batches for n in batch["id"][batch["_mask"]]) == list(range(1286))
    dropped = column(run(fm.mix(*parts).batch(2, "drop"), world_size)[0])
    assert 1286 - 2 * 2 * world_size < len(dropped) == len(set(dropped))


@pytest.mark.parametrize("uneven", [False, True])
def test_every_batch_has_all_sources_of_sorted_shards(tmp_path, uneven):
    pipe = skewed(tmp_path, 64, 600)
    # One source is in many small files instead.
    for path in sorted(tmp_path.iterdir())[: 8 * uneven]:
        records = list(fm.read(path))
        path.unlink()
        for at in range(0, 600, 20):
            write_jsonl(tmp_path / f"{path.name[:3]}-{at:03}.jsonl.zst", records[at : at + 20])
    batches = list(pipe.shuffle(buffer=1500).batch(256, "drop"))
    shares = np.array([np.bincount(batch["source"], minlength=8) for batch in batches]) / 256
    assert shares.min() > 0
    assert np.abs(shares - 1 / 8).sum(axis=1).mean() / 2 < 0.1


def test_large_rows_sorted_by_class_come_mixed(tmp_path):
    rows = {
        "label": np.arange(4000) // 40,
        "image": [n.to_bytes(4, "big") * 5000 for n in range(4000)],
    }
    pq.write_table(pa.table(rows), tmp_path / "a.parquet", use_dictionary=False)
    batches = itertools.islice(fm.read(tmp_path).keep("label").shuffle().batch(256), 10)
    assert np.mean([len(set(batch["label"])) for batch in batches]) > 75


def test_a_batch_draws_on_many_books(tmp_path):
    # A field that is never read makes a book long, and quick to tokenize.
    book = {"text": "mill " * 2000, "cover": "x" * 100_000}
    loader = (
        fm.read(write_jsonl(tmp_path / "a.jsonl", [book] * 200))
        .shuffle()
        .causal_lm(GPT2, 32)
        .batch(64)
        .load()
    )
    assert (
        np.mean([len({row[0] for row in loader.origins()}) for _ in itertools.islice(loader, 20)])
        > 35
    )


def test_a_rank_of_a_large_source_downloads_only_its_own_files(tmp_path, s3):
    line = b'{"text":"%s"}\n' % random.Random(0).randbytes(3 << 20).hex().encode()
    seed = write(tmp_path / "seed.zst", line)
    for n in range(64):
        (s3.folder / f"{n:02}.jsonl.zst").hardlink_to(seed)
    loader = fm.read(s3.bucket).shuffle().load(rank=5, world_size=8)
    s3.settle(0.5)  # The download of the first records, a sample, may still be ending.
    s3.sent.clear()
    assert len(list(loader)) == 8
    share, samples = 8 * seed.stat().st_size, 64 * (256 << 10)
    assert sum(s3.sent) < 1.5 * share + samples


FOOTPRINT = """
import json, os, resource, sys, time
import feedmill as fm

resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
loader = fm.Pipeline(sys.argv[1]).load(**json.loads(sys.argv[2]))
loader.advance(3)
before = -1
while time.process_time() - before > 0.02:
    before = time.process_time()
    time.sleep(0.3)
status = dict(line.split(":") for line in open("/proc/self/status"))
print(json.dumps([int(status["VmHWM"].split()[0]) >> 10, int(status["Threads"])]))
"""


def footprint(pipe, **options):
    """The peak megabytes and the threads of a process whose loader has come to rest."""
    return json.loads(python(FOOTPRINT, pipe, json.dumps(options)).stdout)


def linked(folder, seed, copies):
    folder.mkdir()
    for n in range(copies):
        (folder / f"{n:02}{''.join(seed.suffixes)}").hardlink_to(seed)
    return fm.read(folder)


def test_rare_sources_take_little_memory_few_files_and_no_threads(tmp_path):
    rng = random.Random(0)
    seed = write_jsonl(
        tmp_path / "seed.jsonl.zst",
        ({"id": n, "text": rng.randbytes(1000).hex()} for n in range(1500)),
    )
    parts = [linked(tmp_path / f"{n}", seed, 16).keep("id") for n in range(100)]
    one, few, many = (
        footprint(
            fm.mix(*parts[:n], weights=[900] + [1] * (n - 1)).shuffle().repeat().batch(1000),
            threads=1,
        )
        for n in (1, 20, 100)
    )
    assert few[0] < one[0] + 200 and many[0] < one[0] + 500
    assert one[1] == few[1] == many[1]


def test_memory_bounds_what_is_held_ahead_and_changes_no_batch(tmp_path):
    seed = write_jsonl(
        tmp_path / "seed.jsonl", [{"id": n, "text": "x" * 4000} for n in range(2000)]
    )
    pipe = linked(tmp_path / "data", seed, 40).shuffle(4000).repeat().batch(500)
    usual, small = (footprint(pipe, threads=64, memory=memory)[0] for memory in (None, 8 << 20))
    assert small < usual - 50
    first = [column(itertools.islice(pipe.load(memory=memory), 12)) for memory in (None, 1 << 20)]
    assert first[0] == first[1]
    with pytest.raises(fm.RecipeError, match="`memory` is in bytes"):
        pipe.load(memory=512)
