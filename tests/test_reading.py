"""`read`: which files it finds, what records they give, and what bad ones do."""

import gzip
import logging
import math

import pytest

import feedmill as fm
from helpers import BERT, GPT2, column, write, write_jsonl

SUFFIXES = ["", ".gz", ".zst"]


def test_folders_globs_braces_and_lists_give_sorted_order(tmp_path):
    folder = tmp_path / "my [old] dätä"
    for n in [10, 8, 9]:
        write_jsonl(folder / "deep" / f"s-{n:02}.jsonl", [{"id": n}])
    for junk in [".DS_Store", "_SUCCESS", "deep/._s-08.jsonl"]:
        write(folder / junk, b"\0junk")
    for paths in [
        folder,
        folder / "**" / "*.jsonl",
        folder / "deep" / "**",
        [folder, f"{folder}/./deep/s-08.jsonl"],
        folder / "deep" / "s-{08..10}.jsonl",
        [folder / "deep" / "s-10.jsonl", folder / "deep" / "s-*.jsonl"],
    ]:
        assert column(fm.read(paths)) == [8, 9, 10]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_text_is_a_document_a_line_a_block_or_a_file(tmp_path, suffix):
    path = write(tmp_path / f"a.txt{suffix}", "\ufeffa\u2029b\r\nc\n \n\nd")
    assert column(fm.read(path), "text") == ["a\u2029b", "c", "d"]
    assert column(fm.read(path, document="block"), "text") == ["a\u2029b\nc", "d"]
    assert column(fm.read(path, document="file"), "text") == ["a\u2029b\nc\n \n\nd"]
    loader = fm.read(path, document="block").batch(2).load()
    next(loader)
    assert loader.origins() == [[(str(path), 1)], [(str(path), 5)]]


def test_content_decides_where_the_name_says_nothing_or_misleads(tmp_path):
    (tmp_path / "wiki_00").write_bytes(gzip.compress(b'{"id": 1}\n') + gzip.compress(b'{"id": 2}'))
    (tmp_path / "wiki_01.JSONL.gz").write_text('{"id": 3}\n')
    assert column(fm.read(tmp_path)) == [1, 2, 3]


def test_values_come_as_they_were_written(tmp_path):
    line = r'{"text": "2020-01-01", "s": "a\ud83d", "score": NaN, "m": {"x": [1, 2.5, null]}}'
    loader = fm.read(write(tmp_path / "a.jsonl", line)).load()
    record = next(loader)
    assert math.isnan(record.pop("score"))
    assert record == {"text": "2020-01-01", "s": "a\ufffd", "m": {"x": [1, 2.5, None]}}
    assert loader.stats()["replaced_surrogates"] == 1


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_origins_name_each_rows_line_in_a_shuffled_run(tmp_path, suffix):
    for name in "ab":
        records = [{"file": name, "line": n, "pad": "x" * (n % 300)} for n in range(1, 3001)]
        write_jsonl(tmp_path / f"{name}.jsonl{suffix}", records)
    loader = fm.read(tmp_path).shuffle(buffer=500).batch(100).load(lanes=3)
    for batch in loader:
        places = zip(batch["file"], batch["line"], strict=True)
        assert loader.origins() == [[(f"{tmp_path}/{f}.jsonl{suffix}", n)] for f, n in places]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("line", "step", "cause"),
    [
        (b'{"id": 7, "text": "ab', "read", "the string that opens at column 19 never closes"),
        (b'{"id": 7, "text": "a\xff"}', "read", "invalid UTF-8: the byte 0xFF at column 21"),
        (b'{"id": 7}', "encode", "the record has no field `text`"),
        (b'{"id": 7, "text": 5}', "encode", "`text` holds the number 5, not text"),
    ],
)
def test_a_bad_line_is_named_after_the_good_ones_or_skipped(
    tmp_path, caplog, suffix, line, step, cause
):
    lines = [b'{"id": %d, "text": "Some words."}' % n for n in range(10)]
    lines[7] = line
    path = write(tmp_path / f"a.jsonl{suffix}", b"\n".join(lines))
    pipe = fm.read(path).encode(GPT2).keep("id").batch(3)
    loader = pipe.load()
    assert column([next(loader), next(loader)]) == [0, 1, 2, 3, 4, 5]
    for _ in range(2):  # Whoever catches it never sees a normal end.
        with pytest.raises(fm.DataError) as caught:
            list(loader)
        error = caught.value
        assert (error.path, error.line, error.step, error.cause) == (str(path), 8, step, cause)
        assert str(error).startswith(f"{path}, line 8, in `{step}`: {cause}")

    skipping = pipe.load(errors="skip")
    skipping.load_state_dict(loader.state_dict())
    with caplog.at_level(logging.WARNING, "feedmill"):
        assert column(skipping) == [6, 8, 9]
    assert skipping.stats()["skipped"] == 1
    assert f"{path}, line 8" in caplog.text


