"""The pixels and the crops of the image ops, beside TensorFlow's."""

import numpy as np
import pytest
import tensorflow as tf

import feedmill as fm
from image_cases import (
    CROP_DECILES,
    METHODS,
    PHOTO_DIGESTS,
    PHOTO_STEPS,
    RESIZE_DIGESTS,
    deciles,
    digest_of,
    resize_cases,
)


def resized(image, size, method="bilinear", antialias=False):
    result = tf.image.resize(image, size, method, antialias=antialias).numpy()
    return result.clip(0, 255).astype(np.uint8) if image.dtype == np.uint8 else result


def for_evaluation(image):
    sides = np.array(image.shape[:2], np.float32)
    image = resized(image, (sides * (np.float32(256) / sides.min())).round().astype(int), "area")
    top, left = (np.array(image.shape[:2]) - 224) // 2
    crop = tf.cast(image[top : top + 224, left : left + 224], tf.float32)
    return (-1 + crop / 255 * 2).numpy()


AFTER_DECODING = [
    lambda image: image,
    lambda image: resized(image, (224, 224)),
    lambda image: resized(image, (224, 224), antialias=True),
    for_evaluation,
]

# By `channels`. With 0, TensorFlow adds alpha to an animation and none for a transparent colour.
# With 1, it makes grey before it drops to 8 bits. With 4, its alpha for a 1-bit PNG is 1, not 255.
DIFFERING = {
    0: ["animated.webp", "i_trns.png", "l_trns.png", "rgb_trns.png"],
    1: ["rgb-16bit.png"],
    3: [],
    4: ["1bit.png"],
}


@pytest.mark.parametrize("method", METHODS)
def test_resizing_equals_tensorflows(method):
    expected = []
    for image, size, antialias in resize_cases():
        expected.append(resized(image, size, method, antialias))
        ours = fm.preprocess(f"resize({size}, {method!r}, {antialias})")({"image": image})
        np.testing.assert_array_equal(ours["image"], expected[-1], strict=True)
    assert digest_of(expected) == RESIZE_DIGESTS[method]


@pytest.mark.parametrize(("steps", "then"), list(zip(PHOTO_STEPS, AFTER_DECODING, strict=True)))
def test_photos_equal_tensorflows(shared, steps, then):
    photos, expected = fm.read(shared("data/photos")), []
    for file, ours in zip(photos, photos.then(steps), strict=True):
        expected.append(then(tf.io.decode_image(file["image"], 3).numpy()))
        assert np.array_equal(ours["image"], expected[-1]), file["file_name"]
    assert digest_of(expected) == PHOTO_DIGESTS[steps]


@pytest.mark.parametrize("channels", [0, 1, 3, 4])
def test_every_file_that_tensorflow_decodes_gives_its_pixels(shared, channels):
    compared, differing = 0, []
    for path in sorted(shared("data/formats/images").rglob("*.*")):
        # TensorFlow gives a GIF three channels, whatever it is asked for.
        if path.suffix == ".gif" and channels != 3:
            continue
        try:
            expected = tf.io.decode_image(path.read_bytes(), channels, expand_animations=False)
        except tf.errors.InvalidArgumentError:
            continue
        ours = fm.preprocess(f"decode({channels})")({"image": path.read_bytes()})["image"]
        compared += 1
        differing += [] if np.array_equal(ours, expected) else [path.name]
    assert compared > 10 and differing == DIFFERING[channels]


def test_the_recorded_crops_are_tensorflows():
    def size(seed):
        return tf.image.stateless_sample_distorted_bounding_box(
            [375, 500, 3],
            tf.zeros([0, 0, 4]),
            tf.stack([seed, seed]),
            min_object_covered=0,
            area_range=(0.05, 1),
            use_image_if_no_bounding_boxes=True,
        )[1][:2]

    sizes = next(iter(tf.data.Dataset.range(50_000).map(size).batch(50_000))).numpy()
    assert {name: found.round(3).tolist() for name, found in deciles(sizes).items()} == CROP_DECILES
