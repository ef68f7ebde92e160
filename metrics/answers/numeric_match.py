"""Whether a worked answer ends in the right number, as in GSM8K (Cobbe et al., 2021)."""

import decimal
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from saiten.infra.buffers import Array, list_buffers, to_numpy
from saiten.infra.parsing import as_floats
from saiten.metrics.answers.kinds import Answer, Answers
from saiten.metrics.answers.numerals import (
    BARE_SUFFIX,
    EXACT,
    KANA,
    SHORTENED,
    as_fraction,
    final_numbers,
)
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.metric import Context, Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.text.cleaning import literal_option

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

DecimalComma = Literal["none", "prediction", "reference", "both"]
Suffix = Literal["scale", "unit"]
_SHORTENED = f"{SHORTENED}(?:[^0-9０-９十百千万萬億亿]|$)"
"""A numeral such as 一万五, in which a lone digit follows a unit."""


class FinalNumbers(Statistic):
    tolerance: float
    decimal_comma: DecimalComma | None
    literal: bool
    language: str | None = None
    suffix: Suffix | None = None

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": Answer(self.literal), "reference": Answers(self.literal)}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        numbers, offsets = self._numbers(batch, "reference"), list_buffers(batch["reference"])[1]
        none = np.logical_and.reduceat(to_numpy(numbers.is_null()), offsets[:-1])
        problem = "which has no number as its answer"
        yield Invalid("reference", none, problem, "Compare words and formulas with exact_match")

    def measure(self, batch: Batch) -> Rows:
        references, offsets = list_buffers(batch["reference"])
        owners = np.repeat(np.arange(len(batch)), np.diff(offsets))
        given, wanted = self._numbers(batch, "prediction"), self._numbers(batch, "reference")
        matches = np.logical_or.reduceat(self._close(given.take(owners), wanted), offsets[:-1])
        facts: dict[Fact, int] = {"no_number": given.null_count}
        if self.decimal_comma is None and not self.literal:
            doubtful = np.flatnonzero(
                _a_thousandfold(given.take(owners), wanted) & ~matches[owners]
            )
            texts = batch["prediction"].take(owners[doubtful]), references.take(doubtful)
            saved = doubtful[self._close_by_other_marks(*texts)] if len(doubtful) else doubtful
            facts["doubtful_mark"] = len(np.unique(owners[saved]))
        if not self.literal:
            facts["read_by_value"] = self._count_changed(batch, given, wanted, owners, matches)
        conventions = {}
        sides = batch["prediction"].take(owners), references
        shortened = suffixed = np.zeros(len(owners), np.bool_)
        if not self.literal and _holds(sides, f"{_SHORTENED}|{BARE_SUFFIX}").any():
            shortened, suffixed = _holds(sides, _SHORTENED), _holds(sides, BARE_SUFFIX)
        if self.suffix is None and suffixed.any():
            rows = np.unique(owners[suffixed])
            pairs = np.flatnonzero(np.isin(owners, rows))
            right = pairs[self._close_as_scales(*(side.take(pairs) for side in sides))]
            facts["doubtful_suffix"] = int(np.sum(np.isin(rows, owners[right]) != matches[rows]))
        if shortened.any():
            if self.language:
                conventions["numerals"] = self.language
            else:
                pairs = np.flatnonzero(shortened & ~matches[owners])
                saved = pairs[self._close_as_chinese(*(side.take(pairs) for side in sides))]
                facts["doubtful_unit"] = len(np.unique(owners[saved]))
        columns = {"matches": matches, "no_number": to_numpy(given.is_null())}
        return Rows(columns, facts=facts, details={"number": given}, conventions=conventions)

    def _count_changed(
        self, batch: Batch, given: pa.Array, wanted: pa.Array, owners: Array, matches: Array
    ) -> int:
        """The rows that `literal=true` scores otherwise, which part a series from one with it."""
        predictions, references = batch["prediction"], list_buffers(batch["reference"])[0]
        unusual = ~_ends_in(predictions, given)
        unusual[owners[~_ends_in(references, wanted)]] = True
        if not len(pairs := np.flatnonzero(unusual[owners])):
            return 0
        sides = predictions.take(owners[pairs]), references.take(pairs)
        literal = np.zeros(len(batch), np.bool_)
        literal[owners[pairs[self._close(*map(last_numbers, sides))]]] = True
        return int(np.sum(unusual & (literal != matches)))

    def _numbers(self, batch: Batch, side: str) -> pa.Array:
        commas = self.decimal_comma in (side, "both")
        scales = self.suffix == "scale"
        return batch.shared(_numbers_of, side, commas, self.literal, self.language, scales)

    def _close_as_scales(self, predictions: pa.Array, references: pa.Array) -> Array:
        """The pairs that match if 5k is 5,000."""
        given, wanted = (
            final_numbers(texts, self.decimal_comma in (side, "both"), self.language, suffixes=True)
            for side, texts in (("prediction", predictions), ("reference", references))
        )
        return self._close(given, wanted)

    def _close_as_chinese(self, predictions: pa.Array, references: pa.Array) -> Array:
        """The pairs that match if 一万五 is 15,000, in the texts that have no kana."""
        sides = []
        for side, texts in (("prediction", predictions), ("reference", references)):
            commas = self.decimal_comma in (side, "both")
            readings = (final_numbers(texts, commas, language) for language in ("ja", "zh"))
            sides.append(pc.if_else(pc.match_substring_regex(texts, KANA), *readings))
        return self._close(*sides)

    def _close_by_other_marks(self, predictions: pa.Array, references: pa.Array) -> Array:
        """The pairs that match if one side or the other has decimal commas."""
        read = partial(final_numbers, suffixes=self.suffix == "scale")
        first, second = (
            self._close(read(predictions, commas), read(references, not commas))
            for commas in (True, False)
        )
        return first | second

    def _close(self, given: pa.Array, wanted: pa.Array) -> Array:
        """Floats decide, except for fractions and where rounding could: then decimals do."""
        close = to_numpy(pc.equal(given, wanted).fill_null(False)).copy()
        ours, theirs = to_numpy(as_floats(given)), to_numpy(as_floats(wanted))
        with np.errstate(all="ignore"):
            slack = self.tolerance * np.abs(theirs) - np.abs(ours - theirs)
            clear = np.abs(slack) > 1e-12 * (np.abs(ours) + np.abs(theirs))
        unsure = ~clear & ~close & to_numpy(pc.and_(given.is_valid(), wanted.is_valid()))
        close |= clear & (slack > 0)
        with decimal.localcontext(EXACT):
            tolerance = decimal.Decimal(repr(self.tolerance))
            sides = (map(as_fraction, side.filter(unsure).to_pylist()) for side in (given, wanted))
            close[unsure] = [
                abs(a * d - c * b) <= tolerance * abs(c * b)
                for (a, b), (c, d) in zip(*sides, strict=True)
            ]
        return close


