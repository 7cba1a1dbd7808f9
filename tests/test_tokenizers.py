"""Our ids, word ids and decoded texts are those of `tokenizers` and `sentencepiece`.

By default each model is checked on part of an English shard and part of the multilingual file.
FEEDMILL_FULL=1 checks the whole corpus, every code point and ten times as many random strings.
"""

import functools
import io
import json
import os
import random
import unicodedata
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
import zstandard
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, decoders, models, normalizers, pre_tokenizers, trainers

import feedmill as fm

FULL = os.environ.get("FEEDMILL_FULL") == "1"

HUB_KINDS = {
    "google-bert/bert-base-uncased": "WordPiece",
    "google-bert/bert-base-cased": "WordPiece",
    "openai-community/gpt2": "byte-level BPE",
    "FacebookAI/roberta-base": "byte-level BPE",
    "FacebookAI/xlm-roberta-base": "unigram",
    "google-t5/t5-small": "unigram",
    "albert/albert-base-v2": "unigram",
    "answerdotai/ModernBERT-base": "byte-level BPE",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "byte-level BPE",
}
HUB_MODEL_FILES = [
    "google-t5/t5-small/spiece.model",
    "albert/albert-base-v2/spiece.model",
    "FacebookAI/xlm-roberta-base/sentencepiece.bpe.model",
]
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# Fragments at which one stage or another takes a different branch.
FRAGMENTS = [
    *" \t\n\r\x0b\x0c\x00\x01\x1c\x7f\x85\xa0\xad\u1680\u180e\u2003\u2028\u3000\ufeff\ufffd",
    *"\u200b\u200c\u200d\ufe0f\u0301\u0308\u0323\u0338\u0345\u0600\u093c\u094d\u0e33\u3099\uff9e",
    *"\u1100\u1161\u11a8\u017f\u212a\u2160\u0663\uff11\uff0c\uff21\ufb01\u2019\u2026\u037e\u1fef",
    *"aAeEsStxX019'\"`.,!?-_#<>=()▁İΣςßÅéñ½²中文あ한क—«£😀👩🏽🇩🇪",
    *["  ", "   ", " " * 30, "\r\n", "\n\n", " \n", "''", "``", "##", "▁▁", "1234567", "3.14"],
    *["'s", "'S", "'t", "'re", "'VE", "'ll", "'d", "'m", "n't", " do not", "xxx", "iii", "----"],
    *[" the", " The", " tokenizer", "ing", " word,", " end.", "привет", " мир", "a" * 101],
    *["[CLS]", "[MASK]", "[UNK]", "<s>", "</s>", "<mask>", "<unk>", "<pad>", "<extra_id_0>"],
    *["<|endoftext|>", "<0x41>", "[unused1]", "|||IP_ADDRESS|||", "<loc1>", "<loc12>", "x  y"],
]


def random_strings(count, seed):
    rng = random.Random(seed)

    def fragment():
        if rng.random() < 0.85:
            return rng.choice(FRAGMENTS) if rng.random() < 0.85 else " "
        point = rng.randrange(rng.choice([0x80, 0x800, 0x3400, 0x20000, 0x110000]))
        return "" if 0xD800 <= point < 0xE000 else chr(point)

    lengths = (rng.choice([0, 1, 2, 3, 5, 8, 13, 60]) for _ in range(count))
    return ["".join(fragment() for _ in range(length)) for length in lengths]


def code_point_strings():
    """Code points inside a word, alone and after a digit: all of them, or a sample of each kind."""
    common = {"Cn": 997, "Co": 997, "Lo": 29, "So": 7}
    chars = (chr(point) for point in range(0x110000) if not 0xD800 <= point < 0xE000)
    chars = [c for c in chars if FULL or ord(c) % common.get(unicodedata.category(c), 1) == 0]
    groups = (chars[at : at + 8] for at in range(0, len(chars), 8))
    return [" ".join(f"a{c}b {c} 1{c}" for c in group) for group in groups]


@functools.cache
def documents(path):
    with zstandard.open(path, "rb") as file:
        return [json.loads(line)["text"] for line in io.BufferedReader(file)]


