"""Ratings on an ordered scale, and continuous predictions brought onto it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import NUMBER, Column, Invalid, Kind
from saiten.metrics.base.statistic import Batch, Corpus, CorpusPass, Rows, Statistic
from saiten.metrics.classification.kinds import Label, places_in
from saiten.metrics.classification.names import is_fraction, is_integer, listing

MAX_RATINGS = 10_000
"""The longest scale that predictions can be rounded or cut onto."""

_REMEDIES = {
    "reference": "Round it, name the ratings in their order with --labels",
    "prediction": "For fractions use qwk:round=true or qwk:cuts=1.5/2.5; for names, --labels",
}


def numbers_of(labels: Sequence[str]) -> Array:
    """Integers stand for themselves, and other labels for their places."""
    return np.array(list(map(int, labels) if all(map(is_integer, labels)) else range(len(labels))))


@dataclass(frozen=True)
class Rating(Kind):
    """One integer a row: the rating, or the number that `numbers_of` gives its name."""

    listed: tuple[str, ...] | None = None

    description = "one rating a row"

    def accepts(self, dtype: pa.DataType) -> bool:
        return NUMBER.accepts(dtype)

    def read(self, name: str, values: pa.Array) -> Column:
        if self.listed:
            labels = Label(self.listed).read(name, values).values
            places = places_in(self.listed, labels)
            problem = f"which is outside --labels ({listing(self.listed)})"
            remedy = "Add it there" + ", use round=true or cuts=" * (name == "prediction")
            fault = Invalid(name, places < 0, problem, remedy)
            return Column(pa.array(numbers_of(self.listed)[places]), [fault])
        if pa.types.is_signed_integer(values.type) and not values.null_count:
            return Column(values.cast(pa.int64()))
        numbers = to_numpy(NUMBER.read(name, values).values)
        whole = (numbers == np.trunc(numbers)) & (np.abs(numbers) < 2.0**53)
        fault = Invalid(name, ~whole, "which is not an integer rating", _REMEDIES[name])
        return Column(pa.array(np.where(whole, numbers, 0).astype(np.int64)), [fault])


class Scale(CorpusPass[Array]):
    """All the ratings in rising order: `--labels`, or each integer in the references' range."""

    listed: tuple[str, ...] | None = None

    def inputs(self) -> Mapping[str, Kind]:
        return {"reference": Rating(self.listed)}

    def run(self, corpus: Corpus) -> Array:
        if self.listed:
            return np.sort(numbers_of(self.listed))
        low, high = corpus.reduce(_extremes, _widest) or (0, 0)
        if high - low >= MAX_RATINGS:
            raise InputError(
                f"The references span more than {MAX_RATINGS:,} ratings"
                f"{private(f', from {low} to {high}')}. "
                "List the ratings with --labels, or use a regression metric."
            )
        return np.arange(low, high + 1)

    def fingerprint(self, outcome: Array) -> str:
        return repr(outcome.tolist())


class RatingPairs(Statistic):
    """A `count` for each pair of `truth` and `predicted` rating."""

    listed: tuple[str, ...] | None = None
    round: bool = False
    cuts: tuple[float, ...] | None = None
    unrounded: tuple[float, ...] | None = None
    """The cuts as they were given, if the column's type has rounded them."""

    def inputs(self) -> Mapping[str, Kind]:
        rating = Rating(self.listed)
        return {"reference": rating, "prediction": NUMBER if self.round or self.cuts else rating}

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        return [Scale(listed=self.listed)] if self.round or self.cuts else []

    def measure(self, batch: Batch) -> Rows:
        predicted = batch["prediction"]
        for corpus_pass in self.corpus_passes():
            predicted = pa.array(self._onto(batch.corpus_pass(corpus_pass), to_numpy(predicted)))
        keys = {"truth": batch["reference"], "predicted": predicted}
        return Rows({"count": np.ones(len(batch), bool)}, keys, facts=self._rounding_facts(batch))

    def _rounding_facts(self, batch: Batch) -> dict[Fact, int]:
        if not (self.cuts and self.unrounded):
            return {}
        values = to_numpy(batch["prediction"])
        ours, exact = (np.searchsorted(c, values, "right") for c in (self.cuts, self.unrounded))
        return {"rounded_threshold": int(np.sum(ours != exact))}

    def _onto(self, scale: Array, predictions: Array) -> Array:
        cuts = self.cuts or _halfway(self.listed or ())
        if cuts is None:
            if scale[-1] - scale[0] == len(scale) - 1:
                return np.clip(np.rint(predictions), scale[0], scale[-1]).astype(np.int64)
            cuts = tuple((scale[:-1] + scale[1:]) / 2)
        if len(cuts) != len(scale) - 1:
            raise InputError(
                f"The scale{private(f' from {scale[0]} to {scale[-1]}')} takes {len(scale) - 1} "
                f"cuts, and cuts= has {len(cuts)}. Correct them, or name the whole scale with "
                "--labels."
            )
        return scale[np.searchsorted(cuts, predictions, "right")]


def _halfway(labels: Sequence[str]) -> tuple[float, ...] | None:
    """The cuts that round onto a scale with fractions, whose ratings stand for their places."""
    if not any(map(is_fraction, labels)) or not all(
        is_fraction(x) or is_integer(x) for x in labels
    ):
        return None
    values = np.array(labels, float)
    if (np.diff(values) < 0).any():
        raise InputError("round=true needs --labels in rising order. Sort them.")
    return tuple((values[:-1] + values[1:]) / 2)


def _extremes(batch: Batch) -> tuple[int, int]:
    ratings = batch.numbers("reference")
    return int(ratings.min()), int(ratings.max())


def _widest(ranges: list[tuple[int, int]]) -> tuple[int, int]:
    return min(low for low, _ in ranges), max(high for _, high in ranges)
