"""The stages `derive` and `shape`, which turn the rows as read into the rows to score."""

from dataclasses import replace

import pyarrow as pa

from saiten.infra.buffers import is_text
from saiten.infra.executor import Checkpoints, Executor
from saiten.tasks.plan.binding import derive_columns
from saiten.tasks.plan.extraction import Extraction
from saiten.tasks.plan.plan import Plan
from saiten.tasks.shape.classes import with_classes
from saiten.tasks.shape.derived import derive_partitions
from saiten.tasks.shape.groups import gather_groups
from saiten.tasks.shape.ids import check_ids
from saiten.tasks.shape.indexing import IndexedTable, index_table, require_system
from saiten.tasks.table import ColumnIndex, Table

_CONDENSED = (
    "--unlabelled skip takes the items that have no label out of each ranking, so the others move "
    "up. To count them as not relevant, pass --unlabelled keep, and fill the label with "
    "--column 'label=COALESCE(label, 0)'."
)


def derive(plan: Plan, table: Table, executor: Executor) -> Table:
    """Adds the columns that the settings make, and filters the rows. The schema is then final."""
    if table.class_names:
        table = with_classes(plan, table)
    index = ColumnIndex(table.schema, table.name)
    untyped = {name for name in table.untyped if is_text(index.types[name])}
    if not plan.derivation:
        return replace(table, untyped=frozenset(untyped))
    derivation, _, _ = derive_columns(plan.settings, index, table.text_types)
    if derivation.systems and untyped.issuperset(derivation.systems.columns.values()):
        untyped.add(derivation.systems.name)
    partitions, facts = derive_partitions(derivation, table.partitions, executor)
    days = {part.key: day for day, part in zip(table.days, table.partitions, strict=False)}
    return replace(
        table,
        partitions=partitions,
        schema=pa.schema(index.types),
        warnings=[*table.warnings, *Extraction.notes(facts)],
        counts=facts.counts,
        untyped=frozenset(untyped),
        days=[days[part.source.key] for part in partitions if days],
    )


def shape(
    plan: Plan,
    table: Table,
    baseline: object,
    checkpoints: Checkpoints | None,
    executor: Executor,
    with_copies: IndexedTable | None = None,
) -> IndexedTable:
    """Counts the systems and slices, checks the ids, and gathers the groups.

    A `baseline` that is text names a system, which the rows must have. If the result
    `may_hold_copies`, it is unfinished: pass it as `with_copies`, beside the table without them.
    """
    rows = index_table(plan.long or plan, table, executor)
    if isinstance(baseline, str):
        require_system(baseline, list(rows.rows))
    rows = check_ids(plan, rows, with_copies, checkpoints, executor)
    if rows.may_hold_copies or not (plan.gathering and plan.long):
        return rows
    warnings = list(rows.warnings)
    if plan.gathering.rankings and plan.layout.unlabelled:
        warnings.append(_CONDENSED)
    partitions, schema = gather_groups(plan, rows, executor), pa.schema(plan.types)
    gathered = Table(
        name=table.name, partitions=partitions, schema=schema, warnings=warnings, counts=rows.counts
    )
    groups = index_table(plan, gathered, executor)
    return replace(groups, rows={system: groups.rows[system] for system in rows.rows}, long=rows)
