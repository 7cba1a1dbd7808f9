"""`image_text` beside Hugging Face's processors and models."""

import io
import json
import shutil
import subprocess
import sys
import tarfile
from collections import Counter

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from PIL import Image, ImageOps

import feedmill as fm
from helpers import CORPUS, ROOT, digest, hub_file, stacked, write

VIT = "google/vit-base-patch16-224"
SIGLIP = "google/siglip-base-patch16-224"
PHOTOS = ROOT / "examples" / "photos"
TINY = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
CAPTIONS = [
    "A man's DOG, running (fast)!",
    "",
    " ?! ",
    "  tabs\tand\nlines\x1f apart\u00a0too ",
    "ÉCOLE ΟΔΟΣ İstanbul ＡＢＣ！ ﬁne “quoted” — 東京 🙂",
    "snake_case ▁ e-mail@host 3.14 a - b",
    "a very long caption, " * 30,
]


def encoded(pixels, format="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format)
    return file.getvalue()


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


IMAGES = [
    encoded(noise(375, 500, 3), "JPEG"),
    encoded(noise(641, 239, 3), "JPEG"),
    encoded(noise(57, 75), "JPEG"),
    encoded(noise(224, 224, 3)),
    encoded(noise(300, 231, 4)),
    encoded(noise(230, 301, 3), "WEBP"),
]


def image_processor(model):
    return transformers.AutoImageProcessor.from_pretrained(model, backend="pil")


def processed(processor, files):
    images = [ImageOps.exif_transpose(Image.open(io.BytesIO(file))) for file in files]
    if not processor.do_convert_rgb:
        images = [image.convert("RGB") for image in images]
    return processor(images, return_tensors="np")["pixel_values"]


def evaluated(model, records, **options):
    return stacked(fm.from_records(records).image_text(model, train=False, **options).batch(16))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A tiny CLIP, with a tokenizer of CLIP's kind that is trained on the example corpus."""
    folder = tmp_path_factory.mktemp("clip")
    tokenizer = transformers.CLIPTokenizer().backend_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=900,
        end_of_word_suffix="</w>",
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([record["text"] for record in fm.read(CORPUS)], trainer)
    bpe = json.loads(tokenizer.to_str())["model"]
    ends = [byte + "</w>" for byte in tokenizers.pre_tokenizers.ByteLevel.alphabet()]
    pieces = [*sorted({*bpe["vocab"], *ends}), "<|startoftext|>", "<|endoftext|>"]
    vocab = {piece: n for n, piece in enumerate(dict.fromkeys(reversed(pieces)))}
    tokenizer = transformers.CLIPTokenizer(vocab, [tuple(pair) for pair in bpe["merges"]])
    transformers.CLIPProcessor(transformers.CLIPImageProcessorPil(), tokenizer).save_pretrained(
        folder
    )
    ids = {"vocab_size": len(vocab), "bos_token_id": 1, "eos_token_id": 0}
    transformers.CLIPConfig(text_config=TINY | ids, vision_config=TINY).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    """SigLIP's own processor, beside the configuration of a tiny model."""
    folder = tmp_path_factory.mktemp("siglip")
    for name in ["preprocessor_config.json", "tokenizer_config.json", "spiece.model"]:
        (folder / name).symlink_to(hub_file(SIGLIP, name))
    transformers.SiglipConfig(text_config=TINY, vision_config=TINY).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("resample", Image.Resampling, ids=lambda resample: resample.name)
def test_pillow_resize_equals_pillow(resample):
    sizes = np.random.default_rng(0).integers(1, 120, (40, 4)).tolist()
    for height, width, *size in sizes:
        pixels = noise(height, width, 3)
        resize = fm.preprocess(f"pillow_resize({size}, {resample.name.lower()!r})")
        expected = Image.fromarray(pixels).resize(size[::-1], resample)
        assert np.array_equal(resize({"image": pixels})["image"], expected)


@pytest.mark.parametrize(
    "config",
    [
        {"feature_extractor_type": "ViTFeatureExtractor", "size": 96},
        {"image_processor_type": "ViTImageProcessorFast", "size": {"height": 40, "width": 72}},
        {"image_processor_type": "ViTImageProcessor", "do_normalize": False, "resample": 0},
        {"image_processor_type": "ViTImageProcessor", "do_rescale": False, "image_mean": 100},
        {"feature_extractor_type": "CLIPFeatureExtractor", "size": 224, "crop_size": 224},
        {"image_processor_type": "CLIPImageProcessor", "size": 65, "crop_size": [33, 48]},
        {"image_processor_type": "CLIPImageProcessor", "do_resize": False, "crop_size": 50},
        {"image_processor_type": "SiglipImageProcessor", "resample": 1, "rescale_factor": 0.01},
        {"image_processor_type": "SiglipImageProcessor", "do_convert_rgb": None},
        {"feature_extractor_type": "DeiTFeatureExtractor"},
        {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 256}},
        {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224, "crop_pct": 0.9},
        {"image_processor_type": "ConvNextImageProcessor"},
    ],
    ids=lambda config: "-".join(map(str, config.values())),
)
def test_pixels_equal_the_processors_for_configurations_of_any_age(tmp_path, config):
    write(tmp_path / "preprocessor_config.json", json.dumps(config))
    batch = evaluated(tmp_path, [{"image": file} for file in IMAGES])
    assert list(batch) == ["pixel_values"]
    assert batch["pixel_values"].dtype == np.float32
    assert np.array_equal(batch["pixel_values"], processed(image_processor(tmp_path), IMAGES))


