"""TFRecord and TFDS, against TensorFlow's own writers and readers."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import feedmill as fm
from formats import example, plain, records, save


def from_tensorflow(value):
    if isinstance(value, dict):
        return {name: from_tensorflow(item) for name, item in value.items()}
    if isinstance(value, tf.RaggedTensor | tf.Tensor):
        return from_tensorflow(
            value.to_list() if isinstance(value, tf.RaggedTensor) else plain(value.numpy())
        )
    if isinstance(value, list):
        return [from_tensorflow(item) for item in value]
    is_text = isinstance(value, bytes) and not value.startswith((b"\xff\xd8", b"\x89PNG"))
    return value.decode() if is_text else value


def read_with_tfds(folder, split):
    config = tfds.ReadConfig(interleave_cycle_length=1)
    decoders = {"image": tfds.decode.SkipDecoding()}
    data = tfds.builder_from_directory(folder).as_dataset(
        split, read_config=config, decoders=decoders
    )
    return [from_tensorflow(record) for record in data]


def test_tensorflow_reads_what_the_other_tests_write(tmp_path):
    row = {"id": 300, "text": "é", "ids": [1, 2]}
    [stored] = tf.data.TFRecordDataset(
        str(save(tmp_path / "a.tfrecord", [row]))
    ).as_numpy_iterator()
    assert stored == example(row)
    assert tf.train.Example.FromString(stored).features.feature["ids"].int64_list.value == [1, 2]


@pytest.mark.parametrize("split", ["all", "train[:90%]", "train[50%:]+val[-1:]", "train[1shard]"])
def test_the_public_sample_equals_tfds(shared, split):
    expected = read_with_tfds(shared("data/formats/tfds/coco_mini/1.0.0"), split)
    for name in ["tfds", "tfds-array-record"]:
        assert records(fm.read(shared(f"data/formats/{name}"), split=split)) == expected


def test_every_kind_of_feature_equals_tfds(tmp_path):
    f = tfds.features
    features = f.FeaturesDict(
        {
            "image": f.Image(),
            "flag": np.bool_,
            "score": f.Scalar(np.float64),
            "grid": f.Tensor(shape=(None, 2), dtype=np.int32),
            "packed": f.Tensor(shape=(2,), dtype=np.float32, encoding="bytes"),
            "free": f.Tensor(shape=(None, None), dtype=np.uint8, encoding="zlib"),
            "words": f.Sequence(f.Sequence(f.Text())),
            "rows": f.Sequence(f.Sequence(f.Tensor(shape=(2,), dtype=np.int64))),
            "things": f.Sequence({"label": f.ClassLabel(num_classes=3), "box": f.BBoxFeature()}),
            "pair": f.Translation(["de", "en"]),
            "many": f.TranslationVariableLanguages(["de", "en"]),
        }
    )

    def make(n):
        return {
            "image": np.full((2, 2, 3), n, np.uint8),
            "flag": n == 1,
            "score": n / 2,
            "grid": np.full((n, 2), -n, np.int32),
            "packed": np.float32([n, 0.25]),
            "free": np.full((n + 1, 3), n, np.uint8),
            "words": [["a"] * k for k in range(n)],
            "rows": [[[k, n]] * k for k in range(n)],
            "things": [{"label": k, "box": f.BBox(0.0, 0.25, 0.5, 1.0)} for k in range(n)],
            "pair": {"de": "ja", "en": "yes"},
            "many": {"de": ["ja", "doch"], "en": "yes"},
        }

    with tf.io.TFRecordWriter(str(tmp_path / "kinds-train.tfrecord-00000-of-00001")) as writer:
        for n in range(4):
            writer.write(features.serialize_example(make(n)))
    split = tfds.core.SplitInfo(name="train", shard_lengths=[4], num_bytes=0)
    tfds.folder_dataset.write_metadata(
        data_dir=tmp_path, features=features, split_infos=[split], version="1.0.0", check_data=False
    )
    assert records(fm.read(tmp_path)) == read_with_tfds(tmp_path, "train")
    first = next(iter(fm.read(tmp_path)))
    assert [first[name].dtype for name in ["grid", "packed", "free"]] == ["i4", "f4", "u1"]
