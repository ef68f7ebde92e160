"""Columns of labels, which become dictionaries of their names, and columns of class scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import (
    Array,
    is_list,
    is_text,
    list_buffers,
    offsets_of,
    plain,
    to_numpy,
)
from saiten.infra.parsing import as_floats
from saiten.metrics.base.kinds import NUMBER, Column, Invalid, Kind
from saiten.metrics.classification.names import (
    DIGITS,
    MISSING,
    PROSE,
    among,
    canonical,
    is_fraction,
    listing,
)

FRACTION_REMEDY = (
    "To turn scores into labels, use the option threshold= with --score; "
    "to keep fractions as labels, list them in --labels"
)
_MARK_REMEDY = "Correct the data, pass --as-is spellings if a word such as none or NA is a class"


@dataclass(frozen=True)
class Label(Kind):
    """A dictionary column of canonical names, without nulls. Some names may be unused."""

    listed: tuple[str, ...] | None = None
    """The only labels that are valid, if the user gave them."""

    description = "one label a row"

    def accepts(self, dtype: pa.DataType) -> bool:
        return NUMBER.accepts(dtype)

    def read(self, name: str, values: pa.Array) -> Column:
        labels = encode(values, self.listed or ())
        faults = self._strangers(name, labels, values.type)
        missing = where(labels, MISSING.__eq__)
        if name == "prediction" and is_text(values.type):
            if PROSE in (names := names_of(labels)):
                names[names.index(PROSE)] = MISSING
                labels = coded(to_numpy(labels.indices), names)
            return Column(labels, faults, {"empty_label": int(np.count_nonzero(missing))})
        fault = Invalid(name, missing, "which is not a label")
        return Column(
            labels,
            [*faults, replace(fault, remedy=_MARK_REMEDY) if is_text(values.type) else fault],
        )

    def _strangers(
        self, name: str, labels: pa.DictionaryArray, dtype: pa.DataType
    ) -> list[Invalid]:
        """Values that are not in `--labels` or, without it, that look like scores."""
        if self.listed is not None:
            allowed = {*self.listed, MISSING}
            outside = where(labels, lambda label: label not in allowed)
            problem = f"which is outside --labels ({listing(self.listed)})"
            return [Invalid(name, outside, problem, "Add it there")]
        if pa.types.is_integer(dtype) or is_text(dtype):  # a rule judges fractions in text
            return []
        return [Invalid(name, where(labels, is_fraction), "which is not a label", FRACTION_REMEDY)]


class Labels(Label):
    """As `Label`; or, from a list column, lists of such names without their padding."""

    description = "a label or a list of labels a row"
    plural = True

    def accepts(self, dtype: pa.DataType) -> bool:
        return super().accepts(dtype.value_type if is_list(dtype) else dtype)

    def read(self, name: str, values: pa.Array) -> Column:
        if not is_list(values.type):
            return super().read(name, values)
        items, owners = spread(values)
        labels, owners = self._from_flags(encode(items, self.listed or ()), owners)
        real = ~where(labels, MISSING.__eq__)
        labels, owners = labels.filter(real), owners[real]

        def count(chosen: Array | slice) -> Array:
            return np.bincount(owners[chosen], minlength=len(values))

        strangers = self._strangers(name, labels, items.type)
        faults = [Invalid(name, count(f.rows) > 0, f.problem, f.remedy) for f in strangers]
        sizes, flags = count(slice(None)), count(where(labels, is_flag))
        problem = "which looks like one flag for each class"
        remedy = (
            "List the labels that apply, name the class of each flag with --labels, "
            "score each flag as a token with unit=token"
        )
        faults.insert(0, Invalid(name, (sizes > 2) & (flags == sizes), problem, remedy))
        # One such row may name the labels 0 and 1, but hardly every row.
        pairs = 0 if self.listed else np.count_nonzero((sizes == 2) & (flags == 2))
        facts = {"two_flags": int(pairs)}
        if name == "reference":
            nulls = to_numpy(values.is_null())
            faults.append(Invalid(name, nulls, "which is not a list", "Write [] for no labels"))
        else:
            facts["null_list"] = values.null_count
        return Column(pa.LargeListArray.from_arrays(offsets_of(sizes), labels), faults, facts)

    def _from_flags(self, labels: pa.DictionaryArray, owners: Array) -> tuple[pa.Array, Array]:
        """A row with a 0 or 1 for each of `--labels` stands for the labels that have a 1.

        Where there are only two labels and one is itself 0 or 1, such a row names labels.
        """
        listed = self.listed or ()
        if not listed or (len(listed) <= 2 and any(map(is_flag, listed))):
            return labels, owners
        sizes, flags = np.bincount(owners), np.bincount(owners, where(labels, is_flag))
        multi_hot = ((sizes == len(listed)) & (flags == sizes))[owners]
        if not multi_hot.any():
            return labels, owners
        keep = ~multi_hot | where(labels, lambda label: among(label, DIGITS) == "1")
        names = names_of(labels)
        places = len(names) + np.arange(len(owners)) - offsets_of(sizes)[owners]
        codes = np.where(multi_hot, places, to_numpy(labels.indices))
        return coded(codes[keep], [*names, *listed]), owners[keep]


class Scores(Kind):
    """One finite float64 a row, or a list of them."""

    description = "a number, or a list with a number for each class"
    numeric = True
    plural = True

    def accepts(self, dtype: pa.DataType) -> bool:
        return NUMBER.accepts(dtype.value_type if is_list(dtype) else dtype)

    def read(self, name: str, values: pa.Array) -> Column:
        if not is_list((values := unprinted(values)).type):
            return NUMBER.read(name, values)
        items, offsets = list_buffers(values)
        numbers = as_floats(items)
        unusable = np.diff(offsets) == 0
        faulty_items = np.flatnonzero(~np.isfinite(to_numpy(numbers)))
        unusable[np.searchsorted(offsets, faulty_items, "right") - 1] = True
        fault = Invalid(name, unusable, "which is not a list of finite numbers")
        return Column(pa.LargeListArray.from_arrays(offsets, numbers), [fault])


SCORES = Scores()


def unprinted(scores: pa.Array) -> pa.Array:
    """Lists, if a text spells one: `[0.2, 0.8]`, or NumPy's `[0.2 0.8]`."""
    if not is_text(scores.type) or not pc.starts_with(scores, "[").true_count:
        return scores
    return plain(pc.split_pattern_regex(pc.utf8_trim(scores, "[] "), r"\s*,\s*|\s+"))


