"""Named tokenizers and class names download once. The publisher here is a server on loopback."""

import http.server
import json
import threading

import pytest

import feedmill as fm
from helpers import T5, hub_file, write

MODEL = "/t5-data/vocabs/cc_en.32000/sentencepiece.model"
NAMES = (
    "/google-research/big_vision/0127fb6b337ee2a27bf4e54dea79cff176527356"
    "/big_vision/datasets/imagenet/class_names.py"
)
TOKENIZE = 'tokenize(4, "yes", key="text")'


class Publisher(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("authorization")))
        body = self.server.files.get(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header("content-length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write((body or b"")[: self.server.cuts.pop() if self.server.cuts else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    return hub_file(T5, "spiece.model").read_bytes()


@pytest.fixture
def publisher(model, tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.requests, server.cuts = {MODEL: model}, [], []
        server.cached = lambda: sorted(p.name for p in tmp_path.glob("cache/assets/*"))
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        for name in ("FEEDMILL_ASSETS", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("FEEDMILL_ASSETS_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("FEEDMILL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_TOKEN", "for-the-hub-alone")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def dog(text=TOKENIZE):
    return fm.preprocess(text)({"text": "Dog"})["text"].tolist()


def source_of(names):
    lines = "".join(f"    {name!r},  # a class\n" for name in names)
    return f"CLIP_IMAGENET_CLASS_NAMES = [\n{lines}]\n\nOTHERS = [1]\n".encode()


def test_a_tokenizer_downloads_once_by_name_or_address_and_without_the_token(publisher):
    by_address = f'tokenize(4, "yes", model="gs:/{MODEL}", key="text")'
    assert dog() == dog() == dog(by_address) == [1782, 1, 0, 0]
    assert publisher.requests == [(MODEL, None)]
    assert publisher.cached() == ["c4_en.model"]


def test_a_broken_download_is_tried_again(publisher):
    publisher.cuts = [1000]
    assert dog() == [1782, 1, 0, 0]
    assert len(publisher.requests) == 2


def test_the_folder_of_assets_comes_first(publisher, model, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDMILL_ASSETS", str(write(tmp_path / "own/c4_en.model", model).parent))
    write(tmp_path / "cache/assets/c4_en.model", "damaged")
    assert dog() == [1782, 1, 0, 0]
    assert publisher.requests == []


@pytest.mark.parametrize(
    ("served", "cause"),
    [(None, "answered 404"), (b"<html>Sign in</html>", "not a SentencePiece model")],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_put_where(publisher, served, cause):
    publisher.files[MODEL] = served
    advice = f"from https://storage.googleapis.com{MODEL} as `c4_en.model` in a folder that FEEDM"
    with pytest.raises(fm.RecipeError, match=f"(?s){cause}.*{advice}"):
        dog()
    assert publisher.cached() == []


def test_offline_nothing_is_asked_whatever_the_address(publisher, monkeypatch):
    url = f"http://127.0.0.1:{publisher.server_port}{MODEL}"
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    by_url = f'tokenize(4, "yes", model="{url}", key="text")'
    for text in [TOKENIZE, by_url, f'bert_tokenize("{url}", 4, inkey="text")']:
        with pytest.raises(fm.RecipeError, match="HF_HUB_OFFLINE"):
            dog(text)
    assert publisher.requests == []


def test_class_names_are_taken_from_the_source_and_a_damaged_copy_is_replaced(
    publisher, shared, tmp_path
):
    names = json.loads(shared("data/clip-imagenet-class-names.json").read_text())
    publisher.files[NAMES] = source_of(names)
    write(tmp_path / "cache/assets/clip-imagenet-class-names.json", json.dumps(names[::-1]))
    for _ in range(2):
        assert fm.preprocess("clip_i1k_label_names")({"label": [*range(1000)]})["labels"] == names
    assert publisher.requests == [(NAMES, None)]


def test_class_names_with_another_digest_are_refused(publisher):
    publisher.files[NAMES] = source_of(map(str, range(1000)))
    with pytest.raises(fm.RecipeError, match="its SHA-256 is"):
        fm.preprocess("clip_i1k_label_names")
    assert publisher.cached() == []
