"""`chat`: its layouts, labels and rows. Each stock template is in test_chat_templates.py."""

import json
import os
import shutil

import jinja2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedmill as fm
from chats import (
    CONVERSATIONS,
    SMOLLM,
    TOOLS,
    call,
    drawn,
    exchange,
    result,
    save_byte_tokenizer,
    says,
    source,
    stock_tokens,
    tokenizer_of,
    transformers_tokenizer,
)
from helpers import GPT2, ROOT, python, write, write_jsonl

CHATS = ROOT / "examples" / "chats" / "conversations.jsonl"
# Roles and texts, with nothing around them that a test would have to spell.
BRIEF = (
    "{% for m in messages %}{{ '<s>' + m.role[0] + ':' + m.content + '</s>' }}{% endfor %}"
    "{{ '<s>a:' if add_generation_prompt }}"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(save_byte_tokenizer(tmp_path_factory.mktemp("model"), stock_tokens()))


@pytest.fixture
def encode(model):
    def encode(record, template=BRIEF, **options):
        record = {"messages": record} if isinstance(record, list) else record
        [row] = fm.from_records([record]).encode_chat(model, template=template, **options)
        return drawn(model, row)

    return encode


def sharegpt(*pairs):
    return [{"from": role, "value": text} for role, text in pairs]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": [says("system", "S"), *exchange("Q", "A")], "prompt": "Q"},
        {"messages": json.dumps(exchange("Q", "A")), "system": "S"},
        {
            "messages": [
                says("system", "S"),
                says("user", [{"type": "text", "text": "Q"}]),
                says("assistant", "A"),
            ]
        },
        {"conversations": sharegpt(("system", "S"), ("human", "Q"), ("gpt", "A")), "system": "S"},
        {"conversations": sharegpt(("human", "Q"), ("gpt", "A")), "system": "S", "tools": "[]"},
        {"instruction": "Q", "input": "", "output": "A", "system": "S", "history": []},
        {"prompt": "Q", "completion": "A", "system": "S", "messages": None},
        {
            "prompt": [says("system", "S"), says("user", "Q")],
            "completion": [says("assistant", "A")],
        },
    ],
)
def test_each_layout_gives_the_same_conversation(encode, record):
    assert encode(record) == "<s>s:S</s><s>u:Q</s><s>a:⟦A</s>⟧"


def test_which_turns_are_trained(encode):
    two = exchange("Q", "A", "R", "B")
    both, last = (
        "<s>u:Q</s><s>a:⟦A</s>⟧<s>u:R</s><s>a:⟦B</s>⟧",
        "<s>u:Q</s><s>a:A</s><s>u:R</s><s>a:⟦B</s>⟧",
    )
    assert encode(two) == encode({"talk": two}, key="talk") == both
    assert encode({"history": [["Q", "A"]], "instruction": "R", "output": "B"}) == both
    assert encode(two, loss="last") == encode({"prompt": two[:3], "completion": two[3:]}) == last
    assert encode([two[0], two[1] | {"weight": 0}, *two[2:]]) == last
    assert encode(two[:2], loss="all") == "<s>⟦u:Q</s><s>a:A</s>⟧"
    assert encode(two[1:3]) == "<s>a:⟦A</s>⟧<s>u:R</s>"
    assert (
        encode([two[0], two[2], two[1], two[3]]) == "<s>u:Q</s><s>u:R</s><s>a:⟦A</s>⟧<s>a:⟦B</s>⟧"
    )
    assert encode(exchange("", "")) == "<s>u:</s><s>a:⟦</s>⟧"
    assert encode({"instruction": "Q", "input": "I", "output": "A"}) == "<s>u:Q\nI</s><s>a:⟦A</s>⟧"


