"""Stand-ins for the services that give out keys and tokens, after botocore and google-auth."""

import json
import re
import threading
import time
from datetime import datetime, timezone
from urllib.parse import parse_qsl

from helpers import write
from mock_stores import parts


def stamp(seconds):
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat()


class Issuer:
    """Gives out credentials that last for `life` seconds, and guards a bucket with them."""

    def __init__(self, life=3600):
        self.life, self.ends, self.refusals, self.lock = life, {}, 0, threading.Lock()

    def issue(self):
        with self.lock:
            self.ends[name := f"issued-{len(self.ends)}"] = time.time() + self.life
            return name, stamp(self.ends[name])

    def revoke_all(self):
        with self.lock:
            self.ends = dict.fromkeys(self.ends, 0)

    def guard(self, handle):
        def guarded(request):
            authorization = request.headers.get("Authorization", "")
            found = re.search(r"issued-\d+", authorization)
            if found and self.ends[found[0]] > time.time():
                return handle(request)
            self.refusals += 1
            if authorization.startswith("AWS4"):
                return request.answer(400, "<Error><Code>ExpiredToken</Code></Error>")
            return request.answer(401, "<Error><Code>AuthenticationRequired</Code></Error>")

        return guarded

    def aws_keys(self, token_field="SessionToken"):
        name, end = self.issue()
        return {"AccessKeyId": name, "SecretAccessKey": "s", token_field: "t", "Expiration": end}

    def container(self, request):
        request.answer(200, json.dumps(self.aws_keys("Token")))

    def amazon_sts(self, request):
        assert parts(request)[1]["Action"] == "AssumeRoleWithWebIdentity"
        keys = "".join(f"<{name}>{value}</{name}>" for name, value in self.aws_keys().items())
        result = "AssumeRoleWithWebIdentityResult"
        request.answer(200, f"<R><{result}><Credentials>{keys}</Credentials></{result}></R>")

    def google(self, request):
        """Another provider's `/subject`, Google's `/token` and a service account's `/act`."""
        path, headers = parts(request)[0], request.headers
        if path == "subject" and headers["Metadata"] == "True":
            return request.answer(200, json.dumps({"value": "outside+token"}))
        if path == "act" and "issued-" in headers["Authorization"]:
            assert json.loads(request.body)["lifetime"] == "3600s"
            name, end = self.issue()
            return request.answer(
                200, json.dumps({"accessToken": f"{name}.robot", "expireTime": end})
            )
        form = dict(parse_qsl(request.body.decode()))
        exchange = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "subject_token": "outside+token",
            "audience": "//pool",
            "scope": "https://www.googleapis.com/auth/cloud-platform",
        }
        login = {"grant_type": "refresh_token", "refresh_token": "again/1"}
        if form not in (exchange, login | {"client_id": "id", "client_secret": "hush"}):
            return request.answer(400, json.dumps({"error": "invalid_grant"}))
        return request.answer(
            200, json.dumps({"access_token": self.issue()[0], "expires_in": self.life})
        )


def external_account(url, folder):
    """The content of a credential file for workload identity federation."""
    return {
        "type": "external_account",
        "audience": "//pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{url}/token",
        "credential_source": {"file": str(write(folder / "subject", "outside+token"))},
    }
