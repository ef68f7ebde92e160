"""A result's tables in full, with a line for each score, comparison, gap or field."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeGuard

from saiten.flows.report.formatting import counted, p_value, rank_range, wins_and_losses
from saiten.flows.report.overview import Entry, Overview
from saiten.flows.report.tables import Line, Table
from saiten.tasks.result import Agreement, Comparison, Finding, Gap, Score
from saiten.tasks.slices import name_slice

WINS = "wins/ties/losses"
_NUMERIC = (
    *("rank", "cluster", "value", "rest", "rows", "skipped", "difference", "p", "p (Holm)"),
    *(WINS, "count", "gap", "ratio"),
)
_ON_A_GAP = re.compile(r":\s*(gap|ratio)\s*[<>]")
_THRESHOLDS = ("threshold", "thresholds", "cuts")
_THRESHOLDS_LENGTH = 40
"""A longer list would be cut within its numbers, beside the cross-validated score."""


def result_tables(overview: Overview) -> Iterator[Table]:
    """The findings, the scores, the comparisons, and what else the run has measured."""
    yield from filter(None, [findings_table(overview)])
    yield from score_tables(overview, overview.entries_best_first)
    yield from further_tables(overview)


def score_tables(overview: Overview, entries: Sequence[Entry]) -> Iterator[Table]:
    """These scores, and their comparisons. With ranks, each slice and metric has its own order."""
    ranks = {id(rank): index for index, rank in enumerate(overview.result.ranking_list)}
    ranked = sorted(entries, key=lambda entry: ranks.get(id(entry.rank), len(ranks)))
    yield Table.of((_score_line(overview, entry) for entry in ranked), _NUMERIC)
    comparisons = (entry.comparison for entry in entries if entry.comparison)
    yield from filter(None, [_table(_comparison_line(overview, each) for each in comparisons)])


def further_tables(overview: Overview) -> Iterator[Table]:
    """The gaps that a gate is about, the accuracy of fields, and the agreement with people."""
    gaps = gaps_table(overview, gated_gaps(overview))
    fields = (table for _, table in field_tables(overview))
    return filter(None, [gaps, *fields, agreement_table(overview)])


def findings_table(overview: Overview, most: int | None = None) -> Table | None:
    findings = sorted(overview.result.finding_list, key=lambda finding: finding.rank)[:most]
    return _table(_finding_line(overview, finding) for finding in findings)


def gated_gaps(overview: Overview) -> list[Gap]:
    """Those of the metrics that have a gate on a gap or a ratio, with failed systems first."""
    verdicts = [each for each in overview.result.verdict_list if _ON_A_GAP.search(each.gate)]
    failed = {(each.system, each.metric) for each in verdicts if not each.passed}
    metrics = {each.metric for each in verdicts}
    gaps = (gap for gap in overview.result.gap_list if gap.metric in metrics)
    return sorted(gaps, key=lambda gap: (gap.system, gap.metric) not in failed)


def gaps_table(overview: Overview, gaps: Iterable[Gap]) -> Table | None:
    return _table(_gap_line(overview, gap) for gap in gaps)


def agreement_table(overview: Overview) -> Table | None:
    """At each level, the metric that follows people best comes first."""
    lines = sorted(overview.result.agreement_list, key=lambda a: (a.level, -(a.kendall or 0)))
    return _table(map(_agreement_line, lines))


def field_tables(overview: Overview) -> Iterator[tuple[str, Table]]:
    """For each metric of records, the accuracy of each field in each system, worst field first.

    Metrics that find the same accuracies share a table.
    """
    seen = []
    for metric, entries in overview.standings.items():
        details = {entry.score.system: entry.score.details.get("fields") for entry in entries}
        by_system = {name: some for name, some in details.items() if isinstance(some, Mapping)}
        if any(by_system.values()) and by_system not in seen:
            seen.append(by_system)
            yield metric, _field_table(metric, by_system)


def _field_table(metric: str, by_system: Mapping[str | None, Mapping[str, Any]]) -> Table:
    def lowest(path: str) -> float:
        return min(
            (v for some in by_system.values() if (v := some.get(path)) is not None), default=1
        )

    paths = sorted(dict.fromkeys(path for some in by_system.values() for path in some), key=lowest)
    rows = [
        [
            path,
            *("" if (v := some.get(path)) is None else f"{v:.1%}" for some in by_system.values()),
        ]
        for path in paths
    ]
    headings = [f"field of {metric}", *(system or "accuracy" for system in by_system)]
    return Table.of_rows(headings, rows)


def note(overview: Overview, score: Score) -> str:
    """What a value hides: why it is undefined, how it was tuned, or how its parts spread."""
    details = score.details

    def number(value: float) -> str:
        return overview.number(score.metric, value)

    parts = [details.get("reason")]
    if stopped := details.get("too_slow"):
        parts.append(f"{counted(stopped, 'row')} too slow to check")
    if _is_number(expected := details.get("cross_validated")):
        parts.append(f"cross-validated {number(expected)}")
    for name in _THRESHOLDS:
        cuts = details[name] if isinstance(details.get(name), list) else [details.get(name)]
        if cuts and all(map(_is_number, cuts)):
            listed = f"{name} {'/'.join(f'{cut:.4g}' for cut in cuts)}"
            fits = len(listed) <= _THRESHOLDS_LENGTH
            parts.append(listed if fits else f"{len(cuts)} {name} in its details")
    if "|per=" in score.signature and details.get("values", 0) > 1:
        values = list(filter(_is_number, details.get("per_value", {}).values()))
        if values:
            parts.append(
                f"{len(values)} values from {number(min(values))} to {number(max(values))}"
            )
        elif _is_number(spread := details.get("standard_deviation")):
            parts.append(f"{details['values']:,} values with standard deviation {number(spread)}")
    return ", ".join(filter(None, parts))


def interval(overview: Overview, record: Score | Comparison | Gap, sign: str = "") -> str:
    ends = (end for end in (record.ci_low, record.ci_high) if end is not None)
    return " to ".join(overview.number(record.metric, end, sign) for end in ends)


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float)


def _table(lines: Iterable[Line]) -> Table | None:
    listed = list(lines)
    return Table.of(listed, _NUMERIC) if listed else None


def _score_line(overview: Overview, entry: Entry) -> Line:
    score, rank = entry.score, entry.rank
    no_interval = score.details.get("no_interval", "").partition(":")[0]
    return {
        "cluster": str(rank.cluster) if rank else None,
        "rank": rank_range(rank) if rank else None,
        "system": score.system,
        "slice": name_slice(score.slice),
        "metric": overview.title(score.metric),
        "value": overview.number(score.metric, score.value),
        "95% interval": interval(overview, score) or no_interval,
        "rows": f"{score.rows:,}",
        "skipped": f"{score.skipped:,}" if score.skipped else None,
        "note": note(overview, score),
    }


def _comparison_line(overview: Overview, comparison: Comparison) -> Line:
    return {
        "system": comparison.system,
        "baseline": comparison.baseline,
        "slice": name_slice(comparison.slice),
        "metric": overview.title(comparison.metric),
        "difference": overview.number(comparison.metric, comparison.delta, "+"),
        "95% interval": interval(overview, comparison, "+"),
        "p": p_value(comparison.p_value),
        "p (Holm)": p_value(comparison.p_adjusted),
        WINS: wins_and_losses(comparison),
        "note": comparison.unpaired,
    }


def _finding_line(overview: Overview, finding: Finding) -> Line:
    delta = finding.delta
    return {
        "slice": name_slice(finding.slice),
        "system": finding.system,
        "metric": overview.title(finding.metric),
        "rows": f"{finding.rows:,}",
        "value": overview.number(finding.metric, finding.value),
        "rest": overview.number(finding.metric, finding.rest),
        "difference": None if delta is None else overview.number(finding.metric, delta, "+"),
        "p": p_value(finding.p_adjusted),
    }


def _gap_line(overview: Overview, gap: Gap) -> Line:
    return {
        "system": gap.system,
        "metric": overview.title(gap.metric),
        "lowest": name_slice(gap.lowest) or f"fewer than two slices of {gap.by}",
        "highest": name_slice(gap.highest),
        "gap": overview.number(gap.metric, gap.gap),
        "95% interval": interval(overview, gap),
        "ratio": None if gap.ratio is None else f"{gap.ratio:.3f}",
    }


def _agreement_line(agreement: Agreement) -> Line:
    def estimate(name: str) -> str:
        value, low, high = (getattr(agreement, name + end) for end in ("", "_low", "_high"))
        bounds = "" if low is None else f" ({low:.2f} to {high:.2f})"
        return "undefined" if value is None else f"{value:.3f}{bounds}"

    of_systems = agreement.level == "system"
    return {
        "agreement of": agreement.metric,
        "over": f"{agreement.count:,} {agreement.level}s",
        "Kendall": estimate("kendall"),
        "Pearson": estimate("pearson"),
        "pairwise accuracy": estimate("pairwise_accuracy") if of_systems else None,
    }
