import datetime as dt
from pathlib import Path

import pytest

from saiten.flows.config import load_settings
from saiten.flows.outcomes import settings_to_run
from saiten.metrics import InputError

BASE = "input: in.csv\nmetrics: mae\n"


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        (tmp_path / "nightly.yaml").write_text(text)
        return settings_to_run(tmp_path / "nightly.yaml", overrides)

    return load


def test_keys_follow_the_flags_and_paths_start_at_the_file(load, tmp_path):
    settings = load(BASE + "out: s3://b/o\nper-row: yes\nno-ci: true\npartition_rows: 5\ntruth:")
    assert (settings.input, settings.out) == ((str(tmp_path / "in.csv"),), "s3://b/o")
    assert (settings.per_row, settings.ci, settings.partition_rows) == (True, False, 5)
    assert (settings.name, settings.truth) == ("nightly", ())


def test_values_stay_as_they_were_typed(load):
    settings = load(BASE + "language: no\nlabels: [no, yes, 007, 1.10]")
    assert (settings.language, settings.labels) == ("no", ("no", "yes", "007", "1.10"))


def test_flags_override_the_file(load):
    settings = load(BASE + "workers: 4\nname: a", scheduler="tcp://127.0.0.1:1", metric=["mse"])
    assert (settings.workers, settings.metrics, settings.name) == (None, ("mse",), "a")


def test_the_date_is_the_scheduled_day_in_the_files_time_zone(load):
    text = 'input: ["s3://b/{date}", "s3://b/{date:%Y/%m}"]\nmetrics: mae\ntimezone: Asia/Tokyo'
    moment = dt.datetime(2026, 11, 30, 18, tzinfo=dt.UTC)
    assert load(text).on(moment).input == ("s3://b/2026-12-01", "s3://b/2026/12")
    assert load(text, date="2026-01-05").on(moment).input[0] == "s3://b/2026-01-05"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "basline: last", r"no setting 'basline'. Did you mean 'baseline'\?$"),
        (BASE + "metrics: mse", "line 3: 'metrics' is repeated"),
        (BASE + "metric: mse", "'metrics' is given twice"),
        (BASE + "gate: {gate: mae<1, slise: a}", "Did you mean 'slice'"),
        (BASE + "name: !!python/object/apply:os.getcwd []", "line 3: could not determine"),
        (BASE + "timezone: Tokyo", "IANA"),
        (BASE + "workers: 0", "'workers' cannot be '0'"),
        (BASE + "baseline: last", "needs --out"),
        (BASE + "per-row: true", "needs --out"),
        ("metrics: mae", "'input' is required"),
        ("metrics: [mae", r"line 1.*Close each \["),
        ("input:\xa0a.csv\n\nmetrics: mae", "line 1: the no-break space"),
        (BASE + "slice:\n  -\xa0region", "line 4: the no-break space"),
        (BASE + "gate:\n  gate: mae<1\n\u3000slice: a", "line 5: the ideographic space"),
        (BASE + "name: |\n  \u3000a\nslice: *a", "line 5.*Quote a value"),
        (BASE + "slice:\n\t- region", "line 4.*no tab"),
        (f"```yaml\n{BASE}```", "line 1.*code fence"),
        (BASE + r'out: "C:\data"', "line 3.*Windows path"),
        (BASE + 'name: "a\nslice: b\n', "line 3.*Close the quote"),
        (BASE + "  slice: a", "line 3.*Indent the line"),
        (BASE + "slice:a\nname: b", "a space after the colon"),
        (BASE + "---\nname: b", "one evaluation"),
        ("", "settings are expected"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(load, text, message):
    with pytest.raises(InputError, match=rf"nightly\.yaml.*{message}"):
        load(text)


def test_a_file_extends_others_key_by_key_with_paths_from_the_file_that_holds_them(tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "_all.yaml").write_text("out: results/{name}\nwhere: a > 1\nworkers: 2\nseed: 3")
    (tmp_path / "team/_base.yaml").write_text("extends: ../_all.yaml\nmetrics: [mae, rmse]")
    own = "extends: _base.yaml\ninput: '{name}.csv'\nmetric: r2\nwhere:\nscheduler: tcp://a:1"
    (tmp_path / "team/demand.yaml").write_text(own)
    settings = load_settings(tmp_path / "team/demand.yaml", {})
    assert settings.input == (str(tmp_path / "team/demand.csv"),)
    assert Path(settings.out).resolve() == tmp_path / "results/demand"
    assert (settings.metrics, settings.where, settings.workers) == (("r2",), None, None)
    assert settings.seed == 3


@pytest.mark.parametrize(
    ("base", "message"),
    [("extends: a.yaml", "leads back"), ("extends: gone.yaml", "gone.yaml"), ("x: 1", r"_b.yaml")],
)
def test_a_mistake_in_an_extended_file_names_it(tmp_path, base, message):
    (tmp_path / "a.yaml").write_text("extends: _b.yaml\ninput: a.csv\nmetrics: mae")
    (tmp_path / "_b.yaml").write_text(base)
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path / "a.yaml", {})
