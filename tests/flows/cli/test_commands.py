import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from saiten.flows.api import score as score_files
from saiten.flows.cli import metric_list
from saiten.flows.cli.commands import app
from saiten.flows.cli.flags import read_flags
from saiten.flows.cli.printing import print_result
from saiten.flows.report.summary import artifact_key, as_markdown
from saiten.metrics import InputError, registry, score
from saiten.tasks.settings.run import Settings
from support.stack import COMMAND, saiten


@pytest.fixture
def data(tmp_path):
    (tmp_path / "in.csv").write_text("target,prediction\n1,1\n2,2\n3,6\n")
    return tmp_path / "in.csv"


@pytest.mark.parametrize("name", ["find_slices", "labels", "system_per_column"])
def test_a_flag_that_takes_a_list_is_split_at_commas(name):
    given = read_flags({name: ["a,b"]})
    assert getattr(Settings.parse({"input": "in.csv", "metrics": "f1", **given}), name) == (
        "a",
        "b",
    )


def test_every_input_is_scored(data, tmp_path):
    (tmp_path / "more.csv").write_text("target,prediction\n1,6\n")
    [found] = saiten("score", data, tmp_path / "more.csv", "-m", "mae", "--json").json["scores"]
    assert (found["rows"], found["value"]) == (4, 2)


def test_every_setting_has_its_flag():
    flags = {parameter.name for parameter in typer.main.get_command(app).commands["score"].params}
    settings = set(Settings.canonical(dict.fromkeys(flags - {"as_json", "config"}, "x")))
    assert settings == set(Settings.model_fields) - {"schedule"}


