"""BERTScore (Zhang, Kishore, Wu, Weinberger and Artzi, ICLR 2020)."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.base.statistic import Batch, CorpusPass, Statistic
from saiten.metrics.models import defaults
from saiten.metrics.models.baseline import Baseline, read_baseline
from saiten.metrics.models.defaults import tuned_layer
from saiten.metrics.models.idf import IdfPass
from saiten.metrics.models.neural import EncoderMetric, EncoderStatistic

if TYPE_CHECKING:
    from saiten.metrics.models.encoders import TokenEncoder

MEASURES = ("precision", "recall", "f")
_WEIGHTLESS = "every token of a text is in all the references, so IDF gives it no weight"


class BertScore(EncoderMetric):
    """BERTScore: each token is matched to the most similar one in the other text.

    Precision is the mean cosine over the prediction's tokens, recall over the reference's, and
    F their harmonic mean. Each takes its best reference, and the score is the mean over rows.
    An empty text scores 0. A baseline b turns a score s into (s − b) / (1 − b).
    """

    name = "bertscore"
    equals = "bert-score"

    layer: NonNegativeInt | Literal["last"] | None = Field(
        None, description="The default is bert-score's for a model it knows, else the last."
    )
    idf: bool = Field(False, description="Weigh tokens by their rarity in a system's references.")
    measure: Literal["f", "precision", "recall"] = Field(
        "f", description="Which is the value. The details have all three."
    )
    baseline: str | Baseline | None = Field(None, description="A file in bert-score's format.")
    weightless: Literal["undefined", "zero"] = Field(
        "undefined", description="F where IDF leaves a reference no weight. bert-score's is zero."
    )

    default_model = staticmethod(defaults.token_model)

    def settle(self, context: Context) -> Self:
        model = self.chosen_model(context.language)
        layer = tuned_layer(model) if self.layer is None else self.layer
        settled = self.model_copy(update={"model": model, "layer": layer})
        if not isinstance(self.baseline, str):
            return settled
        baseline = read_baseline(self.baseline, settled._layer_number())
        return settled.model_copy(update={"baseline": baseline})

    def statistic(self) -> Statistic:
        return TokenMatches(layer=self._layer_number(), idf=self.idf, **self.model_options())

    def value(self, totals: Totals) -> Array:
        return self._rescaled(totals, self.measure)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {measure: self._rescaled(totals, measure) for measure in MEASURES}

    def why_undefined(self, totals: Totals) -> str:
        return _WEIGHTLESS if self.idf else "a text holds only the model's special tokens"

    def conventions(self) -> Mapping[str, Any]:
        conventions = {
            **super().conventions(),
            "layer": "last" if self.layer is None else self.layer,
        }
        if not self._needs_weight():  # as in the stored signatures that have no such field
            del conventions["weightless"]
        return conventions

    def _layer_number(self) -> int | None:
        return None if self.layer == "last" else self.layer

    def _needs_weight(self) -> bool:
        return self.idf and self.weightless == "undefined"

    def _rescaled(self, totals: Totals, measure: str) -> Array:
        mean = totals.mean(measure)
        if measure == "f" and self._needs_weight():  # a weightless row adds 0 to F, and NaN to this
            mean = np.where(np.isnan(totals["recall"]), np.nan, mean)
        floor = self.baseline[MEASURES.index(measure)] if isinstance(self.baseline, tuple) else 0
        return (mean - floor) / (1 - floor)


class TokenMatches(EncoderStatistic):
    layer: int | None
    idf: bool

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        yield from super().corpus_passes()
        if self.idf:
            yield self._frequencies()

    def row_context(self, batch: Batch) -> Sequence[str] | None:
        if not self.idf:
            return None
        frequencies = batch.corpus_pass(self._frequencies())
        return [frequencies[system].digest for system in batch.systems.to_pylist()]

    def load(self, batch: Batch) -> "TokenEncoder":
        from saiten.metrics.models.encoders import TokenEncoder
        from saiten.metrics.models.inference import load

        return load(TokenEncoder, self.weights(batch, layer=self.layer))

    def compute(self, batch: Batch, model: "TokenEncoder") -> Mapping[str, Array]:
        from saiten.metrics.models.comparing import Greedy

        idf = None
        if self.idf:
            frequencies = batch.corpus_pass(self._frequencies())
            idf = [frequencies[system].idf for system in batch.systems.to_pylist()]
        return self.compare(batch, model, Greedy(model.tokenizer, idf), MEASURES)

    def _frequencies(self) -> IdfPass:
        return IdfPass(model=self.model, device=self.device, truncate=self.long == "truncate")
