"""What the shared harness needs to know of a metric. Cases live in tests/metrics/cases/."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa
from hypothesis import strategies as st

from saiten.metrics import score
from support.data import ROOT


@dataclass(frozen=True)
class Case:
    metric: str
    tables: st.SearchStrategy
    """Dicts of equally long lists, with one row or more."""
    reference: Callable
    """The reference tool's value for such a dict. None or NaN means undefined."""
    settings: dict = field(default_factory=dict)
    tolerance: float = 1e-9
    examples: int = 20
    slice_reference: Callable | None = None
    """(table, rows) -> the value of those rows, for a metric that weighs by the whole corpus."""


def all_cases():
    files = sorted((ROOT / "tests" / "metrics" / "cases").glob("*.py"))
    return [case for file in files for case in runpy.run_path(str(file))["CASES"]]


def tables(min_rows=1, max_rows=12, **columns):
    """Tables whose rows draw each cell from its column's strategy."""
    rows = st.lists(st.fixed_dictionaries(columns), min_size=min_rows, max_size=max_rows)
    return rows.map(lambda drawn: {name: [row[name] for row in drawn] for name in columns})


def take(table, rows):
    return pa.table(table).take(pa.array(rows, pa.int64()))


def scores(table, metrics, **settings):
    """The scores as `--json` prints them."""
    return score(table, metrics, **{"ci": False, **settings}).to_dict()["scores"]


def value(table, metric, **settings):
    [only] = scores(table, [metric], **settings)
    return only["value"]
