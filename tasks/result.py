"""A run's result: its scores, comparisons, gates, ranks and findings.

A result is stored and sent on, so the rows' values are taken out of its messages here.
"""

from __future__ import annotations

import datetime as dt
import json
import math
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import polars as pl
from numpy.typing import ArrayLike

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError, SaitenError, suggest
from saiten.infra.quoting import hide_values, redacted
from saiten.tasks.slices import name_slice

RUN_ID = re.compile(r"\d{8}T\d{9}-[0-9a-f]{6}")

_ABOUT = {"system": str, "slice": str, "metric": str}
_INTERVAL = {"ci_low": float, "ci_high": float, "ci_method": str}
_SCHEMAS: dict[str, dict[str, Any]] = {
    "scores": {
        **_ABOUT,
        **{"value": float, **_INTERVAL, "rows": int, "skipped": int},
        **{"signature": str, "details": str},
    },
    "comparisons": {
        **_ABOUT,
        **{"baseline": str, "delta": float, **_INTERVAL},
        **{"p_value": float, "p_adjusted": float, "unpaired": str},
        **dict.fromkeys(["wins", "ties", "losses"], int),
    },
    "gates": {
        **{"gate": str, **_ABOUT, "passed": bool, "reason": str},
        **{"tested": bool, "detectable": float},
    },
    "ranking": _ABOUT | dict.fromkeys(["rank", "rank_low", "rank_high", "cluster"], int),
    "findings": {
        **{**_ABOUT, "rank": int, "rows": int},
        **dict.fromkeys(["value", "rest", "delta", "p_adjusted"], float),
    },
    "gaps": {
        **{"system": str, "metric": str, "by": str, "gap": float, "ratio": float},
        **{"lowest": str, "highest": str, "ci_low": float, "ci_high": float},
    },
    "agreement": {
        **{"metric": str, "level": str, "count": int},
        **{
            f"{name}{end}": float
            for name in ("kendall", "pearson", "pairwise_accuracy")
            for end in ("", "_low", "_high")
        },
    },
}
TABLES = {
    "scores": "score_list",
    "comparisons": "comparison_list",
    "gates": "verdict_list",
    "ranking": "ranking_list",
    "findings": "finding_list",
    "gaps": "gap_list",
    "agreement": "agreement_list",
}
"""The field of `Result` that holds the lines of each table."""
_UNTESTED = re.compile("too few rows to test|no score to compare")
"""In the `reason` of a gate that was stored without `tested`."""


@dataclass(frozen=True, kw_only=True)
class Line:
    """A line of one of a result's tables."""

    metric: str
    task: str | None = None
    """In a suite's result, the task that it is of. The average's lines have none."""

    @property
    def label(self) -> str:
        """The metric's, as `TASK/METRIC` in a suite."""
        return self.metric if self.task is None else f"{self.task}/{self.metric}"


@dataclass(frozen=True, kw_only=True)
class Score(Line):
    """One metric's value for one system, on all rows or on a slice."""

    system: str | None
    slice: Mapping[str, str | None]
    value: float | None
    ci_low: float | None = None
    ci_high: float | None = None
    ci_method: str | None = None
    rows: int
    skipped: int
    signature: str
    details: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        texts = {key: redacted(text) for key, text in self.details.items() if isinstance(text, str)}
        if texts:
            object.__setattr__(self, "details", {**self.details, **texts})

    def __float__(self) -> float:
        """The value, or NaN if it is undefined."""
        return math.nan if self.value is None else self.value

    def apply(self, predictions: ArrayLike) -> Array:
        """The labels that a tuned score's thresholds or cuts give to new predictions."""
        from saiten.metrics import registry
        from saiten.metrics.ranks.applying import Tuned

        name = self.signature.partition("|")[0]
        if name not in registry.BUILT_IN or not issubclass(kind := registry.find(name), Tuned):
            raise InputError(
                f"{self.metric} tunes nothing. best_f1, best_qwk and the operating points, "
                "such as recall:at_precision=0.9, have thresholds to apply."
            )
        return kind.apply(self.details, predictions)


