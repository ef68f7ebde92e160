"""The cosine of sentence embeddings (Reimers and Gurevych, EMNLP 2019)."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.base.statistic import Batch, Statistic
from saiten.metrics.models import defaults
from saiten.metrics.models.neural import EncoderMetric, EncoderStatistic

if TYPE_CHECKING:
    from saiten.metrics.models.encoders import SentenceEncoder


class EmbeddingSimilarity(EncoderMetric):
    """Embedding similarity: the cosine between the sentence vectors of prediction and reference.

    A row takes its nearest reference, and the score is the mean over rows.
    """

    name = "embedding_similarity"
    equals = "sentence-transformers' cos_sim"

    default_model = staticmethod(defaults.sentence_model)

    def settle(self, context: Context) -> Self:
        return self.model_copy(update={"model": self.chosen_model(context.language)})

    def statistic(self) -> Statistic:
        return Cosines(**self.model_options())

    def value(self, totals: Totals) -> Array:
        return totals.mean("cosine")


class Cosines(EncoderStatistic):
    def load(self, batch: Batch) -> "SentenceEncoder":
        from saiten.metrics.models.encoders import SentenceEncoder
        from saiten.metrics.models.inference import load

        return load(SentenceEncoder, self.weights(batch))

    def compute(self, batch: Batch, model: "SentenceEncoder") -> Mapping[str, Array]:
        from saiten.metrics.models.comparing import Cosine

        return self.compare(batch, model, Cosine(), ["cosine"])