class HuggingFace:
    """The oracle for a tokenizer.json, set so that text never becomes a special token."""

    def __init__(self, path):
        self.plain = tokenizers.Tokenizer.from_file(str(path))
        self.vocab_size = self.plain.get_vocab_size()
        spec = json.loads(Path(path).read_text())
        if "unk_id" in spec["model"]:
            # A unigram model matches special tokens as pieces, unless they are spelled otherwise.
            for token in filter(lambda token: token["special"], spec["added_tokens"]):
                token["content"] += "\ufdd0\U0010ffff"
                spec["model"]["vocab"][token["id"]][0] = token["content"]
        self.encoder = tokenizers.Tokenizer.from_str(json.dumps(spec))
        self.encoder.encode_special_tokens = True
        step = spec["pre_tokenizer"]
        self.splits_words = bool(step) and step["type"] != "Split" and step.get("split", True)

    def encode(self, texts):
        return [e.ids for e in self.encoder.encode_batch_fast(texts, add_special_tokens=False)]

    def word_starts(self, text):
        encoding = self.encoder.encode(text, add_special_tokens=False)
        return starts(encoding.word_ids) if self.splits_words else None

    def decode(self, ids):
        return self.plain.decode(ids, skip_special_tokens=False)


class SentencePiece:
    """The oracle for a .model file."""

    def __init__(self, path):
        self.model = sentencepiece.SentencePieceProcessor(model_file=str(path))
        self.vocab_size = self.model.get_piece_size()
        self.encode, self.decode = self.model.encode, self.model.decode

    def word_starts(self, text):
        pieces = enumerate(self.model.encode(text, out_type=str))
        return [at == 0 or piece.startswith("▁") for at, piece in pieces]


def starts(word_ids):
    return [at == 0 or word != word_ids[at - 1] for at, word in enumerate(word_ids)]


def training_text():
    """Enough odd text that a small model learns pieces across spaces, digits and scripts."""
    prose = Path(__file__).parent.parent.joinpath("LICENSE").read_text().splitlines()
    rng = random.Random(0)
    usable = [part for part in FRAGMENTS if "\x00" not in part and not part.startswith(("<", "["))]
    return prose * 3 + ["".join(rng.choices(usable, k=20)) for _ in range(1000)]


def train_model_file(folder, **options):
    writer = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(training_text()),
        model_writer=writer,
        vocab_size=1200,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    (folder / "tokenizer.model").write_bytes(writer.getvalue())
    return folder / "tokenizer.model"


def train_byte_level(folder, pattern, normalizer, ignore_merges):
    tokenizer = tokenizers.Tokenizer(models.BPE(ignore_merges=ignore_merges))
    tokenizer.normalizer = normalizer
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=3000, initial_alphabet=to_bytes.alphabet())
    tokenizer.train_from_iterator(training_text(), trainer)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    spec = json.loads(tokenizer.to_str())
    # Tokens that no merge makes are reached only through `ignore_merges`.
    del spec["model"]["merges"][-300:]
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    return folder / "tokenizer.json"


def train_converted_bpe(folder, normalizer, pre_tokenizer, added, indents=False):
    """A SentencePiece BPE with byte fallback, in the form that transformers converts one to."""
    draft = tokenizers.Tokenizer(models.BPE())
    draft.normalizer = normalizers.Replace(" ", "▁")
    words = "▁?[^▁\n]+(?<=>)▁|▁?[^▁\n]+|▁|\n" if indents else "▁*[^▁]+(?<=[>.])▁|▁*[^▁]*"
    draft.pre_tokenizer = pre_tokenizers.Split(Regex(words), "isolated")
    reserved = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=2000, special_tokens=reserved, limit_alphabet=120)
    draft.train_from_iterator(training_text(), trainer)
    model = json.loads(draft.to_str())["model"]
    merges = [tuple(pair) for pair in model["merges"]]
    for run in INDENTS if indents else []:
        model["vocab"][run] = len(model["vocab"])
        merges[:0] = [(run[:at], run[at:]) for at in range(1, len(run))]
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    tokenizer = tokenizers.Tokenizer(models.BPE(model["vocab"], merges, **options))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    tokenizer.add_special_tokens(reserved[:3])
    tokenizer.add_tokens(added)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"


