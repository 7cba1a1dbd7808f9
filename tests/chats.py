"""Conversations, TRL's stock templates, and tokenizers that have their tokens."""

import functools
import importlib.util
import itertools
import json
import re
from pathlib import Path

import feedmill as fm

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATES = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
STOCK = sorted(path.stem for path in TEMPLATES.glob("*.jinja") if "_training" not in path.stem)

# Qwen's tokenizers match these in any text, and do not call them special.
TAGS = [f"<{end}{name}>" for name in ("think", "tool_call", "tool_response") for end in ("", "/")]
SPECIAL = r"<[|｜][^<>\s'+]+>|<\w+\|>|\[/?[A-Z_]{4,}\]|<\w+_of_\w+>|</?(?:s|assistant)>"


def source(name):
    return (TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


@functools.cache
def stock_tokens():
    return sorted(
        {token for name in STOCK for token in re.findall(SPECIAL, source(name))} | {"<s>"}
    )


def save_byte_tokenizer(folder, special, others=TAGS):
    """Saves a tokenizer with a token for each byte, whose labels are exact to the character."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(dict.fromkeys(["<s>", "</s>", *special])))
    tokenizer.add_tokens(list(others))
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"bos_token": "<s>", "eos_token": "</s>"})
    )
    return folder


@functools.cache
def tokenizer_of(model):
    return fm.Tokenizer(model)


@functools.cache
def transformers_tokenizer():
    """SmolLM2's. `AutoTokenizer` would drop the cut between digits that it was trained with."""
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast.from_pretrained(SMOLLM)


def runs(model, ids, labels):
    """The text in runs, each with whether it has labels."""
    pairs = itertools.groupby(zip(ids, labels, strict=True), lambda pair: pair[1] != -100)
    decode = tokenizer_of(model).decode
    return [(decode([int(id) for id, _ in run]), bool(trained)) for trained, run in pairs]


def drawn(model, row):
    """A row's text, with ⟦ and ⟧ around what has labels."""
    parts = runs(model, row["input_ids"], row["labels"])
    return "".join(f"⟦{text}⟧" if trained else text for text, trained in parts)


def says(role, content, **fields):
    return {"role": role, "content": content, **fields}


def exchange(*texts):
    return [says(("user", "assistant")[n % 2], text) for n, text in enumerate(texts)]


def call(id, **arguments):
    return {"id": id, "type": "function", "function": {"name": "forecast", "arguments": arguments}}


def result(id, content):
    return says("tool", content, name="forecast", tool_call_id=id)


TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "forecast",
            "description": "The weather in a <city> & its région.",
            "parameters": {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": "Its name."},
                    "days": {"type": "array", "items": {"type": "integer"}, "description": "When."},
                    "unit": {"type": "string", "enum": ["C", "F"], "description": "Of degrees."},
                    "error": {"type": "number", "description": "At most.", "default": 0.5},
                },
                "required": ["city"],
            },
        },
    }
]

ZURICH = call("call00001", city='Zürich "old" town', days=[1, 2], error=1e-07, exact=True)
CONVERSATIONS = {
    "one": {"messages": exchange("What is 2 + 2?", "Four.")},
    "several": {
        "messages": exchange("Hello!", "Grüß dich.", " Again?\n", "Yes:\n\n- twice", "Bye", "好")
    },
    "system": {
        "messages": [says("system", "Be brief."), *exchange("Why?", "Because.", "So?", "Thus.")]
    },
    "reasoning": {
        "messages": [
            says("user", "Is 91 prime?"),
            says("assistant", "It is not.", reasoning_content="Seven times thirteen."),
            says("user", "And 97?"),
            says("assistant", "That one is.", reasoning_content="No factor below ten."),
        ]
    },
    "inline reasoning": {
        "messages": exchange(
            "Is 91 prime?",
            "<think>\nSeven times thirteen.\n</think>\n\nIt is not.",
            "And 97?",
            "<think>\nNo factor below ten.\n</think>\n\nThat one is.",
        )
    },
    "tools": {
        "tools": TOOLS,
        "messages": [
            says("system", "Be brief."),
            says("user", "Will it rain?"),
            {"role": "assistant", "tool_calls": [ZURICH], "reasoning_content": "I should look."},
            result("call00001", '{"rain": false}'),
            says("assistant", "It will stay dry."),
            says("user", "And in Bern?"),
            says("assistant", "", tool_calls=[call("call00002", city="Bern")]),
        ],
    },
    "two calls": {
        "messages": [
            says("user", "North or south?"),
            says(
                "assistant",
                "",
                tool_calls=[call("call00001", city="Oslo"), call("call00002", city="Rome")],
            ),
            result("call00001", "Snow"),
            result("call00002", "Sun"),
            says("assistant", "Take the second."),
        ],
    },
}