@dataclass(frozen=True, kw_only=True)
class Comparison(Line):
    """A score set against the same score of the baseline."""

    system: str | None
    baseline: str
    """A system's name, a stored run's id, or `last:N`."""
    slice: Mapping[str, str | None]
    delta: float | None = None
    """The system's value less the baseline's."""
    ci_low: float | None = None
    ci_high: float | None = None
    ci_method: str | None = None
    p_value: float | None = None
    p_adjusted: float | None = None
    """Holm's correction, over all the comparisons of the run."""
    unpaired: str | None = None
    """Why there is no difference, if the two sides have scored different rows."""
    wins: int | None = None
    """With per-row scores, the paired rows on which the system is better than the baseline."""
    ties: int | None = None
    losses: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "unpaired", self.unpaired and redacted(self.unpaired))


@dataclass(frozen=True, kw_only=True)
class GateResult(Line):
    """Whether one gate held for one system and slice, and why."""

    gate: str
    system: str | None
    slice: Mapping[str, str | None]
    passed: bool
    reason: str
    tested: bool = True
    """False where the gate needed a test or an interval, and none was possible."""
    detectable: float | None = None
    """The smallest drop that the gate would catch four times in five; for `improves`, gain."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", redacted(self.reason))

    @property
    def outcome(self) -> str:
        return "failed" if not self.passed else "passed" if self.tested else "not tested"

    def __str__(self) -> str:
        who = ", ".join(filter(None, [self.task, self.system, name_slice(self.slice)]))
        return f"Gate {self.gate} {self.outcome}{f' for {who}' if who else ''}: {self.reason}"


@dataclass(frozen=True, kw_only=True)
class SystemRank(Line):
    """A system's rank by one metric, with the range of ranks that the tests leave possible."""

    system: str | None
    slice: Mapping[str, str | None]
    rank: int
    rank_low: int
    """One more than the systems that are significantly better."""
    rank_high: int
    """All the systems, less those that are significantly worse."""
    cluster: int
    """Each system of a cluster is significantly better than each of all later ones."""


@dataclass(frozen=True, kw_only=True)
class Finding(Line):
    """A slice in which the score is worse than elsewhere, or fell further."""

    system: str | None
    slice: Mapping[str, str | None]
    rows: int
    value: float
    rest: float | None
    """The value of all other rows."""
    delta: float | None = None
    """The slice's value less the baseline's, if the search was for a fall."""
    p_adjusted: float
    """Bonferroni's correction, over every slice that was tried."""
    rank: int
    """From 1, for each system and metric."""

    def __str__(self) -> str:
        who = self.label if self.system is None else f"{self.label} of {self.system}"
        change = "is" if self.delta is None else f"got worse by {abs(self.delta):.4g}, to"
        rest = "" if self.rest is None else f", against {self.rest:.4g} on the other rows"
        where = name_slice(self.slice)
        return f"Where {where} ({self.rows:,} rows), {who} {change} {self.value:.4g}{rest}."


@dataclass(frozen=True, kw_only=True)
class Gap(Line):
    """How far apart the slices of one `--slice` are. The interval is that of `gap`."""

    system: str | None
    by: str
    """The columns of the `--slice`, joined by commas."""
    gap: float | None
    """The highest slice's value less the lowest's."""
    ratio: float | None
    """The lowest over the highest."""
    lowest: Mapping[str, str | None]
    highest: Mapping[str, str | None]
    ci_low: float | None = None
    ci_high: float | None = None


