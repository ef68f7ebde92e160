import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from saiten.metrics import NUMBER, TEXT, TEXTS, InputError, RowMean, RunError, score
from support.harness import scores, value

NUMBERS = {"target": [1.0, 2.0, 3.0], "prediction": [1.0, 2.0, 6.0]}


class ReferenceCount(RowMean):
    def inputs(self):
        return {"reference": TEXTS}

    def scores(self, batch):
        return batch["reference"].value_lengths()


class Length(RowMean):
    def inputs(self):
        return {"prediction": TEXT}

    def scores(self, batch):
        return [len(text) for text in batch["prediction"].to_pylist()]


@pytest.mark.parametrize("kind", [dict, pl.DataFrame, pl.LazyFrame, pa.table, pd.DataFrame])
def test_every_kind_of_table_gives_a_polars_frame(kind):
    frame = score(kind(NUMBERS), ["mae", "mse"], ci=False).scores
    assert frame.select("metric", "value", "rows", "slice").rows() == [
        ("mae", 1.0, 3, "{}"),
        ("mse", 3.0, 3, "{}"),
    ]


def test_scoring_imports_no_orchestration():
    program = (
        f"import sys; from saiten.metrics import score; score({NUMBERS}, 'mae');"
        "assert not {'prefect', 'dask', 'distributed', 's3fs', 'torch'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_systems_are_scored_apart_in_order_of_appearance():
    table = {**NUMBERS, "system": ["z", None, "z"]}
    assert [(s["system"], s["value"]) for s in scores(table, "mae")] == [("z", 1.5), (None, 0)]
    assert value(table, "mae", system="") == 1


def test_columns_are_found_despite_case_and_through_dots():
    table = {"Gold ": [1.0, 2.0], "output": [{"value": 2.0}, {"value": 2.0}]}
    assert value(table, "mae", reference="gold", prediction="output.value") == 0.5


def test_null_and_empty_references_beside_real_ones_are_padding():
    cells = [["a", None, "", "b"], [""], ["", None, ""], "c"]
    table = {"references": cells, "row": range(4)}
    assert [s["value"] for s in scores(table, ReferenceCount(), slice="row")[1:]] == [2, 1, 1, 1]


@pytest.mark.parametrize("cell", [None, [], [None]])
def test_a_row_without_a_reference_is_invalid(cell):
    with pytest.raises(InputError, match=r"Row 1.*nothing to score against"):
        value({"references": [["a"], cell]}, ReferenceCount())


def test_several_reference_columns_are_one_list():
    table = {"a": ["x", None], "b": [["y", "z"], ["w"]]}
    assert value(table, ReferenceCount(), reference=["a", "b"]) == 2


def test_pandas_habits_are_no_fault():
    frame = pd.DataFrame({"a": ["x", "y"], "b": [np.nan] * 2, "mixed": [1, "one"]})
    assert value(frame, ReferenceCount(), reference=["a", "b"]) == 1
    assert value({"prediction": ["abcd", np.nan]}, Length()) == 2
    with pytest.raises(InputError, match="Column 'mixed' cannot be read"):
        value(frame, Length(), prediction="mixed")
    with pytest.raises(InputError, match="slice= needs one plain value"):
        value(frame.assign(bin=pd.cut([1, 2], 2)), Length(), prediction="a", slice="bin")


def test_empty_predictions_are_scored_and_counted_once():
    result = score({"prediction": ["abc", None, ""]}, [Length()], partition_rows=2)
    assert result.scores["value"].to_list() == [1]
    [warning] = result.warnings
    assert warning.endswith("'prediction' is empty or null, scored as empty text: 2.")


def test_normalisation_is_off_by_default_and_shows_in_the_signature():
    table = {"prediction": ["ｶﾞe\u0301"]}
    assert [value(table, Length(), normalize=form) for form in (None, "nfc", "nfkc")] == [4, 3, 2]
    assert "normalize=nfc" in scores(table, Length(), normalize="nfc")[0]["signature"]


@pytest.mark.parametrize("text", ["cafe\u0301", "か\u3099き", "\u1112\u1161\u11ab"])
def test_decomposed_text_with_no_other_side_is_left_alone_without_a_note(text):
    result = score({"prediction": [text]}, Length())
    assert result.scores["value"].to_list() == [len(text)] and not result.warnings


def test_a_score_whose_rows_are_all_skipped_is_null():
    table = {"target": [1.0, 2.0], "prediction": [None, np.inf]}
    [found] = scores(table, "pearson", on_invalid="skip", ci=True)
    assert (found["value"], found["rows"], found["skipped"]) == (None, 0, 2)
    assert found["details"] == {"reason": "every row was skipped"}


def test_a_metric_that_gives_the_wrong_number_of_rows_is_stopped():
    class Careless(RowMean):
        def inputs(self):
            return {"prediction": NUMBER}

        def scores(self, batch):
            return batch.numbers("prediction").mean()

    with pytest.raises(RunError, match="Careless must give one entry for each"):
        value(NUMBERS, Careless())


@pytest.mark.parametrize(
    ("table", "metric", "settings", "message"),
    [
        (NUMBERS, "rsme", {}, "no metric 'rsme'. Did you mean 'rmse'"),
        (NUMBERS, "mse:order=2", {}, "no option 'order'.* It takes no options"),
        (NUMBERS, "ndcg@0", {}, "'k' cannot be '0'"),
        (NUMBERS, "ndcg", {}, "ndcg@10"),
        (NUMBERS, "ndcg@5:gain", {}, "gain=VALUE"),
        (NUMBERS, "no.such.Metric", {}, "cannot be loaded"),
        (NUMBERS, "json.loads", {}, "not a subclass"),
        (NUMBERS, [], {}, "no metric is named"),
        (NUMBERS, "mse", {"slise": "a"}, "no setting 'slise'. Did you mean 'slice'"),
        (NUMBERS, "mse", {"out": "results"}, "no setting 'out'"),
        (NUMBERS, "mse", {"per_row": True}, "per_row needs saiten.score"),
        ("in.csv", "mse", {}, "takes a frame. For files, use saiten.score"),
        (NUMBERS, "mse", {"on_invalid": "drop"}, "'error' or 'skip'"),
        (NUMBERS, "mse", {"preset": "mt"}, "Choose from coco"),
        (NUMBERS, "mse", {"prediction": "predicton"}, "Did you mean 'prediction'"),
        (NUMBERS, "mse", {"reference": ["target", "target"]}, "Give reference= once"),
        (NUMBERS, Length(), {}, "holds numbers"),
        (
            {"target": [1], "output": [1]},
            "mse",
            {},
            "'output'. Name the right one with prediction=",
        ),
        ({"target": [1], "prediction": [[1, 2]]}, "mse", {}, "Name one item of the list"),
        ({"target": [1], "prediction": ["one"]}, "mse", {}, "holds 'one', which is not a finite"),
        ({"target": [np.nan], "prediction": [1]}, "mse", {}, "holds nan.*on_invalid='skip'"),
        ({"target": [1], "prediction": [1, 2]}, "mse", {}, "equally long"),
        ({"target": [], "prediction": []}, "mse", {}, "no rows"),
    ],
)
def test_bad_input_names_the_cause_and_the_remedy(table, metric, settings, message):
    with pytest.raises(InputError, match=message):
        score(table, metric, **settings)
