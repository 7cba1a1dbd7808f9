"""OCR files and manifests become pages."""

import itertools
import json
import os
import random
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

import feedmill as fm
from helpers import ROOT, python, write, write_jsonl
from page_files import blocks, grid, places, response, write_documents, write_image, write_response

ONE, TWO = grid(["one", "page"]), grid(["two"])
HOCR = """<html><body><div class='ocr_page' title='image "/gone/{}"; bbox 0 0 {} {}'>
<span class='ocr_line'><span class='ocrx_word' title='bbox {} {} {} {}'>ink</span></span>
</div></body></html>"""


def words(pipe):
    return [page["words"] for page in pipe]


def colours(pipe):
    return [page["image"][0, 0, 0] for page in pipe.page_image(2)]


def manifest(folder, *lines, **options):
    return fm.read(write_jsonl(folder / "m.jsonl", lines), format="sagemaker", **options)


def test_words_order_boxes_and_lines_equal_the_references(shared):
    folder, vectors = shared("data/documents"), shared("vectors/documents.json")
    vectors = json.loads(vectors.read_text())
    pages = list(fm.read(folder / "manifest-text.jsonl", textract_path=folder / "textract"))
    found = [
        {"doc": page["document"].split("/")[0], "page": page["page"], "words": page["words"]}
        | {name: page[name].tolist() for name in ("boxes", "line_ids")}
        for page in pages
    ]
    assert [page for page in found if page["words"]] == vectors["pages"]
    assert sorted(words(fm.read(folder / "textract"))) == sorted(page["words"] for page in pages)
    paged = fm.read(
        folder / "manifest-pages.jsonl",
        format="sagemaker",
        textract_prefix="data/textracted",
        images_prefix="data/imgs",
        **places(folder),
    )
    found = [[page["document"].split("/")[0], page["page"]] for page in paged if page["words"]]
    assert found == vectors["manifest_pages"]


def test_tesseracts_three_formats_agree(shared):
    folder = shared("data/documents")
    read = [
        next(iter(fm.read(folder / "tesseract" / name, images_path=folder / "images")))
        for name in ("columns.hocr", "columns.alto.xml", "columns.tsv")
    ]
    assert read[0]["words"][:2] == ["Left-aligned", "header"] and len(read[0]["words"]) > 450
    assert read[0]["boxes"][0].tolist() == [82, 64, 162, 74]
    for page in read:
        assert page["image"] == (folder / "images" / "columns.png").read_bytes()
        for name in ("words", "boxes", "line_ids"):
            assert np.array_equal(page[name], read[0][name]), name
    with pytest.raises(fm.DataError, match="mixed formats"):
        fm.read(folder / "tesseract").load()
    assert words(fm.read(folder / "tesseract", format="alto")) == [read[0]["words"]]


def test_a_folder_gives_its_pages_with_the_images_beside_them():
    pages = list(fm.read(ROOT / "examples" / "pages"))
    assert [(page["document"], page["page"]) for page in pages] == [
        ("invoice.json", 1),
        ("notice.json", 1),
        ("notice.json", 2),
    ]
    assert pages[2]["image"] == (ROOT / "examples" / "pages" / "notice-2.png").read_bytes()


@pytest.mark.parametrize("name", ["scan.png", "scan.jpg", "scan-1.png", "scan-01.tif"])
@pytest.mark.parametrize("result", ["scan.json", "scan.png.json.gz", "scan.pdf/consolidated.json"])
def test_an_image_is_found_by_its_documents_name(tmp_path, result, name):
    path = write_response(tmp_path / "sub" / result, [ONE])
    image = write_image(tmp_path / "sub" / name)
    write_image(tmp_path / "sub" / "scanner.png", "red")
    for pipe in fm.read(path), manifest(tmp_path, {"textract-ref": f"sub/{result}"}):
        assert [page["image"] for page in pipe] == [image.read_bytes()]


def test_a_tiff_holds_all_pages(tmp_path):
    write_response(tmp_path / "a.json", [ONE, TWO])
    first, second = (Image.new("L", (4, 4), level) for level in (10, 20))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    line = {"textract-ref": "a.json", "source-ref": "a.tif"}
    assert colours(fm.read(tmp_path / "a.json")) == [10, 20]
    assert colours(manifest(tmp_path, line, line | {"page-num": 2})) == [10, 20, 20]
    assert colours(manifest(tmp_path, line | {"page-num": 2}, textract_path=tmp_path)) == [20]


