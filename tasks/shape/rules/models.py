"""The rules about the metrics that run a model or a judge."""

from saiten.tasks.shape.rules.failed_verdicts import FailedVerdicts
from saiten.tasks.shape.rules.rule import Rule, Tally

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {}
WHILE_MEASURING: list[type[Rule]] = [FailedVerdicts]
TALLIES = [
    Tally("weightless", "Rows where IDF leaves no weight and BERTScore's F is 0: {count}."),
    Tally("untuned", "No tuned layer is known for {0}, so bertscore uses its last."),
    Tally("truncated", "Rows truncated to the {0} tokens that {1} takes: {count}."),
    Tally("idle_gpu", "Rows encoded on the CPU beside a GPU that torch cannot use: {count}."),
]
