"""The rules about transcripts."""

from saiten.tasks.shape.rules.rule import Rule, Tally

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {}
WHILE_MEASURING: list[type[Rule]] = []
TALLIES = [
    Tally(
        "joined",
        "Rows in which a lone tab, line break or special space joins two words, as it does in jiwer: "
        "{count}. To count them as two words, replace it with a plain space.",
    ),
]
