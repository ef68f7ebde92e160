"""The manual's recipe for a model of one's own, with a stand-in for COMET's package."""

import json
import re
import sys
from pathlib import Path

import pytest

from support.stack import saiten

MANUAL = Path(__file__).parents[3] / "docs/reference/own-metrics.md"
COMET = """
import pathlib, types

def download_model(name):
    return name

def load_from_checkpoint(path):
    print("Loading", path)
    with pathlib.Path(__file__).with_name("loads").open("a") as loads:
        loads.write("x")
    return types.SimpleNamespace(predict=predict)

def predict(samples, gpus):
    return types.SimpleNamespace(scores=[len(s["mt"]) / len(s["src"] + s["ref"]) for s in samples])
"""


@pytest.mark.slow
def test_the_model_is_loaded_once_and_meets_only_new_rows(tmp_path):
    [recipe] = re.findall(r"```python\n([^`]*class Comet[^`]*)```", MANUAL.read_text())
    (tmp_path / "comet_metric.py").write_text(recipe)
    (other := tmp_path / "other").mkdir()
    (other / "comet.py").write_text(COMET)
    (other / "torch.py").write_text("class cuda:\n    is_available = bool\n")
    (python := other / "python").write_text(
        f'#!/bin/sh\nPYTHONPATH="{other}" exec "{sys.executable}" "$@"\n'
    )
    python.chmod(0o755)

    def run(sizes):
        rows = [{"source": "ab", "prediction": "é" * size, "reference": "cd"} for size in sizes]
        (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
        flags = ["-m", "comet_metric.Comet", "--out", "out", "--partition-rows=2", "--workers=1"]
        env = {"COMET_PYTHON": str(python), "PYTHONPATH": str(tmp_path)}
        result = saiten("score", "in.jsonl", *flags, "--json", env=env, cwd=tmp_path).json
        loads = len((other / "loads").read_text())
        return result["scores"][0]["value"], result["work"]["rows_computed"], loads

    assert run([1, 2, 3, 4, 5, 9]) == (1, 6, 1)
    assert run([9, 4, 2, 1]) == (1, 0, 1)
