"""`mixup`, `views` and `dino`, and the recipes of DeiT, SimCLR and DINO."""

import itertools
import json
import re

import numpy as np
import pytest
import torch
from scipy import stats

import feedmill as fm
from helpers import ROOT, write
from image_cases import noise

EXAMPLES = ROOT / "examples"
PHOTOS = fm.read(EXAMPLES / "photos")


def flat_images(count, dtype="float32", shape=(3, 40, 50)):
    """Each image's values are ten times its label."""
    return fm.from_records(
        [{"image": np.full(shape, 10 * n, dtype), "label": n} for n in range(count)]
    )


@pytest.mark.parametrize("shape", [(3, 40, 50), (40, 50, 3)])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("size", [4, 5])
def test_the_labels_have_the_shares_that_the_images_have(shape, dtype, size):
    rows, own = flat_images(size, dtype, shape).repeat(30), np.eye(size)
    for batch in rows.batch(size).mixup(0.8, 1.0, num_classes=size):
        share = (batch["label"][0, 0] - 0.1 / size) / 0.9
        mixed = share * own + (1 - share) * own[::-1]
        assert np.allclose(batch["label"], 0.9 * mixed + 0.1 / size, atol=1e-6)
        means = batch["image"].mean((1, 2, 3), dtype=float)
        assert np.allclose(
            means, mixed @ np.arange(size) * 10, atol=0.51 if dtype == "uint8" else 1e-4
        )


@pytest.mark.parametrize("alpha", [0.2, 0.8, 8])
def test_mixups_share_is_beta(alpha):
    pipe = flat_images(2, shape=(1, 1, 3)).repeat(1000).batch(2)
    shares = [batch["label"][0, 1] for batch in pipe.mixup(alpha, label_smoothing=0, num_classes=2)]
    assert stats.kstest(shares, stats.beta(alpha, alpha).cdf).pvalue > 1e-3


def test_cutmix_swaps_one_box_and_is_chosen_as_often_as_asked():
    pipe = (
        flat_images(2).repeat(600).batch(2).mixup(8, 1, prob=0.8, switch_prob=0.25, num_classes=2)
    )
    firsts = [batch["image"][0] for batch in pipe]
    cut = [image == 10 for image in firsts if image.min() != image.max()]
    assert len(cut) / 600 == pytest.approx(0.2, abs=0.05)
    assert np.mean([not image.any() for image in firsts]) == pytest.approx(0.2, abs=0.05)
    assert all((box == np.outer(box[0].any(1), box[0].any(0))).all() for box in cut)


def test_filler_rows_are_not_mixed_in():
    (batch,) = flat_images(2).batch(5, remainder="pad").mixup(8, num_classes=2)
    assert np.allclose(batch["label"].sum(1), [1, 1, 0, 0, 0])
    assert batch["image"][:2].mean() == pytest.approx(5)


def test_vectors_are_mixed_as_classes_are():
    rows = flat_images(4)
    (classes,) = rows.batch(4).mixup(num_classes=4)
    (vectors,) = rows.onehot(4, key="label").batch(4).mixup()
    assert np.array_equal(classes["label"], vectors["label"])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("resize(8) | mixup", "add `batch`"),
        ("resize(8) | batch(6) | mixup(num_classes=2)", "2 is no class from 0 to 1"),
        ("views(2, shuffle)", "`shuffle` is no step on one image"),
        ("views(2, decode)", "so that it runs once"),
        ("views(2, flip_lr(key='x'))", "names a field"),
        ("views(3, [flip_lr, flip_lr])", "3 views, but `steps` is a list of 2"),
        ("views(2, [resize(8), resize(9)])", "use `views` twice"),
        ("views(2, value_range(0, 1)) | normalize(0.5, 0.5)", "takes values from 0 to 255"),
        ("resize(8) | batch(2) | collate_views", "put `views` before `batch`"),
    ],
)
def test_a_mistake_says_what_to_type(steps, message):
    with pytest.raises((fm.RecipeError, fm.DataError), match=message):
        list(PHOTOS.decode().then(steps))


def test_views_draw_apart_however_their_steps_are_given():
    rows = fm.from_records([{"image": noise(n, 30, 30, 3)} for n in range(3)])
    steps = "random_crop(8) | flip_lr"
    (batch,) = rows.views(4, steps).batch(3)
    assert batch["image"].shape == (3, 4, 8, 8, 3)
    assert len(np.unique(batch["image"].reshape(12, -1), axis=0)) == 12
    for same in rows.then(f"views(4, {steps})"), rows.views(4, [fm.Pipeline().then(steps)] * 4):
        assert np.array_equal(next(iter(same.batch(3)))["image"], batch["image"])
    (collated,) = (
        rows.views(4, steps).batch(3).collate_views("value_range(0, 255) | channels_first")
    )
    expected = batch["image"].transpose(1, 0, 4, 2, 3).reshape(12, 3, 8, 8)
    assert np.allclose(collated["image"], expected, atol=1e-4)


