"""Each reader gives the records of the library that wrote the file."""

import csv
import gzip
import io
import json
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset

import feedmill as fm
from formats import plain, records, save, save_tfds, tfrecord
from helpers import column, write, write_jsonl

ROWS = [{"id": n, "text": f'Té "{n}",\r\n' + "x" * (n * 37 % 900)} for n in range(300)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[(name, "") for name in ["parquet", "arrow", "feather", "csv", "csv.gz", "tar", "tar.gz"]],
        *[("tfrecord" + suffix, "") for suffix in ["", ".gz", ".zlib"]],
        *[("feather", method) for method in ["lz4", "zstd"]],
        *[("array_record", method) for method in ["zstd", "brotli", "snappy", "uncompressed"]],
    ],
)
def test_records_come_back_in_order_with_their_numbers(tmp_path, name, options):
    path = save(tmp_path / f"a.{name}", ROWS, options=options)
    if "csv" not in name:
        path = path.rename(tmp_path / "shard")  # The content alone shows the format.
    end = "\n" if name[:3] in ("csv", "tar") else "\r\n"
    expected = [{**row, "text": row["text"].replace("\r\n", end)} for row in ROWS]
    assert records(fm.read(path).keep("id", "text")) == expected
    assert column(fm.read(path).skip(13).take(250).shuffle().load(lanes=3)) != list(range(13, 263))
    loader = fm.read(path).skip(13).take(250).shuffle(buffer=40).keep("id").batch(9).load(lanes=3)
    ids = []
    for batch in loader:
        ids += batch["id"].tolist()
        numbers = 2 * batch["id"] + 2 if "csv" in name else batch["id"] + 1
        assert loader.origins() == [[(str(path), number)] for number in numbers]
    assert sorted(ids) == list(range(13, 263))


def test_the_public_samples_of_text_agree(shared):
    folder = shared("data/formats")
    docs = records(fm.read(folder / "docs.jsonl"))
    patterns = ["tfrecord/docs.*", "array_record/docs.*", "parquet/docs.*"]
    paths = [path for pattern in patterns for path in folder.glob(pattern)]
    assert len(paths) == 14
    for path in paths:
        assert records(fm.read(path)) == docs, path
    for record, doc in zip(records(fm.read(folder / "tfrecord/docs-seq*")), docs, strict=True):
        assert (record["id"], "\n\n".join(record["paragraphs"])) == (doc["id"], doc["text"])


def test_the_public_samples_of_images_agree(shared):
    folder = shared("data/formats")
    saved = records(fm.read(folder / "hf/coco_arrow"))
    files = [shared(f"data/coco/val2017/{row['image_id']:012}.jpg").read_bytes() for row in saved]
    table = pq.read_table(folder / "hf/coco.parquet").to_pylist()
    assert saved == [{**row, "image": file} for row, file in zip(table, files, strict=True)]
    assert records(fm.read(folder / "hf/coco.parquet")) == saved
    examples = records(fm.read(folder / "tfrecord/coco*"))
    assert [record["image/encoded"] for record in examples] == files
    assert records(fm.read(folder / "array_record/coco*")) == examples
    shards = sorted(map(str, folder.glob("webdataset/*.tar")))
    names = ["__key__", "jpg", "txt", "cls", "json"]
    samples = webdataset.WebDataset(shards, shardshuffle=False).decode()
    assert records(fm.read(shards)) == [{name: s[name] for name in names} for s in samples]
    for name in ["tfds", "tfds-array-record"]:
        prepared = records(fm.read(folder / name, split="val+train[:3]"))
        assert column(prepared, "image/id") == [551780, 453302, 475678, 106235, 62554, 135561]
        for record in prepared:
            row = next(row for row in saved if row["image_id"] == record["image/id"])
            assert (record["image"], record["captions"]["text"]) == (row["image"], row["captions"])
            assert np.shape(record["objects"]["bbox"]) == (len(record["objects"]["label"]), 4)


