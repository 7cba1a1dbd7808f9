"""Data sets and models on the hub: commits, signed addresses, rate limits and logins."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import feedmill as fm
from helpers import column, python, write
from mock_hub import TOKEN
from mock_stores import send_file
from storage_fixtures import batches, failure, ids, lines, records

WIKI, FIRST, SECOND = "hf://datasets/lab/wiki", "a" * 40, "b" * 40


@pytest.fixture
def hub(serve_hub):
    first = {f"data/{n}.jsonl": lines(range(n * 5, n * 5 + 5)) for n in range(5)}
    first |= {"README.md": b"# Wiki", ".gitattributes": b"*"}
    commits = {FIRST: first, SECOND: first | {"data/5.jsonl": lines([25])}}
    return serve_hub(commits, {"main": FIRST, "refs/pr/1": SECOND})


@pytest.fixture
def home(hub, no_cloud, tmp_path):
    """The folder of the stored token, which takes the place of `HF_TOKEN`."""
    no_cloud(HF_TOKEN="")
    return tmp_path / "hf"


def test_a_data_set_on_the_hub_is_read_at_one_commit(hub):
    assert ids("hf://datasets/lab/wiki") == list(range(25))
    assert ids("hf://datasets/lab/wiki@refs/pr/1/data/[45].jsonl") == list(range(20, 26))
    assert ids("hf://datasets/lab/wiki/data/{0,1}.jsonl") == list(range(10))
    assert not any(h["Authorization"] or h["Referer"] for *_, h in hub.storage.log)
    resolved = [path for _, path, _ in hub.server.log if "/resolve/" in path]
    assert len(resolved) == len(set(resolved)) < len(hub.storage.log)

    loader = fm.read("hf://datasets/lab/wiki/data").load()
    hub.refs["main"] = "b" * 40
    loader.advance(20)
    state = loader.state_dict()
    assert column(loader) == list(range(20, 25))
    with pytest.raises(fm.StateError, match=f"moved from commit(?s:.*)lab/wiki@{'a' * 40}"):
        fm.read("hf://datasets/lab/wiki/data").load().load_state_dict(state)
    pinned = fm.read(f"hf://datasets/lab/wiki@{'a' * 40}/data").load()
    pinned.load_state_dict(state)
    assert column(pinned) == list(range(20, 25))


def test_a_mix_says_when_one_of_its_data_sets_has_moved(hub):
    pipe = fm.mix(fm.read("hf://datasets/lab/wiki/data"), fm.from_records(records(range(99))))
    state, cached = pipe.load().state_dict(), pipe.cache().load().state_dict()
    hub.refs["main"] = "b" * 40
    for moved, saved in [(pipe, state), (pipe.cache(), cached)]:
        with pytest.raises(fm.StateError, match=f"lab/wiki@{'a' * 40}"):
            moved.load().load_state_dict(saved)
    with pytest.raises(fm.StateError, match=f"cannot go on(?s:.*)lab/wiki@{'a' * 40}"):
        pipe.load().load_state_dict(state, strict=False)


def test_what_the_hub_lacks_is_explained(hub, no_cloud):
    assert "revision" in failure("hf://datasets/lab/wiki@v9")
    assert "holds `data`" in failure("hf://datasets/lab/wiki/date/")
    assert "OWNER/NAME" in failure("hf://lab/wiki", fm.RecipeError)
    no_cloud(HF_TOKEN="hf_other")
    assert "HF_TOKEN" in failure("hf://datasets/lab/wiki")
    assert "hf_other" not in failure("hf://datasets/lab/wiki")
    no_cloud(HF_HUB_OFFLINE=1)
    assert "HF_HUB_OFFLINE" in failure("hf://datasets/lab/wiki")
    assert "hf buckets sync" in failure("hf://buckets/lab/wiki", fm.RecipeError)


def test_the_converted_files_have_a_short_name_and_a_commit_may_be_long(hub):
    hub.commits["c" * 64], hub.refs["refs/convert/parquet"] = {"a.jsonl": lines([9])}, "c" * 64
    assert ids(f"{WIKI}@~parquet") == [9]


@pytest.mark.parametrize("in_git", [False, True])
def test_a_file_is_resolved_once_for_all_its_ranges(hub, tmp_path, in_git):
    content = hub.commits[FIRST]["big.jsonl"] = lines(range(1500), size=1000)
    hub.in_git |= {"big.jsonl"} if in_git else set()
    assert batches(f"{WIKI}/big.jsonl") == batches(write(tmp_path / "big.jsonl", content))
    asked = [headers for _, path, headers in hub.server.log if "/resolve/" in path]
    assert [headers["Range"] for headers in asked] == [None]
    assert len((hub.server if in_git else hub.storage).log) > 5


def test_braces_cost_a_listing_and_not_a_request_a_file(hub):
    hub.commits[FIRST] |= {f"many/{n:02}.jsonl": lines([n]) for n in range(40)}
    hub.page_size = 1000
    assert ids(f"{WIKI}/many/{{00..39}}.jsonl") == list(range(40))
    assert hub.seen["api"] == 2
    assert "bytes=0-0" not in [headers["Range"] for *_, headers in hub.storage.log]
    assert "no file matches" in failure(f"{WIKI}/many/{{20..40}}.jsonl")


def test_rate_limits_take_none_of_the_patience(hub, no_cloud):
    no_cloud(FEEDMILL_RETRY_SECONDS=0.2)
    hub.window, hub.limits["resolvers"] = 1, 3
    assert ids(WIKI) == list(range(25))
    assert hub.seen["429"] >= 2


def test_a_spent_quota_holds_up_no_file_whose_address_is_known(hub, caplog):
    loader = fm.read(f"{WIKI}/data/0.jsonl").load()
    hub.limits["resolvers"], hub.window = 0, 11
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ids, f"{WIKI}/data/1.jsonl")
        while not caplog.text and not waiting.done():
            time.sleep(0.02)
        assert "rate limit is reached; waiting for 1" in caplog.text
        assert "hf download lab/wiki --repo-type dataset" in caplog.text
        assert column(loader) == list(range(5)) and not waiting.done()
        hub.limits["resolvers"] = 9
        assert waiting.result() == list(range(5, 10))
    assert hub.seen["429"] == 1


def test_a_429_is_not_taken_for_a_spent_quota_while_some_remains(hub):
    refusals = iter([{"RateLimit": '"api";r=400;t=3000'}])

    def handle(request):
        headers = next(refusals, None)
        request.answer(429, headers=headers) if headers else hub.handle(request)

    hub.server.handle = handle
    assert ids(WIKI) == list(range(25))
    hub.server.handle = lambda request: request.answer(429, headers={"Retry-After": "86400"})
    assert "a wait of 86400 s" in failure(WIKI)


def test_a_model_waits_out_a_rate_limit_and_may_have_a_long_commit(hub, no_cloud):
    def handle(request):
        if hub.is_over_limit(request, "resolvers"):
            return None
        content = b"[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ndog\n"
        if request.path.endswith("/vocab.txt"):
            return send_file(request, content, headers={"X-Repo-Commit": "c" * 64})
        missing = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": "c" * 64}
        return request.answer(404, headers=missing)

    hub.server.handle, hub.window, hub.limits["resolvers"] = handle, 1, 5
    for offline in (0, 1):
        no_cloud(FEEDMILL_RETRY_SECONDS=0.2, HF_HUB_OFFLINE=offline)
        assert list(fm.Tokenizer("lab/model").encode("dog")) == [5]
    assert hub.seen["429"]


def test_a_spent_allowance_is_named_for_data_and_for_a_model(hub):
    def handle(request):
        if "/resolve/" not in request.path:
            return hub.handle(request)
        return request.answer(402, headers={"X-Error-Code": "EgressLimitReached"})

    hub.server.handle = handle
    assert "allowance" in failure(f"{WIKI}/data")
    with pytest.raises(fm.RecipeError, match="allowance"):
        fm.Tokenizer("lab/model")


def test_a_token_that_another_process_has_replaced_is_used(hub, home):
    write(home / "token", TOKEN)
    hub.signature_life = 0.5
    loader = fm.read(f"{WIKI}/data").load()
    hub.tokens = {"hf_next": float("inf")}
    time.sleep(0.5)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(column, loader)
        while not hub.seen["401"] and not reading.done():
            time.sleep(0.01)
        write(home / "token", "hf_next")
        assert reading.result() == list(range(25))
    assert hub.seen["401"]


@pytest.mark.parametrize("why", ["it ends soon", "it is refused"])
def test_a_login_is_renewed_by_one_process_for_all(hub, home, why):
    hub.log_in(home)
    (home / "token").chmod(0o600)
    hub.token_life = 30 * 86400
    if why == "it ends soon":
        os.utime(home / "token", (0, 0))
    else:
        hub.tokens["hf_oauth_1"] = 0
    code = f"import feedmill as fm; print(fm.read('{WIKI}/data').count())"
    with ThreadPoolExecutor() as pool:
        assert [run.stdout for run in pool.map(python, [code] * 3)] == ["25\n"] * 3
    assert (hub.seen["renewal"], hub.seen["spent refresh token"]) == (1, 0)
    assert bool(hub.seen["401"]) == (why == "it is refused")
    assert (home / "token").stat().st_mode & 0o777 == 0o600
    code = (
        "from huggingface_hub.utils import _auth as a; print(a.get_token(), a.get_stored_tokens())"
    )
    assert python(code).stdout == "hf_oauth_2 {'mine': 'hf_oauth_2', 'other': 'hf_other'}\n"


def test_a_login_that_cannot_be_renewed_says_what_to_run(hub, home, no_cloud):
    hub.log_in(home)
    hub.signature_life = 0.3
    loader = fm.read(f"{WIKI}/data").load()
    hub.tokens, hub.refresh_token = {}, None
    no_cloud(FEEDMILL_RETRY_SECONDS=0.3)
    time.sleep(0.3)
    with pytest.raises(fm.DataError, match=r"401(?s:.*)hf auth login"):
        list(loader)


def test_after_one_download_the_ranks_of_a_large_job_start_without_the_hub(hub, tmp_path):
    """The manual's step for a job that is too large for the hub's limits."""
    hub.commits[FIRST] = {f"data/{n}.jsonl": lines(range(n, 4096, 8)) for n in range(8)}
    folder = tmp_path / "wiki"
    command = ["download", "lab/wiki", "--repo-type", "dataset", "--local-dir", folder]
    subprocess.run([sys.executable, "-m", "huggingface_hub.cli.hf", *command], check=True)
    remote = fm.read(WIKI).shuffle().load(rank=7, world_size=1024)
    next(remote)
    state, rest = remote.state_dict(), column(remote)

    hub.server.settle()
    hub.server.log.clear()
    pipe = fm.read(folder).shuffle()
    for rank in range(0, 1024, 64):
        assert column(pipe.load(rank=rank, world_size=1024, threads=1))
    resumed = pipe.load(rank=7, world_size=1024)
    resumed.load_state_dict(state)
    assert column(resumed) == rest != [] and not hub.server.log
