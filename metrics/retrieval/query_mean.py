"""The mean over judged queries of a score that each has by itself."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Batch, Options, Rows, Statistic
from saiten.metrics.retrieval.kinds import JUDGEMENTS, RANKING
from saiten.metrics.retrieval.matching import Queries, Ranked, match


class QueryMean(Metric):
    is_share = True

    k: int = Field(gt=0, le=10**9, description="How many of the top results count.")
    min_grade: int | float = Field(1, gt=0, description="The lowest grade that is relevant.")
    no_relevant: Literal["zero", "skip"] = Field(
        "zero", description="What becomes of a query that is judged to have nothing relevant."
    )

    @abstractmethod
    def scores(self, queries: Queries) -> Array:
        """One number for each query."""

    def warnings(self) -> Iterable[str]:
        return ()

    def hits(self, queries: Queries) -> Ranked:
        """The relevant documents in the top K."""
        return queries.retrieved.top(self.k).at_least(self.min_grade)

    def relevant(self, queries: Queries) -> Array:
        """How many relevant documents each query has."""
        return queries.judged.at_least(self.min_grade).count()

    def statistic(self) -> Statistic:
        return QueryScores(metric=self)

    def value(self, totals: Totals) -> Array:
        return totals.mean("score")

    def conventions(self) -> Mapping[str, Any]:
        """The default of `no_relevant` is left out, as in the signatures of stored runs."""
        conventions = dict(super().conventions())
        if self.no_relevant == "zero":
            del conventions["no_relevant"]
        return conventions


class QueryScores(Statistic):
    metric: QueryMean

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": RANKING, "reference": JUDGEMENTS}

    def ranking_depth(self) -> int:
        return self.metric.k

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        contradictory = batch.shared(match).contradictory
        yield Invalid("reference", contradictory, "which gives one id two grades", "Keep one")

    def measure(self, batch: Batch) -> Rows:
        queries = batch.shared(match)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = self.metric.scores(queries).astype(np.float64)
        facts: dict[Fact, int] = {
            ("option", warning): len(batch) for warning in self.metric.warnings()
        }
        facts["unjudged"] = int(np.count_nonzero(queries.unjudged))
        facts["no_match"] = int(np.count_nonzero(queries.retrieved.count() == 0))
        skips = self.metric.no_relevant == "skip"
        skipped = self.metric.relevant(queries) == 0 if skips else queries.unjudged
        return Rows({"score": scores}, skipped=skipped, facts=facts)

    def author(self) -> Options:
        return self.metric
