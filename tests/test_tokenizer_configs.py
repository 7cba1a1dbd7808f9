"""The files beside a tokenizer's own, and `special=True`, against Transformers' `AutoTokenizer`."""

import json
import shutil

import pytest
import transformers

import feedmill as fm
from helpers import ALBERT, BERT, GPT2, ROBERTA, T5, hub_file, texts
from test_tokenizers import TRAINED

XLM = "FacebookAI/xlm-roberta-base"
PLAIN = ["Mills grind SLOWLY, ``Émile'' said.", "磨坊 a<new>b <NEW> c", "one  two\n3 45"]
ADDED = {"content": "<new>", "normalized": False, "special": False}
END = {"content": "<|end|>", "normalized": False, "special": True}
END_OF_TEXT = {"content": "<|endoftext|>", "normalized": False, "special": True}


def model_folder(folder, source, config, /, **others):
    """A tokenizer's file, from the hub or a small trained one, with these configs beside it."""
    folder.mkdir(exist_ok=True)
    if source in TRAINED:
        TRAINED[source](folder)
    else:
        shutil.copy(hub_file(*source.rsplit("/", 1)), folder)
    for name, content in {"tokenizer_config": config, **others}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def encoded(model, items, **options):
    return [row["input_ids"].tolist() for row in texts(*items).encode(model, **options)]


def assert_special_ids_equal(model):
    oracle = transformers.AutoTokenizer.from_pretrained(model)
    names = oracle.all_special_tokens[:8]
    items = [*(f"{name}Mills {name} grind{name}" for name in names), "".join(names), *PLAIN]
    assert encoded(model, items, special=True) == oracle(items, add_special_tokens=False).input_ids


def digest(model):
    return texts("a").encode(model).load().state_dict()["pipeline"]["tokenizers"]


CONFIGS = {
    "tokens that the config adds": (
        f"{GPT2}/tokenizer.json",
        {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "eos_token": "<|end|>",
            "added_tokens_decoder": {"50257": ADDED | {"lstrip": True}, "50258": END},
            "additional_special_tokens": ["<|tool|>"],
        },
        {},
    ),
    "a class with the config's list": (
        f"{GPT2}/tokenizer.json",
        {
            "tokenizer_class": "GPT2TokenizerFast",
            "add_prefix_space": True,
            "add_bos_token": True,
            "eos_token": "<|end|>",
            "added_tokens_decoder": {"50256": END_OF_TEXT, "50257": END},
        },
        {},
    ),
    "the older files": (
        f"{GPT2}/tokenizer.json",
        {},
        {
            "config": {"model_type": "gpt2"},
            "added_tokens": {"<new>": 50258, "<|end|>": 50257},
            "special_tokens_map": {"eos_token": {"content": "<|end|>"}},
        },
    ),
    "a class that the model's type overrules": (
        f"{GPT2}/tokenizer.json",
        {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}
        | {"eos_token": "<|endoftext|>"},
        {"config": {"model_type": "granite"}},
    ),
    "the fallback": (
        "qwen.json",
        {"tokenizer_class": "Qwen2Tokenizer", "add_prefix_space": True}
        | {"extra_special_tokens": {"image_token": "<|image|>"}},
        {},
    ),
    "roberta": (
        f"{ROBERTA}/tokenizer.json",
        {"tokenizer_class": "RobertaTokenizer", "add_prefix_space": True},
        {},
    ),
    "cased bert": (
        f"{BERT}/tokenizer.json",
        {"do_lower_case": False, "tokenize_chinese_chars": False},
        {"config": {"model_type": "bert"}},
    ),
    "vocab.txt": (
        f"{BERT}/vocab.txt",
        {"tokenizer_class": "BertTokenizer", "strip_accents": False},
        {"added_tokens": {"<new>": 30522}},
    ),
    "albert with accents": (
        f"{ALBERT}/tokenizer.json",
        {"tokenizer_class": "AlbertTokenizer", "keep_accents": True},
        {},
    ),
    "albert's .model": (f"{ALBERT}/spiece.model", {"tokenizer_class": "AlbertTokenizer"}, {}),
    "t5's .model": (
        f"{T5}/spiece.model",
        {"tokenizer_class": "T5Tokenizer", "extra_ids": 100},
        {},
    ),
    "llama": ("llama-2.json", {"tokenizer_class": "LlamaTokenizer"}, {}),
    "llama without a space": (
        "llama-2.json",
        {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False},
        {},
    ),
    "legacy llama": ("mistral.json", {"tokenizer_class": "LlamaTokenizer", "legacy": True}, {}),
    "llama's .model": (
        "llama-2.model",
        {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "add_eos_token": True},
        {},
    ),
}


