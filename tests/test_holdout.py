"""What `holdout` splits by when no `key` is given."""

import pytest

import feedmill as fm
from formats import save
from helpers import ROOT, column


def held_out(records, **options):
    return column(fm.from_records(records).holdout("validation", 0.3, **options))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("document", lambda n: f"report-{n}.pdf"),
        ("document", lambda n: n),
        ("doc_id", lambda n: n),
        ("document_id", lambda n: f"report-{n}"),
        ("image", lambda n: b"pixels %d" % n),
        ("img.jpg", lambda n: b"pixels %d" % n),
        ("image", lambda n: f"photos/{n}.jpg"),
        ("image", lambda n: {"bytes": b"pixels %d" % n, "path": None}),
        ("image", lambda n: {"bytes": None, "path": f"{n}.jpg"}),
        ("jpg", lambda n: b"pixels %d" % n),
        ("images", lambda n: [b"front %d" % n, b"back %d" % n]),
        ("image_id", lambda n: n),
    ],
)
def test_rows_of_one_document_or_image_stay_together(key, value):
    records = [{"id": n, "text": f"text {n}", key: value(n // 5)} for n in range(500)]
    ids = held_out(records)
    assert 75 < len(ids) < 225 and len(ids) == 5 * len({n // 5 for n in ids})
    assert ids == held_out(records, key=key) != held_out(records, key="text")


@pytest.mark.parametrize("suffix", ["tar", "parquet"])
def test_a_member_decides_whichever_fields_the_later_steps_use(tmp_path, suffix):
    records = [
        {"id": n, "mask.png": b"%d" % n, "img.jpg": b"%d" % (n // 5), "text": str(n)}
        for n in range(100)
    ]
    split = fm.read(save(tmp_path / f"a.{suffix}", records)).holdout("validation", 0.3)
    assert column(split) == column(split.keep("id")) == held_out(records, key="img.jpg")


def test_the_document_comes_before_the_image():
    records = [{"id": n, "image": b"page %d" % n, "document": n // 5} for n in range(100)]
    assert held_out(records) == held_out(records, key="document") != held_out(records, key="image")


@pytest.mark.parametrize("blank", [None, "", [], {"bytes": None, "path": None}])
def test_a_record_without_a_document_or_an_image_goes_by_its_text(blank):
    records = [{"id": n, "text": f"text {n}"} for n in range(100)]
    blanked = [record | {"document": blank, "image": blank} for record in records]
    assert held_out(blanked) == held_out(records) == held_out(records, key="text")


def test_an_image_decides_only_as_it_is_stored():
    photos = fm.read(ROOT / "examples" / "photos").decode()
    with pytest.raises(fm.RecipeError, match="both sides"):
        photos.holdout("train").load()
    assert photos.holdout("train", key="image").count() == 6


@pytest.mark.parametrize(("name", "decides"), [("{}.jpg", True), ("{}.py", False)])
def test_a_file_name_decides_if_it_is_an_images(name, decides):
    records = [{"id": n, "file_name": name.format(n // 5), "text": str(n)} for n in range(100)]
    assert held_out(records) == held_out(records, key="file_name" if decides else "text")


def test_an_image_that_was_cropped_at_random_cannot_decide():
    photos = fm.read(ROOT / "examples" / "photos").then("decode | inception_crop(8) | resize(4)")
    with pytest.raises(fm.RecipeError, match="both sides"):
        photos.holdout("train").load()
