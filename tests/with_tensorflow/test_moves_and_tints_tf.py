"""Scenic's, UViM's and PaliGemma's ops, beside the TensorFlow functions that they call."""

import colorsys

import numpy as np
import pytest
import tensorflow as tf

import feedmill as fm


@pytest.fixture(scope="module")
def photos(shared):
    return [record["image"] for record in fm.read(shared("data/photos")).take(40).decode()]


def apply(text, **record):
    """The result of the first call, whose draws are the same whatever the record holds."""
    return fm.preprocess(text, dialect="scenic")(record)


def assert_near(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    difference = np.abs(ours.astype(np.float64) - theirs.numpy())
    assert difference.max() <= (1 if ours.dtype == np.uint8 else 1e-4)
    assert difference.mean() < 0.02


def drawn_brightness(step):
    return float(apply(step, image=np.zeros((1, 1, 3), np.float32))["image"][0, 0, 0])


def drawn_hue(step):
    turn = colorsys.rgb_to_hsv(*apply(step, image=np.float32([[[1, 0, 0]]]))["image"][0, 0])[0]
    return float((turn + 0.5) % 1 - 0.5)


TINTS = {
    "random_brightness(0.5)": lambda x, step: tf.image.adjust_brightness(x, drawn_brightness(step)),
    "random_hue(0.5)": lambda x, step: tf.image.adjust_hue(x, drawn_hue(step)),
    "random_hue(0.05)": lambda x, step: tf.image.adjust_hue(x, drawn_hue(step)),
    "random_saturation(0.3, 0.3)": lambda x, _: tf.image.adjust_saturation(x, 0.3),
    "random_saturation(1.9, 1.9)": lambda x, _: tf.image.adjust_saturation(x, 1.9),
    "random_contrast(1.7, 1.7)": lambda x, _: tf.image.adjust_contrast(x, 1.7),
    "rgb_to_grayscale_to_rgb": lambda x, _: tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(x)),
}


@pytest.mark.parametrize("step", TINTS)
def test_tints_are_within_a_level(photos, step):
    for photo in photos:
        for image in (photo, photo / np.float32(255), photo / np.float32(127.5) - 1):
            assert_near(apply(step, image=image)["image"], TINTS[step](image, step))


@pytest.mark.parametrize("degrees", [17, 90, 200])
def test_rotation_is_the_projective_transform_of_tensorflow_addons(photos, degrees):
    for photo in photos:
        angle = tf.constant(np.radians(degrees), tf.float32)
        sin, cos, (bottom, right) = tf.sin(angle), tf.cos(angle), np.float32(photo.shape[:2]) - 1
        left = (right - (cos * right - sin * bottom)) / 2
        top = (bottom - (sin * right + cos * bottom)) / 2
        expected = tf.raw_ops.ImageProjectiveTransformV3(
            images=photo[None],
            transforms=[[cos, -sin, left, sin, cos, top, 0, 0]],
            output_shape=photo.shape[:2],
            fill_value=0,
            interpolation="NEAREST",
        )[0]
        ours = apply(f"random_rotate({degrees}, {degrees})", image=photo)["image"]
        assert np.array_equal(ours, expected)


def test_drawn_boxes_are_tensorflows(photos):
    rng = np.random.default_rng(0)
    for photo in photos:
        box = np.float32([*rng.uniform(-0.2, 0.5, 2), *rng.uniform(0.5, 1.2, 2)])
        expected = tf.image.draw_bounding_boxes(np.float32([photo]), [[box]], [[255.0, 0, 0]])[0]
        assert np.array_equal(apply("draw_bbox", image=photo, bbox=box)["image"], expected)


def test_patches_are_tensorflows(photos):
    for photo in photos:
        sides = [1, 16, 16, 1]
        expected = tf.image.extract_patches(photo[None], sides, sides, [1] * 4, "VALID")
        ours = apply("extract_patches(16, 16)", image=photo)["image"]
        assert np.array_equal(ours, tf.reshape(expected, [-1, 16, 16, 3]))


def test_hashes_are_tensorflows():
    texts = ["a.tfrecord__7", "größe", *("x" * length for length in range(40))]
    key = [3714561454027272724, 8800639020734831960]
    expected = tf.strings.to_hash_bucket_strong(texts, 2**63 - 1, key)
    assert np.array_equal(apply("strong_hash", tfds_id=texts)["tfds_id"], expected)


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_joined_texts_are_tensorflows(axis):
    texts = np.arange(24).reshape(2, 3, 4).astype(str).tolist()
    expected = tf.strings.reduce_join(texts, axis, separator=", ").numpy()
    ours = apply(f'strjoin(", ", {axis}, key="texts")', texts=texts)["texts"]
    assert np.array_equal(np.array(ours, bytes), np.array(expected, bytes))
