"""Turns the rows as read into the rows to score, and refuses those that cannot be compared."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from saiten.infra.executor import Checkpoints, Executor, Partition
from saiten.metrics.base.facts import Facts
from saiten.tasks.plan.binding import make_plan, with_rulings
from saiten.tasks.plan.plan import Plan
from saiten.tasks.read.dataset import Split
from saiten.tasks.read.tables.copies import copies_note
from saiten.tasks.shape.derived import DerivedPartition, derive_partitions, text_readings
from saiten.tasks.shape.groups import gather_groups
from saiten.tasks.shape.id_facts import DayPartition, count_ids
from saiten.tasks.shape.indexing import IndexedTable, index_partitions, require_system
from saiten.tasks.shape.rules import ids
from saiten.tasks.shape.rules.applying import StoredLabels, Survey
from saiten.tasks.shape.rules.table import BEFORE_MEASURING

_CONDENSED = (
    "--unlabelled skip takes the items that have no label out of each ranking, so the others move "
    "up. To count them as not relevant, pass --unlabelled keep, and fill the label with "
    "--column 'label=COALESCE(label, 0)'."
)


def shape(
    plan: Plan, rows: Split, baseline: object, checkpoints: Checkpoints | None, executor: Executor
) -> tuple[Plan, IndexedTable]:
    """Returns the plan as the types of all the rows leave it, and the partitions to measure.

    A `baseline` that is text names a system, which the rows must have.
    """
    plan = _with_final_types(plan, rows, executor)
    index = _derived(plan, rows, executor)
    if isinstance(baseline, str):
        require_system(baseline, list(index.rows))
    index = _with_ids_settled(plan, rows, index, checkpoints, executor)
    if plan.gathering and plan.gathering.rankings and plan.layout.unlabelled:
        index = replace(index, warnings=[*index.warnings, _CONDENSED])
    if plan.long:
        groups = index_partitions(plan, gather_groups(plan, index, executor), executor)
        sizes = {system: groups.rows[system] for system in index.rows}
        index = replace(groups, rows=sizes, long=index, warnings=index.warnings)
    return plan, index


def _derived(plan: Plan, rows: Split, executor: Executor) -> IndexedTable:
    partitions, warnings = derive_partitions(plan.derivation, rows.partitions, executor)
    return replace(index_partitions(plan.long or plan, partitions, executor), warnings=warnings)


def _with_ids_settled(
    plan: Plan,
    rows: Split,
    index: IndexedTable,
    checkpoints: Checkpoints | None,
    executor: Executor,
) -> IndexedTable:
    """Leaves out copies, and refuses the repeated ids that would make a score or a pair wrong."""
    table = plan.long or plan
    pairs = plan.settings.pairs_rows and not plan.long
    checks = rows.without_copies is not None and ids.checks_ids(plan)
    if not (table.row_ids and table.own_columns().keys() >= {*table.row_ids} and (pairs or checks)):
        return index

    def count(rows: Split, index: IndexedTable) -> Facts:
        days = {} if pairs else rows.days  # a pair is found by its id alone
        items = [DayPartition(part, _day(part.partition, days)) for part in index.parts]
        return count_ids(plan, items, checkpoints, executor)

    facts, notes = count(rows, index), []
    if checks and rows.without_copies and (pairs or ids.is_key(plan, facts)):
        if facts["alike"]:
            rows, before = rows.without_copies(executor), facts.rows
            index = _derived(plan, rows, executor)
            facts = count(rows, index)
            notes = copies_note(before - facts.rows)
        notes += ids.clashes_note(plan, facts)
    if pairs:
        ids.require_unique(facts, len(index.rows))
    # One null id in each system is an id like any other.
    null_ids = checks and facts["null"] > len(index.rows)
    parts = [replace(part, null_ids=True) for part in index.parts] if null_ids else index.parts
    return replace(index, parts=parts, warnings=[*index.warnings, *notes])


def _day(partition: Partition, days: Mapping[str, int]) -> int:
    source = partition.source if isinstance(partition, DerivedPartition) else partition
    return days[source.key] if days else 0


def apply_rules(
    plan: Plan,
    index: IndexedTable,
    stored_labels: StoredLabels,
    checkpoints: Checkpoints | None,
    executor: Executor,
) -> Plan:
    """The plan with the rulings of the rules that come before measuring, unless one refuses."""
    survey = partial(Survey, stored_labels, checkpoints, executor)
    own, long = survey(index), index.long and survey(index.long)
    for number in range(len(BEFORE_MEASURING)):
        rulings = own.rulings(plan, number)
        if long and plan.long:
            rulings += long.rulings(plan.long, number)
        plan = with_rulings(plan, rulings) if rulings else plan
    return plan


def _with_final_types(plan: Plan, rows: Split, executor: Executor) -> Plan:
    """The plan saw only the heads of files, and a column's type may widen far into one."""
    if rows.schema == plan.schema and not (rows.untyped or rows.qrels or plan.derivation.sql):
        return plan
    readings, stored = text_readings(plan, rows, executor), bool(plan.fingerprints)
    return make_plan(
        plan.settings,
        rows.schema,
        plan.source,
        stored=stored,
        untyped=rows.untyped,
        readings=readings,
        qrels=rows.qrels,
    )
