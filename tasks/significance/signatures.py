"""Whether a stored score was measured as this run's is, judging by the two signatures."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from saiten.metrics.base.metric import Metric
from saiten.metrics.registry import format_options

_DESCRIPTIVE = {"nrefs", "dictionary", "revision", "read"}
"""These describe what was there all along, and older signatures lack them."""
_ONLY_WHEN_USED = {"weight", "per", "group", "item", "extract", "normalize", "labels"}


def comparable(metric: Metric, ours: str, theirs: str, found: Collection[str] | None) -> bool:
    """Shared fields must agree, and a field that one side lacks must not change the measure.

    `found` names the fields that measuring has added to `ours`. Before the run it is None, and
    their fields that measuring may yet add get the benefit of the doubt.
    """
    if ours == theirs:
        return True
    (name, own), (their_name, their) = _parse(ours), _parse(theirs)
    if name != their_name or any(own[key] != their[key] for key in own.keys() & their.keys()):
        return False
    options = type(metric).model_fields
    defaults = format_options({key: option.default for key, option in options.items()})
    gained = {key for key in own.keys() - their.keys() if own[key] not in defaults}
    lost = their.keys() - own.keys()
    if found is None:
        lost &= options.keys() | _ONLY_WHEN_USED
    return (gained | lost) <= _DESCRIPTIVE.union(found or ())


def changed_prompts(ours: Mapping[str, str], theirs: Iterable[str]) -> Iterator[str]:
    """A judge that now sees the question is still compared with runs in which it did not."""
    unasked = {name for name, fields in map(_parse, theirs) if "question" not in fields}
    for label, signature in ours.items():
        name, fields = _parse(signature)
        if "question" in fields and name in unasked:
            yield (
                f"{label} shows the judge the question, and the baseline did not, which may "
                "explain a difference. To judge as the baseline did, add question=false."
            )


def _parse(signature: str) -> tuple[str, dict[str, str]]:
    """The metric's name, and each `field=value` by its field. A value may hold a bar."""
    name, *fields = re.split(r"\|(?=[-\w]+=)", signature)
    return name, {field.partition("=")[0]: field for field in fields}