INDENTS = ["▁" * length for length in range(2, 32)]
USER_PIECES = ["<loc1>", "<loc12>", "ﬁ", "▁▁", "\n", "x  y", "\u0301"]
LLAMA_OPTIONS = {
    "byte_fallback": True,
    "normalization_rule_name": "identity",
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
    "split_digits": True,
    "character_coverage": 0.98,
}
RAW_TOKENS = [AddedToken(text, normalized=False) for text in ["\n", "\n\n", "▁▁", "<loc1>"]]
TRAINED = {
    "llama-3.json": lambda at: train_byte_level(at, LLAMA3_PATTERN, None, True),
    "qwen.json": lambda at: train_byte_level(
        at, LLAMA3_PATTERN.replace("{1,3}", ""), normalizers.NFC(), False
    ),
    "llama-2.json": lambda at: train_converted_bpe(
        at,
        normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
        None,
        ["<loc1>"],
    ),
    "mistral.json": lambda at: train_converted_bpe(
        at, None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False), RAW_TOKENS
    ),
    "gemma.json": lambda at: train_converted_bpe(
        at,
        normalizers.Replace(" ", "▁"),
        pre_tokenizers.Split(" ", "merged_with_previous"),
        RAW_TOKENS,
    ),
    "gemma-3.json": lambda at: train_converted_bpe(
        at,
        normalizers.Replace(" ", "▁"),
        None,
        [*RAW_TOKENS, AddedToken("\t\t", normalized=False)],
        indents=True,
    ),
    "gemma-3.model": lambda at: train_model_file(
        at,
        model_type="bpe",
        add_dummy_prefix=False,
        user_defined_symbols=[*INDENTS, "\n", "\n\n", "<loc1>", "<loc12>"],
        **LLAMA_OPTIONS,
    ),
    "llama-2.model": lambda at: train_model_file(at, model_type="bpe", **LLAMA_OPTIONS),
    "gemma.model": lambda at: train_model_file(
        at,
        model_type="bpe",
        add_dummy_prefix=False,
        user_defined_symbols=USER_PIECES,
        **LLAMA_OPTIONS,
    ),
    "bpe-across-words.model": lambda at: train_model_file(
        at, model_type="bpe", split_by_whitespace=False, character_coverage=0.98
    ),
    "unigram-bytes.model": lambda at: train_model_file(at, **LLAMA_OPTIONS),
    "unigram-user-pieces.model": lambda at: train_model_file(
        at, user_defined_symbols=USER_PIECES, split_by_whitespace=False
    ),
    "unigram-case-folding.model": lambda at: train_model_file(
        at, normalization_rule_name="nmt_nfkc_cf"
    ),
}


@pytest.fixture(scope="module", params=[*HUB_KINDS, *HUB_MODEL_FILES, *TRAINED])
def pair(request, tmp_path_factory):
    """Our tokenizer and its oracle."""
    name = request.param
    if name in HUB_KINDS:
        ours = fm.Tokenizer(name)
        assert (ours.kind, ours.slow_reason) == (HUB_KINDS[name], None)
        return ours, HuggingFace(hf_hub_download(name, "tokenizer.json"))
    folder = tmp_path_factory.mktemp("tokenizer")
    if name in TRAINED:
        path = TRAINED[name](folder)
    else:
        path = folder / "tokenizer.model"
        path.write_bytes(Path(hf_hub_download(*name.rsplit("/", 1))).read_bytes())
    ours = fm.Tokenizer(str(path))
    assert ours.slow_reason is None
    return ours, SentencePiece(path) if name.endswith(".model") else HuggingFace(path)


def assert_same_ids(pair, texts):
    ours, oracle = pair
    for at in range(0, len(texts), 256):
        batch = texts[at : at + 256]
        results = zip(batch, ours.encode_batch(batch), oracle.encode(batch), strict=True)
        for text, found, expected in results:
            assert found == expected, ascii(text[:400])


def test_no_document_of_the_corpus_differs(pair, shared_text):
    shards = sorted(shared_text.glob("*.jsonl.zst"))
    assert len(shards) > 1
    for shard in shards if FULL else [shards[0], shards[-1]]:
        assert_same_ids(pair, documents(shard)[:: 1 if FULL else 6])


def test_no_random_string_differs(pair):
    assert_same_ids(pair, random_strings(60_000 if FULL else 6_000, seed=1))


def test_no_code_point_differs(pair):
    assert_same_ids(pair, code_point_strings())


