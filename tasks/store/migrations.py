"""All that reads what earlier versions stored. The rest of Saiten sees only the current format.

A stored run is never rewritten. What its format lacks is filled in when it is read.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from saiten.infra.storage.files import Folder
from saiten.metrics.base.metric import Metric
from saiten.tasks.aggregate.partial_sums import Measurements, PartialSums

_JUDGES = ("judge|model=", "preference|model=")
_TOKEN_COUNTS = {"prompt_tokens", "completion_tokens"}


def upgrade_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Fills in what a baseline is asked for, and what format 1 did not record.

    Two things stay absent, as that has a meaning: counts without `weight` are those of an
    unweighted run, and a run without the setting `as_is` followed none of the rules it names.
    """
    statistics = manifest["statistics"]
    no_binary_sums: dict[str, list[str]] = {label: [] for label in statistics["metrics"]}
    return manifest | {
        "settings": {"window": 1, **manifest["settings"]},
        "statistics": {"binary": no_binary_sums, **statistics},
    }


def upgrade_sums(measured: Measurements, signatures: Mapping[str, str]) -> Measurements:
    """A judge's sums gain the columns of new tokens, as zeros, so that they pair with today's."""

    def upgraded(label: str, stored: PartialSums) -> PartialSums:
        if stored.sums is None or not signatures.get(label, "").startswith(_JUDGES):
            return stored
        columns = stored.sums.columns
        zeros = {f"new_{name}": 0 * columns[name] for name in columns.keys() & _TOKEN_COUNTS}
        return replace(stored, sums=replace(stored.sums, columns={**zeros, **columns}))

    def each(sums: Mapping[str, PartialSums]) -> dict[str, PartialSums]:
        return {label: upgraded(label, stored) for label, stored in sums.items()}

    searched = None if measured.searched is None else each(measured.searched)
    return replace(measured, sums=each(measured.sums), searched=searched)


def migrate_judge_cache(
    cache: Folder, read_history: Callable[[], pl.DataFrame], metrics: Iterable[Metric]
) -> None:
    """Notes, once for each `--out`, which servers gave the verdicts that version 0.1 cached.

    That version named a verdict by a hash of its request, without the server. The request is not
    kept, so their keys cannot be changed. But the runs of the time name their server in the text of
    their metrics, and the judge reads this note to learn whether those verdicts are its own.
    """
    if not any(metric.name == "judge" for metric in metrics):
        return
    from saiten.metrics.judge.servers import ORIGINS

    if cache.exists(ORIGINS):
        return
    history, origins = read_history(), defaultdict(set)
    scores = history.select("metric", "signature").unique().rows() if len(history) else []
    for text, signature in scores:
        if model := re.match(r"judge\|model=([^|]+)", signature):
            url = re.search(r"[:,]\s*base[_-]url\s*=\s*([^\s,]+)", text)
            origins[model[1]].add(url[1].rstrip("/") if url else None)
    cache.write(ORIGINS, json.dumps(origins, default=list).encode())
