"""Reading from buckets and web servers."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest

import feedmill as fm
import mock_stores
from helpers import column, python, write, write_jsonl
from s3_server import KEY_ID, SECRET
from storage_fixtures import batches, failure, ids, lines, records


def fill(folder, files=4, each=300, size=1000, suffix=".jsonl"):
    for n in range(files):
        write_jsonl(folder / f"{n:04}{suffix}", records(range(n * each, (n + 1) * each), size))


@pytest.mark.parametrize("suffix", [".jsonl", ".jsonl.gz", ".jsonl.zst"])
def test_a_bucket_gives_the_batches_of_the_disk_and_shares_its_states(s3, suffix):
    fill(s3.folder / "wiki", suffix=suffix)
    expected = batches(s3.folder / "wiki")
    assert batches(f"{s3.bucket}/wiki") == expected
    local, remote = (
        fm.read(f"{place}/wiki").shuffle().batch(50).load(seed=1)
        for place in (s3.folder, s3.bucket)
    )
    local.advance(7)
    remote.load_state_dict(local.state_dict())
    assert next(remote)["id"].tolist() == next(local)["id"].tolist() == expected[7][0]
    [[(path, line)], *_], [[(local_path, local_line)], *_] = remote.origins(), local.origins()
    assert (path, line) == (local_path.replace(str(s3.folder), s3.bucket), local_line)


def test_small_windows_are_fetched_side_by_side_and_resume_exactly(s3):
    fill(s3.folder, files=2, each=30, size=4000)
    waiting, crowded = [], threading.Event()

    def meddle(request):
        waiting.append(request)
        if len(waiting) > 4:
            crowded.set()
        crowded.wait(0.5)
        waiting.remove(request)
        s3.forward(request)

    remote, local = (fm.read(place).shuffle(buffer=1).repeat(2) for place in (s3.bucket, s3.folder))
    loader, resumed, expected = remote.load(), remote.load(), column(local)
    s3.meddle = meddle
    loader.advance(50)
    assert crowded.is_set()
    state = loader.state_dict()
    del loader
    s3.meddle = s3.forward
    resumed.load_state_dict(state)
    assert column(resumed) == expected[50:]


def test_a_listing_goes_on_beyond_a_thousand_objects(s3):
    # rclone reads an object's folder for each request, so the folders are kept small.
    for n in range(1100):
        write_jsonl(s3.folder / "/".join(f"{n:04}") / "a.jsonl", records([n]))
    assert batches(s3.bucket) == batches(s3.folder)
    assert any("continuation-token" in path for _, path, _ in s3.log)


def test_patterns_mean_what_they_do_on_a_disk(s3):
    names = ["a", "b1", "b2", "x/c", "x/y/d", "x.y/e", "z/c", "z/.f", ".g/h", "odd [1]+%20é/i"]
    for n, name in enumerate(names):
        write_jsonl(s3.folder / f"{name}.jsonl", records([n]))
    write(s3.folder / "x" / "_SUCCESS", "")
    patterns = ["", "a.jsonl", "x", "x/", "*.jsonl", "b?.jsonl", "b[2-9]*", "*/c.jsonl", "x*", "**"]
    patterns += ["**/[cd].jsonl", "x/**/*.jsonl", "b{1..2}.jsonl", "{z,x}"]
    for pattern in [*patterns, "odd [1]+%20é", "odd [1]+%20é/*.jsonl", "odd*"]:
        assert ids(f"{s3.bucket}/{pattern}") == ids(f"{s3.folder}/{pattern}"), pattern
    assert ids([f"{s3.bucket}/b1.jsonl", f"{s3.bucket}/*.jsonl"]) == [0, 1, 2]
    assert f"`{s3.bucket}/x/` holds `c.jsonl`" in failure(f"{s3.bucket}/x/cc.jsonl")
    assert "no file matches" in failure(f"{s3.bucket}/b{{1..3}}.jsonl")
    assert "NoSuchBucket" in failure(f"{s3.bucket}-not/x")


@pytest.mark.parametrize("suffix", [".jsonl", ".jsonl.gz"])
def test_cut_connections_and_refusals_change_nothing(s3, suffix):
    fill(s3.folder, suffix=suffix)
    turns = itertools.count()

    def meddle(request):
        match next(turns) % 7:
            case 0:
                request.answer(503, "<Error><Code>SlowDown</Code></Error>")
            case 2:
                request.close_connection = True
            case 3:
                request.answer(429)
            case 1 | 5:
                s3.forward(request, share=0.5)
            case _:
                s3.forward(request)

    s3.meddle = meddle
    assert batches(s3.bucket) == batches(s3.folder)
    assert next(turns) > 14


def test_a_download_goes_on_from_the_broken_byte(s3):
    fill(s3.folder, files=1)
    loader, size = fm.read(s3.bucket).load(), (s3.folder / "0000.jsonl").stat().st_size
    s3.settle()  # The download of the first records, a sample, may still be ending.
    shares = iter([0.5, 0.5])
    s3.meddle, s3.log[:] = lambda request: s3.forward(request, next(shares, None)), []
    assert column(loader) == list(range(300))
    starts = [0, size // 2, size // 2 + (size - size // 2) // 2]
    assert [headers["Range"] for *_, headers in s3.log] == [f"bytes={n}-{size - 1}" for n in starts]


@pytest.mark.parametrize("header", [{"Retry-After": "1"}, {"RateLimit": '"api";r=0;t=1'}])
def test_a_rate_limit_is_waited_out(serve, header):
    times = []

    def handle(request):
        times.append(time.monotonic())
        limited = len(times) == 1
        request.answer(429, headers=header) if limited else mock_stores.send_file(
            request, lines([1])
        )

    assert ids(f"{serve(handle).url}/a.jsonl") == [1]
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("suffix", [".jsonl", ".jsonl.gz"])
def test_a_failing_store_is_given_up_and_never_skipped(s3, no_cloud, suffix):
    fill(s3.folder, files=1, suffix=suffix)
    loader = fm.read(s3.bucket).load(errors="skip")
    s3.meddle = lambda request: request.answer(500)
    no_cloud(FEEDMILL_RETRY_SECONDS=0.3)
    with pytest.raises(
        fm.DataError, match=r"0000.jsonl.*500 Internal.*given up after \d+ attempts"
    ):
        list(loader)


def test_a_wrong_address_fails_soon(no_cloud):
    no_cloud(FEEDMILL_RETRY_SECONDS=0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/a.jsonl"
        assert "no connection was made" in failure(url)
    assert "the schemes are" in failure("ftp://127.0.0.1/a.jsonl", fm.RecipeError)


@pytest.mark.parametrize("change", ["replaced", "changed from", "deleted"])
def test_an_object_that_changes_mid_run_is_an_error(s3, change):
    file = write(s3.folder / "a.jsonl", '{"id": 1}\n')
    loader = fm.read(s3.bucket).load(errors="skip")
    file.unlink()
    if change != "deleted":
        write(file, '{"id": 2}\n' if change == "replaced" else '{"id": 22}\n')
    with pytest.raises(fm.DataError, match=f"a.jsonl.*{change}.*mid-run"):
        list(loader)


@pytest.mark.parametrize("suffix", [".jsonl", ".jsonl.zst"])
def test_a_rank_downloads_about_its_own_share(s3, suffix):
    fill(s3.folder, files=16, each=120, size=8000, suffix=suffix)
    share, seen = sum(file.stat().st_size for file in s3.folder.iterdir()) / 4, []
    # The start of each compressed file is read to weigh it.
    weighed = 16 * (256 << 10) if suffix.endswith(".zst") else 0
    for rank in range(4):
        loader = fm.read(s3.bucket).keep("id").load(rank=rank, world_size=4)
        s3.settle()  # The download of the first records, a sample, may still be ending.
        s3.sent.clear()
        seen += column(loader)
        assert 0.9 * share < sum(s3.sent) - weighed < 1.25 * share
    assert sorted(seen) == list(range(16 * 120))


def test_dropping_a_loader_ends_its_retries(s3):
    fill(s3.folder, files=2)
    loader = fm.read(s3.bucket).load()
    s3.meddle, s3.log[:] = lambda request: request.answer(503), []
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.15)
        next(loader)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    del loader
    # A request that was still being retried would by now pause for at most 1.6 seconds.
    time.sleep(1.2)
    requests = len(s3.log)
    time.sleep(2)
    assert len(s3.log) == requests


def test_ctrl_c_ends_a_listing_that_is_being_retried(s3):
    s3.meddle = lambda request: request.answer(503, headers={"Retry-After": "15"})
    # A shell starts a background job with the signal ignored.
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"{heeding}; import feedmill; feedmill.read('{s3.bucket}').load()"
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        while not s3.log and child.poll() is None:
            time.sleep(0.02)
        child.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in child.communicate(timeout=10)[1]
    assert len(s3.log) == 1


def test_a_child_of_fork_reads_on(s3):
    fill(s3.folder, suffix=".jsonl.gz")
    code = """
