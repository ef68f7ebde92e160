"""The report's tables of systems, comparisons and slices, cut to the lines that matter most."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from saiten.flows.report.overview import Entry, Overview, grouped

SYSTEMS, SLICES, SLICE_COLUMNS, CHANGED_SLICES, FINDINGS = 40, 25, 8, 12, 40
GAPS, FIELDS = 12, 40
"""The most lines or columns that a table shows."""
_MARGIN = 0.04
"""The share of an axis that stays empty at each end."""


@dataclass(frozen=True)
class Axis:
    """Maps values to positions along a plot, and chooses round numbers to mark."""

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


@dataclass(frozen=True)
class Panel:
    """The entries of one metric, to be plotted on one axis."""

    metric: str
    entries: Sequence[Entry]
    axis: Axis
    left_out: int
    slicing: str = ""
    overall: float | None = None
    """The corpus's value, to draw the slices against."""


@dataclass(frozen=True)
class SliceTable:
    """One metric for several systems, with a column for each slice."""

    metric: str
    slicing: str
    columns: Sequence[str]
    rows: Mapping[str | None, Sequence[Entry | None]]
    axis: Axis
    """Spans the entries' merits, which give the cells their colour."""
    left_out: int
    systems_left_out: int

    @property
    def entries(self) -> list[Entry]:
        return [entry for row in self.rows.values() for entry in row if entry]


def systems(overview: Overview) -> Iterator[Panel]:
    for metric, entries in overview.standings.items():
        kept = sorted(entries, key=lambda each: (not each.failed, -each.merit))[:SYSTEMS]
        kept.sort(key=lambda each: -each.merit)
        yield Panel(metric, kept, _axis_of_scores(kept), len(entries) - len(kept))


def tasks(overview: Overview) -> Iterator[tuple[str | None, list[Entry | None]]]:
    """Of a suite, each system with its average and its score in each task."""
    entries = {(each.score.system, each.score.metric): each for each in overview.overall}
    for system in overview.systems[:SYSTEMS] if overview.suite else ():
        yield system, [entries.get((system, label)) for label in overview.suite.values()]


def comparisons(overview: Overview) -> Iterator[Panel]:
    """Every system, and then slices: of several systems, only those that changed or failed."""
    compared = (entry for entry in overview.entries if entry.comparison)
    for metric, entries in grouped(compared, lambda each: each.score.metric).items():
        entries.sort(key=lambda each: (not each.failed, each.change != "worse", each.gain))
        overall = [each for each in entries if not each.score.slice]
        parts = [
            e for e in entries if e.score.slice and (len(overall) == 1 or e.change or e.failed)
        ]
        kept = sorted(overall[:SYSTEMS], key=lambda each: -each.gain) + parts[:CHANGED_SLICES]
        ends = [(c.delta, c.ci_low, c.ci_high) for each in kept if (c := each.comparison)]
        axis = Axis.around([0, *(end for three in ends for end in three)])
        yield Panel(metric, kept, axis, len(entries) - len(kept))


def slices(overview: Overview) -> Iterator[Panel | SliceTable]:
    sliced = (entry for entry in overview.entries if entry.score.slice)
    overall = {entry.score.metric: entry.score.value for entry in overview.overall}
    tables = grouped(sliced, lambda each: (" × ".join(each.score.slice), each.score.metric))
    for (slicing, metric), entries in tables.items():
        if len(overview.systems) > 1:
            yield _grid(metric, slicing, entries, overview.systems_by_concern)
        else:
            kept = sorted(entries, key=lambda each: each.concern)[:SLICES]
            axis = _axis_of_scores(kept, overall[metric])
            yield Panel(metric, kept, axis, len(entries) - len(kept), slicing, overall[metric])


def slice_values(entry: Entry) -> str:
    names = {None: "null", "": '""'}
    return " × ".join(names.get(value) or str(value) for value in entry.score.slice.values())


def _grid(
    metric: str, slicing: str, entries: Sequence[Entry], names: Sequence[str | None]
) -> SliceTable:
    by_slice = list(grouped(entries, lambda each: tuple(each.score.slice.values())).values())
    columns = by_slice
    if len(columns) > SLICE_COLUMNS:
        columns = sorted(columns, key=lambda some: min(e.concern for e in some))[:SLICE_COLUMNS]
    cells = [{entry.score.system: entry for entry in column} for column in columns]
    rows = {system: [column.get(system) for column in cells] for system in names[:SYSTEMS]}
    merits = (e.merit for row in rows.values() for e in row if e and e.score.value is not None)
    return SliceTable(
        metric,
        slicing,
        columns=[slice_values(column[0]) for column in columns],
        rows=rows,
        axis=Axis.around(merits),
        left_out=len(by_slice) - len(columns),
        systems_left_out=len(names) - len(rows),
    )


def _axis_of_scores(entries: Sequence[Entry], *more: float | None) -> Axis:
    scores = [entry.score for entry in entries]
    return Axis.around([*more, *(end for s in scores for end in (s.value, s.ci_low, s.ci_high))])
