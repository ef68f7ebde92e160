from hypothesis import given
from hypothesis import strategies as st

from saiten.flows.report.panels import Axis


@given(st.lists(st.floats(-1e300, 1e300) | st.none(), max_size=4))
def test_any_values_lie_inside_an_axis_with_a_few_ticks(values):
    axis = Axis.around(values)
    assert all(0 < axis.share(value) < 1 for value in values if value is not None)
    assert 2 <= len(axis.ticks()) <= 7
