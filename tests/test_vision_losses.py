"""Packed conversations with images have the loss that they have one by one."""

import itertools
import runpy

import pytest
import torch
import transformers as tf

import feedmill as fm
from feedmill._filler import cut_filler
from feedmill.hf import TrainerMixin
from helpers import ROOT
from tiny_models import FLASH, flash_on_the_cpu, use_kernel
from vision_models import FAMILIES, PACKED, SMOLVLM, about, numbered, photo, processed, save

pytestmark = pytest.mark.filterwarnings("ignore:.*has no fast path")


@pytest.fixture(autouse=True)
def _inference():
    with flash_on_the_cpu(), torch.no_grad():
        yield


def tiny(config):
    torch.manual_seed(0)
    model = tf.AutoModelForImageTextToText.from_config(config, dtype=torch.float32).eval()
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return model


def total_loss(model, batches):
    return sum(float(model(**it).loss * (it["labels"][:, 1:] != -100).sum()) for it in batches)


def one_by_one(processor, folder, records, /, **arguments):
    """The processor's own batches, with our labels."""
    rows = fm.from_records(records).encode_chat(folder, **arguments)
    labels = [torch.tensor(row["labels"])[None].long() for row in rows]
    return [
        processed(processor, it) | {"labels": own} for it, own in zip(records, labels, strict=True)
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_in_a_tiny_model_of_each_family(family, tmp_path):
    processor, config = save(family, tmp_path)
    records = [it for it in numbered(9) if it["images"] or family in PACKED]
    model, rows = tiny(config), fm.from_records(records).chat(tmp_path, 560)
    expected = total_loss(model, one_by_one(processor, tmp_path, records))
    # Under flash attention, Gemma's images could not see both ways.
    flash = [FLASH] if "gemma" not in family else []
    for kernel, size in itertools.product(["eager", "sdpa", *flash], [1, 4]):
        use_kernel(model, kernel)
        if kernel == FLASH and size > 1 and family.startswith("qwen"):
            use_kernel(model.model.visual, "sdpa")
        batches = list(rows.batch(size).load(framework="torch"))
        assert total_loss(model, batches) == pytest.approx(expected, rel=2e-6), (kernel, size)
        assert (sum(len(it["labels"]) for it in batches) < len(records)) == (family in PACKED)

    use_kernel(model, "sdpa")
    padded = list(rows.batch(7, "pad").load(framework="torch"))
    for batches in (padded, map(cut_filler, padded)):
        batches = [{name: it[name] for name in it if name != "_mask"} for it in batches]
        assert total_loss(model, batches) == pytest.approx(expected, rel=2e-6)


def test_gemma_under_flash_attention_takes_text_and_fails_on_images(tmp_path):
    model = tiny(save("gemma3", tmp_path)[1])
    text, images = (
        list(fm.from_records(records).chat(tmp_path, 300).batch(2).load(framework="torch"))
        for records in ([about([])] * 9, numbered(6))
    )
    expected = total_loss(model, text)
    use_kernel(model, FLASH)
    assert total_loss(model, text) == pytest.approx(expected, rel=2e-6)
    with pytest.raises((RuntimeError, ValueError, IndexError)):
        total_loss(model, images)


@pytest.mark.parametrize("family", ["gemma3", "qwen2_5_vl"])
def test_trls_trainer_trains_and_evaluates(family, tmp_path):
    from trl import SFTConfig, SFTTrainer

    processor, config = save(family, tmp_path)
    rows = fm.from_records(numbered(9)).chat(tmp_path, 300)
    sizes = {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 4, "max_steps": 2}
    trainer = type("Trainer", (TrainerMixin, SFTTrainer), {})(
        tiny(config),
        SFTConfig(tmp_path / "out", use_cpu=True, bf16=False, save_strategy="no", **sizes),
        train_dataset=rows.repeat(),
        processing_class=processor,
    )
    with torch.enable_grad():
        trainer.train()
    found, batches = (
        trainer.evaluate(rows)["eval_loss"],
        list(rows.batch(1).load(framework="torch")),
    )
    labels = sum(int((batch["labels"] != -100).sum()) for batch in batches)
    assert found == pytest.approx(total_loss(trainer.model, batches) / labels, rel=1e-4)


def test_qwens_positions_are_the_models_own(tmp_path):
    processor, config = save("qwen3_vl", tmp_path)
    record = about([photo(64, 160), photo(160, 64)])
    own = processed(processor, record)
    del own["pixel_values"]
    expected, _ = tiny(config).model.get_rope_index(**own)
    length = expected.shape[-1]
    [batch] = (
        fm.from_records([record] * 2).chat(tmp_path, 2 * length).batch(1).load(framework="torch")
    )
    expected = torch.cat([torch.arange(length)[None, None], expected])
    assert torch.equal(batch["position_ids"], expected.repeat(1, 1, 2))


def test_in_pretrained_smolvlm():
    settings = {"do_image_splitting": False}
    processor = tf.AutoProcessor.from_pretrained(SMOLVLM, backend="pil", **settings)
    model = tf.AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=torch.float32)
    disc, square = (
        (ROOT / "examples" / "photos" / f"{it}.jpg").read_bytes()
        for it in ("red-disc", "green-square")
    )
    records = [
        about([disc], answer="A red circle."),
        about([]),
        about([square], answer="A green square."),
    ]
    pipe = fm.from_records(records).chat(SMOLVLM, 200, processor=settings).batch(1)
    [batch] = pipe.load(framework="torch")
    expected = total_loss(model, one_by_one(processor, SMOLVLM, records, processor=settings))
    assert total_loss(model, [batch]) == pytest.approx(expected, rel=1e-4)


def test_the_example_learns_cocos_captions(shared):
    example = runpy.run_path(str(ROOT / "examples" / "tune_vision.py"))
    captions = str(shared("data/coco/captions_subset.json"))
    torch.manual_seed(0)
    with torch.enable_grad():
        losses = list(example["train"](example["tiny_model"](), captions, 5, 1e-2))
    assert losses[-1] < losses[0] - 0.5
