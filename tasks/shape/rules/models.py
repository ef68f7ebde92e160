"""The rules about the metrics that run a model or a judge."""

from saiten.tasks.shape.rules.default_models import OtherScript, UntunedLayer
from saiten.tasks.shape.rules.judges import AnsweringModels, FailedVerdicts
from saiten.tasks.shape.rules.rule import Rule, Tally

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {3: [OtherScript]}
WHILE_MEASURING: list[type[Rule]] = [FailedVerdicts, AnsweringModels, UntunedLayer]
TALLIES = [
    Tally("windowed", "Rows past the {0} tokens that {1} takes, encoded in windows: {count}."),
    Tally("idle_gpu", "Rows encoded on the CPU beside a GPU that torch cannot use: {count}."),
]
