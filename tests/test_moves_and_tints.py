"""Scenic's and UViM's image ops, and ops that move several fields alike."""

import colorsys
from collections import Counter

import numpy as np
import pytest

import feedmill as fm
from helpers import ROOT

IMAGE = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
FLOATS = IMAGE / np.float32(255)
PHOTO = (ROOT / "examples" / "photos" / "red-disc.jpg").read_bytes()


def apply(text, image=IMAGE, **others):
    return fm.preprocess(text, dialect="scenic")({"image": image, **others})


def draws(text, image, count=400):
    step = fm.preprocess(text, dialect="scenic")
    return [step({"image": image})["image"] for _ in range(count)]


def assert_uniform(values, least, most):
    shares = (np.sort(values) - least) / (most - least)
    assert shares[0] >= -1e-3 and shares[-1] <= 1.001
    assert np.abs(shares - np.linspace(0, 1, len(shares))).max() < 0.1


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("pad((1, 2))", np.pad(IMAGE, [(1, 1), (2, 2), (0, 0)])),
        ("select_channels([2, 0]) | pad(1)", np.pad(IMAGE[..., [2, 0]], [(1, 1), (1, 1), (0, 0)])),
        ("replicate(3)", np.stack([IMAGE] * 3)),
        ("central_crop((5, 8)) | central_crop_longer", IMAGE[:5, 2:7]),
        ("extract_patches(6, 3)", np.stack([IMAGE[:, :6], IMAGE[:, 3:]])),
        ("standardize(100, [50, 25, 2])", (IMAGE - np.float32(100)) / np.float32([50, 25, 2])),
        ("value_range_mc(0, 1, 0, 0, 0, 255, 64, 32)", IMAGE / np.float32([255, 64, 32])),
        ("central_crop(6) | random_rotate(90, 90)", np.rot90(IMAGE[:, 1:7])),
    ],
)
def test_fixed_results(step, expected):
    np.testing.assert_array_equal(apply(step)["image"], expected, strict=True)


@pytest.mark.parametrize(
    ("step", "same"),
    [
        ("decode_grayscale", "decode(1)"),
        ("decode_jpeg_and_center_crop((9, 20))", "decode | central_crop((9, 20))"),
        ('copy("image", "x") | delete_field("x") | delete_field("y") | decode', "decode"),
    ],
)
def test_other_spellings(step, same):
    np.testing.assert_equal(apply(step, PHOTO), apply(same, PHOTO))


def test_decoding_with_a_random_crop_reaches_every_place():
    whole = apply("decode", PHOTO)["image"]
    height, width = whole.shape[0] - 1, whole.shape[1] - 1
    found = draws(f"decode_jpeg_and_random_crop({height, width})", PHOTO, 40)
    places = [whole[y : y + height, x : x + width] for y in (0, 1) for x in (0, 1)]
    assert {crop.tobytes() for crop in found} == {crop.tobytes() for crop in places}


@pytest.mark.parametrize(
    ("labels", "expected"), [("rotation", [0, 1, 2, 3]), ("supervised", [7] * 4), (None, 7)]
)
def test_rotate_stacks_four_turns(labels, expected):
    found = apply(f"rotate({labels!r})", IMAGE[:, :6], label=7)
    assert np.array_equal(found["image"], [np.rot90(IMAGE[:, :6], k) for k in range(4)])
    assert np.array_equal(found["label"], expected)
    assert found["rot_label"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("step", "results"),
    [
        ("flip_ud", [IMAGE, IMAGE[::-1]]),
        ('randu("fliplr") | det_fliplr', [IMAGE, IMAGE[:, ::-1]]),
        ("random_rotate90", [np.rot90(IMAGE, k) for k in range(4)]),
    ],
)
def test_each_result_is_as_likely(step, results):
    counts = Counter(image.tobytes() for image in draws(step, IMAGE))
    assert counts.keys() == {image.tobytes() for image in results}
    assert min(counts.values()) > 0.75 * 400 / len(results)


def test_the_amounts_are_uniform():
    pair = np.float32([[[0.6, 0.5, 0.5], [0.4, 0.5, 0.5]]])

    def firsts(step):
        return np.array(draws(step, pair))[:, 0, 0]

    assert_uniform(firsts("random_brightness(0.2)")[:, 0] - 0.6, -0.2, 0.2)
    assert_uniform((firsts("random_contrast")[:, 0] - 0.5) * 10, 0.5, 2)
    assert_uniform((0.6 - firsts("random_saturation")[:, 1]) * 10, 0.5, 2)
    hues = np.array([colorsys.rgb_to_hsv(*pixel)[0] for pixel in firsts("random_hue(0.3)")])
    assert_uniform((hues + 0.5) % 1 - 0.5, -0.3, 0.3)
    # Of `color_distort`'s four changes, only brightness moves a flat grey.
    greys = np.array(draws("color_distort", np.ones((1, 1, 3), np.float32)))
    assert_uniform(greys[:, 0, 0, 0] - 1, -128 / 255, 128 / 255)

    dot = np.zeros((65, 65, 1), np.uint8)
    dot[31:34, 60:63] = 1
    places = [np.argwhere(image).mean(0) - 32 for image in draws("random_rotate(0, 120)", dot)]
    angles = np.degrees([np.arctan2(-y, x) for y, x, _ in places])
    assert angles.min() > -2 and angles.max() < 122
    assert_uniform(angles.clip(0, 120), 0, 120)


