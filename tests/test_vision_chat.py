"""`chat` on a vision-language model gives what its processor gives, from data as it comes."""

import base64
import copy
import io
import json
import re
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import transformers as tf
from PIL import Image, ImageOps

import feedmill as fm
from chats import SMOLLM, drawn, says
from helpers import write, write_jsonl
from vision_models import SMOLVLM, about, digest, opened, photo, processed, save, typed

pytestmark = pytest.mark.filterwarnings("ignore:.*has no fast path")

SHAPES = [(1, 1), (3, 500), (500, 3), (14, 42), (70, 42), (33, 32), (32, 32), (427, 640), (901, 97)]
FIRST, SECOND = photo(40, 70, 1), photo(90, 50, 2, "PNG")


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """The folder and the processor of a family."""
    made = {}

    def make(name):
        if name not in made:
            folder = tmp_path_factory.mktemp(name)
            made[name] = str(folder), save(name, folder)[0]
        return made[name]

    return make


@pytest.fixture
def qwen(family):
    return family("qwen2_5_vl")[0]


def alone(pipe, model, **arguments):
    """A batch for each conversation, without padding."""
    return list(pipe.chat(model, packing="none", **arguments).batch(1, pad="longest"))


def assert_as_the_processor(model, processor, records, /, **arguments):
    for record, batch in zip(
        records, alone(fm.from_records(records), model, **arguments), strict=True
    ):
        expected = processed(processor, record)
        assert set(batch) == {*expected, "labels"}
        for name, value in expected.items():
            np.testing.assert_array_equal(batch[name], value.numpy(), name, strict=True)


@pytest.mark.parametrize("name", ["idefics3", "qwen2_5_vl", "qwen3_vl", "gemma3", "paligemma"])
def test_ids_and_image_keys_are_the_processors(name, family):
    shapes = SHAPES + np.random.default_rng(0).integers(8, 300, (20, 2)).tolist()
    files = [photo(*shape, seed=n) for n, shape in enumerate(shapes)]
    files += [photo(50, 60, 0, "PNG", "RGBA"), photo(61, 50, mode="L"), photo(45, 80, 0, "WEBP")]
    records = [about([file], "\nSay.\n") for file in files] + [about(files[3:7])]
    if name != "paligemma":
        turns = [says("user", typed("A", None, "B\n", None)), says("assistant", typed("Two."))]
        turns += [says("user", typed(None)), says("assistant", typed("A third."))]
        records += [{"messages": turns, "images": files[4:7]}, about([])]
    assert_as_the_processor(*family(name), records)


def test_smolvlm_from_the_hub_on_real_photos(shared):
    files = sorted(shared("data/coco/val2017").glob("*.jpg"))[:3]
    records = [about([file]) for file in [*(it.read_bytes() for it in files), photo(60, 900)]]
    processor = tf.AutoProcessor.from_pretrained(SMOLVLM, backend="pil")
    assert "Pil" in type(processor.image_processor).__name__
    assert_as_the_processor(SMOLVLM, processor, records)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("idefics3", {"do_image_splitting": False}),
        ("idefics3", {"size": {"longest_edge": 30}, "resample": 2}),
        ("qwen2_5_vl", {"max_pixels": 84 * 84, "do_normalize": False}),
    ],
)
def test_settings_of_the_processor_can_be_changed(name, settings, family):
    folder, processor = family(name)
    images = type(processor.image_processor).from_pretrained(folder, **settings)
    changed = copy.copy(processor)
    changed.image_processor = images
    assert_as_the_processor(folder, changed, [about([photo(200, 130)])], processor=settings)
    with pytest.raises(fm.RecipeError, match="`max_pixel` is no setting"):
        alone(fm.from_records([about([FIRST])]), folder, processor={"max_pixel": 9})


