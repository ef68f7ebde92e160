"""The report's line charts, among them the trend of the scores across days.

Matplotlib draws them as SVG that takes its colours and fonts from the page, and is imported only
for a page that has a chart. Users' text stays outside the drawing, in the caption and the legend.
"""

from __future__ import annotations

import datetime as dt
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from markupsafe import Markup, escape

from saiten.flows.report.formatting import number
from saiten.flows.report.overview import Entry, Overview, SameMeasure
from saiten.tasks.store.runs import RunStore, latest_runs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SERIES = 6
"""As many lines as colours can tell apart."""

_VARIABLES = [*(f"s{number + 1}" for number in range(SERIES)), "quiet", "line", "bad", "card"]
_COLOURS = {name: f"#0102{index:02x}" for index, name in enumerate(_VARIABLES)}
"""Stand-ins for the style sheet's variables, which follow the browser's light or dark setting."""
_STYLE: dict[Any, Any] = {
    **{"svg.fonttype": "none", "svg.hashsalt": "saiten", "font.size": 9.5, "text.usetex": False},
    **{"figure.figsize": (5.4, 3), "figure.autolayout": False, "axes.formatter.useoffset": False},
    **{"figure.subplot.left": 0.15, "figure.subplot.right": 0.95, "figure.subplot.top": 0.94},
    **{"axes.grid": True, "grid.color": _COLOURS["line"], "axes.labelcolor": _COLOURS["quiet"]},
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.major.pad": 6 for axis in "xy"},
    **{f"{axis}tick.color": _COLOURS["quiet"] for axis in "xy"},
}

Point = tuple[Any, float]
"""The first is a number or a date."""


@dataclass(frozen=True)
class Mark:
    point: Point
    hint: str
    failed: bool = False


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]
    band: Sequence[tuple[Any, float, float]] = ()
    """The interval around the line."""
    marks: Sequence[Mark] = ()


