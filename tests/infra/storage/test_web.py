"""Input from web servers and from the Hugging Face Hub, both scripted."""

import json

import fsspec
import pytest

from saiten.flows.run import run_evaluation
from saiten.infra.storage import files
from saiten.infra.storage.files import Folder
from saiten.metrics import InputError
from saiten.tasks.settings.run import Settings
from support.scripted import etag, file_answer, serving

CSV = b"prediction,target\n1,2\n3,3\n"
MISSING = 404, {"X-Error-Code": "EntryNotFound"}, b""


def mae(location, **settings):
    result = run_evaluation(Settings.parse({"input": location, "metrics": ["mae"], **settings}))
    return result.score_list[0].value


@pytest.mark.parametrize("ranges", [True, False])
def test_a_web_server_is_read_whether_or_not_it_knows_ranges(ranges):
    whole = 200, {"ETag": etag(CSV)}, CSV
    with serving(lambda request: file_answer(request, CSV) if ranges else whole) as url:
        assert mae(f"{url}/in.csv") == 0.5
        with files.stat(f"{url}/in.csv").open() as stream:
            stream.seek(11)
            assert (stream.read(6), stream.read()) == (b"target", b"\n1,2\n3,3\n")
        with pytest.raises(InputError, match="only read"):
            Folder(url).write("out", b"")


def test_a_busy_web_server_is_not_taken_for_a_missing_file():
    busy = [(503, {}, b"")] * 2
    with serving(lambda request: busy.pop() if busy else file_answer(request, CSV)) as url:
        assert files.stat(f"{url}/in.csv").size == len(CSV)


@pytest.mark.parametrize(
    ("answer", "message"),
    [((200, {}, CSV), "no ETag or time"), ((403, {}, b""), "403"), (MISSING, "does not exist")],
)
def test_what_a_web_server_will_not_give_is_named(answer, message):
    with serving(lambda request: answer) as url, pytest.raises(InputError, match=message):
        mae(f"{url}/in.csv")


@pytest.mark.slow
def test_a_dataset_on_the_hub_is_read_at_its_present_version(monkeypatch, tmp_path):
    content = [CSV]

    def hub(request):
        """The Hub API's repository, tree, paths-info and resolve endpoints."""
        oid = etag(content[0]).strip('"')
        entries = {
            "data": {"type": "directory", "path": "data", "oid": "0"},
            "data/a.csv": {"type": "file", "path": "data/a.csv", "oid": oid, "size": len(CSV)},
        }
        api = request.path.removeprefix("/api/datasets/team/evals")
        answers = {
            "": {"id": "team/evals"},
            "/tree/main": list(entries.values())[: 1 + (request.query.get("recursive") == "true")],
            "/tree/main/data": [entries["data/a.csv"]],
            "/paths-info/main": [entries["data/a.csv" if b"csv" in request.body else "data"]],
        }
        if api in answers:
            return 200, {}, json.dumps(answers[api]).encode()
        served = request.path == "/datasets/team/evals/resolve/main/data/a.csv"
        return file_answer(request, content[0]) if served else MISSING

    with serving(hub) as url:
        monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": url, "token": False})
        assert mae("hf://datasets/team/evals/data", out=tmp_path) == 0.5
        content[0] = CSV.replace(b"1,2", b"1,9")
        assert mae("hf://datasets/team/evals/data", out=tmp_path) == 4
