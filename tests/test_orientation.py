"""`image_text` stands images upright wherever their files keep the orientation."""

import io
import struct
import zlib

import numpy as np
import pytest
import transformers
from PIL import Image, ImageOps, PngImagePlugin

import feedmill as fm
from image_cases import noise, saved

PICTURE = Image.fromarray(noise(0, 9, 13, 3)).resize((75, 52), Image.Resampling.BICUBIC)


def exif(orientation):
    (block := Image.Exif())[274] = orientation
    return block.tobytes()


def xmp(orientation):
    return f'<rdf:Description tiff:Orientation="{orientation}"/>'


def png_with_text(add):
    add(text := PngImagePlugin.PngInfo())
    return saved(PICTURE, "PNG", pnginfo=text)


def png_with_late_exif(orientation):
    file, chunk = saved(PICTURE, "PNG"), b"eXIf" + exif(orientation)[6:]
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return file[:-12] + framed + file[-12:]


def long_exif(orientation):
    return b"Exif\0\0MM\0*" + struct.pack(">IHHHIII", 8, 1, 274, 4, 1, orientation, 0)


FILES = {
    "JPEG": lambda n: saved(PICTURE, "JPEG", exif=exif(n)),
    "PNG": lambda n: saved(PICTURE, "PNG", exif=exif(n)),
    "WebP": lambda n: saved(PICTURE, "WEBP", exif=exif(n), lossless=True),
    "TIFF": lambda n: saved(PICTURE, "TIFF", exif=exif(n)),
    "a tag of four bytes": lambda n: saved(PICTURE, "JPEG", exif=long_exif(n)),
    "JPEG's XMP": lambda n: saved(PICTURE, "JPEG", xmp=xmp(n).encode()),
    "WebP's XMP": lambda n: saved(PICTURE, "WEBP", xmp=xmp(n).encode(), lossless=True),
    "TIFF's XMP": lambda n: saved(PICTURE, "TIFF", tiffinfo={700: xmp(n).encode()}),
    "PNG's XMP": lambda n: png_with_text(lambda text: text.add_itxt("XML:com.adobe.xmp", xmp(n))),
    "after a PNG's pixels": png_with_late_exif,
    "ImageMagick's profile": lambda n: png_with_text(
        lambda text: text.add_text("Raw profile type exif", f"\nexif\n32\n{exif(n).hex()}\n", True)
    ),
}


@pytest.fixture(scope="module")
def processor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vit")
    processor = transformers.ViTImageProcessorPil(size={"height": 24, "width": 32})
    processor.save_pretrained(folder)
    return folder, lambda image: processor(image)["pixel_values"][0]


@pytest.mark.parametrize("kind", FILES)
def test_images_stand_upright_unless_asked(processor, kind):
    (model, process), files = processor, [FILES[kind](n) for n in range(1, 9)]
    records = fm.from_records([{"image": file} for file in files])
    (upright,) = records.image_text(model, train=False).batch(8)
    expected = [process(ImageOps.exif_transpose(Image.open(io.BytesIO(file)))) for file in files]
    np.testing.assert_array_equal(upright["pixel_values"], expected)
    assert len(np.unique(expected, axis=0)) == 8
    (stored,) = records.image_text(model, train=False, exif=False).batch(8)
    assert (stored["pixel_values"] == expected[0]).all()
