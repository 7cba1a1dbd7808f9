"""Seeded folder layouts, and the rows that `datasets` and Feedmill find in each of their splits."""

import io
import json
import random
import warnings

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import feedmill as fm
from helpers import write

WORDS = {
    "train": ["train", "train", "training"],
    "validation": ["validation", "valid", "dev", "val"],
    "test": ["test", "test", "testing", "eval", "evaluation"],
}
FILE_NAMES = ["{}", "{}2", "{}-00000-of-00002", "wiki_{}", "wiki.{}.en", "my {} set", "1{}_b"]
FOLDER_NAMES = ["{}", "{}", "{}2017", "wiki-{}", "en/{}", "{}/deep", "a_{}_b"]
NO_SPLIT = ["extra", "pretrain", "contest", "values", "trains", "more/0", "latest/x"]
SIDE_FILES = {
    "dataset_infos.json": "{}",
    "config.json": '{"id": -1}',
    "sub/dataset_info.json": '{"id": -1}',
    ".hidden.jsonl": '{"id": -1}',
    ".cache/train.jsonl": '{"id": -1}',
    "__MACOSX/test.jsonl": '{"id": -1}',
    "__old/train.jsonl": '{"id": -1}',
    "prepare.py": "print(1)",
    "LICENSE": "MIT",
}


def content(extension, ids):
    if extension == "parquet":
        pq.write_table(pa.table({"id": ids}), buffer := io.BytesIO())
        return buffer.getvalue()
    lines = {
        "jsonl": [json.dumps({"id": n}) for n in ids],
        "csv": ["id,word", *(f"{n},w" for n in ids)],
        "txt": list(map(str, ids)),
    }[extension]
    return "".join(f"{line}\n" for line in lines).encode()


def stems(draw):
    """The paths of a data set's files without their extension, in one of the usual styles."""
    splits = draw.sample(list(WORDS), draw.randint(1, 3))
    words = [draw.choice(WORDS[split]) for split in splits for _ in range(draw.randint(1, 2))]
    in_files = [draw.choice(["", "", "sub/"]) + draw.choice(FILE_NAMES).format(w) for w in words]
    in_folders = [f"{draw.choice(FOLDER_NAMES).format(w)}/{n}" for n, w in enumerate(words)]
    names = draw.sample(["train", "test", "valid", "unsupervised", "test_b"], draw.randint(1, 3))
    shards = [f"data/{name}-0000{n}-of-00002" for name in names for n in range(2)]
    styles = [in_files, in_folders, shards, in_files + in_folders[:1], shards + in_files[:1], []]
    found = draw.choice(styles)
    return found + draw.sample(NO_SPLIT, draw.choice([0, 0, 1, 2]) if found else 2)


def config(draw, name, extension):
    """A config whose files are in the folder of its name, and the stems of those."""
    style = draw.randrange(5)
    if style == 0:
        return {"data_dir": name}, [f"{name}/{stem}" for stem in stems(draw)]
    files = [f"{name}/{stem}" for stem in ["a", "b1", "b2", "test", "deep/c"]]
    listed = [
        {"split": "train", "path": [f"{name}/a.{extension}", f"{name}/deep/**"]},
        {"split": draw.choice(["test", "dev", "holdout"]), "path": f"{name}/b[0-9].*"},
    ]
    return [
        {"data_files": f"{name}/*.{extension}"},
        {"data_files": [f"{name}/b?.{extension}", f"./{name}/**/c.{extension}"]},
        {"data_files": listed},
        {"data_files": listed[1:]},
    ][style - 1], files


def layout(seed):
    """The files of a data set by name, and the names of its configs."""
    draw = random.Random(seed)
    extension = draw.choice(["jsonl", "jsonl", "csv", "parquet", "txt"])
    files = {name: text.encode() for name, text in SIDE_FILES.items() if draw.random() < 0.2}
    names = draw.sample(["default", "en", "de"], draw.choice([0, 0, 0, 1, 2, 3]))
    configs, paths = [], [] if names else stems(draw)
    for name in names:
        entry, own = config(draw, name, extension)
        configs.append({"config_name": name, **entry})
        paths += own
    if len(names) > 1 and "default" not in names and draw.random() < 0.5:
        configs[-1]["default"] = True
    if configs or draw.random() < 0.5:
        card = yaml.safe_dump({"license": "mit"} | ({"configs": configs} if configs else {}))
        files["README.md"] = f"---\n{card}---\n# A data set\n".encode()
    for n, path in enumerate(sorted(set(paths))):
        files[f"{path}.{extension}"] = content(extension, [2 * n, 2 * n + 1])
    return files, names


def lay_out(folder, files):
    for name, data in files.items():
        write(folder / name, data)
    return folder


def ids(rows):
    return sorted(int(row["id"] if "id" in row else row["text"]) for row in rows)


def theirs(folder, config):
    """The ids in each split, or none where `datasets` refuses."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            splits = datasets.load_dataset(str(folder), config, streaming=True)
            return {str(name): ids(split) for name, split in splits.items()}
    except (ValueError, FileNotFoundError):
        return {}


def ours(path, config, names):
    """The ids in each of the splits called `names` that is not refused."""
    found = {}
    for name in names:
        try:
            found[name] = ids(fm.read(path, config=config, split=name).load(threads=1))
        except fm.RecipeError:
            continue
    return found
