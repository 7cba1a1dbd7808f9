"""Fixtures for the tests that reach a store, each of which is on loopback."""

import contextlib
import os

import pytest

from s3_server import Proxy, Server, find_rclone, rclone, s3_variables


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