def test_an_hocr_page_says_which_page_of_a_tiff_it_is(tmp_path):
    first, second = (Image.new("L", (4, 4), level) for level in (10, 20))
    first.save(tmp_path / "scan.tif", save_all=True, append_images=[second])
    page = HOCR.format("scan.tif", 4, 4, 0, 0, 2, 2).replace("; bbox", "; ppageno 1; bbox")
    assert colours(fm.read(write(tmp_path / "second.hocr", page))) == [20]


def test_images_that_count_from_0_are_never_given_to_the_page_before(tmp_path):
    write_response(tmp_path / "a.json", [ONE, TWO])
    for number in (0, 1):
        write_image(tmp_path / f"a-{number}.png")
    with pytest.raises(fm.DataError, match=r"page 1, .*`a-0\.png` shows .* count from 0"):
        list(fm.read(tmp_path))


def test_a_document_whose_name_ends_in_a_number_keeps_its_image(tmp_path):
    for level, name in enumerate(["a-0", "a-1", "a"]):
        write_response(tmp_path / f"{name}.json", [ONE])
        write_image(tmp_path / f"{name}.png", (level,) * 3)
    assert colours(fm.read(tmp_path)) == [0, 1, 2]


def test_a_blank_page_has_no_words_and_keeps_its_number(tmp_path):
    pages = fm.read(write_response(tmp_path / "a.json", [ONE, [], TWO]))
    assert [(page["page"], page["words"]) for page in pages] == [
        (1, ["one", "page"]),
        (2, []),
        (3, ["two"]),
    ]


def test_the_parts_of_a_response_are_joined_and_a_missing_one_is_named(tmp_path):
    page, line, *rest = blocks([ONE])
    parts = [{"Blocks": [page, line], "NextToken": "more"}, {"Blocks": rest}]
    assert words(fm.read(write(tmp_path / "a.json", json.dumps(parts)))) == [["one", "page"]]
    with pytest.raises(fm.DataError, match=r'(?s)b\.json.*incomplete.*"0\.0\.0".*NextToken'):
        list(fm.read(write(tmp_path / "b.json", json.dumps(parts[:1]))))
    with pytest.raises(fm.DataError, match=r'c\.json.*incomplete.*"0\.0"'):
        list(fm.read(write(tmp_path / "c.json", json.dumps({"Blocks": [page]}))))


def test_the_numbered_files_of_a_job_are_one_document(tmp_path):
    page = grid([f"w{n}" for n in range(10)], across=10)
    for number, block in enumerate(blocks([page]), 1):
        write(tmp_path / "out" / "job" / str(number), json.dumps({"Blocks": [block]}))
    write(tmp_path / "out" / "job" / ".s3_access_check", "")
    pipes = fm.read(tmp_path / "out"), manifest(tmp_path, {"textract-ref": "out/job"})
    assert [words(pipe) for pipe in pipes] == [[[f"w{n}" for n in range(10)]]] * 2
    (tmp_path / "out" / "job" / "7").unlink()
    with pytest.raises(fm.DataError, match="its part 7 is missing"):
        list(pipes[0])


