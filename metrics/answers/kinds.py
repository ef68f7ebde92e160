"""Columns of answers: text, or numbers and booleans as the text that spells them."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_list, is_number, list_buffers, to_numpy
from saiten.metrics.answers.reasoning import after_reasoning
from saiten.metrics.base.kinds import TEXT, Column, Invalid, Text, Texts


@dataclass(frozen=True)
class Answer(Text):
    literal: bool = False
    """Whether a model's reasoning counts as part of its answer."""

    description = "one text, number or boolean a row"

    def accepts(self, dtype: pa.DataType) -> bool:
        return TEXT.accepts(dtype) or is_number(dtype) or dtype == pa.bool_()

    def read(self, name: str, values: pa.Array) -> Column:
        column = super().read(name, _spelled(values))
        if self.literal:
            return column
        found = after_reasoning(column.values)
        facts = {"reasoning": int(found.closed.sum()), "unfinished": int(found.unclosed.sum())}
        return replace(column, values=found.texts, facts={**column.facts, **facts})


@dataclass(frozen=True)
class Answers(Texts):
    literal: bool = False
    """Whether a model's reasoning counts as part of an answer."""

    description = "a text, number or boolean a row, or a list of them"

    def accepts(self, dtype: pa.DataType) -> bool:
        return Answer().accepts(dtype.value_type if is_list(dtype) else dtype)

    def read(self, name: str, values: pa.Array) -> Column:
        if is_list(values.type):
            items, offsets = list_buffers(values)
            column = super().read(name, pa.LargeListArray.from_arrays(offsets, _spelled(items)))
        else:
            column = super().read(name, _spelled(values))
        return column if self.literal else _without_reasoning(name, column)


class AnswersOrNone(Answers):
    """An empty list says that the question has no answer, and is read as one empty text."""

    def read(self, name: str, values: pa.Array) -> Column:
        column = super().read(name, values)
        if not is_list(values.type):
            return column
        empty = to_numpy(values.value_lengths().fill_null(-1)) == 0
        nothing = pa.scalar([""], column.values.type)
        return replace(
            column,
            values=pc.if_else(empty, nothing, column.values) if empty.any() else column.values,
            invalid=[replace(fault, rows=fault.rows & ~empty) for fault in column.invalid],
        )


def _without_reasoning(name: str, column: Column) -> Column:
    """A reference that is all reasoning is invalid, since any silence would match it."""
    items, offsets = list_buffers(column.values)
    found = after_reasoning(items)
    reasoned = found.closed | found.unclosed
    if not reasoned.any():
        return column

    def rows_of(chosen: Array) -> Array:
        owners = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        return np.bincount(owners[chosen], minlength=len(offsets) - 1) > 0

    unanswered = Invalid(
        name,
        rows_of(reasoned & (to_numpy(pc.binary_length(found.texts)) == 0)),
        "which is reasoning without an answer",
        "Add the option literal=true to compare it as it stands",
    )
    return Column(
        pa.LargeListArray.from_arrays(offsets, found.texts),
        [*column.invalid, unanswered],
        {**column.facts, "reasoning": int(rows_of(reasoned).sum())},
    )


def _spelled(values: pa.Array) -> pa.LargeStringArray:
    """A whole number is spelled as an integer whatever its type, and NaN is null."""
    if pa.types.is_decimal(values.type):
        digits = [None if number is None else f"{number:f}" for number in values.to_pylist()]
        return pc.replace_substring_regex(pa.array(digits, pa.large_string()), r"\.0+$", "")
    if not pa.types.is_floating(values.type):
        return values.cast(pa.large_string())
    floats = to_numpy(values).astype(np.float64)
    whole = (floats == np.trunc(floats)) & (np.abs(floats) < 2.0**63)
    integers = pa.array(np.where(whole, floats, 0).astype(np.int64), mask=~whole)
    rest = pc.if_else(whole | np.isnan(floats), None, values)
    return pc.coalesce(integers.cast(pa.large_string()), rest.cast(pa.large_string()))
