"""Arguments, pixels and boxes in the wrong unit are errors that give the right one."""

import numpy as np
import pytest

import feedmill as fm
from helpers import BERT, ROOT
from image_cases import noise

PHOTOS, PAGES = ROOT / "examples" / "photos", ROOT / "examples" / "pages"
FRACTIONS = "(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)"
LEVELS = "(123.7, 116.3, 103.5), (58.4, 57.1, 57.4)"


@pytest.mark.parametrize("dialect", ["big_vision", "scenic"])
@pytest.mark.parametrize("op", ["decode | inception_crop", "decode_jpeg_and_inception_crop"])
@pytest.mark.parametrize("areas", ["area_min=0.08, area_max=1.0", "area_min=0.08"])
def test_areas_are_in_percent(dialect, op, areas):
    with pytest.raises(fm.RecipeError, match=r"(?s)in percent.*`area_min=8, area_max=100`"):
        fm.read(PHOTOS).then(f"{op}(32, {areas})", dialect=dialect).load()


@pytest.mark.parametrize(
    "steps",
    [
        f"value_range(0, 1) | normalize({FRACTIONS})",
        f"value_range(0, 1) | resize(8) | flip_lr | keep('image') | normalize({FRACTIONS})",
        f"value_range(0, 1) | batch(2) | normalize({FRACTIONS})",
        "value_range(-1, 1) | normalize(0.5, 0.5, rescale=1)",
        "value_range | value_range",
        "value_range(0, 1) | vgg_value_range",
        "vgg_value_range | clip_value_range",
        f"normalize({FRACTIONS}) | channels_first | value_range",
        f"normalize({FRACTIONS}) | normalize({FRACTIONS})",
        f"normalize({LEVELS})",
        f"normalize({FRACTIONS}, rescale=1)",
        f"normalize({FRACTIONS}, rescale=255)",
        "normalize(0.5, 127.5)",
        f"vgg_value_range({FRACTIONS})",
        f"cast('float32', key='image') | vgg_value_range({FRACTIONS})",
        "value_range(in_max=1)",
        "value_range(in_max=65535)",
        f"value_range(0, 1) | copy('image', 'other') | normalize({FRACTIONS}, key='other')",
    ],
)
def test_scaling_for_another_range_is_refused(steps):
    with pytest.raises(fm.RecipeError, match=r"and the image has values from"):
        fm.read(PHOTOS).then(f"decode | resize(16) | {steps}").load()


@pytest.mark.parametrize(
    "steps",
    [
        f"normalize({FRACTIONS})",
        f"normalize({LEVELS}, rescale=1)",
        f"vgg_value_range({LEVELS})",
        f"value_range(0, 1) | normalize({FRACTIONS}, rescale=1)",
        f"value_range(0, 1) | vgg_value_range({FRACTIONS})",
        f"normalize(0, 1) | normalize({FRACTIONS}, rescale=1)",
        f"value_range | value_range(0, 255, -1, 1) | normalize({FRACTIONS})",
        "vgg_value_range((123.7, 116.3, 103.5), 1) | vgg_value_range(0, (58.4, 57.1, 57.4))",
        "value_range(outkey='other') | vgg_value_range",
    ],
)
def test_each_right_way_to_scale_gives_the_same_values(steps):
    photos = fm.read(PHOTOS).then("decode | resize(16)")
    (found,), (expected,) = photos.then(steps).batch(6), photos.vgg_value_range().batch(6)
    np.testing.assert_allclose(found["image"], expected["image"], atol=0.01)


def test_arrays_from_elsewhere_are_told_by_their_values():
    levels = noise(0, 8, 8, 3)
    for steps, image in [
        (f"normalize({FRACTIONS})", levels / 255),
        ("value_range", levels.astype(np.float32) / 127.5 - 1),
        (f"vgg_value_range({FRACTIONS})", levels),
    ]:
        with pytest.raises(fm.RecipeError, match="and the image has values from"):
            fm.preprocess(steps)({"image": image})
    assert fm.preprocess("value_range")({"image": levels * 0.0})["image"].max() == -1
    assert fm.preprocess("value_range(in_max=1)")({"image": levels % 2})["image"].max() == 1


def page(boxes, size=(754, 1000), **fields):
    image = {"image": np.zeros(size[::-1], np.uint8)} if size else {}
    return {"words": ["a"] * len(boxes), "boxes": boxes, **image, **fields}


def first_box(pages, family="v1", **options):
    return next(iter(pages.layoutlm(BERT, 32, family=family, tim=0, **options)))["bbox"][1].tolist()


@pytest.mark.parametrize("family", ["v1", "v2"])
def test_boxes_that_fit_two_units_need_theirs_named(family):
    pages = fm.from_records([page([[377, 100, 754, 200]])])
    with pytest.raises(fm.RecipeError, match=r'(?s)754 x 1000.*boxes="pixels"'):
        pages.layoutlm(BERT, family=family).load(errors="skip")
    assert first_box(pages, family, boxes="pixels") == [500, 100, 1000, 200]
    assert first_box(pages.scale_boxes(), family) == [500, 100, 1000, 200]
    assert first_box(pages, family, boxes="thousandths") == [377, 100, 754, 200]
    fractions = fm.from_records([page([[0.5, 0.1, 1.0, 0.2]])])
    assert first_box(fractions, family, boxes="fractions") == [500, 100, 1000, 200]


@pytest.mark.parametrize("size", [(754, 1000), (1000, 1000), None])
def test_boxes_that_have_one_reading_are_taken(size):
    assert first_box(fm.from_records([page([[10, 20, 900, 40]], size)])) == [10, 20, 900, 40]


@pytest.mark.parametrize(
    ("record", "boxes", "words"),
    [
        (page([[10, 20, 1500, 40]], None), None, "past 1000"),
        (page([[10, 20, 30, 40]], None, width=612, height=792), None, "612 x 792"),
        (page([[0.1, 0.2, 0.3, 0.4]]), None, 'boxes="fractions"'),
        (page([[0.1, 0.2, 0.3, 0.4]]), "pixels", 'boxes="fractions"'),
        (page([[10, 20, 30, 40]]), "fractions", "not fractions"),
        (page([[500, 500, 30, 10]] * 20), "pixels", "no width or height"),
    ],
)
def test_boxes_in_another_unit_are_refused(record, boxes, words):
    with pytest.raises(fm.Error, match=words):
        first_box(fm.from_records([record]), boxes=boxes)


def test_the_boxes_of_ocr_formats_are_known():
    pages = fm.read(PAGES)
    enlarged = pages.map(lambda page: page | {"image": np.zeros((2000, 1500), np.uint8)})
    assert first_box(enlarged) == first_box(fm.mix(enlarged, pages)) == first_box(pages)
    for twice in pages, fm.mix(pages, fm.from_records([page([[1, 2, 3, 4]])])):
        with pytest.raises(fm.RecipeError, match="in thousandths already"):
            first_box(twice, boxes="pixels")


@pytest.mark.parametrize("op", ["resize_to_sequence", "central_crop_to_sequence"])
def test_more_patches_than_an_image_can_hold_are_refused(op):
    with pytest.raises(fm.RecipeError, match="lower `max_sequence_len`"):
        fm.preprocess(f"{op}(16, 2147483647)")
