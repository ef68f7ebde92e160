"""A run's result: its scores, comparisons, gates, ranks and findings.

A result is stored and sent on, so the rows' values are taken out of its messages here.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

import polars as pl

from saiten.infra.errors import InputError, suggest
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
_UNTESTED = re.compile("too few rows to test|no score to compare")
"""In the `reason` of a gate that was stored without `tested`."""


@dataclass(frozen=True, kw_only=True)
class Score:
    """One metric's value for one system, on all rows or on a slice."""

    system: str | None
    slice: Mapping[str, str | None]
    metric: str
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


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A score set against the same score of the baseline."""

    system: str | None
    baseline: str
    """A system's name, a stored run's id, or `last:N`."""
    slice: Mapping[str, str | None]
    metric: str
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
class GateResult:
    """Whether one gate held for one system and slice, and why."""

    gate: str
    system: str | None
    slice: Mapping[str, str | None]
    metric: str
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
        who = ", ".join(filter(None, [self.system, name_slice(self.slice)]))
        return f"Gate {self.gate} {self.outcome}{f' for {who}' if who else ''}: {self.reason}"


@dataclass(frozen=True, kw_only=True)
class SystemRank:
    """A system's rank by one metric, with the range of ranks that the tests leave possible."""

    system: str | None
    slice: Mapping[str, str | None]
    metric: str
    rank: int
    rank_low: int
    """One more than the systems that are significantly better."""
    rank_high: int
    """All the systems, less those that are significantly worse."""
    cluster: int
    """Each system of a cluster is significantly better than each of all later ones."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A slice in which the score is worse than elsewhere, or fell further."""

    system: str | None
    metric: str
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
        who = self.metric if self.system is None else f"{self.metric} of {self.system}"
        change = "is" if self.delta is None else f"got worse by {abs(self.delta):.4g}, to"
        rest = "" if self.rest is None else f", against {self.rest:.4g} on the other rows"
        where = name_slice(self.slice)
        return f"Where {where} ({self.rows:,} rows), {who} {change} {self.value:.4g}{rest}."


@dataclass(frozen=True, kw_only=True)
class Gap:
    """How far apart the slices of one `--slice` are. The interval is that of `gap`."""

    system: str | None
    metric: str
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
class Agreement:
    """How well a metric follows people's scores. `_low` and `_high` are the ends of intervals."""

    metric: str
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
    refusal: str | None = None
    """Why the run could not be compared with its stored baseline. It has then not passed."""
    read_rows: Callable[[], pl.DataFrame] | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "warnings", list(dict.fromkeys(map(hide_values, self.warnings))))
        object.__setattr__(self, "refusal", self.refusal and hide_values(self.refusal))

    def __getitem__(self, key: str | tuple[str, str | None]) -> Score:
        """The whole corpus's score: `result["bleu"]`, or `result["bleu", "system-b"]`."""
        typed, *system = [key] if isinstance(key, str) else key
        labels = list(dict.fromkeys(score.metric for score in self.score_list))
        if (label := find_label(typed, labels)) is None:
            raise KeyError(f"Name one of the metrics {labels}.{suggest(str(typed), labels)}")
        scores = {s.system: s for s in self.score_list if s.metric == label and not s.slice}
        chosen = system or list(scores)
        if len(chosen) > 1 or chosen[0] not in scores:
            raise KeyError(f"Write result[{typed!r}, SYSTEM], with one of {list(scores)}.")
        return scores[chosen[0]]

    def __contains__(self, metric: str) -> bool:
        return find_label(metric, list({score.metric for score in self.score_list})) is not None

    @property
    def scores(self) -> pl.DataFrame:
        return _frame(self.score_list, _SCHEMAS["scores"])

    @property
    def comparisons(self) -> pl.DataFrame:
        return _frame(self.comparison_list, _SCHEMAS["comparisons"])

    @property
    def gates(self) -> pl.DataFrame:
        return _frame(self.verdict_list, _SCHEMAS["gates"])

    @property
    def ranking(self) -> pl.DataFrame:
        return _frame(self.ranking_list, _SCHEMAS["ranking"])

    @property
    def findings(self) -> pl.DataFrame:
        return _frame(self.finding_list, _SCHEMAS["findings"])

    @property
    def gaps(self) -> pl.DataFrame:
        return _frame(self.gap_list, _SCHEMAS["gaps"])

    @property
    def agreement(self) -> pl.DataFrame:
        return _frame(self.agreement_list, _SCHEMAS["agreement"])

    @property
    def rows(self) -> pl.DataFrame:
        """Each row's scores."""
        if self.read_rows is None:
            raise InputError("This result has no per-row scores. Score with per_row=True.")
        return self.read_rows()

    @property
    def passed(self) -> bool:
        """Whether every gate passed, and no comparison was refused."""
        return self.refusal is None and all(verdict.passed for verdict in self.verdict_list)

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {
            "run_id": self.run_id,
            "warnings": list(map(str, self.warnings)),
            "scores": [dict(vars(score)) for score in self.score_list],
            "comparisons": [dict(vars(comparison)) for comparison in self.comparison_list],
            "gates": [dict(vars(verdict)) for verdict in self.verdict_list],
            "ranking": [dict(vars(rank)) for rank in self.ranking_list],
            "findings": [dict(vars(finding)) for finding in self.finding_list],
            "gaps": [dict(vars(gap)) for gap in self.gap_list],
            "agreement": [dict(vars(agreement)) for agreement in self.agreement_list],
            "work": dict(self.work),
            **({"refusal": str(self.refusal)} if self.refusal else {}),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        gates = ({"tested": not _UNTESTED.search(g["reason"]), **g} for g in data["gates"])
        return cls(
            run_id=data["run_id"],
            warnings=data["warnings"],
            score_list=[Score(**score) for score in data["scores"]],
            comparison_list=[Comparison(**comparison) for comparison in data["comparisons"]],
            verdict_list=[GateResult(**verdict) for verdict in gates],
            ranking_list=[SystemRank(**rank) for rank in data.get("ranking", ())],
            finding_list=[Finding(**finding) for finding in data.get("findings", ())],
            gap_list=[Gap(**gap) for gap in data.get("gaps", ())],
            agreement_list=[Agreement(**agreement) for agreement in data.get("agreement", ())],
            work=data["work"],
            refusal=data.get("refusal"),
        )


def find_label(typed: str, labels: Sequence[str]) -> str | None:
    """A metric may be named without its options, if that leaves just one."""
    matches = [label for label in labels if label.partition(":")[0].lower() == typed.lower()]
    return typed if typed in labels else matches[0] if len(matches) == 1 else None


def new_run_id() -> str:
    """Ids sort by the time when they were made."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03}-{secrets.token_hex(3)}"


def _frame(records: Sequence[Any], schema: Mapping[str, Any]) -> pl.DataFrame:
    columns = {name: [getattr(record, name) for record in records] for name in schema}
    for name in {"slice", "details", "lowest", "highest"} & set(schema):
        columns[name] = [json.dumps(value, ensure_ascii=False) for value in columns[name]]
    return pl.DataFrame(columns, schema=schema)
