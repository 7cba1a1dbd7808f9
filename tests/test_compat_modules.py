"""`feedmill.compat`'s modules under upstream's names, and Scenic's `mixup`."""

import importlib

import compat_modules
import numpy as np
import pytest

from feedmill.compat.big_vision import builder, ops_general, ops_image, ops_text
from feedmill.compat.big_vision.proj.paligemma import ops as paligemma
from feedmill.compat.scenic import dataset_utils
from feedmill.compat.scenic import ops as scenic_ops

IMAGE = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


def test_every_module_imports_and_has_its_functions():
    for dialect, modules in compat_modules.DIALECTS.items():
        for name, listed in modules.items():
            module = importlib.import_module(f"feedmill.compat.{dialect}.{name}")
            for entry in listed.ops.split():
                function = entry.partition("=")[0] if "=" in entry else f"get_{entry}"
                assert callable(getattr(module, function))


def test_the_functions_give_what_their_strings_do():
    record = expected = {"image": IMAGE, "text": "A", "a": [1], "b": [2, 3]}
    for step in [
        ops_image.get_resize((8, 9), "area", outkey="small"),
        ops_general.get_value_range(0, 1, key="small"),
        ops_text.get_lower(),
        paligemma.get_masked_concat(["a", "b"], "row", mask=[0, 1]),
        paligemma.get_tolen(4, pad_value=0, key="row"),
        ops_general.get_drop("a", "b"),
    ]:
        record = step(record)
    expected = builder.get_preprocess_fn(
        'resize((8, 9), "area", outkey="small")|value_range(0, 1, key="small")|lower'
        '|masked_concat(["a", "b"], "row", mask=[0, 1])|tolen(4, pad_value=0, key="row")'
        '|drop("a", "b")'
    )(expected)
    np.testing.assert_equal(record, expected)
    assert record["row"].tolist() == [1, 2, 3, 0]


def test_scenics_functions_have_its_arguments():
    resize = scenic_ops.get_resize(resize_size=4, data_key="x")
    assert resize({"x": IMAGE})["x"].shape == (4, 4, 3)
    scale = scenic_ops.get_value_range_mc(0, 2, 0, 0, 0, 255, 255, 255)
    np.testing.assert_allclose(scale({"image": IMAGE})["image"], IMAGE / 127.5, rtol=1e-6)


def batch():
    return {"inputs": np.float32([1, 2, 3, 4]).reshape(4, 1, 1, 1), "label": np.eye(4, dtype="f4")}


@pytest.mark.parametrize("image_format", ["NHWC", "HWNC"])
@pytest.mark.parametrize("source", ["global", "numpy", "jax"])
def test_mixup_blends_images_and_labels_by_one_weight(image_format, source):
    given = batch()
    given["inputs"] = np.moveaxis(given["inputs"], 0, image_format.index("N"))
    np.random.seed(0)
    rng = np.random.default_rng(0) if source == "numpy" else None
    if source == "jax":
        rng = importlib.import_module("jax").random.key(0)
    mixed = dataset_utils.mixup(given, 2.0, image_format, rng=rng)
    weight = float(mixed["label"][0, 0])
    assert 0 < weight < 1 and mixed["inputs"].dtype == np.float32
    expected = weight * np.eye(4) + (1 - weight) * np.eye(4)[::-1]
    np.testing.assert_allclose(mixed["label"], expected, atol=1e-6)
    np.testing.assert_allclose(mixed["inputs"].ravel(), expected @ [1, 2, 3, 4], atol=1e-6)


def test_mixups_weight_has_betas_spread():
    rng = np.random.default_rng(0)
    weights = [dataset_utils.mixup(batch(), 0.2, rng=rng)["label"][0, 0] for _ in range(1000)]
    assert np.var(weights) == pytest.approx(1 / (8 * 0.2 + 4), rel=0.1)


def test_mixup_refuses_class_numbers_and_a_wrong_format():
    with pytest.raises(ValueError, match="`onehot` makes them"):
        dataset_utils.mixup({**batch(), "label": np.arange(4)})
    with pytest.raises(ValueError, match="must have `N` where"):
        dataset_utils.mixup(batch(), image_format="HWNC")
