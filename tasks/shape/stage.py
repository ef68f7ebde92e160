"""Turns the rows as read into the rows to score, and refuses those that cannot be compared."""

from dataclasses import replace
from functools import partial

from saiten.metrics.base.executor import Checkpoints, Executor
from saiten.tasks.plan.making import make_plan, with_rulings
from saiten.tasks.plan.plan import Plan
from saiten.tasks.read.dataset import Split
from saiten.tasks.shape.derived import derive_partitions, text_readings
from saiten.tasks.shape.groups import gather_groups
from saiten.tasks.shape.indexing import PartitionIndex, index_partitions, require_system
from saiten.tasks.shape.rules.applying import StoredLabels, Survey
from saiten.tasks.shape.rules.table import BEFORE_MEASURING
from saiten.tasks.shape.unique_ids import require_unique_ids

_CONDENSED = (
    "--unlabelled skip takes the items that have no label out of each ranking, so the others move "
    "up. To count them as not relevant, pass --unlabelled keep, and fill the label with "
    "--column 'label=COALESCE(label, 0)'."
)


def shape(
    plan: Plan, rows: Split, baseline: object, executor: Executor
) -> tuple[Plan, PartitionIndex]:
    """Returns the plan as the types of all the rows leave it, and the partitions to measure.

    A `baseline` that is text names a system, which the rows must have.
    """
    plan = _with_final_types(plan, rows, executor)
    partitions, warnings = derive_partitions(plan.derivation, rows.partitions, executor)
    index = index_partitions(plan.long or plan, partitions, executor)
    if isinstance(baseline, str):
        require_system(baseline, list(index.rows))
    if plan.gathering and plan.gathering.rankings and plan.layout.unlabelled:
        warnings.append(_CONDENSED)
    if plan.long:
        groups = index_partitions(plan, gather_groups(plan, index, executor), executor)
        index = replace(
            groups, rows={system: groups.rows[system] for system in index.rows}, long=index
        )
    elif plan.settings.pairs_rows:
        require_unique_ids(plan.layout, index, executor)
    return plan, replace(index, warnings=warnings)


def apply_rules(
    plan: Plan,
    index: PartitionIndex,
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
    if rows.schema == plan.schema and not rows.untyped and not plan.derivation.sql:
        return plan
    readings, stored = text_readings(plan, rows, executor), bool(plan.fingerprints)
    return make_plan(
        plan.settings,
        rows.schema,
        plan.source,
        stored=stored,
        untyped=rows.untyped,
        readings=readings,
    )
