"""What the metrics that run a model share. The driver imports this without torch."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from threading import Lock
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from saiten.infra.buffers import Array
from saiten.infra.executor import Job, Placement
from saiten.infra.gpus import visible_gpus
from saiten.infra.platforms import Extra
from saiten.metrics.base.caching import cached
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import TEXT, TEXTS, Kind
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.statistic import Batch, Corpus, CorpusPass, Rows, Statistic, Step
from saiten.metrics.models import defaults, hub

if TYPE_CHECKING:
    from saiten.metrics.models.comparing import Match
    from saiten.metrics.models.encoders import Encoder
    from saiten.metrics.models.inference import Model, Weights

Device = Literal["auto", "cuda", "cpu"]
Dtype = Literal["float32", "float16", "bfloat16"]
Long = Literal["window", "truncate"]

_PLACEMENTS = {
    "auto": Placement(gpu="preferred", overlap=True),
    "cuda": Placement(gpu="required", overlap=True),
    "cpu": Placement(gpu="no"),
}
_loading = Lock()
"""Lets a process load a model once. Nor is it safe for two threads to import transformers."""
_PASSED_LIMIT = "passed_limit"
"""A cached column: the model's length for a row with a longer text, and 0 for any other."""


class ModelMetric(Metric):
    model: str | None = Field(
        None, min_length=1, description="A hub name or a folder. The default suits the language."
    )
    dtype: Dtype = Field("float32", description="Half precision changes scores a little.")
    device: Device = Field("auto", exclude=True, description="auto takes a GPU worker if any.")
    batch_tokens: PositiveInt | None = Field(
        None, exclude=True, description="Tokens in a batch. The default suits the device."
    )

    def model_options(self) -> dict[str, Any]:
        return {option: getattr(self, option) for option in ModelStatistic.model_fields}


class EncoderMetric(ModelMetric):
    long: Long = Field("window", description="What to do with a text past the model's length.")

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


class ModelStatistic(ModelStep, Statistic):
    """Runs a model on the rows that the row cache lacks. Without any, torch is not imported."""

    dtype: Dtype
    long: Literal[Long, "refuse"]
    batch_tokens: int | None = Field(exclude=True)

    partition_rows = 2048
    caches_rows = True

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        return [self._revision()]

    @abstractmethod
    def load(self, batch: Batch) -> "Model":
        """Imports the libraries, and gives this process's copy of the model."""

    @abstractmethod
    def compute(self, batch: Batch, model: Any) -> Mapping[str, Array]:
        """Each row's scores, from the model that `load` gave."""

    def row_context(self, batch: Batch) -> Sequence[str] | None:
        """For each row, what its scores depend on besides its texts, the options and the model."""
        return None

    def measure(self, batch: Batch) -> Rows:
        revision = batch.corpus_pass(self._revision())
        facts: dict[Fact, int] = {}

        def compute(missing: Batch) -> Mapping[str, Array]:
            with _loading:
                model = self.load(missing)
            if self.device == "auto" and model.device == "cpu" and visible_gpus():
                facts["idle_gpu"] = len(missing)
            return self.compute(missing, model)

        rows = cached(self, batch, compute, revision, also=self.row_context(batch))
        return replace(rows, facts=facts, conventions={"revision": revision[:12]})

    def weights(self, batch: Batch, **more: Any) -> "Weights":
        from saiten.metrics.models.inference import Weights

        return Weights(
            self.model,
            dtype=self.dtype,
            device=self.device,
            revision=batch.corpus_pass(self._revision()),
            truncate=self.long == "truncate",
            **more,
        )

    def _revision(self) -> RevisionLookup:
        return RevisionLookup(model=self.model, device=self.device)


class EncoderStatistic(ModelStatistic):
    """Compares the vectors of each prediction with those of its references."""

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": TEXT, "reference": TEXTS}

    def compare(
        self, batch: Batch, encoder: "Encoder", match: "Match", columns: Sequence[str]
    ) -> dict[str, Array]:
        """`columns` names the scores that `match` gives."""
        from saiten.metrics.models.comparing import compare

        scores, long = compare(
            encoder, batch["prediction"], batch["reference"], match, self.batch_tokens
        )
        named = dict(zip(columns, np.ascontiguousarray(scores.T), strict=True))
        return {**named, _PASSED_LIMIT: long * encoder.tokenizer.limit}

    def measure(self, batch: Batch) -> Rows:
        rows = super().measure(batch)
        columns, facts, conventions = {**rows.columns}, {**rows.facts}, {**rows.conventions}
        limits = columns.pop(_PASSED_LIMIT)
        if limits.any() and self.long == "window":
            facts["windowed", str(limits.max()), self.model] = int(np.count_nonzero(limits))
            conventions["windowed"] = "yes"
        return replace(rows, columns=columns, facts=facts, conventions=conventions)
