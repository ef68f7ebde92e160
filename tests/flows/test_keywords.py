import pytest

import saiten
from saiten.flows.keywords import in_keywords


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            "Name it with --id or, if not, pass --unpaired.",
            "Name it with id= or, if not, pass unpaired=True.",
        ),
        ("Use --language ja or --language zh.", "Use language='ja' or language='zh'."),
        (
            "--baseline last:7 with --window 3 needs -m.",
            "baseline='last:7' with window=3 needs metrics=.",
        ),
        (
            "Run `saiten accept --name x`, or pip --upgrade.",
            "Run `saiten accept --name x`, or pip --upgrade.",
        ),
    ],
)
def test_flags_become_keywords_and_commands_stay(message, expected):
    assert in_keywords(message) == expected


def test_a_value_that_looks_like_a_flag_stays_as_it_is():
    with pytest.raises(saiten.InputError, match=r"holds 'a --out b'.*on_invalid='skip'"):
        saiten.score({"target": ["1"], "prediction": ["a --out b"]}, "mae")
