"""Maps values to places along a plot, and chooses round numbers to mark."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

_MARGIN = 0.04


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @staticmethod
    def around(values: Iterable[float | None]) -> "Axis":
        known = [value for value in values if value is not None] or [0.0]
        low, high = min(known), max(known)
        margin = high * _MARGIN - low * _MARGIN
        if margin <= 1e-10 * max(abs(low), abs(high), 1e-290):
            margin = max(abs(low) * _MARGIN, 0.01)
        return Axis(low - margin, high + margin)

    def share(self, value: float) -> float:
        """0 at the low end and 1 at the high end."""
        return (value - self.low) / (self.high - self.low)

    def percent(self, value: float) -> str:
        return f"{100 * self.share(value):.1f}%"

    def ticks(self, most: int = 6) -> list[tuple[float, str]]:
        """Multiples of 1, 2 or 5 times a power of ten, with their labels.

        >>> [label for _, label in Axis(0.283, 0.345).ticks()]
        ['0.30', '0.32', '0.34']
        """
        rough = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= rough)
        decimals = -math.floor(math.log10(step) + 1e-9)
        style = f",.{max(decimals, 0)}f" if abs(decimals) < 7 else ".4g"
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(count * step, f"{count * step:{style}}".replace("-", "−")) for count in steps]