def test_a_task_hands_over_the_rows_before_a_bad_line(tmp_path):
    records = [{"text": "one two three"}] * 8 + [{"txt": "four"}, {"text": "five"}]
    loader = fm.read(write_jsonl(tmp_path / "a.jsonl", records)).causal_lm(GPT2, 4).batch(4).load()
    assert len([next(loader), next(loader)]) == 2
    with pytest.raises(
        fm.DataError, match="line 9, in `causal_lm`: the record has no field `text`"
    ):
        next(loader)


@pytest.mark.parametrize("suffix", [".gz", ".zst"])
def test_an_archive_cut_anywhere_is_an_error_and_never_a_short_read(tmp_path, suffix):
    path = write_jsonl(tmp_path / f"a.jsonl{suffix}", [{"id": n} for n in range(40)])
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        ids = []
        with pytest.raises(fm.DataError, match="archive is truncated") as caught:
            ids.extend(record["id"] for record in fm.read(path))
        assert ids == list(range(len(ids)))
        assert (caught.value.path, caught.value.line) == (str(path), len(ids) + 1)


def test_what_cannot_be_read_is_refused_with_the_reason(tmp_path):
    write(tmp_path / "mixed" / "a.jsonl", "{}")
    write(tmp_path / "mixed" / "b.txt", "text")
    write(tmp_path / "a.zip", "PK")
    write(tmp_path / "bare.txt.gz", "text".encode("utf-16-le"))
    (tmp_path / "lfs.txt.zst").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "page.txt.gz").write_text("<html>Not found</html>")
    write(tmp_path / "empty.jsonl", "\n\n")
    for paths, message in [
        ("mixed/*.json", r"no file matches .*\nhelp: .* holds `a.jsonl`"),
        ("mixed/{a,c}.jsonl", "no file matches .*c.jsonl"),
        ("mixed", "mixed formats: .*a.jsonl is jsonl, but .*b.txt is text"),
        ("a.zip", "no reader for `.zip`"),
        ("empty.jsonl", "there are no records"),
        ("bare.txt.gz", "UTF-16"),
        ("lfs.txt.zst", "Git LFS pointer"),
        ("page.txt.gz", "failed download"),
    ]:
        with pytest.raises(fm.DataError, match=message):
            list(fm.read(tmp_path / paths))


def test_a_field_that_all_records_lack_is_shown_under_its_step(shards):
    with pytest.raises(fm.RecipeError) as caught:
        fm.read(shards).bert(BERT, key="txt").load()
    for part in [
        "a.jsonl, line 1",
        "^^^^^^^^^ the fields are `id` and `text`",
        "did you mean `text`?",
    ]:
        assert part in str(caught.value)


def test_a_file_that_changes_mid_run_is_an_error_even_when_skipping(shards):
    loader = fm.read(shards).load(errors="skip")
    write_jsonl(shards / "c.jsonl", [{"id": 0}])
    with pytest.raises(fm.DataError, match=r"c\.jsonl.*the file changed"):
        list(loader)


def test_a_document_longer_than_a_window_keeps_every_token(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": "word " * 8_000_000}, {"text": "word"}])
    loader = fm.read(path).shuffle().masked_lm(BERT).batch(512).load()
    assert sum(int(batch["attention_mask"].sum()) for batch in loader) == 8_000_001 + 4


def test_a_truncated_shard_is_reported_even_if_it_ends_all_lanes_early(tmp_path):
    for name in "ab":
        path = write_jsonl(tmp_path / f"{name}.jsonl.gz", [{"id": n} for n in range(1000)])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(fm.DataError, match=r"b\.jsonl\.gz.*truncated"):
        list(fm.read(tmp_path).batch(64, "drop").load(lanes=2))
