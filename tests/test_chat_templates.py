"""Each of TRL's stock templates: its text and its labels against Transformers'."""

import copy
import datetime
import functools
import itertools
import json
import re
from unittest import mock

import pytest
from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

import feedmill as fm
from chats import CONVERSATIONS, STOCK, TEMPLATES, runs, save_byte_tokenizer, source, stock_tokens

VARIABLES = {"bos_token": "<s>", "eos_token": "</s>"}
# GLM stops at the next role's marker, which the template does not write after the last turn.
ADDED_STOP = r"<\|(user|observation)\|>\Z"


@pytest.fixture(scope="module", autouse=True)
def pinned_date():
    with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = datetime.datetime(2026, 1, 1)
        yield


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(save_byte_tokenizer(tmp_path_factory.mktemp("model"), stock_tokens()))


@functools.cache
def ours(model, name):
    """For each conversation that the template takes, its text and the characters with a label."""
    records = fm.from_records(fields | {"case": case} for case, fields in CONVERSATIONS.items())
    found = {}
    for row in records.encode_chat(model, template=source(name)).load(errors="skip"):
        parts = runs(model, row["input_ids"], row["labels"])
        labels = [trained for text, trained in parts for _ in text]
        found[row["case"]] = "".join(text for text, _ in parts), labels
    return found


def forms(conversation):
    """The messages as they are, with each content as typed parts, and with arguments as JSON."""
    messages = conversation["messages"]
    yield messages
    parts = copy.deepcopy(messages)
    for message in parts:
        message["content"] = [{"type": "text", "text": message.get("content", "")}]
    yield parts
    written = [{"content": ""} | message for message in copy.deepcopy(messages)]
    yield copy.deepcopy(written)
    for call in itertools.chain(*(message.get("tool_calls", []) for message in written)):
        call["function"]["arguments"] = json.dumps(
            call["function"]["arguments"], ensure_ascii=False
        )
    yield written


def render(template, messages, conversation, **options):
    """Transformers' text and its tagged characters, or None if the template refuses."""
    try:
        [text], spans = render_jinja_template(
            [messages],
            conversation.get("tools"),
            chat_template=template,
            **VARIABLES | options,
        )
    except (TemplateError, TypeError):
        return None
    tagged = {at for start, end in itertools.chain(*spans) for at in range(start, end)}
    return text, [at in tagged for at in range(len(text))]


def is_whole(text, conversation):
    """Whether the text has each message, each call and the tools. Reasoning may be left out."""
    said = ["The weather in a"] if "tools" in conversation else []
    for message in conversation["messages"]:
        said += re.findall(r"\w+", message.get("content", "").split("</think>")[-1])
        said += [
            call["function"]["arguments"]["city"][:4] for call in message.get("tool_calls", [])
        ]
    return all(word in text for word in said) and "{'" not in text


@functools.cache
def theirs(name, case):
    """The first form of the conversation that Transformers renders whole, and its text."""
    for messages in forms(CONVERSATIONS[case]):
        rendered = render(source(name), messages, CONVERSATIONS[case])
        # Without a content, this template leaves out the stop token.
        is_open = name == "lfm2_2_5_vl_v2" and any("content" not in it for it in messages)
        if rendered and is_whole(rendered[0], CONVERSATIONS[case]) and not is_open:
            return messages, rendered[0]
    return None, None


def test_there_are_108():
    assert len(STOCK) == 108


@pytest.mark.parametrize("name", STOCK)
def test_the_text_is_transformers_and_only_what_that_would_lose_is_refused(model, name):
    texts = {case: text for case, (text, _) in ours(model, name).items()}
    if name.startswith("glm"):
        texts = {case: re.sub(ADDED_STOP, "", text, count=1) for case, text in texts.items()}
    expected = {case: theirs(name, case)[1] for case in CONVERSATIONS}
    assert texts == {case: text for case, text in expected.items() if text}
    assert {"one", "several", "reasoning", "inline reasoning"} <= set(texts)


@pytest.mark.parametrize("name", STOCK)
def test_a_turn_starts_where_its_generation_prompt_ends(model, name):
    compared = 0
    for case, (text, labels) in ours(model, name).items():
        messages, _ = theirs(name, case)
        starts = [at for at in range(1, len(text)) if labels[at] and not labels[at - 1]]
        turns = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        for start, turn in zip(starts, turns, strict=True):
            options = {"add_generation_prompt": True}
            prompt, _ = render(source(name), messages[:turn], CONVERSATIONS[case], **options)
            if text.startswith(prompt):
                assert text[:start] == prompt, case
                compared += 1
    # These never render the start of the reasoning that their prompt ends with.
    assert compared or name.startswith(("deepseek_r1_distill", "olmo3_think", "gemma4_v6"))


def differences(text, labels, tagged):
    """Each run of characters on which the two differ, with who gives it a label."""
    tagged = tagged + [False] * (len(text) - len(tagged))
    kinds = [
        ("ours" if a else "theirs") if a != b else None for a, b in zip(labels, tagged, strict=True)
    ]
    pairs = itertools.groupby(zip(text, kinds, strict=True), lambda pair: pair[1])
    return {(kind, "".join(character for character, _ in run)) for kind, run in pairs if kind}


# Each difference from the tags: who gives the label, to what, and in which templates.
DIFFERENCES = [
    # The model stops before what follows its stop token.
    ("theirs", "\n", ".*"),
    ("theirs", "\n?</s>", "phi.*"),
    # The generation prompt supplies this.
    ("theirs", "<assistant>\n?(</?think>)?", "laguna.*"),
    ("theirs", "<think>\n?", "lfm2_2_5_v3|nemotron.*|qwen3_[68]_v2"),
    ("theirs", "</think>", "glm.*"),
    ("theirs", "<.start.>assistant", "muse_spark.*"),
    ("theirs", "<.channel>thought\n", "gemma4_v10"),
    # The generation prompt does not supply this.
    ("ours", "\n", "qwen3_(5_think|6|8|thinking_2507)"),
    ("ours", " ", "mistral_v2"),
    ("ours", "<.turn>model\n", "diffusion_gemma"),
    ("ours", "<think>\n.*\n</think>", "laguna(_v2)?"),
]


@pytest.mark.parametrize("name", STOCK)
def test_the_labels_are_those_of_its_own_tags_and_its_twins(model, name):
    twins = [twin for twin in (name, f"{name}_training") if (TEMPLATES / f"{twin}.jinja").exists()]
    tagged = [source(twin) for twin in twins if "endgeneration" in source(twin)]
    known = [(who, text) for who, text, names in DIFFERENCES if re.fullmatch(names, name)]
    compared, unknown = 0, set()
    for twin, (case, (text, labels)) in itertools.product(tagged, ours(model, name).items()):
        messages, stock = theirs(name, case)
        rendered = render(twin, messages, CONVERSATIONS[case], return_assistant_tokens_mask=True)
        if rendered and rendered[0] in (text, stock):
            compared += 1
            for who, run in differences(text, labels, rendered[1]):
                if not any(who == own and re.fullmatch(it, run) for own, it in known):
                    unknown.add((case, who, run))
    assert unknown == set()
    # These twins render another text.
    assert compared or name.startswith(("gemma4_v", "olmo3_instruct"))
