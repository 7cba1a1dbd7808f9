"""`feedmill.compat.model_garden` against draws recorded from the original."""

import json

import numpy as np
import pytest

import feedmill as fm
from feedmill.compat import model_garden
from helpers import ROOT

CASES = json.loads((ROOT / "tests" / "vectors" / "sentence-pairs.json").read_text())["calls"]


def replay(draws):
    """A `random_fn` that checks each call against the next recorded one."""

    def random_fn(shape, minval, maxval, dtype=np.float32):
        draw = draws.pop(0)
        asked = [
            list(shape),
            np.dtype(dtype).name,
            np.asarray(minval).tolist(),
            np.asarray(maxval).tolist(),
        ]
        assert asked == [draw[name] for name in ["shape", "dtype", "minval", "maxval"]]
        return np.array(draw["values"], dtype)

    return random_fn


@pytest.mark.parametrize("case", [case for case in CASES if case.get("fault") != "S2"])
def test_recorded_draws_replay_call_for_call(case):
    function, draws = getattr(model_garden, case["call"]), list(case["draws"])
    expected = case.get("right", case["result"])
    if expected == "error":
        with pytest.raises(fm.DataError, match="two documents"):
            function(**case["args"], random_fn=replay(draws))
    else:
        result = function(**case["args"], random_fn=replay(draws))
        assert result == (expected["segments"], expected["labels"])
        assert draws == []


@pytest.mark.parametrize("case", [case for case in CASES if case.get("fault") == "S2"])
def test_an_empty_document_gives_empty_rows_and_is_never_drawn(case):
    documents = case["args"]["sentences"]
    for seed in range(50):
        np.random.seed(seed)
        partners, labels = getattr(model_garden, case["call"])(documents)
        for own, theirs, row in zip(documents, partners, labels, strict=True):
            assert len(own) == len(theirs) == len(row)
            assert all(a != b for a, b in zip(own, theirs, strict=True))


def test_the_default_draws_give_the_originals_label_shares():
    np.random.seed(0)
    documents = np.arange(50_000).reshape(-1, 5)
    assert np.mean(model_garden.get_next_sentence_labels(documents)[1]) == pytest.approx(
        0.4, abs=0.01
    )
    assert np.mean(model_garden.get_sentence_order_labels(documents)[1]) == pytest.approx(
        0.6, abs=0.01
    )