def test_parquet_from_other_writers_equals_pyarrows(shared):
    def expected(value, kind):
        if value is None:
            return None
        if pa.types.is_map(kind):
            pairs = [[key, expected(item, kind.item_type)] for key, item in value]
            return dict(pairs) if pa.types.is_string(kind.key_type) else pairs
        if pa.types.is_struct(kind):
            return {field.name: expected(value[field.name], field.type) for field in kind}
        return [expected(v, kind.value_type) for v in value] if pa.types.is_list(kind) else value

    for path in sorted(shared("data/formats/parquet/apache").iterdir()):
        table = pq.read_table(path)
        times = [c.cast("int64") if pa.types.is_timestamp(c.type) else c for c in table.columns]
        table = pa.table(times, names=table.column_names)
        rows = [expected(row, pa.struct(table.schema)) for row in table.to_pylist()]
        assert records(fm.read(path)) == rows, path


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_columns_keep_their_types_and_unused_ones_are_not_decoded(tmp_path, name):
    image = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    table = pa.table(
        {
            "ids": pa.array([[1, 2], []], pa.list_(pa.uint16())),
            "box": pa.array([[0.5, 1], [2, 3]], pa.list_(pa.float32(), 2)),
            "lang": pa.array(["en", None]).dictionary_encode(),
            "big": pa.array([2**64 - 1, 1], pa.uint64()),
            "image": pa.array([{"bytes": b"\xff"}, {"path": "a.jpg"}], image),
        }
    )
    path = tmp_path / name
    if name == "a.parquet":
        pq.write_table(table, path)
    else:
        with pa.ipc.new_stream(path, table.schema) as out:
            out.write_table(table)
    first, second = fm.read(path).drop("image")
    assert (first["ids"].dtype, second["ids"].dtype, first["box"].dtype) == ("u2", "u2", "f4")
    assert plain(first) == {"ids": [1, 2], "box": [0.5, 1], "lang": "en", "big": str(2**64 - 1)}
    assert plain(second) == {"ids": [], "box": [2, 3], "lang": None, "big": 1}
    loader = fm.read(path).load()
    assert next(loader)["image"] == b"\xff"
    assert next(loader)["image"] == {"bytes": None, "path": "a.jpg"}
    with pytest.raises(fm.DataError, match=r"(?s)record 2.*`image`.*no bytes.*`load_file`"):
        list(fm.read(path).skip(1).decode())
    write(tmp_path / "a.jpg", b"\xfe")
    assert [record["image"] for record in fm.read(path).load_file("image")] == [b"\xff", b"\xfe"]


def test_a_saved_data_set_gives_the_shards_that_it_lists(tmp_path):
    write(tmp_path / "dataset_dict.json", "{}")
    for split, rows in [("train", ROWS[:5]), ("test", ROWS[5:9])]:
        save(tmp_path / split / "data-0.arrow", rows)
        save(tmp_path / split / "cache-1f.arrow", ROWS)
        write(tmp_path / split / "dataset_info.json", "{}")
        write(tmp_path / split / "state.json", '{"_data_files": [{"filename": "data-0.arrow"}]}')
    assert records(fm.read(tmp_path, split="test")) == records(fm.read(tmp_path / "test"))
    assert records(fm.read(tmp_path, split="train")) == ROWS[:5]
    with pytest.raises(fm.RecipeError, match="holds the splits `train` and `test`"):
        fm.read(tmp_path).load()
    (tmp_path / "test" / "data-0.arrow").unlink()
    with pytest.raises(fm.DataError, match=r"`data-0\.arrow` is missing"):
        fm.read(tmp_path / "test").load()


def test_arrow_files_beside_a_saved_data_set_are_read_and_caches_are_not(tmp_path):
    save(tmp_path / "a" / "data-0.arrow", ROWS[:2])
    write(tmp_path / "a" / "state.json", '{"_data_files": [{"filename": "data-0.arrow"}]}')
    save(tmp_path / "b" / "wiki-train.arrow", ROWS[2:4])
    save(tmp_path / "b" / "cache-1f.arrow", ROWS[2:4])
    write(tmp_path / "b" / "dataset_info.json", "{}")
    assert records(fm.read(tmp_path / "b")) == ROWS[2:4]
    assert records(fm.read(tmp_path)) == ROWS[:4]


def test_the_first_examples_show_which_features_are_lists(tmp_path):
    rows = [{"ids": [7], "label": 1}, {"ids": [8, 9], "label": 2}]
    assert records(fm.read(save(tmp_path / "a.tfrecord", rows))) == rows
    # This length starts as gzip does.
    write(tmp_path / "b.tfrecord", tfrecord(b"w" * 0x8B1F))
    assert records(fm.read(tmp_path / "b.tfrecord")) == [{"text": "w" * 0x8B1F}]


