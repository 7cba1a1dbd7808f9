"""Which files are data: splits, cards, side files, tables, partitions, classes and strays."""

import ast
import json
import os
import re

import numpy as np
import pyarrow.dataset as ds
import pytest

import feedmill as fm
from formats import records, save
from helpers import column, write, write_jsonl


def fill(folder, *names):
    """Gives each file one record, whose `id` is its place among `names`."""
    for n, name in enumerate(names):
        path = folder / name
        if path.suffix in (".jsonl", ".json"):
            write_jsonl(path, [{"id": n}])
        elif path.suffix in (".parquet", ".csv", ".tar", ".tfrecord", ".arrow"):
            save(path, [{"id": n}])
        else:
            write(path, str(n))
    return folder


def ids(paths, **arguments):
    found = records(fm.read(paths, **arguments))
    return [int(next(r[key] for key in ("id", "image", "text") if key in r)) for r in found]


def labels(paths, **arguments):
    return {r["class_name"]: r["label"] for r in records(fm.read(paths, **arguments))}


def advice(paths, **arguments):
    """The first argument that the error for these paths says to type."""
    with pytest.raises(fm.Error) as caught:
        records(fm.read(paths, **arguments))
    name, value = re.search(r"help: .*?`(\w+)=([^`]+)`", str(caught.value)).groups()
    return {**arguments, name: ast.literal_eval(value)}


@pytest.mark.parametrize(
    "names",
    ["{}.jsonl", "wiki_{}-0.parquet", "{}/0.tfrecord", "{}2017/1.jpg", "{}.txt", "split={}/0.csv"],
)
def test_splits_are_read_together_only_if_that_is_asked_for(tmp_path, names):
    test, train = names.format("test"), names.format("train")
    write(fill(tmp_path, test, train) / "README.md", "About")
    for paths in [tmp_path, tmp_path / "*", tmp_path / "**" / f"*{os.path.splitext(test)[1]}"]:
        with pytest.raises(fm.RecipeError, match="holds the splits `train` and `test`"):
            fm.read(paths).load()
        assert ids(paths, **advice(paths)) == [1]
        assert ids(paths, split="all") == [0, 1]
    for paths in [[tmp_path / test, tmp_path / train], tmp_path / names.format("{train,test}")]:
        assert ids(paths) == [0, 1]
        assert ids(paths, split="train") == [1]


def test_the_topmost_folder_that_names_a_split_decides(tmp_path):
    fill(tmp_path, *(f"{a}/{b}/1.txt" for a in ("test", "train") for b in ("bus", "train")))
    assert ids(tmp_path, split="train") == [2, 3]
    assert ids(tmp_path / "test") == ids(tmp_path / "test", split="test") == [0, 1]
    with pytest.raises(fm.RecipeError, match="no split `train`; it has `test`"):
        fm.read(tmp_path / "test", split="train").load()


@pytest.mark.parametrize("around", ["dev", "train_test_split", "eval_suite"])
def test_a_folder_around_the_splits_does_not_join_them(tmp_path, around):
    fill(tmp_path / around, "test/0.jsonl", "train/0.jsonl")
    for folder in [tmp_path / around] + [tmp_path] * (around != "dev"):
        assert ids(folder, **advice(folder)) == [1]


@pytest.mark.parametrize(
    "names",
    [
        ["training_data/test.jsonl", "training_data/train.jsonl"],
        ["train_test_split/test.jsonl", "train_test_split/train.jsonl"],
        ["testset.jsonl", "trainset.jsonl"],
        ["testData.csv", "trainData.csv"],
        ["testA/1.jpg", "trainA/1.jpg"],
        ["set=test/0.parquet", "set=train/0.parquet"],
        ["Val/a/1.jpg", "train/a/1.jpg"],
        ["test.csv", "Train.csv"],
        ["test.txt", "train.txt", "prep.py", "run.sh", "train.py"],
        ["test/a.py", "train/a.py", "README.md"],
    ],
)
def test_the_advice_reads_the_training_files_alone(tmp_path, names):
    assert ids(fill(tmp_path, *names), **advice(tmp_path)) == [1]


def test_no_advice_picks_the_held_out_files(tmp_path):
    with pytest.raises(fm.RecipeError, match="name the files for that") as caught:
        fm.read(fill(tmp_path, "data.jsonl", "data_test.jsonl")).load()
    assert 'split="test"' not in str(caught.value)


