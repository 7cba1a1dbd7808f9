"""Fixtures and helpers for the tests that reach a store, each of which is on loopback."""

import contextlib
import json
import os
import random

import pytest

import feedmill as fm
from helpers import column
from mock_hub import TOKEN, Hub
from s3_server import Proxy, Server, find_rclone, rclone, s3_variables


def records(ids, size=20):
    return [{"id": n, "text": random.Random(n).randbytes(size).hex()} for n in ids]


def lines(ids, size=20):
    return "".join(json.dumps(record) + "\n" for record in records(ids, size)).encode()


def batches(paths, **options):
    loader = fm.read(paths).shuffle().batch(50, remainder="keep").load(seed=1, **options)
    return [(batch["id"].tolist(), batch["text"].tolist()) for batch in loader]


def ids(paths):
    return column(fm.read(paths))


def failure(paths, kind=fm.DataError):
    with pytest.raises(kind) as caught:
        ids(paths)
    return str(caught.value)


@pytest.fixture
def no_cloud(monkeypatch, tmp_path):
    """Hides the user's own endpoints and credentials. Gives a function that sets variables."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "AZURE_")) and name != "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)

    def set_all(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    files = {
        "CLOUDSDK_CONFIG": tmp_path / "gcloud-config",
        "AWS_CONFIG_FILE": tmp_path / "config",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "keys",
    }
    set_all(**files, NO_PROXY="127.0.0.1", FEEDMILL_RETRY_SECONDS=20)
    return set_all


@pytest.fixture
def serve(no_cloud):
    """Starts a server that calls a function with each request."""
    with contextlib.ExitStack() as servers:
        yield lambda handle: servers.enter_context(Server(handle))


@pytest.fixture
def serve_hub(serve, no_cloud, tmp_path):
    """Starts a `Hub`, with a cache and a token of its own."""

    def start(commits, refs=None):
        hub = Hub(serve, commits, refs)
        no_cloud(HF_ENDPOINT=hub.server.url, HF_TOKEN=TOKEN, HF_HUB_OFFLINE=0)
        no_cloud(HF_HOME=tmp_path / "hf", HF_TOKEN_PATH=tmp_path / "hf" / "token")
        return hub

    return start


@pytest.fixture
def s3(tmp_path_factory, no_cloud):
    """The proxy to a new bucket, whose URL is its `bucket` and whose files are in its `folder`."""
    if not find_rclone():
        pytest.skip("the S3 tests need rclone, which `scripts/setup.sh` installs")
    root = tmp_path_factory.mktemp("s3")
    with rclone(root) as port, Proxy(port) as proxy:
        proxy.folder = root / "bucket"
        proxy.folder.mkdir()
        proxy.bucket = f"s3://{proxy.folder.name}"
        no_cloud(**s3_variables(proxy.url))
        yield proxy