@pytest.mark.filterwarnings("ignore:.*no fast path")
@pytest.mark.parametrize("case", CONFIGS)
def test_the_configs_give_the_ids_of_transformers(tmp_path, case):
    source, config, others = CONFIGS[case]
    folder = model_folder(tmp_path, source, config, **others)
    ours, oracle = fm.Tokenizer(folder), transformers.AutoTokenizer.from_pretrained(folder)
    assert ours.encode_batch(PLAIN, add_special_tokens=True) == oracle(PLAIN).input_ids
    assert ours.vocab_size == len(oracle)
    assert oracle.eos_token_id in (ours.eos_id, None)
    assert_special_ids_equal(folder)


@pytest.mark.parametrize("model", [BERT, GPT2, ROBERTA, T5, ALBERT])
def test_text_spells_control_tokens_only_when_asked(model):
    assert_special_ids_equal(model)
    tokenizer = fm.Tokenizer(model)
    text = tokenizer.id_to_token(tokenizer.eos_id)
    assert tokenizer.eos_id not in encoded(model, [text])[0]


def test_special_holds_for_sentences_and_word_starts():
    pipe = texts("One[MASK]. Two [SEP].").split_sentences()
    (row,) = pipe.encode(BERT, word_starts=True, special=True)
    assert row["input_ids"].tolist() == [2028, 103, 1012, 2048, 102, 1012]
    assert row["word_starts"].all() and row["sentence_ends"].tolist() == [3, 6]
    (packed,) = pipe.encode(BERT, special=True).pack(8)
    assert packed["input_ids"].tolist() == row["input_ids"].tolist()


@pytest.mark.parametrize("source", [f"{GPT2}/tokenizer.json", f"{BERT}/vocab.txt", "llama-2.model"])
@pytest.mark.parametrize("role", ["eos_token", "pad_token"])
def test_a_named_token_without_an_id_is_an_error(tmp_path, source, role):
    with pytest.raises(fm.RecipeError, match=f'names "<nowhere>" as `{role}`'):
        fm.Tokenizer(model_folder(tmp_path, source, {role: "<nowhere>"}))


def test_a_model_file_whose_ids_the_model_shifts_is_refused(tmp_path):
    config = {"tokenizer_class": "XLMRobertaTokenizer"}
    folder = model_folder(tmp_path, f"{XLM}/sentencepiece.bpe.model", config)
    with pytest.raises(fm.RecipeError, match=r"other ids .* tokenizer\.json"):
        fm.Tokenizer(folder / "sentencepiece.bpe.model")


def test_the_digest_changes_with_the_ids_and_only_then(tmp_path):
    def folder(name, **config):
        config["tokenizer_class"] = "GPT2Tokenizer"
        return model_folder(tmp_path / name, f"{GPT2}/tokenizer.json", config)

    listed = {"50256": END_OF_TEXT}
    same = folder("same", add_prefix_space=False, added_tokens_decoder=listed)
    spaced = folder("spaced", add_prefix_space=True)
    added = folder("added", added_tokens_decoder=listed | {"50257": ADDED})
    ended = folder("ended", added_tokens_decoder=listed | {"50257": END}, eos_token="<|end|>")
    assert digest(GPT2) == digest(same) == digest(ended) == digest(spaced / "tokenizer.json")
    assert digest(GPT2) != digest(spaced) != digest(added) != digest(GPT2)
    assert encoded(spaced / "tokenizer.json", PLAIN) == encoded(GPT2, PLAIN)


def test_ids_stored_as_text_do_not_pass_for_control_tokens(tmp_path):
    for special in False, True:
        pipe = texts("a<|endoftext|>").encode(GPT2, special=special).keep("input_ids")
        pipe.write(tmp_path / str(special))
        (row,) = fm.read(tmp_path / str(special)).encode(GPT2)
        assert (50256 in row["input_ids"]) == special
    assert len(list(fm.read(tmp_path / "True").encode(GPT2, special=True))) == 1
    with pytest.raises(fm.RecipeError, match="stored without `special=True`"):
        list(fm.read(tmp_path / "False").encode(GPT2, special=True))


def test_check_counts_the_control_tokens_that_stay_text():
    pipe = texts("Plain.", "<|endoftext|>Hello<|endoftext|>", "Bye.<|endoftext|>")
    report = pipe.causal_lm(GPT2, 16).check()
    assert report["ok"] and report["sources"][0]["spelt_out"] == {"tokens": 3, "records": 2}
    assert "3 control tokens in 2 records, such as `<|endoftext|>`" in str(report)
    (warning,) = report["warnings"]
    assert "`chat`" in warning and "`special=True`" in warning
    assert not pipe.encode(GPT2, special=True).check()["warnings"]