def test_scripts_and_figures_beside_data_are_none_and_notices_among_texts_are(tmp_path):
    write(fill(tmp_path / "scripts", "a.py", "b.py") / "corpus.txt", "7\n" * 20)
    assert ids(tmp_path / "scripts") == [7] * 20
    write(fill(tmp_path / "clone", "corpus.jsonl", "assets/a.png") / "README.md", "---\n---\n")
    assert ids(tmp_path / "clone") == [0]
    assert ids(fill(tmp_path / "law", "NOTICE_2019.txt", "contract.txt")) == [0, 1]


@pytest.mark.parametrize(
    ("train", "test", "named"),
    [
        ("Train", "Test", "Test"),
        *(("a_train/a_train", "a_test/a_test", n) for n in ["a_test", "a_test/a_test"]),
    ],
)
def test_a_split_that_is_named_has_the_labels_of_the_others(tmp_path, train, test, named):
    fill(tmp_path, *(f"{train}/{c}/1.jpg" for c in "abc"), *(f"{test}/{c}/1.jpg" for c in "ac"))
    assert labels(tmp_path / named) == {"a": 0, "c": 2}
    assert fm.read(tmp_path / named).classes == ["a", "b", "c"]


def test_a_split_has_synonyms_and_any_name_picks_the_files_that_spell_it(tmp_path):
    fill(tmp_path, "eval.jsonl", "test.jsonl", "train.jsonl", "train2.jsonl", "valid.jsonl")
    expected = {"train": [2, 3], "validation": [4], "val": [4], "test": [0, 1], "eval": [0]}
    for split, found in (expected | {"train2": [3]}).items():
        assert ids(tmp_path, split=split) == found, split
    fill(tmp_path / "kaggle", "Testing/0.jsonl", "Training/0.jsonl")
    assert ids(tmp_path / "kaggle", split="train") == [1]


def test_files_of_no_split_are_not_dropped_unsaid(tmp_path, caplog):
    fill(tmp_path, "extra.jsonl", "train.jsonl")
    with pytest.raises(fm.RecipeError, match=r"outside any split, such as `extra\.jsonl`"):
        fm.read(tmp_path).load()
    assert ids(tmp_path, split="train") == [1]
    assert "extra.jsonl: this file is of no split" in caplog.text


@pytest.mark.parametrize(
    "names",
    [
        ["a.jpg", "b.jpg", "bullet_train.jpg", "c.jpg", "test_tube.jpg"],
        ["bus/1.jpg", "train/1.jpg"],
        ["__init__.py", "_internal/a.py", "eval.py", "test/test_a.py", "train.py"],
        ["README.md", "guide.md"],
        ["_DSC1.jpg", "a.jpg"],
        ["emma.txt", "persuasion.txt", "the_great_train_robbery.txt"],
        ["_a.jsonl", "b.jsonl"],
    ],
)
def test_ordinary_names_are_all_data(tmp_path, names):
    assert ids(fill(tmp_path, *names)) == list(range(len(names)))


def test_written_data_sets_are_splits_too(tmp_path):
    for n, split in enumerate(["train", "val"]):
        fm.from_records([{"id": n, "test": n}]).write(tmp_path / split, format="npy")
    assert ids(tmp_path, **advice(tmp_path)) == ids(tmp_path / "train") == [0]
    assert ids(tmp_path, split="validation") == [1]


def test_a_glob_does_not_get_round_an_unfinished_data_set(tmp_path):
    fm.from_records([{"id": 0}]).write(tmp_path, rank=0, world_size=2)
    fm.from_records([{"id": 0}]).write(tmp_path / "other")
    (shard,) = (tmp_path / "other").glob("*.parquet")
    assert ids(tmp_path / "other" / "*.parquet") == [0]
    write(tmp_path / shard.name, shard.read_bytes())
    with pytest.raises(fm.DataError, match="not completely written"):
        fm.read(tmp_path / "*.parquet").load()


def card(folder, *lines):
    write(folder / "README.md", "\n".join(["---", "configs:", *lines, "---", "# Title"]))


def test_a_card_gives_the_default_config_or_asks_for_one(tmp_path):
    fill(tmp_path, "data/0.jsonl", "sample/0.jsonl")
    sample = "- {config_name: 2024, data_files: sample/*}"
    card(tmp_path, "- {config_name: default, data_files: data/*}", sample)
    assert (ids(tmp_path), ids(tmp_path, config="2024")) == ([0], [1])
    card(tmp_path, "- {config_name: full, data_dir: data}", sample)
    with pytest.raises(fm.RecipeError, match="has the configs `full` and `2024`"):
        fm.read(tmp_path).load()
    assert ids(tmp_path, **advice(tmp_path)) == ids(tmp_path, **advice(tmp_path, config="ful"))


