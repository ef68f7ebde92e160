"""Which of a metric's values are better, and whether they are fractions."""

from collections.abc import Sequence
from dataclasses import dataclass

from saiten.tasks.result import Score

_IN_OWN_UNITS = frozenset(
    {"mae", "mse", "rmse", "rmsle", "bias", "pinball", "quantile", "log_loss", "calibration"}
    | {"cider"}
)
_UNBOUNDED_FRACTIONS = frozenset({"wer", "cer", "ter", "mape", "wape", "r2"})


@dataclass(frozen=True)
class Goal:
    higher_is_better: bool | None
    """None if nothing says. Values then stand highest first, and none is called better."""
    best_value: float | None = None

    @property
    def has_direction(self) -> bool:
        return self.higher_is_better is not None

    def merit(self, value: float) -> float:
        """The value on a scale where more is better. It also takes arrays."""
        if self.best_value is not None:
            return -abs(value - self.best_value)
        return -value if self.higher_is_better is False else value

    def __str__(self) -> str:
        if self.best_value is not None:
            return f"best at {self.best_value:g}"
        if not self.has_direction:
            return "no direction is given"
        return f"{'higher' if self.higher_is_better else 'lower'} is better"


def are_fractions(scores: Sequence[Score]) -> bool:
    """Of one metric's scores. A mean, a judge or a plugin may have any scale: its values tell."""
    name = scores[0].signature.partition("|")[0]
    within = all(abs(score.value or 0) <= 1 + 1e-6 for score in scores)
    return name not in _IN_OWN_UNITS and (within or name in _UNBOUNDED_FRACTIONS)