class NumericMatch(Metric):
    r"""The share of rows whose prediction arrives at the same number as one of their references.

    A text's number is in its last \boxed{} or after its last ####, or else it is the last one.
    It is read by value: 3/4, 0.75 and 0,75 are equal, and so are 35,000, 35 thousand and 3万5000.
    Reasoning up to </think> is no part of an answer.
    """

    name = "numeric_match"
    equals = "GSM8K's own flags"
    is_share = is_fraction = True

    tolerance: float = Field(
        0.0, ge=0, allow_inf_nan=False, description="The error allowed, relative to the reference."
    )
    decimal_comma: DecimalComma | None = Field(
        None, description="The side on which 1,200 is 1.2 and 1.200 is 1200, as in German."
    )
    suffix: Suffix | None = Field(
        None, description="Without a currency, 5k and 2.5M have a scale, or a unit that is ignored."
    )
    literal: bool = literal_option(
        "Take the last run of digits in the whole text, with its sign, thousands and decimals."
    )

    _language: str | None = None
    """`--language`, if it is Japanese or Chinese, which read 一万五 differently."""

    @model_validator(mode="after")
    def _one_way_of_reading(self) -> Self:
        if self.literal and self.decimal_comma not in (None, "none"):
            raise ValueError("literal=true reads no decimal commas, so leave out one of the two")
        if self.literal and self.suffix == "scale":
            raise ValueError("literal=true reads no suffixes, so leave out one of the two")
        return self

    def settle(self, context: Context) -> Self:
        settled = self.model_copy()
        settled._language = context.language if context.language in ("ja", "zh") else None
        return settled

    def statistic(self) -> Statistic:
        return FinalNumbers(
            tolerance=self.tolerance,
            decimal_comma=self.decimal_comma,
            literal=self.literal,
            language=self._language,
            suffix=self.suffix,
        )

    def share_column(self) -> str | None:
        return "matches"

    def value(self, totals: Totals) -> Array:
        return totals.mean("matches")

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {"no_number": totals["no_number"].item()}

    def conventions(self) -> Mapping[str, Any]:
        """`decimal_comma=none` and `suffix=unit` change no value. They only lift a refusal."""
        conventions = dict(super().conventions())
        if self.decimal_comma == "none":
            del conventions["decimal_comma"]
        if self.suffix == "unit":
            del conventions["suffix"]
        return conventions