import os, sys, feedmill as fm
loader = fm.read(sys.argv[1]).keep("id").load()
next(loader)
child = os.fork()
os.write(1, b"%d " % sum(record["id"] for record in loader))
os.waitpid(child, 0) if child else os._exit(0)
"""
    assert python(code, s3.bucket).stdout.split() == [str(sum(range(1200)))] * 2


def test_keys_come_from_a_profile_and_are_never_shown(s3, no_cloud, monkeypatch, tmp_path):
    write_jsonl(s3.folder / "a.jsonl", records([7]))
    no_cloud(AWS_SECRET_ACCESS_KEY="wrong-secret")
    message = failure(s3.bucket)
    assert "403" in message and "credentials" in message
    assert KEY_ID not in message and "wrong-secret" not in message

    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    keys = {"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET}
    printed = write(tmp_path / "printed", json.dumps(keys))
    write(tmp_path / "keys", f"[a]\naws_access_key_id = {KEY_ID}\naws_secret_access_key={SECRET}\n")
    config = f"[profile a]\nregion = eu-west-3\n[profile b]\ncredential_process = cat '{printed}'\n"
    write(tmp_path / "config", f"{config}[profile c]\ncredential_process = echo {SECRET}\n")
    for profile, region in [("a", "eu-west-3"), ("b", "us-east-1")]:
        no_cloud(AWS_PROFILE=profile)
        assert ids(s3.bucket) == [7]
        assert f"/{region}/s3/" in s3.log[-1][2]["Authorization"]
    no_cloud(AWS_PROFILE="c")
    assert "gives no keys" in failure(s3.bucket) and SECRET not in failure(s3.bucket)
    no_cloud(AWS_PROFILE="d")
    assert "there is no profile `d`" in failure(s3.bucket)
    assert "a/b" not in failure(f"s3://{KEY_ID}:a/b@bucket/a.jsonl", fm.RecipeError)


GIVES_UP = """
import os, signal, sys, threading, feedmill as fm
def interrupt():
    with open(sys.argv[2]) as pipe:
        os.kill(os.getpid(), signal.SIGINT)
        # The pipe ends when the command does.
        pipe.read()
    print("killed")
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
try:
    fm.read(sys.argv[1]).load()
