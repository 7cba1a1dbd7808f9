"""`feedmill.compat.textract`. A test named for a fault holds what the reference gets wrong."""

import json
import logging
import pickle
import runpy
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers as tf

import feedmill as fm
from feedmill.compat.textract import TextractLayoutLMDataCollatorForLanguageModelling as Collator
from feedmill.compat.textract import get_task, prepare_dataset
from helpers import BERT, ROBERTA, ROOT, hub_file, stacked, unmasked, write, write_jsonl
from page_files import NO_LOSS, grid, rect, shown, write_documents, write_response

BOTH = ["image_mask_label", "imline_mask_label"]


@pytest.fixture(scope="module")
def v1():
    return tf.AutoTokenizer.from_pretrained(BERT)


@pytest.fixture(scope="module")
def v2():
    return tf.LayoutLMv2Tokenizer.from_pretrained(BERT)


@pytest.fixture(scope="module")
def v3():
    return tf.LayoutLMv3Tokenizer.from_pretrained(ROBERTA, add_prefix_space=True)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    np.random.seed(0)


def arguments(folder, counts=(2, 1, 1), words=("mill",) * 40, **options):
    places = {"textract": folder / "textract", "images": folder / "images"}
    return SimpleNamespace(train=write_documents(folder, counts, words), **places, **options)


def test_rows_and_batches_equal_the_references(shared, v1, v2, v3):
    folder, vectors = shared("data/documents"), shared("vectors/documents.json")
    vectors = json.loads(vectors.read_text())
    xlm = tf.LayoutXLMTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    for tokenizer, name in (v1, "v1_v2"), (v2, "v1_v2"), (xlm, "xlm"), (v3, "v3"):
        manifest = folder / "manifest-text.jsonl"
        rows = prepare_dataset(folder / "textract", tokenizer, manifest, max_seq_len=510)
        pages = zip(vectors["pages"], vectors[name], strict=True)
        chunks = [(page, chunk) for page, split in pages for chunk in split["chunks"]]
        collator = Collator(tokenizer, mlm=False, return_tensors="np")
        for row, (page, chunk) in zip(rows, chunks, strict=True):
            part, batch = slice(*chunk["words"]), collator([row])
            assert row == {
                "textract-ref": f"{page['doc']}/consolidated.json",
                "page-num": page["page"],
                "text": page["words"][part],
                "boxes": page["boxes"][part],
                "line-ids": page["line_ids"][part],
            }
            assert batch["input_ids"].tolist() == batch["labels"].tolist() == [chunk["input_ids"]]
            assert zlib.crc32(batch["bbox"].astype("<i4").tobytes()) == chunk["bbox_crc32"]
            assert ("token_type_ids" in batch) == (name != "v3")


def test_covering_equals_the_references(shared, v2, monkeypatch):
    folder, vectors = shared("data/documents"), shared("vectors/documents.json")
    vectors, collator = json.loads(vectors.read_text()), Collator(v2, model_param_names=BOTH)
    for case in vectors["covering"]:
        at = [page["doc"] for page in vectors["pages"]].index(case["doc"])
        part = slice(*case["words"])
        lines, boxes = (torch.tensor(vectors["pages"][at][n][part]) for n in ("line_ids", "boxes"))
        lengths = torch.tensor(vectors["v1_v2"][at]["tokens_per_word"][part])
        tokens = torch.nn.functional.pad(lines.repeat_interleave(lengths), (1, 1), value=-100)
        read = fm.preprocess("page_image | page_pixels(bgr=True)")
        image = torch.from_numpy(read({"image": str(folder / case["image"])})["image"])
        draws = torch.isin(lines.unique(), torch.tensor(case["lines"])).float()
        monkeypatch.setattr(torch, "bernoulli", lambda _, draws=draws: draws)
        labels = collator.torch_mask_lines_in_image(image, lines, boxes, case["swapped"], tokens)
        assert labels.tolist() == case["labels"]
        assert zlib.crc32(image.numpy().tobytes()) == case["image_crc32"]


