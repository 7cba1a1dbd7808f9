"""`load_file`: paths in records, and where they may lead."""

import pytest

import feedmill as fm
from helpers import write, write_jsonl


def fill(folder):
    for part in "ab":
        write(folder / part / "files" / "x.bin", part)
        write_jsonl(folder / part / "rows.jsonl", [{"file": "files/x.bin"}])


def loaded(pipe, **options):
    return [record["file"] for record in pipe.load(**options)]


def test_a_path_counts_from_its_records_own_folder(tmp_path, monkeypatch):
    fill(tmp_path)
    monkeypatch.chdir(tmp_path)
    rows = fm.read("*/rows.jsonl")
    assert loaded(rows.load_file("file")) == loaded(rows.cache().load_file("file")) == [b"a", b"b"]
    assert loaded(rows.load_file("file", root="b")) == [b"b", b"b"]
    each = [fm.read(f"{part}/rows.jsonl").load_file("file") for part in "ab"]
    assert sorted(loaded(fm.mix(*each))) == [b"a", b"b"]


def test_paths_count_from_a_buckets_folder_too(s3):
    fill(s3.folder)
    assert loaded(fm.read(f"{s3.bucket}/*/rows.jsonl").load_file("file")) == [b"a", b"b"]


def test_lists_and_hugging_faces_records_are_loaded(tmp_path):
    fill(tmp_path)
    paths = ["a/files/x.bin", str(tmp_path / "b/files/x.bin"), "a/../b/./files/x.bin"]
    values = [paths, {"bytes": None, "path": paths[0]}, {"bytes": b"own", "path": "none"}]
    pipe = fm.from_records([{"file": value} for value in values]).load_file("file", tmp_path)
    assert loaded(pipe) == [[b"a", b"b", b"b"], b"a", b"own"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("../b/files/x.bin", "leads out of"),
        ("{root}/b/files/x.bin", "leads out of"),
        ("{root}/a/../b/files/x.bin", "leads out of"),
        ("files/y.bin", "is no file in"),
        ("files", "is no file in"),
    ],
)
def test_a_bad_path_makes_a_bad_record(path, message, tmp_path):
    fill(tmp_path)
    rows = [{"file": "files/x.bin"}, {"file": path.format(root=tmp_path)}]
    pipe = fm.read(write_jsonl(tmp_path / "a" / "rows.jsonl", rows)).load_file("file")
    with pytest.raises(fm.DataError, match=f"rows.jsonl, line 2.*{message}"):
        loaded(pipe)
    assert loaded(pipe, errors="skip") == [b"a"]


def test_a_large_file_is_refused(tmp_path):
    write(tmp_path / "large", "x" * 2000)
    pipe = fm.read(write_jsonl(tmp_path / "rows.jsonl", [{"file": "large"}])).load_file("file")
    with pytest.raises(fm.DataError, match="limit of 1,000 bytes"):
        loaded(pipe.limits(record_bytes=1000))


def test_records_from_no_file_need_a_root():
    with pytest.raises(fm.RecipeError, match="pass `root`"):
        loaded(fm.from_records([{"file": "x"}]).load_file("file"))


def test_a_link_may_not_lead_out_of_the_root_but_to_the_hubs_blobs(tmp_path):
    root = tmp_path / "snapshots" / "abc"
    root.mkdir(parents=True)
    for folder in ("blobs", "private"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a").write_bytes(b"x")
        (root / folder).symlink_to(tmp_path / folder / "a")
    assert list(fm.from_records([{"f": "blobs"}]).load_file("f", root)) == [{"f": b"x"}]
    with pytest.raises(fm.DataError, match="is a link that leads out of"):
        list(fm.from_records([{"f": "private"}]).load_file("f", root))
