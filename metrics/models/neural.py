"""What the metrics that run an encoder share. The driver imports this without torch."""

from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, PositiveInt

from saiten.metrics.base.batch import Batch
from saiten.metrics.base.corpus_pass import Corpus, CorpusPass
from saiten.metrics.base.devices import visible_gpus
from saiten.metrics.base.executor import Job, Placement
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import TEXT, TEXTS, Kind
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.step import Extra, Step
from saiten.metrics.models import hub

if TYPE_CHECKING:
    from saiten.metrics.base.buffers import Array
    from saiten.metrics.models.comparing import Match
    from saiten.metrics.models.encoders import Encoder, Weights

Device = Literal["auto", "cuda", "cpu"]
Dtype = Literal["float32", "float16", "bfloat16"]

_PLACEMENTS = {
    "auto": Placement(gpu="preferred"),
    "cuda": Placement(gpu="required"),
    "cpu": Placement(gpu="no"),
}


class EncoderMetric(Metric):
    model: str | None = Field(
        None, min_length=1, description="A hub name or a folder. The default follows --language."
    )
    dtype: Dtype = Field("float32", description="Half precision changes scores a little.")
    device: Device = Field("auto", exclude=True, description="auto takes a GPU worker if any.")
    batch_tokens: PositiveInt | None = Field(
        None, exclude=True, description="Tokens in a batch. The default suits the device."
    )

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
    batch_tokens: int | None = Field(exclude=True)

    partition_rows = 2048

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": TEXT, "reference": TEXTS}

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        return [self._revision()]

    def weights(self, batch: Batch, layer: int | None = None) -> "Weights":
        from saiten.metrics.models.encoders import Weights

        return Weights(
            self.model, layer, self.dtype, self.device, batch.corpus_pass(self._revision())
        )

    def compare(
        self, batch: Batch, encoder: "Encoder", match: "Match"
    ) -> tuple["Array", dict[Fact, int]]:
        from saiten.metrics.models.comparing import compare

        texts = batch["prediction"].to_pylist(), batch["reference"].to_pylist()
        compared = compare(encoder, *texts, match, self.batch_tokens)
        cut = ("truncated", str(encoder.tokenizer.limit), self.model)
        facts: dict[Fact, int] = {cut: compared.truncated}
        if self.device == "auto" and encoder.device == "cpu" and visible_gpus():
            facts["idle_gpu"] = len(batch)
        return compared.scores, facts

    def conventions(self, batch: Batch) -> dict[str, str]:
        return {"revision": batch.corpus_pass(self._revision())[:12]}

    def _revision(self) -> RevisionLookup:
        return RevisionLookup(model=self.model, device=self.device)
