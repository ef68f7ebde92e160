"""What is kept under --out: per-row scores, history, and baselines for later runs."""

import json

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
import sacrebleu

from saiten.flows.api import history
from saiten.flows.api import score as score_files
from saiten.flows.cli.stored import history as print_history
from saiten.metrics import InputError, RunError, regression, score
from saiten.tasks.read.tables import collection

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.normal(size=300)


def night(error, seed=0):
    noise = np.random.default_rng(seed).normal(0, error, 300)
    columns = {"id": range(300), "kind": ["a", "b"] * 150, "target": TRUTH}
    return pl.DataFrame({**columns, "prediction": TRUTH + noise})


@pytest.fixture
def run(tmp_path):
    def run(frame, metrics="mae", **settings):
        frame.write_parquet(tmp_path / "in.parquet")
        places = {"data": tmp_path / "in.parquet", "out": tmp_path / "out"}
        return score_files(metrics=metrics, **places | settings)

    return run


@pytest.mark.parametrize("metric", ["mae", "pearson", "spearman"])
def test_a_stored_run_compares_exactly_like_a_system_beside_it(run, metric):
    old, new = night(0.5), night(0.55, seed=1)
    first = run(old, metric, slice="kind", ci=False, partition_rows=70)
    stored = run(new.reverse(), metric, slice="kind", baseline=first.run_id).comparisons
    both = pl.concat([old.with_columns(system=pl.lit("a")), new.with_columns(system=pl.lit("b"))])
    beside = score(both, metric, slice="kind", baseline="a").comparisons
    figures = ["delta", "ci_low", "ci_high", "p_value"]
    assert stored["baseline"].to_list() == [first.run_id] * 3
    assert stored[figures].to_numpy() == pytest.approx(beside[figures].to_numpy(), abs=1e-12)


def test_slices_pair_with_a_run_that_had_many_more_and_so_fewer_buckets(run):
    first = run(night(0.5).with_columns(kind=pl.col("id").clip(150)), slice="kind")
    second = run(
        night(1).with_columns(kind=pl.col("id").clip(150, 151)), slice="kind", baseline="last"
    )
    [paired] = second.comparisons.filter(slice='{"kind": "150"}').to_dicts()
    assert paired["baseline"] == first.run_id
    # The errors are twice the baseline's in every row, so the difference varies as the baseline.
    before = first.scores.filter(slice='{"kind": "150"}').row(0, named=True)
    for field, same in {"delta": "value", "ci_low": "ci_low", "ci_high": "ci_high"}.items():
        assert paired[field] == pytest.approx(before[same], abs=1e-12)


def test_with_per_row_scores_a_new_metric_still_computes_only_what_is_new(tmp_path):
    night(0.5).write_parquet(tmp_path / "in.parquet")
    settings = {"data": tmp_path / "in.parquet", "out": tmp_path / "out", "per_row": True}
    first = score_files(metrics=["mae"], **settings)
    second = score_files(metrics=["mae", "spearman", "r2"], **settings)
    assert (second.work["reused"], second.work["computed"]) == (2, 2)
    rows = pl.read_parquet(tmp_path / "out/rows").partition_by("run_id", include_key=False)
    assert rows[0].equals(rows[1]) and len(rows[0]) == first.scores["rows"][0]


def test_last_is_never_a_regression_a_backfill_or_another_evaluation(run):
    nightly = {"baseline": "last", "gate": "mae:no-regression"}
    first = run(night(0.5), date="2026-12-02", **nightly)
    assert first.passed and "no baseline yet" in first.warnings[0]
    assert not run(night(2), date="2026-12-03", **nightly).passed
    assert run(night(3), date="2026-12-01", **nightly).passed
    assert run(night(0.1), date="2062-12-01", **nightly).passed
    run(night(0.1), date="2026-12-03", name="other")
    latest = run(night(0.5), date="2026-12-04", **nightly)
    assert latest.comparisons["baseline"].to_list() == [first.run_id]


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (night(0.5).head(299), {}, r"this run \(299 rows\) are not those of the baseline"),
        (night(0.5), {"normalize": "nfc"}, "signatures differ: mae.normalize=nfc"),
        (night(0.5), {"cluster_by": "kind"}, "cluster_by="),
        (night(0.5), {"metrics": "mse"}, "none of these metrics"),
    ],
)
def test_what_cannot_be_paired_is_refused_and_stored_as_not_passed(
    run, tmp_path, frame, settings, message
):
    run(night(0.5))
    with pytest.raises(InputError, match=message):
        run(frame, baseline="last", **settings)
    assert history(tmp_path / "out", all_runs=True)["passed"].to_list() == [True, False]


def test_new_metrics_and_slices_are_pointed_out(run):
    run(night(0.5))
    result = run(night(0.5), ["mae", "mse"], slice="kind", baseline="last")
    assert len(result.comparisons) == 1
    for expected in ("the baseline lacks them: mse", "kind=a; kind=b"):
        assert expected in " ".join(result.warnings)


def test_an_empty_baseline_starts_afresh_without_touching_the_gates(run):
    run(night(0.5))
    fresh = run(night(2).head(100), baseline="", gate="mae:no-regression")
    again = run(night(2).head(100), baseline="last", gate="mae:no-regression")
    assert "nothing is compared" in fresh.warnings[0] and not again.warnings
    assert again.passed and again.comparisons["baseline"].to_list() == [fresh.run_id]


