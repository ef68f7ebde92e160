"""JSON by value, written plainly with Python's own parser."""

import json
from decimal import Decimal

from hypothesis import strategies as st

SCALARS = st.sampled_from([0, 1, 1.0, -1, 10, 0.1, 1e21, True, False, None, "1", "", "é", "𠮷\n"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab0é"), inner, max_size=2)
    ),
    max_leaves=4,
)
DOCUMENTS = st.builds(
    json.dumps, VALUES, ensure_ascii=st.booleans(), indent=st.sampled_from([None, 1])
)


def _loads(text):
    def refuse(word):
        raise ValueError(word)

    return json.loads(text, parse_constant=refuse, parse_float=Decimal)


def strict_json(text):
    try:
        _loads(text)
    except ValueError:
        return False
    return True


def _leaves(value, path=()):
    if not isinstance(value, list | dict):
        return {(path, isinstance(value, bool), value)}
    members = value.items() if isinstance(value, dict) else enumerate(value)
    inside = set().union(*(_leaves(item, (*path, key)) for key, item in members))
    return inside or {(path, type(value))}


def leaf_f1(prediction, reference):
    if not strict_json(prediction):
        return 0
    said, true = _leaves(_loads(prediction)), _leaves(_loads(reference))
    return 2 * len(said & true) / (len(said) + len(true))
