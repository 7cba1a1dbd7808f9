"""Resizing, cropping and scaling. The recorded results are TensorFlow's."""

from collections import Counter

import numpy as np
import pytest

import feedmill as fm
from helpers import ROOT
from image_cases import (
    CROP_DECILES,
    METHODS,
    PHOTO_DIGESTS,
    PHOTO_STEPS,
    RESIZE_DIGESTS,
    deciles,
    digest_of,
    noise,
    resize_cases,
)

PHOTOS = ROOT / "examples" / "photos"


def run(steps, image, dialect="big_vision"):
    return fm.preprocess(steps, dialect=dialect)({"image": image})["image"]


def draws(steps, image, times):
    return [
        record["image"] for record in fm.from_records([{"image": image}]).repeat(times).then(steps)
    ]


@pytest.mark.parametrize("method", METHODS)
def test_resizing_equals_tensorflows(method):
    results = [
        run(f"resize({size}, {method!r}, {on})", image) for image, size, on in resize_cases()
    ]
    assert digest_of(results) == RESIZE_DIGESTS[method]


@pytest.mark.parametrize("steps", PHOTO_STEPS)
def test_photos_equal_tensorflows(shared, steps):
    photos = fm.read(shared("data/photos")).then(steps)
    assert digest_of(record["image"] for record in photos) == PHOTO_DIGESTS[steps]


def test_crops_are_distributed_as_tensorflows():
    pipe = fm.from_records([{"image": np.zeros((375, 500, 1), np.uint8)}]).repeat(8000)
    found = deciles([record["image"].shape[:2] for record in pipe.inception_crop()])
    for name, expected in CROP_DECILES.items():
        np.testing.assert_allclose(found[name], expected, atol=0.015)


def test_random_crops_and_flips_are_uniform():
    image = np.arange(12, dtype=np.uint8).reshape(3, 4, 1)
    tops = Counter(tuple(crop[0, :, 0]) for crop in draws("random_crop(2) | flip_lr", image, 2400))
    lefts = [0, 1, 2, 4, 5, 6]
    assert set(tops) == {(x, x + 1) for x in lefts} | {(x + 1, x) for x in lefts}
    assert all(150 < count < 250 for count in tops.values())


def test_a_resize_keeps_the_type_and_clips_what_overshoots():
    edge = np.repeat([0, 255], 4).astype(np.uint8).reshape(1, 8, 1)
    exact = run("resize((1, 20), 'bicubic')", edge.astype(np.float32))
    assert exact.min() < 0 and exact.max() > 255
    for dialect in ["big_vision", "scenic"]:
        result = run("resize((1, 20), 'bicubic')", edge, dialect)
        np.testing.assert_array_equal(result, exact.clip(0, 255).astype(np.uint8), strict=True)
    whole = run("resize((1, 20), 'bicubic')", edge.astype(np.int16))
    np.testing.assert_array_equal(whole, exact.astype(np.int16), strict=True)
    labels = np.array([[[2**60 + 1], [2**60 + 3]]])
    assert run("resize((1, 4), 'nearest')", labels).ravel().tolist() == labels.repeat(2).tolist()


def test_ops_map_over_leading_axes_and_lists_with_draws_for_each_image():
    images, steps = noise(0, 2, 3, 9, 12, 3), "resize_small(6) | central_crop(5) | value_range"
    each = np.array([[run(steps, image, "scenic") for image in row] for row in images])
    np.testing.assert_array_equal(run(steps, images, "scenic"), each, strict=True)
    assert [image.shape for image in run("resize_long(6)", [images[0, 0], images[0, 0, :4]])] == [
        (4, 6, 3),
        (2, 6, 3),
    ]
    same = np.broadcast_to(images[0, 0], (40, 9, 12, 3))
    assert len(np.unique(run("flip_lr", same), axis=0)) == 2
    with pytest.raises(fm.DataError, match="different sizes"):
        run("inception_crop", same)