except KeyboardInterrupt:
    pass
"""


def test_a_credential_command_ends_with_the_wait_for_it(s3, no_cloud, monkeypatch, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    script = write(tmp_path / "slow", f"exec 3> '{pipe}'\nexec sleep 300\n")
    write(tmp_path / "config", f"[default]\ncredential_process = sh '{script}'\n")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert python(GIVES_UP, s3.bucket, pipe).stdout == "killed\n"


def test_the_metadata_service_is_asked_only_if_that_is_allowed(s3, serve, no_cloud, monkeypatch):
    keys = {"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET, "Token": "t"}
    keys["Expiration"] = "2999-01-01T00:00:00Z"
    metadata = serve(lambda r: r.answer(200, json.dumps(keys) if r.path.endswith("/it") else "it"))
    no_cloud(AWS_EC2_METADATA_SERVICE_ENDPOINT=metadata.url)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    write_jsonl(s3.folder / "a.jsonl", records([7]))
    s3.meddle = lambda r: s3.forward(r) if r.headers["Authorization"] else r.answer(403)
    assert "no credentials were found" in failure(s3.bucket)
    assert not metadata.log
    no_cloud(AWS_EC2_METADATA_DISABLED="false")
    assert ids(s3.bucket) == [7]
    assert metadata.log


def test_a_bucket_is_followed_to_its_region(s3):
    write_jsonl(s3.folder / "a.jsonl", records([7]))

    def meddle(request):
        if "/ap-south-2/" in request.headers["Authorization"]:
            return s3.forward(request)
        return request.answer(301, headers={"x-amz-bucket-region": "ap-south-2"})

    s3.meddle = meddle
    assert ids(s3.bucket) == [7]


@pytest.mark.parametrize("cloud", ["gs", "az"])
def test_google_and_azure_are_read_and_written(serve, no_cloud, cloud):
    files = {f"in/{n // 3}/{n}.jsonl": lines([n]) for n in range(7)} | {"in/v1.0/": b""}
    files["in/v1.0/7.jsonl"] = lines([7])
    server = serve((mock_stores.google if cloud == "gs" else mock_stores.azure)(files))
    no_cloud(GOOGLE_BASE_URL=server.url, GOOGLE_BEARER_TOKEN="hush")
    connection = f"AccountName=lab;BlobEndpoint={server.url};SharedAccessSignature=sv=1&sig=hush"
    no_cloud(AZURE_STORAGE_CONNECTION_STRING=connection)
    assert ids(f"{cloud}://data/in") == ids(f"{cloud}://data/in/*/*.jsonl") == list(range(8))
    assert all("hush" in f"{path}{headers}" for _, path, headers in server.log)

    assert fm.read(f"{cloud}://data/in").write(f"{cloud}://data/out", lanes=2).complete
    assert ids(f"{cloud}://data/out") == list(range(8))
    assert len([name for name in files if name.startswith("out/")]) == 3

    server.handle = lambda request: request.answer(403, f"<Message>{request.path}</Message>")
    assert "403" in failure(f"{cloud}://data/in") and "hush" not in failure(f"{cloud}://data/in")


@pytest.mark.parametrize("ranges", [True, False])
def test_a_web_server_is_read_with_or_without_ranges(serve, tmp_path, ranges):
    fill(tmp_path, suffix=".jsonl")
    write(tmp_path / "0004.jsonl", "")

    def handle(request):
        file = tmp_path / mock_stores.parts(request)[0]
        mock_stores.send_file(request, file.read_bytes() if file.is_file() else None, ranges)

    url = serve(handle).url
    assert batches(f"{url}/{{0000..0004}}.jsonl") == batches(tmp_path)
    assert "does not list its files" in failure(f"{url}/*.jsonl")


def test_a_signed_url_keeps_its_secrets(serve):
    def handle(request):
        number = int(mock_stores.parts(request)[1]["n"])
        mock_stores.send_file(request, lines([number]) + b"{broken\n" * (number == 3))

    server = serve(handle)
    url = server.url.replace("//", "//me:hush@") + "/a.jsonl?sig=hush&n="
    pipe = fm.mix(fm.read(url + "{1..2}"), fm.read(url + "4"))
    loader = pipe.load()
    assert next(loader)["id"] in (1, 4)
    assert loader.origins() == [[(f"{server.url}/a.jsonl", 1)]]
    assert ids(url + "{1..2}") == [1, 2]
    assert all(headers["Authorization"] and "sig=hush" in path for _, path, headers in server.log)
    shown = [loader.state_dict(), loader.stats(), pipe.explain(), failure(url + "3")]
    with pytest.raises(fm.RecipeError, match="`format`") as misplaced:
        fm.read(url + "1", url + "2")
    shown.append(str(misplaced.value))
    with pytest.raises(fm.RecipeError) as caught:
        fm.Pipeline(f'read("{url}1") | keep("nothing") | wher')
    server.handle = lambda request: request.answer(403, request.path)
    assert "may have expired" in failure(url + "1")
    with pytest.raises(fm.RecipeError, match="separate arguments") as listed:
        fm.mix([pipe])
    shown += [str(listed.value), failure(url.replace("me:", "me:a/") + "1", fm.RecipeError)]
    assert "hush" not in str([*shown, str(caught.value), failure(url + "1")])