def test_long_texts_and_long_words_do_not_differ(pair):
    # SentencePiece's running score loses precision along a text, and is reset now and then.
    rng = random.Random(2)
    ties = [" xxx", " xxxvii", " iii", " ----", " 000", " aaaaa", " ....", " the", " zzz,", " 中"]
    assert_same_ids(pair, ["".join(rng.choices(ties, k=30_000)), "".join(training_text())])
    assert_same_ids(pair, ["".join(rng.choices("etaoinsr", k=length)) for length in [500, 40_000]])
    assert_same_ids(pair, [unit * 5_000 for unit in ["a", "ab", " ", "1", "中", "e\u0301", "🇩"]])


def test_no_indent_differs_wherever_it_falls(pair):
    lines = ["\n" + " " * width + "the(x)" for width in range(70)]
    assert_same_ids(pair, ["x" * shift + "".join(lines) for shift in range(0, 62, 3)])


def test_an_added_line_feed_is_a_word_and_starts_one(tmp_path):
    path, text = TRAINED["gemma-3.json"](tmp_path), "one\ntwo(x)\n\n\n\t\tthree<loc1>\nfour"
    expected = HuggingFace(path).plain.encode(text).word_ids
    assert fm.Tokenizer(str(path)).word_ids(text) == expected


def test_words_start_where_the_oracle_starts_them(pair):
    ours, oracle = pair
    for text in random_strings(1_500, seed=3):
        if (expected := oracle.word_starts(text)) is not None:
            assert starts(ours.word_ids(text)) == expected, ascii(text)


def test_any_ids_decode_as_the_oracle_decodes_them(pair):
    ours, oracle = pair
    assert ours.vocab_size == oracle.vocab_size
    rng = random.Random(4)
    bounds = [8, 300, ours.vocab_size]
    noise = [[rng.randrange(rng.choice(bounds)) for _ in range(6)] for _ in range(1_000)]
    for ids in noise + oracle.encode(random_strings(1_000, seed=5)):
        assert ours.decode(ids) == oracle.decode(ids), ids


@pytest.mark.parametrize("name", HUB_KINDS)
def test_special_tokens_are_added_and_skipped_as_hugging_face_does_it(name):
    ours = fm.Tokenizer(name)
    oracle = tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    added = oracle.get_added_tokens_decoder()
    assert list(ours.special_ids) == sorted(id for id, token in added.items() if token.special)
    ids = ours.encode("Mills grind slowly.", add_special_tokens=True)
    assert ids == oracle.encode("Mills grind slowly.").ids
    assert ours.decode(ids, skip_special_tokens=True) == oracle.decode(ids)
    lookalikes = " ".join(added[id].content for id in ours.special_ids)
    special = {added[id].content for id in set(ours.encode(lookalikes)) & set(ours.special_ids)}
    assert special <= {"<unk>"}


@pytest.mark.parametrize("wrap", [False, True])
def test_flat_ids_are_each_text_s_ids_end_to_end(wrap):
    ours = fm.Tokenizer("google-bert/bert-base-uncased")
    texts = ["Mills grind slowly.", "", "Größe \ud800 磨坊", " "]
    ids, offsets = ours.encode_flat(iter(texts), add_special_tokens=wrap)
    assert (ids.dtype, offsets.dtype, offsets[-1]) == ("int32", "int64", len(ids))
    found = [ids[offsets[i] : offsets[i + 1]].tolist() for i in range(len(texts))]
    assert found == [ours.encode(text, add_special_tokens=wrap) for text in texts]
    assert [array.tolist() for array in ours.encode_flat([])] == [[], [0]]
    with pytest.raises(TypeError, match="`encode_flat` takes a list"):
        ours.encode_flat("one text")


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "google-bert/bert-base-cased"])
def test_a_vocab_txt_gives_the_ids_of_its_tokenizer_json(name, tmp_path):
    for file in ["vocab.txt", "tokenizer_config.json"]:
        (tmp_path / file).write_bytes(Path(hf_hub_download(name, file)).read_bytes())
    oracle = HuggingFace(hf_hub_download(name, "tokenizer.json"))
    assert_same_ids((fm.Tokenizer(str(tmp_path)), oracle), random_strings(3_000, seed=6))
