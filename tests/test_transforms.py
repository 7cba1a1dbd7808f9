"""timm's and torchvision's transforms: Pillow's pixels, and the distribution of their draws."""

import itertools
import math

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from scipy import stats

import feedmill as fm
from helpers import ROOT
from image_cases import noise, saved

FILL = (124, 116, 104)
FILTERS = {name: Image.Resampling[name.upper()] for name in ("nearest", "bilinear", "bicubic")}
ENHANCERS = ["Color", "Contrast", "Brightness", "Sharpness"]


@pytest.fixture(scope="module")
def photos(shared):
    files = sorted(shared("data/photos").glob("*.JPEG"))[::50]
    return [Image.open(file).convert("RGB").resize((157, 131)) for file in files]


def draws(steps, image, count):
    apply = fm.preprocess(steps)
    return [apply({"image": np.asarray(image)})["image"] for _ in range(count)]


def distance(ours, theirs):
    return np.abs(ours.astype(int) - np.asarray(theirs)).max()


def nearest(ours, candidates):
    """Which of Pillow's `candidates` our result is, within one level."""
    distances = [distance(ours, candidate) for candidate in candidates]
    assert min(distances) <= 1
    return int(np.argmin(distances))


def is_distributed(values, distribution):
    return stats.kstest(values, distribution.cdf).pvalue > 1e-3


def affine(image, matrix, **how):
    return image.transform(image.size, Image.Transform.AFFINE, matrix, **how)


def timms(name, image, level, **how):
    """A transform at a signed tenth of the magnitude."""
    size, bits, threshold = abs(level), int(abs(level) * 4), int(abs(level) * 256)
    kind, rises = name.removesuffix("Increasing"), name.endswith("Increasing")
    if kind in ENHANCERS:
        factor = 1 + 0.9 * level if rises else 0.1 + 1.8 * size
        return getattr(ImageEnhance, kind)(image).enhance(factor)
    return {
        "AutoContrast": lambda: ImageOps.autocontrast(image),
        "Equalize": lambda: ImageOps.equalize(image),
        "Invert": lambda: ImageOps.invert(image),
        "Posterize": lambda: np.asarray(image) & (0xFF00 >> (4 - bits if rises else bits) & 255),
        "Solarize": lambda: ImageOps.solarize(image, 256 - threshold if rises else threshold),
        "SolarizeAdd": lambda: image.point(lambda v: v + int(110 * size) * (v < 128)),
        "Rotate": lambda: image.rotate(level * 30, **how),
        "ShearX": lambda: affine(image, (1, level * 0.3, 0, 0, 1, 0), **how),
        "ShearY": lambda: affine(image, (1, 0, 0, level * 0.3, 1, 0), **how),
        "TranslateXRel": lambda: affine(image, (1, 0, level * 0.45 * image.width, 0, 1, 0), **how),
        "TranslateYRel": lambda: affine(image, (1, 0, 0, 0, 1, level * 0.45 * image.height), **how),
    }[kind]()