def encode(values: pa.Array, known: Sequence[str] = ()) -> pa.DictionaryArray:
    """Only distinct values are spelled out, and small integers are their own codes."""
    if pa.types.is_signed_integer(values.type) and len(values) and not values.null_count:
        codes = to_numpy(values)
        if (top := int(codes.view(f"u{codes.itemsize}").max())) < min(len(codes), 1 << 7):
            return coded(codes, [among(str(code), known) for code in range(top + 1)])
    if pa.types.is_null(values.type) or pa.types.is_float16(values.type):
        values = values.cast(pa.float32())
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    names = [canonical(value) for value in encoded.dictionary.to_pylist()]
    known_names = set(known)
    return coded(to_numpy(encoded.indices), [among(name, known_names) for name in names])


def coded(codes: Array, names: Sequence[str]) -> pa.DictionaryArray:
    """The column whose rows are `names[code]`. Names may repeat."""
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    if len(places) < len(names):
        codes = np.array([places[name] for name in names], np.int32)[codes]
    return pa.DictionaryArray.from_arrays(codes, pa.array(places, pa.large_string()), safe=False)


def names_of(labels: pa.DictionaryArray) -> list[str]:
    return labels.dictionary.to_pylist()


def where(labels: pa.DictionaryArray, test: Callable[[str], bool]) -> Array:
    """A mask of the rows whose label passes `test`."""
    passing = np.array([test(name) for name in names_of(labels)], bool)
    return passing[to_numpy(labels.indices)] if passing.any() else np.zeros(len(labels), bool)


def places_in(known: Sequence[str], labels: pa.DictionaryArray) -> Array:
    """Each row's place in `known`, or -1."""
    places = {name: place for place, name in enumerate(known)}
    table = [places.get(name, -1) for name in names_of(labels)]
    codes = to_numpy(labels.indices)
    return codes if table == list(range(len(table))) else np.array(table, np.int32)[codes]


def spread(column: pa.Array) -> tuple[pa.Array, Array]:
    """All the values of a column that may hold lists, and the row of each."""
    if not is_list(column.type):
        return column, np.arange(len(column))
    items, offsets = list_buffers(column)
    return items, np.repeat(np.arange(len(column)), np.diff(offsets))


def is_flag(label: str) -> bool:
    return among(label, DIGITS) in DIGITS
