"""Where buckets behave unlike a disk: endpoints, regions, odd objects and credentials that end."""

import gzip
import itertools
import json
import os
import ssl
import subprocess
import sys
import time

import pytest

import feedmill as fm
import mock_stores
from helpers import column, write
from mock_credentials import Issuer, external_account
from s3_server import s3_variables
from storage_fixtures import batches, failure, ids, lines

FILES = {f"d/{n}.jsonl": lines([n]) for n in range(4)}
ALL = list(range(4))


@pytest.fixture
def cloud(serve, no_cloud):
    """Starts a server, and makes it the endpoint of all three clouds."""

    def start(handle):
        server = serve(handle)
        no_cloud(**s3_variables(server.url), GOOGLE_BASE_URL=server.url, GOOGLE_BEARER_TOKEN="t")
        connection = f"AccountName=lab;BlobEndpoint={server.url};SharedAccessSignature=sig=hush"
        no_cloud(AZURE_STORAGE_CONNECTION_STRING=connection)
        return server

    return start


@pytest.fixture
def issuer(cloud, no_cloud):
    """The issuer of the only credentials that the bucket takes. None are set."""
    issuer = Issuer()
    issuer.bucket = cloud(issuer.guard(mock_stores.amazon(FILES)))
    no_cloud(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="", GOOGLE_BEARER_TOKEN="")
    return issuer


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_an_odd_key_spoils_only_a_read_of_itself(cloud, scheme):
    odd = ["d//0.jsonl", "d/./log.txt", "d/../log.txt", "d/Icon\r"]
    mock = mock_stores.azure if scheme == "az" else mock_stores.amazon
    cloud(mock(FILES | dict.fromkeys(odd, lines([9]))))
    assert ids(f"{scheme}://data/d/*.jsonl") == ALL
    cloud(mock(FILES | {odd[0]: lines([9])}))
    message = failure(f"{scheme}://data/d")
    assert "d//0.jsonl" in message and "a key cannot hold `//`" in message


def test_google_gives_an_object_with_a_content_encoding_as_it_is_stored(cloud, tmp_path):
    files = {f"d/{n:02}.jsonl": gzip.compress(lines(range(n, 400, 40))) for n in range(40)}
    bucket = mock_stores.google(files)

    def handle(request):
        content = files.get(mock_stores.parts(request)[0].removeprefix("data/"))
        if content is None:
            return bucket(request)
        if "gzip" not in request.headers["Accept-Encoding"]:
            return request.answer(200, gzip.decompress(content))
        # Google sends a user's metadata as it was given.
        headers = {"Content-Encoding": "gzip", "x-goog-meta-by": "Zoë".encode().decode("latin-1")}
        return mock_stores.send_file(request, content, headers=headers)

    cloud(handle)
    for name, content in files.items():
        write(tmp_path / name, content)
    assert batches("gs://data/d") == batches(tmp_path / "d")
    assert ids("gs://data/d/07.jsonl") == list(range(7, 400, 40))


@pytest.mark.parametrize("path", ["d", "d/0.jsonl"])
@pytest.mark.parametrize("told_in", ["the body", "answer to HeadBucket"])
def test_the_region_is_found_without_its_header(cloud, told_in, path):
    bucket = mock_stores.amazon(FILES)

    def handle(request):
        if "/eu-north-1/" in request.headers.get("Authorization", ""):
            return bucket(request)
        if told_in == "the body":
            error = "<Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region>"
            return request.answer(400, f"<Error>{error}</Error>")
        if (request.command, request.path) == ("HEAD", "/data"):
            return request.answer(403, headers={"x-amz-bucket-region": "eu-north-1"})
        return request.answer(301, "<Error><Code>PermanentRedirect</Code></Error>")

    cloud(handle)
    assert ids(f"s3://data/{path}")[0] == 0


def test_a_redirect_takes_no_request_to_another_host(cloud, serve):
    other = serve(mock_stores.amazon(FILES))
    cloud(lambda request: request.answer(307, headers={"Location": other.url + request.path}))
    assert "another host is not followed" in failure("s3://data/d")
    assert not other.log


