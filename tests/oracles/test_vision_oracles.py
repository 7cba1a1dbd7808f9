"""The random transforms beside timm's and torchvision's own: what they make of one photo is
distributed alike."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from timm.data import Mixup, create_transform
from timm.data.auto_augment import rand_augment_transform
from timm.data.random_erasing import RandomErasing
from torchvision import transforms

import feedmill as fm

DRAWS = 1500
MEAN = {"img_mean": (124, 116, 104)}
CASES = {
    "random_resized_crop(32)": transforms.RandomResizedCrop(32),
    "rand_augment": rand_augment_transform("rand-m9-mstd0.5-inc1", dict(MEAN)),
    "rand_augment('rand-m7-n3-mstd101')": rand_augment_transform("rand-m7-n3-mstd101", dict(MEAN)),
    "trivial_augment": transforms.TrivialAugmentWide(),
    "color_jitter(0.4, 0.4, 0.2, 0.1)": transforms.ColorJitter(0.4, 0.4, 0.2, 0.1),
    "gaussian_blur(9)": transforms.GaussianBlur(9),
}


@pytest.fixture(autouse=True)
def seeded():
    for seed in random.seed, np.random.seed, torch.manual_seed:
        seed(0)


@pytest.fixture
def files(shared):
    return sorted(shared("data/photos").glob("*.JPEG"))


def assert_alike(ours, theirs):
    def measures(images):
        images = np.array(images, float)
        steps = [np.abs(np.diff(images, axis=axis)) for axis in (1, 2, 3)]
        return [values.mean((1, 2, 3)) for values in (images, images[:, :8, :8], *steps)]

    for one, other in zip(measures(ours), measures(theirs), strict=True):
        # A transform without draws gives one value often, which the last level's rounding moves.
        for higher, lower in (one + 0.3, other), (other + 0.3, one):
            assert stats.ks_2samp(higher, lower, "greater", "asymp").pvalue > 1e-3


def draws(steps, image):
    apply = fm.preprocess(steps)
    return [apply({"image": np.asarray(image)})["image"] for _ in range(DRAWS)]


@pytest.mark.parametrize("steps", CASES)
def test_a_transform_is_distributed_as_the_original(steps, files):
    photo = Image.open(files[2]).convert("RGB").resize((64, 48))
    assert_alike(draws(steps, photo), [CASES[steps](photo) for _ in range(DRAWS)])


def test_erasing_is_distributed_as_timms():
    erase, image = (
        RandomErasing(0.9, mode="pixel", max_count=2, device="cpu"),
        np.full((48, 64, 3), 99, "f4"),
    )
    theirs = [
        erase(torch.tensor(image).permute(2, 0, 1)).permute(1, 2, 0).numpy() for _ in range(DRAWS)
    ]
    assert_alike(draws("random_erasing(0.9, mode='pixel', max_count=2)", image), theirs)


def test_mixing_is_distributed_as_timms():
    images, mix = np.stack([np.full((3, 30, 40), v, "f4") for v in (0, 99)]), Mixup(0.8, 1.0)
    rows = fm.from_records([{"image": image, "label": n} for n, image in enumerate(images)])
    ours = [batch["image"][0].T for batch in rows.repeat(DRAWS).batch(2).mixup(0.8, 1.0)]
    assert_alike(ours, [mix(torch.tensor(images), torch.arange(2))[0][0].numpy().T for _ in ours])


def test_a_models_name_gives_timms_evaluation(files):
    theirs = create_transform(224, interpolation="bicubic", crop_pct=0.95)
    rows = fm.from_records([{"image": file.read_bytes()} for file in files])
    ours = rows.image_text("timm/resnet50.a1_in1k", train=False, exif=False)
    for file, row in zip(files, ours, strict=True):
        assert np.allclose(row["pixel_values"], theirs(Image.open(file).convert("RGB")), atol=1e-5)
