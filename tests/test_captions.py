"""big_vision's and Scenic's text ops and their compat modules, beyond what the vectors hold."""

import json
import pickle
import re
from collections import Counter

import numpy as np
import pytest
import sentencepiece
from sentencepiece import sentencepiece_model_pb2

import feedmill as fm
from feedmill._functions import REGISTERED
from feedmill.compat import big_vision, scenic
from helpers import BERT, ROOT, T5, column, digest, hub_file, write

pytestmark = pytest.mark.usefixtures("assets")

EXAMPLES = ROOT / "examples"


def run(text, dialect="big_vision", **record):
    return fm.preprocess(text, dialect)(record)


def first(name):
    return json.loads((EXAMPLES / "captions" / name).read_text().splitlines()[0])


@pytest.fixture(autouse=True)
def own_registries(monkeypatch):
    monkeypatch.setattr(big_vision.Registry, "_entries", {})
    monkeypatch.setattr(scenic.Registry, "_entries", {})


def test_the_ids_of_both_libraries_are_pinned_where_they_differ():
    """`with_tensorflow/test_text_ops.py` holds the same digests to TensorFlow Text."""
    from text_cases import DIGESTS, HARD, digest_of

    rows = big_vision.create_tokenizer("t5", add_eos=False).tokenize(HARD)
    assert digest_of(rows) == DIGESTS["sentencepiece"]
    current = sentencepiece.SentencePieceProcessor(str(hub_file(T5, "spiece.model"))).encode(HARD)
    assert big_vision.SentencepieceTokenizer("t5").to_int(HARD) == current
    assert sum(old.tolist() != new for old, new in zip(rows, current, strict=True)) > 10
    bert = fm.preprocess(f'bert_tokenize("{BERT}", 256, key="t")')
    assert digest_of(bert({"t": text})["t"] for text in HARD) == DIGESTS["bert"]


def test_a_sentinel_that_the_model_defines_is_matched_in_text(tmp_path):
    model = sentencepiece_model_pb2.ModelProto.FromString(hub_file(T5, "spiece.model").read_bytes())
    model.pieces.add(piece="▁<extra_id_99>", score=0, type=4)
    path = write(tmp_path / "t5.model", model.SerializeToString())
    tokens = run(f't5_tokenize(4, model="{path}")', texts="dog <extra_id_99> dog")["tokens"]
    assert tokens.tolist() == [32001, 1782, 32000, 1782, 1]


@pytest.mark.parametrize(
    "step", ['tokenize(4, "yes", key="t")', f'bert_tokenize("{BERT}", 4, key="t")']
)
def test_each_text_of_a_list_is_drawn_equally_often(step):
    function = fm.preprocess(step)
    counts = Counter(function({"t": ["dog", "cat", "bird"]})["t"].tobytes() for _ in range(900))
    assert len(counts) == 3 and min(counts.values()) > 250


@pytest.mark.parametrize(
    ("step", "source", "name"),
    [
        ('tokenize(4, "yes", key="text")', (T5, "spiece.model"), "c4_en.model"),
        ('t5_tokenize(4, key="text")', (T5, "spiece.model"), "t5.model"),
        ('tok("gemma", 4, key="text")', (T5, "spiece.model"), "gemma.model"),
        ('bert_tokenize("vocab.txt", 4, key="text")', (BERT, "vocab.txt"), "vocab.txt"),
        ("clip_i1k_label_names", None, "clip-imagenet-class-names.json"),
    ],
)
def test_a_state_knows_the_content_of_an_ops_file(step, source, name, tmp_path, monkeypatch):
    content = hub_file(*source).read_bytes() if source else json.dumps(["hound"] * 1000).encode()
    monkeypatch.setenv("FEEDMILL_ASSETS", str(write(tmp_path / name, content).parent))
    monkeypatch.chdir(tmp_path)
    pipe = fm.from_records([{"text": "dog", "label": 1}]).then(step)
    state = pipe.load().state_dict()
    pipe.load().load_state_dict(state)
    write(tmp_path / name, content.replace(b"hound", b"houmd"))
    with pytest.raises(fm.StateError):
        pipe.load().load_state_dict(state)


