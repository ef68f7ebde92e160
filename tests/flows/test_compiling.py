"""After `saiten compile`, the usual runs need no other kernel."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
EXAMPLE = Path(__file__).parents[2] / "examples" / "translations.jsonl"
# A new process has loaded only what it has needed, whatever other tests left in the cache.
PROGRAM = """
import gc, sys
import numpy as np
from numba.core.dispatcher import Dispatcher
import saiten
from saiten.flows.cli.commands import app

def loaded():
    kernels = (item for item in gc.get_objects() if issubclass(type(item), Dispatcher))
    return {(kernel.__name__, types) for kernel in kernels for types in kernel.signatures}

app(["compile"], standalone_mode=False)
compiled = loaded()
saiten.score("scores.csv", ["auc", "log_loss"])
label, score = np.random.default_rng(0).random((2, 3_000_000))
saiten.score({"label": label > 0.5, "score": score}, "auc")
saiten.score(sys.argv[1], ["bleu", "chrf"], slice="domain", baseline="old", out="out")
assert len(compiled) > 50 and loaded() == compiled, loaded() - compiled
"""


def test_the_usual_runs_after_it_load_no_other_kernel(tmp_path):
    rows = "".join(f"{n % 2},{n / 99}\n" for n in range(99))
    (tmp_path / "scores.csv").write_text(f"label,score\n{rows}")
    command = [sys.executable, "-c", PROGRAM, EXAMPLE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