def test_a_glob_over_a_clone_keeps_to_one_config(s3):
    fill(s3.folder, "data/a.jsonl", "data/b.jsonl", "sample/a.jsonl", "raw/a.jsonl")
    splits = "[{split: train, path: data/a.jsonl}, {split: test, path: data/b.jsonl}]"
    sample = "- {config_name: small, data_dir: sample}"
    card(s3.folder, f"- {{config_name: default, data_files: {splits}}}", sample)
    for root in [s3.folder, s3.bucket]:
        for glob in [f"{root}/**", f"{root}/*/a.jsonl", f"{root}/[dr]*/*.jsonl"]:
            assert advice(glob) == {"config": "default"}
            assert ids(glob, config="default", split="train") == [0]
        assert ids(f"{root}/**/*.jsonl", config="small") == ids(f"{root}/s*/*") == [2]
        assert ids(f"{root}/*/*.jsonl", config="all") == [0, 1, 3, 2]
        assert ids(f"{root}/d*/*", **advice(f"{root}/d*/*")) == ids(f"{root}/d*/a.*") == [0]
        assert ids(f"{root}/r*/*") == [3]


def test_a_card_says_how_its_files_are_read(tmp_path):
    write(tmp_path / "a.csv", "1|é\n".encode("cp1252"))
    card(tmp_path, "- {config_name: a, sep: '|', names: [id, word], encoding: cp1252}")
    for paths in [tmp_path, tmp_path / "*.csv"]:
        assert records(fm.read(paths)) == [{"id": 1, "word": "é"}]
    for line, message in [
        ("- {config_name: a, skiprows: 2}", "sets `skiprows`"),
        ("- {config_name: a, data_files: b.csv}", "names `b.csv`"),
        ("- {config_name: a", "YAML is invalid"),
    ]:
        card(tmp_path, line)
        with pytest.raises(fm.DataError, match=f"README.md.*{message}"):
            fm.read(tmp_path).load()


@pytest.mark.parametrize("name", ["corpus.txt", "a.jsonl", "a.parquet", "a.jpg", "a.tfrecord"])
def test_side_files_are_passed_over_unless_they_are_named(tmp_path, name):
    side = ["README.md", "LICENSE", "dataset_infos.json", "config.json", "prepare.py", "_SUCCESS"]
    fill(tmp_path, name, *side, f"_temporary/0/{name}", f"__MACOSX/{name}", f".git/{name}")
    assert ids(tmp_path) == ids(tmp_path / "**") == [0]
    assert ids(tmp_path / "config.json") == [4]
    assert ids(tmp_path / "_temporary") == [7]


def test_no_file_is_read_twice(tmp_path):
    fill(tmp_path, "v2/a.jsonl", "v2/b.jsonl")
    (tmp_path / "latest").symlink_to("v2")
    (tmp_path / "v2" / "c.jsonl").symlink_to("a.jsonl")
    (tmp_path / "v2" / "loop").symlink_to("..")
    assert ids(tmp_path) == [0, 1]
    assert ids([tmp_path / "v2" / "?.jsonl", tmp_path / "v2" / ".." / "v2" / "b.jsonl"]) == [0, 1]


def test_equal_files_of_a_snapshot_in_the_hubs_cache_are_both_read(tmp_path):
    write(tmp_path / "blobs" / "f00", '{"id": 7}')
    (tmp_path / "snapshot").mkdir()
    for name in ["a.jsonl", "b.jsonl"]:
        (tmp_path / "snapshot" / name).symlink_to("../blobs/f00")
    assert ids(tmp_path / "snapshot") == [7, 7]


@pytest.mark.parametrize(
    ("name", "log", "data"),
    [
        ("Delta", "_delta_log/00000000000000000000.json", "lang=de"),
        ("Hudi", ".hoodie/hoodie.properties", "2026/12"),
        ("Iceberg", "metadata/v1.metadata.json", "data/lang=de"),
        ("Paimon", "snapshot/snapshot-1", "lang=de/bucket-0"),
    ],
)
def test_a_table_with_a_log_is_refused_however_it_is_reached(s3, name, log, data):
    fill(s3.folder / "lake" / "t", f"{data}/part-0.parquet", log)
    wild = re.sub("[^/]+", "*", data)
    ways = ["", "t", f"t/{data}", f"t/{data}/*.parquet", "**/*.parquet", f"*/{wild}/*.parquet"]
    for root in [s3.folder, s3.bucket]:
        for way in ways:
            with pytest.raises(fm.DataError, match=f"lake/t.*{name}"):
                fm.read(f"{root}/lake/{way}", format="parquet").load()
        assert ids(f"{root}/lake/t/{data}/part-0.parquet") == [0]


