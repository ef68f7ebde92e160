"""The flow on the real stack: S3, a Prefect server, and a Dask scheduler with two workers."""

import datetime as dt
import json
import os
import signal
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sacrebleu
import yaml
from pyarrow.fs import S3FileSystem

from support.data import ROOT
from support.prefect_api import ask, flow_runs, post
from support.processes import running, wait_until
from support.stack import COMMAND, saiten


def write_config(folder, **settings):
    settings.setdefault("name", uuid.uuid4().hex)
    (folder / "eval.yaml").write_text(yaml.safe_dump(settings))
    return folder / "eval.yaml", settings["name"]


def put(s3, url, table):
    with s3.files.open(url, "wb") as stream:
        pq.write_table(pa.table(table), stream, row_group_size=10)


def test_parquet_on_s3_becomes_scores_on_s3(s3, prefect_api, dask_scheduler, tmp_path):
    lines = (ROOT / "examples/translations.jsonl").read_text().splitlines()
    rows, folder = [json.loads(line) for line in lines], s3.new_folder()
    for part in (0, 1):
        put(s3, f"{folder}/in/{part}.parquet", pa.Table.from_pylist(rows[part::2]))
    config, name = write_config(
        tmp_path,
        **{"input": f"{folder}/in", "metrics": ["bleu", "chrf"], "out": f"{folder}/out"},
        **{"scheduler": dask_scheduler, "partition-rows": 10, "per-row": True},
    )
    done = saiten("run", config, "--json")
    assert done.returncode == 0, done.stderr
    assert done.json["work"]["partitions"] >= 5

    key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    plain = S3FileSystem(access_key=key, secret_key=secret, endpoint_override=s3.endpoint)
    out = f"{folder.removeprefix('s3://')}/out"
    stored = pq.read_table(f"{out}/scores", filesystem=plain).to_pylist()
    assert len(stored) == 4
    for score in stored:
        own = [row for row in rows if row["system"] == score["system"]]
        reference = getattr(sacrebleu, f"corpus_{score['metric']}")(
            [row["prediction"] for row in own], [[row["reference"] for row in own]]
        )
        assert score["value"] == pytest.approx(reference.score / 100, abs=1e-12)
    assert pq.read_table(f"{out}/rows", filesystem=plain).num_rows == 2 * len(rows)

    manifest = s3.files.cat(f"{out}/runs/{done.json['run_id']}/manifest.json").decode()
    assert json.loads(manifest)["format_version"] == 2 and secret not in manifest
    assert len(json.loads(manifest)["inputs"]) == 2

    [run] = flow_runs(prefect_api, name)
    of_run = {"flow_runs": {"id": {"any_": [run["id"]]}}}
    [artifact] = ask(prefect_api, "artifacts", **of_run)
    assert run["state_type"] == "COMPLETED"
    assert f"{stored[0]['value']:.4f}" in artifact["data"]

    def stages():
        return {task["name"].rpartition("-")[0] for task in ask(prefect_api, "task_runs", **of_run)}

    assert wait_until(lambda: stages() >= {"plan_run", "measure", "publish"}, "the stages")


