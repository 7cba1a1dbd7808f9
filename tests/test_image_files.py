"""Decoding, beside Pillow, and what becomes of bad files."""

import io
import random
import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps, TiffImagePlugin

import feedmill as fm
from helpers import ROOT, write
from image_cases import noise, saved

PHOTOS = ROOT / "examples" / "photos"
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF"]
PICTURE = Image.fromarray(noise(0, 9, 13, 4)).resize((75, 52), Image.Resampling.BICUBIC)


def decode(file, arguments="precise=True"):
    return fm.preprocess(f"decode({arguments})")({"image": file})["image"]


def pillows(file, mode="RGB"):
    return np.array(Image.open(io.BytesIO(file)).convert(mode))


def test_precise_photos_equal_pillows(shared):
    photos = fm.read(shared("data/photos"))
    for file, ours in zip(photos, photos.decode(precise=True), strict=True):
        assert np.array_equal(ours["image"], pillows(file["image"])), file["file_name"]


def test_files_from_other_writers_equal_pillows(shared):
    differences = {}
    for path in sorted(shared("data/formats/images").rglob("*.*")):
        image = ImageOps.exif_transpose(Image.open(path))
        if image.mode.startswith("I"):  # Pillow would clip, where the high byte is meant.
            image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
        ours = decode(path.read_bytes(), "precise=True, exif=True").astype(int)
        differences[path.name] = np.abs(ours - np.array(image.convert("RGBA"))[..., :3]).max()
    assert len(differences) > 40
    assert {name: most for name, most in differences.items() if most} == {}


@pytest.mark.parametrize(
    ("format", "modes", "options"),
    [
        ("JPEG", "L RGB CMYK", {}),
        ("JPEG", "L RGB", {"progressive": True}),
        ("JPEG", "RGB", {"subsampling": 1, "optimize": True, "restart_marker_blocks": 3}),
        ("JPEG", "RGB", {"keep_rgb": True, "subsampling": 0}),
        ("PNG", "1 L LA P RGB RGBA", {}),
        ("PNG", "P", {"bits": 4, "transparency": 3}),
        ("WEBP", "RGB RGBA", {"lossless": True}),
        ("WEBP", "RGB RGBA", {}),
        ("GIF", "L P", {}),
        ("BMP", "1 L P RGB", {}),
        ("TIFF", "1 L LA P RGB RGBA CMYK", {}),
        ("TIFF", "P RGB", {"big_tiff": True}),
        ("TIFF", "1 L P RGB", {"compression": "tiff_lzw", "strip_size": 999}),
        ("TIFF", "L RGB", {"compression": "tiff_adobe_deflate"}),
        ("TIFF", "1 RGB", {"compression": "packbits"}),
    ],
)
def test_every_kind_of_pixel_becomes_pillows_rgb(format, modes, options):
    for mode in modes.split():
        image = PICTURE.convert("RGB").quantize(16) if mode == "P" else PICTURE.convert(mode)
        file = saved(image, format, **options)
        np.testing.assert_array_equal(decode(file), pillows(file, "RGBA")[..., :3], mode)
        np.testing.assert_array_equal(decode(file, "4, True"), pillows(file, "RGBA"), mode)


@pytest.mark.parametrize("compression", ["group4", "group3", "tiff_ccitt"])
@pytest.mark.parametrize("tags", [{}, {266: 2}, {262: 0}, {292: 1}, {292: 5}, {278: 7}])
def test_every_fax_coding_is_read(compression, tags):
    page = Image.new("1", (2700, 90), 1)
    page.paste(PICTURE.convert("1"), (0, 20))
    page.paste(PICTURE.convert("1"), (2625, 30))
    ImageDraw.Draw(page).ellipse((60, 5, 2800, 85), fill=0)
    file = saved(page, "TIFF", compression=compression, tiffinfo=tags)
    np.testing.assert_array_equal(decode(file, "1")[..., 0], pillows(file, "L"))


def test_a_tiff_page_is_chosen_by_its_number():
    pages = [Image.new("L", (4 + n, 3), n) for n in range(3)]
    file = saved(pages[0], "TIFF", save_all=True, append_images=pages[1:])
    assert decode(file, "channels=0, page=3").tolist() == [[[2]] * 6] * 3
    with pytest.raises(fm.DataError, match="there is no page 4: the image has 3"):
        decode(file, "page=4")


def test_alpha_can_be_laid_over_white():
    white = Image.new("RGBA", PICTURE.size, "white")
    expected = Image.alpha_composite(white, PICTURE).convert("RGB")
    np.testing.assert_array_equal(decode(saved(PICTURE, "PNG"), "alpha='white'"), expected)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_only_if_asked_and_crops_follow_it(format, orientation):
    (exif := Image.Exif())[274] = orientation
    file = saved(PICTURE.convert("RGB"), format, exif=exif)
    upright = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    np.testing.assert_array_equal(decode(file), pillows(file))
    (ours,) = fm.from_records([{"image": file}]).decode(precise=True, exif=True).random_crop(9)
    (expected,) = fm.from_records([{"image": upright}]).random_crop(9)
    np.testing.assert_array_equal(ours["image"], expected["image"])