def test_a_photo_is_turned_upright(qwen, tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "long " * 4000
    file = write(tmp_path / "turned.jpg", photo(60, 150, exif=exif))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    records = [about([image]) for image in ("turned.jpg", file.read_bytes(), upright)]
    batches = alone(fm.from_records(records), qwen, root=tmp_path)
    assert len({digest([batch]) for batch in batches}) == 1
    assert batches[0]["image_grid_thw"].tolist() == [[1, 10, 4]]


def content(*parts):
    return {"messages": [says("user", list(parts)), says("assistant", "Two.")]}


def marked(**fields):
    turns = [{"from": "human", "value": "<image><image>See?"}, {"from": "gpt", "value": "Two."}]
    return {"conversations": turns, **fields}


def data_url(file):
    return "data:image/png;base64," + base64.b64encode(file).decode()


PATHS, SEE = ["a.jpg", "more/b.png"], {"type": "text", "text": "See?"}
JSON_FORMS = [
    marked(images=PATHS),
    marked(image=PATHS),
    content(*typed(None, None, "See?")) | {"images": PATHS},
    content(*({"type": "image", "index": n} for n in (1, 0)), SEE) | {"images": PATHS[::-1]},
    content({"type": "image", "image": PATHS[0]}, {"type": "image", "path": PATHS[1]}, SEE),
    content(
        *({"type": "image_url", "image_url": {"url": data_url(it)}} for it in (FIRST, SECOND)), SEE
    ),
    {"prompt": "See?", "completion": "Two.", "images": PATHS},
    {"messages": [says("user", "See?", images=PATHS), says("assistant", "Two.")]},
    {"texts": [{"user": "See?", "assistant": "Two.", "source": "x"}], "images": PATHS},
]


def write_tar(path, members):
    with tarfile.open(path, "w") as tar:
        for name, content in members.items():
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            (info := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


@pytest.mark.parametrize("name", ["qwen2_5_vl", "idefics3"])
def test_each_form_of_data_gives_the_same_batch(name, family, tmp_path):
    model = family(name)[0]
    write(tmp_path / PATHS[0], FIRST), write(tmp_path / PATHS[1], SECOND)
    files = [{"bytes": FIRST, "path": "gone.jpg"}, {"bytes": None, "path": PATHS[1]}]
    table = pa.Table.from_pylist([about(files, "See?", "Two.")])
    pq.write_table(table, tmp_path / "column.parquet")
    members = {"x.10.png": SECOND, "x.2.jpg": FIRST, "x.json": marked()}
    members |= {"y.a.png": SECOND, "y.b.jpg": FIRST, "y.json": marked(image=["y.b.jpg", "a.png"])}
    members |= {"z.0.jpg": FIRST, "z.1.png": SECOND, "z.json": marked(image=["c/8.jpg", "c/9.jpg"])}
    sources = [
        write_jsonl(tmp_path / "forms.jsonl", JSON_FORMS),
        write(tmp_path / "llava.json", json.dumps([marked(image=PATHS, id=1)], indent=2)),
        tmp_path / "column.parquet",
        write_tar(tmp_path / "shard.tar", members),
    ]
    batches = [batch for path in sources for batch in alone(fm.read(path), model)]
    batches += alone(fm.read(sources[1]).load_file("image"), model)
    [expected] = alone(fm.from_records([about([FIRST, SECOND], "See?", "Two.")]), model)
    assert [digest([batch]) for batch in batches] == [digest([expected])] * (len(JSON_FORMS) + 6)


@pytest.mark.parametrize("name", ["idefics3", "qwen3_vl", "gemma3"])
def test_a_document_has_loss_on_all_its_text_and_none_on_its_images(name, family):
    model, processor = family(name)
    texts, images = ["One<eos>", None, "two", "!", None], [None, FIRST, None, None, SECOND]
    pipe = fm.from_records([{"texts": texts, "images": images}])
    [batch] = alone(pipe, model)
    image = {"qwen3_vl": "<|vision_start|><|image_pad|><|vision_end|>"}.get(
        name, processor.image_token
    )
    expected = processor(images=[[opened(FIRST), opened(SECOND)]], text=[f"One<{image}two!{image}"])
    np.testing.assert_array_equal(batch["pixel_values"], expected["pixel_values"])
    trained = processor.decode(batch["labels"][batch["labels"] != -100]).replace("\n", "")
    assert trained == "One<eos>two!<eos>"[name == "qwen3_vl" :]
    ids, eos = batch["input_ids"][0].tolist(), processor.tokenizer.eos_token_id
    assert [n for n, id in enumerate(ids) if id == eos] == [len(ids) - 1]
    assert processor.decode(ids[:-1]).replace("eos>", "") == processor.decode(
        expected["input_ids"][0]
    )


def test_a_tars_images_fill_the_gaps_of_its_document(qwen, tmp_path):
    texts = ["one", None, "two"]
    shard = write_tar(tmp_path / "a.tar", {"k.1.jpg": FIRST, "k.json": {"texts": texts}})
    expected = fm.from_records([{"texts": texts, "images": [None, FIRST, None]}])
    assert digest(alone(fm.read(shard), qwen)) == digest(alone(expected, qwen))


def test_a_mark_in_an_answer_is_text(qwen):
    pipe = fm.from_records([{"prompt": "SVG?", "completion": "<image></image>", "image": FIRST}])
    [row] = pipe.encode_chat(qwen)
    assert re.search(r"(?s)vision_end\|>SVG.*⟦<image></image>", drawn(qwen, row))


def test_an_image_has_no_label_wherever_it_stands(qwen):
    messages = [says("user", "Draw."), says("assistant", typed("Here: ", None, "Done."))]
    pipe = fm.from_records([{"messages": messages, "images": [photo(56, 56)]}])
    image = f"<|vision_start|>{'<|image_pad|>' * 4}<|vision_end|>"
    for loss in ("assistant", "all"):
        [row] = pipe.encode_chat(qwen, loss=loss)
        assert f"Here: ⟧{image}⟦Done." in drawn(qwen, row)


def test_text_that_spells_an_images_tokens_stays_text(family):
    for name, spelt in [("idefics3", "<image><global-img>"), ("qwen3_vl", "<|image_pad|><image>")]:
        model, processor = family(name)
        records = [about([FIRST]), about([FIRST], spelt, spelt), about([], "Hi", spelt)]
        rows = list(fm.from_records(records).encode_chat(model))
        counts = [(row["input_ids"] == processor.image_token_id).sum() for row in rows]
        assert counts == [counts[0], counts[0], 0]
        assert processor.decode(rows[2]["labels"][rows[2]["labels"] != -100]).count(spelt) == 1


BAD = [
    (marked(images=["a.jpg"]), "2 places for 1 image"),
    (marked(), "2 places for 0 images"),
    (content(SEE) | {"images": ["a.jpg"]}, "0 places for 1 image"),
    (about(["a.jpg"]) | {"image": "a.jpg"}, "both `images` and `image`"),
    (about(["a.jpg", "gone.jpg"]), 'image 2: "gone.jpg" is no file in'),
    (about(["../a.jpg"]), "leads out of"),
    (about(["https://example.invalid/a.jpg"]), "is not fetched"),
    (about([]) | {"video": "a.mp4"}, "only images are taken"),
    (about([]) | {"image_path": "a.jpg"}, 'rename.image="image_path"'),
    (about(["data.jsonl"]), "not a JPEG"),
    (about([None]), "expected an image, found null"),
    (about(["thin.png"]), "none thinner than 1 to 200"),
    (about(["data:image/png,%00"]), "not in base64"),
    (content({"type": "image", "index": 3}) | {"images": ["a.jpg"]}, "no image of `index` 3"),
    (content({"type": "image", "image": "a.jpg", "max_pixels": 9}), "would have no effect"),
    (content({"type": "video", "video": "a.mp4"}), "of type `video`"),
    ({"texts": ["a", None], "images": ["a.jpg"]}, "`texts` has 2 items, and `images` has 1"),
    (
        {"messages": [says("user", "Hi"), says("assistant", typed(None, "So"))], "image": "a.jpg"},
        "shows 0 of",
    ),
]


def test_a_bad_record_is_named_with_its_cause(family, tmp_path):
    write(tmp_path / "a.jpg", FIRST), write(tmp_path / "thin.png", photo(1, 201, 0, "PNG"))
    model = family("qwen3_vl")[0]
    for record, cause in BAD:
        path = write_jsonl(tmp_path / "data.jsonl", [about(["a.jpg"]), record])
        with pytest.raises(fm.DataError, match=f"(?s)data.jsonl, line 2.*{cause}"):
            alone(fm.read(path), model)


def test_a_model_that_would_not_see_the_images_refuses_them(family, tmp_path):
    save("idefics3", tmp_path)
    config = json.loads((tmp_path / "processor_config.json").read_text())
    write(
        tmp_path / "processor_config.json",
        json.dumps(config | {"processor_class": "LlavaProcessor"}),
    )
    for model, cause in [(tmp_path, "`LlavaProcessor`"), (SMOLLM, "has no image processor")]:
        for record in (
            about([FIRST]),
            marked(image="a.jpg"),
            {"prompt": "a", "output": "b", "jpg": FIRST},
        ):
            with pytest.raises(fm.RecipeError, match=cause):
                alone(fm.from_records([record]), model)
        assert len(alone(fm.from_records([about([])]), model)) == 1
    save("gemma3", text_alone := tmp_path / "text")
    write(text_alone / "config.json", json.dumps({"model_type": "gemma3_text"}))
    [batch] = fm.from_records([about([])] * 3).chat(text_alone, 512).batch(1)
    assert "token_type_ids" not in batch
    with pytest.raises(fm.RecipeError, match="no vision tower"):
        alone(fm.from_records([about([FIRST])]), text_alone)
    pair = {"prompt": "Which?", "chosen": "This.", "rejected": "That.", "images": [FIRST]}
    with pytest.raises(fm.RecipeError, match="`preference` does not take"):
        list(fm.from_records([pair]).preference(family("gemma3")[0]).batch(1))


def test_paligemma_gets_one_exchange_a_row(family):
    model = family("paligemma")[0]
    pipe = fm.from_records([{"prefix": "detect", "suffix": "<loc0007> cat", "image": FIRST}] * 2)
    [batch] = pipe.chat(model, 40).batch(2)
    assert batch["attention_mask"].sum(1).tolist() == [16 + 1 + 7 + 6] * 2
    assert ((batch["labels"] != -100) == batch["token_type_ids"]).all()
    for arguments, cause in [({"packing": "best_fit"}, "apart"), ({"loss": "all"}, "both ways")]:
        with pytest.raises(fm.RecipeError, match=cause):
            pipe.chat(model, **arguments).batch(2).load()
    late = content(SEE, {"type": "image", "image": FIRST})
    for record, cause in [(late, "before all text"), (about([]) | {"system": "Be."}, "one prompt")]:
        with pytest.raises(fm.DataError, match=cause):
            alone(fm.from_records([record]), model)


def test_an_overlong_conversation_is_cut_before_an_image_and_not_in_it(qwen):
    turns = about([])["messages"] + about([FIRST, SECOND])["messages"]
    pipe = fm.from_records([{"messages": turns, "images": [FIRST, SECOND]}])
    [whole] = pipe.encode_chat(qwen)
    spans = whole["image_spans"]
    cases = [
        ({"length": spans[0]["end"] - 1}, 0),
        ({"length": spans[0]["end"]}, 1),
        ({"max_images": 1}, 1),
    ]
    for limit, kept in cases:
        [batch] = alone(pipe, qwen, overlong="cut", **limit)
        assert batch["input_ids"].shape == (1, spans[kept]["start"])
        assert len(batch.get("image_grid_thw", ())) == kept
    with pytest.raises(fm.DataError, match=r"(?s)2 images, and a row only 1.*`max_images`"):
        alone(pipe, qwen, max_images=1)
    with pytest.raises(fm.RecipeError, match="split an image's tokens"):
        pipe.encode_chat(qwen).pack(64).load()


def test_show_draws_each_image_where_it_stands(family, tmp_path, capsys):
    records = [about([FIRST, SECOND], "See?"), about([], "None?")]
    pipe = fm.from_records(records).chat(family("idefics3")[0], 600).batch(1)
    pipe.show()
    text = " ".join(capsys.readouterr().out.split())
    assert re.search(
        r"User:⟩ \[image 1: 117 tokens] image 1 40 x 70, seen as 2 x 3 \[image 2", text
    )
    assert "<image>" not in text
    pipe.show(out=tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count('class="tiles"') == 2
