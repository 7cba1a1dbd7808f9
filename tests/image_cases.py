"""What the tests with and without TensorFlow share: inputs, steps, and digests of the results."""

import hashlib
import io

import numpy as np

METHODS = ["bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5", "gaussian"]
METHODS += ["mitchellcubic"]

# Of TensorFlow 2.22's results: `tests/with_tensorflow/test_pixels.py` holds them to that.
RESIZE_DIGESTS = {
    "bilinear": "303b2ae3e812b7f3",
    "nearest": "279269112f0255db",
    "bicubic": "49a68363d4a913d5",
    "area": "480e856f8754f702",
    "lanczos3": "5c32abc0bb6a7b94",
    "lanczos5": "fa878ad7519dcdc3",
    "gaussian": "fe5eb39141d8a472",
    "mitchellcubic": "2a24d6203cf5ad9e",
}
PHOTO_DIGESTS = {
    "decode": "4d80c606f8a71d56",
    "decode | resize(224)": "32ad4fd14bd11fc9",
    "decode | resize(224, antialias=True)": "63cd17b5aad360e9",
    "decode | resize_small(256) | central_crop(224) | value_range(-1, 1)": "584dbd0b8a1e6b09",
}
CROP_DECILES = {
    "area": [0.082, 0.124, 0.174, 0.233, 0.298, 0.376, 0.459, 0.552, 0.667],
    "ratio": [0.808, 0.867, 0.924, 0.982, 1.04, 1.098, 1.156, 1.214, 1.272],
}

PHOTO_STEPS = [
    "decode",
    "decode | resize(224)",
    "decode | resize(224, antialias=True)",
    "decode | resize_small(256) | central_crop(224) | value_range(-1, 1)",
]


def noise(seed, *shape):
    """Bytes that do not depend on NumPy's generators."""
    stream = hashlib.shake_128(str(seed).encode()).digest(int(np.prod(shape)))
    return np.frombuffer(stream, np.uint8).reshape(shape)


def resize_cases():
    """An image, a size and `antialias`: shrinking and growing, with 1 to 5 channels."""
    for seed in range(40):
        height, width, new_height, new_width = (noise(seed, 4) % 61 + 1).tolist()
        image = noise(-seed, height, width, [3, 1, 3, 4, 3, 2, 5][seed % 7])
        image = image if seed % 3 else image.astype(np.float32) / 7
        yield from [(image, (new_height, new_width), antialias) for antialias in (False, True)]


def digest_of(arrays):
    total = hashlib.sha256()
    for array in arrays:
        total.update(f"{array.dtype}{array.shape}".encode() + (array + 0).tobytes())
    return total.hexdigest()[:16]


def deciles(shapes):
    """Of the crops' share of a 375 x 500 image, and of their width over their height."""
    height, width = np.array(shapes).T
    measures = {"area": height * width / (375 * 500), "ratio": width / height}
    return {name: np.quantile(all_, np.arange(1, 10) / 10) for name, all_ in measures.items()}


def saved(image, format, **options):
    """A Pillow image as the bytes of a file."""
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()
