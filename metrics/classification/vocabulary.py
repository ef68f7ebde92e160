"""Corpus passes over the labels: which there are, and in what order."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import is_list, is_text, to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.kinds import ANYTHING, Kind
from saiten.metrics.base.statistic import Batch, Corpus, CorpusPass
from saiten.metrics.classification.names import (
    DIGITS,
    MISSING,
    WORDS,
    among,
    canonical,
    in_brackets,
    in_order,
    is_fraction,
    is_integer,
)

MAX_LABELS = 200_000
"""A pass keeps no more spellings than this."""


def spellings(names: Iterable[str], batch: Batch) -> set[str]:
    """The labels of some columns, with text as it was typed."""
    return unite([distinct_spellings(batch[name]) for name in names])


def weighted_spellings(names: Iterable[str], batch: Batch) -> set[str]:
    """Without the rows of weight 0. Those are often padding, whose label is no class."""
    return spellings(names, batch if batch.weightless is None else batch.filter(~batch.weightless))


def unite(parts: list[set[str]]) -> set[str]:
    union: set[str] = set().union(*parts)
    return union if len(union) <= MAX_LABELS else set(sorted(union)[:MAX_LABELS])


def sorted_labels(spelled: set[str]) -> tuple[str, ...]:
    """Canonical names in the order of their spellings, which is that of a model's outputs."""
    if len(spelled) >= MAX_LABELS:
        raise InputError(
            f"The data has {MAX_LABELS:,} labels or more, too many to be classes. "
            "Name the right column with --reference."
        )
    labels = tuple(dict.fromkeys(map(canonical, in_order(spelled))))
    return tuple(in_order(labels)) if all(map(is_integer, labels)) else labels


def as_pair(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Both of 0 and 1, or of false and true, if the labels are no more than those."""
    return next((pair for pair in (DIGITS, WORDS) if set(labels) <= set(pair)), labels)


def no_positive_class(labels: tuple[str, ...], need: str) -> InputError:
    return InputError(
        f"{need} needs two labels, but there {'is' if len(labels) == 1 else 'are'} "
        f"{len(labels):,}{in_brackets(labels)}. Name the positive one with the option positive=, "
        "or both with --labels."
    )


class TwoLabels(CorpusPass[tuple[str, ...]]):
    """The negative and the positive label."""

    columns: tuple[str, ...]
    needed_by: str

    def inputs(self) -> Mapping[str, Kind]:
        return dict.fromkeys(self.columns, ANYTHING)

    def fingerprint(self, outcome: tuple[str, ...]) -> str:
        return repr(outcome)

    def run(self, corpus: Corpus) -> tuple[str, ...]:
        for collect in (weighted_spellings, spellings):
            labels = sorted_labels(corpus.reduce(partial(collect, self.columns), unite) or set())
            if not set(labels).isdisjoint(WORDS):
                labels = tuple(dict.fromkeys(among(label, WORDS) for label in labels))
            if len(labels := as_pair(labels)) >= 2:
                break
        if len(labels) != 2:
            raise no_positive_class(labels, self.needed_by)
        return labels


def distinct_spellings(column: pa.Array) -> set[str]:
    """The labels of one column, with text as it was typed."""
    values = column.flatten() if is_list(column.type) else column
    if is_text(values.type):
        return set(filter(None, pc.unique(values).to_pylist()))
    if pa.types.is_integer(values.type) and len(values) and not values.null_count:
        low, high = to_numpy(values).min().item(), to_numpy(values).max().item()
        if high - low <= 1:
            return {str(low), str(high)}
    if pa.types.is_floating(values.type):  # spares spelling out a column of fractions
        values = values.cast(pa.float32()) if pa.types.is_float16(values.type) else values
        values = values.filter(to_numpy(values) == np.trunc(to_numpy(values)))
    names = map(canonical, pc.unique(values).to_pylist())
    return {name for name in names if name != MISSING and not is_fraction(name)}
