"""The F1 of question answering, with the conventions of SQuAD's official script."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from saiten.infra.buffers import Array
from saiten.metrics.answers.squad import Normalizer, SharedTokens, rules_for
from saiten.metrics.base.metric import Context, Metric, Totals
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.text.cleaning import literal_option


class TokenF1(Metric):
    """The F1 of the words that an answer shares with its best reference, as a mean over rows.

    Case, ASCII punctuation and the articles a, an and the are ignored. An empty list of references
    means that there is no answer, so that only an empty prediction scores. Reasoning up to
    </think> is no part of an answer.
    """

    name = "token_f1"
    equals = "the official scripts of SQuAD and JSQuAD"
    is_share = is_fraction = True

    normalizer: Normalizer = Field(
        "squad", description="jsquad counts characters, and --language ja and zh choose it."
    )
    literal: bool = literal_option("Keep reasoning up to </think>.")

    def settle(self, context: Context) -> Self:
        return self.defaulting(normalizer=rules_for(context))

    def statistic(self) -> Statistic:
        return SharedTokens(normalizer=self.normalizer, literal=self.literal)

    def share_column(self) -> str | None:
        return "f1"

    def value(self, totals: Totals) -> Array:
        return totals.mean("f1")

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {name: float(totals.mean(name)) for name in ("precision", "recall")}