@pytest.mark.parametrize(
    ("record", "template", "message"),
    [
        ([], BRIEF, "has no message"),
        (exchange("Q"), BRIEF, "no turn of the assistant to train on"),
        ([says("narrator", "Q")], BRIEF, "`messages`: message 1: `narrator` is no role"),
        (
            [says("user", "Q"), {"role": "assistant", "text": "A"}],
            BRIEF,
            "message 2: it has no `content`",
        ),
        ([says("user", [{"type": "audio"}])], BRIEF, "of type `audio`, not text"),
        ([says("user", 4)], BRIEF, "holds the number 4, not text"),
        (
            [says("user", [{"type": "text", "text": t} for t in ("</ ", "s>")])],
            BRIEF,
            "spell a control token",
        ),
        ([says("assistant", "A", weight=0.5)], BRIEF, "not 0 or 1"),
        (
            {"messages": [says("system", "S"), *exchange("Q", "A")], "system": "T"},
            BRIEF,
            "two system prompts",
        ),
        ({"messages": exchange("Q", "A"), "tools": TOOLS}, BRIEF, "no place for `tools`"),
        ({"messages": exchange("Q", "A"), "tools": "None of them"}, BRIEF, "no JSON"),
        (CONVERSATIONS["two calls"], BRIEF, "no place for tool calls"),
        (CONVERSATIONS["two calls"], source("gptoss"), "several calls in one turn"),
        (CONVERSATIONS["system"], source("gemma"), 'raises "System role not supported"'),
        (
            [*exchange("Q", "A"), says("system", "S"), *exchange("R", "B")],
            source("gptoss"),
            "`system` as message 3",
        ),
        (
            [*exchange("Q", "A"), says("assistant", "B")],
            source("gemma4_v10"),
            "message 2 cannot be told",
        ),
        (
            exchange("Q", "A very long answer"),
            BRIEF.replace("m.content", "m.content[:12]"),
            "is not rendered between",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_a_conversation_that_would_be_wrong_is_a_bad_record(encode, record, template, message):
    with pytest.raises(fm.DataError, match=f"record 1, in `encode_chat`: .*{message}"):
        encode(record, template)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (f"chat('{GPT2}', 64)", "has no chat template\n(.*\n)*help: pass `template=`"),
        (f"chat('{GPT2}', 64, template='{SMOLLM}')", "the tokenizer finds no stop token"),
        (f"chat('{SMOLLM}', template='{{% for %}}')", "cannot be used: it fails in line 1"),
        (
            f"chat('{SMOLLM}', template='{{{{ messages[0].content }}}}')",
            "leaves out a question or its answer",
        ),
        (f"chat('{SMOLLM}', template='nowhere.jinja')", "nowhere.jinja.*: cannot be read"),
        (f"chat('{SMOLLM}', variables={{'today': '2026-02-29'}})", "`today` must be a date"),
        (f"chat('{SMOLLM}', variables={{'tools': []}})", "cannot set `tools`"),
        (f"chat('{SMOLLM}', packing='concat')", 'one of "best_fit", "none"'),
        (f"rename(talk='messages') | chat('{SMOLLM}')", "`key=` names another list"),
    ],
)
def test_a_mistake_is_refused_at_load(step, message):
    with pytest.raises(fm.RecipeError, match=message):
        fm.read(CHATS).then(step).batch(1).load()


def test_calls_are_the_same_in_each_layout_and_from_parquet(encode, model, tmp_path):
    name = TOOLS[0]["function"]["name"]
    calls = [call("call00001", city="Oslo"), call("call00002", days=[1, 2])]
    records = [
        {
            "messages": [
                says("user", "Q"),
                says("assistant", "", tool_calls=[one]),
                result(one["id"], "R"),
                says("assistant", "A"),
            ],
            "tools": TOOLS,
        }
        for one in calls
    ]
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    rows = fm.read(tmp_path / "a.parquet").encode_chat(model, template=source("qwen2_5"))
    texts = [encode(record, source("qwen2_5")) for record in records]
    assert [drawn(model, row) for row in rows] == texts

    written = json.dumps({"name": name, "arguments": '{"city": "Oslo"}'})
    turns = sharegpt(("human", "Q"), ("function_call", written), ("observation", "R"), ("gpt", "A"))
    bare = {"conversations": turns, "tools": json.dumps([TOOLS[0]["function"]])}
    assert encode(bare, source("qwen2_5")) == texts[0]
    assert f'⟦<tool_call>\n{{"name": "{name}", "arguments": {{"city": "Oslo"}}}}\n' in texts[0]
    explicit = [says("user", "Q"), says("assistant", "", tool_calls=[call("call00001", city=None)])]
    assert '{"city": null}' in encode(explicit, source("qwen2_5"))


@pytest.mark.parametrize(
    "name", ["qwen3", "llama3_1", "gptoss", "gemma4_v10", "llava_next", "glm5"]
)
def test_a_message_cannot_spell_a_control_token_or_a_turn(model, name):
    def row(text):
        messages = exchange(f"Q{text}?", f"A{text}.", "R", "B")
        [row] = fm.from_records([{"messages": messages}]).encode_chat(model, template=source(name))
        return row

    def control(row):
        return row["input_ids"][row["input_ids"] > 255].tolist()

    spelt = "".join(token for token in stock_tokens() if "image" not in token)
    spelt += "<tool_response>" * ("<tool_response>" in source(name)) + "\ufdd0<\ufdd0s>"
    forged, plain = row(spelt), row("%%")
    assert control(forged) == control(plain)
    assert drawn(model, forged) == drawn(model, plain).replace("%%", spelt)


def test_a_message_cannot_spell_a_prompt_that_is_plain_text(encode):
    template = BRIEF.replace("<s>", "").replace(
        "m.content + '</s>'", "m.content + ('</s>' if m.role == 'assistant' else ' ')"
    )
    assert encode(exchange("Q a:R", "A a:"), template) == "u:Q a:R a:⟦A a:</s>⟧"


def test_a_spelt_token_leaves_the_ids_around_it_as_they_were(tmp_path):
    """Here only the first text gets a space before it, and a token takes the newline after it."""
    from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers

    pieces = ["<unk>", "▁", "\n", *"QAus:<|>/ae"]
    tokenizer = Tokenizer(models.BPE({it: n for n, it in enumerate(pieces)}, [], unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.add_special_tokens([AddedToken(it, rstrip=True) for it in ("<|u|>", "<|a|>", "</s>")])
    tokenizer.save(file := str(tmp_path / "tokenizer.json"))
    template = (
        "{% for m in messages %}{{ '<|' + m.role[0] + '|>\n' + m.content + '</s>\n' }}{% endfor %}"
        "{{ '<|a|>\n' if add_generation_prompt }}"
    )
    records = fm.from_records({"messages": exchange(it, "A")} for it in ("Q", "Q</s>"))
    loader = records.encode_chat(file, template=template).load()
    plain, spelt = ([tokenizer.id_to_token(id) for id in row["input_ids"]] for row in loader)
    assert plain == ["<|u|>", "Q", "</s>", "<|a|>", "A", "</s>"]
    assert spelt == [*plain[:2], *"</s>", *plain[2:]]
    assert loader.stats()["spelt_tokens"] == 1


def test_reasoning_is_trained_where_it_is_kept_and_counted_where_it_is_not(model):
    for case in ("reasoning", "inline reasoning"):
        loader = (
            fm.from_records([CONVERSATIONS[case]])
            .encode_chat(model, template=source("qwen3"))
            .load()
        )
        [row] = loader
        assert "⟦<think>\nNo factor below ten.\n</think>\n\nThat one is.<|im_end|>⟧" in drawn(
            model, row
        )
        assert "thirteen" not in drawn(model, row) and loader.stats()["dropped_reasoning"] == 1
    [row] = fm.from_records([CONVERSATIONS["inline reasoning"]]).encode_chat(model, template=BRIEF)
    assert (row["labels"] == tokenizer_of(model).encode("<think>")[0]).sum() == 2


def test_what_the_prompt_fills_in_follows_variables_and_switches(encode):
    messages, qwen = exchange("Q", "A"), source("qwen3")
    off, empty = {"enable_thinking": False}, "<think>\n\n</think>\n\n"
    assert encode(messages, qwen).endswith(f"⟦{empty}A<|im_end|>⟧\n")
    assert encode(messages, qwen, variables=off).endswith(f"{empty}⟦A<|im_end|>⟧\n")
    assert encode({"messages": messages, "chat_template_kwargs": off}, qwen) == encode(
        messages, qwen, variables=off
    )
    switched = "{% set enable_thinking = '/quick' not in messages[0].content %}" + qwen
    assert encode(messages, switched).endswith(f"⟦{empty}A<|im_end|>⟧\n")
    assert encode(exchange("Q /quick", "A"), switched).endswith(f"{empty}⟦A<|im_end|>⟧\n")


def test_the_date_is_pinned(encode):
    dated = "{{ strftime_now('%A %-d %B %Y, day %j') }}" + BRIEF
    assert encode(exchange("Q", "A"), dated).startswith("Thursday 1 January 2026, day 001<s>")
    leap = encode(exchange("Q", "A"), dated, variables={"today": "2024-03-05"})
    assert leap.startswith("Tuesday 5 March 2024, day 065<s>")


def test_a_models_files_name_its_templates_and_a_state_knows_their_text(model, tmp_path):
    def text(**record):
        record |= {"messages": exchange("Q", "A")}
        return drawn(
            model, next(iter(fm.from_records([record]).encode_chat(folder, template=asked)))
        )

    folder, asked = shutil.copytree(model, tmp_path / "model"), None
    for_tools = "{{ tools[0].function.description }}" + BRIEF
    listed = [
        {"name": "default", "template": "listed" + BRIEF},
        {"name": "tool_use", "template": for_tools},
    ]
    write(folder / "tokenizer_config.json", json.dumps({"chat_template": listed}))
    assert text().startswith("listed<s>") and text(tools=TOOLS).startswith("The weather")
    state = fm.read(CHATS).encode_chat(folder).load().state_dict()
    write(folder / "chat_template.jinja", "\ufeffits own\r\n" + BRIEF + "\r\n")
    assert text() == "its own\n<s>u:Q</s><s>a:⟦A</s>⟧"
    with pytest.raises(fm.StateError):
        fm.read(CHATS).encode_chat(folder).load().load_state_dict(state)
    other = write(folder / "additional_chat_templates" / "other.jinja", "other" + BRIEF)
    for asked in ("other", other):
        assert text().startswith("other<s>"), asked


LOOP = "{% for a in range(9999) %}{% for b in range(9999) %}BODY{% endfor %}{% endfor %}"
GREEDY = {
    "loop": LOOP.replace("BODY", ""),
    "index": "{% set s = 'a' * 99999 %}" + LOOP.replace("BODY", "{% set y = s[99990] %}"),
    "test": "{% set s = 'a' * 99999 %}" + LOOP.replace("BODY", "{% set y = s is lower %}"),
    "output": LOOP.replace("BODY", "x" * 9999),
    "doubling": "{% set n = namespace(s='x') %}"
    + LOOP.replace("BODY", "{% set n.s = n.s ~ n.s %}"),
    "nesting": "{% set n = namespace(s=[]) %}" + LOOP.replace("BODY", "{% set n.s = [n.s] %}"),
    "cycle": "{% set n = namespace() %}" + LOOP.replace("BODY", "{% set n.s = n %}{{ n }}"),
    "product": "{{ 'x' * 99999999 }}",
    "long sum": "{% set s = 'x' * 9999999 %}{{ 'x'" + " + s" * 999 + " }}",
    "shared lists": "{% set a = [1] %}" + "{% set a = [a, a] %}" * 60 + "{{ a | tojson }}",
    "printed lists": "{% set a = [1] %}" + "{% set a = [a, a] %}" * 60 + "{{ a ~ '' }}",
    "compared lists": "{% set a = [1] %}{% set b = [1] %}"
    + "{% set a = [a, a] %}{% set b = [b, b] %}" * 60
    + "{{ a == b }}"
    + LOOP.replace("BODY", ""),
    "recursion": "{% macro f(a) %}"
    + "{% set a = [[[[[[[[a]]]]]]]] %}" * 500
    + "{{ f(a) }}{% endmacro %}{{ f(1) }}",
    "sums": "{% set a = [1] %}" + "{% set a = a + a %}" * 60,
    "dicts": "{% set a = 1 %}" + "{% set a = dict(a=a, b={1: a}) %}" * 60 + "{{ a }}",
    "namespaces": "{% set a = 1 %}" + "{% set a = namespace(a=a, b=a) %}" * 60 + "{{ a }}",
    "constant": "{{ ([1] * 99999999 + [1] * 99999999) ~ '' }}",
    "copies": "{{ ['x' * 999999] * 9999 }}",
    "chain": "{{ 1" + " + 1" * 9999 + " }}",
}
TRY_EACH = """
import json, sys, feedmill as fm
record = fm.from_records([{"prompt": "Q", "completion": "A"}])
for name, template in json.load(sys.stdin).items():
    try:
        record.chat(sys.argv[1], template=template).load()
    except fm.RecipeError as error:
        print(json.dumps([name, str(error).splitlines()[0]]), flush=True)
# Unlike `getrusage`, this leaves out the process that it was forked from.
print(next(int(it.split()[1]) >> 10 for it in open("/proc/self/status") if "VmHWM" in it))
"""


def test_a_greedy_template_is_refused_within_its_limits(model):
    templates = json.dumps({name: template + BRIEF for name, template in GREEDY.items()})
    *lines, megabytes = python(TRY_EACH, model, input=templates).stdout.splitlines()
    causes = dict(map(json.loads, lines))
    assert list(causes) == list(GREEDY) and int(megabytes) < 600
    for name, cause in causes.items():
        assert any(limit in cause for limit in ("limit", "nests over", "bytes of code")), name


@pytest.mark.parametrize(
    "terms",
    [
        "'a' + x + 'b' + x",
        "x + 'a' + (x + 'b' + x) + (x + x) + x | upper + x.replace('x', 'c' + x + x)",
        "'a' + x + ('b' + x + x if x else 'c') + x + x",
        "('a' + x if x else 'b' + x) + x + x",
        "('a' + x if not x else 'b' + x) + x + x",
        "('' or 'a' + x) + x + ('a' + x + x)[1] + ('a' + x + x) | length | string",
        "(n + n + 1) | string + 'a' + ([x] + [x] + ['b']) | join",
    ],
)
def test_a_sum_in_a_template_is_jinjas(encode, terms):
    lead = "{% set x = messages[0].role[0] %}{% set n = 2 %}{{ " + terms + " }}"
    expected = jinja2.Template(lead).render(messages=exchange("Q", "A"))
    assert encode(exchange("Q", "A"), lead + BRIEF) == expected + "<s>u:Q</s><s>a:⟦A</s>⟧"


@pytest.mark.parametrize(
    ("terms", "kinds"),
    [("n + 'a' + x", "number and string"), ("'a' + x + n + x", "string and number")],
)
def test_a_sum_of_a_text_and_a_number_is_refused(encode, terms, kinds):
    with pytest.raises(fm.RecipeError, match=f"unsupported types {kinds}"):
        encode(exchange("Q", "A"), "{% set x = 'x' %}{% set n = 2 %}{{ " + terms + " }}" + BRIEF)


def test_a_long_conversation_is_within_the_limits(model):
    messages = exchange(*(f"text {n}" for n in range(3000)))
    [row] = fm.from_records([{"messages": messages}]).encode_chat(model, template=source("qwen3_6"))
    assert drawn(model, row).count("⟦") == 1500


def test_an_overlong_conversation_is_an_error_or_counted(model):
    talks = [exchange("Q", "A"), exchange("Q", "A" * 20), exchange("Q" * 20, "A")]
    records = fm.from_records({"messages": talk} for talk in talks)
    with pytest.raises(
        fm.DataError, match=r"record 2.* has 29 tokens, and a row only 12\nhelp: raise"
    ):
        list(records.chat(model, 12, template=BRIEF))
    for overlong, texts, cut in [("drop", [], 0), ("cut", ["<s>u:Q</s><s>a:⟦AAAA⟧"], 17)]:
        loader = records.chat(model, 12, template=BRIEF, overlong=overlong).load()
        assert [drawn(model, row) for row in loader] == ["<s>u:Q</s><s>a:⟦A</s>⟧</s></s>", *texts]
        counts = [loader.stats()[name] for name in ("overlong", "filtered", "truncated_tokens")]
        assert counts == [2, 2 - len(texts), cut]


def test_a_model_that_cannot_keep_conversations_apart_gets_one_a_row(model, tmp_path):
    def keys(**options):
        return set(next(iter(fm.read(CHATS).chat(folder, 256, template=BRIEF, **options).batch(2))))

    folder, alone = (
        shutil.copytree(model, tmp_path / "model"),
        {"input_ids", "labels", "attention_mask"},
    )
    write(folder / "config.json", '{"model_type": "mamba2"}')
    assert keys() == alone
    with pytest.raises(fm.RecipeError, match='help: pass `packing="none"`'):
        keys(packing="best_fit")
    write(folder / "config.json", '{"model_type": "llama"}')
    assert keys(packing="none") == alone
    assert keys() == set(
        next(iter(fm.from_records([{"text": "A"}]).causal_lm(folder, 8, isolate=True).batch(1)))
    )


def as_messages(record):
    """A record of the public data, as Transformers takes it."""
    if "instruction" in record:
        question = "\n".join(filter(None, [record["instruction"], record["input"]]))
        return {"conversation": exchange(question, record["output"])}
    if "messages" in record:
        return {"conversation": record["messages"]}
    roles, messages = {"human": "user", "gpt": "assistant", "observation": "tool"}, []
    for turn in record["conversations"]:
        if turn["from"] == "function_call":
            calls = [{"type": "function", "function": json.loads(turn["value"])}]
            messages.append({"role": "assistant", "tool_calls": calls})
        else:
            messages.append(says(roles[turn["from"]], turn["value"]))
    tools = [{"type": "function", "function": tool} for tool in json.loads(record["tools"])]
    return {"conversation": messages, "tools": tools or None}


@pytest.mark.parametrize(
    ("name", "template"),
    [("alpaca", "smollm2"), ("kto", "smollm2"), ("glaive_toolcall", "qwen2_5")],
)
def test_the_public_data_has_transformers_ids_and_masks(shared, name, template):
    tokenizer, path = (
        transformers_tokenizer(),
        shared(f"data/chat/{name}_en_demo.json"),
    )
    own = None if template == "smollm2" else source(template)
    rows = fm.read(path).encode_chat(SMOLLM, template=own)
    for row, record in zip(rows, json.loads(path.read_text()), strict=True):
        expected = tokenizer.apply_chat_template(**as_messages(record), chat_template=own)
        ids = row["input_ids"]
        assert ids.tolist() == expected["input_ids"]
        tagged = {
            "chat_template": source(f"{template}_training"),
            "return_assistant_tokens_mask": True,
        }
        mask = np.array(
            tokenizer.apply_chat_template(**as_messages(record), **tagged)["assistant_masks"]
        )
        # The twins also train the newline after the stop token.
        mask[1:][ids[:-1] == tokenizer.eos_token_id] = 0
        assert row["labels"].tolist() == np.where(mask, ids, -100).tolist()


def test_rows_are_full_and_no_conversation_is_split(shared):
    data = fm.read(shared("data/chat/alpaca_en_demo.json"))
    loader = data.chat(SMOLLM).batch(1).load()
    found = []
    for batch in loader:
        row = {name: batch[name][0] for name in ("input_ids", "labels", "position_ids")}
        starts = np.flatnonzero(row["position_ids"] == 0)[1:]
        parts = zip(
            np.split(row["input_ids"], starts), np.split(row["labels"], starts), strict=True
        )
        found += [(ids.tolist(), own.tolist()) for ids, own in parts if (own != -100).any()]
    whole = [
        (row["input_ids"].tolist(), row["labels"].tolist()) for row in data.encode_chat(SMOLLM)
    ]
    assert sorted(found) == sorted(whole)
    stats = loader.stats()
    assert stats["tokens"] >= 0.98 * (stats["tokens"] + stats["padding"])
    assert stats["trained_tokens"] == sum(np.sum(np.array(own) != -100) for _, own in whole)


def test_smollm2s_loss_on_packed_rows_is_that_on_each_conversation(shared):
    import torch
    from transformers import AutoModelForCausalLM

    def total(batches):
        return sum(net(**batch).loss * (batch["labels"] != -100).sum() for batch in batches).item()

    net = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    data = fm.read(shared("data/chat/alpaca_en_demo.json")).where("len(output)", "<", 100).take(5)
    [packed] = data.chat(SMOLLM, 200).batch(4).load(framework="torch")
    alone = data.chat(SMOLLM, 200, packing="none").batch(1, pad="longest").load(framework="torch")
    assert len(packed["input_ids"]) < 5
    with torch.no_grad():
        assert total([packed]) == pytest.approx(total(alone), rel=1e-4)


def test_show_draws_roles_and_the_mask_and_check_counts(model, tmp_path):
    def run(*args):
        return python(
            "from feedmill.__main__ import main; main()",
            *args,
            check=False,
            env=os.environ | {"COLUMNS": "200"},
        ).stdout

    talks = [
        [says("system", "S"), *exchange("Q", "A")],
        exchange("Q</s>", "A"),
        exchange("Q", "A" * 50),
    ]
    path = write_jsonl(tmp_path / "a.jsonl", [{"messages": talk} for talk in talks])
    folder = shutil.copytree(model, tmp_path / "model")
    write(folder / "config.json", '{"model_type": "llama"}')
    pipe = fm.read(path).chat(folder, 32, template=BRIEF, overlong="drop").batch(1)
    shown = " ".join(run("show", pipe).split())
    assert (
        "1: system, user▸ ⟨<s>s:S </s> <s>u:Q </s> <s>a:⟩ assistant▸ A </s> 2: user▸ ⟨<s>u:Q</s>"
        in shown
    )
    checked = " ".join(run("check", pipe).split())
    assert "trained 4 (13.79%) of 29 tokens too long 1 (33.33%) of 3 conversations" in checked
    assert "spelt out 1 control token in the messages, kept as text" in checked


TAGGED = {"name": "f", "parameters": {"properties": {"a": {"type": "string", "|im_end|": "x"}}}}


@pytest.mark.parametrize(
    ("record", "template", "cause"),
    [
        ({"prompt": "P", "input": "I", "output": "O"}, None, "`input` goes with `instruction`"),
        ({"messages": exchange(*"QAQ"), "completion": "A"}, None, "`completion` would be left out"),
        ({"messages": exchange(*"QA"), "chat_template_kwargs": {"today": ""}}, None, "cannot set"),
        ([*exchange("Q"), says("assistant", None, function_calls="f()")], "qwen3", "not rendered"),
        ({"messages": exchange(*"QA"), "tools": [TAGGED]}, "qwen3_coder", "as a tag, the key"),
    ],
)
def test_what_would_be_lost_or_become_a_token_is_an_error(encode, record, template, cause):
    with pytest.raises(fm.Error, match=cause):
        encode(record, source(template) if template else BRIEF)


def test_all_parts_are_rendered_where_a_template_reads_only_the_first(encode):
    system = says("system", [{"type": "text", "text": text} for text in ("First", "Second")])
    assert "First\nSecond" in encode([system, *exchange("Q", "A")], source("gemma3"))
