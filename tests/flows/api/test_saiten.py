"""What `import saiten` offers."""

import pickle
import subprocess
import sys

import polars as pl
import pytest

import saiten

FRAME = pl.DataFrame(
    {
        "id": [1, 2, 1, 2],
        "system": ["far", "far", "<b>near", "<b>near"],
        "target": [1, 2, 1, 2],
        "prediction": [3, 6, 1, 3],
    }
)


def test_importing_it_loads_no_library():
    code = "import saiten, sys; print(saiten.__version__, *sys.modules)"
    version, *modules = subprocess.check_output([sys.executable, "-Pc", code], text=True).split()
    assert version[0].isdigit() and not {"numpy", "polars", "pydantic"} & set(modules)


def test_paths_frames_and_dicts_give_the_same_scores(tmp_path):
    FRAME.write_csv(path := tmp_path / "in.csv")
    for data in (path, [str(path)], FRAME, FRAME.to_pandas(), FRAME.to_dicts()):
        assert saiten.score(data, "mae")["mae", "far"].value == 3


def test_rows_are_the_same_in_memory_stored_and_loaded(tmp_path):
    kept = saiten.score(FRAME, "mae", per_row=True, partition_rows=1)
    stored = saiten.score(FRAME, "mae", per_row=True, out=tmp_path, name="a")
    saiten.score(FRAME, "mse", out=tmp_path, name="b")
    loaded = saiten.load(tmp_path, name="a")
    assert kept.rows["value"].to_list() == [2, 4, 0, 1]
    assert kept.rows.equals(stored.rows) and kept.rows.equals(loaded.rows)
    assert loaded.to_dict() == stored.to_dict() == saiten.load(tmp_path, stored.run_id).to_dict()
    assert pickle.loads(pickle.dumps(kept)).rows.equals(kept.rows)
    with pytest.raises(saiten.InputError, match="per_row=True"):
        saiten.load(tmp_path).rows  # noqa: B018


def test_a_changed_frame_is_not_answered_from_checkpoints(tmp_path):
    frames = (FRAME, FRAME.with_columns(prediction=pl.col("target")))
    assert [saiten.score(f, "mae", out=tmp_path)["mae", "far"].value for f in frames] == [3, 0]


def test_a_result_prints_and_renders_as_a_table_best_first():
    result = saiten.score(FRAME, "mae", gate="mae<1")
    assert not result.passed
    sentences, table = str(result).split("\n\n")
    gates, _, lead = sentences.splitlines()
    assert lead == "<b>near has the best mae, 0.5000, ahead of far with 3.0000."
    assert [line.split()[:3] for line in table.splitlines()[2:]] == [
        ["<b>near", "mae", "0.5000"],
        ["far", "mae", "3.0000"],
    ]
    assert gates.startswith("Gate mae<1 failed for far")
    html = result._repr_html_()
    assert "<table" in html and "&lt;b&gt;near" in html and "<b>" not in html
