"""Rows that hold a label for each token, scored by token or by the entities that they mark."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import (
    Array,
    is_text,
    list_buffers,
    offsets_of,
    text_buffers,
    to_numpy,
)
from saiten.infra.jit import kernel
from saiten.metrics.base.kinds import Column, Invalid, Kind, as_lists
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.classification.counts import ClassCounts
from saiten.metrics.classification.decisions import Confusion, respell_booleans, row_figures
from saiten.metrics.classification.kinds import Labels, coded, encode, names_of, places_in, where
from saiten.metrics.classification.names import MISSING, is_fraction, listing
from saiten.metrics.classification.tags import (
    OUTSIDE,
    Scheme,
    find_entities,
    is_tag_of,
    parse_tag,
    tags_of,
)

UNSCORED = frozenset({"-100", MISSING})
"""References of tokens that are left out. PyTorch and transformers mark padding with -100."""


class Tokens(Labels):
    """A list of canonical names a row, in the order of the tokens. Text is split at spaces."""

    description = "a label for each token, in a list or with spaces between"

    def read(self, name: str, values: pa.Array) -> Column:
        lists = split_tokens(values)
        items, offsets = list_buffers(lists)
        column = pa.LargeListArray.from_arrays(offsets, _encode_tokens(items, self.listed or ()))
        nulls = to_numpy(lists.is_null() if lists.null_count else values.is_null())
        if name == "prediction":
            return Column(column, facts={"empty_label": int(nulls.sum())})
        return Column(column, [Invalid(name, nulls, "so there is nothing to score against")])


@dataclass(frozen=True)
class Aligned:
    """The true and the predicted label of each token that is scored."""

    truth: pa.DictionaryArray
    predicted: pa.DictionaryArray
    offsets: Array
    """Row i has the tokens from `offsets[i]` up to `offsets[i + 1]`."""

    def count_by_row(self, tokens: Array) -> Array:
        """How many of each row's tokens are in a mask."""
        return np.diff(np.searchsorted(np.flatnonzero(tokens), self.offsets))

    def right(self) -> Array:
        return places_in(names_of(self.truth), self.predicted) == to_numpy(self.truth.indices)


class SequenceStatistic(Statistic):
    listed: tuple[str, ...] | None = None

    def inputs(self) -> Mapping[str, Kind]:
        return dict.fromkeys(["reference", "prediction"], Tokens(self.listed))

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        true_sizes, sizes = (to_numpy(batch[side].value_lengths()) for side in self.inputs())
        problem = "which has not as many labels as the reference has"
        remedy = "Give each token one label, score the lists as sets with unit=row"
        yield Invalid("prediction", (sizes != true_sizes) & (sizes > 0), problem, remedy)
        if self.listed:
            problem = f"which has a label outside --labels ({listing(self.listed)})"
            yield from _unless(batch, self._is_listed, problem, "Add it there")
        else:
            remedy = "To keep fractions as labels, list them in --labels"
            yield from _unless(batch, lambda n: not is_fraction(n), "which has a fraction", remedy)

    def _is_listed(self, label: str) -> bool:
        """`--labels` may name the tags, or only their types."""
        listed, tag = self.listed or (), parse_tag(label)
        return label in listed or tag == OUTSIDE or (tag is not None and tag.type in listed)


class TokenMatches(SequenceStatistic):
    """How many `tokens` each row has, and how many of them are `right`."""

    def measure(self, batch: Batch) -> Rows:
        tokens = batch.shared(_align)
        sizes = np.diff(tokens.offsets)
        return Rows({"right": sizes - tokens.count_by_row(~tokens.right()), "tokens": sizes})


class TokenConfusion(SequenceStatistic, Confusion):
    """As `Confusion`, with an entry for each token."""

    def measure(self, batch: Batch) -> Rows:
        tokens = batch.shared(_align)
        owners = np.repeat(np.arange(len(batch)), np.diff(tokens.offsets))
        keys = {"truth": tokens.truth, "predicted": tokens.predicted}
        keys |= self.positive_key(batch, len(owners))
        return Rows({"count": np.ones(len(owners), bool)}, keys, owners)


