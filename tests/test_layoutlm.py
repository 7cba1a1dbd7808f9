"""The task `layoutlm`. A test named for a fault holds what the reference gets wrong."""

import itertools
import json
import runpy
import zlib

import numpy as np
import pytest
import torch
import transformers as tf

import feedmill as fm
from helpers import BERT, ROBERTA, ROOT, digest, stacked, unmasked
from page_files import NO_LOSS, grid, places, rect, shown, write_documents, write_response

XLM = "FacebookAI/xlm-roberta-base"
MODELS = {"v1": BERT, "v2": BERT, "xlm": XLM, "v3": ROBERTA}
TEXT = {"input_ids", "bbox", "attention_mask", "labels"}
OFF = {"probability": 0, "tim": 0, "tia": 0}
WHITE = np.full((224, 224, 3), 255, np.uint8)
PAGES = ROOT / "examples" / "pages"
RELEASED_START = ROOT / "tests" / "vectors" / "layoutlm-state-v1.json"


def page(lines, **fields):
    words = [(word, box, n) for n, line in enumerate(lines) for word, box in line]
    columns = [[word[at] for word in words] for at in range(3)]
    return dict(zip(("words", "boxes", "line_ids"), columns, strict=True), image=WHITE) | fields


def rows(*pages, family="v2", length=64, **options):
    task = fm.from_records(pages).layoutlm(MODELS[family], length, family=family, **OFF | options)
    return task.batch(1000).load()


def trimmed(batch, name):
    return [row[mask == 1] for row, mask in zip(batch[name], batch["attention_mask"], strict=True)]


@pytest.fixture(scope="module")
def vectors(shared):
    return json.loads(shared("vectors/documents.json").read_text())


@pytest.fixture(scope="module")
def documents(shared):
    return shared("data/documents")


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """Many rows of 10 lines of 4 words, each with the document that it is from."""
    folder = tmp_path_factory.mktemp("documents")
    pages = fm.read(write_documents(folder, [2, 3, 1, 2]), **places(folder))
    loader = pages.shuffle().repeat().layoutlm(BERT, 48, family="v2").batch(50).take(30).load()
    batches = []
    for batch in loader:
        images = batch.pop("image")
        batch["shown"] = np.array([shown(image) or (-1, -1) for image in images])
        batch["black"] = ~images.any(1)
        batches.append(batch | {"own": np.array([row[0][1] - 1 for row in loader.origins()])})
    return stacked(batches)


@pytest.mark.parametrize("family", MODELS)
def test_chunks_ids_and_boxes_equal_the_references(documents, vectors, family):
    pages = fm.read(documents / "manifest-text.jsonl", textract_path=documents / "textract")
    pages = fm.from_records([page | {"image": WHITE} for page in pages])
    expected, special = vectors.get(family) or vectors["v1_v2"], vectors["special"][family]
    loader = pages.layoutlm(MODELS[family], family=family, **OFF).batch(64).load()
    batch, chunks = stacked(loader), [chunk for page in expected for chunk in page["chunks"]]
    assert [ids.tolist() for ids in trimmed(batch, "input_ids")] == [c["input_ids"] for c in chunks]
    sums = [zlib.crc32(boxes.astype("<i4").tobytes()) for boxes in trimmed(batch, "bbox")]
    assert sums == [chunk["bbox_crc32"] for chunk in chunks]
    padding = batch["attention_mask"] == 0
    assert (batch["input_ids"][padding] == special["ids"]["pad"]).all()
    assert not batch["bbox"][padding].any() and loader.stats()["empty"] == 1
    short = stacked(pages.layoutlm(MODELS[family], 128, family=family, **OFF).batch(64))
    lengths = [sum(p["tokens_per_word"][a:b]) + 2 for p in expected for a, b in p["chunks_at_128"]]
    assert short["attention_mask"].sum(1).tolist() == lengths


def test_splits_equal_the_references(vectors):
    for case in vectors["splits"]:
        lines = grid(["." * tokens for tokens in case["tokens_per_word"]])
        boxes = [list(box) for line in lines for _, box in line]
        batch = stacked(rows(page(lines), family="v1", length=case["max_tokens"] + 2))
        ends = [(row[1].tolist(), row[-2].tolist()) for row in trimmed(batch, "bbox")]
        assert [[boxes.index(a), boxes.index(b) + 1] for a, b in ends] == case["chunks"]


def test_pixels_equal_the_processors(documents, vectors):
    images = [{"image": (documents / case["image"]).read_bytes()} for case in vectors["images"]]
    pages = [page(grid(["a"]), **image) for image in images]
    v2 = stacked(rows(*pages, boxes="thousandths"))["image"]
    v3 = stacked(rows(*pages, family="v3", boxes="thousandths"))["pixel_values"]
    for case, bgr, rgb in zip(vectors["images"], v2, v3, strict=True):
        assert case["image"].endswith(".jpg") or zlib.crc32(bgr.tobytes()) == case["v2_crc32"]
        assert bgr.mean((1, 2)) == pytest.approx(case["v2_mean_bgr"], abs=0.01)
        assert rgb.mean((1, 2), np.float64) == pytest.approx(case["v3_mean_rgb"], abs=1e-4)


