"""Stand-ins for a web server, S3, Google Cloud Storage and Azure, over dicts of bytes."""

import hashlib
import re
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax import saxutils

DATE = "Tue, 01 Dec 2026 00:00:00 GMT"
PAGE = 3


def parts(request):
    url = urlsplit(request.path)
    return unquote(url.path)[1:], dict(parse_qsl(url.query))


def escape(name):
    return saxutils.escape(name, {"\r": "&#13;"})


def tag(content):
    return hashlib.sha256(content).hexdigest()[:16]


def send_file(request, content, ranges=True, headers=None):
    if content is None:
        return request.answer(404)
    headers = {"ETag": f'"{tag(content)}"', "Last-Modified": DATE, **(headers or {})}
    asked = ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
    if not asked:
        return request.answer(200, content, headers)
    start, end = int(asked[1]), min(int(asked[2]) + 1, len(content))
    if start >= end:
        return request.answer(416)
    headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(content)}"
    return request.answer(206, content[start:end], headers)


def page(files, prefix, deep, token, size=PAGE):
    """Some of the names under `prefix`, with a slash after a folder's, and the next token."""
    rests = (name[len(prefix) :] for name in files if name.startswith(prefix))
    names = sorted(
        {prefix + (rest if deep else "".join(rest.partition("/")[:2])) for rest in rests}
    )
    end = int(token or 0) + size
    return names[end - size : end], str(end) if end < len(names) else ""


def bucket(files, list_page):
    """A bucket, given how its cloud words a listing."""

    def handle(request):
        path, query = parts(request)
        key = path.partition("/")[2]
        if request.command == "PUT":
            headers = request.headers
            if key in files and (headers["If-None-Match"] or headers["x-goog-if-generation-match"]):
                return request.answer(412)
            files[key] = request.body
            return request.answer(200, headers={"ETag": f'"{tag(request.body)}"'})
        if request.command == "DELETE":
            return request.answer(404 if files.pop(key, None) is None else 202)
        if request.command == "POST":
            # Azure deletes in batches, which are multipart requests.
            del files[unquote(re.search("DELETE /data/([^ ?]+)", request.body.decode())[1])]
            part = "Content-Type: application/http\r\nContent-ID: 0\r\n\r\nHTTP/1.1 202 Accepted"
            kind = {"Content-Type": "multipart/mixed; boundary=b"}
            return request.answer(202, f"--b\r\n{part}\r\n\r\n\r\n--b--\r\n", kind)
        if key:
            return send_file(request, files.get(key))
        token = query.get("continuation-token") or query.get("marker")
        prefix, deep = query.get("prefix", ""), "delimiter" not in query
        names, token = page(files, prefix, deep, token)
        folders = [not deep and "/" in name[len(prefix) :] for name in names]
        return request.answer(200, list_page(names, folders, token))

    return handle


def amazon(files):
    def entry(name, is_folder):
        if is_folder:
            return f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>"
        return (
            f"<Contents><Key>{escape(name)}</Key><Size>{len(files[name])}</Size><LastModified>"
            f'2026-12-01T00:00:00Z</LastModified><ETag>"{tag(files[name])}"</ETag></Contents>'
        )

    def list_page(names, folders, token):
        entries = "".join(sorted(map(entry, names, folders)))
        more = token and f"<NextContinuationToken>{token}</NextContinuationToken>"
        return f"<ListBucketResult>{entries}{more}</ListBucketResult>"

    return bucket(files, list_page)


# Google's XML API words a listing as S3 does.
google = amazon


def azure(files):
    def entry(name, is_folder):
        if is_folder:
            return f"<BlobPrefix><Name>{escape(name)}</Name></BlobPrefix>"
        return (
            f"<Blob><Name>{escape(name)}</Name><Properties><Last-Modified>{DATE}</Last-Modified>"
            f"<Content-Length>{len(files[name])}</Content-Length><Content-Type>x</Content-Type>"
            f"<Etag>{tag(files[name])}</Etag></Properties></Blob>"
        )

    def list_page(names, folders, token):
        blobs = f"<Blobs>{''.join(sorted(map(entry, names, folders)))}</Blobs>"
        return f"<EnumerationResults>{blobs}<NextMarker>{token}</NextMarker></EnumerationResults>"

    return bucket(files, list_page)
