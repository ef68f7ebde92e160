"""What the statistics that ask a language model share: requests, failures and token counts."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.infra.executor import Placement
from saiten.infra.platforms import Extra
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Invalid
from saiten.metrics.base.statistic import Batch, CorpusPass, Rows
from saiten.metrics.judge.requests import Connection, get_verdicts
from saiten.metrics.judge.rubrics import Rubric
from saiten.metrics.judge.servers import ServerLookup
from saiten.metrics.judge.verdicts import Failure, Request, Verdict, VerdictCache
from saiten.metrics.means.human import Ratings

TOKEN_COUNTS = ("prompt_tokens", "completion_tokens")
Outcomes = Sequence[Verdict | Failure]


class JudgedRatings(Ratings):
    model: str
    rubric: Rubric
    max_tokens: int | None
    connection: Connection = Field(exclude=True)

    partition_rows = 1000

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        low, high = self.rubric.scale.low, self.rubric.scale.high
        for name in self.label_input():
            outside = (batch.numbers(name) < low) | (batch.numbers(name) > high)
            yield Invalid(
                name, outside, f"but labels must be on the judge's scale, {low} to {high}"
            )

    def placement(self) -> Placement:
        return Placement(serial=True)

    def extras(self) -> Iterable[Extra]:
        return [Extra("judge", "openai"), Extra("judge", "tenacity")]

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        return [self._lookup()]

    def ask(self, batch: Batch, prompts: Sequence[str]) -> Outcomes:
        """The outcome of each prompt. Equal prompts are sent once."""
        requests = {prompt: self._request(prompt) for prompt in prompts}
        cache = VerdictCache(batch.cache and batch.cache.kept, batch.corpus_pass(self._lookup()))
        answers = get_verdicts(list(requests.values()), self.rubric.scale, self.connection, cache)
        outcomes = dict(zip(requests, answers, strict=True))
        return [outcomes[prompt] for prompt in prompts]

    def as_rows(
        self, batch: Batch, scores: Array, outcomes: Mapping[str, Outcomes], **columns: Array
    ) -> Rows:
        """`outcomes` has each request that a row needs, by the name of its reason in `details`."""
        failures = [
            next((outcome for outcome in row if isinstance(outcome, Failure)), None)
            for row in zip(*outcomes.values(), strict=True)
        ]
        failed = np.array([failure is not None for failure in failures])
        tokens = {
            name: np.sum([numbers(of_row, name) for of_row in outcomes.values()], axis=0)
            for name in TOKEN_COUNTS
        }
        details = {
            **{
                name: _texts(getattr(o, "reason", None) for o in outcomes[name])
                for name in outcomes
            },
            **{name: pa.array(counts, pa.int64(), mask=failed) for name, counts in tokens.items()},
            "error": _texts(f"{f.cause}: {f.detail}" if f else None for f in failures),
        }
        verdicts = [o for of_row in outcomes.values() for o in of_row if isinstance(o, Verdict)]
        return replace(
            self.scored(batch, scores.astype(np.float64), **tokens, **columns),
            skipped=failed,
            provisional=bool(failed.any()),
            facts=self._facts([failure for failure in failures if failure], verdicts),
            details=details,
            conventions=self._conventions(verdicts),
        )

    def fact_key(self) -> str:
        """Tells this judge's facts from those of the run's other judges."""
        server = self.connection.server or self.connection.base_url
        return hashlib.sha256(f"{self.identity()}{server}".encode()).hexdigest()

    def _lookup(self) -> ServerLookup:
        how = self.connection
        return ServerLookup(model=self.model, base_url=how.base_url, server=how.server)

    def _request(self, prompt: str) -> Request:
        """Any change to this body orphans the verdicts that are cached under it."""
        schema = {"name": "verdict", "strict": True, "schema": self.rubric.scale.schema()}
        return {
            "model": self.model,
            "messages": [
                {"role": "system", "content": self.rubric.scale.instructions()},
                {"role": "user", "content": prompt},
            ],
            "response_format": {"type": "json_schema", "json_schema": schema},
            "temperature": 0,
            **({"max_tokens": self.max_tokens} if self.max_tokens else {}),
        }

    def _facts(self, failures: Sequence[Failure], verdicts: Sequence[Verdict]) -> Counter[Fact]:
        judge = self.fact_key()
        facts: Counter[Fact] = Counter(("no_verdict", judge, each.cause) for each in failures)
        facts.update(("answered_by", judge, v.answered_by) for v in verdicts if v.answered_by)
        facts.update(("temperature_dropped", judge) for v in verdicts if v.temperature_dropped)
        return facts

    def _conventions(self, verdicts: Sequence[Verdict]) -> dict[str, str]:
        conventions = {"question": "shown"} if self.rubric.question else {}
        if models := {verdict.answered_by for verdict in verdicts if verdict.answered_by}:
            conventions["answered_by"] = models.pop() if len(models) == 1 else "var"
        if any(verdict.temperature_dropped for verdict in verdicts):
            conventions["temperature"] = "default"
        return conventions


def numbers(outcomes: Outcomes, name: str) -> Array:
    """One field of the verdicts, with 0 for a failure."""
    return np.array([getattr(outcome, name, 0) for outcome in outcomes])


def _texts(texts: Iterable[str | None]) -> pa.Array:
    return pa.array(texts, pa.large_string())
