"""What a trained classifier makes of each prediction, alone or after another text.

A model that reads both texts at once is a cross-encoder (Nogueira and Cho, 2019).
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array, list_buffers
from saiten.infra.errors import InputError
from saiten.infra.quoting import private, quote
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.kinds import TEXT, TEXTS, Kind
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.base.statistic import Batch, Statistic
from saiten.metrics.means.direction import ColumnSummary
from saiten.metrics.models.defaults import full_name
from saiten.metrics.models.neural import ModelMetric, ModelStatistic

if TYPE_CHECKING:
    from saiten.metrics.models.classifiers import Classifier
    from saiten.metrics.models.tokens import Text

Pair = Literal["source", "reference", "none"]
Activation = Literal["softmax", "sigmoid", "none"]

# The labels of inference and sentiment models, and those of Jigsaw's toxicity data.
_WANTED = {"entailment", "positive"}
_UNWANTED = {
    *("contradiction", "not_entailment", "negative", "toxic", "toxicity", "severe_toxic"),
    *("severe_toxicity", "obscene", "threat", "insult", "identity_hate", "identity_attack"),
}


class CrossEncoder(ColumnSummary, ModelMetric):
    """A classifier's probability of a label, or its one output: entailment, toxicity, a reward.

    The model reads the source or a reference and then the prediction, or the prediction alone.
    With several sources or references a row takes its best, and the score is the mean over rows.
    """

    name = "cross_encoder"
    equals = "sentence-transformers' CrossEncoder"

    model: str = Field(min_length=1, description="A sequence classifier: a hub name or a folder.")
    label: str | None = Field(None, description="A name or a number, if the model has several.")
    pair: Pair = Field("source", description="The text that is put before the prediction.")
    activation: Activation | None = Field(
        None, description="What is applied to the logits. The default is the model's own."
    )
    long: Literal["refuse", "truncate"] = Field(
        "refuse", description="What to do with a row past the model's length."
    )
    better: Literal["higher", "lower"] | None = Field(
        None,
        exclude=True,
        description="The direction for gates against a baseline, ranks and findings. Default: "
        "higher for one output or entailment, lower for toxic or contradiction, else none.",
    )

    def settle(self, context: Context) -> Self:
        if self.pair == "source" and context.types and "source" not in context.types:
            raise InputError(
                "cross_encoder puts the source before the prediction, and the data has no column "
                "'source'. Name one with --source, or set pair=reference or pair=none."
            )
        return self.model_copy(update={"model": full_name(self.model)})

    def statistic(self) -> Statistic:
        return ClassifierScores(
            label=self.label,
            pair=self.pair,
            activation=self.activation,
            lowest=self._takes_lowest(),
            **self.model_options(),
        )

    def value(self, totals: Totals) -> Array:
        return totals.mean("score")

    def higher_wins(self) -> bool:
        return self._direction() != "lower"

    def has_direction(self, facts: Facts) -> bool:
        return self._direction() is not None

    def conventions(self) -> Mapping[str, Any]:
        conventions = {**super().conventions()}
        del conventions["long"]  # a run that is not refused has the same value either way
        return conventions | ({"best": "lowest"} if self._takes_lowest() else {})

    def _direction(self) -> str | None:
        if self.better:
            return self.better
        if self.label is None or self.label.casefold() in _WANTED:
            return "higher"
        return "lower" if self.label.casefold() in _UNWANTED else None

    def _takes_lowest(self) -> bool:
        return self.pair != "none" and not self.higher_wins()


class ClassifierScores(ModelStatistic):
    label: str | None
    pair: Pair
    activation: Activation | None
    lowest: bool
    """Whether a row's best pair is the one with the lowest score."""

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": TEXT} | ({} if self.pair == "none" else {self.pair: TEXTS})

    def load(self, batch: Batch) -> "Classifier":
        from saiten.metrics.models.classifiers import Classifier
        from saiten.metrics.models.inference import load

        return load(Classifier, self.weights(batch, pairs=self.pair != "none"))

    def compute(self, batch: Batch, model: "Classifier") -> Mapping[str, Array]:
        output, activation = self._output_index(model), model.activation(self.activation)
        texts, starts = self._texts(batch)
        tokens = model.tokenizer(texts)
        if self.long == "refuse" and tokens.long.any():
            index = int(tokens.lengths.argmax())
            prediction = batch["prediction"][np.searchsorted(starts, index, "right") - 1].as_py()
            raise self._too_long(prediction, tokens.lengths[index], model.tokenizer.limit)
        scores = model.scores(tokens, output, activation, self.batch_tokens)
        return {"score": (np.minimum if self.lowest else np.maximum).reduceat(scores, starts)}

    def _output_index(self, classifier: "Classifier") -> int:
        index = classifier.output_index(self.label)
        if self.label is None and (name := classifier.labels[index]).casefold() in _UNWANTED:
            raise InputError(
                f"The one output of {self.model!r} is {name!r}, so more of it may not be better. "
                f"Set label={name}."
            )
        return index

    def _texts(self, batch: Batch) -> tuple[list["Text"], Array]:
        """What the model reads, and the index of each row's first."""
        if self.pair == "none":
            return batch["prediction"].to_pylist(), np.arange(len(batch))
        firsts, offsets = list_buffers(batch[self.pair])
        seconds = batch["prediction"].take(np.arange(len(batch)).repeat(np.diff(offsets)))
        return list(zip(firsts.to_pylist(), seconds.to_pylist(), strict=True)), offsets[:-1]

    def _too_long(self, prediction: str, tokens: int, limit: int) -> InputError:
        """No rule puts the verdicts on a text's parts together for every kind of classifier."""
        remedy = "Set long=truncate to score what fits, or use a model that takes more"
        if self.pair == "source":
            remedy += ", or give the source as a list of passages"
        row = private(f"The row with the prediction {quote(prediction)}", "A row")
        return InputError(
            f"{row} has {tokens:,} tokens, and the model {self.model!r} takes {limit:,}. {remedy}."
        )