def test_faults_1_4_5_6_and_7_hold_in_batches_of_one(tmp_path, v2):
    task = get_task(arguments(tmp_path), v2, model_param_names=BOTH)
    rows = list(task.train_dataset) * 150
    batch = stacked(task.data_collator.numpy_call([row]) for row in rows)
    own = [(int(row["textract-ref"][1]), row["page-num"] - 1) for row in rows]
    seen = list(map(shown, batch["image"]))
    assert [a != b for a, b in zip(own, seen, strict=True)] == batch["image_mask_label"].tolist()
    replaced = [b is not None and a[0] != b[0] for a, b in zip(own, seen, strict=True)]
    assert sum(replaced) + seen.count(None) == batch["image_mask_label"].sum()
    assert np.mean(replaced) == pytest.approx(0.15, abs=0.04)
    assert seen.count(None) / 600 == pytest.approx(0.05, abs=0.025)
    masked = batch["labels"] != NO_LOSS
    assert np.array_equal(batch["imline_mask_label"] != NO_LOSS, (unmasked(batch) > 103) & ~masked)
    for image, boxes, chosen in zip(batch["image"], batch["bbox"], masked, strict=True):
        assert chosen.sum() == 6 and not any(image[0][rect(box)].any() for box in boxes[chosen])


@pytest.mark.parametrize("names", [None, ["input_ids"]])
def test_faults_3_and_19_without_their_labels_images_stay_and_are_bytes(tmp_path, v2, names):
    task = get_task(arguments(tmp_path, mlm_probability=0), v2, model_param_names=names)
    batch = task.data_collator(list(task.train_dataset) * 10)
    assert batch["image"].dtype == torch.uint8 and batch["image"].all() and not {*BOTH} & {*batch}
    assert list(map(shown, batch["image"])) == [(0, 0), (0, 1), (1, 0), (2, 0)] * 10
    assert "line-ids" not in task.train_dataset.column_names
    assert not task.data_collator.torch_permute_images(batch["image"])[0].any()


def test_permuted_images_are_flagged_and_are_others(v2):
    swapped, sources = Collator(v2, model_param_names=BOTH).torch_permute_images(range(2000))
    assert torch.equal(swapped == 1, sources != torch.arange(2000))
    assert swapped.float().mean() == pytest.approx(0.2, abs=0.03)


def test_faults_2_and_18_v1_rows_have_their_own_boxes_and_are_always_padded(v1):
    rows = [{"text": ["a"] * n, "boxes": [[n, n, 9, 9]] * n, "images": [[[0] * 3]]} for n in (1, 2)]
    boxes = {"bos_token_box": (1,) * 4, "pad_token_box": (2,) * 4, "sep_token_box": (3,) * 4}
    batch = Collator(v1, mlm=False, **boxes)({name: [r[name] for r in rows] for name in rows[0]})
    assert batch["bbox"][..., 0].tolist() == [[1, 1, 3, 2], [1, 2, 2, 3]] and "image" not in batch
    assert batch["labels"][0].tolist() == [101, 1037, 102, NO_LOSS]


def test_faults_8_and_18_a_cut_line_is_covered_whole_and_padding_stops_at_the_length(tmp_path, v2):
    shares = {"tiam_probability": 1, "tim_probability": 0, "mlm_probability": 0}
    options = arguments(tmp_path, [1], ["a"] * 16, max_seq_length=12, **shares)
    task = get_task(options, v2, model_param_names=BOTH[1:])
    for rows in task.train_dataset[:1], [task.train_dataset[0]]:
        batch = task.data_collator(rows)
        assert batch["input_ids"].shape == (1, 12)
        assert not batch["image"][0, 0][rect([20, 88, 960, 113])].any()
        assert batch["image"][0, 0][rect([20, 127, 960, 152])].all()
    assert task.data_collator([{"text": ["a"], "boxes": [[0] * 4]}])["bbox"].shape == (1, 8, 4)


def test_fault_13_a_cache_folder_never_gives_stale_rows(tmp_path, v1):
    def count(counts, length):
        manifest, cache = write_documents(tmp_path, counts), {"cache_file_prefix": "train"}
        options = {"max_seq_len": length, "cache_dir": tmp_path / "cache", **cache}
        return len(prepare_dataset(tmp_path / "textract", v1, manifest, **options))

    assert [count([1], 40), count([1, 2], 40), count([1, 2], 20)] == [1, 3, 6]


