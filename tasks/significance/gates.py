"""Decides whether each gate holds, and says why."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

from saiten.metrics.base.metric import Metric
from saiten.tasks.plan.gates import Gate
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Comparison, Gap, GateResult, Score
from saiten.tasks.significance.baselines import START_AFRESH, Baseline, StoredBaseline
from saiten.tasks.significance.comparisons import Compared
from saiten.tasks.significance.differences import Difference, SkippedRows
from saiten.tasks.significance.distributions import SIGNIFICANCE, Z_95, holm
from saiten.tasks.significance.gaps import find_gaps
from saiten.tasks.significance.scores import Estimates, group_of
from saiten.tasks.slices import SliceKey, name_slice

_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_COUNTS = ("rows", "skipped")
_Z_POWER, _Z_ONE_SIDED = map(NormalDist().inv_cdf, [0.8, 1 - SIGNIFICANCE])
_FAR_BEYOND_NOISE = 20
"""In standard errors of the baseline. Equal systems with t(3) errors hardly ever differ so much."""


class GateOutcome(NamedTuple):
    passed: bool
    reason: str
    tested: bool = True
    detectable: float | None = None


@dataclass(frozen=True)
class Words:
    """What a gate's reasons call a fall, a rise and its margin."""

    fall: str = "worse"
    rise: str = "better"
    margin: str = "drop"
    too_few: str = "rows"
    """What a test may be short of."""


def apply_gates(
    plan: Plan,
    scores: Sequence[Score],
    estimates: Estimates,
    compared: Sequence[Compared],
    baseline: Baseline,
    refusal: str | None,
) -> list[GateResult]:
    """A verdict for each gate, system and slice. A `refusal` says why the baseline is unusable."""
    settings, verdicts = plan.settings, list[GateResult]()
    words = Words(too_few="earlier days" if settings.baseline_days else "rows")
    afresh = settings.baseline == "" or (
        isinstance(baseline, StoredBaseline) and baseline.starts_level
    )
    for gate in plan.gates:
        metric, gated = plan.metrics[gate.metric], scores
        if gate.needs_baseline and isinstance(baseline, str):
            gated = [score for score in scores if score.system != baseline]
        skipped = {
            group: SkippedRows.of(metric, by_label[gate.metric])
            for group, by_label in estimates.items()
            if gate.metric in by_label and gate.covers(dict(group.slice))
        }
        uncompared = _uncompared(gate, afresh, bool(compared), refusal)
        apply = partial(_apply_gate, scores=gated, skipped=skipped, uncompared=uncompared)
        if gate.is_on_gap:
            verdicts += _apply_gap_gate(gate, metric, scores, skipped)
        elif gate.test == "stable":
            # Under last:N the days that fail are left out, and here that narrows both tails.
            both = partial(apply, ways=2 if settings.baseline_days else 1)
            verdicts += _both_ways(both, gate, compared, metric.higher_wins(), words)
        else:
            verdicts += apply(gate, compared=compared, words=words)
    return verdicts


def _both_ways(
    apply: Callable[..., Iterator[GateResult]],
    gate: Gate,
    compared: Sequence[Compared],
    higher_wins: bool,
    words: Words,
) -> Iterator[GateResult]:
    """Decides `stable` as `no-regression` twice: against a fall, and against a rise."""

    def one_way(sign: int, fall: str, rise: str) -> Iterator[GateResult]:
        wished = [each.wishing(sign, higher_wins) for each in compared]
        return apply(gate, compared=wished, words=Words(fall, rise, "change", words.too_few))

    risen = {group_of(c.comparison) for c in compared if _has_risen(gate, c.comparison)}
    both = zip(one_way(1, "lower", "higher"), one_way(-1, "higher", "lower"), strict=True)
    for against_fall, against_rise in both:
        in_order = [against_fall, against_rise][:: -1 if group_of(against_fall) in risen else 1]
        yield next((verdict for verdict in in_order if not verdict.passed), in_order[0])


def _has_risen(gate: Gate, comparison: Comparison) -> bool:
    return comparison.metric == gate.metric and (comparison.delta or 0) > 0


