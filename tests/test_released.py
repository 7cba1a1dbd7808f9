"""What commit b07ae12 stored still opens, and goes on as it would have."""

import itertools
import json
import shutil
import warnings

import pytest

import feedmill as fm
from helpers import GPT2, at_the_start, column
from released_cases import AFTER, BEFORE, CASES, RELEASED, WRITTEN, digest

SAVED = json.loads((RELEASED / "saved.json").read_text())


@pytest.fixture(autouse=True)
def in_the_folder(monkeypatch):
    monkeypatch.chdir(RELEASED)


def loaders(recipe, ranks):
    pipe = fm.Pipeline(recipe)
    return [pipe.load(seed=7, rank=rank, world_size=ranks) for rank in range(ranks)]


def batches(ranks, count):
    return [list(itertools.islice(loader, count)) for loader in ranks]


def resumed(recipe, name, change=dict, **options):
    ranks = loaders(recipe, CASES[name].ranks)
    for loader in ranks:
        loader.load_state_dict([change(it) for it in SAVED["cases"][name]["states"]], **options)
    return ranks


@pytest.mark.parametrize("name", CASES)
def test_a_run_starts_and_goes_on_with_the_released_batches(name):
    case, saved = CASES[name], SAVED["cases"][name]
    recipe = case.respelt or case.recipe
    assert digest(batches(resumed(recipe, name, at_the_start), BEFORE)) == saved["start"]
    assert digest(batches(resumed(recipe, name), AFTER)) == saved["rest"]


def test_a_state_of_records_in_memory_goes_on():
    loader = fm.from_records({"id": n} for n in range(20)).shuffle().repeat().batch(3).load(seed=7)
    loader.load_state_dict(SAVED["from_records"]["state"])
    assert digest(list(itertools.islice(loader, AFTER))) == SAVED["from_records"]["rest"]


@pytest.mark.parametrize("name", ["causal_lm", "mix of causal_lm"])
def test_causal_lm_goes_on_under_its_new_default_with_the_same_ids_and_one_warning(name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        [loader] = resumed(CASES[name].recipe, name)
        rest = list(itertools.islice(loader, AFTER))
    assert len(caught) == 1
    assert 'causal_lm(isolate="positions")' in str(caught[0].message)
    assert digest([[batch["input_ids"] for batch in rest]]) == SAVED["cases"][name]["ids"]
    assert rest[0].keys() == {"input_ids", "attention_mask", "labels"}
    # The next checkpoint is one of today's, and has nothing to warn of.
    loaders(CASES[name].recipe, 1)[0].load_state_dict(loader.state_dict())


def test_image_text_warns_of_its_new_default():
    with pytest.warns(fm.FeedmillWarning, match=r"image_text\(exif=False\)"):
        resumed(CASES["image_text"].recipe, "image_text")


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("holdout of captions", 'key="text"'),
        ("source code", 'document="line"'),
        ("cached mix of causal_lm", 'isolate="positions"'),
    ],
)
def test_a_default_that_gives_other_records_is_refused_with_the_former_spelling(
    name, advice, strict
):
    with pytest.raises(fm.StateError, match=advice):
        resumed(CASES[name].recipe, name, strict=strict)


def test_only_the_former_default_stands_for_a_missing_argument():
    with pytest.raises(fm.StateError, match="a step has changed"):
        resumed(CASES["causal_lm"].respelt.replace("positions", "flash"), "causal_lm")
    with pytest.raises(fm.StateError, match="a step has changed"):
        resumed(CASES["causal_lm"].respelt, "unisolated")


def test_todays_states_tell_the_two_defaults_apart():
    text = fm.read("data/lines")
    state = text.causal_lm(GPT2, 16, isolate="positions").load().state_dict()
    with pytest.raises(fm.StateError, match="a step has changed"):
        text.causal_lm(GPT2, 16).load().load_state_dict(state)


@pytest.mark.parametrize("name", WRITTEN)
def test_a_written_data_set_opens_and_counts_as_complete(name, tmp_path):
    assert digest(list(fm.read(f"written/{name}"))) == SAVED["written"][name]
    recipe, format = WRITTEN[name]
    copy = shutil.copytree(f"written/{name}", tmp_path / name)
    before = {path: path.read_bytes() for path in copy.iterdir()}
    assert fm.Pipeline(recipe).write(copy, format).complete
    assert {path: path.read_bytes() for path in copy.iterdir()} == before


def test_an_unfinished_write_is_finished(tmp_path):
    def stops(record):
        return record

    copy = shutil.copytree("written/unfinished", tmp_path / "unfinished")
    pipe = fm.from_records({"id": n} for n in range(5000)).map(stops)
    pipe.write(copy, "jsonl.gz", shard_bytes=25_000)
    assert column(fm.read(copy)) == list(range(5000))


def test_a_dictionary_opens():
    assert list(fm.Dictionary.load("words.dict").tokens) == SAVED["dictionary"]
