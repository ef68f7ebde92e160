"""--mlflow, against MLflow's own store on SQLite."""

import os
import socket
from unittest.mock import patch

import pytest

from saiten.flows.api import load, score
from saiten.metrics import InputError
from support.scripted import serving

pytestmark = pytest.mark.slow
FRAME = {
    "system": ["a@b", "a_at_b"],
    "shop": ["..", ".."],
    "prediction": [["x"], ["y"]],
    "relevant": [["x"], ["x"]],
}


@pytest.fixture(autouse=True)
def own_folder_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with patch.dict(os.environ, MLFLOW_DISABLE_TELEMETRY="true"):
        yield


def test_a_run_has_the_scores_the_settings_and_the_report(tmp_path):
    from mlflow import MlflowClient

    uri = f"sqlite:///{tmp_path}/mlflow.db"
    result = score(FRAME, "hit@1", slice="shop", name="search", mlflow=uri, ci=False)
    assert not [warning for warning in result.warnings if "MLflow" in warning]
    client = MlflowClient(uri)
    [run] = client.search_runs([client.get_experiment_by_name("search").experiment_id])
    assert (run.info.run_name, run.info.status) == (result.run_id, "FINISHED")
    assert run.data.metrics["a_at_b/hit_at_1"] == 1
    assert sorted(run.data.metrics.values()) == [0, 0, 1, 1]
    assert run.data.params["metrics"] == '["hit@1"]' and "mlflow" not in run.data.params
    kept = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
    assert kept == {"report.html", "result.json"}


def test_a_server_that_is_down_loses_no_result_and_its_password_is_kept_nowhere(tmp_path):
    os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "0"
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        uri = f"http://me:hush@127.0.0.1:{unanswered.getsockname()[1]}"
        result = score(FRAME, "hit@1", out="out", mlflow=uri)
    assert "not logged to MLflow" in result.warnings[-1] and "hush" not in result.warnings[-1]
    assert load("out")["hit@1", "a@b"].value == 1
    assert not any(b"hush" in file.read_bytes() for file in tmp_path.glob("out/runs/*/*.*"))


def test_neither_rows_nor_ids_are_uploaded_and_the_stored_report_keeps_its_rows(tmp_path):
    (tmp_path / "in.csv").write_text("id,prediction\nhush-1,hush said\nhush-2,hush too\n")
    (tmp_path / "truth.csv").write_text("id,reference\nhush-1,hush meant\n")
    settings = {"truth": "truth.csv", "unlabelled": "skip", "per_row": True, "out": "out"}
    score("in.csv", ["wer", "chrf"], mlflow=f"sqlite:///{tmp_path}/mlflow.db", **settings)
    uploaded = {file.name: file.read_bytes() for file in tmp_path.glob("mlruns/**/*.*")}
    assert b"This copy quotes no rows" in uploaded["report.html"]
    assert b"lacks: 1" in uploaded["result.json"]
    for content in [*uploaded.values(), (tmp_path / "mlflow.db").read_bytes()]:
        assert b"hush" not in content and b"meant" not in content
    [stored] = tmp_path.glob("out/runs/*/report.html")
    assert "meant" in stored.read_text()


def test_a_deleted_experiment_is_named_with_the_command_that_restores_it(tmp_path):
    from mlflow import MlflowClient

    os.environ["TRACKER"] = f"sqlite:///{tmp_path}/mlflow.db"
    client = MlflowClient(os.environ["TRACKER"])
    client.delete_experiment(experiment := client.create_experiment("search"))
    warning = score(FRAME, "hit@1", name="search", mlflow="$TRACKER").warnings[-1]
    assert "'search' is deleted" in warning
    assert warning.endswith(f"mlflow experiments restore --experiment-id {experiment}")
    client.restore_experiment(experiment)
    score(FRAME, "hit@1", name="search", mlflow="$TRACKER")
    assert len(client.search_runs([experiment])) == 1


@pytest.mark.parametrize("status", [401, 403])
def test_a_server_that_wants_credentials_is_not_said_to_be_down(status):
    with serving(lambda request: (status, {}, b"Not for you")) as uri:
        assert "MLFLOW_TRACKING_TOKEN" in score(FRAME, "hit@1", mlflow=uri).warnings[-1]


def test_a_variable_that_is_not_set_is_refused_before_the_run():
    with pytest.raises(InputError, match="mlflow= names a variable that is not set"):
        score(FRAME, "hit@1", mlflow="$NO_SUCH_TRACKER")
