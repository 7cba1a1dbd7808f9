"""What travels with the tokens: carried fields, batches of any width, and the masks' options."""

import json
import random
from collections import Counter

import numpy as np
import pytest

import feedmill as fm
from helpers import BERT, CORPUS, GPT2, ROBERTA, T5, digest, stacked, unmasked, write_jsonl


def documents(count, longest=40):
    """Each id occurs once, and the other fields follow from it."""
    rng, start = random.Random(count), 10
    for _ in range(count):
        ids = list(range(start, start := start + rng.randint(1, longest)))
        yield {
            "input_ids": ids,
            "labels": [n if n % 3 else -100 for n in ids],
            "weight": [n / 4 for n in ids],
            "box": [[n, -n] for n in ids],
            "title": "dropped",
        }


@pytest.fixture(scope="module")
def ragged(tmp_path_factory):
    path = write_jsonl(tmp_path_factory.mktemp("ragged") / "ids.jsonl", documents(3000))
    return fm.read(path).drop("title")


@pytest.mark.parametrize("packing", ["concat", "best_fit", "none"])
@pytest.mark.parametrize("mixed", [False, True])
def test_pack_carries_every_per_token_field(packing, mixed):
    records = list(documents(200))
    rows = fm.from_records(records).shuffle().pack(16, [1], [2], packing)
    rows = fm.mix(rows, rows) if mixed else rows
    batch = stacked(rows.causal_labels(isolate=False).pad_row(16).drop("document_lengths").batch(7))
    assert set(batch) == {"input_ids", "labels", "weight", "box", "attention_mask"}
    ids, text, padding = batch["input_ids"], batch["input_ids"] > 2, batch["attention_mask"] == 0
    assert set(ids[text].tolist()) == {n for record in records for n in record["input_ids"]}
    assert (batch["weight"][text] == ids[text] / 4).all()
    assert (batch["box"][text] == np.stack([ids[text], -ids[text]], axis=1)).all()
    assert (batch["labels"][text] == np.where(ids[text] % 3, ids[text], -100)).all()
    assert padding.any() and (batch["labels"][padding] == -100).all()
    assert not batch["weight"][padding].any() and not batch["box"][padding].any()


def test_class_labels_have_no_loss_at_special_tokens():
    record = {"input_ids": [7, 8, 9], "labels": [1, 0, 1], "loss_mask": [0, 1, 1]}
    [row] = fm.from_records([record]).pack(8, start=[1], end=[2])
    assert row["labels"].tolist() == [-100, 1, 0, 1, -100]
    assert row["loss_mask"].tolist() == [0, 0, 1, 1, 1]


def test_an_array_that_pack_cannot_carry_is_an_error_until_it_is_dropped():
    pipe = fm.from_records([{"input_ids": [7, 8, 9], "embedding": [0.5, 0.25]}] * 3)
    with pytest.raises(fm.RecipeError, match=r"cannot carry `embedding`(?s:.*)drop"):
        pipe.pack(8).load()
    assert len(list(pipe.drop("embedding").pack(9))) == len(list(pipe.pack(9, carry=[]))) == 1


def test_a_carried_field_that_would_go_wrong_is_refused():
    record = {"input_ids": list(range(10, 30)), "position_ids": list(range(20))}
    pipe = fm.from_records([record])
    with pytest.raises(fm.RecipeError, match="cannot carry `position_ids`"):
        pipe.pack(32, start=[1]).load()
    with pytest.raises(fm.RecipeError, match="`position_ids` would not line up"):
        list(pipe.pack(32).corrupt_spans(T5))
    assert len(list(pipe.pack(32).drop("position_ids").corrupt_spans(T5))) == 1


def test_labels_of_true_and_false_have_no_loss_on_padding_or_at_special_tokens():
    records = [{"input_ids": [4, 5], "labels": [True, False]}, {"input_ids": [4], "labels": [True]}]
    pipe = fm.from_records(records)
    [batch] = pipe.batch(2, pad="longest")
    assert batch["labels"].tolist() == [[1, 0], [1, -100]]
    [row] = pipe.pack(8, end=[2])
    assert row["labels"].tolist() == [1, 0, -100, 1, -100]


def test_one_misaligned_record_is_a_bad_record_and_a_missing_field_ends_the_run():
    good = [{"input_ids": [7, 8], "labels": [7, 8]}] * 8
    pipe = fm.from_records([*good, {"input_ids": [7, 8], "labels": [7]}, *good]).pack(4)
    with pytest.raises(fm.DataError, match=r"record 9.*1 entries for 2 tokens"):
        list(pipe)
    assert len(list(pipe.load(errors="skip"))) == 8
    with pytest.raises(fm.RecipeError, match="only some of the records have `labels`"):
        list(fm.from_records([*good, {"input_ids": [7, 8]}]).pack(4).load(errors="skip"))


