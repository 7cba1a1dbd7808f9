"""`causal_lm(layout=)`, against rows worked out from the documents. See also test_oracles.py."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest

import feedmill as fm
from helpers import CORPUS, GPT2, stacked

EOS = 50256
LAYOUTS = ["shifted", "megatron", "maxtext"]


@pytest.fixture(scope="module")
def documents():
    return [record["input_ids"].tolist() for record in fm.read(CORPUS).encode(GPT2)]


def rows(layout, length=32, **arguments):
    return stacked(fm.read(CORPUS).causal_lm(GPT2, length, layout=layout, **arguments).batch(7))


def padded(items, length, pad):
    return np.reshape([*items, *[pad] * (-len(items) % length)], (-1, length))


@pytest.mark.parametrize("length, overlap", [(2, 1), (5, 1), (5, 3), (9, 8), (400, 1)])
def test_rows_overlap_and_hold_every_token(length, overlap):
    ids = itertools.count(10)
    texts = [[next(ids) for _ in range(size)] for size in [3, 0, 1, 17, 4, 0, 9, 1]]
    records = fm.from_records(
        [{"input_ids": text, "twice": [2 * n for n in text]} for text in texts]
    )
    found = list(records.pack(length, start=[1], end=[2], overlap=overlap))
    stream = [n for text in texts if text for n in [1, *text, 2]]
    starts = range(0, len(stream) - overlap, length - overlap)
    assert [row["input_ids"].tolist() for row in found] == [stream[at:][:length] for at in starts]
    for row in found:
        assert row["document_lengths"].sum() == len(row["input_ids"])
        assert (row["twice"] == 2 * row["input_ids"])[row["input_ids"] > 2].all()


@pytest.mark.parametrize(
    "step, message",
    [
        ("pack(4, overlap=4)", "less than `length`"),
        ('pack(4, overlap=1, packing="best_fit")', 'needs `packing="concat"`'),
        ("pack(4, last=[2])", "`last` needs `overlap`"),
        (f'causal_lm("{GPT2}", layout="megatron") | batch(2, pad="longest")', "the same length"),
        (f'causal_lm("{GPT2}", layout="maxtext", document_ids=True)', "`document_ids` is for"),
    ],
)
def test_what_a_layout_cannot_do_is_refused(step, message):
    with pytest.raises(fm.RecipeError, match=message):
        fm.read(CORPUS).encode(GPT2).then(step).load()


def test_shifted_rows_predict_every_token_but_the_first(documents):
    stream = [n for document in documents for n in [*document, EOS]]
    batch = rows("shifted")
    assert list(batch) == ["input_ids", "labels"]
    assert np.array_equal(batch["input_ids"], padded(stream[:-1], 32, EOS))
    assert np.array_equal(batch["labels"], padded(stream[1:], 32, -100))


@pytest.mark.parametrize("length", [4, 32])
def test_isolated_shifted_rows_are_shifted_within_each_document(documents, length):
    batch = rows("shifted", length, isolate="positions", document_ids=True)
    inputs = [n for document in documents for n in document]
    assert np.array_equal(batch["input_ids"], padded(inputs, length, EOS))
    labels = [n for document in documents for n in [*document[1:], EOS]]
    assert np.array_equal(batch["labels"], padded(labels, length, -100))
    within = [at for document in documents for at in range(len(document))]
    positions = [min(at, place % length) for place, at in enumerate(within)]
    assert batch["position_ids"].ravel()[: len(inputs)].tolist() == positions
    assert np.array_equal(batch["document_ids"] > 0, batch["labels"] != -100)


def test_a_document_that_has_its_end_predicts_nothing_from_it():
    records = fm.from_records([{"input_ids": ids} for ids in [[5, 6, 2], [7], [8, 2]]])
    [row] = records.pack(9, overlap=1, last=[2]).shift_labels(8, end=2)
    assert row["input_ids"].tolist() == [5, 6, 2, 7, 8, 2, 0, 0]
    assert row["labels"].tolist() == [6, 2, -100, 2, 2, -100, -100, -100]


@pytest.mark.parametrize("packing", ["best_fit", "none"])
def test_no_label_crosses_documents_under_another_packing(documents, packing):
    batch = rows("shifted", 1000, packing=packing, isolate="positions")
    counts = batch["labels"] != -100
    pairs = zip(batch["input_ids"][counts].tolist(), batch["labels"][counts].tolist(), strict=True)
    wanted = [pair for document in documents for pair in itertools.pairwise([*document, EOS])]
    assert Counter(pairs) == Counter(wanted)


def test_shifted_rows_can_be_padded_to_the_longest():
    task = fm.read(CORPUS).causal_lm(GPT2, 1000, packing="none", layout="shifted")
    batch = next(iter(task.batch(4, pad="longest")))
    assert list(batch) == ["input_ids", "labels"]
    assert batch["labels"].shape[1] == (batch["labels"] != -100).sum(1).max() < 1000


@pytest.mark.parametrize(
    "layout, loss", [("megatron", "loss_mask"), ("maxtext", "targets_segmentation")]
)
def test_filler_rows_have_no_loss_and_no_negative_id(layout, loss):
    task = fm.read(CORPUS).causal_lm(GPT2, 256, layout=layout)
    [batch] = task.batch(1000, remainder="pad")
    assert np.array_equal(batch[loss].any(axis=1), batch["_mask"]) and not batch["_mask"].all()
    assert all(array.min() >= 0 for array in batch.values())


def test_maxtext_rows_can_hide_the_targets_across_documents():
    plain, apart = rows("maxtext"), rows("maxtext", isolate=True)
    crosses = plain["targets_segmentation"] != plain["inputs_segmentation"]
    assert crosses[:, :-1].any()
    assert np.array_equal(
        apart["targets_segmentation"], np.where(crosses, 0, plain["targets_segmentation"])
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("isolate", [False, True])
def test_a_batch_is_its_rows_and_counts_its_tokens(layout, isolate):
    task = fm.read(CORPUS).causal_lm(GPT2, 32, layout=layout, isolate=isolate and "positions")
    loader = task.batch(7).load()
    batch, single = stacked(loader), list(task)
    for name, array in batch.items():
        assert np.array_equal(array, [row[name] for row in single])
    stats = loader.stats()
    assert stats["tokens"] + stats["padding"] == 32 * len(single) and stats["padding"] < 32


@pytest.mark.parametrize("isolate", [False, "positions"])
def test_an_edit_of_the_length_makes_up_no_label(isolate):
    def pairs(batches):
        rows = stacked(batches)
        counts = rows["labels"] != -100
        return Counter(
            zip(rows["input_ids"][counts].tolist(), rows["labels"][counts].tolist(), strict=True)
        )

    def load(length):
        task = fm.read(CORPUS).shuffle().causal_lm(GPT2, length, layout="shifted", isolate=isolate)
        return task.batch(4).load()

    loader, longer = load(16), load(40)
    first = list(itertools.islice(loader, 5))
    longer.load_state_dict(json.loads(json.dumps(loader.state_dict())), strict=False)
    assert pairs(first) + pairs(longer) == pairs(load(16))
