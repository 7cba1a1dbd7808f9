"""A URL's password and query stay out of all that Feedmill prints or stores."""

import http.server
import json
import subprocess
import sys
import threading

import pytest

import feedmill as fm

BODY = b'{"text": "hello"}\n{"text": "there"}\n{"text": \n'
SHAPES = [
    "http://{host}/a.jsonl?name*=UTF-8''a.jsonl&Signature=SEKRET",
    'http://{host}/a.jsonl?name="a b"&x=`y`|z&Signature=SEKRET',
    "http://{host}/a.jsonl#token=SEKRET",
    "http://me:it's-SEKRET@{host}/a.jsonl",
    'http://me:a" `b-SEKRET@{host}/a.jsonl',
]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path.startswith("/a.jsonl") else 404)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module", params=SHAPES)
def url(request):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield request.param.format(host=f"127.0.0.1:{server.server_port}")
    server.shutdown()


def test_descriptions_and_states_hold_no_secret(url, tmp_path):
    pipe = fm.mix(fm.read(url).where("text", "!=", url)).batch(2)
    pipe.show(out=tmp_path / "page.html", errors="skip")
    loader = pipe.load(errors="skip")
    next(loader)
    texts = [repr(pipe), pipe.explain(), (tmp_path / "page.html").read_text(), str(pipe.check())]
    texts += map(json.dumps, [loader.state_dict(), loader.origins(), loader.stats(), pipe.check()])
    assert all("127.0.0.1" in text for text in texts)
    assert [text for text in texts if "SEKRET" in text] == []
    assert "SEKRET" in str(pipe)


def test_a_state_still_tells_two_secrets_apart():
    def loader(query):
        return fm.from_records([{"url": ""}]).where("url", "!=", f"http://a/b?{query}").load()

    with pytest.raises(fm.StateError, match="a step has changed"):
        loader("x=1").load_state_dict(loader("x=2").state_dict())


MISTAKES = [
    lambda url: list(fm.read(url)),
    lambda url: list(fm.read(url.replace("a.jsonl", "missing.jsonl", 1))),
    lambda url: fm.read(url, format="typo"),
    lambda url: fm.read("a.jsonl", url),
    lambda url: fm.read([url, 3]),
    lambda url: fm.read(url.encode()),
    lambda url: fm.read([url, object()]),
    lambda url: fm.read(url, split="test").load(),
    lambda url: fm.read(url).where("txet", "==", 1).load(),
    lambda url: fm.read(url).encode(url).load(),
    lambda url: fm.read(url).tokenize(4, "yes", model=url, inkey="text").load(),
    lambda url: fm.read(url).word_lm(url).load(),
    lambda url: fm.read(url).take(1).write(url),
    lambda url: fm.Dictionary.from_corpus(url, 10),
    lambda url: fm.Tokenizer(url),
    lambda url: fm.Pipeline(url),
    lambda url: fm.Pipeline(f"read({url})"),
    lambda url: fm.Pipeline(f"read('{url}') | btach"),
    lambda url: fm.Pipeline(f'read("{url}'),
    lambda url: fm.Pipeline(f"btach # {url}"),
]


@pytest.mark.parametrize("mistake", range(len(MISTAKES)))
def test_errors_hold_no_secret(url, mistake):
    with pytest.raises(fm.Error) as caught:
        MISTAKES[mistake](url)
    assert "SEKRET" not in f"{caught.value} {caught.value!r} {vars(caught.value)}"


@pytest.mark.parametrize("command", ["run", "show", "check", "profile", "explain"])
def test_the_command_prints_no_secret(url, command):
    done = subprocess.run(
        [sys.executable, "-m", "feedmill", command, "batch(2)", url], capture_output=True, text=True
    )
    assert "127.0.0.1" in done.stdout + done.stderr
    assert "SEKRET" not in done.stdout + done.stderr