class EntityCounts(SequenceStatistic):
    """The `hits`, `actual` and `claimed` entities of each type, whose key is `label`."""

    scheme: Scheme | None = None
    by_row: bool = False
    """Gives each row's own precision, recall and F1 instead."""
    beta: float = 1

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        yield from super().invalid(batch)
        problem = f"which has a label that is no {(self.scheme or 'iob').upper()} tag"
        remedy = "Correct it, " + ("name another scheme=" if self.scheme else "use unit=token")
        yield from _unless(batch, lambda label: is_tag_of(self.scheme, label), problem, remedy)

    def measure(self, batch: Batch) -> Rows:
        tokens = batch.shared(_align)
        sides = (tokens.truth, tokens.predicted)
        types = sorted({tag.type for side in sides for tag in tags_of(side) if tag != OUTSIDE})
        true, said = (find_entities(side, tokens.offsets, types, self.scheme) for side in sides)
        # An entry for each true entity, and one for each predicted entity that is not true.
        hits, false = true.found_in(said), ~said.found_in(true)
        starts = np.concatenate([true.starts, said.starts[false]])
        order = np.argsort(starts, kind="stable")
        owners = np.searchsorted(tokens.offsets, starts[order], "right") - 1
        actual = order < len(true.starts)
        hits = np.pad(hits, (0, int(false.sum())))[order]
        columns = {"hits": hits, "actual": actual, "claimed": hits | ~actual}
        if self.by_row:
            by_row = (np.bincount(owners[mask], minlength=len(batch)) for mask in columns.values())
            return Rows(row_figures(ClassCounts(*by_row), self.beta))
        labels = coded(np.concatenate([true.types, said.types[false]])[order], types)
        return Rows(columns, {"label": labels}, owners)


def split_tokens(values: pa.Array) -> pa.LargeListArray:
    """Lists stay as they are, and text is split at spaces. Blank text becomes null."""
    if not is_text(values.type):
        return as_lists(values)
    trimmed = pc.ascii_trim_whitespace(values)
    filled = pc.if_else(pc.equal(trimmed, ""), None, trimmed)
    return pc.ascii_split_whitespace(filled).cast(pa.large_list(pa.large_string()))


def _encode_tokens(tokens: pa.Array, known: Sequence[str]) -> pa.DictionaryArray:
    """As `encode`. Most tags are O, which one byte shows, so only the others are hashed."""
    if not is_text(tokens.type) or tokens.null_count:
        return encode(tokens, known)
    places, data, offsets = _other_than_outside(*text_buffers(tokens))
    if len(places) == len(tokens):
        return encode(tokens, known)
    buffers = pa.py_buffer(offsets), pa.py_buffer(data)
    others = encode(pa.LargeStringArray.from_buffers(len(places), *buffers), known)
    codes = np.zeros(len(tokens), np.int32)
    codes[places] = to_numpy(others.indices) + 1
    return coded(codes, ["O", *names_of(others)])


@kernel
def _other_than_outside(data: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """The indices of the texts that are not O, and their own bytes and offsets."""
    places, ends = np.empty(len(offsets), np.int64), np.empty(len(offsets), np.int64)
    kept, count, size = np.empty(offsets[-1] - offsets[0], np.uint8), 0, np.uint64(0)
    ends[0] = 0
    for index in range(len(offsets) - 1):
        start, end = np.uint64(offsets[index]), np.uint64(offsets[index + 1])
        if end - start != 1 or data[start] != ord("O"):
            for byte in range(start, end):
                kept[size], size = data[byte], size + np.uint64(1)
            places[count], ends[count + 1], count = index, size, count + 1
    return places[:count], kept[:size], ends[: count + 1]


def _align(batch: Batch) -> Aligned:
    """A prediction of another length than its reference gives every token an empty label."""
    truth, offsets = list_buffers(batch["reference"])
    predicted, own_offsets = list_buffers(batch["prediction"])
    if not np.array_equal(offsets, own_offsets):
        sizes, own_sizes = np.diff(offsets), np.diff(own_offsets)
        names, fits = [*names_of(predicted), MISSING], sizes == own_sizes
        codes = np.full(len(truth), len(names) - 1, np.int32)
        codes[np.repeat(fits, sizes)] = to_numpy(predicted.indices)[np.repeat(fits, own_sizes)]
        predicted = coded(codes, names)
    if (unscored := where(truth, UNSCORED.__contains__)).any():
        truth, predicted = truth.filter(~unscored), predicted.filter(~unscored)
        offsets = offsets_of(~unscored)[offsets]
    return Aligned(truth, respell_booleans(predicted, truth), offsets)


def _unless(
    batch: Batch, is_valid: Callable[[str], bool], problem: str, remedy: str
) -> Iterable[Invalid]:
    """The rows in which a token that is scored has a label that fails a test."""
    tokens = batch.shared(_align)
    for side, labels in (("reference", tokens.truth), ("prediction", tokens.predicted)):
        failing = where(labels, lambda label: label != MISSING and not is_valid(label))
        yield Invalid(side, tokens.count_by_row(failing) > 0, problem, remedy)