@pytest.mark.parametrize("family", ["vit", "clip", "siglip"])
def test_pixels_equal_the_processors_on_real_photos(shared, request, family):
    model = VIT if family == "vit" else request.getfixturevalue(family)
    processor = image_processor(model)
    loader = fm.read(shared("data/photos")).image_text(model, train=False).batch(25).load()
    photos = fm.read(shared("data/photos")).batch(25)
    for batch, files in zip(loader, photos, strict=True):
        assert np.array_equal(batch["pixel_values"], processed(processor, files["image"]))
    assert loader.stats()["records"] == 250


def test_pretrained_vit_recognises_the_photos(shared):
    pipe = fm.read(shared("data/photos")).take(6).image_text(VIT, train=False).batch(6)
    (batch,) = pipe.load(framework="torch")
    with torch.no_grad():
        output = transformers.ViTForImageClassification.from_pretrained(VIT)(**batch)
    assert (output.logits.argmax(1) == batch["labels"]).sum() >= 5


@pytest.mark.filterwarnings("ignore:.*of the tokens are cut off")
@pytest.mark.parametrize("length", [None, 8])
@pytest.mark.parametrize("family", ["clip", "siglip"])
def test_text_equals_the_processors(request, family, length):
    model = request.getfixturevalue(family)
    captions = CAPTIONS + [record["text"][:150] for record in fm.read(CORPUS)]
    batch = evaluated(model, [{"jpg": IMAGES[2], "txt": text} for text in captions], length=length)
    expected = transformers.AutoTokenizer.from_pretrained(model)(
        captions,
        padding="max_length",
        truncation=True,
        max_length=length or {"clip": 77, "siglip": 64}[family],
        return_tensors="np",
    )
    assert set(batch) == {"pixel_values", *expected}
    assert ("attention_mask" in batch) == (family == "clip")
    for name, ids in expected.items():
        assert batch[name].dtype == np.int64
        assert batch[name].tolist() == ids.tolist()


def test_a_caption_never_gives_a_special_token_and_what_is_cut_is_counted(clip):
    records = [{"image": IMAGES[2], "text": text} for text in ["a <|endoftext|> b", "a " * 30]]
    loader = fm.from_records(records).image_text(clip, length=22, dtype="int32").batch(2).load()
    (batch,) = loader
    assert batch["input_ids"].dtype == np.int32
    assert ((batch["input_ids"] == 0) * batch["attention_mask"]).sum(1).tolist() == [1, 1]
    assert loader.stats()["truncated_tokens"] == 10


@pytest.mark.parametrize("family", ["vit", "clip", "siglip"])
def test_a_batch_trains_the_model(request, family):
    if family == "vit":
        name, more = VIT, {}
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**TINY, num_labels=6))
    else:
        name, more = request.getfixturevalue(family), {"return_loss": True}
        model = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(name))
    (batch,) = fm.read(PHOTOS).image_text(name).batch(6).load(framework="torch")
    assert model(**batch).keys()
    loss = model(**batch, **more).loss
    loss.backward()
    assert 0 < loss < 100


@pytest.mark.parametrize(
    ("family", "options", "random_steps"),
    [
        ("vit", {}, ["inception_crop(area_min=5, area_max=100,", "flip_lr"]),
        ("vit", {"crop": False, "flip": False}, []),
        ("vit", {"train": False, "flip": True}, ["flip_lr"]),
        ("clip", {}, ["random_crop((224, 224),"]),
        ("clip", {"crop": (0.9, 1)}, ["inception_crop(area_min=90, area_max=100,"]),
        ("siglip", {}, []),
    ],
)
def test_explain_prints_the_familys_steps_as_a_recipe(request, family, options, random_steps):
    model = VIT if family == "vit" else request.getfixturevalue(family)
    pipe = fm.read(PHOTOS).repeat(2).image_text(model, **options).batch(6)
    command = [sys.executable, "-m", "feedmill", "explain", str(pipe)]
    recipe = subprocess.check_output(command, text=True)
    starts = ("| inception_crop", "| random_crop", "| flip_lr")
    found = [line[2:] for line in recipe.splitlines() if line.startswith(starts)]
    assert len(found) == len(random_steps)
    assert all(map(str.startswith, found, random_steps))
    first, second = pipe
    for ours, pasted in zip([first, second], fm.Pipeline(recipe), strict=True):
        assert ours.keys() == pasted.keys()
        assert all(np.array_equal(ours[name], pasted[name]) for name in ours)
    assert np.array_equal(first["pixel_values"], second["pixel_values"]) == (not random_steps)


