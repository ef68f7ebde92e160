"""The rules about short answers."""

from saiten.tasks.shape.rules.rule import Rule, Tally

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {}
WHILE_MEASURING: list[type[Rule]] = []
TALLIES = [
    Tally(
        "near_miss",
        "Rows whose prediction and reference are texts that differ only as 48.0 does from 48, scored "
        "as wrong: {count}. To compare them as numbers, use numeric_match.",
    ),
    Tally("no_number", "Predictions without any number, scored as wrong: {count}.", above=0.05),
    Tally(
        "decimal_comma",
        "References that end in a number such as 3,14, of which only the part after the comma counts: "
        "{count}. If it is a decimal comma, write a point.",
    ),
]
