"""An hour of a job, at 300 times the speed, on stores that expire, limit and cut what they can."""

import functools
import itertools
import json
import time

import feedmill as fm
import mock_stores
from helpers import write
from mock_credentials import Issuer, external_account
from storage_fixtures import lines

MINUTE = 0.2


def faltering(handle):
    """Of ten requests, one is dropped, one is refused and one is cut off."""
    turns = itertools.count(1)

    def falter(request):
        match next(turns) % 10:
            case 0:
                request.close_connection = True
            case 3:
                request.answer(503, "<Error><Code>SlowDown</Code></Error>")
            case 6:
                request.answer = functools.partial(request.answer, cut_at=200)
                handle(request)
                del request.answer
            case _:
                handle(request)

    return falter


def test_an_hour_gives_the_batches_of_a_local_run(serve, serve_hub, no_cloud, tmp_path):
    files = {}
    for n in range(18):
        name = ["hub/{}.jsonl", "s3/{}.jsonl.gz", "gs/{}.jsonl"][n % 3].format(n)
        files[name] = write(tmp_path / name, lines(range(n * 40, n * 40 + 40), 400)).read_bytes()

    hub = serve_hub({"a" * 40: files}, {"main": "a" * 40})
    hub.window, hub.limits["resolvers"] = 5 * MINUTE, 2
    hub.signature_life, hub.token_life = 15 * MINUTE, round(20 * MINUTE)
    hub.storage.handle = faltering(hub.send_stored)
    hub.log_in(tmp_path / "hf")
    amazon, google = Issuer(life=15 * MINUTE), Issuer(life=round(15 * MINUTE))
    account = json.dumps(external_account(serve(google.google).url, tmp_path))
    no_cloud(
        HF_TOKEN="",
        AWS_ENDPOINT_URL=serve(amazon.guard(faltering(mock_stores.amazon(files)))).url,
        AWS_CONTAINER_CREDENTIALS_FULL_URI=serve(amazon.container).url,
        GOOGLE_BASE_URL=serve(google.guard(faltering(mock_stores.google(files)))).url,
        GOOGLE_APPLICATION_CREDENTIALS=write(tmp_path / "adc.json", account),
    )

    def load(*places):
        sources = [fm.read(place).shuffle().repeat() for place in places]
        return fm.mix(*sources).batch(120).load(seed=1, threads=1)

    remote = load("hf://datasets/lab/wiki/hub", "s3://data/s3", "gs://data/gs")
    local = load(tmp_path / "hub", tmp_path / "s3", tmp_path / "gs")
    for minute in range(60):
        found, expected = next(remote), next(local)
        assert all(found[key].tolist() == expected[key].tolist() for key in ("id", "text"))
        if minute == 30:
            amazon.revoke_all()
            google.revoke_all()
        time.sleep(MINUTE)

    assert len(hub.signed) == 6
    for times in hub.signed.values():
        assert len(times) >= 2
        assert all(b - a >= hub.signature_life for a, b in itertools.pairwise(times))
    assert hub.seen["429"] and hub.seen["renewal"] >= 2 and not hub.seen["spent refresh token"]
    assert min(len(amazon.ends), len(google.ends)) >= 4
