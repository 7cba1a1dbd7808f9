"""Runs over conversations with images: packing, broken images, resumes and rescales."""

import random
import re
from collections import Counter

import pytest

import feedmill as fm
from chats import tokenizer_of
from helpers import write, write_jsonl
from vision_models import about, digest, numbered, photo, save

pytestmark = pytest.mark.filterwarnings("ignore:.*has no fast path", "ignore:.*skipp")

COUNT, BROKEN = 600, [1, 4, 300, 301, 598]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    save("qwen2_5_vl", folder)
    return str(folder)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """`clean.jsonl`, and `broken.jsonl`, in which some photos are cut short after their headers."""
    folder, files = tmp_path_factory.mktemp("data"), {"clean": [], "broken": []}
    for n, record in enumerate(numbered(COUNT)):
        names = [write(folder / f"{n}-{at}.jpg", it).name for at, it in enumerate(record["images"])]
        files["clean"].append(record | {"images": names})
        if n in BROKEN:
            names = [*names[:-1], write(folder / f"{n}-cut.jpg", record["images"][-1][:-20]).name]
        files["broken"].append(record | {"images": names})
    return {name: write_jsonl(folder / f"{name}.jsonl", records) for name, records in files.items()}


def numbers(model, batches):
    """The conversations in some batches, each of which is checked to be whole."""
    found = []
    for batch in batches:
        assert (batch["labels"] != -100).any(axis=1).all()
        patches = batch["image_grid_thw"].prod(1).sum() if "pixel_values" in batch else 0
        assert 4 * batch["mm_token_type_ids"].sum() == patches == len(batch.get("pixel_values", ()))
        for row in batch["input_ids"]:
            text = tokenizer_of(model).decode(row.tolist())
            own = [int(n) for n in re.findall(r"Number (\d+)\.", text)]
            assert text.count("<|vision_start|>") == sum((n + 1) % 3 for n in own)
            found += own
    return found


def test_max_images_bounds_each_row(model, data):
    for most in (2, 5):
        batches = list(fm.read(data["clean"]).chat(model, 1024, max_images=most).batch(1))
        images = [len(batch.get("image_grid_thw", ())) for batch in batches]
        assert max(images) == most
        assert len(batches) < 1.2 * COUNT / most
        assert sorted(numbers(model, batches)) == list(range(COUNT))


def test_threads_change_nothing(model, data):
    pipe = fm.read(data["broken"]).shuffle().chat(model, 512).batch(3)
    runs = {digest(pipe.load(seed=1, errors="skip", threads=threads)) for threads in (1, 4)}
    assert len(runs) == 1


@pytest.mark.parametrize("packing", ["best_fit", "none"])
def test_a_broken_image_is_a_bad_record_and_its_conversation_goes_whole(packing, model, data):
    pipe = fm.read(data["broken"]).shuffle().chat(model, 512, packing=packing).batch(2)
    loader, before = pipe.load(), []
    with pytest.raises(fm.DataError) as raised:
        before.extend(loader)
    place = re.search(r"(?s)broken.jsonl, line (\d+).*/(\d+)-cut.jpg.*cut short", str(raised.value))
    assert int(place[1]) - 1 == int(place[2])

    skipping = pipe.load(errors="skip")
    whole = list(skipping)
    assert sorted(numbers(model, whole)) == sorted(set(range(COUNT)) - set(BROKEN))
    assert skipping.stats()["skipped"] == len(BROKEN)

    resumed = pipe.load(errors="skip")
    resumed.load_state_dict(loader.state_dict())
    assert digest([*before, *resumed]) == digest(whole)


def test_check_lists_each_broken_image(model, data):
    report = str(fm.read(data["broken"]).chat(model, 512).batch(2).check())
    assert sorted(set(map(int, re.findall(r"(\d+)-cut.jpg", report)))) == BROKEN


@pytest.mark.parametrize("seed", range(3))
def test_a_resume_is_exact(seed, model, data):
    draw = random.Random(seed)
    pipe = (
        fm.read(data["broken"])
        .shuffle()
        .chat(model, draw.choice([256, 700]))
        .batch(draw.randint(2, 5))
    )
    options = {"seed": seed, "errors": "skip", "lanes": draw.randint(1, 3)}
    loader = pipe.load(**options)
    steps = [(batch, loader.state_dict()) for batch in loader]
    for at in draw.sample(range(len(steps) - 1), 2):
        resumed = pipe.load(**options)
        resumed.load_state_dict(steps[at][1])
        assert digest(resumed) == digest(batch for batch, _ in steps[at + 1 :])


@pytest.mark.parametrize(("before", "after", "length"), [(2, 3, 512), (3, 1, 512), (1, 1, 300)])
def test_a_rescale_or_an_edit_gives_each_conversation_once(before, after, length, model, data):
    def loaders(world_size, length):
        pipe = fm.read(data["broken"]).shuffle().chat(model, length).batch(2, "keep")
        return [pipe.load(errors="skip", rank=n, world_size=world_size) for n in range(world_size)]

    first = loaders(before, 512)
    seen = Counter(numbers(model, [next(loader) for loader in first for _ in range(9)]))
    for loader in loaders(after, length):
        loader.load_state_dict([it.state_dict() for it in first], strict=length == 512)
        seen.update(numbers(model, loader))
    assert seen == Counter(set(range(COUNT)) - set(BROKEN))


def test_a_mix_with_text_alone_keeps_its_images(model, data):
    text = fm.from_records(about([], answer=f"Number {n}.") for n in range(902, 1000, 3))
    parts = [fm.read(data["broken"]).chat(model, 512), text.chat(model, 512)]
    found = numbers(model, fm.mix(*parts).batch(3).load(errors="skip"))
    assert sorted(found) == sorted({*range(COUNT), *range(902, 1000, 3)} - set(BROKEN))


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"format": "PNG"}, {"format": "WEBP"}]
)
def test_no_damage_gets_past_skipping(options, model):
    draw, file = random.Random(0), photo(50, 70, **options)

    def damaged():
        at = draw.randrange(len(file))
        return file[:at] + draw.choice([b"\xff", b"\0", b"\xff\xd9"]) + file[at + 1 :]

    files = [damaged() if n % 10 else file for n in range(150)]
    pipe = fm.from_records(about([it]) for it in files).chat(model, 512).batch(4)
    loader = pipe.load(errors="skip")
    kept = sum(len(batch["image_grid_thw"]) for batch in loader)
    assert 0 < loader.stats()["skipped"] == 150 - kept
