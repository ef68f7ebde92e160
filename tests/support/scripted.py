"""HTTP servers on loopback whose every answer a test writes."""

import hashlib
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes


@contextmanager
def serving(answer):
    """The URL of a server. `answer` takes a `Request`, and gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self):
            url, sent = (
                urlsplit(self.path),
                self.rfile.read(int(self.headers["Content-Length"] or 0)),
            )
            request = Request(
                self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, sent
            )
            status, headers, body = answer(request)
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def etag(content):
    return f'"{hashlib.md5(content).hexdigest()}"'


def file_answer(request, content):
    """As RFC 9110 has it, with or without a range."""
    if not (wanted := request.headers["Range"]):
        return 200, {"ETag": etag(content)}, content
    first, last = wanted.removeprefix("bytes=").split("-")
    return 206, {"ETag": etag(content)}, content[int(first) : int(last or len(content)) + 1]


def s3_error(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()


class ScriptedS3:
    """One bucket, after Amazon's API reference. Where `fault` gives an answer, that is sent."""

    def __init__(self):
        self.objects, self.requests, self.page_size = {}, [], 1000
        self.fault = lambda request, key: None

    def __call__(self, request):
        self.requests.append(request)
        key = request.path.removeprefix("/bucket").removeprefix("/")
        if answer := self.fault(request, key):
            return answer
        if "list-type" in request.query:
            return 200, {}, self._page(request.query).encode()
        if request.method == "PUT":
            self.objects[key] = request.body
            return 200, {"ETag": etag(request.body)}, b""
        if request.method == "DELETE":
            self.objects.pop(key, None)
            return 204, {}, b""
        if key not in self.objects:
            return s3_error(404, "NoSuchKey")
        return file_answer(request, self.objects[key])

    def _page(self, query):
        prefix, start = query.get("prefix", ""), int(query.get("continuation-token", 0))
        rows, after = {}, query.get("start-after", "")
        for key in sorted(key for key in self.objects if key.startswith(prefix) and key > after):
            folder, slash, _ = key.removeprefix(prefix).partition("/")
            if slash and query.get("delimiter"):
                common = escape(f"{prefix}{folder}/")
                rows[common] = f"<CommonPrefixes><Prefix>{common}</Prefix></CommonPrefixes>"
            else:
                rows[key] = (
                    f"<Contents><Key>{escape(key)}</Key><Size>{len(self.objects[key])}</Size>"
                    f"<ETag>{etag(self.objects[key])}</ETag>"
                    "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
                )
        end = start + self.page_size
        token = f"<NextContinuationToken>{end}</NextContinuationToken>" if end < len(rows) else ""
        return (
            f"<ListBucketResult><IsTruncated>{str(bool(token)).lower()}</IsTruncated>{token}"
            f"{''.join(list(rows.values())[start:end])}</ListBucketResult>"
        )
