"""`saiten history`: each day's scores, or each week's or month's, merged from its days' sums."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import polars as pl

from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.ordered import OrderStatistic
from saiten.metrics.means.average import Average
from saiten.tasks.aggregate.partial_sums import Measurements, PartialSums
from saiten.tasks.per_value import VALUE, PerValue
from saiten.tasks.result import Result, Score
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.scores import as_scores, estimate_groups
from saiten.tasks.store.events import FailedRun
from saiten.tasks.store.formulas import NO_FORMULA, Reopened, reopen, same_measure
from saiten.tasks.store.runs import RunStore, latest_runs

Period = Literal["week", "month"]
Warn = Callable[[str], object]
_LENGTHS = {"week": "1w", "month": "1mo"}
_ERROR_COLUMNS = {"run_id": str, "name": str, "date": dt.date, "window": int, "error": str}


def scores_by_day(
    store: RunStore, name: str | None, slices: bool, all_runs: bool, warn: Warn
) -> tuple[pl.DataFrame, int]:
    """A line for each score and for each error, and how many runs later ones have replaced.

    An error replaces no scores, and is itself replaced by any later run of its day.
    """
    runs = store.runs(name, warn)
    shown = runs if all_runs else latest_runs(runs)
    scores = store.scores(shown["run_id"].to_list(), slices).drop("window", strict=False)
    scores = scores.join(runs.select("run_id", "window"), "run_id", maintain_order="left")
    failed = FailedRun.read_all(store.root, name, warn)
    errors = pl.DataFrame(
        [(each.id, each.name, each.date, each.window, each.error) for each in failed],
        _ERROR_COLUMNS,
        orient="row",
    ).with_columns(passed=False, slice=pl.lit("{}"))
    lines = pl.concat([scores, errors], how="diagonal")
    if not all_runs:
        latest = latest_runs(lines)["run_id"].implode()
        lines = lines.filter(pl.col("error").is_null() | pl.col("run_id").is_in(latest))
    return lines.sort("date", "run_id", maintain_order=True), len(runs) - len(shown)


def scores_by_period(
    store: RunStore, name: str | None, by: Period, slices: bool, warn: Warn
) -> pl.DataFrame:
    """Each period's `date` is its first day, and a week begins on Monday. Windows are left out."""
    if by not in _LENGTHS:
        raise InputError(f"History is merged by week or by month, not by {by!r}.")
    days = latest_runs(store.runs(name, warn).filter(window=1))
    days = days.with_columns(period=pl.col("date").dt.truncate(_LENGTHS[by]))
    periods = []
    for (first_day, _), runs in days.group_by("period", "name_hash", maintain_order=True):
        *earlier, latest = runs["run_id"]
        last = reopen(store, latest)
        scores = [s for s in _merged(store, earlier, last) if slices or not s.slice]
        about = {"name": last.manifest["name"], "date": first_day, "days": len(runs)}
        table = Result(run_id="", warnings=(), score_list=scores).scores.drop("details")
        reasons = pl.Series("reason", [score.details.get("reason") for score in scores], pl.String)
        periods.append(pl.DataFrame(about).join(table.with_columns(reasons), how="cross"))
    return pl.concat(periods) if periods else pl.DataFrame()


def _merged(store: RunStore, earlier: Sequence[str], last: Reopened) -> Iterator[Score]:
    """The scores of all the days' rows together, for each metric of the last day."""
    sums, systems = dict(last.run.measured.sums), dict.fromkeys(last.run.measured.systems)
    obstacles = {label: _obstacle(last.metrics.get(label), sums[label]) for label in sums}
    for run_id in earlier:
        manifest, day = store.manifest(run_id), store.stored_run(run_id).measured
        systems |= dict.fromkeys(day.systems)
        for label in sums:
            theirs = same_measure(last.manifest, label, manifest)
            if theirs is None:
                obstacles[label] = (
                    obstacles[label] or f"{manifest['date']} did not measure it alike"
                )
                continue
            added = day.sums[theirs]
            obstacles[label] = obstacles[label] or _obstacle(last.metrics[label], added)
            if obstacles[label] or not _fit(sums[label], added):
                obstacles[label] = obstacles[label] or "its days' sums have different shapes"
                added, sums[label] = replace(added, sums=None), replace(sums[label], sums=None)
            sums[label] = PartialSums.merge([sums[label], added])
    told = last.manifest["settings"]
    settings = Deciding.parse({key: told[key] for key in ("ci", "seed", "cluster_by")})
    for label, summed in sums.items():
        signature = last.run.signatures[label].text
        if why := obstacles[label]:
            yield from _undefined(label, signature, summed, why)
            continue
        measured = Measurements({label: summed}, None, list(systems))
        estimates = estimate_groups({label: last.metrics[label]}, measured, settings)
        yield from as_scores(estimates, {label: signature}, settings)


def _obstacle(metric: Metric | None, summed: PartialSums) -> str | None:
    """Why the sums of several days would not give the score of all their rows."""
    if metric is None:
        return NO_FORMULA
    if isinstance(metric, Average):
        return "it is made of its tasks' scores, which are merged under their own names"
    statistic = metric.statistic()
    if isinstance(statistic, OrderStatistic):
        return "it depends on the order of all the rows, which the days' sums do not hold"
    if any(corpus_pass.weighs_rows for corpus_pass in statistic.corpus_passes()):
        return "each day has weighed its words by its own document frequencies"
    if isinstance(metric, PerValue) and summed.sums and VALUE not in summed.sums.keys:
        return f"each day has scored the values of {metric.column} by themselves"
    return None


def _fit(one: PartialSums, other: PartialSums) -> bool:
    """Whether two days' sums have the same keys and columns, which other labels may change."""
    if one.sums is None or other.sums is None:
        return True
    ours, theirs = (
        (list(sums.keys), {name: column.shape[1:] for name, column in sums.columns.items()})
        for sums in (one.sums, other.sums)
    )
    return ours == theirs


def _undefined(label: str, signature: str, summed: PartialSums, why: str) -> Iterator[Score]:
    for group, sums in summed.by_slice().items():
        yield Score(
            system=group.system,
            slice=dict(group.slice),
            metric=label,
            value=None,
            rows=sums.rows,
            skipped=sums.skipped,
            signature=signature,
            details={"reason": f"the days cannot be merged: {why}"},
        )
