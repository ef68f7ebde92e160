"""An OpenAI-compatible server on loopback that answers as a script tells it to."""

import hashlib
import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread

import numpy as np


@dataclass(frozen=True)
class Request:
    body: dict
    headers: Message
    time: float
    attempt: int
    """How many times the same question came before."""

    @property
    def authorization(self):
        return self.headers["Authorization"]

    @property
    def question(self):
        return self.body["messages"][-1]["content"]


@dataclass(frozen=True)
class Response:
    status: int | None
    """None hangs up without a word."""
    body: str = ""
    headers: dict = field(default_factory=dict)
    empty_lines: int = 0
    """How many come before the body, twenty a second, to keep the connection alive."""

    def having(self, **fields):
        """The same with other fields in its JSON body."""
        return replace(self, body=json.dumps({**json.loads(self.body), **fields}))


def reply(content, finish_reason="stop", **fields):
    message = {"role": "assistant", "content": content, **fields}
    choice = {"message": message, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 10, "completion_tokens": 3}
    return Response(200, json.dumps({"choices": [choice], "usage": usage}))


def error(status, message="no", **headers):
    return Response(status, json.dumps({"error": {"message": message}}), headers)


def as_marked(request):
    """Gives a row the score that it is marked with, as in "some text #4"."""
    mark = re.search(r"#(\d+)", request.question)[1]
    return reply(json.dumps({"reason": f"marked {mark}", "score": int(mark)}))


def prefers_higher_mark(request):
    """Of two marked answers the higher wins. Of equal ones, as with many models, the first."""
    first, second = re.findall(r"#(\d+)", request.question)
    winner = "A" if first >= second else "B"
    return reply(json.dumps({"reason": f"{first} against {second}", "winner": winner}))


def failing(response, when):
    return lambda request: response if when(request) else as_marked(request)


def first_row(request):
    return "row 0 " in request.question


def rows(count, mark=4):
    return {"prediction": [f"row {row} #{mark}" for row in range(count)]}


def earlier_file(out, key):
    """Where a release would have stored a verdict: the first under the request, and the second
    under a list of the server's address and the request."""
    name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    (folder := out / "_cache/verdicts" / name[:2]).mkdir(parents=True, exist_ok=True)
    return folder / f"{name[2:]}.json"


class ScriptedJudge(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, script=as_marked):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.lock = script, [], Lock()
        self.in_flight = self.most_in_flight = 0
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def metric(self, **options):
        options = {"model": "m", "rubric": "fluency", **options, "base_url": self.url}
        return "judge:" + ",".join(f"{name}={value}" for name, value in options.items())

    def preference(self, **options):
        return self.metric(**{"rubric": "helpfulness", **options}).replace("judge", "preference", 1)

    def answer(self, body, headers):
        with self.lock:
            attempt = sum(earlier.body["messages"] == body["messages"] for earlier in self.requests)
            self.requests.append(request := Request(body, headers, time.monotonic(), attempt))
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            return self.script(request)
        finally:
            with self.lock:
                self.in_flight -= 1


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.answer(body, self.headers)
        if response.status is None:
            return
        data = response.body.encode()
        length = response.empty_lines + len(data)
        headers = {"Content-Type": "application/json", "Content-Length": length}
        with suppress(ConnectionError):  # the client has given up, or was killed
            self.send_response(response.status)
            for name, value in {**headers, **response.headers}.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            for _ in range(response.empty_lines):
                self.wfile.write(b"\n")
                time.sleep(0.05)
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def ppi_arguments(ratings, labels):
    """For ppi_py: the labels, the ratings of the labelled rows, and those of the others."""
    ratings, labels = np.array(ratings, float), np.array(labels, float)
    labelled = ~np.isnan(labels)
    return labels[labelled], ratings[labelled], ratings[~labelled]


def ppi_estimate(ratings, labels):
    """ppi_py has no value where all rows are labelled or rated alike. The labels' mean is due."""
    from ppi_py import ppi_mean_pointestimate

    known, _, others = arguments = ppi_arguments(ratings, labels)
    if not len(known):
        return None
    if not len(others) or len(set(ratings)) == 1:
        return known.mean()
    return ppi_mean_pointestimate(*arguments).item()
