"""Scenic's `get_data`, and REVEAL's caption data set from end to end."""

import functools

import pytest

import feedmill as fm
from feedmill.compat import scenic
from helpers import ROOT, column, python
from tfds_files import write_tfds

pytestmark = pytest.mark.usefixtures("assets")


def shards(*bounds):
    return [[{"id": n, "caption": "dog " * n} for n in range(*each)] for each in bounds]


@pytest.fixture
def get_data(tmp_path):
    splits = {"train": shards((0, 5), (5, 9), (9, 16), (16, 20)), "test": shards((20, 23))}
    write_tfds(tmp_path / "numbers" / "1.0.0", splits)
    return functools.partial(scenic.get_data, "numbers", batch_size=1, data_dir=tmp_path, repeats=1)


def test_a_name_finds_its_config_and_newest_version(tmp_path, monkeypatch):
    for folder, count in [("a/1.2.0", 2), ("a/1.10.0", 3), ("a/2.0.0.incomplete", 9)]:
        write_tfds(tmp_path / "set" / folder, {"train": shards((count,))})
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    names = ["set", "set/a:1.2.0", "set/a:1.*.*"]
    assert [scenic.get_num_examples(name, "train") for name in names] == [3, 2, 3]
    assert scenic.get_num_examples("set", "train[1:]+train[:1]") == 3
    write_tfds(tmp_path / "set/b/1.0.0", {"train": shards((1,))})
    with pytest.raises(fm.RecipeError, match="name one of `set/a`, `set/b`"):
        scenic.get_num_examples("set", "train")
    with pytest.raises(fm.RecipeError, match="no prepared data set `sets`"):
        scenic.get_data("sets", "train", 1)


@pytest.mark.parametrize("cache", ["loaded", None])
def test_shuffled_files_keep_their_records_in_order(get_data, cache):
    assert column(get_data("train", shuffle_files=False, cache=cache)) == [*range(20)]
    orders = [column(get_data("train", seed=seed, cache=cache)) for seed in range(4)]
    assert len({tuple(order) for order in orders}) > 2
    for order in orders:
        assert sorted(order) == [*range(20)] and order[order.index(9) :][:7] == [*range(9, 16)]


def test_hosts_get_equal_shares_of_each_term(get_data, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "3")
    shares = []
    for host in range(3):
        monkeypatch.setenv("RANK", str(host))
        shares.append(sorted(column(get_data("train[1:]+test"))))
    assert shares == [[*range(1, 7), 20], [*range(7, 13), 21], [*range(13, 19), 22]]


@pytest.mark.parametrize("cache", ["loaded", "batched", None])
def test_epochs_never_mix_and_only_cached_batches_replay(get_data, cache):
    data = get_data(
        "train", repeats=2, shuffle_buffer_size=50, cache=cache, repeat_after_batching=True
    )
    ids = column(data)
    assert sorted(ids[:20]) == sorted(ids[20:]) == [*range(20)] != ids[:20]
    assert (ids[:20] == ids[20:]) == (column(data) == ids) == (cache == "batched")
    assert column(data.load()) == ids


def test_reveals_own_functions_run_without_python_and_give_the_same(get_data):
    keeps = functools.partial(scenic.filter_text_length, filter_len=16)
    how = scenic.get_preprocess_fn('t5_tokenize(8, inkey="caption")|keep("id", "tokens")')
    native = get_data("train", filter_fn=keeps, preprocess_fn=how)
    wrapped = get_data("train", filter_fn=lambda x: keeps(x), preprocess_fn=lambda x: how(x))
    assert "<lambda>" not in str(native.pipeline) and "filter_text_length(16)" in str(
        native.pipeline
    )
    assert sorted(column(native)) == [*range(5, 20)]
    assert column(native, "tokens") == column(wrapped, "tokens")


def test_a_loader_resumes(get_data):
    data = get_data("train", repeats=None, shuffle_buffer_size=8).take(50)
    loader, resumed = data.load(), data.load(threads=1)
    loader.advance(13)
    resumed.load_state_dict(loader.state_dict())
    assert column(resumed) == column(data)[13:]
    assert column(get_data("train", repeats=0)) == []


def test_a_service_address_sends_training_data_to_ray(get_data, monkeypatch):
    monkeypatch.setattr(fm.Pipeline, "load", lambda _, **settings: settings.get("workers"))
    data = functools.partial(get_data, dataset_service_address="service")
    assert (data("train[:4]").load(), data("test").load()) == ("ray", None)


@pytest.mark.parametrize("folder", ["tfds", "tfds-array-record"])
def test_the_example_runs_and_imports_no_tensorflow(shared, folder):
    code = """
import runpy, sys
sys.modules["tensorflow"] = None  # Any import of it now fails.
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
assert not [name for name in sys.modules if name.startswith(("tensorflow.", "tensorflow_", "jax"))]
"""
    example = ROOT / "examples" / "reveal_captions.py"
    printed = python(code, example, shared(f"data/formats/{folder}"), "coco_mini").stdout
    for line in [
        "{'num_train_examples': 9, 'num_eval_examples': 3}",
        "encoder_input_image: float32[2, 2, 224, 224, 3]",
        "retr_images: float32[2, 2, 224, 224, 3]",
        "encoder_input_tokens: int32[2, 2, 12]",
        "retr_texts: int32[2, 2, 1, 32]",
        "of the first row: Please describe this image:",
        "one pass of validation: 3 real rows",
    ]:
        assert line in printed


def test_the_compat_modules_import_no_framework():
    code = """
import sys
from feedmill.compat import big_vision, scenic
big_vision.get_preprocess_fn('tokenize(4, "yes", key="t")')({"t": "a"})
print([name for name in ("tensorflow", "jax", "torch", "sentencepiece") if name in sys.modules])
"""
    assert python(code).stdout == "[]\n"