@dataclass(frozen=True, kw_only=True)
class Agreement(Line):
    """How well a metric follows people's scores. `_low` and `_high` are the ends of intervals."""

    level: str
    """`row` pools the rows of all systems, and `system` sets corpus scores against means."""
    count: int
    """How many rows, or systems, were compared."""
    kendall: float | None = None
    kendall_low: float | None = None
    kendall_high: float | None = None
    pearson: float | None = None
    pearson_low: float | None = None
    pearson_high: float | None = None
    pairwise_accuracy: float | None = None
    """The share of the pairs of systems that the metric orders as people do."""
    pairwise_accuracy_low: float | None = None
    pairwise_accuracy_high: float | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    """The tables are Polars frames, in which `slice` and `details` are JSON text."""

    run_id: str
    name: str | None = None
    """The evaluation's."""
    date: dt.date | None = None
    report: str | None = None
    """Where the HTML report is, if the run is stored."""
    warnings: Sequence[str]
    score_list: Sequence[Score] = field(repr=False)
    comparison_list: Sequence[Comparison] = field(default=(), repr=False)
    verdict_list: Sequence[GateResult] = field(default=(), repr=False)
    ranking_list: Sequence[SystemRank] = field(default=(), repr=False)
    """By slice and metric, best first."""
    finding_list: Sequence[Finding] = field(default=(), repr=False)
    gap_list: Sequence[Gap] = field(default=(), repr=False)
    agreement_list: Sequence[Agreement] = field(default=(), repr=False)
    work: Mapping[str, int] = field(default_factory=dict)
    """`partitions`, and how many statistics of a partition were `computed` and `reused`."""
    tasks: Mapping[str, str] = field(default_factory=dict)
    """For a suite, the id of each task's own run."""
    refusal: str | None = None
    """Why the run could not be compared with its stored baseline. It has then not passed."""
    error: str | None = None
    """Why the run, or a task of a suite, gave no scores. It has then not passed."""
    failure: SaitenError | None = field(default=None, repr=False, compare=False)
    """What to raise, once this partial result of a suite has been shown."""
    read_rows: Callable[[], pl.DataFrame] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "warnings", list(dict.fromkeys(map(hide_values, self.warnings))))
        object.__setattr__(self, "refusal", self.refusal and hide_values(self.refusal))
        object.__setattr__(self, "error", self.error and hide_values(self.error))

    def __getitem__(self, key: str | tuple[Any, ...]) -> Score:
        """One score: `result["bleu"]`, and after the metric a system, a slice, or both.

        A slice is a mapping, as in `result["bleu", "system-b", {"domain": "news"}]`.
        """
        typed, *rest = [key] if isinstance(key, str) else key
        labels = list(dict.fromkeys(score.label for score in self.score_list))
        if (label := find_label(typed, labels)) is None:
            raise KeyError(f"Name one of the metrics {labels}.{suggest(str(typed), labels)}")
        wanted = _as_slice(next((part for part in rest if isinstance(part, Mapping)), {}))
        of_metric = [score for score in self.score_list if score.label == label]
        if not (scores := {score.system: score for score in of_metric if score.slice == wanted}):
            known = list({name_slice(s.slice): dict(s.slice) for s in of_metric}.values())
            raise KeyError(f"There is no slice {wanted}. Some that there are: {known[:6]}.")
        chosen = [part for part in rest if not isinstance(part, Mapping)] or list(scores)
        if len(chosen) > 1 or chosen[0] not in scores:
            raise KeyError(f"Write result[{typed!r}, SYSTEM], with one of {list(scores)}.")
        return scores[chosen[0]]

    def __contains__(self, metric: str) -> bool:
        return find_label(metric, list({score.label for score in self.score_list})) is not None

    def without_tasks(self) -> Self:
        """Of a suite's result, the lines that are no task's: those of the average."""
        return self._with_lines(lambda lines: [line for line in lines if line.task is None])

    def with_tasks_in_labels(self) -> Self:
        """A suite's result as that of one evaluation, whose metrics are named `TASK/METRIC`."""
        return self._with_lines(
            lambda lines: [replace(x, metric=x.label, task=None) for x in lines]
        )

    def _with_lines(self, change: Callable[[Sequence[Line]], Sequence[Line]]) -> Self:
        if not self.tasks:
            return self
        tables: dict[str, Any] = {name: change(getattr(self, name)) for name in TABLES.values()}
        return replace(self, **tables, tasks={})

    @property
    def scores(self) -> pl.DataFrame:
        return self._frame("scores")

    @property
    def comparisons(self) -> pl.DataFrame:
        return self._frame("comparisons")

    @property
    def gates(self) -> pl.DataFrame:
        return self._frame("gates")

    @property
    def ranking(self) -> pl.DataFrame:
        return self._frame("ranking")

    @property
    def findings(self) -> pl.DataFrame:
        return self._frame("findings")

    @property
    def gaps(self) -> pl.DataFrame:
        return self._frame("gaps")

    @property
    def agreement(self) -> pl.DataFrame:
        return self._frame("agreement")

    def _frame(self, table: str) -> pl.DataFrame:
        schema = ({"task": str} if self.tasks else {}) | _SCHEMAS[table]
        lines = getattr(self, TABLES[table])
        columns = {name: [getattr(line, name) for line in lines] for name in schema}
        for name in {"slice", "details", "lowest", "highest"} & set(schema):
            columns[name] = [json.dumps(value, ensure_ascii=False) for value in columns[name]]
        return pl.DataFrame(columns, schema=schema)

    def _dicts(self, table: str) -> list[dict[str, Any]]:
        names = [*["task"] * bool(self.tasks), *_SCHEMAS[table]]
        lines = getattr(self, TABLES[table])
        return [{name: getattr(line, name) for name in names} for line in lines]

    @property
    def rows(self) -> pl.DataFrame:
        """Each row's scores."""
        if self.read_rows is None:
            raise InputError("This result has no per-row scores. Score with per_row=True.")
        return self.read_rows()

    @property
    def passed(self) -> bool:
        """Whether every gate passed, and nothing was refused or ended in an error."""
        gates_hold = all(verdict.passed for verdict in self.verdict_list)
        return gates_hold and self.refusal is None and self.error is None

    @property
    def status(self) -> str:
        return "error" if self.error or self.refusal else "passed" if self.passed else "failed"

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {
            "run_id": self.run_id,
            "name": self.name,
            "date": self.date and str(self.date),
            "passed": self.passed,
            "report": self.report,
            "warnings": list(map(str, self.warnings)),
            **{table: self._dicts(table) for table in TABLES},
            "work": dict(self.work),
            **({"tasks": dict(self.tasks)} if self.tasks else {}),
            **{key: str(text) for key in ("refusal", "error") if (text := getattr(self, key))},
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        gates = ({"tested": not _UNTESTED.search(g["reason"]), **g} for g in data["gates"])
        return cls(
            run_id=data["run_id"],
            name=data.get("name"),
            date=dt.date.fromisoformat(data["date"]) if data.get("date") else None,
            report=data.get("report"),
            warnings=data["warnings"],
            score_list=[Score(**score) for score in data["scores"]],
            comparison_list=[Comparison(**comparison) for comparison in data["comparisons"]],
            verdict_list=[GateResult(**verdict) for verdict in gates],
            ranking_list=[SystemRank(**rank) for rank in data.get("ranking", ())],
            finding_list=[Finding(**finding) for finding in data.get("findings", ())],
            gap_list=[Gap(**gap) for gap in data.get("gaps", ())],
            agreement_list=[Agreement(**agreement) for agreement in data.get("agreement", ())],
            work=data["work"],
            tasks=data.get("tasks", {}),
            refusal=data.get("refusal"),
            error=data.get("error"),
        )


def rows_of_tasks(readers: Mapping[str, Callable[[], pl.DataFrame]]) -> pl.DataFrame:
    """The per-row scores of a suite's tasks as one table, with the column `task`."""
    tables = (read().select(pl.lit(task).alias("task"), pl.all()) for task, read in readers.items())
    return pl.concat(tables)


def find_label(typed: str, labels: Sequence[str]) -> str | None:
    """A metric may be named without its options, if that leaves just one."""
    matches = [label for label in labels if label.partition(":")[0].lower() == typed.lower()]
    return typed if typed in labels else matches[0] if len(matches) == 1 else None


def new_run_id() -> str:
    """Ids sort by the time when they were made."""
    now = dt.datetime.now(dt.UTC)
    return f"{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03}-{secrets.token_hex(3)}"


def time_of(run_id: str) -> dt.datetime:
    """When the run began."""
    return dt.datetime.strptime(run_id[:15], "%Y%m%dT%H%M%S").replace(tzinfo=dt.UTC)


def _as_slice(values: Mapping[str, Any]) -> dict[str, str | None]:
    """A slice's values are text, and a caller may give the numbers or booleans that they were."""
    return {
        column: None if value is None else json.dumps(value) if type(value) is bool else str(value)
        for column, value in values.items()
    }