def test_a_manifests_fields_come_along_and_its_lines_are_the_origins(tmp_path):
    write_response(tmp_path / "a.json", [ONE, TWO])
    lines = '\n{"textract-ref": "a.json", "n": 5}\r\n\n{"textract-ref": "a.json", "page-num": 2.0}'
    loader = fm.read(write(tmp_path / "a.manifest", lines), format="sagemaker").load()
    found = [(page.get("n"), page["page"], loader.origins()[0][0][1]) for page in loader]
    assert found == [(5, 1, 2), (5, 2, 2), (None, 2, 4)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"page-num": 0}, r"a\.pdf.*count from 1"),
        ({"page-num": -1}, "count from 1"),
        ({"page-num": 1.5}, "count from 1"),
        ({"page-num": 3}, r"a\.pdf: `page-num` is 3, but the document has 2 pages"),
        ({"source-ref": "a-1.png"}, "one image, but there are 2 pages"),
        ({"page-num": 1, "source-ref": "gone.png"}, r"a\.pdf.*missing.*gone\.png"),
        ({"textract-ref": "s3://b/data2/a.pdf"}, "not under the `textract_prefix`"),
        ({"textract-ref": "../textract/a.pdf"}, "leads out of `textract_path`"),
        ({"page-num": 1, "source-ref": "s3://b/x/../../a-1.png"}, "leads out of `images_path`"),
        ({"textract-ref": "b.pdf", "page-num": 2}, r"b\.pdf.*image of page 2 is missing"),
        ({"textract-ref": "c.pdf"}, r"may be `c-0001-1\.png` or `c-1\.png`"),
        ({"textract-ref": "short.pdf"}, "declares 2 pages and holds 1"),
        ({"textract-ref": "gone.pdf"}, r"gone\.pdf: there is no such file"),
        ({"textract-ref": None}, "no `textract-ref`"),
    ],
)
def test_fault_12_a_bad_line_is_an_error_that_names_it(tmp_path, line, cause):
    for name, pages in [("a", [ONE, TWO]), ("b", [ONE, TWO]), ("c", [ONE])]:
        write_response(tmp_path / "textract" / f"{name}.pdf", pages)
    short = response([ONE]) | {"DocumentMetadata": {"Pages": 2}}
    write(tmp_path / "textract" / "short.pdf", json.dumps(short))
    for name in ("a-1", "a-2", "b-0001-1", "b-2020-2", "c-1", "c-0001-1"):
        write_image(tmp_path / "images" / f"{name}.png")
    good = {"textract-ref": "S3://bucket/data/a.pdf"}
    pipe = manifest(tmp_path, good, good | line, textract_prefix="data", **places(tmp_path))
    with pytest.raises(fm.DataError, match=rf"m\.jsonl, line 2, in `read`: .*{cause}"):
        list(pipe)
    assert [page["page"] for page in pipe.load(errors="skip")] == [1, 2]


def test_fault_12_source_ref_is_honoured_without_a_page_number(tmp_path):
    write_response(tmp_path / "textract" / "a.png", [ONE])
    write_image(tmp_path / "images" / "a.png", (1, 1, 1))
    write_image(tmp_path / "images" / "other.png", (2, 2, 2))
    lines = {"textract-ref": "/a.png"}, {"textract-ref": "a.png", "source-ref": "other.png"}
    assert colours(manifest(tmp_path, *lines, **places(tmp_path))) == [1, 2]


def test_fault_12_an_image_that_two_documents_could_own_is_refused(tmp_path):
    for name in ("scan", "scan-0001"):
        write_response(tmp_path / f"{name}.pdf.json", [ONE])
    write_image(tmp_path / "scan-0001-1.png")
    with pytest.raises(fm.DataError, match="may be page 1, or belong to"):
        list(fm.read(tmp_path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"JobStatus": "FAILED", "StatusMessage": "Too blurred"}', 'failed: "Too blurred"'),
        ('{"JobStatus": "IN_PROGRESS"}', "in progress"),
        ('{"Message": "Rate exceeded"}', "no Textract response.*Rate exceeded"),
        (json.dumps(response([ONE]))[:-40], "cut off"),
        (json.dumps(response([ONE])).encode("utf-16-le"), "UTF-16"),
        ("", "empty"),
    ],
    ids=range(6),
)
def test_fault_20_a_bad_response_names_the_line_the_file_and_the_cause(tmp_path, content, cause):
    write(tmp_path / "bad.json", content)
    with pytest.raises(fm.DataError, match=rf"m\.jsonl, line 1, .*bad\.json: .*{cause}"):
        list(manifest(tmp_path, {"textract-ref": "bad.json"}))


def test_fault_20_the_services_own_bad_responses_are_refused(shared):
    causes = {"failed": "failed", "inprogress": "in progress", "truncated": "incomplete"}
    for name, cause in causes.items():
        with pytest.raises(fm.DataError, match=rf"{name}\.json, in `read`: .*{cause}"):
            list(fm.read(shared(f"data/documents/bad/{name}.json")))