def test_v3_pixels_are_the_processors_to_the_bit():
    image = np.random.default_rng(0).integers(0, 256, (300, 170, 3), np.uint8)
    expected = tf.LayoutLMv3ImageProcessorPil(apply_ocr=False)(image)["pixel_values"]
    found = stacked(rows(page(grid(["a"]), image=image), family="v3"))["pixel_values"]
    assert found.dtype == np.float32 and np.array_equal(found, expected)


def test_covered_pixels_equal_the_references(documents, vectors):
    cover = fm.preprocess(
        f"page_image | encode_page('{BERT}') | cover_lines(1) | page_pixels(bgr=True)"
    )
    for case in vectors["covering"]:
        own = next(p for p in vectors["pages"] if (p["doc"], p["page"]) == (case["doc"], 1))
        chosen = [at for at in range(*case["words"]) if own["line_ids"][at] in case["lines"]]
        record = {name: [own[name][at] for at in chosen] for name in ("words", "boxes", "line_ids")}
        image = cover(record | {"image": str(documents / case["image"])})["image"]
        assert zlib.crc32(image.tobytes()) == case["image_crc32"]
    for case in filter(lambda case: case["rect"], vectors["cover_boxes"]):
        ys, xs = np.nonzero(cover(page([[("a", case["box"])]]))["image"][0] == 0)
        assert [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] == case["rect"]


def test_the_shares_of_tokens_and_lines_hold(drawn):
    assert (drawn["labels"] != NO_LOSS).sum() / (40 * 1500) == pytest.approx(0.15, abs=0.005)
    lines = drawn["imline_mask_label"][drawn["image_mask_label"] == 0]
    assert lines[lines != NO_LOSS].mean() == pytest.approx(0.15, abs=0.01)


def test_fault_1_every_text_token_has_an_alignment_label_unless_it_is_masked(drawn):
    text = unmasked(drawn) > 103
    labelled = drawn["imline_mask_label"] != NO_LOSS
    assert np.array_equal(labelled, text & (drawn["labels"] == NO_LOSS))


def test_fault_7_black_is_under_masked_tokens_and_covered_lines_and_nowhere_else(drawn):
    for at in np.flatnonzero(drawn["shown"][:, 0] >= 0):
        boxes, labels, black = (drawn[n][at] for n in ("bbox", "imline_mask_label", "black"))
        expected = np.zeros_like(black)
        for box in boxes[drawn["labels"][at] != NO_LOSS]:
            expected[rect(box)] = True
        for first in range(1, 41, 4):
            line = rect([*boxes[first, :2], *boxes[first + 3, 2:]])
            covered = black[line].all()
            expected[line] |= covered
            own = labels[first : first + 4]
            assert (own[own != NO_LOSS] == (covered or drawn["image_mask_label"][at])).all()
        assert np.array_equal(black, expected)


def test_fault_6_images_are_replaced_15_times_in_100_and_dropped_5(drawn):
    dropped = drawn["shown"][:, 0] < 0
    replaced = ~dropped & (drawn["shown"][:, 0] != drawn["own"])
    assert replaced.mean() == pytest.approx(0.15, abs=0.025)
    assert dropped.mean() == pytest.approx(0.05, abs=0.015)
    assert np.array_equal(drawn["image_mask_label"], dropped | replaced)
    assert (drawn["imline_mask_label"][dropped] != 0).all()


@pytest.mark.parametrize("steps", ["", "shuffle(1)", "where('page', '>', 0)"])
def test_faults_4_and_5_the_donor_is_another_document_at_any_batch_size(tmp_path, steps):
    pages = fm.read(write_documents(tmp_path, [150, 1], ["mill"]), **places(tmp_path))
    task = pages.then(steps).layoutlm(BERT, 8, 0, tim=1, tia=0, family="v2")
    loader, seen = task.batch(1).load(), []
    for batch in loader:
        seen.append(shown(batch["image"][0]))
        assert seen[-1] is None or seen[-1][0] != loader.origins()[0][0][1] - 1
    assert seen.count(None) / 151 == pytest.approx(0.25, abs=0.1)
    assert [shown(image) for image in stacked(task.batch(7).load(threads=3))["image"]] == seen


def test_fault_4_records_without_a_document_never_get_their_own_image():
    pages = [page(grid(["a"] * 60), image=WHITE - n) for n in (0, 0, 0, 1)]
    loader = rows(*pages, length=12, tim=1)
    levels = next(loader)["image"].max((1, 2, 3)).tolist()
    assert set(levels[:18]) == {0, 254} and set(levels[18:]) <= {0, 255}


