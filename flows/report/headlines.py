"""What a run found, in a few plain sentences: who won, or what fell and where."""

from collections.abc import Iterator

from saiten.flows.report.formatting import counted, p_clause
from saiten.flows.report.overview import Entry, Overview
from saiten.tasks.result import find_label
from saiten.tasks.slices import name_slice

FINDINGS, CHANGES, METRICS, NAMES = 5, 3, 3, 4
_LABEL_LENGTH = 24


def headlines(overview: Overview) -> list[str]:
    """The sentences, most important first. One system with nothing to compare has none."""
    findings = sorted(overview.result.finding_list, key=lambda finding: finding.rank)[:FINDINGS]
    winners, changes = list(_winners(overview)), list(_changes(overview))
    fell = overview.changes("worse") and (overview.failures or not _is_system(overview))
    return [*map(str, findings), *(changes + winners if fell else winners + changes)]


def summary(overview: Overview) -> Iterator[str]:
    """For a run that has no headlines: its first score, and the slice that does worst in it."""
    overall = overview.overall[0]
    score, rows = overall.score, counted(overall.score.rows, "row")
    yield f"{_subject(overview, overall)} is {_value(overview, overall)} on {rows}."
    if not overall.goal.has_direction:
        return
    sliced = [e for e in overview.entries if e.score.slice and e.score.metric == score.metric]
    # A slice without an interval has too few rows to be called the worst.
    usable = [e for e in sliced if e.score.ci_low is not None and e.merit < overall.merit]
    if worst := min(usable, key=lambda entry: entry.merit, default=None):
        where, rows = name_slice(worst.score.slice), counted(worst.score.rows, "row")
        yield f"It is worst where {where}: {_value(overview, worst)} on {rows}."


def _winners(overview: Overview) -> Iterator[str]:
    directed = [name for name, some in overview.standings.items() if some[0].goal.has_direction]
    for metric in directed[: 1 if overview.suite else METRICS]:
        scored = [entry for entry in overview.standings[metric] if entry.score.value is not None]
        if len(scored) < 2:
            continue
        best, second, title = scored[0], scored[1], _title(overview, metric)
        if len(tied := [entry for entry in scored if entry.merit == best.merit]) > 1:
            yield f"{_names(tied)} tie for the best {title}, {_value(overview, best)}."
            continue
        lead = (
            f"{best.score.system} has the best {title}, {_value(overview, best)}, ahead of "
            f"{second.score.system} with {_value(overview, second)}."
        )
        if best.rank is None:
            yield lead
        elif best.rank.rank_high == 1:
            yield f"{lead} It is significantly better than every other system."
        else:
            # A cluster may also hold systems that are marked as significantly worse.
            rivals = [entry for entry in scored[1:] if entry.rank and entry.rank.rank_low == 1]
            rivals = [entry for entry in rivals if not _is_marked_below(overview, entry, best)]
            yield f"{lead} {_names(rivals)} may yet be as good." if rivals else lead


def _is_marked_below(overview: Overview, entry: Entry, best: Entry) -> bool:
    """Whether one of the two is the baseline, and the test against it has told them apart."""
    if best.score.system == overview.baseline:
        return entry.change == "worse"
    return entry.score.system == overview.baseline and best.change == "better"


def _changes(overview: Overview) -> Iterator[str]:
    if overview.baseline is None:
        return
    baseline = _name_baseline(overview)
    # A gate corrects over fewer tests than the run, so it may fail on a fall that is not marked.
    directed = [entry for entry in overview.entries if entry.goal.has_direction]
    fallen = (e for e in directed if e.change == "worse" or (e.failed and e.gain < 0))
    worse = sorted(fallen, key=lambda entry: entry.concern)
    better = sorted(overview.changes("better"), key=lambda entry: bool(entry.score.slice))
    compared = overview.result.comparison_list
    if len(overview.systems) > 2 and not overview.failures and (worse or better):
        yield (
            f"Against {baseline}, of {counted(len(compared), 'score')}: {len(better):,} "
            f"significantly better, {len(worse):,} significantly worse."
        )
    elif changed := worse or better:
        yield from (_change(overview, entry, baseline) for entry in changed[:CHANGES])
        if (more := len(changed) - CHANGES) > 0:
            yield f"Also {'worse' if worse else 'better'}: {counted(more, 'other score')}."
    elif differing := [entry for entry in overview.entries if entry.differs]:
        differing.sort(key=lambda entry: bool(entry.score.slice))
        yield from (_change(overview, entry, baseline) for entry in differing[:CHANGES])
    elif any(comparison.p_value is not None for comparison in compared):
        yield f"No score differs significantly from {baseline}."
    else:
        yield f"No difference from {baseline} could be tested."


def _change(overview: Overview, entry: Entry, baseline: str) -> str:
    score, comparison = entry.score, entry.comparison
    assert comparison and comparison.delta is not None
    where = f"Where {name_slice(score.slice)}, " if score.slice else ""
    size = overview.number(score.metric, abs(comparison.delta))
    p = comparison.p_adjusted
    evidence = counted(score.rows, "row") + ("" if p is None else f", {p_clause(p)}")
    up, down = ("better", "worse") if entry.goal.has_direction else ("higher", "lower")
    return (
        f"{where}{_subject(overview, entry)} is {_value(overview, entry)}, "
        f"{up if entry.gain > 0 else down} by {size} than {baseline} ({evidence})."
    )


def _is_system(overview: Overview) -> bool:
    return overview.baseline in overview.systems


def _name_baseline(overview: Overview) -> str:
    name = str(overview.baseline)
    if _is_system(overview):
        return name
    return "the mean of the earlier days" if name.startswith("last:") else "the baseline run"


def _title(overview: Overview, metric: str) -> str:
    """A long label loses its options, unless they tell it from another."""
    name = metric.partition(":")[0]
    shortened = len(metric) > _LABEL_LENGTH and find_label(name, overview.metrics) == metric
    return overview.title(metric).replace(metric, name) if shortened else overview.title(metric)


def _subject(overview: Overview, entry: Entry) -> str:
    title, system = _title(overview, entry.score.metric), entry.score.system
    return title if system is None else f"{title} of {system}"


def _value(overview: Overview, entry: Entry) -> str:
    return overview.number(entry.score.metric, entry.score.value)


def _names(entries: list[Entry]) -> str:
    names = [str(entry.score.system) for entry in entries]
    if len(names) > NAMES:
        names[NAMES - 1 :] = [f"{len(names) - NAMES + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
