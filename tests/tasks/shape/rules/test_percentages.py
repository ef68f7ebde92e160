"""85% is 0.85, so a bare 85 beside it has two readings."""

import pytest

import saiten


def mae(target, prediction, **settings):
    return saiten.score({"target": target, "prediction": prediction}, "mae", **settings)[
        "mae"
    ].value


@pytest.mark.parametrize(
    ("target", "prediction"),
    [(["85%", "50%"], [85, 50]), (["85%", "50", "20%"], ["85%", "50%", "20%"])],
)
@pytest.mark.parametrize("partition_rows", [1, None])
def test_percentages_beside_numbers_on_the_scale_of_100_are_refused(
    target, prediction, partition_rows
):
    with pytest.raises(saiten.InputError, match="without a percent sign"):
        mae(target, prediction, partition_rows=partition_rows)


def test_the_remedies_give_either_reading():
    rows = {"target": ["85%", "50%"], "prediction": [85, 50]}
    divided = saiten.score(rows, "mae", column="p=prediction / 100", prediction="p")
    assert divided["mae"].value == 0
    assert mae(*rows.values(), as_is="percentages") == pytest.approx(66.825)


def test_shares_and_ratios_beside_percentages_are_scored():
    assert mae(["85%", "50%", "0%"], [0.85, 0.5, 0]) == 0
    assert mae(["300%", "450%", "90%"], [3, 4.5, 0.9]) == 0
