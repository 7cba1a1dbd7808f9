"""big_vision's own configs: which build, and that their strings run on records."""

import json
import os
import re

import numpy as np
import pytest
from sentencepiece import sentencepiece_model_pb2

import feedmill as fm
from helpers import BERT, ROOT, T5, hub_file

PHOTO = (ROOT / "examples" / "photos" / "red-disc.jpg").read_bytes()
PIXELS = np.full((60, 80, 3), 51, np.uint8)

SCALES_TWICE = "proj.flexivit.i21k_distill"
# By the op that each lacks first.
LEFT_OUT = {
    "proj.clippo.train_clippo": "render_unifont",
    "proj.givt.givt_coco_panoptic": "coco_panoptic",
    "proj.givt.givt_nyu_depth": "nyu_depth",
    "proj.givt.vae_coco_panoptic": "coco_panoptic",
    "proj.givt.vae_nyu_depth": "nyu_depth",
    "proj.paligemma.transfers.refcoco_seg": "refcoco_mask2str",
    "proj.uvim.train_coco_panoptic_pretrained": "coco_panoptic",
    "proj.uvim.train_nyu_depth_pretrained": "nyu_depth",
    "proj.uvim.vqvae_coco_panoptic": "coco_panoptic",
}


@pytest.fixture
def configs(shared, asset_folders, tmp_path, monkeypatch):
    """Each config's strings. t5-small's model, given a BOS, stands in for Gemma's."""
    model = sentencepiece_model_pb2.ModelProto.FromString(hub_file(T5, "spiece.model").read_bytes())
    model.trainer_spec.bos_id = len(model.pieces)
    model.pieces.add(piece="<s>", type="CONTROL")
    (tmp_path / "gemma.model").write_bytes(model.SerializeToString())
    monkeypatch.setenv("FEEDMILL_ASSETS", f"{tmp_path}{os.pathsep}{asset_folders}")
    text = shared("vectors/big-vision-configs.json").read_text(encoding="utf-8")
    vocab = hub_file(BERT, "vocab.txt").as_posix()
    return json.loads(text.replace("{vocab}", vocab))["configs"]


def test_48_configs_build_and_the_manual_says_why_the_others_do_not(configs):
    refused = {}
    for name, strings in configs.items():
        # Of strings that differ only in a caption's language, one is enough.
        distinct = {re.sub(r"caption \w+", "", text): text for text in strings}
        try:
            for text in distinct.values():
                fm.preprocess(text)
        except fm.RecipeError as error:
            refused[name] = str(error)
    assert len(configs) - len(refused) == 48
    assert "the image has values from -1 to 1" in refused.pop(SCALES_TWICE)
    lacks = {name: re.search(r"`(\w+)` is left out", cause)[1] for name, cause in refused.items()}
    assert lacks == LEFT_OUT
    manual = (ROOT / "docs" / "big_vision.md").read_text(encoding="utf-8")
    assert "48 of" in manual
    assert all(f"`{op}`" in manual for op in lacks.values())


def record_for(text):
    """A record with the fields of the data set that the string is written for."""
    texts = ["A red disc.", "A disc that is red."]
    answers = "direct_answers" if "direct_answers" in text else "answers"
    is_index = "sci_qa" in text
    return {
        "image": PHOTO if "decode" in text else PIXELS,
        "label": "True" if "image_left" in text else "a class" if "tokenize(" in text else 7,
        "answer": 1 if is_index else "red",
        "captions": texts
        if '(inkey="captions",' in text and "coco_" not in text
        else {"text": texts},
        "caption": {"lowercase_and_token_and_remove_figure_index": texts[0]},
        "bbox": [0.1, 0.2, 0.6, 0.9],
        **dict.fromkeys(["labels", "real_label", "original_label"], 7),
        **dict.fromkeys(["multiple_choice_correct_idx", "_id", "image/id", "example_id"], 1),
        **dict.fromkeys(["image_left", "image_right"], PIXELS),
        **dict.fromkeys(["question", "question_text", "sentence", "hint"], "What is it?"),
        **dict.fromkeys(["prefix", "suffix", "text", "language", "tfds_id"], texts[0]),
        **dict.fromkeys([answers, "texts", "summary", "choices"], texts),
        **dict.fromkeys(["possible_answers", "multiple_choice_possible_answers"], texts),
    }


def test_a_string_of_each_config_gives_a_batch(configs, subtests):
    for name in sorted(configs.keys() - {SCALES_TWICE, *LEFT_OUT}):
        training = [text for text in configs[name] if "mask_loss" in text]
        text = (training or configs[name])[0]
        with subtests.test(name):
            (batch,) = fm.from_records([record_for(text)] * 2).then(text).batch(2)
            assert batch["image"].dtype == (np.float32 if "value_range" in text else np.uint8)
            assert batch["image"].shape[0] == 2 and batch["image"].shape[-1] == 3
            if training:
                length = int(re.search(r"tolen\((\d+)", text)[1])
                assert batch["text"].shape == batch["mask_ar"].shape == (2, length)
                # What is predicted is attended to causally, and so is the padding.
                padding = batch["text"] == 0
                assert np.array_equal(batch["mask_ar"], batch["mask_loss"] | padding)
