"""A line chart, and where its points lie in an SVG."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from saiten.flows.report.axis import Axis

SERIES = 6
"""As many lines as colours can tell apart."""

Point = tuple[float, float]


@dataclass(frozen=True)
class Mark:
    point: Point
    hint: str
    failed: bool = False


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]
    band: Sequence[Point] = ()
    """The outline of the interval around the line."""
    marks: Sequence[Mark] = ()


@dataclass(frozen=True)
class Chart:
    title: str
    series: Sequence[Series]
    x: Axis
    y: Axis
    x_ticks: Sequence[tuple[float, str]]
    x_name: str = ""
    y_name: str = ""
    note: str = ""
    diagonal: bool = False

    width: ClassVar[int] = 500
    height: ClassVar[int] = 270
    left: ClassVar[int] = 64
    right: ClassVar[int] = 470
    top: ClassVar[int] = 10
    bottom: ClassVar[int] = 228

    def across(self, x: float) -> float:
        return round(self.left + self.x.share(x) * (self.right - self.left), 1)

    def down(self, y: float) -> float:
        return round(self.bottom + self.y.share(y) * (self.top - self.bottom), 1)

    def path(self, points: Iterable[Point]) -> str:
        return " ".join(f"{self.across(x)},{self.down(y)}" for x, y in points)