@pytest.mark.parametrize(
    ("step", "record", "message"),
    [
        ('tokenize(4, "yes", model="c4en", key="t")', {}, "the named ones are `mc4`"),
        ('tokenize(4, "yes", model="no/such.model", key="t")', {}, "no file or folder"),
        ('tokenize(2000000000, "yes", key="t")', {}, "from 1 to 2^24"),
        ('tokenize(4, "yes", key="t")', {"t": [["a"]]}, "neither one text nor a flat list"),
        ('tokenize(4, "yes", key="t")', {"t": 5}, "`t`: the number 5 is not text"),
        ('tokenize(4, "yes", "t5", True, False, key="t")', {"t": [["a"], []]}, "unequal lengths"),
        ('tok("gemma", key="t")', {"t": ["a"]}, "a list of 1 is not one text"),
        ('tok("gemma", inkey="t")', {}, "needs `key` or `outkey`"),
        ('tok("gemma", bos="yes", key="t")', {}, "has no BOS piece"),
        ("""tok('gemma(["lock"])', key="t")""", {}, "are `loc` and `seg`"),
        ("""tok('gemma(sets=[])', key="t")""", {}, "takes `tokensets` and `model`"),
        ('strfmt("{a:>3}")', {}, "not just a field's name"),
        ('strfmt("a}")', {}, "without its partner"),
        ('strfmt("{a}{b}")', {"a": ["x"], "b": ["y", "z"]}, "the shape [2] differs from [1]"),
        ("clip_i1k_label_names", {"label": -1}, "-1 is outside 0 to 999"),
        ("clip_i1k_label_names", {"label": 1.5}, "is no label"),
        ("coco_captions", {"captions": {"id": [1]}}, "it has no `text`"),
        ("map_generation_split(5, 8)", {"tokens": [1, 2]}, "after `batch`"),
        ("map_generation_split(5, 8)", {"tokens": [[5] * 6 + [0]]}, "a row of 6 ids has none"),
        ("get_vqa_pair", {"question/answers": {"question_text": [], "answers": ["a"]}}, "fit 5"),
    ],
)
def test_a_mistake_is_named(step, record, message):
    with pytest.raises(fm.Error, match=re.escape(message)):
        run(step, **record)


def test_an_empty_list_gives_no_rows():
    assert run('tokenize(4, "yes", sample_if_multi=False, key="t")', t=[])["t"].shape == (0, 4)
    assert run("list_t5_tokenize(4)", texts=[])["tokens"].shape == (0, 5)


def test_without_a_length_rows_are_padded_to_the_longest():
    tokens = run("list_t5_tokenize(None)", texts=["dog", "dog dog"])["tokens"]
    assert tokens.tolist() == [[32001, 1782, 1, 0], [32001, 1782, 1782, 1]]


def test_tok_takes_a_constant_and_lets_inkey_and_outkey_win():
    record = run(
        'tok("gemma", text="dog", eos="yes", key="a")|tok("gemma", 2, key="t", outkey="b")', t="dog"
    )
    assert (record["a"].tolist(), record["b"].tolist(), record["t"]) == (
        [1782, 1],
        [1782, 0],
        "dog",
    )


def test_strfmt_writes_numbers_as_tensorflow_and_maps_over_lists():
    numbers = np.array([[0.1234567, 1e-7], [3, 123456789]], np.float32)
    text = run('strfmt("{{{a}}} {b} {c}")', a=numbers, b=True, c=1 / 3)["text"]
    assert text == "{[[0.123456702 1e-07]\n [3 123456792]]} 1 0.33333333333333331"
    assert run('strfmt("{a}-{b}")', a=["x", b"\xff"], b=2)["text"] == ["x-2", b"\xff-2"]