def _apply_gap_gate(
    gate: Gate, metric: Metric, scores: Sequence[Score], skipped: Mapping[SliceKey, SkippedRows]
) -> Iterator[GateResult]:
    """A verdict for each system and `--slice`. It names the worse of the two slices."""
    gated = [score for score in scores if _covers(gate, score)]
    by_group = {group_of(score): score for score in gated}
    for gap in find_gaps(gated):
        slices = [s for s in gated if (s.system, ",".join(s.slice)) == (gap.system, gap.by)]
        if unseen := [score for score in slices if not score.rows]:  # which may be the worst
            verdict = GateOutcome(False, "no row of the slice was scored", tested=False)
            yield _result(gate, group_of(unseen[0]), verdict)
            continue
        if gap.gap is None:
            reason = f"fewer than two slices of {gap.by} have a score"
            yield _result(gate, SliceKey(gap.system), GateOutcome(False, reason, tested=False))
            continue
        keys = [SliceKey(gap.system, tuple(end.items())) for end in (gap.lowest, gap.highest)]
        worse, better = sorted(keys, key=lambda key: metric.merit(by_group[key].value or 0.0))
        # Each slice stands at both ends of what its skipped rows allow.
        [widest] = find_gaps([end for s in slices for end in skipped[group_of(s)].ends(s)])
        unscored = sum(skipped[group_of(score)].rows for score in slices)
        verdict = _despite_skips(_meets(gate, gap), [_meets(gate, widest)], unscored)
        reason = f"against {name_slice(dict(better.slice))}, {verdict.reason}"
        yield _result(gate, worse, verdict._replace(reason=reason))


def _uncompared(gate: Gate, afresh: bool, any_compared: bool, refusal: str | None) -> GateOutcome:
    """A gate that needs evidence fails without a baseline, unless the series starts `afresh`."""
    passes = gate.passes_on_noise or afresh
    reason = "the baseline has no score to compare with"
    if refusal:
        passes, reason = False, "the run cannot be compared with its baseline"
    elif not passes and not any_compared:
        reason += f". {START_AFRESH[:-1]}"
    return GateOutcome(passes, reason, tested=False)


def _apply_gate(
    gate: Gate,
    scores: Sequence[Score],
    compared: Sequence[Compared],
    skipped: Mapping[SliceKey, SkippedRows],
    uncompared: GateOutcome,
    words: Words,
    ways: int = 1,
) -> Iterator[GateResult]:
    """A verdict for each system and slice of `scores` that the gate covers.

    A score without a comparison gets `uncompared`. Each comparison counts as `ways` tests.
    """
    gated = [score for score in scores if _covers(gate, score)]
    by_group = {group_of(c.comparison): c for c in compared if _covers(gate, c.comparison)}
    gains = {group: against.gain for group, against in by_group.items() if against.gain}
    lowest_gains = {group: by_group[group].hidden_loss.taken_from(gains[group]) for group in gains}
    gains, lowest_gains = _adjusted(gains, ways), _adjusted(lowest_gains, ways)
    tests = ways * sum(gain.p_value is not None for gain in gains.values())
    for score in gated:
        group = group_of(score)
        if score.value is None and gate.field not in _COUNTS:
            reason = f"the score is undefined: {score.details['reason']}"
            verdict = GateOutcome(False, reason, gate.field == "value" and not gate.needs_baseline)
        elif not gate.needs_baseline:
            at_ends = [_meets(gate, end) for end in skipped[group].ends(score)]
            verdict = _despite_skips(_meets(gate, score), at_ends, skipped[group].rows)
        elif group in by_group and (why := by_group[group].comparison.unpaired):
            verdict = GateOutcome(False, why, tested=False)
        elif group not in gains:
            verdict = uncompared
        else:
            against = by_group[group]
            judge = partial(_judge, gate, score, against.second_night, tests, words)
            at_worst = [judge(lowest_gains[group])] if against.hidden_loss.rows else []
            verdict = _despite_skips(judge(gains[group]), at_worst, against.hidden_loss.rows)
        yield _result(gate, group, verdict)
    present = set(map(group_of, gated))
    for system in dict.fromkeys(score.system for score in scores):
        for choice in gate.slices:
            if not isinstance(choice, Mapping):
                continue
            if (group := SliceKey(system, tuple(choice.items()))) not in present:
                yield _result(
                    gate, group, GateOutcome(False, "the slice has no rows", tested=False)
                )


def _adjusted(gains: Mapping[SliceKey, Difference], ways: int) -> dict[SliceKey, Difference]:
    """Holm's correction over one gate's tests alone, so that reporting more changes no verdict."""
    p_values = holm([gain.p_value and ways * gain.p_value for gain in gains.values()])
    both = zip(gains.items(), p_values, strict=True)
    return {group: replace(gain, p_value=p_value) for (group, gain), p_value in both}


def _despite_skips(verdict: GateOutcome, at_ends: Sequence[GateOutcome], rows: int) -> GateOutcome:
    """A gate that holds must also hold with the skipped rows at either end of the scale."""
    failed = next((other for other in at_ends if not other.passed), None)
    if failed is None or not verdict.passed:
        return verdict
    unscored = f"the {rows:,} rows" if rows > 1 else "the row"
    reason = f"with {unscored} that could not be scored at the worst end of the scale"
    return failed._replace(reason=f"{reason}, {failed.reason}")