def last_numbers(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """Each text's last run of digits, or null: the reading of `literal=true`.

    >>> last_numbers(pa.array(["pp. 3-5", "a loss of -$1,200.50.", "none"])).to_pylist()
    ['5', '-1200.50', None]
    """
    plain = pl.Series(texts).str.replace_many(_PLAIN).str.replace_all(_UNIT, "$1 $2")
    last = plain.str.extract_all(_NUMBER).list.last()
    parts = last.str.extract_groups(_NUMBER).struct
    digits = parts.field("digits").str.replace_all(",", "", literal=True)
    return (parts.field("sign").fill_null("") + digits).to_arrow().cast(pa.large_string())


def _numbers_of(
    batch: Batch, side: str, decimal_comma: bool, literal: bool, language: str | None, scales: bool
) -> pa.Array:
    texts = list_buffers(batch[side])[0] if side == "reference" else batch[side]
    return last_numbers(texts) if literal else final_numbers(texts, decimal_comma, language, scales)


def _holds(sides: Iterable[pa.Array], pattern: str) -> Array:
    """A mask of the pairs in which either text has the pattern."""
    masks = [pl.Series(texts).str.contains(pattern).fill_null(False).to_numpy() for texts in sides]
    return np.logical_or.reduce(masks)


def _ends_in(texts: pa.Array, numbers: pa.Array) -> Array:
    """A mask of the texts whose last digits spell their number. Only their ends are searched."""
    given, wanted = pl.Series(texts), pl.Series(numbers)
    ends = pl.select(pl.lit(given).str.ends_with(pl.lit(" " + wanted))).to_series()
    plain = ends & ~wanted.str.contains("/", literal=True)
    mask = plain.fill_null(False).to_numpy().copy()
    rest = np.flatnonzero(~mask)
    last = given.gather(rest).str.extract(r"([0-9][0-9,.]*[0-9]|[0-9])[^0-9]*$")
    spelled = last.str.replace_all(",", "", literal=True)
    mask[rest] = spelled.eq_missing(wanted.gather(rest)).to_numpy()
    return mask


def _a_thousandfold(given: pa.Array, wanted: pa.Array) -> Array:
    """A mask of the pairs in which one number is about a thousand times the other."""
    with np.errstate(all="ignore"):
        ratio = to_numpy(as_floats(given)) / to_numpy(as_floats(wanted))
        return np.abs(np.abs(np.log10(ratio)) - 3) < 0.5