def test_a_run_without_gates_is_a_baseline_only_until_there_is_a_gated_one(run):
    gated = {"baseline": "last", "gate": "mae:no-regression"}
    first, second = run(night(0.5)), run(night(0.5), **gated)
    run(night(2))
    baselines = [result.comparisons["baseline"][0] for result in (second, run(night(2), **gated))]
    assert baselines == [first.run_id, second.run_id]


def test_another_version_of_saiten_reads_the_files_again(tmp_path, monkeypatch):
    night(0.5).write_csv(tmp_path / "in.csv")
    settings = {"metrics": "mae", "data": tmp_path / "in.csv", "out": tmp_path / "out"}
    assert [score_files(**settings).work["reused"] for _ in range(2)] == [0, 2]
    monkeypatch.setattr(collection, "version", lambda: "99")
    assert score_files(**settings).work["reused"] == 0


def test_systems_that_come_and_go_are_pointed_out(run):
    def systems(*names):
        return pl.concat(night(0.5).with_columns(system=pl.lit(name)) for name in names)

    run(systems("a", "b"))
    new, gone = run(systems("a", "c"), baseline="last").warnings
    assert new.endswith("lacks them: system 'c'.") and gone.endswith("this run lacks: 'b'.")


def test_raising_a_metrics_version_retires_its_checkpoints_and_its_signature(tmp_path, monkeypatch):
    night(0.5).write_parquet(tmp_path / "in.parquet")
    settings = {"metrics": "mae", "data": tmp_path / "in.parquet", "out": tmp_path / "out"}
    signatures = {score_files(**settings).scores["signature"][0]}
    for changed in (regression.MeanAbsoluteError, regression.Errors):
        monkeypatch.setattr(changed, "version", 2)
        result = score_files(**settings)
        assert result.work["computed"] == 1
        signatures.add(result.scores["signature"][0])
    assert len(signatures) == 3


def test_a_damaged_baseline_is_named(run, tmp_path):
    first = run(night(0.5))
    next(tmp_path.glob("out/runs/*/statistics/*")).write_bytes(b"not Parquet")
    with pytest.raises(RunError, match=f"Run {first.run_id} .* is damaged"):
        run(night(0.5), baseline="last")


def test_per_row_scores_of_different_runs_are_one_dataset(run, tmp_path):
    numbers = pl.DataFrame({"target": [1.0, None, 3.0], "prediction": [2.0, 2.0, 6.0]})
    first = run(numbers, ["mae", "mse", "r2"], per_row=True, on_invalid="skip", partition_rows=2)
    texts = {"prediction": ["the ferry left"], "references": [["a ferry left", "船"]]}
    keys = {"doc": ["d"], "line": [7], "system": ["s"]}
    run(pl.DataFrame(texts | keys), "bleu", per_row=True, id=["doc", "line"], slice="doc")
    rows = pl.read_parquet(tmp_path / "out/rows")
    assert rows.filter(run_id=first.run_id).select("id", "metric", "value").rows() == [
        *[("0", "mae", 1), ("0", "mse", 1)],
        *[("2", "mae", 3), ("2", "mse", 9)],
    ]
    [bleu] = rows.filter(metric="bleu").to_dicts()
    expected = sacrebleu.sentence_bleu(texts["prediction"][0], texts["references"][0]).score / 100
    assert (bleu["system"], bleu["value"]) == ("s", pytest.approx(expected))
    assert [json.loads(bleu[name]) for name in ("id", "slice", "reference")] == [
        *(["d", "7"], {"doc": "d"}, ["a ferry left", "船"])
    ]


def test_comparisons_and_gates_of_different_runs_are_datasets(run, tmp_path):
    first = run(night(0.5), gate="mae<9")
    second = run(night(2), baseline="last", gate=["mae<9", "mae:no-regression"])
    gates = pl.read_parquet(tmp_path / "out/gates")
    assert gates["run_id", "passed"].rows() == [
        *[(first.run_id, True), (second.run_id, True), (second.run_id, False)]
    ]
    comparisons = pl.read_parquet(tmp_path / "out/comparisons")
    assert comparisons.select(second.comparisons.columns).equals(second.comparisons)
    assert comparisons["name", "passed"].rows() == [("default", False)]


def test_the_lines_of_a_row_group_are_limited_by_their_size(run, tmp_path, monkeypatch):
    monkeypatch.setattr("saiten.tasks.aggregate.row_scores._GROUP_BYTES", 10_000)
    result = run(night(0.5), per_row=True, partition_rows=10)
    [file] = tmp_path.glob("out/rows/*")
    assert 1 < pq.ParquetFile(file).num_row_groups < 30
    assert result.rows["id"].to_list() == [str(id) for id in range(300)]


def test_history_lists_runs_by_date(run, tmp_path, capsys):
    later = run(night(1), ["mae", "mse"], date="2026-12-02", slice="kind", gate="mae<0")
    earlier = run(night(0.5), date="2026-12-01")
    print_history(str(tmp_path / "out"), metric=["mae"], as_json=True)
    listed = json.loads(capsys.readouterr().out)["scores"]
    assert [(row["run_id"], row["passed"], row["value"]) for row in listed] == [
        (result.run_id, result.passed, result.scores["value"][0]) for result in (earlier, later)
    ]
    with pytest.raises(InputError, match="no finished run named 'other'"):
        history(tmp_path / "out", "other")
