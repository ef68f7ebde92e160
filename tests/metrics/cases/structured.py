import json
from fractions import Fraction

import jsonschema
import numpy as np
from hypothesis import strategies as st

from support.documents import DOCUMENTS, leaf_f1, strict_json
from support.harness import Case, tables

SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"type": "integer"}}}
CUT = DOCUMENTS.flatmap(lambda text: st.sampled_from([text, text, text[:-1]]))
PAIRS = tables(prediction=CUT, reference=DOCUMENTS)
CALLS = st.lists(
    st.fixed_dictionaries(
        {"name": st.sampled_from("ab"), "arguments": st.sampled_from([{}, {"x": 1}, {"x": "1"}])}
    ),
    max_size=2,
).map(json.dumps)
NUMBERS = {
    "0.5": "1/2",
    r"\frac{2}{4}": "1/2",
    r"\sqrt{4}": "2",
    "2": "2",
    r"-\dfrac{1}{2}": "-1/2",
}
FORMULAS = st.sampled_from(list(NUMBERS))


def mean_of(of_row):
    return lambda table: np.mean([of_row(*row) for row in zip(*table.values(), strict=True)])


def fits(text):
    valid = strict_json(text)
    return valid and jsonschema.Draft202012Validator(SCHEMA).is_valid(json.loads(text))


def same_calls(*sides):
    said, true = (sorted(repr(sorted(call.items())) for call in json.loads(side)) for side in sides)
    return said == true


CASES = [
    Case("json_valid", tables(prediction=CUT), mean_of(strict_json), examples=10),
    Case(
        f"json_valid:schema={json.dumps(SCHEMA)}", tables(prediction=CUT), mean_of(fits), examples=6
    ),
    Case("json_match", PAIRS, mean_of(lambda *row: leaf_f1(*row) == 1), examples=10),
    Case("json_f1", PAIRS, mean_of(leaf_f1), examples=10),
    Case("tool_match", tables(prediction=CALLS, reference=CALLS), mean_of(same_calls), examples=10),
    Case(
        "math_match",
        tables(prediction=FORMULAS, reference=FORMULAS),
        mean_of(lambda said, true: Fraction(NUMBERS[said]) == Fraction(NUMBERS[true])),
        examples=4,
    ),
]
