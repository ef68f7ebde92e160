"""Lets predicted class names meet the numbers that Hugging Face stores for a ClassLabel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from saiten.infra.buffers import is_list, is_text, list_buffers, plain
from saiten.infra.errors import InputError
from saiten.infra.executor import Partition
from saiten.infra.hashing import digest
from saiten.metrics.classification.names import in_brackets
from saiten.metrics.classification.spellings import by_spelling_key, spelling_key
from saiten.metrics.classification.tags import mark_entities
from saiten.tasks.plan.plan import Plan
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.table import Table


@dataclass(frozen=True)
class Relabelled:
    """A partition in which some columns spell their classes otherwise, as text."""

    partition: Partition
    spellings: Mapping[str, Mapping[str, str]]
    """For each of those columns, what becomes of each value that changes."""

    @property
    def rows(self) -> int:
        return self.partition.rows

    @property
    def key(self) -> str:
        return digest(self.partition.key, self.spellings)

    def read(self, columns: Sequence[str]) -> pa.Table:
        table = self.partition.read(columns)
        for name in self.spellings.keys() & columns:
            respelled = _respelled(plain(table[name]), self.spellings[name])
            table = table.set_column(table.column_names.index(name), name, respelled)
        return table

    def locate(self, row: int) -> str:
        return self.partition.locate(row)

    def __str__(self) -> str:
        return str(self.partition)


def with_classes(plan: Plan, table: Table) -> Table:
    """Brings predictions and references to one form, where either is a ClassLabel.

    Names become numbers, which keep the classes' order. Numbers become names instead where the
    settings use the names, or the names are IOB tags.
    """
    positives = (getattr(metric, "positive", None) for metric in plan.metrics.values())
    typed = {*(plan.settings.labels or ()), *positives}
    types, read = {field.name: field.type for field in table.schema}, plan.columns()
    spellings: dict[str, dict[str, str]] = {}
    for columns in sorted(_compared(plan)):
        classes = {name: _class_names(name, table) for name in columns if name in read}
        names = next(filter(None, classes.values()), [])
        numbers = list(map(str, range(len(names))))
        by_name = bool(typed & {*names} - {*numbers}) or any(
            is_list(types[column]) and mark_entities(names) for column in classes
        )
        final = dict(zip(names, names if by_name else numbers, strict=True))
        for column, its_names in classes.items():
            dtype = _items(types[column])
            if is_text(dtype) and _numerals_clash(names):
                if column in table.untyped and not typed >= {*names}:
                    raise _names_or_numbers(column, names)
                unnamed = {number: f"no class {number}" for number in numbers}
                changes = {} if by_name else unnamed | final
            else:
                changes = _changes(dtype, its_names or names, final)
            if changes:
                spellings.setdefault(column, changes)
    if not spellings:
        return table
    texts = {name: pa.large_list(TEXT) if is_list(types[name]) else TEXT for name in spellings}
    return replace(
        table,
        partitions=[Relabelled(partition, spellings) for partition in table.partitions],
        schema=pa.schema((field.name, texts.get(field.name, field.type)) for field in table.schema),
    )


def _numerals_clash(names: Sequence[str]) -> bool:
    """Whether one class's name is another's number, as where the names are 1 to 5."""
    numbers = set(map(str, range(len(names))))
    return any(name in numbers and name != str(number) for number, name in enumerate(names))


def _names_or_numbers(column: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"The ClassLabel's names are numerals{in_brackets(names)}, so column {column!r} may hold "
        "the names or their numbers, which count from 0. For names, list them with --labels. For "
        f"numbers, pass --column 'number=CAST({column} AS BIGINT)' --prediction number."
    )


def _compared(plan: Plan) -> set[tuple[str, ...]]:
    """For each metric, its references and then its predictions."""
    systems = plan.derivation.systems
    each = tuple(systems.columns.values()) if systems else ()
    inputs = map(plan.inputs, plan.metrics)
    return {(*one.get("reference", ()), *one.get("prediction", ()), *each) for one in inputs}


def _changes(dtype: pa.DataType, names: Sequence[str], final: Mapping[str, str]) -> dict[str, str]:
    """For a column whose numbers stand for `names`, what takes each class to its `final` form."""
    changes = {str(number): final.get(name, name) for number, name in enumerate(names)}
    if is_text(dtype):
        changes |= final
    elif not pa.types.is_integer(dtype):
        return {}
    return {old: new for old, new in changes.items() if old != new}


def _class_names(column: str, table: Table) -> list[str]:
    """The names of a ClassLabel column, in the order of their numbers."""
    noted = table.class_names.get(column, set())
    if len(noted) > 1:
        raise InputError(
            f"The files give the classes of column {column!r} different names or numbers. "
            "Save them with one ClassLabel, or store the names as text."
        )
    return list(next(iter(noted), ()))


def _items(dtype: pa.DataType) -> pa.DataType:
    return dtype.value_type if is_list(dtype) else dtype


def _respelled(values: pa.Array, spellings: Mapping[str, str]) -> pa.Array:
    if is_list(values.type):
        items, offsets = list_buffers(values)
        items = _respelled(items, spellings)
        return pa.LargeListArray.from_arrays(offsets, items, mask=values.is_null())
    by_key = by_spelling_key(spellings)

    def respelled(text: str) -> str:
        """`Positive` is the class `positive` too, unless it could be another."""
        matches = [text] if text in spellings else by_key.get(spelling_key(text), [])
        return spellings[matches[0]] if len(matches) == 1 else text

    texts = values.cast(TEXT).dictionary_encode()
    return pa.array(map(respelled, texts.dictionary.to_pylist()), TEXT).take(texts.indices)
