"""TIFF files in the layouts that Pillow reads but cannot write."""

import io
import itertools
import random
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import feedmill as fm
from image_cases import noise

GREY, RGB, PALETTE, CMYK = 1, 2, 3, 5
UNUSED, PREMULTIPLIED, ALPHA = 0, 1, 2


def chunks(plane, tile, predicted):
    """A plane's strips of 8 rows, or its square tiles."""
    height, width = (tile, tile) if tile else (8, plane.shape[1])
    for top, left in itertools.product(*map(range, (0, 0), plane.shape, (height, width))):
        part = plane[top : top + height, left : left + width]
        if tile:
            part = np.pad(part, [(0, tile - part.shape[0]), (0, tile - part.shape[1]), (0, 0)])
        if predicted:
            part = np.diff(part, axis=1, prepend=part.dtype.type(0))
        yield zlib.compress(part.tobytes())


def tiff(samples, photometric, extra=(), planar=False, tile=None, predicted=False, tags=None):
    height, width, count = samples.shape
    planes = np.split(samples, count, axis=2) if planar else [samples]
    parts = [part for plane in planes for part in chunks(plane, tile, predicted)]
    sizes = [len(part) for part in parts]
    offsets = list(itertools.accumulate(sizes[:-1], initial=8))
    tags = {256: [width], 257: [height], 259: [8], 262: [photometric], 277: [count]} | (tags or {})
    tags |= {258: [8 * samples.itemsize] * count, 284: [1 + planar], 317: [1 + predicted]}
    tags |= {338: extra} if extra else {}
    if tile:
        tags |= {322: [tile], 323: [tile], 324: offsets, 325: sizes}
    else:
        tags |= {278: [8], 273: offsets, 279: sizes}
    body, entries = b"".join(parts), b""
    for tag, values in sorted(tags.items()):
        packed = struct.pack(f"<{len(values)}H", *values)
        if len(packed) > 4:
            packed, body = struct.pack("<I", 8 + len(body)), body + packed
        entries += struct.pack("<HHI4s", tag, 3, len(values), packed)
    head = struct.pack("<2sHI", b"II", 42, 8 + len(body))
    return head + body + struct.pack("<H", len(tags)) + entries + bytes(4)


def decode(file):
    return fm.preprocess("decode(4, precise=True)")({"image": file})["image"]


PIXELS = [
    (RGB, 3, ()),
    (RGB, 4, (ALPHA,)),
    (RGB, 4, (PREMULTIPLIED,)),
    (RGB, 4, (UNUSED,)),
    (RGB, 5, (PREMULTIPLIED, UNUSED)),
    (GREY, 2, (ALPHA,)),
    (GREY, 2, (UNUSED,)),
    (CMYK, 4, ()),
    (CMYK, 5, (UNUSED,)),
]


@pytest.mark.parametrize(("photometric", "count", "extra"), PIXELS)
def test_every_layout_gives_pillows_pixels(photometric, count, extra):
    samples = noise(0, 21, 37, count)
    expected = np.array(Image.open(io.BytesIO(tiff(samples, photometric, extra))).convert("RGBA"))
    deep = samples.astype("<u2") * 257
    for stored, *layout in itertools.product([samples, deep], [0, 1], [None, 16, 48], [0, 1]):
        found = decode(tiff(stored, photometric, extra, *layout))
        np.testing.assert_array_equal(found, expected, str([stored.dtype, *layout]))


@pytest.mark.parametrize("extra", [ALPHA, UNUSED])
def test_a_palette_may_have_a_second_sample(extra):
    colours = (noise(1, 3, 256, 1).ravel().astype(int) * 257).tolist()
    file = tiff(noise(0, 21, 37, 2), PALETTE, (extra,), tags={320: colours})
    np.testing.assert_array_equal(decode(file), Image.open(io.BytesIO(file)).convert("RGBA"))


@pytest.mark.parametrize("compression", ["zstd", "lzma"])
@pytest.mark.parametrize("mode", ["1", "L", "P", "PA", "RGB", "RGBA"])
def test_zstd_and_lzma_give_pillows_pixels(mode, compression):
    image = Image.fromarray(noise(0, 21, 37, 4)).convert(mode)
    predictors = [1] if mode == "1" else [1, 2]
    for rows, predictor in itertools.product([4, 21], predictors):
        tags = {278: rows, 317: predictor}
        image.save(file := io.BytesIO(), "TIFF", compression=compression, tiffinfo=tags)
        np.testing.assert_array_equal(decode(file.getvalue()), Image.open(file).convert("RGBA"))
    with pytest.raises(fm.DataError, match="cannot be decoded"):
        decode(file.getvalue()[:8] + bytes(20) + file.getvalue()[28:])


def test_avif_is_refused_by_name():
    with pytest.raises(fm.DataError, match="is AVIF"):
        decode(b"\0\0\0\x20ftypavif" + bytes(20))


@pytest.mark.parametrize(
    ("photometric", "count", "tags", "words"),
    [
        (8, 3, {}, "a Lab pixel of 3 x 8 bits"),
        (GREY, 5, {}, "a grey pixel of 5 x 8 bits"),
        (GREY, 1, {339: [2]}, "a signed or floating-point sample"),
        (CMYK, 4, {332: [2]}, "inks other than CMYK"),
    ],
)
def test_what_cannot_be_read_is_named(photometric, count, tags, words):
    with pytest.raises(fm.DataError, match=f"{words} is not supported"):
        decode(tiff(noise(0, 4, 4, count), photometric, tags=tags))


def test_a_damaged_directory_prints_no_panic(capfd):
    file, rng = tiff(noise(0, 21, 37, 4), RGB, (ALPHA,), planar=True, tile=16), random.Random(0)
    step, refused = fm.preprocess("limits(pixels=100000) | decode"), 0
    for _ in range(1500):
        damaged = bytearray(file)
        damaged[-rng.randrange(1, 180)] = rng.choice([0, 1, 2, 3, 255])
        try:
            step({"image": bytes(damaged)})
        except fm.DataError:
            refused += 1
    assert refused > 100 and capfd.readouterr().err == ""
