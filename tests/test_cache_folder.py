"""`cache(folder=)`: written once, by all ranks together, and never stale."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import feedmill as fm
from helpers import BERT, CORPUS, GPT2, ROOT, column, digest, stacked, write, write_jsonl


def numbered(folder, count=6000, word="a"):
    """A file of about 400 bytes a record, so that 6,000 make three lanes."""
    records = [{"id": n, "text": f"{word} {n:05} " + "word " * 75} for n in range(count)]
    return write_jsonl(folder / "raw" / "a.jsonl", records)


def shards(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("part-*")}


def test_a_cache_gives_the_records_in_order_and_is_written_once(tmp_path):
    pipe = fm.read(numbered(tmp_path)).where("id", "!=", 7)
    cached = pipe.cache(folder=tmp_path / "cache")
    assert list(cached) == list(pipe)
    written = shards(tmp_path / "cache")
    assert len(written) == 3
    assert sorted(column(cached.shuffle().batch(100).load(seed=5))) == column(pipe)
    assert shards(tmp_path / "cache") == written
    assert sorted(os.listdir(tmp_path / "cache")) == ["_feedmill.manifest", *sorted(written)]


def test_before_a_task_it_holds_the_ids_alone(tmp_path):
    cached = fm.read(CORPUS).encode(GPT2).cache(folder=tmp_path / "ids")
    loader = cached.shuffle().repeat().causal_lm(GPT2, 32).batch(4).load()
    assert {path.suffix for path in (tmp_path / "ids").glob("part-*")} == {".npy"}
    assert next(iter(fm.read(tmp_path / "ids")))["input_ids"].dtype == "uint16"
    loader.advance(3)
    direct = fm.read(tmp_path / "ids").shuffle().repeat().causal_lm(GPT2, 32).batch(4).load()
    direct.load_state_dict(loader.state_dict())
    assert digest([next(direct)]) == digest([next(loader)])
    raw = fm.read(CORPUS).causal_lm(GPT2, 32).batch(4).take(5)
    assert digest(cached.causal_lm(GPT2, 32).batch(4).take(5)) == digest(raw)


@pytest.mark.parametrize("source", ["text", "ids"])
def test_cached_ids_have_the_one_order(tmp_path, source):
    pipe = fm.read(CORPUS).encode(GPT2)
    if source == "ids":
        records = [{"id": it["id"], "input_ids": it["input_ids"].tolist()} for it in pipe]
        pipe = fm.read(write_jsonl(tmp_path / "ids.jsonl", records))
    rows = pipe.cache(folder=tmp_path / "cache").shuffle().repeat().causal_lm(GPT2, 32)
    ranks = [next(rows.batch(2).load(rank=rank, world_size=3)) for rank in range(3)]
    assert digest([stacked(ranks)]) == digest([next(rows.batch(6).load())])


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_one_folder_serves_a_task_and_steps_that_need_every_field(tmp_path, order):
    def both(pipe):
        return [pipe.masked_lm(BERT, 32).batch(4).take(3), pipe.keep("id", "input_ids").map(listed)]

    def listed(record):
        return {"ids": [len(record["input_ids"]), len(str(record["id"]))]}

    encoded = fm.read(CORPUS).encode(BERT)
    cached = both(encoded.cache(folder=tmp_path / "cache"))
    alone = both(encoded.cache(folder=tmp_path / "other"))[0]
    for at in order * 2:
        if at == 0:
            assert digest(cached[0]) == digest(alone)
        else:
            assert list(cached[1]) == list(both(encoded)[1])


def test_the_sources_of_a_mix_have_caches_of_their_own(tmp_path):
    def source(name):
        return (
            fm.read(CORPUS.replace("*", f"part-{name}")).encode(GPT2).cache(folder=tmp_path / name)
        )

    unread = fm.read(tmp_path / "absent").cache(folder=tmp_path / "unread")
    mix = fm.mix(source("0"), unread, source("1"), weights=[1, 0, 1])
    assert mix.shuffle().causal_lm(GPT2, 32).batch(4, remainder="drop").count() > 5
    assert sorted(os.listdir(tmp_path)) == ["0", "1"]
    assert all(name.endswith(".npy") for name in shards(tmp_path / "1"))


def test_other_steps_or_files_are_an_error(tmp_path):
    path, folder = numbered(tmp_path), tmp_path / "cache"
    cached = fm.read(tmp_path / "raw").cache(folder=folder)
    assert cached.count() == 6000
    with pytest.raises(fm.RecipeError, match="another recipe: the steps have changed"):
        fm.read(tmp_path / "raw").keep("id").cache(folder=folder).load()
    write_jsonl(path.with_name("b.jsonl"), [{"id": -1, "text": ""}])
    with pytest.raises(fm.RecipeError, match=r"b\.jsonl` is new"):
        cached.load()
    path.with_name("b.jsonl").unlink()
    assert cached.count() == 6000
    # The same name, size and first records.
    path.write_text(path.read_text().replace("a 05999", "b 05999"))
    with pytest.raises(fm.RecipeError, match=r"out of date: `.*a\.jsonl` has been written since"):
        cached.load()
    os.utime(path, (0, 0))
    with pytest.raises(fm.RecipeError, match="a file has been replaced since"):
        cached.load()


def with_files(folder):
    """Records of which the last alone, far from the first ones, names `last.bin`."""
    for name in ("first", "last"):
        write(folder / "files" / f"{name}.bin", "old")
    names = ["first"] * 5000 + ["last", "absent"]
    write_jsonl(folder / "rows.jsonl", [{"file": f"files/{name}.bin"} for name in names])


@pytest.mark.parametrize("place", ["beside", "root", "mix"])
def test_a_file_that_a_step_has_loaded_may_not_change(tmp_path, place):
    def load(folder):
        rows = fm.read(folder / "rows.jsonl")
        rows = rows.load_file("file", folder) if place == "root" else rows.load_file("file")
        rows = fm.mix(rows) if place == "mix" else rows
        return rows.cache(folder=folder / "cache").load(errors="skip")

    with_files(tmp_path / "a")
    assert len(list(load(tmp_path / "a"))) == 5001
    folder = (tmp_path / "a").rename(tmp_path / "moved")
    write(folder / "files" / "unused.bin", "new")
    assert len(list(load(folder))) == len(list(fm.read(folder / "cache"))) == 5001
    absent = write(folder / "files" / "absent.bin", "new")
    with pytest.raises(fm.RecipeError, match=r"out of date: `.*absent\.bin` has changed"):
        load(folder)
    absent.unlink()
    os.utime(write(folder / "files" / "last.bin", "new"), (0, 0))
    with pytest.raises(fm.RecipeError, match=r"out of date: `.*last\.bin` has changed"):
        load(folder)


@pytest.mark.parametrize(
    "steps, message",
    [
        ("shuffle", "the same draws of `shuffle`"),
        ("repeat", "an endless stream"),
        ("batch(2)", "`batch` is for batches"),
        (f'causal_lm("{GPT2}", isolate=True)', "`causal_lm` is for batches"),
        ("take(0)", "no record comes"),
    ],
)
def test_what_cannot_be_cached_leaves_no_folder(tmp_path, steps, message):
    with pytest.raises(fm.RecipeError, match=message):
        fm.read(CORPUS).then(steps).cache(folder=tmp_path / "cache").load()
    assert not (tmp_path / "cache").exists()


def test_frozen_draws_belong_to_their_seed(tmp_path):
    task = fm.read(CORPUS).masked_lm(BERT, 32)
    cached = task.cache(freeze=True, folder=tmp_path / "cache").batch(4)
    assert digest(cached.load(seed=3)) == digest(task.batch(4).load(seed=3))
    with pytest.raises(fm.RecipeError, match="its seed is 3"):
        cached.load(seed=4)


def test_looking_at_a_pipeline_writes_nothing(tmp_path):
    cached = fm.read(CORPUS).encode(GPT2).cache(folder=tmp_path / "cache")
    pipe = cached.causal_lm(GPT2, 32).batch(4)
    assert "cache(folder=" in pipe.explain() and pipe.check()["ok"] and str(pipe.plan())
    assert not (tmp_path / "cache").exists()
    assert digest(pipe) == digest(fm.Pipeline(pipe.explain()))
    assert pipe.explain().startswith(f'read("{tmp_path / "cache"}")')


def test_a_cache_and_its_files_may_be_in_a_bucket(s3):
    path = numbered(s3.folder)
    cached = fm.read(f"{s3.bucket}/raw").cache(folder=f"{s3.bucket}/cache")
    assert column(cached) == column(cached) == list(range(6000))
    assert len(os.listdir(s3.folder / "cache")) == 1 + len(shards(s3.folder / "cache"))
    changed = path.read_bytes().replace(b"a 05999", b"b 05999")
    path.write_bytes(changed)
    with pytest.raises(fm.RecipeError, match="a file has been replaced"):
        cached.load()


def test_ranks_share_the_work(tmp_path):
    calls = []

    def note(record):
        calls.append(record["id"])
        return record

    def rank(number):
        batches = cached.keep("id").batch(100, remainder="drop")
        return column(batches.load(rank=number, world_size=3))

    cached = fm.read(numbered(tmp_path, 24000)).map(note).cache(folder=tmp_path / "cache")
    with ThreadPoolExecutor(3) as pool:
        ids = [n for own in pool.map(rank, range(3)) for n in own]
    assert len(ids) == len(set(ids)) > 23000
    # Each rank runs the first records, to compare them with the cache's, and a little beyond.
    late = [n for n in calls if n >= 16000]
    assert sorted(late) == list(range(16000, 24000))


def test_a_rank_alone_writes_all_whatever_the_world_size(tmp_path):
    source = fm.read(numbered(tmp_path))
    source.cache(folder=tmp_path / "a").load()
    source.cache(folder=tmp_path / "b").load(rank=5, world_size=8)
    for path in (tmp_path / "a").glob("part-*"):
        assert path.read_bytes() == (tmp_path / "b" / path.name).read_bytes()


KILLED = """
import os, sys, feedmill as fm
def step(record):
    if record["id"] == 5999 and sys.argv[1] == "die":
        os._exit(9)
    return record
print(fm.read(sys.argv[2]).map(step).cache(folder=sys.argv[3]).count())
"""


def test_the_lane_of_a_killed_rank_is_taken_over(tmp_path):
    def run(mode):
        command = [sys.executable, "-c", KILLED, mode, path, tmp_path / "cache"]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=ROOT)

    path = numbered(tmp_path, 6000)
    # Long records first, so that the first ones end far from the last.
    write_jsonl(
        path, [{"id": n, "text": "word " * (2000 if n < 1500 else 200)} for n in range(6000)]
    )
    assert run("die").returncode == 9
    assert list((tmp_path / "cache").glob(".feedmill.claim-*"))
    assert not json.loads((tmp_path / "cache" / "_feedmill.manifest").read_text())["complete"]
    started = time.monotonic()
    assert run("live").stdout == "6000\n"
    assert time.monotonic() - started > 10
    assert not list((tmp_path / "cache").glob(".*"))
