"""Translation edit rate (Snover et al., 2006), with the conventions of sacreBLEU."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Context, Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.text.cleaning import respaced
from saiten.metrics.text.shifts import EDITS, count_shifted_edits
from saiten.metrics.text.statistic import TextStatistic, pair_up, reference_count
from saiten.metrics.text.tokenizers import FOR_LANGUAGE, Tokenizer
from saiten.metrics.text.tokens import Pairs, Tokens
from saiten.metrics.text.unicode import WHITE_SPACE, lower

# Tercom's rules, each a pattern and its replacement, in the order in which they apply.
_NORMALIZING = (
    *(("\n-", ""), ("\n", " "), ("&quot;", '"'), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")),
    (r"(?s)^.+$|[{-~]", r" \0 "),
    (r"[!-&(-+/:-@\[-`{-~]", r" \0 "),
    ("'s ", " 's "),
    (r"(\D)([.,])", r"\1 \2 "),
    (r"([.,])(\D)", r" \1 \2"),
    (r"(\d)-", r"\1 - "),
)
_HAN = "\u2e80-\u2eff\u31c0-\u31ef\u3200-\u4dbf\u4e00-\u9fff\uf900-\ufaff\ufe30-\ufe4f"
_PUNCTUATION = '.,?:;!"()'
_ASIAN_PUNCTUATION = "、。〈-】〔-〟｡-･・．，？：；！＂（）"


class ShiftedEdits(TextStatistic):
    """The fewest edits for any of a row's references, and the mean of their lengths."""

    normalized: bool
    no_punct: bool
    asian_support: bool

    def measure(self, batch: Batch) -> Rows:
        pairs = self.pairs(batch)
        edits = count_shifted_edits(pairs)
        columns = dict(zip(EDITS, edits[:, pairs.best(-edits.sum(0))], strict=True))
        lengths = pairs.reduce(np.add, pairs.reference_lengths)
        columns["reference_length"] = lengths / np.diff(pairs.references)
        return Rows(
            columns,
            details={name: pa.array(column) for name, column in columns.items()},
            conventions=reference_count(pairs),
        )

    def pairs(self, batch: Batch) -> Pairs:
        if not self.normalized and not self.no_punct:
            return super().pairs(batch)
        return pair_up(batch, lambda texts: self._cut(self._rewritten(texts), len(batch)))

    def _cut(self, texts: pa.Array, predictions: int) -> Tokens:
        """sacreBLEU rewrites references twice, which can split them further."""
        sides = texts[:predictions], self._rewritten(texts[predictions:])
        return Tokenizer(name="none")(pa.concat_arrays(sides))

    def _rewritten(self, texts: pa.Array) -> pa.Array:
        rules = list(_NORMALIZING) if self.normalized else []
        if self.normalized and self.asian_support:
            rules.append((f"[{_HAN}{_ASIAN_PUNCTUATION}]", r" \0 "))
        if self.no_punct:
            rules.append((f"[{_PUNCTUATION}{_ASIAN_PUNCTUATION * self.asian_support}]", ""))
        texts = pc.utf8_rtrim(lower(texts) if self.tokenizer.lowercase else texts, WHITE_SPACE)
        for pattern, replacement in rules:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
        return respaced(texts, shortest_run=1)


class TranslationEditRate(Metric):
    """TER: (shifts + substitutions + deletions + insertions) / reference words.

    A shift moves a block of up to ten words. Both are totals over the corpus. A row counts its
    fewest edits for any reference, and the mean length of its references.
    """

    name = "ter"
    equals = "sacreBLEU / 100"
    is_fraction = True
    higher_is_better = False
    unbounded = True

    case_sensitive: bool = Field(False, description="Tell upper from lower case.")
    normalized: bool = Field(False, description="Split punctuation from words, as Tercom does.")
    no_punct: bool = Field(False, description='Delete . , ? : ; ! " ( and ).')
    asian_support: bool = Field(
        False,
        description="Extend normalized to Han characters, and no_punct to Asian punctuation. "
        "--language ja and zh set this and normalized.",
    )

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if self.asian_support and not (self.normalized or self.no_punct):
            raise ValueError("asian_support has no effect by itself. Add normalized=true")
        return self

    def settle(self, context: Context) -> Self:
        if context.language in FOR_LANGUAGE and "normalized" not in self.model_fields_set:
            return self.defaulting(normalized=True, asian_support=True)
        return self.defaulting(asian_support=context.language in FOR_LANGUAGE and self.normalized)

    def statistic(self) -> Statistic:
        tokenizer = Tokenizer(name="none", lowercase=not self.case_sensitive)
        rules = self.model_dump(include={"normalized", "no_punct", "asian_support"})
        return ShiftedEdits(tokenizer=tokenizer, **rules)

    def value(self, totals: Totals) -> Array:
        edits, length = sum(totals[edit] for edit in EDITS), totals["reference_length"]
        return np.where(length, edits / np.where(length, length, 1), edits > 0)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {name: totals[name].item() for name in (*EDITS, "reference_length")}
