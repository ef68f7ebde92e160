"""Compares each system and slice with a baseline: another system, or a stored run.

Rows are paired by bucket, so both sides must have scored the same rows. No row is at hand by then,
and sums of the hashes of ids and references show whether they have.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.executor import with_progress
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.partial_sums import Measurements, PartialSums
from saiten.tasks.plan.gates import Gate
from saiten.tasks.plan.plan import HASH_BITS
from saiten.tasks.result import Comparison
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.shape.indexing import BUCKETS
from saiten.tasks.significance.baselines import (
    START_AFRESH,
    Match,
    StoredRun,
    refuse_lost_slices,
)
from saiten.tasks.significance.differences import (
    Difference,
    HiddenLoss,
    SkippedRows,
    compare_estimates,
)
from saiten.tasks.significance.distributions import holm
from saiten.tasks.significance.intervals import Estimate, estimate, method_name
from saiten.tasks.significance.scores import Estimates
from saiten.tasks.slices import SliceKey, name_slice

MAX_UNPAIRED = 0.01
"""The share of the rows that may be skipped on one side, or have other references. A few are
corrections or accidents. More may be the hard rows, or another test set."""
_CHANGE_SQUARED = 2 * 4**HASH_BITS / 12
"""The mean square of the difference between two rows' hashes, which are uniform."""
_NAMES_SHOWN = 5
# Each note is given once a run, followed by all that it is true of.
_NOT_STORED = "Not compared, because the baseline lacks them"
_NOT_SCORED = "Systems of the baseline that this run lacks"
_OTHER_SLICES = "Slices that are not compared, because one side lacks them or has other rows"
_OTHER_REFERENCES = "A few rows have other references than those they are paired with, in"
_OTHER_SKIPS = "The two sides of a comparison skipped different rows of"
_UNTESTED = "There are too few rows for a p-value of"


@dataclass(frozen=True)
class Compared:
    """A comparison as it is reported, and as gates and ranks see it."""

    comparison: Comparison
    gain: Difference | None = None
    difference: Difference | None = None
    """The change in value, whichever way is better."""
    hidden_loss: HiddenLoss = field(default_factory=HiddenLoss)
    """How much less the gain may be, for the rows that the metric failed on."""
    hidden_gain: HiddenLoss = field(default_factory=HiddenLoss)
    """How much more it may be."""
    second_night: bool = False
    """Whether the baseline is the only earlier day, which cannot show how much days differ."""

    @staticmethod
    def of(
        comparison: Comparison, difference: Difference, gain: Difference, settings: Deciding
    ) -> "Compared":
        comparison = replace(comparison, delta=difference.delta, p_value=difference.p_value)
        if settings.ci and (interval := difference.interval):
            low, high = difference.delta - interval.below, difference.delta + interval.above
            method = method_name(interval, settings.cluster_by)
            comparison = replace(comparison, ci_low=low, ci_high=high, ci_method=method)
        return Compared(comparison, gain, difference)

    def wishing(self, sign: int, higher_wins: bool) -> "Compared":
        """The comparison as if higher values (1) or lower ones (-1) were the better."""
        hidden = self.hidden_loss if (sign > 0) == higher_wins else self.hidden_gain
        gain = self.difference and self.difference.times(sign)
        return replace(self, gain=gain, hidden_loss=hidden)


@dataclass(frozen=True)
class Fingerprint:
    """A group's rows, and the sums of the hashes of their `ids` and `references` by bucket."""

    rows: int
    span: int
    hashes: Mapping[str, Array]

    @staticmethod
    def of(summed: PartialSums) -> "Fingerprint":
        sums = summed.sums
        hashes = (
            {name: _by_bucket(sums, name)[: summed.span] for name in sums.columns} if sums else {}
        )
        return Fingerprint(summed.rows, summed.span, hashes)

    def has_ids_of(self, other: "Fingerprint") -> bool:
        differences = self._differences(other, "ids")
        return differences is None or (self.rows == other.rows and not differences.any())

    def changed_references(self, other: "Fingerprint") -> int:
        """A cautious estimate of the rows that have another reference under the same id.

        Each bucket whose sum differs holds at least one. Where buckets hold many, the squares of
        the differences add up to their number (Alon, Matias and Szegedy, 1996), and two standard
        errors are taken off that. Few buckets say less, but no sum strays beyond three
        standard deviations, so a ninth of the estimate is safe.
        """
        # The same numbers may have been written or typed otherwise.
        column = "numbers" if "numbers" in self.hashes.keys() & other.hashes else "references"
        if (differences := self._differences(other, column)) is None:
            return 0
        guesses = differences.astype(np.float64) ** 2 / _CHANGE_SQUARED
        likely = max(guesses.sum() - 2 * guesses.std() * math.sqrt(len(guesses)), guesses.sum() / 9)
        return int(max(np.count_nonzero(differences), min(likely, self.rows)))

    def _differences(self, other: "Fingerprint", column: str) -> Array | None:
        """By bucket. None if either side lacks the column."""
        if column not in self.hashes or column not in other.hashes:
            return None
        span = min(self.span, other.span)
        ours, theirs = (side.hashes[column].reshape(-1, span).sum(axis=0) for side in (self, other))
        return ours - theirs


