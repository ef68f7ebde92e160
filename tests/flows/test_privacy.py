"""Rows' values go to standard error and secrets go nowhere, whoever else is told of the run."""

import asyncio
import json
import uuid

import pytest

from saiten.flows.api import score
from saiten.infra.quoting import redacted
from saiten.metrics import NUMBER, InputError, RowMean, RunError
from saiten.metrics import score as score_frame
from support.processes import wait_until
from support.scripted import serving
from support.stack import saiten

MARK = "hush"
"""Stands in every value that must stay private. Prefect stores source lines, so none spells one."""
BAD_ROWS = {"target": ["1", "2"], "prediction": ["1", f"{MARK}-text"]}


class Chatty(RowMean):
    """Fails as libraries do, with a row in the text of its error."""

    name = "chatty"

    def inputs(self):
        return {"prediction": NUMBER}

    def scores(self, batch):
        raise KeyError(f"{MARK}-{batch.numbers('prediction')[0]}")


@pytest.fixture
def unmatched(tmp_path):
    """Settings for two files that each have an id which the other lacks."""
    (tmp_path / "in.csv").write_text(f"id,prediction\na,1\nb,2\n{MARK}-1,3\n")
    (tmp_path / "truth.csv").write_text(f"id,target\na,1\nb,4\n{MARK}-2,3\n")
    return {"truth": str(tmp_path / "truth.csv"), "missing": "skip", "unlabelled": "skip"}


@pytest.fixture
def webhook():
    """A URL with a token, and the bodies that it has received."""
    bodies = []
    with serving(lambda request: bodies.append(request.body) or (200, {}, b"")) as url:
        yield f"{url}/{MARK}-token", bodies


@pytest.fixture
def prefect_database(prefect_api, prefect_server):
    """Gives all that the server has stored, once a flow run's last log line has arrived."""
    from prefect import flow, get_run_logger
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    def stored():
        return b"".join(file.read_bytes() for file in prefect_server.folder.glob("prefect.db*"))

    def complete():
        last = uuid.uuid4().hex
        flow(lambda: get_run_logger().warning(last), name="last")()
        EventsWorker.drain_all(timeout=60)
        APILogWorker.drain_all(timeout=60)
        wait_until(lambda: last.encode() in stored(), "the last log line")
        return stored().decode(errors="replace")

    return complete


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("headless.csv", f"{MARK}-a,{MARK}-b\nc,d\n"),
        ("keyed.jsonl", json.dumps({"target": 1, "prediction": {f"{MARK}-a": 1}})),
    ],
    ids=["no header", "values as keys"],
)
def test_values_that_were_taken_for_names_are_private(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=MARK) as caught:
        score(tmp_path / name, "mae")
    assert MARK not in redacted(caught.value.message)


def test_ids_reach_neither_the_webhook_nor_stored_files(tmp_path, unmatched, webhook, capsys):
    url, bodies = webhook
    result = score(tmp_path / "in.csv", "mae", out=tmp_path / "out", webhook=url, **unmatched)
    assert result["mae"].value == 1
    shown = capsys.readouterr().err
    assert f"{MARK}-1" in shown and f"{MARK}-2" in shown
    files = {file.name: file.read_bytes() for file in tmp_path.glob("out/runs/*/*.*")}
    for told in (*bodies, files["result.json"], files["report.html"], repr(result).encode()):
        assert b"that have no prediction: 1" in told
    assert not [told for told in (*bodies, *files.values()) if MARK.encode() in told]


def test_the_command_quotes_ids_once_and_not_in_its_json(tmp_path, unmatched):
    flags = [f"--{name}={value}" for name, value in unmatched.items()]
    done = saiten("score", tmp_path / "in.csv", "-m", "mae", *flags, "--json")
    assert done.stderr.count(f"{MARK}-1") == 1 and done.stderr.isascii()
    assert done.json["warnings"] and MARK not in done.stdout


@pytest.mark.parametrize("function", [score, score_frame])
def test_outside_prefect_an_error_quotes_the_value(function):
    with pytest.raises(InputError, match=f"holds '{MARK}-text'"):
        function(BAD_ROWS, "mae")


@pytest.mark.parametrize("name", ["webhook", "mlflow"])
def test_a_setting_of_the_wrong_type_is_not_quoted(name):
    with pytest.raises(InputError, match=f"'{name}' takes a path or URL") as refusal:
        score(BAD_ROWS, "mae", **{name: {"key": MARK}})
    assert MARK not in str(refusal.value)


def test_prefect_gets_a_warning_without_its_ids_and_parameters_without_secrets(
    tmp_path, unmatched, webhook, prefect_database, capsys
):
    from saiten.flows import evaluate

    url, bodies = webhook
    renamed = evaluate.with_options(name="renamed", retries=0)
    with serving(lambda request: (401, {}, b"{}")) as tracker:
        secrets = {"webhook": url, "mlflow": tracker.replace("//", f"//me:{MARK}@")}
        for flow in (evaluate, renamed):
            flow(input=str(tmp_path / "in.csv"), metrics="mae", **unmatched, **secrets)
    assert len(bodies) == 2 and f"{MARK}-1" in capsys.readouterr().err
    stored = prefect_database()
    assert "that have no prediction: 1" in stored and '"webhook": "********"' in stored
    assert MARK not in stored


