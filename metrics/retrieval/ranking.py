"""How well the top K results of each query cover what is relevant to it.

Each metric is a mean over the judged queries, as in `trec_eval -c`: a query with no results
or with nothing relevant scores 0, and a query without judgements is skipped. With
`no_relevant=skip`, so is a query with nothing relevant.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Context
from saiten.metrics.retrieval.matching import Queries, Ranked
from saiten.metrics.retrieval.query_mean import QueryMean


class RecallAtK(QueryMean):
    """The share of a query's relevant documents that are in its top K."""

    name = "recall@K"
    equals = "trec_eval -c -m recall"

    def scores(self, queries: Queries) -> Array:
        return _share(self.hits(queries).count(), self.relevant(queries))


class PrecisionAtK(QueryMean):
    """The share of the top K that is relevant. A shorter ranking is still divided by K."""

    name = "precision@K"
    equals = "trec_eval -c -m P"

    def scores(self, queries: Queries) -> Array:
        return self.hits(queries).count() / self.k


class Hit(QueryMean):
    """Hit rate: the share of queries with something relevant in their top K."""

    name = "hit@K"
    equals = "trec_eval -c -m success"

    def scores(self, queries: Queries) -> Array:
        return self.hits(queries).count() > 0


class ReciprocalRank(QueryMean):
    """Mean reciprocal rank: 1 / the rank of the first relevant result, or 0 if it is below K."""

    name = "mrr@K"
    equals = "trec_eval -c -M K -m recip_rank"

    def scores(self, queries: Queries) -> Array:
        hits = self.hits(queries)
        return hits.sum((hits.ordinal() == 1) / hits.rank)


class AveragePrecisionAtK(QueryMean):
    """Mean average precision: Σ (precision at each relevant result in the top K) / denominator.

    Kaggle divides by min(K, relevant), so that 1 is always within reach. trec_eval divides by
    the number of relevant documents, which is the default against a file of qrels.
    """

    name = "map@K"
    equals = "trec_eval -c -m map_cut, with denominator=relevant"

    denominator: Literal["min", "relevant"] = Field(
        "min", description="Kaggle's min(K, relevant), or trec_eval's, which qrels choose."
    )

    def settle(self, context: Context) -> Self:
        return self.defaulting(denominator="relevant") if context.qrels else self

    def scores(self, queries: Queries) -> Array:
        hits, relevant = self.hits(queries), self.relevant(queries)
        possible = np.minimum(relevant, self.k) if self.denominator == "min" else relevant
        return _share(hits.sum(hits.ordinal() / hits.rank), possible)


class NormalisedDiscountedGain(QueryMean):
    """nDCG: Σ gain / log₂(rank + 1) over the top K, as a share of the best possible ranking's.

    Every grade above 0 has a gain, whatever `min_grade` is, as under trec_eval's -l.
    From Järvelin and Kekäläinen (2002); the exponential gain is that of Burges et al. (2005).
    """

    name = "ndcg@K"
    equals = "trec_eval -c -m ndcg_cut"

    gain: Literal["linear", "exponential"] = Field(
        "linear", description="The grade itself, or 2^grade − 1."
    )

    def scores(self, queries: Queries) -> Array:
        return _share(self._discounted(queries.retrieved), self._discounted(queries.ideal))

    def relevant(self, queries: Queries) -> Array:
        return queries.judged.count()

    def _discounted(self, ranking: Ranked) -> Array:
        top = ranking.top(self.k)
        gains = top.grade if self.gain == "linear" else np.exp2(top.grade) - 1
        return top.sum(gains / np.log2(top.rank + 1))

    def warnings(self) -> Iterable[str]:
        if self.min_grade != 1:
            yield "min_grade does not change ndcg: as in trec_eval, every grade has its gain."

    def conventions(self) -> Mapping[str, Any]:
        return {name: value for name, value in super().conventions().items() if name != "min_grade"}


def _share(part: Array, total: Array) -> Array:
    """0 where there was nothing to find, and undefined where the gains overflow."""
    return np.where(np.isfinite(total), part / np.where(total > 0, total, 1), np.nan)
