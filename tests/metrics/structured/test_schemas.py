import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import saiten
from support.harness import scores, value

PERSON = {
    "type": "object",
    "required": ["name"],
    "properties": {"name": {"type": "string"}, "child": {"$ref": "#"}},
}


def test_the_signature_has_the_content_of_the_schema_and_not_its_file(tmp_path):
    table = {"prediction": ['{"name": "a"}', '{"name": "a", "child": {}}', "{", "3"]}
    (tmp_path / "a.json").write_text(json.dumps(PERSON, indent=2))
    (tmp_path / "b.json").write_text('{"type": "object"}')
    metrics = [f"json_valid:schema={tmp_path / name}.json" for name in "ab"]
    first, other, inline = scores(table, [*metrics, {"metric": "json_valid", "schema": PERSON}])
    assert (first["value"], other["value"]) == (0.25, 0.5)
    assert first["details"] == {"broken": 1, "too_slow": 0}
    assert first["signature"] == inline["signature"] != other["signature"]


def test_records_lack_the_keys_that_became_nulls():
    table = {"prediction": [{"name": "a"}, {"name": "b", "child": {"name": "c"}}]}
    assert value(table, {"metric": "json_valid", "schema": PERSON}) == 1


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("absent.json", "cannot be read"),
        ('{"type": "text"}', r"wrong at \$.type"),
        ('{"type": ', "not a JSON Schema"),
        ('{"items": {"$ref": "#/$defs/typo"}}', "not in it"),
    ],
)
def test_a_bad_schema_is_refused(schema, message):
    with pytest.raises(saiten.InputError, match=message):
        value({"prediction": ["1"]}, f"json_valid:schema={schema}")


def test_a_schema_fetches_nothing():
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/schema.json"
        with pytest.raises(saiten.InputError, match="nothing is fetched"):
            value({"prediction": ["1"]}, {"metric": "json_valid", "schema": {"$ref": url}})
        named = {"$schema": url, "$id": url, "type": "integer"}
        assert value({"prediction": ["1"]}, {"metric": "json_valid", "schema": named}) == 1
        server.shutdown()
    assert not asked


def test_a_pattern_that_never_ends_costs_one_row():
    metric = {"metric": "json_valid", "schema": {"pattern": "^(a+)+$"}, "timeout": 0.2}
    [found] = scores({"prediction": ['"aa"', f'"{"a" * 60}!"', '"a"']}, metric)
    assert (found["value"], found["details"]["too_slow"]) == (2 / 3, 1)


@pytest.mark.slow
def test_workers_get_the_schema_and_stop_a_slow_row(tmp_path):
    (tmp_path / "schema.json").write_text('{"pattern": "^(a+)+$"}')
    metric = f"json_valid:schema={tmp_path / 'schema.json'},timeout=0.2,as=valid"
    table = {"prediction": ['"aa"', f'"{"a" * 60}!"', '"a"', '"b"']}
    found = saiten.score(table, metric, workers=1, partition_rows=2)["valid"]
    assert (found.value, found.details["too_slow"]) == (0.5, 1)
