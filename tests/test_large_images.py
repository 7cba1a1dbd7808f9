"""`decode(min_size=)`, against Pillow's draft mode."""

import io

import numpy as np
import pytest
from PIL import Image

import feedmill as fm
from image_cases import noise, saved


def decoded(file, steps):
    return fm.preprocess(steps)({"image": file})["image"]


def drafted(file, side):
    image = Image.open(io.BytesIO(file))
    image.draft("RGB", (side, side))
    return np.asarray(image.convert("RGB"))


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 3}])
def test_each_scale_is_pillows_and_so_is_any_part_of_it(mode, subsampling, options):
    image = Image.fromarray(noise(0, 60, 70, 3)).resize((203, 165)).convert(mode)
    file = saved(image, "JPEG", quality=90, subsampling=subsampling, **options)
    for side, height in [(20, 21), (21, 42), (41, 42), (82, 83), (83, 165), (999, 165)]:
        steps, expected = f"decode(precise=True, min_size={side})", drafted(file, side)
        assert len(expected) == height
        assert np.array_equal(decoded(file, steps), expected)
        (part,) = fm.from_records([{"image": file}]).then(steps).central_crop((7, 9))
        assert np.array_equal(part["image"], decoded(expected, "central_crop((7, 9))"))


def test_photos_are_pillows(shared):
    for path in sorted(shared("data/photos").glob("*.JPEG"))[::5]:
        for side in 24, 64:
            ours = decoded(path.read_bytes(), f"decode(precise=True, min_size={side})")
            assert np.array_equal(ours, drafted(path.read_bytes(), side)), path.name


def test_a_reduced_image_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    file = saved(Image.fromarray(noise(1, 70, 100, 3)), "JPEG", exif=exif)
    ours = decoded(file, "decode(precise=True, exif=True, min_size=8)")
    assert np.array_equal(ours, np.rot90(drafted(file, 8), -1))


@pytest.mark.parametrize(("format", "options"), [("PNG", {}), ("TIFF", {"compression": "jpeg"})])
def test_other_formats_keep_their_size(format, options):
    file = saved(Image.fromarray(noise(2, 64, 64, 3)), format, **options)
    assert np.array_equal(decoded(file, "decode(min_size=4)"), decoded(file, "decode"))


def test_a_file_that_is_cut_short_is_an_error():
    file = saved(Image.fromarray(noise(3, 64, 64, 3)), "JPEG")
    with pytest.raises(fm.DataError, match="cut short"):
        decoded(file[:-200], "decode(min_size=4)")