@pytest.mark.parametrize("kind", ["tfrecord", "array_record"])
def test_tfds_slices_are_those_of_tfds(tmp_path, kind):
    save_tfds(tmp_path, kind, train=[4, 3, 3], test=[5])
    for split, ids in [
        ("all", range(15)),
        ("train[:90%]", range(9)),
        ("train[25%:35%]", [2, 3]),  # Halves round to the even number.
        ("train[-3:] + test[:2]", range(7, 12)),
        ("train[1shard]", [4, 5, 6]),
        ("train[:-1shard]", range(7)),
        ("test[4:]+train[1:2]+test[4:]", [14, 1, 14]),
    ]:
        assert column(fm.read(tmp_path, split=split)) == list(ids), split
        assert sorted(column(fm.read(tmp_path, split=split).shuffle().load(lanes=2))) == sorted(ids)
    for split, message in [
        (None, "needs `split=`"),
        ("val", "the splits are `train` and `test`"),
        ("train[:11]", "past the split's 10 records"),
        ("train[3]", "no TFDS split"),
        ("train[5:5]", "has no records"),
    ]:
        with pytest.raises(fm.Error, match=message):
            fm.read(tmp_path, split=split).load()
    save(tmp_path / f"d-train.{kind}-00001-of-00003", [{"id": 4}])
    with pytest.raises(fm.DataError, match=r"00001-of-00003.*(truncated|fewer records)"):
        list(fm.read(tmp_path, split="train"))


def tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def test_a_webdataset_key_ends_at_the_first_dot(tmp_path):
    members = [("d.1/v1.0.txt", b"a"), ("d.1/._v1.0.txt", b"\0"), ("d.1/v1.1.JSON", b"[1]")]
    path = tar(tmp_path / "a.tar", members)
    joined = write(
        tmp_path / "b.tar", path.read_bytes() + tar(path, [("w.cls", b"3\n")]).read_bytes()
    )
    expected = [{"__key__": "d.1/v1", "0.txt": "a", "1.json": [1]}, {"__key__": "w", "cls": 3}]
    assert records(fm.read(joined)) == expected
    for size in [1, 1 << 20]:
        tar(path, [(name, b"x" * size) for name in ["a.jpg", "b.jpg", "a.txt", "b.txt"]])
        with pytest.raises(fm.DataError, match=r"`a.txt` is not beside `a.jpg`.*\n.*--sort=name"):
            fm.read(path).load()
    assert len(records(fm.read(tar(path, [("a.jpg", b"x"), ("b.png", b"y")])))) == 2


def test_class_folders_give_labels_in_sorted_order(tmp_path):
    for name in ["train/dog/1.jpg", "train/cat/deep/2.PNG", "train/cat/3.jpg", "val/cat/4.jpg"]:
        write(tmp_path / name, name)
    write(tmp_path / "train" / "README.md", "Pets")
    found = records(fm.read(tmp_path, split="train"))
    assert [(r["label"], r["class_name"], r["file_name"], r["image"]) for r in found] == [
        (0, "cat", "cat/3.jpg", b"train/cat/3.jpg"),
        (0, "cat", "cat/deep/2.PNG", b"train/cat/deep/2.PNG"),
        (1, "dog", "dog/1.jpg", b"train/dog/1.jpg"),
    ]
    with pytest.raises(fm.RecipeError, match="holds the splits"):
        fm.read(tmp_path).load()
    loader = fm.read(tmp_path / "train").load(errors="skip")
    (tmp_path / "train/dog/1.jpg").unlink()
    with pytest.raises(fm.DataError, match=r"1\.jpg.*cannot be read"):
        list(loader)


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_a_listed_image_that_is_missing_is_an_error(tmp_path, kind):
    names = ["b.jpg", "gone.jpg", "../outside.jpg", "a.jpg"]
    rows = [{"file_name": name, "label": n} for n, name in enumerate(names)]
    folder = tmp_path / "photos"
    (write_jsonl if kind == "jsonl" else save)(folder / f"metadata.{kind}", rows)
    for name in ["a.jpg", "b.jpg", "../outside.jpg"]:
        write(folder / name, name)
    with pytest.raises(fm.DataError, match=rf"metadata.{kind}, .* `gone.jpg` is missing"):
        list(fm.read(folder))
    found = records(fm.read(folder), errors="skip")
    assert found == [{**rows[0], "image": b"b.jpg"}, {**rows[3], "image": b"a.jpg"}]


def test_a_folder_without_metadata_is_not_left_out(tmp_path):
    write_jsonl(tmp_path / "a" / "metadata.jsonl", [{"file_name": "1.jpg"}])
    for name in ["a/1.jpg", "a/unlisted.jpg", "b/2.jpg"]:
        write(tmp_path / name, name)
    assert records(fm.read(tmp_path / "a")) == [{"file_name": "1.jpg", "image": b"a/1.jpg"}]
    with pytest.raises(fm.DataError, match=r"2\.jpg.*no metadata file"):
        fm.read(tmp_path).load()


def test_coco_gives_each_image_its_captions(shared):
    path = shared("data/coco/captions_subset.json")
    whole = json.loads(path.read_text())
    for record, image in zip(records(fm.read(path)), whole["images"], strict=True):
        own = [note for note in whole["annotations"] if note["image_id"] == image["id"]]
        assert record == {
            "captions": {"id": [n["id"] for n in own], "text": [n["caption"] for n in own]},
            "image/filename": image["file_name"],
            "image/id": image["id"],
            "image": (path.parent / "val2017" / image["file_name"]).read_bytes(),
        }
    loader = fm.read(path.with_name("captions_val2017.json")).load(errors="skip")
    assert (len(list(loader)), loader.stats()["skipped"]) == (24, 4976)