def _meets(gate: Gate, record: Score | Gap) -> GateOutcome:
    """Decides a gate that has a fixed threshold."""
    if (value := getattr(record, gate.field)) is None:
        if isinstance(record, Gap):
            return GateOutcome(False, "a score is negative or all are 0", tested=False)
        reason = f"there is no interval: {record.details['no_interval']}"
        return GateOutcome(False, reason, tested=False)
    # The last digits of a sum depend on the partitioning, and a verdict must not.
    value = gate.number if math.isclose(value, gate.number, rel_tol=1e-12) else value
    passed = _OPERATORS[gate.test](value, gate.number)
    exact = isinstance(value, int) or math.isclose(value, gate.number, rel_tol=1e-5)
    shown = f"{'' if gate.field == 'value' else f'{gate.field} '}{value:.{13 if exact else 6}g}"
    return GateOutcome(
        passed, f"{shown} is {'' if passed else 'not '}{gate.test} {gate.number:.13g}"
    )


def _judge(
    gate: Gate, score: Score, second_night: bool, tests: int, words: Words, gain: Difference
) -> GateOutcome:
    """Decides a gate that compares with a baseline, where `tests` such decisions are made."""
    tolerated = gate.tolerates(-gain.delta, score.value or 0)
    size, p = abs(gain.delta), gain.p_value
    way = words.fall if gain.delta < 0 else words.rise
    change = f"{way} by {size:.4g}" if size else "no different"
    untested = f"{change}, but there are too few {words.too_few} to test that"
    if gate.test == "non-inferior":
        if gain.interval is None:
            return GateOutcome(False, untested, tested=False)
        return _non_inferior(gate.number, gain.delta, gain.interval.below / Z_95, change)
    if p is None or gain.least_p_value * tests >= SIGNIFICANCE:
        passed = gate.passes_on_noise and (tolerated or second_night)
        if gate.passes_on_noise and not passed:
            untested += f", and the tolerated {words.margin} is {gate.number:g}"
        return GateOutcome(passed, untested, tested=False)
    critical = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2 / tests)
    needed = max(critical * gain.error, gate.number) + _Z_POWER * gain.error
    evidence = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    if gate.test == "improves":
        passed = gain.delta > 0 and p < SIGNIFICANCE
        reason = f"{change}{', which may be noise' * (gain.delta > 0 and not passed)} ({evidence})"
    elif gain.delta >= 0:
        passed, reason = True, f"no {words.fall} than the baseline ({change})"
    elif p >= SIGNIFICANCE and not tolerated and _far_beyond_noise(gain, gate.number, tests):
        reason = f"{change}, far beyond the baseline's noise, but in too few rows to test that"
        reason += f", and the tolerated {words.margin} is {gate.number:g}"
        return GateOutcome(False, reason, tested=False)
    elif p >= SIGNIFICANCE:
        passed, reason = True, f"{change}, which may be noise ({evidence})"
    elif tolerated:
        passed, reason = True, f"{change}, within the tolerated {gate.number:g}"
    else:
        passed, reason = False, f"{words.fall} than the baseline by {size:.4g} ({evidence})"
    return GateOutcome(passed, reason, detectable=max(needed, gain.resolution))


def _far_beyond_noise(gain: Difference, margin: float, tests: int) -> bool:
    """Whether a fall dwarfs the baseline's noise, or the margin if the baseline has no error.

    A few outliers are never significant however large they are, as they are their own noise. The
    largest of many tests grows as the root of their number, in the heaviest tail with a variance.
    """
    if gain.baseline_error is None:
        return False
    return -gain.delta > _FAR_BEYOND_NOISE * math.sqrt(tests) * (gain.baseline_error or margin) > 0


def _non_inferior(margin: float, gain: float, error: float, change: str) -> GateOutcome:
    """Every slice must pass by itself, so many tests need no correction (Berger, 1982)."""
    worst = _Z_ONE_SIDED * error - gain
    if worst >= margin:
        reason = f"{change}, and a drop of up to {worst:.4g} cannot be ruled out"
    else:
        reason = f"{change}, and a drop of {margin:g} or more is ruled out"
    return GateOutcome(
        worst < margin, reason, detectable=max(0, margin - (_Z_ONE_SIDED - _Z_POWER) * error)
    )


def _covers(gate: Gate, row: Score | Comparison) -> bool:
    return row.metric == gate.metric and gate.covers(row.slice)


def _result(gate: Gate, group: SliceKey, verdict: GateOutcome) -> GateResult:
    about = {"gate": gate.text, "metric": gate.metric, **verdict._asdict()}
    return GateResult(system=group.system, slice=dict(group.slice), **about)
