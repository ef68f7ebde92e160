"""Scores a stored run's sums again, with neither its rows nor its settings at hand.

A signature has every option that can change a value, so each metric is built from its own. It is
trusted only if it gives the scores that the run stored.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from saiten.infra.errors import InputError
from saiten.metrics import registry
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.metric import Metric, RowMean
from saiten.metrics.base.statistic import Batch
from saiten.metrics.means.average import Average
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.per_value import PerValue
from saiten.tasks.result import Result
from saiten.tasks.significance.baselines import StoredRun
from saiten.tasks.significance.resampling import Sample, weight_by_bucket
from saiten.tasks.significance.signatures import Signature
from saiten.tasks.slices import SliceKey
from saiten.tasks.store.runs import RunStore

NO_FORMULA = "its formula is not installed here, or is no longer the one that gave its scores"


@dataclass(frozen=True)
class Reopened:
    """A stored run, with the metrics that can score its sums."""

    run: StoredRun
    manifest: Mapping[str, Any]
    result: Result
    metrics: Mapping[str, Metric]
    """By label. A metric whose formula cannot be had is left out."""


def reopen(store: RunStore, run_id: str) -> Reopened:
    run, result, metrics = store.stored_run(run_id), store.result(run_id).without_tasks(), {}
    manifest = store.manifest(run_id)
    for label, signature in run.signatures.items():
        scores = [each for each in result.score_list if each.metric == label and not each.slice]
        stored = {SliceKey(score.system): score.value for score in scores}
        sums = run.measured.sums[label].by_slice()
        tasks = tuple(manifest.get("tasks", ()))
        for metric in [Average(tasks=tasks, of=())] if tasks else _candidates(label, signature):
            if all(_gives(metric, sums.get(group), value) for group, value in stored.items()):
                metrics[label] = metric
                break
    return Reopened(run, manifest, result, metrics)


def same_measure(ours: Mapping[str, Any], label: str, theirs: Mapping[str, Any]) -> str | None:
    """The label of the metric in the manifest `theirs` that is measured as ours is."""

    def signed(manifest: Mapping[str, Any], label: str) -> tuple[Signature, list[str]]:
        optional = manifest.get("optional_fields", {}).get(label, [])
        return Signature(manifest["signatures"][label], manifest["settings"]), optional

    our, our_optional = signed(ours, label)
    for their_label in sorted(theirs["signatures"], key=label.__ne__):
        their, their_optional = signed(theirs, their_label)
        if our.is_like(their, [*our_optional, *their_optional]):
            return their_label
    return None


class StoredMean(RowMean):
    """Stands in for a plugin that is a mean of rows, whose code its sums do not need."""

    def inputs(self) -> Mapping[str, Kind]:
        return {}

    def scores(self, batch: Batch) -> Any:
        raise TypeError("stored sums have no rows")


def _candidates(label: str, signature: Signature) -> Iterator[Metric]:
    fields, metrics = signature.fields, []
    # A class that is named by its module goes by that in the label alone.
    dotted = label.partition(":")[0]
    for name in (signature.name, *[dotted] * (not dotted.endswith(".py"))):
        with suppress(InputError, ValidationError):
            kind = registry.find(name)
            metrics.append(kind.model_validate(_options(kind, fields)))
    for metric in [*metrics, StoredMean()]:
        if "per" in fields:
            by_rows = fields.get("per_weight") == "rows"
            yield PerValue(metric=metric, column=fields["per"], by_rows=by_rows)
        else:
            yield metric


def _options(kind: type[Metric], fields: Mapping[str, str]) -> dict[str, Any]:
    """Those of a signature's fields that are options, as far as their values can be read back."""
    options = {}
    for name in fields.keys() & kind.model_fields.keys():
        option = TypeAdapter[Any](kind.model_fields[name].rebuild_annotation())
        for value in (fields[name], fields[name].split("/")):
            with suppress(ValidationError):
                option.validate_python(value)
                options[name] = value
                break
    return options


def _gives(metric: Metric, sums: PartialSums | None, stored: float | None) -> bool:
    if sums is None or sums.sums is None or not sums.rows:
        return stored is None
    try:
        value = Sample([sums], weight_by_bucket(sums)[0]).value(metric)
    except (LookupError, ValueError):  # the sums are of another statistic
        return False
    if stored is None:
        return math.isnan(value)
    return math.isclose(value, stored, rel_tol=1e-9, abs_tol=1e-12)