MOVES = ["Rotate", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel"]
SHARED = ["AutoContrast", "Equalize", "Invert", "SolarizeAdd", *MOVES]
ORIGINAL = ["Posterize", "Solarize", *ENHANCERS]
INCREASING = [f"{name}Increasing" for name in ORIGINAL]


@pytest.mark.parametrize("name", SHARED + ORIGINAL + INCREASING)
def test_each_transform_of_rand_augment_has_pillows_pixels(name, photos):
    filters = FILTERS if name in MOVES else ["nearest"]
    for photo, magnitude, filter in itertools.product(photos, [0, 3, 9, 10], filters):
        steps = f"rand_augment('rand-m{magnitude}-n1-p1', '{filter}', transforms=['{name}'])"
        how = {"resample": FILTERS[filter], "fillcolor": FILL}
        both = [timms(name, photo, sign * magnitude / 10, **how) for sign in (1, -1)]
        for ours in draws(steps, photo, 2):
            nearest(ours, both)


def test_rand_augment_draws_fifteen_transforms_alike_and_applies_half(photos):
    photo = photos[0].resize((24, 20)).point(lambda v: 10 + v * 3 // 4)
    how = {"resample": FILTERS["bicubic"], "fillcolor": FILL}
    both = [timms(name, photo, m, **how) for name in SHARED + INCREASING for m in (0.9, -0.9)]
    results = draws("rand_augment('rand-m9-n1-inc1', 'bicubic')", photo, 1500)
    found = np.array([nearest(ours, [*both, photo]) for ours in results])
    assert stats.chisquare(np.bincount(found // 2), [50] * 15 + [750]).pvalue > 1e-3
    assert 0.4 < np.mean(found[(found >= 8) & (found < 18)] % 2) < 0.6


@pytest.mark.parametrize(
    ("config", "magnitudes"),
    [("m5-mstd1.5", stats.norm(5, 1.5)), ("m8-mstd101", stats.uniform(0, 8))],
)
def test_the_magnitude_gets_its_noise(config, magnitudes):
    steps = f"rand_augment('rand-{config}-n1-p1', transforms=['SolarizeAdd'])"
    added = np.ravel(draws(steps, np.zeros((1, 1, 3), np.uint8), 1000))[::3]
    assert is_distributed((added + 0.5) / 11, magnitudes)


def test_trivial_augment_is_one_of_torchvisions_transforms(photos):
    photo = photos[1].resize((67, 50)).point(lambda v: 30 + v * 3 // 4)
    candidates = [photo, ImageOps.autocontrast(photo), ImageOps.equalize(photo)]
    candidates += [ImageOps.posterize(photo, bits) for bits in (5, 2)]
    candidates += [ImageOps.solarize(photo, threshold) for threshold in (127.5, 0)]
    for share in (0.5, -0.5, 1, -1):
        amount, shift = float(np.float32(0.99 * share)), 32 * share
        candidates += [getattr(ImageEnhance, name)(photo).enhance(1 + amount) for name in ENHANCERS]
        candidates += [
            affine(photo, (1, amount, 0, 0, 1, 0)),
            affine(photo, (1, 0, shift, 0, 1, 0)),
        ]
        candidates += [
            affine(photo, (1, 0, 0, amount, 1, 0)),
            affine(photo, (1, 0, 0, 0, 1, shift)),
        ]
        candidates.append(photo.rotate(135 * share))
    found = [nearest(ours, candidates) for ours in draws("trivial_augment(3)", photo, 800)]
    assert set(found) == set(range(len(candidates)))
    assert found.count(0) / 800 == pytest.approx((1 + 11 / 3) / 14, abs=0.05)


@pytest.mark.parametrize("turn", [-0.5, -0.1, 0.004, 0.07, 0.5])
def test_the_hue_turns_as_in_pillows_hsv(turn, photos):
    for image in [*photos, Image.fromarray(noise(1, 300, 300, 3))]:
        hue, *others = image.convert("HSV").split()
        hue = hue.point(lambda v: (v + int(turn * 255)) % 256)
        (ours,) = draws(f"color_jitter(hue=({turn}, {turn}))", image, 1)
        assert distance(ours, Image.merge("HSV", (hue, *others)).convert("RGB")) <= 1


def test_jitter_takes_its_edits_in_any_order_and_uniform_factors(photos):
    def enhanced(order, image=photos[2]):
        for name in order:
            image = getattr(ImageEnhance, name)(image).enhance(1.9)
        return image

    orders = [enhanced(order) for order in itertools.permutations(ENHANCERS[:3])]
    results = draws("color_jitter((1.9, 1.9), (1.9, 1.9), (1.9, 1.9))", photos[2], 60)
    assert {nearest(ours, orders) for ours in results} == set(range(6))
    levels = np.ravel(draws("color_jitter(0.4)", np.full((1, 1, 3), 180, np.uint8), 1000))[::3]
    assert is_distributed((levels + 0.5) / 180, stats.uniform(0.6, 0.8))


def test_grey_and_solarized_images_are_pillows(photos):
    for photo in photos:
        assert distance(*draws("grayscale", photo, 1), photo.convert("L").convert("RGB")) == 0
        assert distance(*draws("solarize(100)", photo, 1), ImageOps.solarize(photo, 100)) == 0


@pytest.mark.parametrize(("kernel", "sigma"), [(1, 1), (9, 0.1), (9, 2), (23, 0.7), (23, 9)])
def test_the_blur_is_a_gaussian_over_mirrored_edges(kernel, sigma, photos):
    curve = torch.exp(-0.5 * ((torch.arange(kernel) - kernel // 2) / sigma) ** 2)
    weights = (torch.outer(curve, curve) / curve.sum() ** 2)[None, None]
    planes = torch.tensor(np.array(photos[3])).permute(2, 0, 1)[:, None].float()
    planes = torch.nn.functional.pad(planes, [kernel // 2] * 4, mode="reflect")
    expected = torch.nn.functional.conv2d(planes, weights)[:, 0].permute(1, 2, 0).numpy()
    assert distance(*draws(f"gaussian_blur({kernel}, {sigma})", photos[3], 1), expected) < 0.51


@pytest.mark.parametrize(
    "op", ["color_jitter(hue=(.3, .4),", "grayscale(", "solarize(", "gaussian_blur(3, 1,"]
)
def test_p_is_the_chance_of_a_change(op):
    image = noise(2, 4, 4, 3)
    changed = [distance(ours, image) > 0 for ours in draws(f"{op} p=0.2)", image, 1000)]
    assert np.mean(changed) == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (6, 2), (3, 3)])
def test_tiny_images_keep_their_shape(shape):
    steps = "rand_augment('rand-n9-p1') | trivial_augment | color_jitter(1, 1, 1, .5)"
    steps += "| gaussian_blur(23) | random_erasing(1)"
    image = noise(3, *shape, 3)
    assert {ours.shape for ours in draws(steps, image, 30)} == {image.shape}
    assert {ours.shape for ours in draws("random_resized_crop(5)", image, 30)} == {(5, 5, 3)}


def ramps(height, width):
    """An image whose red is its row and whose green is its column."""
    return np.dstack([*np.indices((height, width)), np.zeros((height, width))]).astype(np.uint8)


def test_a_resized_crop_has_a_uniform_area_and_a_log_uniform_ratio():
    steps = "random_resized_crop(256, (0.1, 0.5), (0.5, 2), 'nearest')"
    corners = np.array([[*c[0, 0, :2], *c[-1, -1, :2]] for c in draws(steps, ramps(250, 250), 500)])
    top, _, height, width = np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2] + 1].T.astype(int)
    assert is_distributed(height * width / 250**2, stats.uniform(0.1, 0.4))
    assert is_distributed(width / height, stats.loguniform(0.5, 2))
    assert is_distributed((top + 0.5) / (251 - height), stats.uniform())


@pytest.mark.parametrize("filter", FILTERS)
def test_where_no_box_fits_the_middle_is_resized_as_by_pillow(filter, photos):
    wide = photos[4].resize((301, 60))
    (ours,) = draws(f"random_resized_crop((40, 48), (0.9, 1), interpolation='{filter}')", wide, 1)
    assert distance(ours, wide.crop((110, 0, 190, 60)).resize((48, 40), FILTERS[filter])) == 0


def test_center_crop_rounds_its_offsets_to_even():
    assert draws("center_crop(4)", ramps(7, 9), 1)[0][0, 0, :2].tolist() == [2, 2]


def test_erased_boxes_have_timms_areas_ratios_and_fillings():
    def boxes(arguments, count):
        for image in draws(f"random_erasing({arguments})", np.full((120, 120, 3), 9, "f4"), count):
            erased = (image != 9).all(2)
            yield image[erased.any(1)][:, erased.any(0)]

    assert np.mean([box.size > 0 for box in boxes("0.25", 600)]) == pytest.approx(0.25, abs=0.05)
    height, width, _ = np.array([box.shape for box in boxes("1, (0.05, 0.25), (1, 3)", 400)]).T
    assert is_distributed(height * width / 120**2, stats.uniform(0.05, 0.2))
    assert is_distributed(height / width, stats.loguniform(1, 3))
    assert not any(box.any() for box in boxes("1", 5))
    colours = [np.unique(box.reshape(-1, 3), axis=0) for box in boxes("1, mode='rand'", 40)]
    assert np.shape(colours) == (40, 1, 3)
    assert is_distributed(np.ravel(colours), stats.norm())
    assert is_distributed(next(boxes("1, (0.2, 0.3), mode='pixel'", 1)).ravel(), stats.norm())


def test_erasing_gives_the_same_pixels_when_it_waits_for_the_batch():
    steps = (
        "decode | resize(32) | normalize(.5, .5) | random_erasing(mode='pixel') | channels_first"
    )
    rows = fm.read(ROOT / "examples" / "photos").shuffle().repeat(3).then(steps)
    batched = np.concatenate([batch["image"] for batch in rows.batch(4)])
    assert np.array_equal(batched, [row["image"] for row in rows])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("random_resized_crop(8, scale=(8, 100))", "two fractions from 0 to 1"),
        ("rand_augment('augmix-m3')", '"augmix" is no part'),
        ("rand_augment('rand-m9-t3a')", '"t3a" is no part'),
        ("color_jitter(hue=0.6)", "`hue` must be from 0 to 0.5"),
        ("color_jitter(-0.4)", "`brightness` must not be negative"),
        ("solarize(0.5)", "no fraction of 1"),
        ("gaussian_blur(4)", "an odd number"),
        ("random_erasing(mode='pixel')", "after `normalize`"),
        ("channels_first | random_erasing", "before `channels_first`"),
        ("normalize(0.5, 0.5) | grayscale(p=0.001)", "before the one that scales"),
    ],
)
def test_a_mistake_says_what_to_type(steps, message):
    file = saved(Image.fromarray(noise(4, 9, 9, 3)), "PNG")
    with pytest.raises((fm.RecipeError, fm.DataError), match=message):
        fm.from_records([{"image": file}]).decode().then(steps).count()


def test_a_timm_model_is_evaluated_as_its_configuration_says(shared):
    files = sorted(shared("data/photos").glob("*.JPEG"))[::20]
    records = fm.from_records([{"image": file.read_bytes(), "label": 7} for file in files])
    model = "timm/deit_tiny_patch16_224.fb_in1k"
    for file, row in zip(files, records.image_text(model, train=False), strict=True):
        image = Image.open(file).convert("RGB")
        size = [math.floor(224 / 0.9) * side // min(image.size) for side in image.size]
        left, top = (round((side - 224) / 2) for side in size)
        image = image.resize(size, FILTERS["bicubic"]).crop((left, top, left + 224, top + 224))
        expected = (np.asarray(image) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        assert np.allclose(row["pixel_values"], expected.transpose(2, 0, 1), atol=1e-5)
        assert row["labels"] == 7
    steps = "decode(precise=True, exif=True) | random_resized_crop(224, interpolation='bicubic')"
    steps += (
        "| flip_lr | color_jitter(.4, .4, .4) | normalize((.485, .456, .406), (.229, .224, .225))"
    )
    short = records.image_text(model.removeprefix("timm/"))
    for row, spelt in zip(short, records.then(steps), strict=True):
        assert np.array_equal(row["pixel_values"], spelt["image"].transpose(2, 0, 1))
