"""Why a score is what it is: the plain numbers and names in its details, system by system."""

from collections.abc import Iterator

from saiten.flows.report.formatting import detail
from saiten.flows.report.overview import Overview
from saiten.flows.report.panels import SYSTEMS
from saiten.flows.report.tables import Table
from saiten.tasks.result import Score

_SHOWN_ELSEWHERE = {"reason", "no_interval"}
_SHARES_OF_THE_REFERENCE = {"substitutions", "deletions", "insertions", "shifts"}
_NAMES = {"positive": "positive class", "no_number": "rows without a number"}


def explanations(overview: Overview) -> Iterator[tuple[str, Table]]:
    """A table for each metric that has such details."""
    for metric, entries in overview.standings.items():
        parts = {entry.score.system: dict(_parts(entry.score)) for entry in entries[:SYSTEMS]}
        if names := list(dict.fromkeys(name for some in parts.values() for name in some)):
            lines = (
                {"system": system if len(entries) > 1 else None, **dict.fromkeys(names), **some}
                for system, some in parts.items()
            )
            yield metric, Table.of(lines)


def _parts(score: Score) -> Iterator[tuple[str, str]]:
    details = score.details
    for name, value in details.items():
        if name == "precisions":
            yield from ((f"{n}-gram precision", detail(p)) for n, p in enumerate(value, 1))
        elif name in _SHARES_OF_THE_REFERENCE and (length := details.get("reference_length")):
            yield name, f"{detail(value)} ({value / length:.2%})"
        elif isinstance(value, int | float | str) and name not in _SHOWN_ELSEWHERE:
            yield _NAMES.get(name, name.replace("_", " ")), detail(value)