def test_fault_15_a_page_manifest_has_line_ids_and_sliced_labels(tmp_path, v1):
    write_response(tmp_path / "textract" / "a.pdf", [grid(["a"] * 8), []])
    lines = [{"textract-ref": "a.pdf", "page-num": n, "tags": [*"abcdefgh"]} for n in (2, 1)]
    write_jsonl(tmp_path / "manifests" / "m.jsonl", lines)
    rows = prepare_dataset(tmp_path / "textract", v1, tmp_path / "manifests", max_seq_len=5)
    assert rows["line-ids"] == [[0, 0, 0, 0, 1], [1, 1, 1]]
    assert rows["tags"] == [[*"abcde"], [*"fgh"]] and rows["page-num"] == [1, 1]


def test_without_a_manifest_every_file_is_a_document(tmp_path, v1):
    write_documents(tmp_path, [2, 1])
    rows = prepare_dataset(tmp_path / "textract", v1, None, tmp_path / "images")
    assert rows["page-num"] == [1, 2, 1] and rows[1]["images"][0, 0].tolist() == [100, 101, 255]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["not contain image_mask_label", "not contain imline_mask_label"]),
        ({"model_param_names": iter(BOTH)}, []),
        ({"model_param_names": BOTH, "tim_probability": 0}, ["(tim_probability = 0)"]),
        ({"model_param_names": BOTH, "tiam_probability": 0}, ["(tiam_probability = 0)"]),
        ({"tim_probability": 0, "tiam_probability": 0}, []),
    ],
)
def test_a_setting_that_has_no_effect_is_warned_of(v2, caplog, options, expected):
    with caplog.at_level(logging.WARNING):
        Collator(v2, **options)
    assert all(part in said for part, said in zip(expected, caplog.messages, strict=True))


@pytest.mark.parametrize(
    ("kind", "vocabulary", "images"),
    [
        ("LayoutLM", BERT, []),
        ("LayoutLMv2", BERT, ["image"]),
        ("LayoutLMv3", ROBERTA, ["pixel_values"]),
    ],
)
def test_a_folders_config_tells_the_family(tmp_path, caplog, kind, vocabulary, images):
    write(
        tmp_path / "model" / "tokenizer.json", hub_file(vocabulary, "tokenizer.json").read_bytes()
    )
    write(tmp_path / "model" / "config.json", json.dumps({"model_type": kind.lower()}))
    task = get_task(arguments(tmp_path), tmp_path / "model")
    batch = task.data_collator.numpy_call(task.train_dataset[:2])
    assert [name for name in ("image", "pixel_values") if name in batch] == images
    assert ("The images are ignored" in caplog.text) == (not images)


def test_the_draws_follow_torchs_seed_and_survive_pickling(tmp_path, v2):
    task = get_task(arguments(tmp_path), v2, model_param_names=BOTH)

    def labels(task, seed):
        torch.manual_seed(seed)
        return task.data_collator(list(task.train_dataset))["labels"].tolist()

    assert labels(task, 1) == labels(pickle.loads(pickle.dumps(task)), 1) != labels(task, 2)


def test_fault_17_trainer_trains_v3_on_the_task(tmp_path, v3):
    example = runpy.run_path(str(ROOT / "examples" / "pretrain_layout.py"))
    processor = tf.LayoutLMv3Processor(tf.LayoutLMv3ImageProcessorPil(apply_ocr=False), v3)
    options = arguments(tmp_path, validation=tmp_path / "manifest.jsonl")
    task = get_task(options, v3, processor, BOTH)
    settings = tf.TrainingArguments(
        tmp_path / "out", max_steps=2, save_strategy="no", report_to=[], use_cpu=True
    )
    settings.label_names, settings.prediction_loss_only = ["labels"], True
    model = example["Pretraining"](example["tiny_backbone"]())
    trainer = tf.Trainer(model, settings, task.data_collator, task.train_dataset, task.eval_dataset)
    assert 0 < trainer.train().training_loss < 20 and 0 < trainer.evaluate()["eval_loss"] < 20