@pytest.mark.parametrize(
    "folders",
    [
        ["lang=de", "lang=en", "_temporary/lang=de", "_old/lang=fr", "lang=en/.tmp"],
        ["year=2025/month=01", "year=2026/month=-2", "year=__HIVE_DEFAULT_PARTITION__/month=0x1f"],
        ["a%20b=c%2Fd+e", "a%20b=1", "a%20b=", "a%20b=x=y", "plain"],
        ["n=3000000000/x/m=1.5", "n=1/m=true"],
    ],
)
def test_partitions_and_underscores_are_pyarrows(s3, folders):
    fill(s3.folder, *(f"{folder}/part-0.parquet" for folder in folders), "_extra.parquet")
    expected = ds.dataset(s3.folder, partitioning="hive").to_table().sort_by("id").to_pylist()
    for paths in [s3.folder, s3.bucket, s3.folder / "**" / "*.parquet"]:
        assert sorted(records(fm.read(paths)), key=lambda row: row["id"]) == expected


@pytest.mark.parametrize("name", ["0.jsonl", "0.csv", "0.txt", "0.tfrecord", "0.jpg", "0.npy"])
def test_partitions_give_fields_in_every_format(tmp_path, name):
    fill(tmp_path, f"lang=de/{name}", f"lang=en/{name}")
    for path in tmp_path.rglob("*.npy"):
        np.save(path, np.zeros((1, 2), np.int32))
    for paths in [tmp_path, tmp_path / "lang={de,en}", sorted(tmp_path.glob("*/*"))]:
        assert column(fm.read(paths).keep("lang").batch(2), "lang") == ["de", "en"]


def test_img2datasets_folder_gives_its_tars(tmp_path):
    fill(tmp_path, "00000.parquet", "00000_stats.json")
    save(tmp_path / "00000.tar", [{"id": 5, "txt": "a cat"}])
    assert advice(tmp_path) == {"format": "webdataset"}
    assert column(fm.read(tmp_path, format="webdataset"), "txt") == ["a cat"]
    assert ids(tmp_path, format="parquet") == [0]


@pytest.mark.parametrize(
    ("layout", "glob"),
    [
        ("{name}/{split}/1.jpg", "*/{}"),
        ("{name}/{split}/1.jpg", "[a-c]/{}/*.jpg"),
        ("{name}/{split}_1.jpg", "*/{}_*.jpg"),
        ("v1/{split}/{name}/1.jpg", "*/{}"),
        ("v1/{split}/{name}/1.jpg", "**/{}/*/*.jpg"),
        ("{split}/{name}/1.jpg", "{}/*"),
        ("{split}/{name}/1.jpg", "{}/[a-c]/*.jpg"),
    ],
)
def test_a_glob_of_one_split_has_the_labels_of_the_others(s3, layout, glob):
    classes = {"train": "0abc" if "[" in glob else "abc", "test": "ac"}
    fill(s3.folder, *(layout.format(split=it, name=n) for it in classes for n in classes[it]))
    for root in [s3.folder, s3.bucket]:
        assert labels(f"{root}/{glob.format('train')}") == {"a": 0, "b": 1, "c": 2}
        assert labels(f"{root}/{glob.format('test')}") == {"a": 0, "c": 2}


def test_labels_mean_the_same_in_every_split(s3):
    names = ["train/a", "train/b", "train/c", "val/a", "val/c", "test/c"]
    fill(s3.folder, *(f"{name}/1.jpg" for name in names), "train/b0/.keep")
    for root in [s3.folder, s3.bucket]:
        assert labels(root, split="val") == labels(f"{root}/val") == {"a": 0, "c": 2}
        assert labels(root, split="test") == labels(f"{root}/test/*/*.jpg") == {"c": 2}
        assert labels(root, split="all") == labels(f"{root}/train") == {"a": 0, "b": 1, "c": 2}
        assert labels(f"{root}/val", classes=["c", "x", "a"]) == {"c": 0, "a": 2}
    assert "label" not in records(fm.read(s3.folder / "val", classes=[]))[0]
    with pytest.raises(fm.DataError, match=r"val/c/1\.jpg.*no folder that `classes` names"):
        fm.read(s3.folder / "val", classes=["a"]).load()


