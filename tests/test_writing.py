"""Written data sets: their formats, their resumption, and token ids that are used again."""

import itertools
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pyarrow.json
import pyarrow.parquet
import pytest

import feedmill as fm
from helpers import BERT, CORPUS, GPT2, ROBERTA, T5, column, digest, python, write, write_jsonl

FORMATS = ["parquet", "jsonl", "jsonl.gz", "jsonl.zst", "npy"]
MANIFEST = "_feedmill.manifest"
NUMBERS = [{"id": n, "score": n / 4, "ids": list(range(n, n + n % 7))} for n in range(1, 201)]


@pytest.fixture
def numbers(tmp_path):
    for n in range(4):
        write_jsonl(tmp_path / "in" / f"{n}.jsonl", NUMBERS[n * 50 : n * 50 + 50])
    return fm.read(tmp_path / "in")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def plain(value):
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | fm.Pipeline):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def content(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def command(*args):
    line = [sys.executable, "-m", "feedmill", "run", *map(str, args)]
    return subprocess.run(line, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("format", FORMATS)
def test_what_is_written_is_read_back(numbers, out, format):
    written = numbers.batch(16).write(out, format, shard_bytes=2000, lanes=3)
    size = sum(len(data) for name, data in content(out).items() if name != MANIFEST)
    assert (written.complete, written.records, written.bytes) == (True, 200, size)
    assert written.shards > 3
    assert plain(fm.read(out)) == NUMBERS
    ranks = [fm.read(out).shuffle(buffer=9).load(rank=n, world_size=3) for n in range(3)]
    assert sorted(n for rank in ranks for n in column(rank)) == list(range(1, 201))


def test_parquet_keeps_every_kind_of_value(out):
    def record(n):
        nested = {"lang": "é", "tags": ["a"] * n, "spans": [{"at": n, "to": None}]}
        arrays = {"image": np.full((n + 1, 2, 3), n, np.uint8), "mask": np.arange(n) > 0}
        return {"x": n or 0.5, "raw": b"\xff" * n, "meta": nested, "none": None, **arrays}

    records = [record(n) for n in range(3)] + [{"x": 9}]
    fm.from_records(records).write(out)
    table = pyarrow.parquet.read_table(out)
    assert table.to_pylist() == plain([*records[:3], dict.fromkeys(records[0]) | {"x": 9}])
    assert table.schema.field("image").type.value_type.value_type.value_type == pyarrow.uint8()
    back = list(fm.read(out).take(3))
    assert plain(back) == plain(records[:3])
    assert (back[2]["image"].dtype, back[2]["image"].shape) == (np.uint8, (3, 2, 3))


def test_pyarrow_numpy_and_datasets_read_what_is_written(numbers, tmp_path):
    for format in ("parquet", "jsonl", "npy"):
        numbers.write(tmp_path / format, format, shard_bytes=5000)
    assert pyarrow.parquet.read_table(tmp_path / "parquet").to_pylist() == NUMBERS
    tables = map(pyarrow.json.read_json, sorted((tmp_path / "jsonl").glob("*.jsonl")))
    assert [row for table in tables for row in table.to_pylist()] == NUMBERS

    rows = []
    for shard in json.loads((tmp_path / "npy" / MANIFEST).read_text())["shards"]:
        files = [tmp_path / "npy" / file["name"] for file in shard["files"]]
        id, score, ids, offsets = (np.load(file, mmap_mode="r") for file in files)
        rows += zip(id, score, plain(np.split(ids, offsets[1:-1])), strict=True)
    assert rows == [tuple(record.values()) for record in NUMBERS]

    code = """
import json, sys, datasets
for format in ("parquet", "jsonl"):
    folder = f"{sys.argv[1]}/{format}"
    print(json.dumps(datasets.load_dataset(folder, cache_dir=folder + "-cache")["train"].to_list()))
"""
    printed = python(code, tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"}).stdout
    assert list(map(json.loads, printed.splitlines())) == [NUMBERS] * 2


def test_rows_of_one_shape_are_stacked_and_plain_arrays_are_read(out, tmp_path):
    rows = np.arange(60, dtype=np.uint16).reshape(5, 4, 3)
    fm.from_records([{"a/b": row} for row in rows]).write(out, "npy")
    [file] = out.glob("*.npy")
    assert np.load(file).dtype == np.uint16 and np.array_equal(np.load(file), rows)
    assert plain(fm.read(out)) == [{"a/b": row} for row in rows.tolist()]
    with pytest.raises(fm.DataError, match="name its folder"):
        fm.read(file).load()
    np.save(tmp_path / "own.npy", rows)
    assert np.array_equal(next(iter(fm.read(tmp_path / "own.npy").batch(5)))["array"], rows)
    np.save(tmp_path / "own.npy", rows.astype("c8"))
    with pytest.raises(fm.DataError, match="`<c8` are not read"):
        fm.read(tmp_path / "own.npy").load()


def test_many_ragged_records_are_dealt_by_their_bytes(out):
    records = [{"ids": np.full(200 if n < 1000 else n % 3, n, np.int32)} for n in range(9000)]
    fm.from_records(records).write(out, "npy")
    ranks = [plain(list(fm.read(out).load(rank=n, world_size=4))) for n in range(4)]
    assert [record for rank in ranks for record in rank] == plain(records)
    tokens = [sum(len(record["ids"]) for record in rank) for rank in ranks]
    assert max(tokens) < 1.1 * min(tokens)

    offsets = np.load(next(out.glob("*.offsets.npy")), mmap_mode="r+")
    offsets[5] = 1 << 60
    with pytest.raises(fm.DataError, match=r"offsets\.npy.*damaged"):
        list(fm.read(out))


WRITE = """
import os, resource, signal, sys, feedmill as fm
source, out, format, fate = sys.argv[1:]
if fate == "full":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
elif fate == "killed":
    # The system then kills the process in the middle of the one large shard.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
fm.read(source).shuffle(buffer=16).write(out, format, shard_bytes=2000, lanes=2, seed=5)
"""


@pytest.mark.parametrize("fate", ["killed", "full"])
@pytest.mark.parametrize("format", ["parquet", "jsonl", "npy"])
def test_a_broken_write_run_again_equals_an_unbroken_one(tmp_path, out, format, fate):
    large = {"id": 0, "score": 0.0, "ids": list(range(0, 10**9, 10**5))}
    source = write_jsonl(tmp_path / "in.jsonl", [*NUMBERS, large, *NUMBERS])
    broken = python(WRITE, source, out, format, fate, check=False)
    if fate == "killed":
        assert broken.returncode == -signal.SIGXFSZ
        assert list(out.glob(".feedmill-part-*"))
    else:
        assert "cannot be written" in broken.stderr and "make room" in broken.stderr
    with pytest.raises(fm.DataError, match="not completely written"):
        fm.read(out).load()
    kept = {file: file.stat().st_ino for file in sorted(out.glob("part-*"))[:3]}
    assert kept

    python(WRITE, source, out, format, "")
    python(WRITE, source, tmp_path / "unbroken", format, "")
    assert content(out) == content(tmp_path / "unbroken")
    assert all(file.stat().st_ino == inode for file, inode in kept.items())


def test_a_write_to_a_bucket_survives_refusals_and_a_kill(s3, numbers, tmp_path, out):
    arguments = [tmp_path / "in", f"{s3.bucket}/out", "npy", ""]
    puts = itertools.count(1)

    def meddle(request):
        put = next(puts) if request.command == "PUT" else 0
        if put == 13:
            child.kill()
        if put % 4 == 1:
            return request.answer(503)
        return s3.forward(request)

    s3.meddle = meddle
    with subprocess.Popen([sys.executable, "-c", WRITE, *map(str, arguments)]) as child:
        assert child.wait(timeout=120) == -signal.SIGKILL
    s3.settle()
    with pytest.raises(fm.DataError, match="not completely written"):
        fm.read(f"{s3.bucket}/out").load()
    python(WRITE, *arguments)
    python(WRITE, tmp_path / "in", out, "npy", "")
    assert content(s3.folder / "out") == content(out)
    assert plain(fm.read(f"{s3.bucket}/out").shuffle()) == plain(fm.read(out).shuffle())
    with pytest.raises(fm.RecipeError, match="not empty: it holds `out`"):
        numbers.write(s3.bucket)


def test_ranks_share_a_write_and_the_last_completes_it(numbers, tmp_path, out):
    numbers.write(tmp_path / "alone", lanes=4, threads=1)
    assert not numbers.write(out, rank=1, world_size=4).complete
    assert not numbers.write(out, rank=0, world_size=3).complete
    assert numbers.write(out, rank=0, world_size=2).records == 200
    assert content(out) == content(tmp_path / "alone")

    line = [sys.executable, "-m", "feedmill", "run", str(numbers), "--out", tmp_path / "together"]
    ranks = [subprocess.Popen([*line, f"--rank={n % 4}", "--world-size=4"]) for n in range(6)]
    assert [rank.wait(timeout=120) for rank in ranks] == [0] * 6
    assert content(tmp_path / "together") == content(out)


def test_more_lanes_than_records_do_no_harm(out):
    assert fm.from_records(NUMBERS[:2]).write(out, lanes=5).shards == 2
    assert plain(fm.read(out)) == NUMBERS[:2]


def test_another_recipe_and_the_users_files_are_refused(numbers, tmp_path, out):
    def scaled(factor):
        return numbers.map(lambda record: {"id": record["id"] * factor})

    first = scaled(2).write(out, lanes=2)
    before = content(out)
    assert scaled(2).write(out, threads=1) == first
    others = {
        "steps have changed": lambda: numbers.write(out),
        "first records are others": lambda: scaled(3).write(out),
        "seed is 0": lambda: scaled(2).write(out, seed=1),
        "`lanes` is 2": lambda: scaled(2).write(out, lanes=3),
        "format is `parquet`": lambda: scaled(2).write(out, "jsonl"),
        "`shard_bytes` is": lambda: scaled(2).write(out, shard_bytes=9),
    }
    for difference, other in others.items():
        with pytest.raises(fm.RecipeError, match=f"another recipe.*{difference}"):
            other()
    write_jsonl(tmp_path / "in" / "4.jsonl", NUMBERS[:1])
    with pytest.raises(fm.RecipeError, match="files have changed"):
        scaled(2).write(out)
    assert content(out) == before

    before = content(tmp_path / "in")
    with pytest.raises(fm.RecipeError, match=r"not empty: it holds `0\.jsonl`"):
        numbers.write(tmp_path / "in")
    with pytest.raises(fm.DataError, match="cannot be"):
        numbers.write(tmp_path / "in" / "0.jsonl")
    assert content(tmp_path / "in") == before


@pytest.mark.parametrize(
    ("steps", "options", "cause"),
    [
        ("repeat", {}, "endless"),
        ("batch(2) | take(1)", {}, "here come batches"),
        ("", {"format": "csv"}, "`parquet`, `jsonl`"),
        ("", {"format": "npy"}, "`text` holds text"),
        ("", {"format": "jsonl"}, "`raw` holds bytes"),
        ("", {"shard_bytes": 0}, "shard_bytes"),
        ("", {"rank": 1}, "outside a world"),
        ("", {"workers": "spark"}, "workers"),
    ],
)
def test_what_cannot_be_written_leaves_no_folder(out, steps, options, cause):
    with pytest.raises(fm.RecipeError, match=cause):
        fm.from_records([{"text": "a", "raw": b"b"}] * 3).then(steps).write(out, **options)
    assert not out.exists()


@pytest.mark.parametrize(
    ("late", "cause"),
    [({"id": 0.5}, "`id`: the number 0.5 fits no column"), ({"new": 1}, "`new` has no column")],
)
def test_a_late_record_that_fits_no_column_is_named(tmp_path, out, late, cause):
    source = write_jsonl(tmp_path / "a.jsonl", [{"id": 1}] * 5000 + [late])
    with pytest.raises(fm.DataError, match=f"a.jsonl, line 5001.*{cause}"):
        fm.read(source).write(out)
    assert fm.read(source).write(tmp_path / "lines", "jsonl").records == 5001


def test_a_data_set_is_not_written_into_its_own_input(numbers, tmp_path):
    inside = tmp_path / "in" / "out"
    for pipe in (numbers, fm.mix(numbers, numbers)):
        with pytest.raises(fm.RecipeError, match="inside one that is read"):
            pipe.write(inside)
    assert not inside.exists()
    assert numbers.write(tmp_path / "in" / ".." / "beside").records == 200
    assert fm.read(tmp_path / "in" / "*.jsonl").write(inside).records == 200


def test_a_damaged_or_newer_data_set_is_refused(numbers, out):
    numbers.write(out, "jsonl", shard_bytes=2000)
    shard, manifest = out / "part-00000-00001.jsonl", (out / MANIFEST).read_text()
    for damage, cause in [
        (lambda: write(shard, "{}\n"), "00001.jsonl.*was written with"),
        (shard.unlink, "00001.jsonl.*is missing"),
        (lambda: write(out / MANIFEST, manifest[:50]), "manifest is damaged"),
        (lambda: write(out / MANIFEST, '{"version": 2}'), "version 2(?s:.*)upgrade"),
    ]:
        damage()
        for use in (fm.read(out).load, lambda: numbers.write(out, "jsonl", shard_bytes=2000)):
            with pytest.raises(fm.DataError, match=cause):
                use()


def test_the_command_writes_and_says_how_the_data_set_stands(tmp_path, out):
    source = write(tmp_path / "a.jsonl", '{"id": 1}\n{broken\n{"id": 2}\n{"id": 3}\n')
    line = ["batch(8)", source, "--out", out, "--format", "jsonl", "--take", 3]
    failed = command(*line)
    assert failed.returncode == 1 and "--errors skip" in failed.stderr
    done = command(*line, "--errors", "skip").stderr
    assert "skipped: " in done and "is complete: 2 records in 1 shard" in done
    assert (out / "part-00000-00000.jsonl").read_text() == '{"id":1}\n{"id":2}\n'
    assert "nothing was left" in command(*line, "--errors", "skip").stderr
    assert command(*line[:-1], 4, "--errors", "skip").returncode == 2


def die_once(record, folder):
    """Kills a Ray worker that has stored a shard, the first time only."""
    mark = folder.parent / "died"
    is_worker = os.getpid() != int(mark.with_name("driver").read_text())
    if is_worker and not mark.exists() and any(folder.glob("part-*")):
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return record


def test_ray_writes_the_same_bytes_though_a_worker_is_killed(ray_cluster, numbers, tmp_path, out):
    write(tmp_path / "driver", str(os.getpid()))
    pipe = numbers.map(lambda record: die_once(record, out))
    assert pipe.write(out, shard_bytes=1000, lanes=3, workers="ray").records == 200
    assert (tmp_path / "died").exists()
    pipe.write(tmp_path / "local", shard_bytes=1000, lanes=3)
    assert content(out) == content(tmp_path / "local")


@pytest.mark.parametrize("format", ["npy", "parquet", "jsonl"])
@pytest.mark.parametrize(
    ("task", "encode"),
    [
        (f'causal_lm("{GPT2}", length=64)', f'encode("{GPT2}") | cast("uint16", key="input_ids")'),
        (f'span_corruption("{T5}", length=64)', f'encode("{T5}")'),
        (f'masked_lm("{ROBERTA}", 64, whole_word=True)', f'encode("{ROBERTA}", word_starts=True)'),
        (f'bert("{BERT}")', f'split_sentences | encode("{BERT}", word_starts=True)'),
    ],
)
def test_stored_ids_give_the_batches_of_their_text(out, task, encode, format):
    fm.read(CORPUS).keep("text").then(encode).drop("text").write(out, format)
    from_text, from_ids = (fm.read(paths).then(task).batch(8) for paths in (CORPUS, out))
    assert digest(from_ids) == digest(from_text)


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
def test_ids_cut_where_they_lie_equal_those_made_into_records(out, dtype):
    fm.read(CORPUS).encode(BERT).keep("input_ids").cast(dtype).write(out, "npy")
    ids = fm.read(out).shuffle().repeat(2)
    loaders = [p.masked_lm(BERT, 48).batch(5).load(seed=3) for p in (ids, ids.keep("input_ids"))]
    for direct, plain in zip(*loaders, strict=True):
        assert digest([direct]) == digest([plain])
        assert loaders[0].origins() == loaders[1].origins()
    direct, plain = ({**loader.stats(), "seconds_waited": 0} for loader in loaders)
    assert direct == plain


def test_a_mix_of_ids_is_written_with_their_tokenizer_if_they_have_one(out, tmp_path):
    text, gpt2, bert = fm.read(CORPUS), fm.read(CORPUS).encode(GPT2), fm.read(CORPUS).encode(BERT)
    fm.mix(gpt2, bert, gpt2, weights=[1, 0, 1]).keep("input_ids").write(out, "npy")
    from_ids, from_text = (
        p.causal_lm(GPT2, 16).batch(8) for p in (fm.read(out), fm.mix(text, text))
    )
    assert digest(from_ids) == digest(from_text)
    for name, other in [("two", bert), ("rows", text.causal_lm(GPT2, 16))]:
        fm.mix(gpt2, other).keep("input_ids").write(tmp_path / name, "npy")
        assert json.loads((tmp_path / name / MANIFEST).read_text())["tokens"] is None


def test_stored_ids_are_checked_against_the_task(out, tmp_path):
    fm.read(CORPUS).encode(BERT).keep("input_ids").write(out, "npy")
    fm.read(out).shuffle().write(tmp_path / "copy")
    for ids in (fm.read(out), fm.read(tmp_path / "copy"), fm.mix(fm.read(CORPUS), fm.read(out))):
        assert next(iter(ids.masked_lm(BERT, length=16)))["input_ids"].shape == (16,)
        with pytest.raises(fm.RecipeError, match=f"ids are from the tokenizer of `{BERT}`"):
            list(ids.causal_lm(GPT2))
    with pytest.raises(fm.RecipeError, match=r"`sentence_ends`(?s:.*)split_sentences"):
        fm.read(out).bert(BERT).load()
    with pytest.raises(fm.RecipeError, match="word_starts=True"):
        fm.read(out).masked_lm(BERT, whole_word=True).load()

    # Rows with special tokens are no documents, and text that is there is what counts.
    fm.read(CORPUS).causal_lm(GPT2, length=16).write(tmp_path / "rows", "npy")
    with pytest.raises(fm.RecipeError, match="packed rows, and not documents"):
        fm.read(tmp_path / "rows").causal_lm(GPT2).load()
    fm.read(CORPUS).encode(BERT).write(tmp_path / "both")
    both, text = (fm.read(p).causal_lm(GPT2, 16).batch(8) for p in (tmp_path / "both", CORPUS))
    assert digest(both) == digest(text)
