"""`preference`: its layouts and its batches. Its trainer is in test_trl.py."""

import json

import numpy as np
import pytest

import feedmill as fm
from chats import SMOLLM, drawn, exchange, says, transformers_tokenizer
from helpers import ROOT

PAIRS = ROOT / "examples" / "chats" / "pairs.jsonl"
HISTORY = [says("system", "S"), *exchange("Hello", "Hi", "Q")]
ANSWERS = {"chosen": says("assistant", "Good"), "rejected": says("assistant", "Not so good")}


def texts(batch):
    labels = np.where(batch["completion_mask"], batch["input_ids"], -100)
    rows = zip(batch["input_ids"], labels, batch["attention_mask"] == 1, strict=True)
    return [drawn(SMOLLM, {"input_ids": ids[real], "labels": own[real]}) for ids, own, real in rows]


def test_each_layout_trains_the_answers_alone():
    whole = {side: [*HISTORY, answer] for side, answer in ANSWERS.items()}
    plain = {side: answer["content"] for side, answer in ANSWERS.items()}
    records = [
        {"prompt": HISTORY, **{side: [answer] for side, answer in ANSWERS.items()}},
        {"prompt": HISTORY, **plain},
        whole,
        {"prompt": "Q", "messages": whole["chosen"], **whole},
        {"conversations": HISTORY, **ANSWERS},
        {"system": "S", "history": [["Hello", "Hi"]], "instruction": "Q", **plain},
    ]
    [batch] = fm.from_records(records).preference(SMOLLM).batch(len(records))
    prompt = "".join(f"<|im_start|>{it['role']}\n{it['content']}<|im_end|>\n" for it in HISTORY)
    expected = [
        f"{prompt}<|im_start|>assistant\n⟦{answer}<|im_end|>⟧\n" for answer in plain.values()
    ]
    assert texts(batch) == [text for text in expected for _ in records]


def test_a_pair_of_two_prompts_is_a_bad_record():
    record = {"chosen": exchange("Q", "A"), "rejected": exchange("R", "A")}
    with pytest.raises(fm.DataError, match="not two answers to one prompt"):
        list(fm.from_records([record]).preference(SMOLLM).batch(1))


def test_a_batch_is_padded_to_its_longest_row_or_a_multiple():
    pipe = fm.read(PAIRS).preference(SMOLLM, dtype="int32")
    for step, multiple in [("batch(5)", 1), ("batch(5, pad='longest', multiple=32)", 32)]:
        batches = list(loader := pipe.then(step).load())
        for batch in batches:
            longest = batch["attention_mask"].sum(1).max()
            assert batch["input_ids"].shape[1] == longest + -longest % multiple
            assert {array.dtype.name for array in batch.values()} == {"int32"}
        masks = np.concatenate([batch["attention_mask"].ravel() for batch in batches])
        assert (loader.stats()["tokens"], loader.stats()["padding"]) == (
            masks.sum(),
            (1 - masks).sum(),
        )
    *_, last = pipe.batch(5, "pad")
    assert (
        last["completion_mask"].any(1).tolist() == last["_mask"].tolist() * 2 == [1, 1, 0, 0, 0] * 2
    )
    with pytest.raises(fm.RecipeError, match="give `batch` a size"):
        pipe.batch(tokens=512).load()


def test_a_pair_goes_whole_if_one_side_is_too_long():
    records = [{"prompt": "Q", "chosen": "A", "rejected": "B " * n} for n in (1, 99)]
    loader = fm.from_records(records).preference(SMOLLM, 64, overlong="drop").batch(2).load()
    assert [len(batch["input_ids"]) for batch in loader] == [2] and loader.stats()["overlong"] == 1


def test_show_draws_both_answers(capsys):
    fm.read(PAIRS).preference(SMOLLM).batch(2).show()
    shown = " ".join(capsys.readouterr().out.split())
    assert (
        "assistant↵⟩Wheat, rye and barley." in shown and "assistant↵⟩Salt, sand and sugar." in shown
    )


def test_the_public_pairs_give_the_batch_of_trls_collator(shared):
    from trl.trainer.dpo_trainer import DataCollatorForPreference

    def ids(turns, **options):
        roles = {"system": "system", "human": "user", "gpt": "assistant"}
        messages = [says(roles[turn["from"]], turn["value"]) for turn in turns]
        return tokenizer.apply_chat_template(messages, **options)["input_ids"]

    tokenizer, path = transformers_tokenizer(), shared("data/chat/dpo_en_demo.json")
    examples = []
    for record in json.loads(path.read_text()):
        prompt = ids(record["conversations"], add_generation_prompt=True)
        sides = {side: ids([*record["conversations"], record[side]]) for side in ANSWERS}
        rests = {f"{side}_ids": whole[len(prompt) :] for side, whole in sides.items()}
        examples.append({"prompt_ids": prompt, **rests})
    expected = DataCollatorForPreference(tokenizer.pad_token_id)(examples)
    [batch] = fm.read(path).preference(SMOLLM, 8192).batch(len(examples))
    assert batch.keys() == expected.keys()
    # TRL also trains the newline after the stop token.
    lengths = expected["attention_mask"].sum(1)
    expected["completion_mask"][range(len(lengths)), lengths - 1] = 0
    for name, array in batch.items():
        np.testing.assert_array_equal(array, expected[name], name)


def test_a_prompt_that_the_whole_sides_lack_is_not_dropped():
    whole = {side: [says("user", "Later"), answer] for side, answer in ANSWERS.items()}
    with pytest.raises(fm.DataError, match="do not start with `prompt`"):
        list(fm.from_records([{"prompt": HISTORY, **whole}]).preference(SMOLLM).batch(1))
