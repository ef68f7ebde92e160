"""Whether a worked answer ends in the right number, as in GSM8K (Cobbe et al., 2021)."""

import decimal
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from saiten.metrics.answers.kinds import ANSWER, ANSWERS
from saiten.metrics.base import lazy_polars as pl
from saiten.metrics.base.batch import Batch
from saiten.metrics.base.buffers import Array, list_buffers, to_numpy
from saiten.metrics.base.kinds import Kind, as_floats
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.problems import Invalid
from saiten.metrics.base.statistic import Rows, Statistic
from saiten.metrics.base.totals import Totals

_PLAIN = {
    **dict(zip("０１２３４５６７８９．，－−", "0123456789.,--", strict=True)),
    **dict.fromkeys(["{,}", r",\!", r"\,"], ","),  # LaTeX's thousands
}
_UNIT = r"(,[0-9]{3})([A-Za-z_])"  # as in 1,000km, where no word boundary ends the number
_UNSIGNED = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?-u:\b)|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+"
# The engine takes linear time and so cannot look behind. A match takes in the letter or stop that
# keeps a hyphen from being a sign or a stop from being a point, and what follows its digits.
_NUMBER = (
    r"(?:[A-Za-z][-.]|\.{2,}|(?<sign>-)\\?\p{Sc}?)?"
    rf"(?<digits>(?:{_UNSIGNED})(?:[eE][-+]?[0-9]{{1,3}}(?-u:\b))?)[-.]?"
)
_EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


class LastNumbers(Statistic):
    tolerance: float

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": ANSWER, "reference": ANSWERS}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        numbers, offsets = batch.shared(_reference_numbers)
        none = np.logical_and.reduceat(to_numpy(numbers.is_null()), offsets[:-1])
        yield Invalid("reference", none, "which has no number", "Compare words with exact_match")

    def measure(self, batch: Batch) -> Rows:
        wanted, offsets = batch.shared(_reference_numbers)
        given = last_numbers(batch["prediction"])
        close = self._close(given.take(np.repeat(np.arange(len(batch)), np.diff(offsets))), wanted)
        commas = pc.match_substring_regex(batch["reference"].flatten(), r"\d,\d\d?\D*$")
        return Rows(
            {
                "matches": np.logical_or.reduceat(close, offsets[:-1]),
                "no_number": to_numpy(given.is_null()),
            },
            facts={"no_number": given.null_count, "decimal_comma": commas.true_count},
            details={"number": given},
        )

    def _close(self, given: pa.Array, wanted: pa.Array) -> Array:
        """Floats decide, except where their rounding could: then decimals do."""
        close = to_numpy(pc.equal(given, wanted).fill_null(False)).copy()
        ours, theirs = to_numpy(as_floats(given)), to_numpy(as_floats(wanted))
        with np.errstate(all="ignore"):
            slack = self.tolerance * np.abs(theirs) - np.abs(ours - theirs)
            clear = np.abs(slack) > 1e-12 * (np.abs(ours) + np.abs(theirs))
        unsure = ~clear & ~close & to_numpy(pc.and_(given.is_valid(), wanted.is_valid()))
        close |= clear & (slack > 0)
        with decimal.localcontext(_EXACT):
            tolerance = decimal.Decimal(repr(self.tolerance))
            sides = (map(decimal.Decimal, s.filter(unsure).to_pylist()) for s in (given, wanted))
            close[unsure] = [abs(a - b) <= tolerance * abs(b) for a, b in zip(*sides, strict=True)]
        return close


class NumericMatch(Metric):
    """The share of rows whose prediction's last number equals the last number of a reference.

    A number may have a sign, commas between its thousands, decimals, an exponent and full-width
    digits. A hyphen after a digit or a Latin letter is no sign, so 3-5 and B-5 end in 5.
    """

    name = "numeric_match"
    equals = "GSM8K's own flags"

    tolerance: float = Field(
        0.0, ge=0, allow_inf_nan=False, description="The error allowed, relative to the reference."
    )

    def statistic(self) -> Statistic:
        return LastNumbers(tolerance=self.tolerance)

    def value(self, totals: Totals) -> Array:
        return totals.mean("matches")

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {"no_number": totals["no_number"].item()}


def last_numbers(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """Each text's last number in plain digits, or null.

    >>> last_numbers(pa.array(["pp. 3-5", "a loss of -$1,200.50.", "none"])).to_pylist()
    ['5', '-1200.50', None]
    """
    plain = pl.Series(texts).str.replace_many(_PLAIN).str.replace_all(_UNIT, "$1 $2")
    last = plain.str.extract_all(_NUMBER).list.last()
    parts = last.str.extract_groups(_NUMBER).struct
    digits = parts.field("digits").str.replace_all(",", "", literal=True)
    return (parts.field("sign").fill_null("") + digits).to_arrow().cast(pa.large_string())


def _reference_numbers(batch: Batch) -> tuple[pa.Array, Array]:
    references, offsets = list_buffers(batch["reference"])
    return last_numbers(references), offsets