def test_reveals_question_ops():
    record = first("photos.jsonl")
    many = run("get_vqa_pair", **record)
    assert many["answer"] == ["red", "disc", "grey", "0", "no"]
    assert (many["answers"][1], many["top_answers"][1]) == (["disc", "a disc"], "disc, a disc")
    pairs = {"question_text": ["Why?"], "answers": [["a", "b"]], "top_answers": [["a", "c"]]}
    one = run("get_qa_pair|get_vqa_knowledge", **{"question/answers": pairs})
    assert [one[name] for name in ("question", "answers", "answer")] == [["Why?"], ["a", "b"], "a"]
    assert one["top_answers"] == "a, b"
    assert one["knowledge"] == "Question: Why? Answer: a, c,  <extra_id_99> "


def test_reveals_wikipedia_ops():
    record = dict(zip(first("articles.jsonl"), [*"abc", "", "", "english english d"], strict=True))
    made = run("get_wit_knowledge", **record)
    assert made["knowledge"] == "a <extra_id_99> b <extra_id_99> c"
    assert made["caption"] == "english d"
    assert run("get_wit_knowledge", **first("articles.jsonl"))["caption"] == "An overshot wheel"
    parts = run("get_table_knowledge", **record)["knowledge"].split(" <extra_id_99> ")
    assert parts == [*"abc", "", "", "english d"]


def test_the_split_follows_batch_and_resumes():
    records = [{"texts": f"{n} mills grind the corn of the valley", "image": n} for n in range(24)]
    pipe = fm.from_records(records).t5_tokenize(12, prompt=scenic.VQA_PREFIX).batch(2)
    pipe = pipe.map_generation_split(5, 8, prompt_length=12)
    loader = pipe.load(threads=2)
    head = next(loader)
    state, rest = loader.state_dict(), list(loader)
    places = {batch["encoder_input_tokens"][0].tolist().index(32099) for batch in rest}
    assert len(places) > 2 and min(places) >= 12
    assert head["decoder_input_tokens"].dtype == np.int32
    resumed = pipe.load(threads=1)
    resumed.load_state_dict(state)
    assert digest(resumed) == digest(rest)


def test_the_tokenizer_classes():
    text = big_vision.create_tokenizer()
    rows = big_vision.tokenize(
        [["dog dog dog", ""]], text, 3, pad_value=7, force_eos=True, multi_text=True
    )
    assert rows.tolist() == [[[1782, 1782, 1], [1, 7, 7]]]
    assert (text.string_to_id("</s>"), text.id_to_string([1782])) == (1, ["▁dog"])
    assert text.detokenize(text.tokenize(["a dog", ""])) == ["a dog", ""]
    pieces = pickle.loads(pickle.dumps(big_vision.get_tokenizer("sp('t5', ['seg(2)'])")))
    assert (pieces.to_piece(np.int32(32001)), pieces.vocab_size) == ("<seg001>", 32002)
    assert pieces.to_str([np.int64(1782)]) == "dog"
    assert pieces.to_str(np.array([[1782, 1, 5]])) == ["dog"]
    assert [row.tolist() for row in pieces.to_int_tf_op(["", ""])] == [[], []]
    with pytest.raises(fm.DataError, match="outside the vocabulary"):
        pieces.to_str([32002])


def test_a_users_tokenset_works_in_strings_but_may_hold_no_special_piece():
    big_vision.Registry.register("tokensets.mine")(lambda *pieces: pieces)
    tok = big_vision.get_preprocess_fn("""tok('gemma(["mine(\\'zz1\\')"])', 3, key="t")""")
    assert tok({"t": "dogzz1"})["t"].tolist() == [1782, 32000, 0]
    with pytest.raises(fm.RecipeError, match="is special"):
        big_vision.SentencepieceTokenizer("t5", ["mine('</s>')"])


