import pytest

from support.harness import value


@pytest.mark.parametrize(
    ("text", "answer"),
    [("The answer is (B).", "B"), (r"So \boxed{C}", "C"), (r"answer is (A), no: \boxed{D}", "D")],
)
def test_of_several_alternatives_the_group_that_matched_is_the_prediction(text, answer):
    pattern = r"answer is \(([A-D])\)|\\boxed\{([A-D])\}"
    assert value({"prediction": [text], "label": [answer]}, "exact_match", extract=pattern) == 1


def test_of_several_groups_that_matched_the_first_is_the_prediction():
    rows = {"prediction": ["12 kg"], "label": ["12"]}
    assert value(rows, "exact_match", extract=r"(\d+) (kg|g)") == 1
