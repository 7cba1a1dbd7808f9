"""Each document ends with the model's own token, and each row has something to predict."""

import json
import random
from collections import Counter

import pytest
import tokenizers

import feedmill as fm
from helpers import BERT, GPT2, T5, stacked, texts, unmasked

pytestmark = pytest.mark.filterwarnings("ignore:.*has no fast path")

TOKENS = ["<unk>", "<|endoftext|>", "<|im_end|>", "<|eom_id|>", "<|x|>", "<|y|>", "</s>", "a"]
UNKNOWN, TEXT_END, TURN_END, MESSAGE_END, X, Y, SENTENCE_END, A = range(len(TOKENS))


def model_in(folder, eos, config=None, generation=None):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(t, 0.0) for t in TOKENS], 0))
    tokenizer.add_special_tokens(TOKENS[:A])
    tokenizer.save(str(folder / "tokenizer.json"))
    files = {"tokenizer_config": {"eos_token": TOKENS[eos]}, "config": config}
    for name, content in (files | {"generation_config": generation}).items():
        if content is not None:
            (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def ending(*ids):
    return {"eos_token_id": ids[0] if len(ids) == 1 else list(ids)}


def end_of(model, **arguments):
    [row] = texts("a").causal_lm(model, 4, **arguments)
    return row["labels"][1]


@pytest.mark.parametrize(
    ("eos", "config", "generation", "expected"),
    [
        (TURN_END, ending(TEXT_END), None, TEXT_END),
        (TURN_END, ending(X), None, X),
        (TURN_END, ending(TEXT_END, MESSAGE_END, TURN_END), None, TEXT_END),
        (TURN_END, {"text_config": ending(TEXT_END)}, None, TEXT_END),
        (TURN_END, ending(TURN_END), ending(TURN_END, TEXT_END), TEXT_END),
        (TURN_END, ending(TURN_END), ending(TURN_END), TURN_END),
        (TURN_END, None, None, TURN_END),
        (X, ending(TEXT_END), None, TEXT_END),
        (X, ending(X, Y), None, X),
        (X, ending(A), None, X),
        (TEXT_END, ending(TURN_END), None, TEXT_END),
        (TEXT_END, ending(SENTENCE_END), None, TEXT_END),
        (TEXT_END, ending(50256), None, TEXT_END),
    ],
)
def test_a_document_ends_as_documents_do_and_not_as_turns(
    tmp_path, eos, config, generation, expected
):
    assert end_of(model_in(tmp_path, eos, config, generation)) == expected


@pytest.mark.parametrize(
    ("eos", "config"),
    [
        (TURN_END, ending(TEXT_END, SENTENCE_END)),
        (TURN_END, ending(50256)),
        (TURN_END, ending(A)),
        (TURN_END, ending(UNKNOWN)),
        (X, ending(Y)),
    ],
)
def test_an_ambiguous_end_must_be_chosen(tmp_path, eos, config):
    model = model_in(tmp_path, eos, config)
    with pytest.raises(fm.RecipeError, match=r'help: .*`eos="<\|endoftext\|>"`'):
        end_of(model)
    assert (end_of(model, eos="<|endoftext|>"), end_of(model, eos=Y)) == (TEXT_END, Y)


@pytest.mark.parametrize("eos", ["<|im_end|>", 50257])
def test_an_end_that_the_tokenizer_lacks_is_refused(eos):
    with pytest.raises(fm.RecipeError, match="has no token"):
        end_of(GPT2, eos=eos)


def test_a_state_notices_that_the_configuration_names_another_end(tmp_path):
    pipe = texts("a").causal_lm(model_in(tmp_path, TURN_END, ending(TEXT_END)), 4)
    state = pipe.load().state_dict()
    model_in(tmp_path, TURN_END, ending(SENTENCE_END))
    with pytest.raises(fm.StateError, match="tokenizer has changed"):
        pipe.load().load_state_dict(state)


def test_text_spells_control_tokens_only_if_asked(tmp_path):
    rendered, model = texts("a<|im_end|>"), model_in(tmp_path, TEXT_END)
    [row] = rendered.causal_lm(model, 4, special=True)
    assert row["labels"].tolist() == [A, TURN_END, TEXT_END, -100]
    assert TURN_END not in stacked(rendered.causal_lm(model, 4).batch(8))["input_ids"]


def test_a_document_that_fills_a_row_leaves_its_last_token_to_the_next():
    [batch] = texts("a b c d").causal_lm(GPT2, 4, packing="none").batch(2)
    assert batch["labels"].tolist() == [[64, 275, 269, -100], [288, 50256, -100, -100]]


@pytest.mark.parametrize("packing", ["concat", "best_fit", "none"])
@pytest.mark.parametrize(
    ("task", "model", "start", "end", "isolate"),
    [
        ("causal_lm", GPT2, [], [50256], False),
        ("causal_lm", GPT2, [], [50256], "positions"),
        ("masked_lm", BERT, [101], [102], False),
    ],
)
def test_every_row_has_a_label_and_every_token_comes_once(
    task, model, start, end, isolate, packing
):
    if (isolate, packing) == ("positions", "concat"):
        isolate = True
    draws = random.Random(0)
    # Many documents of one length leave enough lone ends to fill rows under "best_fit".
    corpora = [[4 - len(start)] * 9, [8 - len(start)], draws.choices(range(1, 10), k=60)]
    for lengths in corpora:
        documents = texts(*(" ".join(draws.choices("abcdefgh", k=n)) for n in lengths))
        [batch] = getattr(documents, task)(model, 4, packing=packing, isolate=isolate).batch(999)
        predicted = batch["labels"][:, 1:] if task == "causal_lm" else batch["labels"]
        assert (predicted != -100).any(axis=1).all()
        plain = documents.encode(model).pack(4, start, end, packing)
        rows = [row["input_ids"].tolist() for row in plain]
        assert len(rows) == len(predicted)
        found = Counter(unmasked(batch).ravel().tolist())
        due = Counter(id for row in rows for id in row)
        due[0 if model == BERT else 50256] += 4 * len(rows) - due.total()
        assert found == due


@pytest.mark.parametrize("packing", ["concat", "best_fit", "none"])
@pytest.mark.parametrize("length", [6, 7, 9])
def test_no_row_holds_only_part_of_a_longer_end(packing, length):
    draws = random.Random(length)
    lengths = [*draws.choices(range(1, 20), k=40), *[length - 1, length - 2] * 12]
    records = [{"input_ids": [100 * n + at for at in range(k)]} for n, k in enumerate(lengths, 1)]
    pipe = fm.from_records(records).pack(length, [1], [2, 3], packing, end_alone=False)
    rows = [row["input_ids"].tolist() for row in pipe]
    assert all(len(row) <= length and max(row) >= 100 for row in rows)
    due = [id for record in records for id in [1, *record["input_ids"], 2, 3]]
    assert sorted(id for row in rows for id in row) == sorted(due)


@pytest.mark.parametrize("whole_word", [False, True])
def test_a_row_of_unknown_tokens_has_a_label(whole_word):
    [row] = texts("🙂 🙂").masked_lm(BERT, 8, whole_word=whole_word)
    assert row["labels"][row["labels"] != -100].tolist() == [100]


@pytest.mark.parametrize(
    "task", [f"causal_lm('{GPT2}', 4, isolate=False)", f"masked_lm('{BERT}', 5)"]
)
def test_a_run_from_the_first_version_keeps_its_rows_without_a_label(task):
    pipe = texts("a b c d").then(task).repeat().batch(2)
    state = pipe.load().state_dict() | {"version": 1, "checksum": None}
    del state["geometry"]["mends_rows"]
    for _ in range(2):
        loader = pipe.load()
        loader.load_state_dict(state)
        assert next(loader)["attention_mask"][1].sum() == 1
        state = loader.state_dict()
    assert next(pipe.load())["attention_mask"][1].sum() == 2


def test_a_last_token_alone_makes_a_span():
    *_, last = texts(" ".join(["the"] * 36)).span_corruption(T5, 32, packing="none")
    assert last["labels"][last["labels"] != -100].tolist() == [32099, 8, 1]


@pytest.mark.parametrize(
    "steps",
    [f"causal_lm('{GPT2}', 2)", f"causal_lm('{GPT2}', 3, isolate=True)", f"masked_lm('{BERT}', 3)"],
)
def test_rows_too_short_for_a_label_are_refused(steps):
    with pytest.raises(fm.RecipeError, match="for each row to have a label"):
        texts("a").then(steps).load()


@pytest.mark.parametrize(
    "config",
    [{"max_position_embeddings": 256}, {"text_config": {"max_position_embeddings": 256}}],
)
def test_a_default_length_beyond_the_models_positions_is_refused(tmp_path, config):
    with pytest.raises(fm.RecipeError, match="pass `length=256`"):
        texts("a").causal_lm(model_in(tmp_path, TEXT_END, config)).load()