class Side:
    """The scores of one run, and which rows they are of."""

    def __init__(self, estimates: Estimates, measured: Measurements, settings: Deciding) -> None:
        self.estimates, self.systems = estimates, measured.systems
        fingerprints = measured.fingerprints if settings.pairs_rows else None
        sliced = fingerprints.by_slice() if fingerprints else {}
        self.fingerprints = {group: Fingerprint.of(sums) for group, sums in sliced.items()}


class Comparer:
    """Compares this run's scores with their partners', and collects notes on what it could not."""

    def __init__(
        self, metrics: Mapping[str, Metric], settings: Deciding, ours: Side, has_ids: bool
    ) -> None:
        self.metrics, self.settings, self.ours, self._has_ids = metrics, settings, ours, has_ids
        self._notes: dict[str, dict[str, None]] = {}

    def compare(
        self,
        group: SliceKey,
        theirs: Side,
        partner: SliceKey,
        name: str,
        ranked: Collection[str] | None = None,
    ) -> list[Compared]:
        """A comparison for each metric that both have. `name` is what to call the partner.

        For ranks, only the metrics that are `ranked` are compared, and only for their p-values.
        """
        if partner not in theirs.estimates:
            self._note(_OTHER_SLICES, name_slice(dict(group.slice)))
            return []
        same_rows = not self.settings.pairs_rows or self._same_rows(group, theirs, partner, name)
        stored, compared = theirs is not self.ours, []
        for label, their in theirs.estimates[partner].items():
            if ranked is not None and label not in ranked:
                continue
            comparison = Comparison(
                system=group.system, baseline=name, slice=dict(group.slice), metric=label
            )
            if not same_rows:
                why = "the baseline has other rows in this slice"
                compared.append(Compared(replace(comparison, unpaired=why)))
            elif our := self.ours.estimates[group].get(label):
                compared.append(self._test(comparison, our, their, stored, ranked is not None))
        return compared

    def note_missing(self, not_stored: Collection[str], not_scored: Collection[str]) -> None:
        """The metrics and systems that only this run has, and those that only a stored one has."""
        self._note(_NOT_STORED, *not_stored)
        self._note(_NOT_SCORED, *not_scored)

    def notes(self) -> Iterator[str]:
        for note, names in self._notes.items():
            end = "; ..." if len(names) > _NAMES_SHOWN else "."
            yield f"{note}: {'; '.join(list(names)[:_NAMES_SHOWN])}{end}"

    def _note(self, note: str, *names: str) -> None:
        for name in names:
            self._notes.setdefault(note, {})[name] = None

    def _test(
        self, comparison: Comparison, our: Estimate, their: Estimate, stored: bool, p_only: bool
    ) -> Compared:
        label, settings = comparison.metric, self.settings
        metric, paired = self.metrics[label], settings.pairs_rows
        if paired and stored and our.sums.span != their.sums.span:
            # A run with more slices has fewer buckets in each.
            span = min(our.sums.span, their.sums.span)
            our = estimate(metric, our.sums.with_fewer_buckets(span), settings)
            their = estimate(metric, their.sums.with_fewer_buckets(span), settings, stored=True)
        differ, why = skipped_apart(our.sums, their.sums) if paired else (False, None)
        if differ:
            self._note(_OTHER_SKIPS, label)
        if why or math.isnan(our.value - their.value):
            return Compared(replace(comparison, unpaired=why))
        difference, gain = compare_estimates(
            metric, our, their, settings.seed, paired=paired, p_only=p_only
        )
        if difference.p_value is None and not comparison.slice:  # small slices are usual
            self._note(_UNTESTED, label)
        compared = Compared.of(comparison, difference, gain, settings)
        if p_only or not settings.gate:
            return compared
        ours, theirs = SkippedRows.of(metric, our), SkippedRows.of(metric, their)
        loss, more = ours.at_worst + theirs.at_best, ours.at_best + theirs.at_worst
        return replace(compared, hidden_loss=loss, hidden_gain=more)

    def _same_rows(self, group: SliceKey, theirs: Side, partner: SliceKey, name: str) -> bool:
        """False for a slice that has other rows. A corpus that has other rows is refused."""
        our, their = self.ours.fingerprints.get(group), theirs.fingerprints.get(partner)
        if our is None or their is None:
            return True
        if group.slice:
            if not (same := our.has_ids_of(their)):
                self._note(_OTHER_SLICES, name_slice(dict(group.slice)))
            return same
        who = "this run" if group.system is None else f"system {group.system!r}"
        afresh = f" {START_AFRESH}" if theirs is not self.ours else ""
        if not our.has_ids_of(their):
            raise InputError(
                f"The ids of {who} ({our.rows:,} rows) are not those of the baseline {name} "
                f"({their.rows:,} rows), and a comparison pairs rows by id. Score both on the same "
                f"rows or, if they are meant to differ, pass --unpaired.{afresh}"
            )
        changed = our.changed_references(their)
        if changed > MAX_UNPAIRED * our.rows:
            paired_by, remedy = "Under the same ids", "Score both against the same references"
            if not self._has_ids:
                paired_by = "At the same positions"
                remedy = "Name the column that identifies a row with --id"
            raise InputError(
                f"{paired_by}, {who} has other references than the baseline {name} in about "
                f"{changed:,} of {our.rows:,} rows or more, so a difference would not be due to "
                f"the predictions. {remedy} or, if these are other rows, pass --unpaired.{afresh}"
            )
        if changed:
            self._note(_OTHER_REFERENCES, who)
        return True