def test_a_registered_op_takes_keys_and_wins_over_a_built_in_one():
    assert big_vision.get_preprocess_fn("lower")({"text": "É A"}) == {"text": "É a"}

    @big_vision.Registry.register("preprocess_ops.lower")
    @big_vision.InKeyOutKey(indefault="text", outdefault="text")
    def get_lower(times=1):
        return lambda text: text.lower() * times

    function = big_vision.get_preprocess_fn('lower(2, outkey="t")||keep("t")')
    assert function({"text": "É A"}) == {"t": "é aé a"}
    assert big_vision.get_lower()({"text": "É A"}) == {"text": "É a"}
    assert scenic.get_preprocess_fn("lower")({"text": "É A"}) == {"text": "É a"}
    with pytest.raises(KeyError, match="registered already"):
        big_vision.Registry.register("preprocess_ops.lower")(get_lower)
    with big_vision.temporary_ops(twice=lambda: lambda data: {"n": data["n"] * 2}):
        assert big_vision.get_preprocess_fn("twice|twice")({"n": 1}) == {"n": 4}
    assert not big_vision.Registry.knows("preprocess_ops.twice")


def test_an_op_of_feedmills_own_kind_wins_too():
    try:
        with pytest.warns(fm.FeedmillWarning, match="hides the built-in op"):
            fm.op("lower")(lambda record, end: {"text": record["text"] + end})
        pipe = fm.from_records([{"text": "A"}])
        assert column(pipe.lower("!").then("lower('?') | big_vision.lower"), "text") == ["a!?"]
    finally:
        del REGISTERED["lower"]


def test_scenics_registry_makes_each_type_of_entry():
    class Pair:
        def __init__(self, a, b=0):
            self.both = a, b

    for kind in ("object", "class", "factory"):
        scenic.Registry.register(kind + "_pair", kind)(Pair)
    assert scenic.Registry.lookup("object_pair(1, b=2)").both == (1, 2)
    assert scenic.Registry.lookup("factory_pair(1, b=2)")(b=3).both == (1, 3)
    subclass = scenic.Registry.lookup("class_pair(1)")
    assert issubclass(subclass, Pair) and subclass(4).both == (1, 4)
    factory = scenic.InKeyOutKey()(lambda by: lambda value: value + by)
    scenic.Registry.register("preprocess_ops.add", "function")(factory)
    assert scenic.get_preprocess_fn('add(2, data_key="n")')({"n": 1}) == {"n": 3}
    longest = scenic.Registry.lookup("preprocess_ops.coco_captions(outkey='t')")()
    assert longest({"captions": {"text": ["A", "BB"]}})["t"] == ["bb"]


def test_a_string_that_a_python_step_runs_draws_by_the_record():
    def step(record):
        return big_vision.get_preprocess_fn('tokenize(2, "none", key="t")')(record)

    pipe = fm.from_records([{"t": ["dog", "cat", "bird"]}] * 200).map(step).batch(200)
    (one,), (other,) = pipe.load(threads=1), pipe.load(threads=3)
    assert np.array_equal(one["t"], other["t"]) and len(np.unique(one["t"], axis=0)) == 3


def test_scenics_batch_helpers():
    batch = {"inputs": np.ones((3, 2, 1)), "more": {"ids": np.arange(3)}}
    padded = scenic.maybe_pad_batch(scenic.tf_to_numpy(batch), train=False, batch_size=4)
    assert padded["batch_mask"].tolist() == [1, 1, 1, 0]
    sharded = scenic.shard(padded, 2)
    assert sharded["more"]["ids"].tolist() == [[0, 1], [2, 0]]
    assert scenic.unshard(sharded)["inputs"].shape == (4, 2, 1)
    pixels = {**batch, "batch_mask": np.eye(3, 2)}
    mask = scenic.maybe_pad_batch(pixels, False, 4, pixel_level=True)["batch_mask"]
    assert np.array_equal(mask, np.eye(4, 2))
    with pytest.raises(ValueError, match="drop_remainder=True"):
        scenic.maybe_pad_batch(batch, train=True, batch_size=4)
    with pytest.raises(ValueError, match="3 rows cannot be dealt evenly to 2"):
        scenic.shard(batch, 2)
    assert scenic.maybe_pad_batch(batch, True, 3)["batch_mask"].tolist() == [1, 1, 1]
