"""The judge in whole runs of the command, where verdicts outlive the process."""

import json
import re
import time
from threading import Event

import polars as pl
import pytest

from saiten import score
from support.judge import as_marked, reply
from support.processes import running, wait_until
from support.stack import COMMAND, saiten

pytestmark = pytest.mark.slow

KEY = "sk-test-0123456789abcdefWXYZ"
ROWS = [f"row {row} #{1 + row % 5}" for row in range(20)]


def arguments(folder, metric, rows, *flags):
    pl.DataFrame({"prediction": rows}).write_parquet(folder / "in.parquet")
    return ["score", folder / "in.parquet", "-m", metric, "--out", folder / "out", "--json", *flags]


def rerun(folder, metric, rows):
    """In this process, which has not seen the verdicts either."""
    pl.DataFrame({"prediction": rows}).write_parquet(folder / "in.parquet")
    return score(folder / "in.parquet", metric, out=str(folder / "out")).to_dict()["scores"]


def asked(server):
    """The rows asked about since the last call."""
    questions = [request.question for request in server.requests]
    server.requests.clear()
    return sorted(row for row in ROWS for question in questions if row in question)


def test_a_killed_run_loses_only_what_was_in_flight_and_nothing_is_paid_for_twice(server, tmp_path):
    metric, killed = server.metric(concurrency=2), Event()

    def stall_from_row_8(request):
        if not any(row in request.question for row in ROWS[:8]):
            killed.wait()
        return as_marked(request)

    server.script = stall_from_row_8
    command = [*COMMAND, *arguments(tmp_path, metric, ROWS)]
    with running(command, tmp_path / "log"):
        wait_until(lambda: len(server.requests) == 8 + 2, "two stalled requests")
    killed.set()
    assert asked(server) == sorted(ROWS[:10])

    server.script = lambda r: reply("Hm.") if ROWS[19] in r.question else as_marked(r)
    [found] = rerun(tmp_path, metric, ROWS)
    assert (found["rows"], found["skipped"]) == (19, 1)
    assert asked(server) == sorted(ROWS[8:])

    # The row that failed is asked about again.
    server.script = as_marked
    [found] = rerun(tmp_path, metric, ROWS)
    assert (found["value"], found["rows"]) == (3, 20)
    assert asked(server) == [ROWS[19]]

    [found] = rerun(tmp_path, server.metric(), ROWS[:4:-1])
    assert (found["value"], found["rows"]) == (3, 15)
    assert not asked(server)


def test_on_two_workers_the_limit_holds_and_rows_are_kept_without_the_key(
    server, new_dask, tmp_path
):
    def echo_the_key(request):
        time.sleep(0.1)
        verdict = {"score": 4, "reason": f"You sent {request.authorization}"}
        return reply(request.authorization if ROWS[0] in request.question else json.dumps(verdict))

    server.script = echo_the_key
    dask = new_dask(env={"JUDGE_KEY": KEY})
    dask.add_workers(2)
    metric = server.metric(concurrency=2, key_env="JUDGE_KEY")
    flags = ["--scheduler", dask.address, "--partition-rows=5", "--per-row"]
    run = saiten(*arguments(tmp_path, metric, ROWS, *flags))
    assert run.json["scores"][0]["value"] == 4
    assert server.most_in_flight <= 2

    rows = pl.read_parquet(tmp_path / "out/rows/**/*.parquet").sort(pl.col("id").cast(int))
    assert rows["value"].to_list() == [None] + [4] * 19
    failed, judged = map(json.loads, rows["details"][:2])
    assert failed["error"].endswith("Bearer [key]")
    tokens = {"prompt_tokens": 10, "completion_tokens": 3}
    assert judged == {"reason": "You sent Bearer [key]", **tokens, "error": None}

    files = [file for top in (tmp_path, dask.folder) for file in top.rglob("*") if file.is_file()]
    assert not [file for file in files if KEY.encode() in file.read_bytes()]
    assert KEY not in run.stdout + run.stderr


def test_workers_that_share_no_folder_send_a_repeated_request_once(server, new_dask, tmp_path):
    (hidden := tmp_path / "drivers").mkdir()
    dask = new_dask()
    dask.add_workers(2, hidden=[hidden])
    pl.DataFrame({"prediction": ROWS * 2}).write_parquet(tmp_path / "in.parquet")
    flags = ["--scheduler", dask.address, "--partition-rows=3", "--json"]
    run = saiten(
        "score", tmp_path / "in.parquet", "-m", server.metric(), *flags, env={"TMPDIR": str(hidden)}
    )
    assert run.json["scores"][0]["value"] == 3
    assert asked(server) == sorted(ROWS)


def test_a_dry_run_counts_the_requests_and_sends_and_stores_nothing(server, tmp_path):
    def stored():
        return {file: file.stat().st_mtime_ns for file in (tmp_path / "out").rglob("*.*")}

    rerun(tmp_path, server.metric(), ROWS[:7])
    before, _ = stored(), asked(server)
    run = saiten(*arguments(tmp_path, server.metric(), ROWS * 2, "--dry-run"))
    assert re.search(r'requests"[^]]*?\b13\b', run.stdout), run.stdout + run.stderr
    assert (asked(server), stored()) == ([], before)