def test_a_directory_bucket_is_listed_by_whole_folders(cloud):
    bucket = mock_stores.amazon(FILES | {"d/x.jsonl": lines([9]), "d/s1.jsonl": lines([5])})

    def handle(request):
        if not mock_stores.parts(request)[1].get("prefix", "/").endswith("/"):
            return request.answer(400, "<Error><Code>InvalidRequest</Code></Error>")
        return bucket(request)

    cloud(handle)
    assert ids("s3://data--use1-az4--x-s3/d/s*.jsonl") == [5]


def test_a_private_authority_is_trusted_if_it_is_named(cloud, no_cloud, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab"
    command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = cloud(mock_stores.amazon(FILES))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    no_cloud(AWS_ENDPOINT_URL=server.url.replace("http", "https"), FEEDMILL_RETRY_SECONDS=0.1)
    assert "certificate" in failure("s3://data/d")
    no_cloud(AWS_CA_BUNDLE=certificate, FEEDMILL_RETRY_SECONDS=20)
    assert ids("s3://data/d") == ALL
    no_cloud(AWS_CA_BUNDLE=tmp_path / "none.pem")
    assert "no certificate can be read from" in failure("s3://data/d")


def test_no_failure_at_the_start_is_taken_for_an_answer(cloud):
    """A table's log is looked for, and a look that fails must not pass for finding none."""
    files = {"t/day=1/a.parquet": b"PAR1", f"t/_delta_log/{0:020}.json": b"{}"}
    bucket = mock_stores.amazon(files)
    server = cloud(bucket)
    assert "Delta Lake" in failure("s3://data/t/day=1/*.parquet", fm.Error)
    server.handle = lambda r: r.answer(400) if "_delta_log" in r.path else bucket(r)
    assert "cannot be listed: the server answered 400" in failure("s3://data/t/day=1/*.parquet")


def use_process(url, folder):
    """Makes the default profile's `credential_process` fetch its keys from `url`."""
    code = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
    line = f"'{sys.executable}' -S -c '{code}' {url}"
    write(folder / "config", f"[default]\ncredential_process = {line}\n")


@pytest.fixture(params=["process", "container", "web identity", "federation"])
def source(request, issuer, serve, no_cloud, tmp_path):
    """The service that gives out credentials in one of these ways. Its `data` is the bucket."""
    kind = request.param
    handles = {
        "process": lambda request: request.answer(200, json.dumps(issuer.aws_keys())),
        "container": issuer.container,
        "web identity": issuer.amazon_sts,
        "federation": issuer.google,
    }
    server = serve(handles[kind])
    server.data = "gs://data/d" if kind == "federation" else "s3://data/d"
    if kind == "process":
        use_process(server.url, tmp_path)
    elif kind == "container":
        no_cloud(AWS_CONTAINER_CREDENTIALS_FULL_URI=server.url)
    elif kind == "web identity":
        no_cloud(AWS_WEB_IDENTITY_TOKEN_FILE=write(tmp_path / "identity", "t"), AWS_ROLE_ARN="r")
        no_cloud(AWS_ENDPOINT_URL_STS=server.url)
    else:
        file = write(tmp_path / "adc.json", json.dumps(external_account(server.url, tmp_path)))
        no_cloud(GOOGLE_APPLICATION_CREDENTIALS=file)
    return server


def test_credentials_are_renewed_before_they_end(issuer, source):
    issuer.life = 2
    assert ids(source.data) == ALL
    time.sleep(1.1)
    # On a busy machine, such short-lived keys may have ended on their way.
    issuer.life, issuer.refusals, issued = 3600, 0, len(issuer.ends)
    assert ids(source.data) == ids(source.data) == ALL
    assert len(issuer.ends) == issued + 1 and not issuer.refusals


def test_credentials_are_renewed_after_a_refusal_though_their_service_falters(issuer, source):
    assert ids(source.data) == ALL
    issuer.revoke_all()
    handle, troubles = source.handle, iter(["Throttling", "InvalidIdentityToken"])

    def falter(request):
        code = next(troubles, None)
        request.answer(400, f"<Error><Code>{code}</Code></Error>") if code else handle(request)

    source.handle = falter
    assert ids(f"{source.data}/0.jsonl") == [0]
    assert issuer.refusals and next(troubles, None) is None


def test_wrong_credentials_fail_at_the_start_without_a_wait(issuer, source):
    source.handle = lambda request: request.answer(403, "hush")
    message = failure(source.data)
    assert "no credentials can be had" in message and "hush" not in message
    assert len(source.log) == 1 and not issuer.bucket.log


def test_a_throttled_token_service_is_asked_again_at_the_start(issuer, serve, no_cloud, tmp_path):
    turns, error = itertools.count(), "<ErrorResponse><Error><Code>Throttling</Code>"
    sts = serve(lambda r: issuer.amazon_sts(r) if next(turns) else r.answer(400, error))
    no_cloud(AWS_WEB_IDENTITY_TOKEN_FILE=write(tmp_path / "identity", "t"), AWS_ROLE_ARN="r")
    no_cloud(AWS_ENDPOINT_URL_STS=sts.url)
    assert ids("s3://data/d") == ALL


def test_keys_in_variables_cannot_be_renewed_so_their_end_is_final(issuer, no_cloud):
    no_cloud(AWS_ACCESS_KEY_ID=issuer.issue()[0], AWS_SECRET_ACCESS_KEY="s")
    loader = fm.read("s3://data/d").load()
    issuer.revoke_all()
    with pytest.raises(fm.DataError, match=r"\(ExpiredToken\)\n"):
        column(loader)


def test_a_containers_token_may_come_from_a_variable(issuer, serve, no_cloud):
    agent = serve(issuer.container)
    no_cloud(AWS_CONTAINER_CREDENTIALS_FULL_URI=agent.url, AWS_CONTAINER_AUTHORIZATION_TOKEN="me")
    assert ids("s3://data/d") == ALL
    assert [headers["Authorization"] for *_, headers in agent.log] == ["me"]


@pytest.mark.parametrize("kind", ["by a URL", "acting", "a login acting", "by gcloud"])
def test_googles_files_without_a_key_give_tokens(issuer, serve, no_cloud, tmp_path, kind):
    url = serve(issuer.google).url
    account, acting = external_account(url, tmp_path), f"{url}/act"
    if kind == "by a URL":
        form = {"type": "json", "subject_token_field_name": "value"}
        headers = {"Metadata": "True"}
        account["credential_source"] = {"url": f"{url}/subject", "headers": headers, "format": form}
    elif kind == "acting":
        account["service_account_impersonation_url"] = acting
    elif kind == "a login acting":
        login = {"type": "authorized_user", "token_uri": f"{url}/token", "refresh_token": "again/1"}
        login |= {"client_id": "id", "client_secret": "hush"}
        account = {"type": "impersonated_service_account", "source_credentials": login}
        account |= {"service_account_impersonation_url": acting, "delegates": []}
    else:
        account["credential_source"] = {"executable": {"command": "true"}}
        write(tmp_path / "gcloud", f"#!/bin/sh\necho {issuer.issue()[0]}\n").chmod(0o755)
        no_cloud(PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    no_cloud(GOOGLE_APPLICATION_CREDENTIALS=write(tmp_path / "adc.json", json.dumps(account)))
    assert ids("gs://data/d") == ALL
    assert issuer.bucket.log[-1][2]["Authorization"].endswith(".robot") == ("acting" in kind)

    issuer.bucket.handle = mock_stores.google(FILES)
    no_cloud(GOOGLE_SKIP_SIGNATURE="true")
    assert ids("gs://data/d") == ALL and not issuer.bucket.log[-1][2]["Authorization"]