@pytest.mark.parametrize("frame", ["textract", "stored", "upright"])
def test_fault_13_box_and_pixels_are_in_one_frame_under_exif(tmp_path, frame):
    image, exif = Image.new("RGB", (64, 32), "white"), Image.Exif()
    image.paste("black", (0, 0, 16, 16))
    exif[0x0112] = 6
    image.save(tmp_path / "a.jpg", exif=exif, quality=95)
    if frame == "textract":
        path = write_response(tmp_path / "a.json", [[[("ink", (500, 0, 1000, 250))]]])
    else:
        numbers = (64, 32, 0, 0, 16, 16) if frame == "stored" else (32, 64, 16, 0, 32, 16)
        path = write(tmp_path / "ocr.hocr", HOCR.format("a.jpg", *numbers))
    (page,) = fm.read(path).page_image(100)
    rows, columns = np.nonzero(page["image"][..., 0] < 128)
    ink = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert np.abs(ink * 10 - page["boxes"][0]).max() <= 10


def test_fault_13_transparent_pixels_are_white(tmp_path):
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "a.png")
    images = [(tmp_path / "a.png").read_bytes(), str(tmp_path / "a.png"), np.zeros((4, 4, 4), "u1")]
    assert colours(fm.from_records([{"image": image} for image in images])) == [255] * 3


def test_take_and_skip_count_pages_in_the_manifests_order(tmp_path):
    pipe = fm.read(write_documents(tmp_path, [3, 1, 4]), **places(tmp_path))
    every = [(page["document"], page["page"]) for page in pipe]
    for part in pipe.skip(2).take(4), pipe.skip(2).take(4).shuffle():
        assert sorted((page["document"], page["page"]) for page in part) == every[2:6]


def test_one_document_feeds_every_rank(tmp_path):
    pipe = fm.read(write_response(tmp_path / "a.json", [ONE] * 12)).shuffle()
    shares = [[page["page"] for page in pipe.load(rank=rank, world_size=3)] for rank in range(3)]
    assert sorted(itertools.chain(*shares)) == [*range(1, 13)] and min(map(len, shares)) >= 3


@pytest.mark.skipif(sys.platform != "linux", reason="it counts the bytes read in /proc")
@pytest.mark.parametrize("steps", ["", "shuffle(64)"])
def test_a_long_response_is_parsed_once_under_a_manifest_in_any_order(tmp_path, steps):
    size = sum(write_response(tmp_path / name, [ONE] * 500).stat().st_size for name in "ab")
    lines = [{"textract-ref": name, "page-num": n + 1} for name in "ab" for n in range(500)]
    random.Random(0).shuffle(lines)
    path = write_jsonl(tmp_path / "m.jsonl", lines)
    code = """
import json, sys, numpy, feedmill as fm
count = lambda: int(open("/proc/self/io").read().split()[1])
before = count()
pages = [[p["document"], p["page"]] for p in fm.read(sys.argv[1], "sagemaker").then(sys.argv[2])]
print(json.dumps([count() - before, pages]))
"""
    read, pages = json.loads(python(code, path, steps).stdout)
    assert size < read < 1.2 * size + 4 * os.path.getsize(path)
    listed = [list(line.values()) for line in lines]
    assert sorted(pages) == sorted(listed) and (pages == listed) == (not steps)


def test_references_are_read_from_a_bucket(s3, tmp_path):
    local = fm.read(write_documents(tmp_path / "data", [2, 1]), **places(tmp_path / "data"))
    shutil.copytree(tmp_path / "data", s3.folder / "data")
    lines = [
        {
            "textract-ref": f"{s3.bucket}/data/textract/d{document}.pdf/consolidated.json",
            "source-ref": f"{s3.bucket}/data/images/d{document}-0001-{page}.png",
            "page-num": page,
        }
        for document, page in [(0, 1), (0, 2), (1, 1)]
    ]
    half = {"textract_path": tmp_path / "data", "textract_prefix": "data"}
    for pipe in [
        manifest(tmp_path, *lines),
        manifest(tmp_path, *lines, **half),
        fm.read(f"{s3.bucket}/data/textract", images_path=f"{s3.bucket}/data/images"),
    ]:
        for page, expected in zip(pipe.page_image(), local.page_image(), strict=True):
            assert page["words"] == expected["words"]
            assert np.array_equal(page["image"], expected["image"])
