import gc
import json
import os
from pathlib import Path

import pytest

os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    HF_HUB_DISABLE_XET="1",
    HF_HUB_DISABLE_UPDATE_CHECK="1",
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
    # No address, so that no test can reach a publisher.
    FEEDMILL_ASSETS_ENDPOINT="nowhere",
    RAY_USAGE_STATS_ENABLED="0",
)

from helpers import ROOT, T5, hub_file, write_jsonl
from ray_cluster import ray_cluster  # noqa: F401
from storage_fixtures import no_cloud, s3, serve, serve_hub  # noqa: F401

SHARED = ROOT.parent / "shared"

# What `--quick` leaves out. These files take the longest, or import a framework.
SLOW = """
    buckets cache_folder cuda damage docs fair_shares formats_at_scale frameworks hub image_ops
    image_text isolation layoutlm layouts libraries long_run losses mix models objectives one_order
    orientation published_tokenizers ray released resuming running show stages steps storage
    textract token_files tokenizer_configs tokenizers torchrun trainers vectors warnings
    chat chat_templates preference trl vision_chat vision_losses vision_runs
    processes wide_records words workers writing
"""


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out the slow test files")


def pytest_ignore_collect(collection_path, config):
    slow = [f"test_{name}.py" for name in SLOW.split()]
    return True if config.getoption("quick") and collection_path.name in slow else None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from searching the frameworks' modules over and over."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def fail_if_skipped(report):
    """Beside the public data the whole suite must run, except what needs a GPU."""
    if report.skipped and SHARED.exists() and "there is no GPU" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped where ../shared exists: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.fixture(scope="session")
def shared():
    """Finds a path under `../shared`, or skips the test."""

    def find(name: str) -> Path:
        path = SHARED / name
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


@pytest.fixture(scope="session")
def asset_folders(tmp_path_factory) -> str:
    """t5-small's model under each tokenizer's name, and CLIP's class names or stand-ins."""
    folder = tmp_path_factory.mktemp("assets")
    for name in ("c4_en", "mc4", "t5", "gemma"):
        (folder / f"{name}.model").symlink_to(hub_file(T5, "spiece.model"))
    names = [f"class {label}" for label in range(1000)]
    (folder / "clip-imagenet-class-names.json").write_text(json.dumps(names))
    return os.pathsep.join([str(SHARED / "data"), str(folder)])


@pytest.fixture
def assets(asset_folders, monkeypatch):
    monkeypatch.setenv("FEEDMILL_ASSETS", asset_folders)
