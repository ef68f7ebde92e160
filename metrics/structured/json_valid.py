"""Whether a model's replies are JSON, and fit a schema."""

import json
from collections.abc import Mapping
from hashlib import blake2b
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field

from saiten.infra.buffers import Array
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.metric import Context, Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.structured.kinds import JSON, holds_records
from saiten.metrics.structured.parsing import parse
from saiten.metrics.structured.schemas import read_schema, schema_check
from saiten.metrics.structured.timed import TimedStatistic, timeout_option

_Schema = Annotated[str, BeforeValidator(lambda s: json.dumps(s) if isinstance(s, dict) else s)]


class JsonValid(Metric):
    """The share of predictions that are strict JSON, and fit `schema=` if it is given.

    Reasoning up to </think> and a code fence around the rest are removed first. It reads no
    reference. `details` counts the rows that are `broken`, and those `too_slow` to check.
    """

    name = "json_valid"
    equals = "Python's json.loads without NaN and Infinity; jsonschema"
    is_share = is_fraction = True
    model_config = ConfigDict(serialize_by_alias=True)

    # Pydantic's models have a method called schema.
    json_schema: _Schema | None = Field(
        None, alias="schema", min_length=1, description="A JSON Schema, or its file."
    )
    timeout: float = timeout_option()

    _content: str | None = None
    _drop_nulls: bool = False

    def settle(self, context: Context) -> Self:
        settled = self.model_copy()
        settled._content = self.json_schema and read_schema(self.json_schema)
        settled._drop_nulls = holds_records(context, "prediction")
        return settled

    def statistic(self) -> Statistic:
        if self._content is None:
            return WellFormed()
        return FitsSchema(content=self._content, drop_nulls=self._drop_nulls, timeout=self.timeout)

    def value(self, totals: Totals) -> Array:
        return totals.mean("score")

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {name: int(totals[name]) for name in totals.columns if name in _COUNTS}

    def conventions(self) -> Mapping[str, Any]:
        if self._content is None:
            return {}
        digest = blake2b(self._content.encode(), digest_size=6).hexdigest()
        nulls = {"nulls": "absent"} if self._drop_nulls else {}
        return {"schema": f"#{digest}", "timeout": self.timeout, **nulls}


_COUNTS = frozenset(["broken", "too_slow"])


class WellFormed(Statistic):
    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": JSON}

    def measure(self, batch: Batch) -> Rows:
        broken = parse(batch["prediction"]).broken
        return Rows({"score": ~broken, "broken": broken}, unweighted=_COUNTS)


class FitsSchema(WellFormed, TimedStatistic):
    partition_rows = 4096

    content: str
    drop_nulls: bool

    def measure(self, batch: Batch) -> Rows:
        broken = parse(batch["prediction"]).broken
        rows = zip(batch["prediction"].filter(~broken).to_pylist())
        fits = np.full(len(batch), False, object)
        fits[~broken] = self.check_rows(schema_check, (self.content, self.drop_nulls), rows)
        too_slow = np.array([outcome is None for outcome in fits])
        columns = {"score": fits.astype(bool), "broken": broken, "too_slow": too_slow}
        return Rows(columns, unweighted=_COUNTS)
