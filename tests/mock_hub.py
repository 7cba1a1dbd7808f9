"""A stand-in for the Hugging Face hub and its storage, with the data set `lab/wiki`.

The rate limits follow the hub's page on them, and the login follows `huggingface_hub`. That a
redirect is signed for the request's range is in no official page: users of the hub measured it.
"""

import collections
import json
import math
import re
import threading
import time
from urllib.parse import parse_qsl, quote, urlencode

from mock_stores import page, parts, send_file, tag

TOKEN = "hf_secret"


class Hub:
    """`commits` holds each commit's files. The attributes may be changed at any time."""

    def __init__(self, serve, commits, refs=None):
        self.commits, self.refs = commits, refs or {}
        self.page_size, self.signature_life = 3, 3600
        # A free account's requests in each window.
        self.limits, self.window = {"api": 1000, "resolvers": 5000}, 300
        # The files that are kept in git, which the hub serves itself.
        self.in_git = {"README.md", ".gitattributes"}
        self.tokens, self.refresh_token, self.token_life = {TOKEN: math.inf}, None, 3600
        # What has happened, and when each file's address was signed.
        self.seen, self.signed = collections.Counter(), collections.defaultdict(list)
        self.used, self.resets, self.lock = collections.Counter(), {}, threading.Lock()
        self.server, self.storage = serve(self.handle), serve(self.send_stored)

    def log_in(self, home):
        """Writes what `hf auth login` does after a login in the browser."""
        issued = self.issue()
        home.mkdir(exist_ok=True)
        fields = f"hf_token = {issued['access_token']}\nrefresh_token = {self.refresh_token}\n"
        fields += f"expires_at = {int(time.time()) + self.token_life}\n"
        (home / "stored_tokens").write_text(f"[mine]\n{fields}\n[other]\nhf_token = hf_other\n")
        (home / "token").write_text(issued["access_token"])

    def issue(self):
        token = f"hf_oauth_{len(self.tokens)}"
        self.tokens[token], self.refresh_token = time.time() + self.token_life, f"again+{token}"
        return {
            "access_token": token,
            "refresh_token": self.refresh_token,
            "expires_in": self.token_life,
        }

    def renew(self, request):
        form = dict(parse_qsl(request.body.decode()))
        with self.lock:
            if form["refresh_token"] != self.refresh_token or not form["client_id"]:
                self.seen["spent refresh token"] += 1
                return request.answer(400, json.dumps({"error": "invalid_grant"}))
            self.seen["renewal"] += 1
            return request.answer(200, json.dumps(self.issue()))

    def is_over_limit(self, request, quota):
        """A window's time counts from its first refusal, so a slow machine meets the limit too."""
        with self.lock:
            if (now := time.monotonic()) >= self.resets.get(quota, math.inf):
                del self.resets[quota], self.used[quota]
            self.used[quota] += 1
            is_over = self.used[quota] > self.limits[quota]
            self.seen["429" if is_over else quota] += 1
            reset = self.resets.setdefault(quota, now + self.window) if is_over else now
        if is_over:
            state = f'"{quota}";r=0;t={math.ceil(round(reset - now, 6))}'
            request.answer(429, headers={"RateLimit": state})
        return is_over

    def handle(self, request):
        path = parts(request)[0]
        if path == "oauth/token":
            return self.renew(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.tokens.get(token, 0) < time.time():
            self.seen["401"] += 1
            return request.answer(401)
        if self.is_over_limit(request, "resolvers" if "/resolve" in path else "api"):
            return None
        if found := re.fullmatch("api/resolve-cache/datasets/lab/wiki/(.+?)/(.+)", path):
            content = self.commits[found[1]][found[2]]
            return send_file(request, content, headers={"X-Repo-Commit": found[1]})
        if found := re.fullmatch("datasets/lab/wiki/resolve/(.+?)/(.+)", path):
            return self.resolve(request, *found.groups())
        kind, rest = path.removeprefix("api/datasets/lab/wiki/").split("/", 1)
        if kind == "revision":
            commit = rest if rest in self.commits else self.refs.get(rest)
            answer = json.dumps({"id": "lab/wiki", "sha": commit})
            return request.answer(200 if commit else 404, answer)
        return self.send_tree(request, *rest.partition("/")[::2])

    def send_tree(self, request, commit, folder):
        (path, query), files = parts(request), self.commits[commit]
        deep, prefix = query["recursive"].lower() == "true", folder and f"{folder}/"
        names, token = page(files, prefix, deep, query.get("cursor"), self.page_size)
        entries = [
            {"type": "file", "path": name, "size": len(files[name]), "oid": tag(files[name])}
            if name in files
            else {"type": "directory", "path": name[:-1], "oid": "0"}
            for name in names
        ]
        following = f"{self.server.url}/{quote(path)}?{urlencode(query | {'cursor': token})}"
        link = {"Link": f'<{following}>; rel="next"'} if token else {}
        return request.answer(200 if names else 404, json.dumps(entries), link)

    def resolve(self, request, commit, name):
        if (content := self.commits[commit].get(name)) is None:
            return request.answer(404, headers={"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{tag(content)}"'}
        if name in self.in_git:
            location = f"/api/resolve-cache/datasets/lab/wiki/{commit}/{quote(name)}"
            return request.answer(307, headers=headers | {"Location": location})
        self.signed[name].append(now := time.time())
        policy = {"Expires": now + self.signature_life, "range": request.headers.get("Range", "")}
        location = f"{self.storage.url}/{commit}/{quote(name)}?{urlencode(policy)}&sig=hush"
        headers |= {"Location": location, "X-Linked-Size": len(content)}
        return request.answer(302, headers=headers)

    def send_stored(self, request):
        path, policy = parts(request)
        if float(policy["Expires"]) < time.time():
            return request.answer(403, "Auth failed: expired")
        if policy.get("range", request.headers["Range"]) != request.headers["Range"]:
            return request.answer(403, "Auth failed: invalid range")
        commit, name = path.split("/", 1)
        return send_file(request, self.commits[commit][name])
