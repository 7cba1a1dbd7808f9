"""RandAugment and NaFlex, against results recorded from big_vision's code under TensorFlow."""

import hashlib
import json
from collections import Counter

import numpy as np
import pytest

import feedmill as fm
from helpers import ROOT

RECORDED = json.loads((ROOT / "tests" / "vectors" / "augment.json").read_text())
NAFLEX = (
    'value_range(-1, 1) | resize_to_sequence(16, 64) | patchify(16) | flatten(["image"])'
    '| pad_to_shape(key="image/patches", shape=(64, None))'
    '| pad_to_shape(key="image/type", shape=(64,))'
    '| tuplify(["image/patches", "image/type"], "image") | keep("image")'
)


def picture(height=131, width=157):
    """Ramps and noise, over a different part of the range in each channel."""
    y, x, channel = np.indices((height, width, 3), dtype=np.int64)
    noise = (x * x * 7 + y * y * 13 + x * y * 5 + channel * 11) % 37
    return ((x + 2 * y) % (219 - 50 * channel) + 20 * channel + noise).astype(np.uint8)


def digest(array):
    return hashlib.sha256(repr(array.shape).encode() + array.tobytes()).hexdigest()[:8]


def apply(text, image):
    return fm.preprocess(text)({"image": image})["image"]


@pytest.mark.parametrize("name", RECORDED["randaug"])
def test_each_transform_gives_big_visions_pixels_in_both_directions(name):
    image = picture()
    for magnitude, digests in RECORDED["randaug"][name].items():
        augment = fm.preprocess(f"randaug(1, {magnitude}, [{name!r}])")
        assert {digest(augment({"image": image})["image"]) for _ in range(12)} == set(digests)


def test_cutout_greys_a_square_around_any_pixel():
    augment = fm.preprocess('randaug(1, 0.5, ["Cutout"])')
    image = np.zeros((5, 6, 3), np.uint8)
    squares = set()
    for y, x in np.ndindex(5, 6):
        square = image.copy()
        square[max(y - 2, 0) : y + 2, max(x - 2, 0) : x + 2] = 128
        squares.add(digest(square))
    assert {digest(augment({"image": image})["image"]) for _ in range(400)} == squares


def test_the_sixteen_transforms_are_equally_likely():
    names = {d: name for name, found in RECORDED["randaug"].items() for d in found["15"]}
    augment, record = fm.preprocess("randaug(1, 15)"), {"image": picture()}
    drawn = Counter(names.get(digest(augment(record)["image"]), "Cutout") for _ in range(1600))
    assert len(drawn) == 16
    assert all(65 < count < 135 for count in drawn.values()), drawn


def test_layers_are_applied_in_turn():
    image = picture(9, 9)
    for layers, expected in enumerate([image, 255 - image, image]):
        assert np.array_equal(apply(f'randaug({layers}, 10, ["Invert"])', image), expected)


def test_randaug_keeps_its_draws():
    augment = fm.preprocess("randaug(3, 10)", seed=1)
    images = [augment({"image": picture(40, 50)})["image"] for _ in range(50)]
    assert digest(np.stack(images)) == "b151c8dd"


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 2), (3, 3)])
def test_randaug_takes_tiny_images(shape):
    assert apply("randaug(100, 100)", picture(*shape)).shape == (*shape, 3)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("value_range | randaug", fm.DataError, "expected a uint8 image"),
        ("reshape([6, 18, 1]) | randaug", fm.DataError, "expected 3 channels, found 1"),
        ("randaug(2, -1)", fm.RecipeError, "a number from 0 to 100"),
        ('randaug(transforms=["Blur"])', fm.RecipeError, "a list of transforms"),
        ("central_crop_to_sequence(16, 4)", fm.DataError, "6 x 6"),
        ("resize_to_sequence(16, 4, eps=0)", fm.RecipeError, "`eps` must be above 0"),
        ("patchify(1000000)", fm.DataError, "the patches would have over"),
    ],
)
def test_mistakes_are_named(text, error, message):
    with pytest.raises(error, match=message):
        apply(text, picture(6, 6))


@pytest.mark.parametrize("case", RECORDED["naflex"], ids=lambda case: case["pp"])
def test_sizing_for_a_sequence_gives_big_visions_pixels(case):
    image = apply(case["pp"], picture(*case["size"]))
    assert (list(image.shape), digest(image)) == (case["shape"], case["digest"])


def test_patches_come_row_by_row_with_their_places():
    image = picture(9, 13)
    found = apply("patchify((4, 3))", image)
    assert found["patches"].shape == (8, 36)
    assert found["patches"].dtype == np.uint8
    assert list(zip(found["yidx"], found["xidx"], strict=True)) == list(np.ndindex(2, 4))
    for patch, y, x in zip(found["patches"], found["yidx"], found["xidx"], strict=True):
        assert np.array_equal(patch, image[4 * y : 4 * y + 4, 3 * x : 3 * x + 3].ravel())
    assert (found["type"].tolist(), found["type"].dtype) == ([1] * 8, np.int32)
    assert apply("patchify(10)", image)["patches"].shape == (0, 300)


def test_scenics_patches_may_overlap():
    image = picture(4, 5)
    expected = [image[y : y + 2, x : x + 3].ravel() for y in (0, 1, 2) for x in (0, 2)]
    assert np.array_equal(apply("scenic.patchify((2, 3), (1, 2))", image), expected)


def test_images_of_any_shape_make_one_naflex_batch():
    records = [{"image": picture(*size)} for size in [(50, 50), (30, 200), (300, 170)]]
    (batch,) = fm.from_records(records).then(NAFLEX).batch(3)
    patches, kinds = batch["image"]
    assert (patches.shape, patches.dtype) == ((3, 64, 768), np.float32)
    assert kinds.sum(axis=1).tolist() == [64, 60, 60]
    assert not patches[kinds == 0].any()