def test_coco_finds_its_images_as_the_archives_unpack(tmp_path):
    notes = {"images": [{"file_name": "1.jpg", "id": 1}], "annotations": []}
    path = write(tmp_path / "annotations" / "captions_val2014.json", json.dumps(notes))
    write(tmp_path / "val2014" / "1.jpg", "near")
    write(tmp_path / "val2014" / "thumbnails" / "1.jpg", "small")
    write(tmp_path / "other" / "1.jpg", "far")
    with pytest.raises(fm.DataError, match=r"`1\.jpg` may be .*other.* or .*val2014"):
        list(fm.read(path, images_path=tmp_path))
    assert next(iter(fm.read(path)))["image"] == b"near"
    assert next(iter(fm.read(path, images_path=tmp_path / "other")))["image"] == b"far"
    lines = [{"images": [{"file_name": "1.jpg"}]}] * 2
    assert records(fm.read(write_jsonl(tmp_path / "lines.json", lines))) == lines


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_csv_is_read_as_spreadsheets_write_it(tmp_path, delimiter, start):
    rows = [
        ["zip", "n", "x", "ok", "text"],
        ["007", 1, 1, True, 'a;b,"c"\n\nd'],
        [8, "", 0.5, False, 1984],
    ]
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([*rows, [""] * 5])
    assert records(fm.read(write(tmp_path / "a.csv", start + out.getvalue()))) == [
        {"zip": "007", "n": 1, "x": 1.0, "ok": True, "text": 'a;b,"c"\n\nd'},
        {"zip": "8", "n": None, "x": 0.5, "ok": False, "text": "1984"},
    ]


def test_csv_numbers_may_be_missing_or_lack_their_zero(tmp_path):
    path = write(tmp_path / "a.csv", "n,x,region\n1,.5,NA\nNA,-.25,NA\n")
    assert records(fm.read(path)) == [
        {"n": 1, "x": 0.5, "region": "NA"},
        {"n": None, "x": -0.25, "region": "NA"},
    ]


def test_a_later_csv_file_without_the_header_is_refused(tmp_path):
    write(tmp_path / "1.csv", "a,b\n1,2\n")
    write(tmp_path / "2.csv", "3,4\n5,6\n")
    with pytest.raises(fm.DataError, match=r"2\.csv.*none of the first file's columns"):
        list(fm.read(tmp_path))


@pytest.mark.parametrize(
    ("content", "mended"),
    [
        ('"a","b"\n"w","x",NA\n"y","z",1\n', ',"a","b"'),
        ("a,b\nu,,v\nw,x,NA\ny,z,1\n", ",a,b"),
        (",a,b\nw,x,NA,\ny,z,1,\n", ",a,b,"),
    ],
)
def test_a_header_that_is_a_cell_short_of_its_rows_is_no_title(tmp_path, content, mended):
    with pytest.raises(fm.DataError, match=r"a\.csv, line 2.*cells.*\n.*that end of the header"):
        list(fm.read(write(tmp_path / "a.csv", content)))
    path = write(tmp_path / "a.csv", mended + content[content.index("\n") :])
    assert column(fm.read(path), "a")[-2:] == ["x", "z"]


def test_csv_that_could_be_misread_is_refused(tmp_path):
    for content, message in [
        ('a,b\n1,2\n"x,3\n4,5\n', "line 3.*cell 1 never closes"),
        ('a,b\n"x" y,3\n', "line 2.*closes before the cell ends"),
        ("a,b\n1,2,3\n", "line 2.*has 3 cells, but the columns are `a` and `b`"),
        ("Title,\na,b\nc,d\n", "column 2 has no name"),
        ("text\nHi, you\nNo, me\n", "line 2.*has 2 cells"),
        ("a,a\n1,2\n", "names `a` twice"),
        ('a,"b\n1,2\n', r"a\.csv.*the header.*cell 2 never closes"),
    ]:
        with pytest.raises(fm.DataError, match=message):
            list(fm.read(write(tmp_path / "a.csv", content)))
    assert records(fm.read(write(tmp_path / "a.tsv", "a;b\n1;2"))) == [{"a": 1, "b": 2}]
    path = tmp_path / "a.tsv.gz"
    path.write_bytes(gzip.compress(b'"Hi", he said\thttp\n'))
    pipe = fm.read(path, columns=["text", "url"], quotes=False)
    assert records(pipe) == [{"text": '"Hi", he said', "url": "http"}]