def test_causal_lm_keeps_the_prompts_of_stored_ids_without_loss(tmp_path):
    def hide_prompt(record):
        return {
            **record,
            "labels": np.where(np.arange(len(ids := record["input_ids"])) < 3, -100, ids),
        }

    fm.read(CORPUS).encode(GPT2).keep("input_ids").map(hide_prompt).write(tmp_path / "ids")
    batch = stacked(fm.read(tmp_path / "ids").causal_lm(GPT2, packing="none").batch(4))
    assert (batch["labels"][:, :3] == -100).all()
    assert (batch["labels"][:, 3] == batch["input_ids"][:, 3]).all()


@pytest.mark.parametrize("multiple", [1, 8])
def test_longest_pads_each_per_token_field(ragged, multiple):
    loader = ragged.take(50).batch(4, pad="longest", multiple=multiple).load()
    records, padding = iter(ragged), 0
    for batch in loader:
        own = [next(records) for _ in batch["input_ids"]]
        width = -(-max(len(record["input_ids"]) for record in own) // multiple) * multiple
        for at, record in enumerate(own):
            record["attention_mask"] = [1] * len(record["input_ids"])
            padding += width - len(record["input_ids"])
            for name, pad in {
                "input_ids": 0,
                "labels": -100,
                "weight": 0,
                "attention_mask": 0,
            }.items():
                expected = np.pad(record[name], (0, width - len(record[name])), constant_values=pad)
                assert batch[name][at].tolist() == expected.tolist()
        assert batch["box"].shape == (len(own), width, 2)
    assert loader.stats()["padding"] == padding


@pytest.mark.parametrize(
    "task",
    [
        f"causal_lm({GPT2!r}, length=512, packing='none')",
        f"causal_lm({GPT2!r}, length=512, packing='none', isolate='positions')",
        f"masked_lm({ROBERTA!r}, packing='none')",
        f"bert({BERT!r}, pairs='sentences')",
        f"span_corruption({T5!r}, packing='none')",
    ],
)
def test_a_task_gives_the_same_rows_with_less_padding(task):
    rows = fm.read(CORPUS).then(task)
    narrower = False
    for full, cut in zip(rows.batch(2), rows.batch(2, pad="longest"), strict=True):
        assert list(cut) == list(full)
        for name in set(full) - {"position_ids"}:
            width = cut[name].shape[-1]
            assert cut[name].dtype == full[name].dtype
            assert (cut[name] == full[name][..., :width]).all()
            assert len(np.unique(full[name][..., width:])) <= 1
            narrower |= width < full[name].shape[-1]
    assert narrower


def test_a_budget_of_tokens_is_kept_and_loses_no_row(ragged):
    loader = ragged.shuffle().batch(tokens=512, multiple=2).load()
    batches = list(loader)
    assert all(batch["input_ids"].size <= 512 for batch in batches)
    assert all(batch["input_ids"].shape[1] % 2 == 0 for batch in batches)
    ids = Counter(n for batch in batches for n in batch["input_ids"].ravel().tolist() if n)
    assert ids == Counter(n for record in documents(3000) for n in record["input_ids"])
    assert sum(batch["input_ids"].size for batch in batches) > 0.9 * 512 * len(batches)
    assert loader.stats()["padding"] < 0.05 * loader.stats()["tokens"]
    widths = [batch["input_ids"].shape[1] for batch in batches]
    assert abs(np.corrcoef(widths, range(len(widths)))[0, 1]) < 0.3
    assert max(len(batch["input_ids"]) for batch in ragged.batch(20, tokens=512)) == 20


@pytest.mark.parametrize("batch", ["batch(tokens=2048)", "batch(100, pad='longest')"])
@pytest.mark.parametrize("mixed", [False, True])
def test_such_batches_resume_exactly(ragged, batch, mixed):
    pipe = (fm.mix(ragged, ragged) if mixed else ragged).take(1500).then(batch)
    loader = pipe.load(threads=2)
    steps = [(batch, json.dumps(loader.state_dict())) for batch in loader]
    for done in range(1, len(steps), 4):
        resumed = pipe.load(threads=1)
        resumed.load_state_dict(json.loads(steps[done - 1][1]))
        assert digest(resumed) == digest(batch for batch, _ in steps[done:])


def test_another_budget_at_a_resume_loses_no_row(ragged):
    loader = ragged.batch(tokens=512).load()
    seen = [next(loader) for _ in range(9)]
    resumed = ragged.batch(tokens=800).load()
    resumed.load_state_dict(loader.state_dict(), strict=False)
    firsts = {row[0] for batch in [*seen, *resumed] for row in batch["input_ids"].tolist()}
    assert len(firsts) == 3000


def test_ranks_end_together_under_a_budget(ragged):
    pipe = ragged.batch(tokens=4096, remainder="pad")
    ranks = [list(pipe.load(rank=rank, world_size=3)) for rank in range(3)]
    assert len({len(batches) for batches in ranks}) == 1
    assert sum(batch["_mask"].sum() for batches in ranks for batch in batches) == 3000


def test_a_row_beyond_the_budget_is_a_bad_record_for_the_run_and_for_check():
    records = [{"input_ids": [5] * length} for length in (3, 30, 4)]
    pipe = fm.from_records(records).batch(tokens=16)
    with pytest.raises(fm.DataError, match=r"record 2.*30 tokens does not fit in `tokens=16`"):
        list(pipe)
    assert [batch["input_ids"].shape for batch in pipe.load(errors="skip")] == [(2, 4)]
    assert len(pipe.check()["bad"]) == 1


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("batch", "needs `size` or `tokens`"),
        ("batch(4, multiple=8)", "`multiple` needs"),
        ("batch(4, pad='max_length')", '"longest"'),
        ("keep('text') | batch(tokens=64)", "needs the field `input_ids`"),
        (f"masked_lm({BERT!r}, shares=(0.8, 0.1, 0.2))", "add up to 1"),
    ],
)
def test_mistakes_are_refused_at_once(steps, message):
    with pytest.raises(fm.RecipeError, match=message):
        fm.read(CORPUS).then(steps).load()


