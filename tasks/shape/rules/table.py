"""The table of rules. `docs/reading.md` says what each of them reads or refuses."""

from saiten.tasks.shape.rules import answers, labels, models, rankings, speech, texts, values
from saiten.tasks.shape.rules.rule import Rule, Tally

_DOMAINS = (values, labels, texts, answers, speech, rankings, models)

BEFORE_MEASURING: list[list[type[Rule]]] = [
    [rule for domain in _DOMAINS for rule in domain.BEFORE_MEASURING.get(number, ())]
    for number in range(5)
]
"""These may change how the rows are read. Each round sees the rulings of those before it."""

WHILE_MEASURING: list[type[Rule]] = [r for domain in _DOMAINS for r in domain.WHILE_MEASURING]
"""These only note or refuse, so no partition is read for them alone. Their facts include those
that the kinds and statistics count."""

TALLIES: list[Tally] = [tally for domain in _DOMAINS for tally in domain.TALLIES]
