"""A newcomer's first mistakes. Each message must say what to type instead."""

import socket
import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

import feedmill as fm
from helpers import BERT, CORPUS, GPT2, ROOT

NAMES = {"fm": fm, "pipe": fm.read(CORPUS), "BERT": BERT, "GPT2": GPT2}
NAMES["photos"] = fm.read(ROOT / "examples" / "photos")
NAMES["tokenizer"] = SimpleNamespace(name_or_path=BERT)


@pytest.mark.parametrize(
    ("step", "advice"),
    [
        ("shufle()", "did you mean `shuffle`?"),
        ("Shuffle()", "did you mean `shuffle`?"),
        ("scenic.resiz(8)", "resize`?"),
        ("xyzzy()", "`feedmill ops` lists them"),
        ("prefetch(2)", "leave it out"),
        ("shard(2, 0)", "`rank` and `world_size`"),
        ("select_columns(['a'])", '`keep("a", "b")`'),
        ("mlm('m')", "`masked_lm`"),
        ("bert('m', lenght=64)", "did you mean `length`?"),
        ("bert('m', mlm_probability=0.2)", "did you mean `probability`?"),
        ("bert(tokenizer='m')", "did you mean `model`?"),
        ("bert('m', truncation=True)", "leave it out"),
        ("bert()", "the call is `bert(model, length=128"),
        ("causal_lm('m', block_size=64)", "did you mean `length`?"),
        ("masked_lm('m', packing='bestfit')", "did you mean `best_fit`?"),
        ("scenic.resize(size=8)", "did you mean `resize_size`?"),
        ("batch(batch_size=8)", "did you mean `size`?"),
        ("batch(8, drop_last=True)", '`batch(size, remainder="drop")`'),
        ("shuffle(seed=1)", "`load(seed=0)`"),
        ("where('score > 3')", '`where("len(text)", ">", 200)`'),
        ("rename('text', 'content')", '`rename(content="text")`'),
        ("read('a/1.jsonl', 'a/2.jsonl')", '`read(["a.jsonl", "b.jsonl"])`'),
        ("read('a', format='json')", "did you mean `jsonl`?"),
    ],
)
@pytest.mark.parametrize("form", ["fm.Pipeline({!r})", "pipe.{}"], ids=["recipe", "method"])
def test_a_wrong_step(form, step, advice):
    with pytest.raises((fm.RecipeError, AttributeError)) as caught:
        eval(form.format(step), NAMES)
    assert advice in str(caught.value).partition("\nhelp: ")[2]


