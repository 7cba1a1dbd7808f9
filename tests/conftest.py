import os
from pathlib import Path

import pytest

os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    HF_HUB_DISABLE_XET="1",
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    RAY_USAGE_STATS_ENABLED="0",
)

from helpers import ROOT, write_jsonl
from ray_cluster import ray_cluster  # noqa: F401


@pytest.fixture(scope="session")
def shared():
    """Finds a path under `../shared`, or skips the test."""

    def find(name: str) -> Path:
        path = ROOT.parent / "shared" / name
        if not path.exists():
            pytest.skip(f"the public data is not at ../shared/{name}")
        return path

    return find


@pytest.fixture(scope="session")
def shared_text(shared) -> Path:
    return shared("data/text")


@pytest.fixture(scope="session")
def shard(shared_text):
    return shared_text / "english-00000.jsonl.zst"


@pytest.fixture
def shards(tmp_path):
    """Ids 0 to 49 in three uneven files."""
    for name, ids in [("a", range(5)), ("b", range(5, 35)), ("c", range(35, 50))]:
        records = [{"id": n, "text": f"This is text {n}. It has two sentences."} for n in ids]
        write_jsonl(tmp_path / "data" / f"{name}.jsonl", records)
    return tmp_path / "data"
