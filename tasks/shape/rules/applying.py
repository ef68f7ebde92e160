"""Counts the rules' facts over the partitions, and lets each rule decide."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import accumulate
from operator import or_
from typing import TypeAlias

from saiten.infra.executor import Checkpoints, Executor, Job
from saiten.infra.hashing import digest
from saiten.metrics.base.facts import Facts
from saiten.tasks.plan.binding import with_rulings
from saiten.tasks.plan.plan import Layout, Plan, Ruling
from saiten.tasks.shape.indexing import IndexedPartition, IndexedTable
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule
from saiten.tasks.shape.rules.table import BEFORE_MEASURING, TALLIES, Rules

Counted: TypeAlias = Mapping[Rule, Facts]
StoredLabels: TypeAlias = Mapping[str, frozenset[str]]
"""By metric, the classes that the stored baseline had."""

_SECOND_WAVE = 1 / 8
"""The share of the rows after which the rules are asked again whether they are refuted."""
_SMALLEST_HEAD = 256
"""The first partition's head is tried before the rest of it, if it has so many rows."""


def apply_rules(
    plan: Plan,
    table: IndexedTable,
    stored_labels: StoredLabels,
    checkpoints: Checkpoints | None,
    executor: Executor,
) -> Plan:
    """The plan with the rulings of the rules that come before measuring, unless one refuses."""
    survey = partial(Survey, stored_labels, checkpoints, executor)
    rows, long = survey(table), table.long and survey(table.long)
    for number in range(len(BEFORE_MEASURING)):
        rulings = rows.rulings(plan, number)
        if long and plan.long:
            rulings += long.rulings(plan.long, number)
        plan = with_rulings(plan, rulings) if rulings else plan
    return plan


class Survey:
    """Applies the rules that come before measuring to one table, round by round.

    The rules of all rounds are counted in one pass. Only those whose inputs an earlier round has
    rewritten are counted again.
    """

    def __init__(
        self,
        stored_labels: StoredLabels,
        checkpoints: Checkpoints | None,
        executor: Executor,
        table: IndexedTable,
    ) -> None:
        self._parts, self._stored_labels = table.parts, stored_labels
        self._checkpoints, self._executor = checkpoints, executor
        self._counted: dict[Rule, Facts | None] = {}
        """None for a rule that was refuted."""
        self._plan: Plan | None = None
        self._rules: dict[int, dict[Rule, list[BoundMetric]]] = {}
        """By round, those that `_plan` needs."""

    def rulings(self, plan: Plan, round_number: int) -> list[Ruling]:
        if plan is not self._plan:
            rounds = dict(enumerate(BEFORE_MEASURING[round_number:], round_number))
            self._plan = plan
            self._rules = {
                n: rules_for(plan, own, self._stored_labels) for n, own in rounds.items()
            }
        now = self._rules[round_number]
        if any(rule not in self._counted for rule in now):
            wanted = [
                rule for n, rules in self._rules.items() if n >= round_number for rule in rules
            ]
            self._count([rule for rule in wanted if rule not in self._counted], plan.layout)
        standing = {rule: facts for rule in now if (facts := self._counted[rule]) is not None}
        return list(_decide(now, standing))

    def _count(self, rules: Sequence[Rule], layout: Layout) -> None:
        """Clean data refutes most rules in its first rows, so the partitions are read in waves."""
        self._counted |= dict.fromkeys(rules)
        unseen = rows = sum(part.partition.rows for part in self._parts)
        counted: Counted = dict.fromkeys(rules, Facts())
        for wave in _waves(self._parts):
            if not counted:
                return
            task = partial(_count_alone, list(counted), layout, self._checkpoints, rows)
            [of_wave] = self._executor.run(Job("Surveying", task, wave, merge_facts))
            unseen -= sum(part.partition.rows for part in wave)
            counted = merge_facts([of_wave, counted])
            counted = {r: facts for r, facts in counted.items() if not r.refuted(facts, unseen)}
        self._counted |= counted