def test_hue_and_saturation_change_nothing_else_in_hsv():
    def hsv(image):
        return np.array([colorsys.rgb_to_hsv(*pixel) for pixel in image.reshape(-1, 3).tolist()])

    before = hsv(FLOATS)
    expected = (before * [1, 1.5, 1]).clip(max=1)
    saturated = hsv(apply("random_saturation(1.5, 1.5)", FLOATS)["image"])
    assert np.abs(saturated - expected).max() < 1e-4
    for image in draws("random_hue(0.5)", FLOATS, 8):
        change = hsv(image) - before
        assert np.abs(change[:, 1:]).max() < 1e-4
        assert np.abs((change[:, 0] - change[0, 0] + 0.5) % 1 - 0.5).max() < 1e-4


def test_uint8_is_changed_as_fractions_and_clipped():
    for step in ("random_brightness(0.5)", "random_contrast(2, 2)", "rgb_to_grayscale_to_rgb"):
        expected = (apply(step, FLOATS)["image"] * 255.5).clip(0, 255).astype(int)
        assert np.abs(apply(step)["image"] - expected).max() <= 1
    grey = apply("rgb_to_grayscale_to_rgb", np.uint8([[[255, 0, 0], [0, 255, 0], [0, 0, 255]]]))
    assert grey["image"].tolist() == [[[76] * 3, [149] * 3, [29] * 3]]


def test_draw_bbox_leaves_out_a_side_beyond_the_image():
    expected = IMAGE.astype(np.float32)
    expected[[1, 4], 2:] = expected[1:5, 2] = [255, 0, 0]
    found = apply("draw_bbox", bbox=[0.25, 0.25, 0.9, 1.5])["image"]
    np.testing.assert_array_equal(found, expected, strict=True)


def test_one_drawn_box_cuts_two_fields():
    step = fm.preprocess('inception_box(area=(0.2, 0.5)) | crop_box | crop_box(key="labels")')
    places = np.arange(64 * 64).reshape(64, 64, 1)
    for _ in range(50):
        found = step({"image": places, "labels": -places})
        assert np.array_equal(found["image"], -found["labels"])
        assert 0.2 <= found["image"].size / places.size <= 0.5
        assert found["image"][0, 0, 0] == np.dot(found["box"][0], [64 * 64, 64])


@pytest.mark.parametrize(
    "step",
    [
        "random_crop(4, ",
        "inception_crop(",
        "central_crop(4, ",
        "flip_lr(",
        "flip_ud(",
        "random_rotate(",
        "random_rotate90(",
        "scenic.pad(2, ",
        'resize(12, "nearest", ',
    ],
)
def test_listed_fields_move_alike_and_as_one_would(step):
    records = fm.from_records([{"image": IMAGE, "mask": IMAGE[..., 1:2].astype(np.int32)}] * 12)
    together = list(records.then(step + 'key=["image", "mask"])'))
    for both, alone in zip(together, records.then(step + ")"), strict=True):
        assert np.array_equal(both["image"], alone["image"])
        assert np.array_equal(both["image"][..., 1:2], both["mask"])
    assert not all(np.array_equal(record["image"], IMAGE) for record in together)


def test_torchvisions_crop_moves_listed_fields_alike():
    crop = 'random_resized_crop(4, interpolation="{}", key=["image", "other"])'
    found = apply(crop.format("nearest"), other=IMAGE[..., ::-1])
    assert np.array_equal(found["image"], found["other"][..., ::-1])
    # A mask that was decoded like a photo also looks like one.
    with pytest.raises(fm.Error, match=r"`other`.* looks like a mask"):
        apply(crop.format("bilinear"), other=IMAGE)


def test_listed_fields_move_alike_between_joined_steps_and_in_batches():
    steps = (
        'decode | copy("image", "other") | flip_lr(key=["image", "other"]) | value_range(0, 255)'
    )
    source = fm.from_records([{"image": PHOTO}] * 8)
    (batch,) = source.then(steps).batch(8).random_crop(16, key=["image", "other"])
    np.testing.assert_allclose(batch["image"], batch["other"], atol=1e-3)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ('random_crop(2, key=["image", "small"])', r"size \[6, 9\], and `small` \[3, 3\]"),
        ('flip_lr(key=["image", "image"])', "names `image` twice"),
        ('resize(4, key=["image", "small"])', "`small`.* looks like a mask"),
        ("flip_lr(key=[])", "names no field"),
        ('channels_first(key="small") | flip_lr(key=["image", "small"])', "has them first"),
        ('random_hue(key=["image", "small"])', "must be None or a field's name"),
        ('random_hue(key="small")', "expected 3 channels"),
        ('cast("int32") | random_contrast', "uint8 or float32"),
        ("random_hue(0.6)", "from 0 to 0.5"),
        ("random_contrast(2, 1)", "from 0 to `upper`"),
        ("random_rotate(10, 5)", "`min_angle` the lower"),
        ("rotate", "make it square"),
        ("pad(1e9)", "more than"),
        ("select_channels([3])", "channels 0 to 2, not 3"),
        ("value_range_mc(0, 1, 0, 0, 255)", "each channel's least"),
        ("inception_box(area=(5, 100))", "fractions"),
        ("inception_box(min_obj_cover=0.1)", "left out"),
        ('crop_box(boxkey="bbox")', "no part of"),
        ('det_fliplr(randkey="bbox")', "4 numbers, not 1"),
        ("draw_bbox", "covers no part"),
    ],
)
def test_mistakes_are_named(step, message):
    with pytest.raises(fm.Error, match=message):
        apply(step, small=IMAGE[:3, :3, :1], bbox=[2, 2, 5, 7])
