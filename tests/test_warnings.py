"""What would ruin a run quietly is warned of once, or refused. Any other warning fails a test."""

import json
import os
import pickle
import random
import subprocess
import sys
import warnings

import numpy as np
import pytest

import feedmill as fm
from feedmill.compat import big_vision
from helpers import BERT, CORPUS, GPT2, ROBERTA, ROOT, T5, column, texts, write, write_jsonl
from test_cli import feedmill

VIT = "google/vit-base-patch16-224"


def warned(pipe, **options):
    """The warnings of two loops over the pipeline."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fm.FeedmillWarning)
        loader = pipe.load(**options)
        list(loader), list(loader)
    return [str(warning.message) for warning in caught if warning.category is fm.FeedmillWarning]


def test_many_unknown_tokens(tmp_path):
    path = write(tmp_path / "a.txt", "the \N{SNOWMAN} is here\n" * 1000)
    steps = f"masked_lm('{BERT}', 32) | batch(8)"
    [warning] = warned(fm.read(path).then(steps))
    assert warning.startswith("25% of the tokens are unknown")
    assert fm.read(path).then(steps).check()["warnings"] == [warning]
    assert feedmill("run", steps, path).stderr.count(f"warning: {warning}") == 1
    endless = fm.read(path).repeat().then(steps).load()
    with pytest.warns(fm.FeedmillWarning, match="unknown"):
        endless.advance(800)


def test_much_text_truncated():
    data = texts(*["the " * 40] * 100).encode(BERT)
    [warning] = warned(data.pad_row(10, truncate=True).keep("input_ids").batch(8))
    assert warning.startswith("75% of the tokens are cut off")
    assert warned(data.pad_row(36, truncate=True)) == []


@pytest.mark.parametrize("key", ["input_ids", None])
def test_ids_that_overflow_their_type(key):
    data = texts("a", "b").encode(GPT2)
    [warning] = warned(data.cast("int16", key=key))
    assert "has 50,257 ids, and int16 cannot hold the highest" in warning
    assert warned(fm.mix(data.cast("int16", key=key), data.cast("int16", key=key))) == [warning]
    assert warned(data.cast("uint16", key=key)) == []
    assert warned(texts("a").encode(BERT).cast("int16", key=key)) == []


def test_a_shuffle_too_small_for_sorted_data(tmp_path):
    records = [{"label": n // 1000, "id": n} for n in range(6000)]
    in_order = fm.read(write_jsonl(tmp_path / "sorted.jsonl.gz", records))
    for buffer in (10, 300):
        [warning] = warned(in_order.shuffle(buffer=buffer).keep("id").batch(100))
        assert "sorted by `label`" in warning
    plain = fm.read(write_jsonl(tmp_path / "sorted.jsonl", records))
    random.Random(0).shuffle(records)
    mixed = fm.read(write_jsonl(tmp_path / "mixed.jsonl.gz", records))
    for pipe in (in_order, in_order.shuffle(), plain.shuffle(buffer=300), mixed.shuffle(buffer=10)):
        assert warned(pipe.batch(100)) == []


def test_a_file_that_is_rewritten_at_its_old_size(shards):
    loader, path = fm.read(shards).load(), shards / "b.jsonl"
    path.write_text(path.read_text().replace("This", "That"))
    os.utime(path, (0, path.stat().st_mtime + 5))
    with pytest.warns(fm.FeedmillWarning, match=r"b\.jsonl has been written to since") as caught:
        list(loader), list(loader)
    assert len(caught) == 1


def test_a_misspelt_name_beside_one_that_matches(shards):
    for steps in ("keep('id', 'txet')", "drop('txet')", "batch(2) | keep('id', 'txet')"):
        [warning] = warned(fm.read(shards).then(steps))
        assert warning.endswith("`txet`, which the first records lack: did you mean `text`?")
    assert warned(fm.read(shards).keep("id", "text", "texts", "absent")) == []
    rare = [{"label": 1}] * 100 + [{"label": 1, "labels": [1]}]
    assert warned(fm.from_records(rare).drop("labels")) == []


@pytest.mark.parametrize(
    ("task", "model", "most"),
    [("bert", BERT, 512), ("masked_lm", ROBERTA, 512), ("causal_lm", GPT2, 1024)],
)
def test_rows_longer_than_the_models_positions(task, model, most):
    fm.read(CORPUS).then(f"{task}('{model}', {most})").load()
    with pytest.warns(fm.FeedmillWarning, match=f"is {most + 1}, .* only {most} positions"):
        fm.read(CORPUS).then(f"{task}('{model}', {most + 1})").load()


@pytest.mark.parametrize(
    ("files", "steps"),
    [
        ("text/english-0000[01]*", f"shuffle(buffer=100) | bert('{BERT}')"),
        ("text/english-00000*", f"shuffle | span_corruption('{T5}', 1024)"),
        ("text/multilingual*", f"shuffle | causal_lm('{GPT2}')"),
        ("coco/captions_val2017.json", None),
    ],
)
def test_real_data_raises_no_alarm(shared, files, steps):
    if steps is None:
        notes = json.loads(shared(f"data/{files}").read_text())["annotations"][:5000]
        data = texts(*(note["caption"] for note in notes))
        pipe = data.encode(BERT).pad_row(16, truncate=True).keep("input_ids")
    else:
        pipe = fm.read(f"{shared('data')}/{files}").then(steps)
    assert warned(pipe.batch(64)) == []


def test_ids_of_unknown_origin_are_held_to_the_vocabulary_beside_stored_ones(tmp_path):
    fm.read(CORPUS).take(50).encode(BERT).keep("input_ids").write(tmp_path / "ids", "jsonl")
    records = [{"input_ids": [5, 6, 40_000]}] * 50
    loose, stored = write_jsonl(tmp_path / "loose.jsonl", records), fm.read(tmp_path / "ids")
    with_text = fm.from_records([{"input_ids": [40_000], "text": "the"}] * 50)
    mixes = [fm.mix(stored, other) for other in (fm.read(loose), fm.from_records(records))]
    for pipe in [*mixes, fm.read([tmp_path / "ids", loose])]:
        with pytest.raises(fm.DataError, match=r"(record|line) 1\b.*id 40000 is beyond"):
            list(pipe.masked_lm(BERT, 16))
        assert len(list(pipe.pack(16))) > 0
    assert list(fm.mix(stored, with_text).masked_lm(BERT, 16))


def test_a_classifiers_label_must_be_a_number():
    image = next((ROOT / "examples" / "photos").glob("*.jpg")).read_bytes()
    pipe = fm.from_records({"image": image, "label": n} for n in (3, "cat")).image_text(VIT)
    with pytest.raises(fm.DataError, match="record 2, in `image_text`: `label` holds text, not a"):
        list(pipe)
    assert column(pipe.load(errors="skip"), "labels") == [3]


def test_a_failure_to_read_spare_images_is_an_error(tmp_path):
    """The first group is all one document, and the only other is gone when it is looked for."""
    image = np.zeros((2, 2, 3), np.uint8)
    write_jsonl(tmp_path / "a.jsonl", [{"document": "a", "pad": "x" * 70_000}] * 100)
    gone = write_jsonl(tmp_path / "b.jsonl", [{"document": "b", "pad": "x" * 70_000}] * 20)
    pipe = fm.read(tmp_path).map(lambda record: {"document": record["document"], "image": image})
    loader = pipe.swap_images(1.0, 0.0).load(errors="skip")
    gone.unlink()
    with pytest.raises(fm.DataError, match=r"b\.jsonl.*cannot be read"):
        next(loader)


def test_a_pickled_preprocessing_function_goes_on_drawing():
    function = big_vision.get_preprocess_fn("choice(key='x')")

    def draws(function):
        return [int(function({"x": np.arange(10_000)})["x"]) for _ in range(5)]

    first, copy = draws(function), pickle.loads(pickle.dumps(function))
    assert first != draws(copy) == draws(function)


READER = """
import sys, feedmill as fm
for record in fm.read(sys.argv[1]).shuffle().repeat(int(sys.argv[2])).load(seed=1):
    print(record["id"], flush=True)
"""


def test_a_killed_run_leaves_nothing_and_four_processes_share_the_files(shards, tmp_path):
    env, before = {**os.environ, "TMPDIR": str(tmp_path)}, sorted(tmp_path.rglob("*"))

    def start(epochs):
        command = [sys.executable, "-c", READER, str(shards), str(epochs)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, cwd=tmp_path)

    with start(10**9) as killed:
        first = killed.stdout.readline()
        killed.kill()
    outputs = {process.communicate(timeout=60)[0] for process in [start(1) for _ in range(4)]}
    [output] = outputs
    assert output.startswith(first)
    assert sorted(map(int, output.split())) == list(range(50))
    assert sorted(tmp_path.rglob("*")) == before
