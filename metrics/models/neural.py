"""What the metrics that run an encoder share. The driver imports this without torch."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from saiten.infra.executor import Job, Placement
from saiten.infra.gpus import visible_gpus
from saiten.infra.platforms import Extra
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import TEXT, TEXTS, Kind
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.statistic import Batch, Corpus, CorpusPass, Rows, Statistic, Step
from saiten.metrics.models import defaults, hub

if TYPE_CHECKING:
    from saiten.metrics.models.comparing import Match
    from saiten.metrics.models.encoders import Encoder, Weights

Device = Literal["auto", "cuda", "cpu"]
Dtype = Literal["float32", "float16", "bfloat16"]
Long = Literal["window", "truncate"]

_PLACEMENTS = {
    "auto": Placement(gpu="preferred"),
    "cuda": Placement(gpu="required"),
    "cpu": Placement(gpu="no"),
}


class EncoderMetric(Metric):
    model: str | None = Field(
        None, min_length=1, description="A hub name or a folder. The default suits the language."
    )
    dtype: Dtype = Field("float32", description="Half precision changes scores a little.")
    long: Long = Field("window", description="What to do with a text past the model's length.")
    device: Device = Field("auto", exclude=True, description="auto takes a GPU worker if any.")
    batch_tokens: PositiveInt | None = Field(
        None, exclude=True, description="Tokens in a batch. The default suits the device."
    )

    @staticmethod
    @abstractmethod
    def default_model(language: str | None) -> str: ...

    def chosen_model(self, language: str | None) -> str:
        return defaults.full_name(self.model or self.default_model(language))

    def conventions(self) -> Mapping[str, Any]:
        conventions = {**super().conventions()}
        if self.long == "truncate":  # as in the stored signatures that have no such field
            del conventions["long"]
        return conventions

    def encoder_options(self) -> dict[str, Any]:
        return {option: getattr(self, option) for option in EncoderMetric.model_fields}


class ModelStep(Step):
    """Runs where the model does, since other workers may have neither it nor its libraries."""

    model: str
    device: Device = Field(exclude=True)

    def placement(self) -> Placement:
        return _PLACEMENTS[self.device]

    def extras(self) -> Iterable[Extra]:
        return [Extra("bertscore", "sentence_transformers")]


class RevisionLookup(ModelStep, CorpusPass[str]):
    """Which weights the name stands for today, so that no score of older ones is reused."""

    def inputs(self) -> Mapping[str, Kind]:
        return {}

    def run(self, corpus: Corpus) -> str:
        job = Job("Finding the model", hub.revision, [self.model], itemgetter(0), self.placement())
        return corpus.executor.run(job)[0]

    def fingerprint(self, outcome: str) -> str:
        return outcome


class EncoderStatistic(ModelStep, Statistic):
    """Compares the vectors of each prediction with those of its references."""

    dtype: Dtype
    long: Long
    batch_tokens: int | None = Field(exclude=True)

    partition_rows = 2048

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": TEXT, "reference": TEXTS}

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        return [self._revision()]

    def weights(self, batch: Batch, layer: int | None = None) -> "Weights":
        from saiten.metrics.models.encoders import Weights

        revision, truncate = batch.corpus_pass(self._revision()), self.long == "truncate"
        return Weights(self.model, layer, self.dtype, self.device, revision, truncate)

    def compare(
        self, batch: Batch, encoder: "Encoder", match: "Match", columns: Sequence[str]
    ) -> Rows:
        """`columns` names the scores that `match` gives."""
        from saiten.metrics.models.comparing import compare

        texts = batch["prediction"].to_pylist(), batch["reference"].to_pylist()
        compared = compare(encoder, *texts, match, self.batch_tokens)
        facts: dict[Fact, int] = {}
        conventions = {"revision": batch.corpus_pass(self._revision())[:12]}
        if compared.long_rows and self.long == "window":
            facts["windowed", str(encoder.tokenizer.limit), self.model] = compared.long_rows
            conventions["windowed"] = "yes"
        if self.device == "auto" and encoder.device == "cpu" and visible_gpus():
            facts["idle_gpu"] = len(batch)
        scores = dict(zip(columns, np.ascontiguousarray(compared.scores.T), strict=True))
        return Rows(scores, facts=facts, conventions=conventions)

    def _revision(self) -> RevisionLookup:
        return RevisionLookup(model=self.model, device=self.device)