def test_a_webdataset_needs_no_field_names(tmp_path, clip):
    members = {"a.jpg": IMAGES[0], "a.txt": b"one", "b.png": IMAGES[3], "b.txt": b"two"}
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    records = [
        {"x": IMAGES[0], "y": "one", "labels": 1},
        {"x": IMAGES[3], "y": b"two", "labels": 2},
    ]
    expected = evaluated(clip, records, image_key="x", key="y")
    found = fm.read(tmp_path / "a.tar").image_text(clip, train=False).batch(2)
    assert digest(found) == digest([expected])


def test_training_draws_one_of_several_captions_and_evaluation_takes_the_first(siglip):
    source = fm.from_records([{"image": IMAGES[2], "captions": {"text": ["cat", "dog"]}}]).repeat(
        60
    )
    cat, dog = (fm.Tokenizer(siglip).encode(word)[0] for word in ["cat", "dog"])
    drawn = Counter(row["input_ids"][0] for row in source.image_text(siglip))
    assert drawn[cat] > 18 and drawn[dog] > 18
    assert {row["input_ids"][0] for row in source.image_text(siglip, train=False)} == {cat}


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("preprocessor_config.json", {"image_mean": [0.4, 0.5, 0.5]}),
        ("preprocessor_config.json", {"size": {"height": 64, "width": 64}}),
        ("tokenizer_config.json", {"model_max_length": 16}),
    ],
)
def test_a_state_knows_the_processors_settings(tmp_path, siglip, file, change):
    folder = shutil.copytree(siglip, tmp_path / "model", copy_function=shutil.copyfile)
    settings = json.loads((folder / file).read_text())
    pipe = fm.from_records([{"image": IMAGES[2], "text": "a cat"}]).image_text(folder)
    state = pipe.load().state_dict()
    (folder / file).write_text(json.dumps(settings | {"transformers_version": "9"}))
    pipe.load().load_state_dict(state)
    (folder / file).write_text(json.dumps(settings | change))
    with pytest.raises(fm.StateError, match="the image processor"):
        pipe.load().load_state_dict(state)
    pipe.load().load_state_dict(state, strict=False)


def test_labels_pass_for_a_classifier_or_when_named(tmp_path):
    write(tmp_path / "preprocessor_config.json", '{"image_processor_type": "ViTImageProcessor"}')
    records = [{"image": IMAGES[2], "cls": 3, "kind": 4}]
    assert evaluated(VIT, records)["labels"].tolist() == [3]
    assert list(evaluated(VIT, [{"image": IMAGES[2]}])) == ["pixel_values"]
    assert list(evaluated(tmp_path, records)) == ["pixel_values"]
    assert evaluated(tmp_path, records, label_key="kind")["labels"].tolist() == [4]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (None, "has no preprocessor_config.json"),
        ("{", "preprocessor_config.json of .* is damaged"),
        ("{}", "names no `image_processor_type`"),
        ('{"image_processor_type": "Siglip2ImageProcessor"}', "in a way of its own"),
        ('{"image_processor_type": "ViTImageProcessor", "do_pad": true}', "`do_pad` is not"),
        ('{"image_processor_type": "ViTImageProcessor", "resample": 9}', "`resample` of 9"),
        ('{"image_processor_type": "ViTImageProcessor", "size": {"longest_edge": 9}}', "a `size`"),
    ],
)
def test_a_processor_that_cannot_be_followed_is_refused(tmp_path, config, message):
    if config:
        write(tmp_path / "preprocessor_config.json", config)
    with pytest.raises(fm.RecipeError, match=message):
        evaluated(tmp_path, [{"image": IMAGES[2]}])


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        ({"photo": IMAGES[2], "text": ""}, {}, "needs the field `image`"),
        ({"image": IMAGES[2]}, {}, "needs the field `text`"),
        ({"image": IMAGES[2], "text": b"\xff"}, {}, "not UTF-8"),
        ({"image": IMAGES[2], "text": []}, {}, "list of texts is empty"),
        ({"image": IMAGES[0][:999], "text": ""}, {}, "JPEG"),
        ({}, {"length": 65}, "only 64 positions"),
        ({}, {"length": 1}, "leaves no room"),
        ({}, {"label_key": "cls"}, "no labels"),
    ],
)
def test_mistakes_are_named(siglip, record, options, message):
    with pytest.raises(fm.Error, match=message):
        evaluated(siglip, [record], **options)