@dataclass(frozen=True)
class Chart:
    title: str
    series: Sequence[Series]
    x_name: str = ""
    y_name: str = ""
    note: str = ""
    unit_axes: str = ""
    """Which of `x` and `y` run from 0 to 1."""
    diagonal: bool = False

    def svg(self) -> Markup:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        with rc_context(_STYLE):
            figure, hints = Figure(), list[str]()
            axes = figure.subplots(gridspec_kw={"bottom": 0.17 if self.x_name else 0.1})
            for name, line in zip(_VARIABLES, self.series, strict=False):
                _draw(axes, line, _COLOURS[name], hints)
            self._frame(axes)
            figure.savefig(text := io.StringIO(), format="svg", transparent=True)
        return Markup(_for_the_page(text.getvalue(), self.title, hints))

    def _frame(self, axes: Axes) -> None:
        axes.set(xlabel=self.x_name, ylabel=self.y_name)
        axes.set(**{f"{axis}lim": (-0.01, 1.01) for axis in self.unit_axes})
        axes.locator_params("y", nbins=5)
        if self.diagonal:
            axes.plot([0, 1], [0, 1], ":", color=_COLOURS["quiet"], linewidth=1, clip_on=False)
        days = [x for line in self.series for x, _ in line.points if isinstance(x, dt.date)]
        if days:  # up to five labels, counted back from the last day
            span = (max(days) - min(days)).days
            ticks = [max(days) - dt.timedelta(n) for n in range(0, span + 1, 1 + span // 5)]
            labels = [f"{day:%m-%d}" if span < 300 else str(day) for day in ticks]
            axes.set_xticks(np.array(ticks), labels)
        for artist in axes.get_children():
            artist.set_clip_on(False)
        for grid_line in [*axes.get_xgridlines(), *axes.get_ygridlines()]:
            grid_line.set_clip_on(False)


def _draw(axes: Axes, line: Series, colour: str, hints: list[str]) -> None:
    if line.band:
        axes.fill_between(*zip(*line.band, strict=True), color=colour, alpha=0.15, linewidth=0)
    axes.plot(*zip(*line.points, strict=True), color=colour, linewidth=1.6)
    for mark in line.marks:
        ring = {"markerfacecolor": _COLOURS["card"], "markeredgecolor": _COLOURS["bad"]}
        look = {**ring, "markeredgewidth": 2, "markersize": 7} if mark.failed else {"markersize": 4}
        axes.plot(*mark.point, "o", color=colour, gid=f"hint-{len(hints)}", **look)
        hints.append(mark.hint)


def _for_the_page(svg: str, title: str, hints: Sequence[str]) -> str:
    """Without the prologue, fonts and ids, and with the hints as tooltips."""
    box = re.findall(r'viewBox="[^"]*"', svg)[0]
    body = re.sub(r'<g id="(?!hint)[^"]*">', "<g>", svg[svg.index('<g id="figure') :])
    body = re.sub(r"\s+", " ", re.sub(r"font-family: [^;\"]*;? ?", "", body))
    for name, colour in _COLOURS.items():
        body = body.replace(colour, f"var(--{name})")
    body = re.sub(
        r'<g id="hint-(\d+)">', lambda at: f"<g><title>{escape(hints[int(at[1])])}</title>", body
    )
    return f'<svg class="chart" role="img" aria-label="{escape(title)}" {box}>{body}'


# The trend of one evaluation, up to the run that is reported

DAYS, FAILED_SLICES = 60, 4


def trend(overview: Overview, manifest: Mapping[str, Any], store: RunStore) -> Iterator[Chart]:
    """A chart for each of the first slices that failed a gate, and then one for each metric."""
    failed = [entry for entry in overview.entries if entry.failed and entry.score.slice]
    failed = [entry for entry in failed if entry.score.metric in manifest["signatures"]]
    window = manifest["settings"].get("window", 1)
    runs = store.runs(manifest["name"], mend=True)
    runs = runs.filter(pl.col("window").fill_null(window) == window)
    earlier = pl.col("date") < dt.date.fromisoformat(manifest["date"])
    days = latest_runs(runs.filter(earlier | (pl.col("run_id") == manifest["run_id"])))
    if len(run_ids := days["run_id"].tail(DAYS).to_list()) < 2:
        return
    history = store.scores(run_ids, slices=bool(failed))
    same = SameMeasure.of(store, manifest["run_id"], run_ids)
    for entry in sorted(failed, key=lambda each: each.concern)[:FAILED_SLICES]:
        yield _chart([entry], history, same, f" · {entry.label}")
    overall = {(each.score.metric, each.score.system): each for each in overview.overall}
    for metric in manifest["signatures"]:  # a suite's tasks have their trends in their own reports
        systems = (system for system in overview.systems_by_concern if (metric, system) in overall)
        if entries := [overall[metric, system] for system in systems]:
            yield _chart(entries, history, same)


def _chart(
    entries: Sequence[Entry], history: pl.DataFrame, same: SameMeasure, where: str = ""
) -> Chart:
    first = entries[0].score
    scores = history.filter(slice=json.dumps(first.slice, ensure_ascii=False))
    # What was measured decides which scores belong on one line, not how the metric was typed.
    signed = scores.select("run_id", "signature").rows()
    holds = {pair: same.holds(first, *pair) for pair in set(signed)}
    alike = scores.filter(pl.Series([holds[pair] for pair in signed], dtype=pl.Boolean))
    alike = alike.unique(["run_id", "system"], maintain_order=True)
    unlike = set(scores.filter(metric=first.metric)["run_id"]) - set(alike["run_id"])
    notes = [
        f"{SERIES} of {len(entries)} systems." * (len(entries) > SERIES),
        f"Days left out because their signature differs: {len(unlike)}." * bool(unlike),
    ]
    series = [_series(entry, alike, len(entries) == 1) for entry in entries[:SERIES]]
    return Chart(first.metric + where, series, note=" ".join(filter(None, notes)))


def _series(entry: Entry, scores: pl.DataFrame, alone: bool) -> Series:
    of_system = pl.col("system").eq_missing(entry.score.system)
    if alone:  # the only system of a run is often renamed from night to night
        of_system |= pl.len().over("run_id") == 1
    rows = scores.filter(of_system).drop_nulls("value")
    marks = [_mark(row) for row in rows.iter_rows(named=True)]
    band = rows["date", "ci_low", "ci_high"].drop_nulls().rows() if alone else []
    return Series(entry.score.system or "", [mark.point for mark in marks], band, marks)


def _mark(row: Mapping[str, Any]) -> Mark:
    hint = f"{number(row['value'])} on {row['date']}, run {row['run_id']}"
    return Mark((row["date"], row["value"]), hint, failed=not row["passed"])