def test_broken_metadata_does_not_block_good_pixels():
    file = saved(PICTURE.convert("RGB"), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f")
    expected = pillows(saved(PICTURE.convert("RGB"), "JPEG"))
    np.testing.assert_array_equal(decode(file, "precise=True, exif=True"), expected)


def test_a_zero_denominator_in_exif_does_not_block_good_pixels():
    exif = Image.Exif()
    exif[0x011A], exif[0x0112] = TiffImagePlugin.IFDRational(72, 0), 6
    expected = np.rot90(pillows(saved(PICTURE.convert("RGB"), "JPEG")), -1)
    file = saved(PICTURE.convert("RGB"), "JPEG", exif=exif)
    np.testing.assert_array_equal(decode(file, "precise=True, exif=True"), expected)


def test_hugging_face_records_and_lists_are_decoded():
    file = saved(PICTURE, "PNG")
    np.testing.assert_array_equal(decode({"bytes": file, "path": "a.png"}), pillows(file))
    np.testing.assert_array_equal(decode([file, file]), [pillows(file)] * 2)
    with pytest.raises(fm.DataError, match="a path but no bytes"):
        decode({"bytes": None, "path": "a.png"})


def test_a_png_named_jpg_and_a_red_cmyk_jpeg_are_cropped_and_stay_red(tmp_path):
    red = Image.new("RGB", (40, 30), "red")
    write(tmp_path / "a.jpg", saved(red, "PNG"))
    write(tmp_path / "b.jpg", saved(red.convert("CMYK"), "JPEG", quality=95))
    (batch,) = fm.read(tmp_path).decode_jpeg_and_inception_crop(8).batch(2)
    assert np.abs(batch["image"] - np.array([255, 0, 0])).max() <= 2


def enormous_png():
    file = saved(PICTURE, "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


JPEG = saved(PICTURE.convert("RGB").resize((300, 200)), "JPEG")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (JPEG[: len(JPEG) * 9 // 10], "JPEG image cannot be decoded: it is cut short"),
        (JPEG[:700] + JPEG[-2:], "premature end of data segment"),
        (b"<html>Not Found</html>", 'not a JPEG.* it starts with "<html>'),
        (enormous_png(), "20000 x 20000 pixels, more than the limit of 178956970"),
    ],
    ids=["cut", "emptied", "page", "enormous"],
)
def test_a_bad_image_is_named_or_else_counted(tmp_path, content, words):
    for name in ["a.jpg", "c.jpg"]:
        shutil.copy(PHOTOS / "red-disc.jpg", tmp_path / name)
    write(tmp_path / "b.jpg", content)
    pipe = fm.read(tmp_path).then("decode | inception_crop(8) | value_range").batch(2)
    loader = pipe.load()
    for _ in range(2):  # Whoever catches it never sees a normal end.
        with pytest.raises(fm.DataError, match=rf"b\.jpg.* in `decode`: .*{words}"):
            list(loader)
    loader = pipe.load(errors="skip")
    assert [batch["file_name"].tolist() for batch in loader] == [["a.jpg", "c.jpg"]]
    assert loader.stats()["skipped"] == 1


@pytest.mark.parametrize("format", FORMATS)
def test_the_pixel_limit_and_a_cut_are_found_in_every_format(format):
    file = saved(PICTURE.convert("RGB"), format)
    assert fm.preprocess("limits(pixels=3900) | decode")({"image": file})["image"].shape == (
        52,
        75,
        3,
    )
    with pytest.raises(fm.DataError, match="52 x 75 pixels, more than the limit of 3899"):
        fm.preprocess("decode | limits(pixels=3899)")({"image": file})
    for length in [14, 40, len(file) // 2, len(file) * 9 // 10]:
        with pytest.raises(fm.DataError, match="cannot be decoded"):
            decode(file[:length])


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *((format, "RGB", {}) for format in FORMATS),
        ("JPEG", "RGB", {"progressive": True}),
        ("PNG", "P", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("TIFF", "P", {"compression": "tiff_lzw"}),
        ("TIFF", "1", {"compression": "group4"}),
    ],
)
def test_random_damage_gives_pixels_or_an_error_and_no_panic(format, mode, options, capfd):
    file, rng = saved(PICTURE.convert(mode), format, **options), random.Random(0)
    step, failures = fm.preprocess("limits(pixels=1000000) | decode(exif=True)"), 0
    for _ in range(300):
        damaged = bytearray(file)
        for _ in range(rng.randint(1, 4)):
            # Headers are at either end.
            reach = rng.choice([150, len(file)])
            damaged[rng.randrange(-reach, reach)] = rng.choice([0, 255, rng.randrange(256)])
        try:
            assert step({"image": bytes(damaged)})["image"].shape[2] == 3
        except fm.DataError:
            failures += 1
    assert failures > 0 and capfd.readouterr().err == ""