def test_a_lone_document_has_its_image_dropped_with_a_warning():
    with pytest.warns(fm.FeedmillWarning, match="no other document"):
        batch = stacked(rows(page(grid(["a"] * 60)), length=8, tim=1))
    assert batch["image_mask_label"].all() and not batch["image"].any()


@pytest.mark.parametrize(
    ("options", "added"),
    [({}, set()), ({"tim": 1e-9}, {"image_mask_label"}), ({"tia": 1e-9}, {"imline_mask_label"})],
)
def test_fault_3_an_objective_that_is_off_changes_neither_image_nor_keys(options, added):
    pages = [page(grid(["a"] * 40), image=WHITE - n) for n in range(50)]
    batch = stacked(rows(*pages, **options))
    assert set(batch) == TEXT | {"image"} | added
    assert (batch["image"] == 255 - np.arange(50)[:, None, None, None]).all()


def test_fault_8_a_line_that_a_row_cuts_is_covered_whole():
    batch = stacked(rows(page(grid(["a"] * 8)), length=8, tia=1))
    assert batch["attention_mask"].sum(1).tolist() == [8, 8]
    for image in batch["image"]:
        assert not image[0][rect([20, 10, 960, 35])].any()
        assert not image[0][rect([20, 49, 960, 74])].any()


@pytest.mark.parametrize("box", [(100, 101, 300, 104), (-3, 100, 300, 120), (1000,) * 4, (0,) * 4])
def test_fault_9_a_covered_line_always_loses_pixels(box):
    batch = stacked(rows(page([[("a", box)]]), tia=1))
    assert batch["imline_mask_label"][0, 1] == 1 and 0 < (batch["image"] == 0).mean() < 0.01


@pytest.mark.parametrize("before", [1, 30])
def test_fault_10_a_word_longer_than_a_row_is_left_out_and_counted(before):
    loader = rows(page(grid(["a"] * before + ["." * 12, "b"])), length=10)
    ids = set(stacked(loader)["input_ids"].flat)
    assert ids == {0, 101, 102, 1037, 1038} and loader.stats()["truncated_tokens"] == 12


@pytest.mark.parametrize("family", MODELS)
def test_faults_2_11_and_16_each_piece_has_its_words_box_and_is_no_control_token(family):
    words = ["그", "0" * 16, "", "[SEP]", "[MASK]", "</s>", "<mask>", "\u200b", "end"]
    pages, tokenizer = [grid(words), grid(words, across=3)], fm.Tokenizer(MODELS[family])
    batch = stacked(rows(*map(page, pages), family=family))
    space = " " * (family == "v3")
    pieces = [tokenizer.encode(space + word) if word else [] for word in words]
    for lines, ids, boxes in zip(pages, trimmed(batch, "input_ids"), batch["bbox"], strict=True):
        own = np.repeat([box for line in lines for _, box in line], list(map(len, pieces)), 0)
        assert ids[1:-1].tolist() == list(itertools.chain(*pieces))
        assert not set(ids[1:-1]) & set(tokenizer.special_ids) - {tokenizer.unk_id}
        assert np.array_equal(boxes[1 : len(ids) - 1], own)


def test_fault_14_boxes_are_clamped_ordered_and_counted(tmp_path):
    lines = [[("a", (-1, 0, 1001, 10)), ("b", (10, 20, 30, 5)), ("c", (1, 2, 3, 4))]]
    file = fm.read(write_response(tmp_path / "a.json", [lines]))
    for source in fm.from_records([page(lines)]), file:
        loader = source.layoutlm(BERT, 8, family="v1").load()
        boxes = next(loader)["bbox"][1:4].tolist()
        assert boxes == [[0, 0, 1000, 10], [10, 5, 30, 20], [1, 2, 3, 4]]
        assert loader.stats()["repaired_boxes"] == 2


def test_boxes_in_other_units_are_not_taken_silently():
    image = np.zeros((4000, 2000), np.uint8)
    pixels = {"words": ["a"] * 200, "boxes": [[1000, 2000, 1500, 4000]] * 200, "image": image}
    fractions = {"words": ["a"], "boxes": [[0.5, 0.5, 0.75, 1.0]]}
    with pytest.raises(fm.RecipeError, match="scale_boxes"):
        list(rows(pixels, family="v1"))
    with pytest.raises(fm.DataError, match=r"scale_boxes\(1\)"):
        list(rows(fractions, family="v1"))
    for record, size in (pixels, "image"), (pixels, (2000, 4000)), (fractions, 1):
        (scaled,) = fm.from_records([record]).scale_boxes(size)
        assert scaled["boxes"][0].tolist() == [500, 500, 750, 1000]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"boxes": [[1, 2, 3, 4]]}, "`boxes` has 1 items, but `words` has 2"),
        ({"boxes": [[1, 2, 3]] * 2}, "not boxes of four numbers"),
        ({"line_ids": [0]}, "`line_ids` has 1 items"),
        ({"words": "a b"}, "not a list of words"),
        ({"image": b"junk"}, "not a JPEG"),
        ({"image": np.zeros((3, 8, 8), np.uint8)}, "up to 4 channels"),
    ],
)
def test_a_bad_record_is_an_error_in_its_place(change, cause):
    good = page(grid(["a", "b"]))
    with pytest.raises(fm.DataError, match=f"record 2, in `layoutlm`: .*{cause}"):
        list(rows(good, good | change))


