"""The rules about values of any kind, and the names of systems and slices."""

from saiten.tasks.shape.rules.rule import Rule, Tally

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {}
WHILE_MEASURING: list[type[Rule]] = []
TALLIES = [
    Tally(
        "empty_text",
        "Rows whose {0} in column {1} is empty or null, scored as empty text: {count}.",
    ),
]
