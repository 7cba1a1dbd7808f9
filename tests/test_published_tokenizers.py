"""The published files of today's models give the ids of their makers' own code."""

import importlib
import json
import shutil
import sys

import pytest
import sentencepiece
import tiktoken
import tokenizers
import transformers
import vocabularies
from tiktoken_ext import openai_public
from vocabularies import PATTERNS, published

import feedmill as fm
from helpers import hub_file
from test_tokenizers import FULL, HuggingFace, code_point_strings, documents, random_strings

ROBERTA, GPT2 = "FacebookAI/roberta-base", "openai-community/gpt2"
RUNS = [" ", "\n", "a", "A", "1", "!", "中", "\u0301", "\u3000", " \n"]


def module(requirement, name):
    if (folder := str(vocabularies.package(requirement))) not in sys.path:
        sys.path.append(folder)
    return importlib.import_module(name)


def llama(name):
    code = module(vocabularies.LLAMA, f"llama_models.{name}.tokenizer").Tokenizer(published(name))
    return code.model.encode_ordinary, code.special_tokens


def tekken(name):
    code = module(vocabularies.MISTRAL, "mistral_common.tokens.tokenizers.tekken")
    code = code.Tekkenizer.from_file(published(name))
    special = {code.id_to_piece(n): n for n in range(code.num_special_tokens)}
    return lambda text: code.encode(text, bos=False, eos=False), special


def openai(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: ranks(name))
        spec = getattr(openai_public, f"{name}_base")()
    return tiktoken.Encoding(**spec).encode_ordinary, spec["special_tokens"]


def ranks(name):
    return {token: rank for rank, token in enumerate(vocabularies.tokens(name))}


def by_pattern(name):
    options = {"pat_str": PATTERNS[name], "mergeable_ranks": ranks(name), "special_tokens": {}}
    return tiktoken.Encoding(name, **options).encode_ordinary, None


def hugging_face(path):
    oracle = HuggingFace(path)
    return lambda text: oracle.encode([text])[0], None


ORACLES = {
    "llama3": llama,
    "llama4": llama,
    "tekken": tekken,
    "cl100k": openai,
    "o200k": openai,
    "kimi": by_pattern,
    "qwen3.5": by_pattern,
    "deepseek": lambda name: hugging_face(published(name)),
    "clip": lambda name: hugging_face(vocabularies.tokenizer_json(name)),
}


@pytest.fixture(scope="module")
def texts(shared_text):
    shards = sorted(shared_text.glob("*.jsonl.zst"))
    if FULL:
        corpus = [text for shard in shards for text in documents(shard)]
        return corpus + random_strings(60_000, seed=1) + code_point_strings()
    corpus = documents(shards[0])[::60] + [text[:400] for text in documents(shards[-1])[::2]]
    runs = [f"x{unit * 3_000}x" for unit in RUNS]
    return corpus + random_strings(2_000, seed=1) + code_point_strings()[::3] + runs


def assert_same_ids(ours, encode, texts):
    assert ours.slow_reason is None
    for text, found in zip(texts, ours.encode_batch(texts), strict=True):
        assert found == encode(text), ascii(text[:400])


@pytest.mark.parametrize("name", ORACLES)
def test_a_published_file_gives_its_maker_s_ids(name, texts, tmp_path):
    encode, special = ORACLES[name](name)
    path = vocabularies.tokenizer_json(name) if name == "clip" else published(name)
    if name == "qwen3.5":
        # Its maker publishes no ranks, so Feedmill does not know them.
        path = shutil.copy(path, tmp_path)
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"pat_str": PATTERNS[name]}))
    ours = fm.Tokenizer(path)
    assert_same_ids(ours, encode, texts)
    if special:
        assert {ours.id_to_token(n): n for n in ours.special_ids} == special
        assert ours.vocab_size > max(special.values())
        assert ours.decode(ours.encode(texts[0])) == texts[0]


def test_a_folder_of_ranks_feeds_causal_lm_with_the_tokens_that_its_config_names(tmp_path):
    shutil.copy(published("kimi"), tmp_path / "tiktoken.model")
    added = {"163586": {"content": "<|im_end|>", "special": True}}
    config = {"tokenizer_class": "TikTokenTokenizer", "added_tokens_decoder": added}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    records = fm.from_records([{"text": "Hello<|im_end|>"}])
    (row,) = records.causal_lm(str(tmp_path), 4, special=True, bos=True, packing="none")
    assert row["input_ids"].tolist() == [163584, 19180, 163586, 163585]


def test_ranks_that_were_cut_short_are_refused(tmp_path):
    lines = published("llama3").read_bytes().splitlines(keepends=True)
    (tmp_path / "tokenizer.model").write_bytes(b"".join(lines[:1000]))
    with pytest.raises(fm.RecipeError, match=r"these 1000 tokens are not the whole.*`pat_str`"):
        fm.Tokenizer(tmp_path)