def rules_for(
    plan: Plan, classes: Rules, stored_labels: StoredLabels | None = None
) -> dict[Rule, list[BoundMetric]]:
    """The rules that the metrics of the plan's own table need, with the metrics that need each."""
    stored = stored_labels or {}
    metrics = [BoundMetric(label, plan, stored.get(label, frozenset())) for label in plan.bindings]
    rules: dict[Rule, list[BoundMetric]] = {}
    for rule_class, subjects in classes.items():
        if rule_class.name in plan.settings.as_is:
            continue
        for metric in (metric for metric in metrics if metric.involves(subjects)):
            for rule in rule_class.for_metric(metric):
                rules.setdefault(rule, []).append(metric)
    return rules


def count_facts(
    rules: Sequence[Rule],
    part: IndexedPartition,
    layout: Layout,
    load: Callable[[], LoadedPartition],
    checkpoints: Checkpoints | None,
) -> Counted:
    """One partition's facts. Those of all the rules share one checkpoint."""
    if not rules:
        return {}
    key = digest(part.partition.key, rules, layout)
    if checkpoints and (blobs := checkpoints.load(key)):
        return dict(zip(rules, map(Facts.from_bytes, blobs), strict=True))
    counted = {rule: replace(rule.count(load()), rows=part.partition.rows) for rule in rules}
    if checkpoints:
        checkpoints.save(key, [facts.to_bytes() for facts in counted.values()])
    return counted


def merge_facts(parts: list[Counted]) -> Counted:
    return {rule: Facts.merge([part[rule] for part in parts]) for rule in parts[0]}


def notes_after_measuring(
    rules: Mapping[Rule, Sequence[BoundMetric]], counted: Counted, measured: Sequence[Facts]
) -> list[str]:
    """Decides the rules that were counted while measuring. `measured` has each statistic's own."""
    # Statistics that read the same column count the same rows, so their counts are not added.
    of_statistics = Facts(reduce(or_, (Counter(facts.counts) for facts in measured), Counter()))
    facts = {rule: Facts.merge([counted[rule], of_statistics]) for rule in rules}
    rulings = list(_decide(rules, facts))
    rulings += [ruling for tally in TALLIES for ruling in tally.decide(measured)]
    return [ruling.note for ruling in rulings if ruling.note]


def _decide(rules: Mapping[Rule, Sequence[BoundMetric]], counted: Counted) -> Iterator[Ruling]:
    for rule, facts in counted.items():
        labels = [metric.label for metric in rules[rule]]
        for ruling in rule.decide(facts, rules[rule]):
            yield replace(ruling, metrics=labels) if ruling.metrics is None else ruling


def _count_alone(
    rules: Sequence[Rule],
    layout: Layout,
    checkpoints: Checkpoints | None,
    corpus_rows: int,
    part: IndexedPartition,
) -> Counted:
    """The first partition leaves out the rules that its first rows refute."""
    columns = [column for rule in rules for column in rule.columns()]
    unbucketed = replace(layout, bucketed=False)
    load = cache(partial(LoadedPartition, part, unbucketed, columns))
    first = min(int(_SECOND_WAVE * corpus_rows), part.partition.rows // 4)
    if part.index == 0 and first >= _SMALLEST_HEAD:
        head, unseen = load().head(first), corpus_rows - first
        rules = [r for r in rules if not r.refuted(replace(r.count(head), rows=first), unseen)]
    return count_facts(rules, part, unbucketed, load, checkpoints)


def _waves(parts: Sequence[IndexedPartition]) -> list[Sequence[IndexedPartition]]:
    """The first partition, then those that make up `_SECOND_WAVE`, then the rest."""
    ends = list(accumulate(part.partition.rows for part in parts))
    some = 1 + sum(end <= _SECOND_WAVE * ends[-1] for end in ends)
    return [wave for wave in (parts[:1], parts[1:some], parts[some:]) if wave]