def test_words_without_line_ids_are_covered_a_line_at_a_time():
    record = page(grid(["a"] * 8))
    guessed = stacked(rows({name: record[name] for name in ("words", "boxes", "image")}, tia=1))
    assert np.array_equal(guessed["image"], stacked(rows(record, tia=1))["image"])


def test_a_page_without_an_image_is_an_error_only_for_a_model_that_takes_one(tmp_path):
    manifest = write_documents(tmp_path, [1])
    pages = fm.read(manifest, textract_path=tmp_path / "textract")
    assert set(next(pages.layoutlm(BERT, family="v1").load())) == TEXT
    with pytest.raises(fm.DataError, match=r"manifest\.jsonl, line 1.*no image .* d0\.pdf"):
        next(pages.layoutlm(BERT, family="v2").load())


@pytest.mark.parametrize(
    ("kind", "vocabulary", "image", "end"),
    [
        ("LayoutLM", BERT, None, 1000),
        ("LayoutLMv2", BERT, "image", 1000),
        ("LayoutLMv3", ROBERTA, "pixel_values", 0),
    ],
)
def test_faults_17_and_19_the_config_tells_the_family(tmp_path, kind, vocabulary, image, end):
    tf.AutoTokenizer.from_pretrained(vocabulary).save_pretrained(tmp_path)
    getattr(tf, f"{kind}Config")().save_pretrained(tmp_path)
    pages = [page(grid(["a"]), image=np.full((n, 500 - n, 3), n, "u1")) for n in (50, 224, 250)]
    batch = next(fm.from_records(pages).layoutlm(tmp_path, 8, boxes="thousandths").batch(3).load())
    labels = {image, "image_mask_label", "imline_mask_label"} if image else set()
    assert set(batch) == TEXT | labels and (batch["bbox"][:, 2] == end).all()
    for name, array in batch.items():
        assert array.dtype == {"image": "uint8", "pixel_values": "float32"}.get(name, "int64")
    assert not image or batch[image].shape == (3, 3, 224, 224)
    with pytest.raises(fm.RecipeError, match="needs `family`"):
        fm.from_records(pages).layoutlm(vocabulary).load()


def test_the_models_take_the_batches_as_they_are():
    def first(family):
        task = fm.read(PAGES).layoutlm(MODELS[family], 64, family=family)
        return next(task.batch(3).load(framework="torch"))

    tiny = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
    assert tf.LayoutLMForMaskedLM(tf.LayoutLMConfig(**tiny))(**first("v1")).loss.isfinite()
    v3 = tf.LayoutLMv3Model(tf.LayoutLMv3Config(coordinate_size=4, shape_size=4, **tiny))
    states = v3(**first("v3")).last_hidden_state
    assert states.shape == (3, 64 + 197, 24) and states.isfinite().all()


def test_the_examples_three_losses_all_fall():
    example = runpy.run_path(str(ROOT / "examples" / "pretrain_layout.py"))
    with torch.enable_grad():
        first, *_, last = example["train"](fm.read(PAGES), steps=100, length=48, size=8)
    assert all(last[name] < 0.9 * first[name] for name in ("mvlm", "tim", "tia")), (first, last)


def test_explain_gives_a_recipe_of_the_same_batches():
    task = fm.read(PAGES).shuffle().layoutlm(ROBERTA, 32, family="v3").batch(2)
    for ours, theirs in zip(task, fm.Pipeline(task.explain()), strict=True):
        assert all(np.array_equal(ours[name], theirs[name]) for name in ours)


def test_the_order_and_the_draws_are_pinned():
    task = fm.read(PAGES).shuffle().repeat(3).layoutlm(BERT, 16, family="v2").batch(8)

    def pinned(loader):
        return digest({**batch, "image": batch["image"].sum((2, 3))} for batch in loader)

    assert pinned(task.load(seed=5)) == "a5612a4a40054e04"
    released = task.load(seed=5)
    released.load_state_dict(json.loads(RELEASED_START.read_text()))
    assert pinned(released) == "933ecbc9f4ba85e2"
