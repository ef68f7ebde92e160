"""The rules about values of any kind, and the names of systems and slices."""

from saiten.tasks.shape.rules.decomposed import DecomposedSide
from saiten.tasks.shape.rules.listed import ListedReferences
from saiten.tasks.shape.rules.names import UntidyNames
from saiten.tasks.shape.rules.printed import PrintedAgainstProse, PrintedColumn
from saiten.tasks.shape.rules.rule import Rule, Tally

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {
    0: [PrintedColumn, ListedReferences],
    1: [DecomposedSide],
}
WHILE_MEASURING: list[type[Rule]] = [PrintedAgainstProse, UntidyNames]
TALLIES = [
    Tally(
        "empty_text", "Rows in which column {1} is empty or null, scored as empty text: {count}."
    ),
]
