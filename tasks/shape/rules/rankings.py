"""The rules about rankings."""

from saiten.tasks.shape.rules.rule import Rule, Tally

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {}
WHILE_MEASURING: list[type[Rule]] = []
TALLIES = [
    Tally("unjudged", "Queries without judgements, left out and counted in skipped: {count}."),
    Tally(
        "no_match",
        "Hardly any ranking holds an id that is judged relevant. Check that both sides spell ids "
        "alike, and that ids in a text are separated by spaces.",
        above=0.999,
    ),
    Tally("no_results", "Queries whose {0} holds no results: {count}."),
    Tally("option", "{0}"),
]
