"""Notes which servers gave the judge's verdicts that were cached without an address.

Only the runs that were stored with them say so, in the text of their metrics.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable

from saiten.infra.storage.files import Folder
from saiten.metrics.base.metric import Metric
from saiten.tasks.store.runs import RunStore


def record_verdict_origins(store: RunStore, cache: Folder, metrics: Iterable[Metric]) -> None:
    """Reads the runs once, before the first verdict is cached with an address."""
    if not any(metric.name == "judge" for metric in metrics):
        return
    from saiten.metrics.judge.servers import ORIGINS

    if cache.exists(ORIGINS):
        return
    history, origins = store.history(), defaultdict(set)
    scores = history.select("metric", "signature").unique().rows() if len(history) else []
    for text, signature in scores:
        if model := re.match(r"judge\|model=([^|]+)", signature):
            url = re.search(r"[:,]\s*base[_-]url\s*=\s*([^\s,]+)", text)
            origins[model[1]].add(url[1].rstrip("/") if url else None)
    cache.write(ORIGINS, json.dumps(origins, default=list).encode())