def test_dino_gives_crops_and_masks_that_agree():
    (batch,) = PHOTOS.dino().take(4).batch(4)
    assert batch["collated_global_crops"].shape == (8, 3, 224, 224)
    assert batch["collated_local_crops"].shape == (32, 3, 96, 96)
    masks = batch["collated_masks"]
    assert sorted(masks.sum(1)) == [0, 0, 0, 0, 39, 58, 78, 98]
    assert np.array_equal(batch["mask_indices_list"], np.flatnonzero(masks))
    assert np.allclose(batch["masks_weight"], 1 / masks.sum(1)[masks.nonzero()[0]])
    assert [batch["upperbound"]] == batch["n_masked_patches"].tolist() == [masks.sum()]
    # Patches that were masked one by one would have half as many masked neighbours.
    grids = masks.reshape(8, 14, 14)
    assert (grids[:, 1:] & grids[:, :-1]).sum() > 0.6 * grids[:, 1:].sum()


def test_dino_takes_its_patches_and_its_scale_from_a_model(tmp_path):
    settings = {"input_size": [3, 518, 518], "mean": [0] * 3, "std": [1] * 3}
    config = {"architecture": "vit_small_patch14_dinov2", "pretrained_cfg": settings}
    write(tmp_path / "config.json", json.dumps(config))
    batch = next(iter(PHOTOS.dino(tmp_path, local_crops=1).batch(2)))
    assert batch["collated_masks"].shape == (4, 256)
    assert batch["collated_local_crops"].shape == (2, 3, 98, 98)
    assert 0 <= batch["collated_global_crops"].min() < batch["collated_global_crops"].max() <= 1


@pytest.mark.parametrize("name", ["deit", "simclr", "dino"])
def test_a_recipe_resumes_with_the_same_batches(name):
    pipe = fm.Pipeline(EXAMPLES / f"{name}.mill")
    loader = pipe.load(seed=5, threads=1)
    steps = [(batch, json.dumps(loader.state_dict())) for batch in itertools.islice(loader, 5)]
    for done in (1, 3):
        resumed = pipe.load(seed=5, threads=3)
        resumed.load_state_dict(json.loads(steps[done - 1][1]))
        for (expected, _), batch in zip(steps[done:], resumed, strict=False):
            np.testing.assert_equal(batch, expected)


def test_a_tiny_vit_learns_under_deits_recipe():
    from transformers import ViTConfig, ViTForImageClassification

    recipe = (
        (EXAMPLES / "deit.mill").read_text().replace('"photos"', repr(str(EXAMPLES / "photos")))
    )
    recipe = recipe.replace("224,", "32,", 1).replace("batch(4)", "batch(24)").replace("(100)", "")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    config = ViTConfig(image_size=32, patch_size=8, num_attention_heads=2, num_labels=3, **sizes)
    model, losses = ViTForImageClassification(config), []
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3)
    for batch in fm.Pipeline(recipe).take(100).load(framework="torch"):
        loss = torch.nn.functional.cross_entropy(model(batch["image"]).logits, batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert np.mean(losses[-25:]) < np.mean(losses[:10]) - 0.05


def drawn_rows(pipe, folder):
    pipe.show(out=folder / "page.html")
    sections = (folder / "page.html").read_text(encoding="utf-8").split("<section>")[1:]
    return [section.split('<details class="steps">')[0] for section in sections]


def test_show_draws_all_views_beside_one_source(tmp_path):
    for row in drawn_rows(PHOTOS.dino().batch(2), tmp_path):
        fields = re.findall(r'<figure data-field="(\w+)', row)
        assert fields == ["source"] + ["collated_global_crops"] * 2 + ["collated_local_crops"] * 8


def test_show_names_the_classes(tmp_path):
    for name in "red-disc", "green-square":
        write(
            tmp_path / "data" / f"<{name[:3]}>" / "0.jpg",
            (EXAMPLES / f"photos/{name}.jpg").read_bytes(),
        )
    pipe = fm.read(tmp_path / "data").decode().resize(16).batch(2)
    first, second = drawn_rows(pipe, tmp_path)
    assert "&#60;gre&#62; <small>label 0" in first
    assert "&#60;red&#62; <small>label 1" in second
    mixed = pipe.mixup(8, num_classes=2)
    share = next(iter(mixed))["label"].max()
    assert f"&#62; {share:.0%}, " in drawn_rows(mixed, tmp_path)[0]


def test_steps_on_batches_keep_what_is_known_of_layout_labels_and_filler():
    images = fm.from_records({"image": np.zeros((32, 32, 3), "u1"), "label": n} for n in (0, 1))
    for steps in [
        "channels_first | batch(2) | mixup(num_classes=2) | flip_lr",
        "views(2, flip_lr) | batch(2) | collate_views(channels_first) | central_crop(2)",
    ]:
        with pytest.raises(fm.RecipeError, match="has them first"):
            images.then(steps).load()
    numbered = images.map(lambda it: it | {"label": np.float32([3 + it["label"]])})
    with pytest.raises(fm.DataError, match="3 is no share of a class"):
        list(numbered.batch(2).mixup(num_classes=5))
    padded = images.then("views(2, flip_lr) | batch(4, 'pad') | collate_views")
    [batch] = padded.ibot_masks(8, probability=1.0, key="image")
    assert batch["collated_masks"].any(axis=1).tolist() == [True, True, False, False] * 2
