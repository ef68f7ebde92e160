"""A folder of evaluations, run and served on a real Prefect server, with `--out` on S3."""

import json
import os
import re
import time
import uuid

import polars as pl
import yaml

from support.nights import day_of_traffic
from support.prefect_api import ask, flow_runs, post
from support.processes import running, wait_until
from support.scripted import serving
from support.stack import COMMAND, saiten


def test_one_failure_in_a_folder_stops_no_other_and_the_status_is_the_highest(
    prefect_api, tmp_path
):
    tag = uuid.uuid4().hex
    day_of_traffic(1).write_csv(tmp_path / "in.csv")
    (tmp_path / "_base.yaml").write_text("input: in.csv\nmetrics: mae\nout: out")
    own = {"a": "input: gone.csv", "b": "gate: mae<0", "c": "", "d": f"name: c{tag}"}
    for name, line in own.items():
        (tmp_path / f"{name}{tag}.yaml").write_text(f"extends: _base.yaml\n{line}")
    done = saiten("run", tmp_path, "--json")
    assert done.returncode == 2 and "both are named" in done.stderr
    assert [json.loads(line)["passed"] for line in done.stdout.splitlines()] == [False, True]
    states = [run["state_type"] for name in "abc" for run in flow_runs(prefect_api, name + tag)]
    assert states == ["FAILED", "FAILED", "COMPLETED"]


def test_three_served_evaluations_live_through_a_bad_week(s3, prefect_api, tmp_path):
    out, tag, posts = f"{s3.new_folder()}/out", uuid.uuid4().hex[:8], []
    demand, clicks, churn = names = [f"{name}-{tag}" for name in ("demand", "clicks", "churn")]
    (evals := tmp_path / "evals").mkdir()

    def land(name, day, error=1.0, rows=100, labelled=1.0):
        traffic = day_of_traffic(day, error + day % 3 / 100, rows)
        traffic.drop("target").write_parquet(tmp_path / f"{name}-2025-12-0{day}.parquet")
        labels = traffic.select("id", "target").head(round(rows * labelled))
        labels.write_parquet(tmp_path / f"{name}-2025-12-0{day}-labels.parquet")

    def night(day):
        """Has each deployment run on the morning after that day. Returns the posts by name."""
        due = {"scheduled_time": f"2025-12-0{day + 1}T03:00:00Z"}
        state, before = {"type": "SCHEDULED", "state_details": due}, len(posts)
        urls = (f"{prefect_api}/deployments/{each['id']}/create_flow_run" for each in deployments)
        of_tonight = {"id": {"any_": [post(url, state=state)["id"] for url in urls]}}

        def all_ended():
            time.sleep(1)
            runs = ask(prefect_api, "flow_runs", flow_runs=of_tonight)
            return all(run["state_type"] in ("COMPLETED", "FAILED", "CRASHED") for run in runs)

        wait_until(all_ended, "the night", seconds=400)
        return {each["name"]: each for each in posts[before:]}

    def standing():
        lines = saiten("status", out, "--json").json["evaluations"]
        page = s3.files.cat(f"{out}/index.html").decode()
        return {line["name"]: line for line in lines}, page

    def served():
        found = ask(prefect_api, "deployments", deployments={"name": {"any_": names}})
        return len(found) == 3 and found

    with serving(lambda request: posts.append(json.loads(request.body)) or (204, {}, b"")) as url:
        shared = {
            **{"input": "../{name}-{date}.parquet", "truth": "../{name}-{date}-labels.parquet"},
            **{"metrics": "mae", "baseline": "last:14", "gate": "mae:no-regression", "out": out},
            **{"unlabelled": "skip", "lag": 1, "revisit": 2, "webhook": url},
            "schedule": "0 3 29 2 *",
        }
        (evals / "_shared.yaml").write_text(yaml.safe_dump(shared))
        for name in names:
            (evals / f"{name}.yaml").write_text("extends: _shared.yaml")
            for day in range(1, 5):
                land(name, day)
        assert saiten("run", evals, "--date", "2025-12-01..2025-12-04").returncode == 0
        assert [len(each["days"]) for each in posts] == [4, 4, 4]

        quick = {**os.environ, "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
        with running([*COMMAND, "serve", evals], tmp_path / "log", env=quick):
            deployments = wait_until(served, "the deployments")
            # Nothing comes for demand, clicks has few labels yet, and churn drops for good.
            land(clicks, 5, labelled=0.1), land(churn, 5, error=2)
            told = night(5)
            assert "2025-12-05" in told[demand]["error"]
            assert "enough rows" in told[clicks]["text"] and "worse" in told[churn]["text"]
            assert s3.files.exists(told[churn]["report"])
            lines, _ = standing()
            assert "2025-12-05" in lines[demand]["reason"] and lines[clicks]["rows"] == 10

            assert saiten("accept", out, "--name", churn, "--from", "2025-12-05").returncode == 0
            land(demand, 6, rows=10), land(clicks, 5), land(clicks, 6), land(churn, 6, error=2)
            told = night(6)
    assert [(day["date"][-1], day["status"]) for day in told[clicks]["days"]] == [
        ("5", "passed"),
        ("6", "passed"),
    ]
    assert told[churn]["passed"] and told[churn]["gates"][0]["tested"]
    assert "10 rows are under a quarter" in told[demand]["text"]
    lines, page = standing()
    assert {name: line["date"] for name, line in lines.items()} == dict.fromkeys(
        names, "2025-12-06"
    )
    assert [lines[name]["status"] for name in names] == ["failed", "passed", "passed"]
    assert re.findall(rf"(\w+)-{tag}</bdi>", page)[0] == "demand" and "2025-12-05: error" in page
    log = (tmp_path / "log").read_text()
    assert f"{demand}: error." in log and "Traceback" not in log
    scores = pl.DataFrame(saiten("history", out, "--name", clicks, "--json").json["scores"])
    assert scores["rows"].to_list() == [100] * 6