def test_help_imports_no_heavy_library():
    done = saiten("score", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--partition-rows" in done.stdout and "typer" in imported
    assert "NAME[@K]" in done.stdout and not re.search("<(bool|str|list)", done.stdout)
    assert not imported & {"numpy", "pyarrow", "polars", "numba", "dask", "prefect"}


def test_a_small_file_needs_neither_prefect_nor_dask(data):
    done = saiten("score", data, "-m", "mae", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.json["scores"][0]["value"] == 1
    assert not imported & {"prefect", "distributed", "torch"}


@pytest.mark.parametrize("cluster", [["--workers", "1"], []])
def test_a_terminal_gets_a_table(data, cluster):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "score", data, "-m", "mse", *cluster, "--partition-rows", "1"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert process.returncode == 0
    assert b"3.0000" in screen


def test_a_failed_gate_exits_with_1_and_still_publishes(data, tmp_path):
    done = saiten("score", data, "-m", "mae", "--gate", "mae<0.5", "--out", tmp_path / "out")
    assert done.returncode == 1
    assert "Gate mae<0.5 failed: 1 is not < 0.5" in done.stdout
    assert len(list(tmp_path.glob("out/scores/*.parquet"))) == 1
    [page] = tmp_path.glob("out/runs/*/report.html")
    again = saiten("report", "out", "-o", "copy.html", cwd=tmp_path)
    assert again.stdout.strip() == str(tmp_path / "copy.html")
    assert (tmp_path / "copy.html").read_text() == page.read_text()


def test_a_bad_row_on_a_worker_exits_with_2_and_publishes_no_score(data, tmp_path):
    data.write_text("target,prediction\n1,1\n2,NaN\n")
    flags = ["--workers", "1", "--partition-rows", "1", "--out", tmp_path / "out"]
    done = saiten("score", data, "-m", "mae", *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert "in.csv, line 3" in done.stderr and "Traceback" not in done.stderr
    left = {path.name for path in (tmp_path / "out").iterdir() if not path.name.startswith("_")}
    assert left == {"errors", "index.html"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metrics": "rsme"}, "Did you mean 'rmse'"),
        ({"metrics": "bleu:tokenise=zh"}, "Did you mean 'tokenize'"),
        ({"metrics": "mae", "reference": "gold"}, "no column 'gold'"),
        ({"metrics": "mae", "data": "absent.csv"}, "absent.csv"),
        ({"metrics": "mae", "webhook": "$NOT_SET"}, "NOT_SET, is not set"),
    ],
)
def test_bad_input_is_refused_before_any_cluster_starts(data, settings, message, tmp_path):
    settings = {"data": data, "workers": 2, "scratch": tmp_path / "scratch", **settings}
    with pytest.raises(InputError, match=message):
        score_files(**settings)
    assert not (tmp_path / "scratch").exists()  # which is made before the cluster starts


def test_wrong_credentials_exit_with_2_and_are_not_shown(s3):
    wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    done = saiten("score", s3.new_folder(), "-m", "mae", env=wrong)
    assert done.returncode == 2
    assert "AWS_SECRET_ACCESS_KEY" in done.stderr and "not-the-secret" not in done.stderr


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipadic", None)
    with pytest.raises(InputError, match=r'needs the \'ja\' extra.*pip install "\.\[ja\]"'):
        score({"prediction": ["猫"], "reference": ["猫"]}, "bleu", language="ja")


def test_the_list_describes_every_metric():
    assert [name for name, summary in metric_list.overview().rows if summary] == registry.names()
    for name in registry.BUILT_IN:
        assert "Columns:" in metric_list.describe(name)
    assert "smooth=exp|none|floor|add-k" in metric_list.describe("bleu")


def test_users_text_stays_text_on_a_terminal_and_in_markdown(capsys):
    name = "[bold]a|b\x1b[2J<img src=x>*\u202e"
    result = score({"system": [name], "target": [1], "prediction": [1]}, "mae")
    print_result(result)
    assert r"[bold]a|b\x1b[2J<img src=x>*\u202e" in capsys.readouterr().out
    row = as_markdown(result.overview).splitlines()[-1]
    assert not set("[]<>*\x1b") & set(row)
    assert row.count("|") == as_markdown(result.overview).splitlines()[-2].count("|")


def test_names_in_any_script_work_under_an_ascii_locale(tmp_path):
    (tmp_path / "予測.csv").write_text("地域,target,prediction\n関西,0,1\n関西,1,3\n")
    flags = ["--slice", "地域", "--out", "out"]
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = saiten("score", "予測.csv", "-m", "mae", *flags, env=ascii_only, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert re.search(r"=\\u95a2\\u897f +mae +1.5000", done.stdout)


def test_a_flag_that_changes_no_value_or_agrees_with_itself_may_be_repeated():
    flags = {"seed": ["1", "1"], "id": ["a", "b"], "out": ["a", "b"], "name": ["a", "b"]}
    given = read_flags({**flags, "where": None})
    assert given == {"seed": "1", "id": ["a", "b"], "out": "b", "name": "b"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("score", "--score takes one value, and was given 2. .* --system-per-column a,b"),
        ("prediction", "--system-per-column a,b"),
        ("where", "--where takes one value, and was given 2. Join the conditions with AND."),
        ("cluster_by", "--cluster-by takes one value, and was given 2. Give it once.$"),
        ("baseline", "--baseline takes one value"),
    ],
)
def test_a_flag_that_can_change_a_value_is_refused_with_two(name, message):
    with pytest.raises(InputError, match=message):
        read_flags({name: ["a", "b"]})


def test_a_column_may_be_defined_again_only_from_its_earlier_definition():
    frame = {"target": [1, 2], "raw": [1, 2]}
    chained = ["prediction=raw + 1", "prediction=prediction * 2"]
    assert score(frame, "mae", column=chained)["mae"].value == 3.5
    with pytest.raises(InputError, match="column= defines 'prediction' twice"):
        score(frame, "mae", column=["prediction=raw + 1", "prediction=raw * 2"])


def test_the_version_is_printed():
    assert CliRunner().invoke(app, ["--version"]).output == f"saiten {version('saiten')}\n"


def test_ranked_systems_are_printed_best_first_in_their_clusters(capsys):
    errors = {"far": 9, "near": 1, "same": 1}
    rows = [(name, 0, error + row / 99) for name, error in errors.items() for row in range(99)]
    frame = dict(zip(["system", "target", "prediction"], zip(*rows, strict=True), strict=True))
    print_result(score(frame, "mae", rank=True, baseline="near"))
    printed = capsys.readouterr().out
    assert printed.startswith("near and same tie for the best mae")
    assert re.search(r"1 +1 \(1-2\) +near.*\n.*same.*\n +2 +3 +far", printed)
    assert " < 0.001" in printed and "e-0" not in printed


def test_artifact_keys_suit_prefect_and_keep_names_apart():
    assert artifact_key("Nightly_MT v2") == "scores-nightly-mt-v2"
    assert artifact_key("翻訳") != artifact_key("要約")
