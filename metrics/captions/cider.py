"""CIDEr (Vedantam, Zitnick and Parikh, 2015), with the conventions of the COCO caption tools."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Context, Metric, Totals
from saiten.metrics.base.statistic import Batch, CorpusPass, Rows, Statistic
from saiten.metrics.captions.frequencies import DocumentFrequencies
from saiten.metrics.captions.saved import SavedFrequencies
from saiten.metrics.captions.vectors import ORDER, cosines, ngrams
from saiten.metrics.text.statistic import TextStatistic
from saiten.metrics.text.tokenizers import FOR_LANGUAGE, Tokenizer

_SIGMA, _SCALE = 6, 10


class TfidfSimilarity(TextStatistic):
    corpus_pass: DocumentFrequencies

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        return [self.corpus_pass]

    def identity(self) -> str:
        return f"tfidf/{self.version}/{self.corpus_pass.identity()}"

    def measure(self, batch: Batch) -> Rows:
        pairs, counted = self.pairs(batch), batch.corpus_pass(self.corpus_pass)
        assert counted is not None  # only a corpus without rows has no frequencies
        frequencies, sizes = (
            counted.repeated.of_partition(batch.partition),
            counted.corpus_sizes(batch),
        )
        clipped, plain = sums = np.zeros((2, len(pairs.reference_lengths)))
        for grams in ngrams(pairs, self.corpus_pass.salts(batch)):
            weights = np.repeat(np.log(sizes), grams.per_row) - frequencies.logarithms(grams.keys)
            sums += cosines(pairs, grams, weights)
        bigrams = np.maximum(pairs.tokens.lengths - 1, 0)  # which COCO takes for the length
        excess = pairs.spread(bigrams[: len(pairs)]) - bigrams[len(pairs) :]
        by_reference = {"d": clipped * np.exp(-(excess**2) / (2 * _SIGMA**2)), "plain": plain}
        scale = _SCALE / ORDER / np.diff(pairs.references)
        scale[counted.are_weightless(batch)] = np.nan
        return Rows(
            {name: scale * pairs.reduce(np.add, each) for name, each in by_reference.items()}
        )


class Cider(Metric):
    """CIDEr: 10 × the TF-IDF cosine of prediction and reference, over n-grams up to 4.

    It is a mean over orders, references and rows. An n-gram weighs log(rows / rows whose references
    have it), counted over the whole of the system's corpus, also for a slice. Where that leaves
    no weight, as with one row, the score is undefined.
    """

    name = "cider"
    equals = "pycocoevalcap"
    is_fraction = False

    variant: Literal["d", "plain"] = Field(
        "d", description="CIDEr-D, which papers report, clips counts and penalises length."
    )
    tokenize: Literal["ptb", "none", "char", "zh", "ja-mecab"] = Field(
        "ptb", description="How text is split. --language ja and zh choose their own."
    )
    frequencies: Path | None = Field(
        None, description="Weigh n-grams by the corpus that this file was saved from."
    )
    save_frequencies: Path | None = Field(
        None, exclude=True, description="Save this corpus's frequencies in this file."
    )
    _saved: SavedFrequencies | None = None

    @field_validator("frequencies", "save_frequencies", mode="before")
    @classmethod
    def _local(cls, path: Any) -> Any:
        if "://" in str(path) or path == "":
            raise ValueError("give the path of a file on the machine that starts the run")
        return path and Path(path).expanduser()

    def settle(self, context: Context) -> Self:
        if self.frequencies and self.save_frequencies:
            raise InputError("cider takes frequencies= or save_frequencies=, but not both.")
        saved = SavedFrequencies.open(self.frequencies) if self.frequencies else None
        usual = FOR_LANGUAGE.get(context.language or "", "ptb")
        if saved and not context.language and saved.tokenize in FOR_LANGUAGE.values():
            usual = saved.tokenize  # the run that saved them may have inferred its language
        settled = self.defaulting(tokenize=usual)
        settled._saved = saved
        if saved and saved.tokenize != settled.tokenize:
            raise InputError(
                f"{saved.path} was saved with tokenize={saved.tokenize}, and this run has "
                f"tokenize={settled.tokenize}. Use the same for both."
            )
        return settled

    def statistic(self) -> Statistic:
        tokenizer = Tokenizer(name=self.tokenize)
        corpus_pass = DocumentFrequencies(
            tokenizer=tokenizer, saved=self._saved, save_as=self.save_frequencies
        )
        return TfidfSimilarity(tokenizer=tokenizer, corpus_pass=corpus_pass)

    def value(self, totals: Totals) -> Array:
        return totals.mean(self.variant)

    def why_undefined(self, totals: Totals) -> str:
        return (
            "no n-gram has any weight, as the corpus has one row, or the same references in every "
            "row. Weigh by a larger corpus with cider:frequencies=FILE"
        )

    def conventions(self) -> Mapping[str, Any]:
        content = f"sha256:{self._saved.digest}" if self._saved else "corpus"
        return {**super().conventions(), "frequencies": content}