def test_qwen_s_ranks_are_split_as_its_class_does_it():
    ours = fm.Tokenizer(published("qwen"))
    assert ours.encode("e\u0301 2024") == [*ours.encode("é"), 220, 17, 15, 17, 19]
    assert (ours.eos_id, ours.token_to_id("<|im_end|>")) == (151643, 151645)


def small_tokenizer(folder, pattern):
    """One whose tokens are runs, so that a word that ends in another place gives other ids."""
    oracle = tokenizers.Tokenizer(tokenizers.models.BPE())
    to_bytes = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    oracle.pre_tokenizer = to_bytes
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=900, initial_alphabet=to_bytes.alphabet())
    corpus = [f"x{unit * 300}x the mill" for unit in RUNS] + random_strings(300, seed=2)
    oracle.train_from_iterator(corpus, trainer)
    split = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    oracle.pre_tokenizer = tokenizers.pre_tokenizers.Sequence([split, to_bytes])
    oracle.save(str(folder / "tokenizer.json"))
    return fm.Tokenizer(folder), hugging_face(folder / "tokenizer.json")[0]


@pytest.mark.parametrize("name", PATTERNS if FULL else ["o200k", "nanochat"])
def test_a_run_of_over_a_million_characters_is_split_exactly(name, tmp_path):
    runs = [f"x{unit * 1_050_001}x the mill" for unit in (RUNS if FULL else [" "])]
    assert_same_ids(*small_tokenizer(tmp_path, PATTERNS[name]), runs)


@pytest.mark.parametrize(
    "pattern",
    [
        r"\p{N}{1,3}+|[a-z]{2}?s| ?\w+|\W",
        r"\s++$|^\s|[^\w\s]+|[\W\d]",
        r"\d{1,3}(?=(?:\d{3})*\b)|\B[aeiou]|\<",
    ],
)
def test_an_unknown_pattern_means_what_it_does_in_the_hugging_face_wheel(pattern, tmp_path):
    ours, _ = small_tokenizer(tmp_path, pattern)
    oracle = HuggingFace(tmp_path / "tokenizer.json")
    assert ours.slow_reason is None
    for text in random_strings(1_000, seed=3):
        words = oracle.encoder.encode(text).word_ids
        assert (ours.encode(text), ours.word_ids(text)) == (oracle.encode([text])[0], words)


@pytest.mark.parametrize(
    ("source", "config"),
    [
        (ROBERTA, {"tokenizer_class": "LayoutLMv3Tokenizer"}),
        (ROBERTA, {"tokenizer_class": "RobertaTokenizer"}),
        (GPT2, {"tokenizer_class": "GPT2Tokenizer", "add_bos_token": True}),
        (GPT2, {"tokenizer_class": "Qwen2Tokenizer"}),
        ("clip", {"tokenizer_class": "CLIPTokenizer"}),
    ],
)
def test_a_vocab_json_with_its_merges_gives_the_ids_of_transformers(source, config, tmp_path):
    for file in ["vocab.json", "merges.txt"]:
        clip = source == "clip" and vocabularies.tokenizer_json(source).with_name(file)
        shutil.copy(clip or hub_file(source, file), tmp_path)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    ours, oracle = fm.Tokenizer(tmp_path), transformers.AutoTokenizer.from_pretrained(tmp_path)
    backend = oracle.backend_tokenizer
    backend.encode_special_tokens = True
    for text in random_strings(500, seed=4):
        assert ours.encode(text, add_special_tokens=True) == backend.encode(text).ids, ascii(text)
    assert ours.special_ids == sorted(oracle.all_special_ids)
    assert (ours.eos_id, ours.pad_id) == (oracle.eos_token_id, oracle.pad_token_id)
    assert fm.Tokenizer(tmp_path / "vocab.json").encode("a b") == ours.encode("a b")


@pytest.mark.parametrize("name", ["spm.model", "sentencepiece.model", "tokenizer.model.v3"])
def test_a_sentencepiece_model_is_found_under_its_other_names(name, tmp_path):
    path = shutil.copy(published("mistral-v3"), tmp_path / name)
    oracle = sentencepiece.SentencePieceProcessor(str(path))
    assert_same_ids(fm.Tokenizer(tmp_path), oracle.encode, random_strings(200, seed=5))


def test_a_model_that_shifts_its_sentencepiece_ids_is_refused_by_that_name(tmp_path):
    shutil.copy(published("mistral-v3"), tmp_path / "sentencepiece.bpe.model")
    with pytest.raises(fm.RecipeError, match="whose ids such models shift"):
        fm.Tokenizer(tmp_path)
