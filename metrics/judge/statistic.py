"""What the statistics that ask a language model share: requests, failures and token counts."""

import hashlib
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.infra.executor import Placement
from saiten.infra.hashing import digest
from saiten.infra.platforms import Extra
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Invalid
from saiten.metrics.base.statistic import Batch, CorpusPass, RequestingStatistic, Rows
from saiten.metrics.judge.requests import Connection, get_verdicts
from saiten.metrics.judge.rubrics import Rubric
from saiten.metrics.judge.servers import ServerLookup
from saiten.metrics.judge.verdicts import Failure, Request, Verdict, VerdictCache
from saiten.metrics.means.human import Ratings

TOKEN_COUNTS = ("prompt_tokens", "completion_tokens")
Outcomes = Sequence[Verdict | Failure]


class JudgedRatings(Ratings, RequestingStatistic):
    model: str
    rubric: Rubric
    max_tokens: int | None
    temperature: float | Literal["default"] | None
    reasoning_effort: str | None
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

    @abstractmethod
    def prompts(self, batch: Batch) -> list[str]:
        """All that the judge is asked about these rows."""

    def unsent(self, batch: Batch) -> Array:
        requests = list(map(self._request, set(self.prompts(batch))))
        cache = self._cache(batch)
        verdicts = cache.get(requests, latest=False)
        missing = [request for index, request in enumerate(requests) if index not in verdicts]
        return cache.keys(missing)[:, 0]

    def ask(self, batch: Batch) -> Outcomes:
        """The outcome of each prompt. Equal prompts are sent once, and new only for the first."""
        prompts = self.prompts(batch)
        requests = {prompt: self._request(prompt) for prompt in dict.fromkeys(prompts)}
        insisted = {"reasoning_effort"} | (
            {"temperature"} if self.temperature is not None else set()
        )
        answers = get_verdicts(
            list(requests.values()),
            self.rubric.scale,
            self.connection,
            self._cache(batch),
            insisted,
        )
        by_prompt, outcomes = dict(zip(requests, answers, strict=True)), []
        for prompt in prompts:
            outcomes.append(outcome := by_prompt[prompt])
            if isinstance(outcome, Verdict) and outcome.is_new:
                by_prompt[prompt] = replace(outcome, is_new=False)
        return outcomes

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
        paid = [numbers(of_row, "is_new").astype(bool) for of_row in outcomes.values()]
        new_tokens = {
            f"new_{name}": np.sum([numbers(o, name) for o in outcomes.values()], 0, where=paid)
            for name in TOKEN_COUNTS
        }
        asked = failed | np.any(paid, axis=0)
        details = {
            **{
                name: _texts(getattr(o, "reason", None) for o in outcomes[name])
                for name in outcomes
            },
            **{name: pa.array(counts, pa.int64(), mask=failed) for name, counts in tokens.items()},
            "error": _texts(f"{f.cause}: {f.detail}" if f else None for f in failures),
        }
        verdicts = [o for of_row in outcomes.values() for o in of_row if isinstance(o, Verdict)]
        rows = self.scored(batch, scores.astype(np.float64), **tokens, **new_tokens, **columns)
        return replace(
            rows,
            skipped=failed,
            provisional=bool(asked.any()),  # to a later run, new tokens are cached ones
            reused=int(np.count_nonzero(~asked)),
            unweighted=rows.unweighted | {*tokens, *new_tokens},
            facts=self._facts(failures, verdicts),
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

    def _cache(self, batch: Batch) -> VerdictCache:
        assert batch.cache
        scope = batch.corpus_pass(self._lookup())
        signature = digest("verdicts", scope.server, self.model, self.rubric.template)
        return VerdictCache(batch.cache, signature, scope)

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
            **({} if self.temperature == "default" else {"temperature": self.temperature or 0}),
            **({"reasoning_effort": self.reasoning_effort} if self.reasoning_effort else {}),
            **({"max_tokens": self.max_tokens} if self.max_tokens else {}),
        }

    def _facts(
        self, failures: Sequence[Failure | None], verdicts: Sequence[Verdict]
    ) -> Counter[Fact]:
        """`failures` has an item for each row."""
        judge = self.fact_key()
        facts: Counter[Fact] = Counter({("judged", judge): len(failures)})
        facts.update(("no_verdict", judge, failure.cause) for failure in failures if failure)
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
