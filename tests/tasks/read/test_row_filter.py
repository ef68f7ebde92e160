import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from saiten.tasks.read.expressions import Expression
from saiten.tasks.read.tables.pruning import FolderValue, RowFilter
from saiten.tasks.table import ColumnIndex


def row_filter(sql, **types):
    expression = Expression.parse("where", "--where", sql, ColumnIndex(pa.schema(types), ""), "UTC")
    return RowFilter(expression, expression.needs)


@pytest.mark.parametrize(
    ("sql", "may_match"),
    [
        ("a = 4", True),
        ("a = 7", False),
        ("7 <= a", False),
        ("a < 3", False),
        ("a IN (1, -2, 9)", False),
        ("a BETWEEN 4 AND 5 AND b > 0", True),
        ("(b > 0) AND (a BETWEEN 7 AND 9)", False),
        ("a > 6 OR b > 0", True),
        ("a > 6 OR (a < 0 AND b = 1)", False),
        ("a IS NULL", True),
        ("NOT a > 6", True),
        ("a % 2 = 1", True),
    ],
)
def test_bounds_rule_out_what_they_can(sql, may_match):
    assert row_filter(sql, a=pa.int64(), b=pa.int64()).may_match({"a": (3, 6)}) == may_match


@pytest.mark.parametrize(
    ("sql", "text", "may_match"),
    [
        ("k > 9", "10", True),
        ("k > 10", "10", False),
        ("k LIKE '2026-1%'", "2026-02-01", False),
        ("k >= DATE '2026-12-01'", "2026-11-30", False),
        ("k = 'x'", "x", True),
    ],
)
def test_a_folders_key_is_read_in_any_way_that_fits(sql, text, may_match):
    assert row_filter(sql, k=pa.string()).may_match({"k": (FolderValue(text),) * 2}) == may_match


number = st.integers(-3, 3)
tests = st.one_of(
    st.builds("a {} {}".format, st.sampled_from(["<", "<=", "=", "<>", ">", ">="]), number),
    st.builds("{} {} a".format, number, st.sampled_from(["<", "=", ">="])),
    st.builds("a {}BETWEEN {} AND {}".format, st.sampled_from(["", "NOT "]), number, number),
    st.builds("a IN ({}, {})".format, number, number),
    st.sampled_from(
        ["a IS NULL", "CASE WHEN a > 0 AND a < 2 THEN TRUE ELSE a = -1 END", "0 - a > 1"]
    ),
)
filters = st.recursive(
    tests,
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(["AND", "OR"]), inner)
        | st.builds("{}({})".format, st.sampled_from(["", "NOT "]), inner)
    ),
    max_leaves=4,
)


@given(filters, st.lists(number, min_size=1, max_size=3))
def test_rows_that_match_are_never_ruled_out(sql, values):
    found = row_filter(sql, a=pa.int64())
    matches = found.expression.evaluate({"a": pa.array([*values, None])}, 0).any()
    assert found.may_match({"a": (min(values), max(values))}) or not matches
