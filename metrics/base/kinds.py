"""The kinds of column that a statistic can ask for, and the rows that fail to be of their kind."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import (
    Array,
    is_list,
    is_number,
    is_text,
    list_buffers,
    offsets_of,
    text_buffers,
    to_numpy,
)
from saiten.infra.parsing import as_floats


@dataclass(frozen=True)
class Invalid:
    """Rows that cannot be scored. They stop the run or, with `--on-invalid skip`, are counted.

    The message reads: FILE, ROW: column 'NAME' holds VALUE, `problem`. `remedy`, or pass ...
    """

    input: str
    rows: Array
    """A boolean mask."""
    problem: str
    remedy: str = "Correct the data"


@dataclass(frozen=True)
class Column:
    """A column in the form that its kind promises. Its invalid rows may hold anything."""

    values: pa.Array
    invalid: Sequence[Invalid] = ()
    facts: Mapping[str, int] = field(default_factory=dict)
    """Counts of rows by a name, for the table of rules."""


@dataclass(frozen=True)
class Kind(ABC):
    """Checks a column's type before the run, and brings its values into one form during it.

    Types and values arrive plain: text is `large_string` and lists are `large_list`.
    """

    description: ClassVar[str]
    """Completes "the metric needs ..."."""
    numeric: ClassVar[bool] = False
    """Tells the readers of untyped formats, such as CSV, that cells spell numbers."""
    plural: ClassVar[bool] = False
    """Whether a cell may hold a list. Several columns given for one input arrive as one."""
    documents: ClassVar[bool] = False
    """Tells readers that a cell is a JSON document, which they may give as its text."""
    normalized: ClassVar[bool] = True
    """Whether `--normalize` applies to its text. It should not to ids."""

    @abstractmethod
    def accepts(self, dtype: pa.DataType) -> bool: ...

    @abstractmethod
    def read(self, name: str, values: pa.Array) -> Column: ...

    def itemised(self, values: pa.Array) -> pa.LargeListArray:
        """One of several columns that are given for an input, as each row's items."""
        return as_lists(values)

    def takes(self, dtype: pa.DataType) -> bool:
        """As `accepts`, except that a kind of single values also takes each in a list of one."""
        return self.accepts(dtype) or (self._unwraps(dtype) and self.takes(dtype.value_type))

    def convert(self, name: str, values: pa.Array) -> Column:
        """As `read`, for any column that the kind `takes`."""
        if not self._unwraps(values.type):
            return self.read(name, values)
        items, offsets = list_buffers(values)
        sizes = np.diff(offsets)
        column = self.convert(name, items.take(pa.array(offsets[:-1], mask=sizes == 0)))
        problem = f"but the metric needs {self.description}"
        several = Invalid(name, sizes > 1, problem, "Name one item of the list, as in COLUMN.0")
        return replace(column, invalid=[several, *column.invalid])

    def _unwraps(self, dtype: pa.DataType) -> bool:
        return is_list(dtype) and not self.plural and not self.accepts(dtype)


class Number(Kind):
    """One finite float64 a row."""

    description = "one number a row"
    numeric = True

    def accepts(self, dtype: pa.DataType) -> bool:
        return is_number(dtype) or is_text(dtype) or dtype in (pa.bool_(), pa.null())

    def read(self, name: str, values: pa.Array) -> Column:
        numbers = as_floats(values)
        unusable = ~np.isfinite(to_numpy(numbers))
        return Column(numbers, [Invalid(name, unusable, "which is not a finite number")])


class Text(Kind):
    """One string a row. Null is read as empty."""

    description = "one text a row"

    def accepts(self, dtype: pa.DataType) -> bool:
        return is_text(dtype) or dtype == pa.null()

    def read(self, name: str, values: pa.Array) -> Column:
        texts = values.cast(pa.large_string())
        texts = texts.fill_null("") if texts.null_count else texts
        empty = np.count_nonzero(np.diff(text_buffers(texts)[1]) == 0)
        return Column(texts, facts={"empty_text": int(empty)})


class Texts(Kind):
    """A list of one or more strings a row, without the nulls and empty strings that pad it."""

    description = "a text or a list of texts a row"
    plural = True

    def accepts(self, dtype: pa.DataType) -> bool:
        return TEXT.accepts(dtype.value_type if is_list(dtype) else dtype)

    def read(self, name: str, values: pa.Array) -> Column:
        items, offsets = list_buffers(as_lists(values))
        items = items.cast(pa.large_string())
        if items.null_count or not np.diff(text_buffers(items)[1]).all():
            sizes = to_numpy(pc.binary_length(items).fill_null(-1))
            owners = np.repeat(np.arange(len(values)), np.diff(offsets))
            keep = sizes > 0
            # A row with nothing but empty strings keeps its first.
            empty = np.flatnonzero(sizes == 0)
            rows, first = np.unique(owners[empty], return_index=True)
            keep[empty[first]] = np.bincount(owners[keep], minlength=len(values))[rows] == 0
            items = items.filter(keep)
            offsets = offsets_of(np.bincount(owners[keep], minlength=len(values)))
        missing = Invalid(name, np.diff(offsets) == 0, "so there is nothing to score against")
        lists = pa.LargeListArray.from_arrays(offsets, items)
        return Column(lists, [missing])


class Anything(Kind):
    """The column as it is."""

    description = "any values"
    plural = True

    def accepts(self, dtype: pa.DataType) -> bool:
        return True

    def read(self, name: str, values: pa.Array) -> Column:
        return Column(values)


NUMBER = Number()
TEXT = Text()
TEXTS = Texts()
ANYTHING = Anything()


def as_lists(values: pa.Array) -> pa.LargeListArray:
    """Lists as they are, and single values as lists of one."""
    if is_list(values.type):
        return values
    return pa.LargeListArray.from_arrays(np.arange(len(values) + 1), values)