def test_values_are_scaled_in_float32_whatever_the_shape():
    levels = np.arange(256, dtype=np.uint8)
    exact = np.float32(-1) + levels.astype(np.float32) / np.float32(255) * np.float32(2)
    for shape in [(256,), (16, 16), (16, 16, 1), (2, 8, 8, 2)]:
        np.testing.assert_array_equal(run("value_range", levels.reshape(shape)).ravel(), exact)
    image = noise(1, 9, 9, 3)
    for step, mean, std in [
        ("vgg_value_range", [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        (
            "clip_value_range",
            [0.48145466, 0.4578275, 0.40821073],
            [0.26862954, 0.26130258, 0.27577711],
        ),
    ]:
        mean, std = (np.float32(np.array(shares) * 255) for shares in (mean, std))
        np.testing.assert_array_equal(run(step, image), (image - mean) / std, strict=True)


@pytest.mark.parametrize("scaling", ["", "value_range"])
def test_a_batch_is_uint8_or_float32_with_channels_last_or_first(scaling):
    pipe = fm.read(PHOTOS).then(f"decode | inception_crop((20, 30)) | flip_lr | {scaling}")
    (last,), (first,) = pipe.batch(6), pipe.channels_first().batch(6)
    assert last["image"].dtype == ("float32" if scaling else "uint8")
    np.testing.assert_array_equal(last["image"], [record["image"] for record in pipe])
    np.testing.assert_array_equal(first["image"], last["image"].transpose(0, 3, 1, 2), strict=True)


def test_each_image_of_a_batch_gets_a_crop_of_itself_to_retrieve():
    images = [{"encoder_input_image": np.full((30, 40, 3), n, np.uint8)} for n in range(4)]
    (batch,) = fm.from_records(images).batch(4).sample_retr_image()
    assert batch["retr_images"].shape == (4, 224, 224, 3)
    assert [np.unique(crop).tolist() for crop in batch["retr_images"]] == [[0], [1], [2], [3]]


@pytest.mark.parametrize(
    ("steps", "image", "words"),
    [
        ("resize(8)", b"\xff\xd8\xff", "put `decode` before this step"),
        ("resize(8)", noise(0, 4, 4), r"found an array of uint8\[4, 4\]"),
        ("decode", noise(0, 4, 4, 3), "expected an encoded image"),
        ("random_crop(5)", noise(0, 4, 9, 3), "a crop of 5 x 5 does not fit in the 4 x 9 image"),
        ("resize_long(4)", noise(0, 1, 90, 3), "would give no pixels"),
        ("resize_small(9000)", noise(0, 1, 90, 3), "would give more than 178956970 pixels"),
        ("vgg_value_range", noise(0, 4, 4, 1), "`mean` is for 3 channels, but the last axis has 1"),
    ],
)
def test_an_image_that_does_not_suit_a_step_is_explained(steps, image, words):
    with pytest.raises(fm.DataError, match=words):
        run(steps, image)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ("resize(0)", "a side, or"),
        ("resize(8, 'cubic')", '"bicubic"'),
        ("inception_crop(8, 90, 10)", "the least area is above the greatest"),
        ("value_range(in_max=0)", "must differ"),
        ("channels_first | flip_lr", "`image` has them first"),
        ("channels_first | value_range | keep('image') | central_crop", "`image` has them first"),
    ],
)
def test_bad_arguments_are_refused(steps, words):
    with pytest.raises(fm.RecipeError, match=words):
        fm.preprocess(steps)


def test_only_the_field_that_has_its_channels_first_is_refused():
    steps = "channels_first(outkey='turned') | resize(4) | copy('image', 'turned')"
    record = fm.preprocess(steps + " | resize(2, key='turned')")({"image": np.zeros((8, 8, 3))})
    assert (record["image"].shape, record["turned"].shape) == ((4, 4, 3), (2, 2, 3))


@pytest.mark.parametrize("step", ["find_field(['other'], 'image')", "map_generation_split(0, 4)"])
def test_scaling_does_not_wait_past_a_step_that_replaces_the_image(step):
    image, steps = np.full((2, 2, 3), 51, np.uint8), f"value_range | {step}"
    record = {"image": image, "other": image + 1, "tokens": np.ones((2, 20), np.int32)}
    (batch,), alone = fm.from_records([record]).then(steps).batch(1), fm.preprocess(steps)(record)
    assert batch.keys() == alone.keys()
    for name, value in alone.items():
        np.testing.assert_array_equal(batch[name][0], value, name)
