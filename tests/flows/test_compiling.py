"""After `saiten compile`, the usual runs compile nothing."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples" / "translations.jsonl"


def saiten(*arguments):
    command = [sys.executable, "-m", "saiten.flows.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_the_first_runs_after_it_load_all_their_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert "Compiling" in saiten("compile")
    scores = tmp_path / "scores.csv"
    scores.write_text("label,score\n" + "".join(f"{n % 2},{n / 99}\n" for n in range(99)))
    assert "Compiling" not in saiten("score", scores, "-m", "auc", "-m", "log_loss")
    text = ["-m", "bleu", "-m", "chrf", "--slice", "domain", "--baseline", "old"]
    assert "Compiling" not in saiten("score", EXAMPLE, *text, "--out", tmp_path / "out")