@pytest.fixture
def webhook():
    """A URL, and the list of what is posted to it."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/private-token", posts
        server.shutdown()


def test_of_three_nights_only_the_real_regression_fails(s3, prefect_api, webhook, tmp_path):
    folder, random, (url, posts) = s3.new_folder(), np.random.default_rng(0), webhook
    domain = np.repeat(["news", "law", "speech"], [900, 100, 500])
    label = random.integers(3, size=len(domain))
    for day, law_errors in [(1, 0.1), (2, 0.1), (3, 0.45)]:
        wrong = random.random(len(domain)) < np.where(domain == "law", law_errors, 0.1)
        table = {"domain": domain, "label": label, "prediction": (label + wrong) % 3}
        put(s3, f"{folder}/2026-12-0{day}/part.parquet", {"id": range(len(label)), **table})
    config, name = write_config(
        tmp_path,
        **{"input": folder + "/{date}", "metrics": "accuracy", "out": f"{folder}/out"},
        **{"slice": "domain", "baseline": "last", "per-row": True, "webhook": url},
        gate={"gate": "accuracy:no-regression", "slices": "domain"},
    )
    nights = [saiten("run", config, "--json", "--date", f"2026-12-0{day}") for day in (1, 2, 3)]

    assert [night.returncode for night in nights] == [0, 0, 1], nights[-1].stderr
    assert "no baseline yet" in nights[0].stderr and "Traceback" not in nights[2].stderr
    third = nights[2].json
    assert [gate["slice"] for gate in third["gates"] if not gate["passed"]] == [{"domain": "law"}]
    assert {row["baseline"] for row in third["comparisons"]} == {nights[1].json["run_id"]}
    runs = flow_runs(prefect_api, name)
    assert [run["state_type"] for run in runs] == ["COMPLETED", "COMPLETED", "FAILED"]
    assert "domain=law" in runs[2]["state"]["message"]
    report = s3.files.cat(f"{folder}/out/runs/{third['run_id']}/report.html").decode()
    assert "domain=law" in report[: report.index("domain=news")]
    assert [post["passed"] for post in posts] == [True, True, False]
    assert "domain=law" in posts[2]["text"]
    manifest = s3.files.cat(f"{folder}/out/runs/{third['run_id']}/manifest.json").decode()
    assert "private-token" not in manifest + json.dumps(runs) + nights[2].stderr

    missing = saiten("run", config, "--date", "2026-12-04")
    assert missing.returncode == 2 and "2026-12-04" in missing.stderr
    assert flow_runs(prefect_api, name)[-1]["state_type"] == "FAILED"
    assert "2026-12-04" in posts[3]["error"]


def test_a_frame_is_evaluated_and_its_rows_are_not_sent_to_prefect(prefect_api):
    from saiten.flows import GateFailed, evaluate

    rows, name = [{"target": 1, "prediction": 3, "note": "private"}], uuid.uuid4().hex
    assert evaluate(pa.Table.from_pylist(rows), metrics="mae", name=name)["mae"].value == 2
    with pytest.raises(GateFailed) as failure:
        evaluate(input=rows, metrics="mae", gate="mae<1", name=name)
    assert failure.value.result["mae"].value == 2
    recorded = json.dumps(ask(prefect_api, "flow_runs"))
    assert recorded.count(name) == 2 and '"private"' not in recorded


def test_credentials_in_a_url_never_reach_prefect(prefect_api):
    name = uuid.uuid4().hex
    done = saiten("score", "s3://key:hush@bucket/in", "-m", "mae", "--name", name)
    assert done.returncode == 2 and "hush" not in done.stderr
    assert flow_runs(prefect_api, name) == []


def test_a_served_flow_fires_on_schedule_and_a_late_run_reads_its_own_day(prefect_api, tmp_path):
    zone = ZoneInfo("Asia/Tokyo")
    today = dt.datetime.now(zone).date()
    for day, prediction in [(today, 1), (today + dt.timedelta(1), 1), ("2026-03-02", 7)]:
        (tmp_path / f"{day}.csv").write_text(f"target,prediction\n0,{prediction}\n")
    config, name = write_config(
        tmp_path, input="{date}.csv", metrics="mae", out="out", cron="* * * * *", timezone=zone.key
    )
    of_deployment = {"deployments": {"name": {"any_": [name]}}}
    quick = {**os.environ, "PREFECT_RUNNER_POLL_FREQUENCY": "2"}

    def completed():
        time.sleep(1)
        runs = ask(prefect_api, "flow_runs", **of_deployment)
        return {run["auto_scheduled"] for run in runs if run["state_type"] == "COMPLETED"}

    with running([*COMMAND, "serve", config], tmp_path / "log", env=quick) as server:
        [deployment] = wait_until(lambda: ask(prefect_api, "deployments", **of_deployment), "serve")
        late = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2026-03-01T18:00:00Z"}}
        post(f"{prefect_api}/deployments/{deployment['id']}/create_flow_run", state=late)
        wait_until(lambda: completed() == {True, False}, "both runs", seconds=300)
        server.send_signal(signal.SIGTERM)
        server.wait(120)
    scores = pq.read_table(tmp_path / "out/scores").to_pylist()
    assert {score["value"] for score in scores} == {1, 7}
    assert {str(score["date"]) for score in scores if score["value"] == 7} == {"2026-03-02"}