@pytest.mark.parametrize(
    ("folders", "split", "expected"),
    [
        ("a/train b/train c/train a/val c/val", "val", {"a": 0, "c": 2}),
        ("fold1/a fold1/c fold2/b", "fold1", {"a": 0, "c": 2}),
        ("fold1/c fold2/a fold2/b", "fold1", {"c": 2}),
        ("train/n1/images train/n2/images val/images", "train", {"n1": 0, "n2": 1}),
        ("train/x/b train/x/c test Extra/x/a", "train", {"b": 0, "c": 1}),
        ("train/b train/c test/b more/a", "all", {"a": 0, "b": 1, "c": 2}),
        ("train/bus train/train test/train", "test", {"train": 1}),
        ("lang=de/a lang=en/b", None, {"a": 0, "b": 1}),
        ("bus test_tube train", None, None),
    ],
)
def test_classes_are_found_beside_splits_and_partitions(tmp_path, folders, split, expected):
    fill(tmp_path, *(f"{folder}/1.jpg" for folder in folders.split()))
    if expected is None:
        classes = folders.split()
        assert labels(tmp_path, classes=classes) == labels(tmp_path, split="all")
    else:
        assert labels(tmp_path, split=split) == expected


@pytest.mark.parametrize(
    "names",
    ["my_train/0.jsonl test.jsonl", "train/0.txt val.txt", "a_train.txt a_test.txt b.txt c.txt"],
)
def test_a_held_out_file_is_not_read_with_its_neighbours(tmp_path, names):
    fill(tmp_path, *names.split())
    assert ids(tmp_path, **advice(tmp_path)) == [0]


def test_a_loading_script_is_no_data(tmp_path):
    write(fill(tmp_path, "wiki.py") / "README.md", "---\nlicense: mit\n---\n")
    with pytest.raises(fm.DataError, match="there is no data here"):
        fm.read(tmp_path, split="train").load()


def test_a_pipeline_gives_its_classes_in_label_order(tmp_path):
    fill(tmp_path, "pets/train/b/1.jpg", "pets/val/a/1.jpg", "cars/x/1.jpg", "cars/y/1.jpg")
    train, val = (fm.read(tmp_path / "pets", split=split) for split in ("train", "val"))
    assert train.classes == fm.mix(train, val).classes == ["a", "b"]
    assert fm.read(tmp_path / "cars" / "x").classes is None
    with pytest.raises(fm.RecipeError, match="classes="):
        _ = fm.mix(train, fm.read(tmp_path / "cars")).classes


def test_one_metadata_file_serves_all_splits(tmp_path, caplog):
    fill(tmp_path, "test/0.jpg", "train/1.jpg", "train/2.jpg")
    rows = [{"file_name": "train/1.jpg", "id": 1}, {"file_name": "test/0.jpg", "id": 0}]
    write_jsonl(tmp_path / "metadata.jsonl", rows)
    assert (ids(tmp_path, **advice(tmp_path)), ids(tmp_path, split="test")) == ([1], [0])
    assert "2.jpg: no metadata file lists this image" in caplog.text


@pytest.mark.parametrize("format", [None, "images"])
def test_a_text_file_beside_an_image_is_its_caption(s3, format):
    fill(s3.folder, "1.jpg", "2.png")
    write(s3.folder / "1.txt", "\ufeffA cat.\r\nOn a mat.\r\n")
    for root in [s3.folder, s3.bucket]:
        assert records(fm.read(root, format=format)) == [
            {"text": "A cat.\nOn a mat.", "file_name": "1.jpg", "image": b"0"},
            {"file_name": "2.png", "image": b"1"},
        ]


@pytest.mark.parametrize(
    ("kind", "stray", "what"),
    [
        ("jpg", "b.ppm", "a Netpbm image"),
        ("jpg", "notes.txt", "text, while the others are images"),
        ("py", "b.pyc", "compiled Python"),
        ("py", "b.dat", "binary data"),
        ("py", "package.json", "jsonl"),
        ("jsonl", "b.pdf", "a PDF document"),
        ("csv", "0.xlsx", "an office document"),
        ("parquet", "b.zip", "an archive"),
        ("tfrecord", "b.mp4", "a video"),
    ],
)
def test_a_stray_file_is_one_bad_record_named_for_what_it_is(tmp_path, kind, stray, what):
    fill(tmp_path, f"a.{kind}", f"c.{kind}")
    is_text = stray.endswith((".txt", ".json"))
    write(tmp_path / stray, json.dumps({"a": 1}) if is_text else b"\xcb\r\r\n" + bytes(60))
    with pytest.raises(fm.DataError, match=f"{re.escape(stray)}.*the file is {what}") as caught:
        records(fm.read(tmp_path))
    assert "UTF-16" not in str(caught.value)
    loader = fm.read(tmp_path).load(errors="skip")
    assert (len(list(loader)), loader.stats()["skipped"]) == (2, 1)