@pytest.mark.parametrize(
    "settings",
    [
        {"webhok": f"https://saiten.invalid/{MARK}"},
        {"out": f"s3://key:{MARK}@bucket/out"},
        {"truth": f"https://saiten.invalid/truth.csv?X-Amz-Signature={MARK}"},
        {"truth": {"target": [MARK]}},
    ],
    ids=["mistyped", "password", "signature", "rows"],
)
def test_prefect_stores_no_secret_of_a_setting_that_is_refused(settings, prefect_database):
    from saiten.flows import evaluate

    with pytest.raises(InputError):
        evaluate({"target": [1], "prediction": [1]}, metrics="mae", **settings)
    assert MARK not in prefect_database()


def test_prefect_gets_an_error_without_its_value(prefect_database, capsys):
    from saiten.flows import evaluate

    with pytest.raises(InputError, match="column 'prediction' holds a value, which is not"):
        evaluate(BAD_ROWS, metrics="mae")
    assert f"holds '{MARK}-text'" in capsys.readouterr().err
    stored = prefect_database()
    assert "column 'prediction' holds a value" in stored and MARK not in stored


def test_prefect_gets_only_the_type_and_line_of_another_library_s_error(prefect_database, capsys):
    from saiten.flows import evaluate

    with pytest.raises(RunError, match=r"KeyError in test_privacy.py, line \d+"):
        evaluate({"prediction": [7]}, metrics=[Chatty()])
    assert f"{MARK}-7" in capsys.readouterr().err
    assert MARK not in prefect_database()


@pytest.mark.parametrize("function", [score, score_frame])
def test_a_user_s_own_flow_fails_without_the_value(function, prefect_database, capsys):
    from prefect import flow

    with pytest.raises(InputError, match="holds a value"):
        flow(lambda: function(BAD_ROWS, "mae"), name="own")()
    assert f"{MARK}-text" in capsys.readouterr().err
    assert MARK not in prefect_database()


def test_the_command_tells_prefect_of_a_refusal_without_its_ids(
    tmp_path, unmatched, webhook, prefect_database
):
    flags = ["--truth", unmatched["truth"], "--webhook", webhook[0]]
    env = {"PREFECT_LOGGING_EXTRA_LOGGERS": "saiten"}
    done = saiten("score", tmp_path / "in.csv", "-m", "mae", *flags, env=env)
    assert done.returncode == 2 and done.stderr.count(f"{MARK}-1") == 1
    stored = prefect_database()
    assert "Pass --missing empty" in stored and MARK not in stored


def test_a_deployment_takes_a_webhook_only_as_a_variable(prefect_api):
    from prefect.schedules import Cron

    from saiten.flows import evaluate

    literal = {"settings": {"webhook": f"https://saiten.invalid/{MARK}"}}
    for deploy in (
        lambda: evaluate.to_deployment("night", parameters=literal),
        lambda: asyncio.run(evaluate.ato_deployment("night", parameters=literal)),
        lambda: evaluate.to_deployment("night", schedule=Cron("0 3 * * *", parameters=literal)),
    ):
        with pytest.raises(InputError, match=r"'webhook' holds a secret. Give .* as \$NAME"):
            deploy()
    named = evaluate.to_deployment("night", parameters={"settings": {"webhook": "$HOOK"}})
    assert "$HOOK" in json.dumps(named.parameters)


def test_a_deployment_s_run_warns_of_a_secret_that_prefect_has_stored(
    tmp_path, webhook, prefect_api
):
    from prefect import get_client
    from prefect.flow_engine import run_flow

    from saiten.flows import evaluate

    (tmp_path / "in.csv").write_text("prediction,target\n1,2\n")
    url = webhook[0].replace(MARK, "stored")
    settings = {"input": str(tmp_path / "in.csv"), "metrics": "mae", "webhook": url}
    with get_client(sync_client=True) as client:
        deployment = client.create_deployment(client.create_flow(evaluate), name=uuid.uuid4().hex)
        run = client.create_flow_run_from_deployment(deployment, parameters={"settings": settings})
        [warning] = run_flow(evaluate, flow_run=run, parameters=run.parameters).warnings
        client.delete_deployment(deployment)
    assert "stored the secret in the parameter 'webhook'" in warning and url not in warning


@pytest.mark.parametrize(
    "database", [f"host=db password={MARK}", f"postgresql:/me:{MARK}@db/a", f"me:{MARK}@db/a"]
)
def test_a_database_s_password_is_in_no_parameter(database):
    from saiten.flows import evaluate

    settings = {"input": database, "sql": "SELECT 1"}
    stored = evaluate.serialize_parameters({"config": None, "settings": settings})
    assert stored["settings"] == {"input": "********", "sql": "SELECT 1"}