def against_system(comparer: Comparer, system: str) -> list[Compared]:
    partners = {other: system for other in comparer.ours.systems if other != system}
    return _against(comparer, comparer.ours, partners, system)


def against_run(
    comparer: Comparer, run: StoredRun, match: Match, gates: Collection[Gate]
) -> list[Compared]:
    """Scores the stored sums again with this run's formulas, and compares with those."""
    name, ours, labels, partners = run.run_id, comparer.ours.systems, match.labels, match.partners
    if not partners:
        raise InputError(f"Run {name} has none of these systems. {START_AFRESH}")
    if comparer.settings.gate:
        match.refuse_lost_systems()
    new_metrics = [label for label in comparer.metrics if label not in labels]
    new_systems = [f"system {system!r}" for system in ours if system not in partners]
    comparer.note_missing([*new_metrics, *new_systems], match.lost_systems)
    wanted = {
        SliceKey(partners.get(group.system), group.slice) for group in comparer.ours.estimates
    }
    estimates: dict[SliceKey, dict[str, Estimate]] = {}
    for label, their_label in labels.items():
        metric, sliced = comparer.metrics[label], run.measured.sums[their_label].by_slice()
        stored = [
            replace(group, system=system)
            for group in sliced
            for system, partner in partners.items()
            if partner == group.system
        ]
        for gate in gates:
            if gate.metric == label:
                refuse_lost_slices(gate, comparer.ours.estimates, stored, f"run {name}")
        for group in with_progress("Scoring the baseline", wanted & sliced.keys()):
            scored = estimate(metric, sliced[group], comparer.settings, stored=True)
            estimates.setdefault(group, {})[label] = scored
    return _against(comparer, Side(estimates, run.measured, comparer.settings), partners, name)


def _against(
    comparer: Comparer, theirs: Side, partners: Mapping[str | None, str | None], name: str
) -> list[Compared]:
    compared = []
    for group in with_progress("Comparing", comparer.ours.estimates):
        if group.system in partners:
            partner = replace(group, system=partners[group.system])
            compared += comparer.compare(group, theirs, partner, name)
    return compared


def adjusted(compared: Sequence[Compared]) -> list[Comparison]:
    """The comparisons as they are reported, with Holm's correction over all of them."""
    p_values = holm([each.comparison.p_value for each in compared])
    return [replace(c.comparison, p_adjusted=p) for c, p in zip(compared, p_values, strict=True)]


def skipped_apart(our: PartialSums, their: PartialSums) -> tuple[bool, str | None]:
    """Whether the two skipped different rows, and why they cannot be compared if `our` lost many.

    Within a bucket, the baseline's own skips hide the rows that only the system skipped. But each
    id has a random sign, so the square of `signs` estimates how many rows just one side skipped
    (Alon, Matias and Szegedy, 1996). Three standard errors are taken off that estimate.
    """
    if not our.skipped and not their.skipped:
        return False, None
    surplus, signs = (
        _by_bucket(our.counts, column) - _by_bucket(their.counts, column)
        for column in ("skipped", "skipped_signs")
    )
    guesses = (signs**2 + surplus) / 2
    likely = guesses.sum() - 3 * guesses.std() * math.sqrt(len(guesses))
    lost = int(max(surplus[surplus > 0].sum(), min(likely, our.skipped)))
    why = f"at least {lost:,} rows that the baseline scored were skipped"
    return bool(surplus.any() or signs.any()), why if lost > MAX_UNPAIRED * their.rows else None


def _by_bucket(sums: Sums, column: str) -> Array:
    """One group's counts, with zeros for its empty buckets, and for a column that it lacks."""
    counts = np.zeros(BUCKETS, np.int64)
    counts[to_numpy(sums.keys["bucket"])] = sums.columns.get(column, 0)
    return counts
