"""An S3 server on loopback, and a proxy in front of it that can misbehave. Benchmarks use both."""

import contextlib
import http.client
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LOOPBACK = "127.0.0.1"
KEY_ID, SECRET = "test-key-id", "test-secret-key"


def find_rclone():
    """The one that `scripts/setup.sh` installs, or else one on the path."""
    own = Path(__file__).resolve().parent.parent / ".tools" / "rclone" / "bin"
    return shutil.which("rclone", path=f"{own}{os.pathsep}{os.environ.get('PATH', '')}")


@contextlib.contextmanager
def rclone(root, changing=True):
    """Serves each folder in `root` as a bucket, checking signatures. Yields the port.

    With `changing` it sees files that are put beside it, and gives ETags. That costs much CPU: it
    reads the whole file at each request, and spins on each folder that it has seen.
    """
    # It picks the port itself, since another program could take one that was chosen for it.
    command = [find_rclone(), "serve", "s3", str(root), "--addr", f"{LOOPBACK}:0"]
    command += ["--auth-key", f"{KEY_ID},{SECRET}", "--config", ""]
    command += ["--dir-cache-time", "0s"] if changing else ["--etag-hash", ""]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stderr=log) as server,
    ):
        try:
            address = re.escape(f"//{LOOPBACK}:") + r"([1-9]\d*)\D"
            deadline = time.monotonic() + 120
            while not (found := re.search(address, said := Path(log.name).read_text())):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"`rclone serve s3` (1.73 or later) does not start: {said}")
                time.sleep(0.05)
            yield int(found[1])
        finally:
            server.kill()


def s3_variables(url):
    return {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}


class Request(BaseHTTPRequestHandler):
    """One request, which is passed to the server's `handle`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def dispatch(self):
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        if len(self.body) < length:
            raise ConnectionError("the client has gone in the middle of its request")
        self.server.under_way.add(self)
        self.server.log.append((self.command, self.path, self.headers))
        try:
            self.server.handle(self)
        finally:
            self.server.under_way.remove(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = dispatch

    def answer(self, status, body=b"", headers=None, cut_at=None):
        """With `cut_at`, the connection is closed after so many bytes of the body."""
        body = body.encode() if isinstance(body, str) else body
        self.send_response_only(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        sent = b"" if self.command == "HEAD" else body[:cut_at]
        self.server.sent.append(len(sent))
        self.wfile.write(sent)
        self.close_connection = cut_at is not None

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Calls `handle` with each request, for as long as its `with` block lasts."""

    request_queue_size = 512

    def __init__(self, handle):
        super().__init__((LOOPBACK, 0), Request)
        self.handle, self.log, self.sent, self.under_way = handle, [], [], set()
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def settle(self, quiet=0.3):
        """Waits until no request is under way, and none has come for `quiet` seconds."""
        seen, deadline = None, time.monotonic() + 120
        while self.under_way or seen != len(self.log):
            assert time.monotonic() < deadline, "the requests do not end"
            seen = len(self.log)
            time.sleep(quiet)

    def handle_error(self, request, address):
        """A client that has stopped reading is no fault of the server."""
        with contextlib.suppress(ConnectionError):
            raise

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Proxy(Server):
    """Passes requests on to `port`, unless `meddle` is set to something else."""

    def __init__(self, port):
        self.port, self.meddle = port, self.forward
        super().__init__(lambda request: self.meddle(request))

    def forward(self, request, share=None):
        """With `share`, only that part of the answer's body gets through."""
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.port)) as server:
            server.request(request.command, request.path, request.body or None, request.headers)
            answer = server.getresponse()
            body = answer.read()
        headers = {n: v for n, v in answer.getheaders() if n != "Transfer-Encoding"}
        cut_at = None if share is None else int(len(body) * share)
        request.answer(answer.status, body, headers, cut_at)
