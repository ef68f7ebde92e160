"""Whether a final answer is mathematically the reference, as math-verify decides."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.platforms import Extra
from saiten.metrics.answers.kinds import Answer, Answers
from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.structured.equivalence import NO_ANSWER, RIGHT, UNREADABLE, equivalence_check
from saiten.metrics.structured.timed import TimedStatistic, timeout_option

EXTRA = Extra("math", "math_verify")
_TOO_SLOW = "too slow"
_COUNTS = ("no_answer", "too_slow")


class MathMatch(Metric):
    """The share of rows whose final answer is mathematically one of their references.

    The answer is the last \\boxed{}, or else the last formula or number. Either side may also be
    bare LaTeX. Reasoning up to </think> is no part of an answer. `details` counts the rows that
    are wrong for having `no_answer`, or for being `too_slow` to decide.
    """

    name = "math_match"
    equals = "math-verify's parse and verify"
    is_share = is_fraction = True

    timeout: float = timeout_option()

    def statistic(self) -> Statistic:
        return EquivalentAnswers(timeout=self.timeout)

    def value(self, totals: Totals) -> Array:
        return totals.mean("score")

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {name: int(totals[name]) for name in _COUNTS}


class EquivalentAnswers(TimedStatistic):
    partition_rows = 256

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": Answer(), "reference": Answers()}

    def extras(self) -> Iterable[Extra]:
        return [EXTRA]

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        unreadable = batch.shared(_verdicts, self) == UNREADABLE
        yield Invalid("reference", unreadable, "in which no mathematical answer can be read")

    def measure(self, batch: Batch) -> Rows:
        verdicts = batch.shared(_verdicts, self)
        columns = {"score": RIGHT, "no_answer": NO_ANSWER, "too_slow": _TOO_SLOW}
        masks = {name: verdicts == verdict for name, verdict in columns.items()}
        return Rows(masks, unweighted=frozenset(_COUNTS))


def _verdicts(batch: Batch, statistic: TimedStatistic) -> Array:
    """Where a row takes too long, its references are tried alone, as they may be the cause."""
    references = list(map(tuple, batch["reference"].to_pylist()))
    rows = zip(batch["prediction"].to_pylist(), references, strict=True)
    verdicts = statistic.check_rows(equivalence_check, (), rows)
    stopped = [row for row, verdict in enumerate(verdicts) if verdict is None]
    alone = statistic.check_rows(equivalence_check, (), (("", references[row]) for row in stopped))
    for row, verdict in zip(stopped, alone, strict=True):
        verdicts[row] = _TOO_SLOW if verdict == NO_ANSWER else UNREADABLE
    return np.array(verdicts)