@pytest.mark.parametrize(
    ("recipe", "advice"),
    [
        ("read('a').shuffle()", "put `|` between steps"),
        ("read('a')\nshuffle", "put `|` between steps"),
        ("batch 8", "`batch(8)`"),
        ("batch(size: 8)", "`size=`"),
        ("read(*.jsonl)", "text goes in quotes"),
        ("read(./a.jsonl)", "text goes in quotes"),
        ("data/a.jsonl", '`read("data/*.jsonl")`'),
        ("a.jsonl", '`read("data/*.jsonl")`'),
        ("where(score > 3)", '`where("score", ">", 3)`'),
    ],
)
def test_wrong_grammar(recipe, advice):
    with pytest.raises(fm.RecipeError) as caught:
        fm.Pipeline(recipe)
    assert advice in str(caught.value).partition("\nhelp: ")[2]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        ("pipe.bert(BERT, key='txt').load()", "did you mean `text`?"),
        ("pipe.keep('txt').load()", "did you mean `text`?"),
        ("pipe.rename(text='content').load()", '`rename(content="text")`'),
        ("fm.read('owner/name').load()", "`hf://datasets/owner/name/...`"),
        ("pipe.batch(8).bert(BERT).load()", "move it before `batch`"),
        ("pipe.bert(GPT2).load()", "`causal_lm` for GPT"),
        ("pipe.bert('./models/bert').load()", "`save_pretrained`"),
        ("pipe.bert(tokenizer)", f'write "{BERT}"'),
        ("pipe.bert(fm.Tokenizer(BERT))", "by its hub name or its path"),
        ("list(photos.decode().batch(6))", "`resize`"),
        ("list(photos.resize(8))", "`decode`"),
        ("fm.Pipeline('batch(2)').load()", "`read(...)`"),
        ("pipe.load(sed=1)", "did you mean `seed`?"),
        ("pipe.load(num_workers=4)", "`threads=`"),
        ("pipe.load(batch_size=8)", "`.batch(size)`"),
        ("pipe.write()", "the call is `write(folder, format='parquet'"),
        ("pipe.show(row=2)", "did you mean `rows`?"),
        ("pipe.laod()", "did you mean `load`?"),
        ("pipe.state_dict()", "`loader = pipe.load()`"),
        ("pipe.map(dict, batched=True)", "after `.batch(size)`"),
        ("pipe.filter('score > 3')", '`where("score", ">", 3)`'),
        ("pipe | 'shuffle'", "`pipe.then(steps)`"),
        ("fm.mix(pipe, pipe, probabilities=[1, 2])", "`weights=`"),
        ("fm.Pipeline().mix(pipe, pipe, wieghts=[1, 2])", "did you mean `weights`?"),
        ("fm.read('a', fromat='csv')", "did you mean `format`?"),
        ("fm.from_records({'text': ['a']})", '`from_records([{"text": "a"}'),
        ("fm.raed('a')", "did you mean `read`?"),
        ("fm.bert(BERT)", '`fm.read("data/*.jsonl").bert(...)`'),
        ("fm.__getattr__('hf')", "`import feedmill.hf`"),
    ],
)
def test_a_wrong_call(call, advice):
    with pytest.raises((fm.Error, AttributeError)) as caught:
        eval(call, NAMES)
    assert advice in str(caught.value).partition("\nhelp: ")[2]


def test_a_type_error_from_inside_a_call_is_left_as_it_is():
    with pytest.raises(TypeError, match="unsupported operand"):
        fm.read(None + 1 for _ in "a")


@pytest.mark.parametrize("method", ["load", "show"])
def test_a_warning_names_the_callers_line(method):
    with warnings.catch_warnings(record=True, action="always") as heard:
        getattr(fm.read(CORPUS).keep("id", "txet").take(2), method)()
    assert {warning.filename for warning in heard} == {__file__}


class NoModels(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def advice_on(tmp_path, monkeypatch):
    """The help for a model, given a hub's port and a cache that knows one other model."""
    (tmp_path / "models--lab--small-bert").mkdir()
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def advice(model, port):
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{port}")
        with pytest.raises(fm.RecipeError, match=f"cannot load the model `{model}`") as caught:
            fm.read(CORPUS).bert(model).load()
        return str(caught.value).partition("\nhelp: ")[2]

    return advice


def test_an_unknown_model(advice_on):
    with HTTPServer(("127.0.0.1", 0), NoModels) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        names = ["bert-base-uncasd", "lab/smal-bert", "xyz/q"]
        known, cached, other = (advice_on(name, hub.server_port) for name in names)
        hub.shutdown()
    assert known.startswith(f"did you mean `{BERT}`?")
    assert cached.startswith("did you mean `lab/small-bert`?")
    assert other.startswith("check the spelling; for a private model, set HF_TOKEN")


def test_no_network(advice_on, monkeypatch):
    monkeypatch.setenv("FEEDMILL_RETRY_SECONDS", "0.2")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        assert "`hf download NAME --local-dir FOLDER`" in advice_on(BERT, port)
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        assert "run once with HF_HUB_OFFLINE" in advice_on(BERT, port)
        assert advice_on("lab/smal-bert", port).startswith("did you mean `lab/small-bert`?")
