"""Past a limit comes a clear refusal in little memory, and `limits` moves it."""

import gzip
import json
import sys
import tarfile

import pytest
import zstandard

import feedmill as fm
from formats import records, save
from helpers import ROOT, column, python, write, write_jsonl
from page_files import grid, write_response

LIMIT = "limits(record_bytes=5000)"


def texts(size):
    return ["a", "b" * size, "c", "d" * size, "d" * size, "e"]


def written(folder, kind, size):
    """A file of `texts(size)`, and the arguments that read it."""
    rows = [{"id": n, "text": text} for n, text in enumerate(texts(size))]
    if kind.startswith("block"):
        blocks = ["\n".join(t[at : at + 99] for at in range(0, len(t), 99)) for t in texts(size)]
        return write(folder / f"a.txt{kind[5:]}", "\n\n".join(blocks)), {"document": "block"}
    if kind == "json":
        return write(folder / "a.json", json.dumps(rows, indent=1)), {}
    if kind.startswith("jsonl"):
        return write_jsonl(folder / f"a.{kind}", rows), {}
    return save(folder / f"a.{kind}", rows), {}


@pytest.mark.parametrize("size", [21_000, 1_200_000])
@pytest.mark.parametrize(
    "kind", ["jsonl", "jsonl.gz", "json", "block", "block.gz", "tar", "tar.gz", "tfrecord"]
)
def test_a_large_record_is_a_bad_one_and_the_others_are_read(tmp_path, kind, size):
    path, how = written(tmp_path, kind, min(size, 150_000) if kind == "tfrecord" else size)
    pipe = fm.read(path, **how).limits(record_bytes=20_000).keep("text")
    number = 3 if "block" in kind else 2
    with pytest.raises(fm.DataError, match=rf" {number}, .*limit of 20,000 bytes\n.*record_bytes="):
        list(pipe)
    for loader in pipe.load(errors="skip"), pipe.shuffle().load(errors="skip", lanes=3):
        assert sorted(column(loader, "text")) == ["a", "c", "e"]
        assert loader.stats()["skipped"] == 3
    assert len(records(pipe.limits(record_bytes=2_000_000))) == 6


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_the_limit_is_exact_and_counts_no_line_end(tmp_path, suffix):
    path = write(tmp_path / f"a.txt{suffix}", f"\ufeff{'a' * 5000}\r\n{'b' * 5001}\nc")
    assert column(fm.read(path).then(LIMIT).load(errors="skip"), "text") == ["a" * 5000, "c"]


def test_a_large_file_that_is_one_record_is_a_bad_one(tmp_path):
    for name, text in zip("abcdef", texts(200_000), strict=True):
        write(tmp_path / f"{name}.txt", text)
    pipe = fm.read(tmp_path, document="file").then(LIMIT)
    assert column(pipe.load(errors="skip"), "text") == ["a", "c", "e"]
    with pytest.raises(fm.DataError, match=r"\.jpg.*limit of 100 bytes"):
        list(fm.read(ROOT / "examples" / "photos").limits(record_bytes=100))


def test_a_record_whose_end_is_not_worth_finding_ends_its_file(tmp_path):
    for name, content in [
        ("a.txt.gz", f"a\n{'b' * 300_000}\nc\n"),
        ("a.csv", 'text\na\n"b\n' + "c\n" * 300_000),
    ]:
        pipe = fm.read(write(tmp_path / name, content)).then(LIMIT).limits(decompressed_bytes=9999)
        with pytest.raises(fm.DataError, match=r"limit of 5,000 bytes\n.*nothing after this line"):
            list(pipe)
        assert column(pipe.load(errors="skip"), "text") == ["a"]


def test_what_is_decompressed_in_one_piece_is_limited(tmp_path):
    page = write_response(tmp_path / "a.json.gz", [grid(["mill"] * 80)])
    kinds, rows = ["array_record", "parquet", "arrow"], [{"text": "a" * 9000}]
    for path in page, *(save(tmp_path / f"a.{kind}", rows, options="zstd") for kind in kinds):
        assert len(records(fm.read(path))) == 1
        with pytest.raises(fm.DataError, match=r"more than the limit of 5,000 bytes\n.*decompr"):
            list(fm.read(path).limits(decompressed_bytes=5000))


def test_nesting_is_limited(tmp_path):
    path = write(tmp_path / "a.jsonl", '{"a": ' + "[" * 512 + "]" * 512 + "}")
    with pytest.raises(fm.DataError, match=r"nested over 128 deep.*\n.*limits\(depth="):
        list(fm.read(path))
    assert len(list(fm.read(path).limits(depth=512))) == 1


def test_a_recipe_can_raise_its_own_depth(tmp_path):
    recipe = (
        "mix(" * 34 + f"read({str(write_jsonl(tmp_path / 'a.jsonl', [{'id': 1}]))!r})" + ")" * 34
    )
    with pytest.raises(fm.RecipeError, match=r"(?s)nest over 32 deep.*limits\(recipe_depth="):
        fm.Pipeline(recipe)
    assert column(fm.Pipeline(f"limits(recipe_depth=40) | {recipe}")) == [1]


@pytest.mark.parametrize(
    "steps",
    [
        'read("photos") | decode',
        'read("photos") | decode_jpeg_and_inception_crop(8)',
        'read("pages") | page_image',
        'mix(read("photos") | decode)',
    ],
)
def test_the_limit_on_pixels_reaches_every_step_that_decodes(monkeypatch, steps):
    monkeypatch.chdir(ROOT / "examples")
    with pytest.raises(fm.DataError, match=r"limit of 100\n.*limits\(pixels="):
        list(fm.Pipeline(f"limits(pixels=100) | {steps}"))


def test_a_state_is_resumed_under_other_limits(shards):
    pipe = fm.read(shards).shuffle().batch(5)
    loader, resumed = pipe.load(), pipe.limits(depth=200).load()
    next(loader)
    resumed.load_state_dict(loader.state_dict())
    assert column(resumed) == column(loader)


CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
import feedmill as fm
for path in sys.argv[1:]:
    try:
        list(fm.read(path).load(threads=2))
    except fm.DataError as error:
        print(error.cause)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_gigabytes_in_a_small_file_are_refused_under_a_2_gb_cap(tmp_path):
    def bomb(name, start):
        frames = zstandard.compress(start) + zstandard.compress(b"x" * (32 << 20)) * 256
        (tmp_path / name).write_bytes(frames)
        return tmp_path / name

    member = tarfile.TarInfo("a.txt")
    member.size = 7 << 30
    paths = [
        bomb("line.jsonl.zst", b'{"text": "'),
        bomb("table.csv.zst", b'text\n"'),
        bomb("shard.tar.zst", member.tobuf()),
        bomb("page.json.zst", b'{"Blocks": "'),
    ]
    (tmp_path / "deep.json.gz").write_bytes(
        gzip.compress(b'[{"a":' + b"[" * 999 + b"]" * 999 + b"}]")
    )
    causes = python(CAPPED, *paths, tmp_path / "deep.json.gz").stdout.splitlines()
    assert ["limit of" in cause for cause in causes] == [True] * 4 + [False]
    assert "nested over" in causes[4]
