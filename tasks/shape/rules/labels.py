"""The rules about labels and the scores of classes."""

from saiten.tasks.shape.rules.rule import Rule, Tally

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {}
WHILE_MEASURING: list[type[Rule]] = []
TALLIES = [
    Tally(
        "from_zero",
        "No reference is 0, and labels were taken to index the list of scores from 0. "
        "If they count from 1, name every class with --labels.",
    ),
    Tally(
        "unnormalised", "Rows whose probabilities do not add up to 1, scored as they are: {count}."
    ),
    Tally("empty_label", "Rows whose prediction is empty or null, scored as wrong: {count}."),
    Tally("fractions", "Fractions in the {0}, each read as a label: {count}."),
    Tally("two_flags", "The {0} looks like two flags, but was read as labels.", above=0.99),
    Tally("null_list", "Rows whose {0} is null, scored as no labels: {count}."),
    Tally("trivial_k", "accuracy@{0} is always 1, as there are {1} classes. Lower K."),
]
