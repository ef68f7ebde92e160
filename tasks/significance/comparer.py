"""Sets a group against its partner, in this run or a stored one, if they have the same rows."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Metric
from saiten.tasks.aggregate.measure import Measurements
from saiten.tasks.result import Comparison
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.baselines import START_AFRESH
from saiten.tasks.significance.differences import Difference, compare_estimates
from saiten.tasks.significance.estimates import Estimate, estimate, method_name
from saiten.tasks.significance.pairing import MAX_UNPAIRED, Fingerprint, skipped_apart
from saiten.tasks.significance.scores import Estimates
from saiten.tasks.significance.skipped_rows import HiddenLoss, SkippedRows
from saiten.tasks.slices import SliceKey, name_slice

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
    hidden_loss: HiddenLoss = field(default_factory=HiddenLoss)
    """How much less the gain may be, for the rows that the metric failed on."""
    second_night: bool = False
    """Whether the baseline is the only earlier day, which cannot show how much days differ."""

    @staticmethod
    def of(
        found: Comparison, difference: Difference, gain: Difference, settings: Deciding
    ) -> "Compared":
        found = replace(found, delta=difference.delta, p_value=difference.p_value)
        if settings.ci and (interval := difference.interval):
            low, high = difference.delta - interval.below, difference.delta + interval.above
            method = method_name(interval, settings.cluster_by)
            found = replace(found, ci_low=low, ci_high=high, ci_method=method)
        return Compared(found, gain)


class Side:
    """The groups of one run."""

    def __init__(self, estimates: Estimates, measured: Measurements, settings: Deciding) -> None:
        self.estimates, self.systems = estimates, measured.systems
        found = measured.fingerprints if settings.pairs_rows else None
        sliced = found.by_slice() if found else {}
        self.fingerprints = {group: Fingerprint.of(sums) for group, sums in sliced.items()}


class Comparer:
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
            found = Comparison(
                system=group.system, baseline=name, slice=dict(group.slice), metric=label
            )
            if not same_rows:
                why = "the baseline has other rows in this slice"
                compared.append(Compared(replace(found, unpaired=why)))
            elif own := self.ours.estimates[group].get(label):
                compared.append(self._test(found, own, their, stored, ranked is not None))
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
        self, found: Comparison, own: Estimate, their: Estimate, stored: bool, p_only: bool
    ) -> Compared:
        label, settings = found.metric, self.settings
        metric, paired = self.metrics[label], settings.pairs_rows
        if paired and stored and own.sums.span != their.sums.span:
            # A run with more slices has fewer buckets in each.
            span = min(own.sums.span, their.sums.span)
            own = estimate(metric, own.sums.folded(span), settings)
            their = estimate(metric, their.sums.folded(span), settings, stored=True)
        differ, why = skipped_apart(own.sums, their.sums) if paired else (False, None)
        if differ:
            self._note(_OTHER_SKIPS, label)
        if why or math.isnan(own.value - their.value):
            return Compared(replace(found, unpaired=why))
        difference, gain = compare_estimates(
            metric, own, their, settings.seed, paired=paired, p_only=p_only
        )
        if difference.p_value is None and not found.slice:  # small slices are usual
            self._note(_UNTESTED, label)
        compared = Compared.of(found, difference, gain, settings)
        if p_only or not settings.gate:
            return compared
        hidden = SkippedRows.of(metric, own).at_worst + SkippedRows.of(metric, their).at_best
        return replace(compared, hidden_loss=hidden)

    def _same_rows(self, group: SliceKey, theirs: Side, partner: SliceKey, name: str) -> bool:
        """False for a slice that has other rows. A corpus that has other rows is refused."""
        own, their = self.ours.fingerprints.get(group), theirs.fingerprints.get(partner)
        if own is None or their is None:
            return True
        if group.slice:
            if not (same := own.has_ids_of(their)):
                self._note(_OTHER_SLICES, name_slice(dict(group.slice)))
            return same
        who = "this run" if group.system is None else f"system {group.system!r}"
        afresh = f" {START_AFRESH}" if theirs is not self.ours else ""
        if not own.has_ids_of(their):
            raise InputError(
                f"The ids of {who} ({own.rows:,} rows) are not those of the baseline {name} "
                f"({their.rows:,} rows), and a comparison pairs rows by id. Score both on the same "
                f"rows or, if they are meant to differ, pass --unpaired.{afresh}"
            )
        changed = own.changed_references(their)
        if changed > MAX_UNPAIRED * own.rows:
            paired_by, remedy = "Under the same ids", "Score both against the same references"
            if not self._has_ids:
                paired_by = "At the same positions"
                remedy = "Name the column that identifies a row with --id"
            raise InputError(
                f"{paired_by}, {who} has other references than the baseline {name} in about "
                f"{changed:,} of {own.rows:,} rows or more, so a difference would not be due to "
                f"the predictions. {remedy} or, if these are other rows, pass --unpaired.{afresh}"
            )
        if changed:
            self._note(_OTHER_REFERENCES, who)
        return True