@pytest.mark.parametrize("shares", [(1, 0, 0), (0.5, 0.2, 0.3), (0, 0, 1)])
def test_the_shares_of_masked_replaced_and_kept(shares):
    pipe = fm.read(CORPUS).repeat(8).masked_lm(BERT, length=128, probability=0.5, shares=shares)
    batch = stacked(pipe.batch(32))
    chosen = batch["labels"] != -100
    shown, original = batch["input_ids"][chosen], batch["labels"][chosen]
    masked, kept = (shown == 103).mean(), (shown == original).mean()
    assert (masked, 1 - masked - kept, kept) == pytest.approx(shares, abs=0.02)


def test_wrapping_rows_puts_the_special_tokens_at_their_ends_alone():
    batch = stacked(fm.read(CORPUS).masked_lm(BERT, length=32, wrap="row").batch(8))
    lengths = batch["attention_mask"].sum(axis=1)
    rows = [row[:length].tolist() for row, length in zip(unmasked(batch), lengths, strict=True)]
    assert all((row[0], row[-1]) == (101, 102) for row in rows)
    text = [n for record in fm.read(CORPUS).encode(BERT) for n in record["input_ids"].tolist()]
    assert [n for row in rows for n in row[1:-1]] == text


@pytest.mark.parametrize("length", [512, 24])
def test_each_word_of_a_page_gives_its_label_to_its_first_token_once(length):
    words = ["invoice", "unaffordable", "7", "supercalifragilistic", "total"] * 5
    boxes = [[n, n, n + 5, n + 5] for n in range(1, len(words) + 1)]
    page = {"words": words, "boxes": boxes, "tags": list(range(len(words)))}
    pipe = fm.from_records([page]).layoutlm(
        BERT, length, family="v1", boxes="thousandths", label_key="tags"
    )
    batch = stacked(pipe.batch(2))
    labelled = batch["labels"] != -100
    assert batch["labels"][labelled].tolist() == page["tags"]
    assert batch["bbox"][labelled].tolist() == boxes
    firsts = [fm.preprocess(f"encode({BERT!r})")({"text": word})["input_ids"][0] for word in words]
    assert batch["input_ids"][labelled].tolist() == firsts
    with pytest.raises(fm.DataError, match="`tags`"):
        list(fm.from_records([{**page, "tags": [1]}]).then(str(pipe).split(" | ", 1)[1]))


def test_a_batch_of_empty_rows_has_an_attention_mask():
    [batch] = fm.from_records([{"input_ids": []}] * 2).batch(2, pad="longest")
    assert batch["input_ids"].shape == batch["attention_mask"].shape == (2, 0)


@pytest.mark.parametrize("weights", [[1, 2, 3], np.array([1, 2, 3])])
def test_pack_refuses_a_per_token_array_in_a_nested_record(weights):
    records = fm.from_records([{"input_ids": [7, 8, 9], "extra": {"inner": {"w": weights}}}])
    with pytest.raises(fm.RecipeError, match="cannot carry `extra`"):
        list(records.pack(4))
    [row] = records.flatten().pack(4)
    assert row["extra/inner/w"].tolist() == [1, 2, 3]


def test_pack_drops_a_nested_record_that_has_nothing_per_token():
    [row] = fm.from_records([{"input_ids": [7, 8, 9], "meta": {"size": [4, 5]}}]).pack(4)
    assert "meta" not in row
