"""Real public data, which lies beside the checkout and is never committed."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("SAITEN_DATA", ROOT.parent / "shared" / "data"))


def real(name):
    """The path of a data file. Where it is absent, the test skips."""
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in {DATA}; set SAITEN_DATA to the folder that holds it")
    return DATA / name
