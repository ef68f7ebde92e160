"""Which side's column each name means, once predictions and truth are one table."""

from collections.abc import Collection as Names
from collections.abc import Iterable, Mapping, Sequence

from saiten.infra.errors import InputError
from saiten.tasks.plan.layout import ROLES, folded
from saiten.tasks.read.tables.collection import Collection
from saiten.tasks.settings.reading import Reading

OURS, THEIRS = "input.", "truth."
"""Before a name, they say which side's column it is."""


def name_apart(
    predictions: Collection,
    truth: Collection,
    keys: Mapping[str, str],
    settings: Reading,
    named: Sequence[str],
) -> tuple[Collection, Collection]:
    """Both sides, sharing no names but those of `keys`, which maps each to the truth's spelling.

    A prediction or a score comes from the predictions, and whatever else both have from the truth.
    """
    theirs = [name for name in truth.schema.names if name not in keys.values()]
    offered = {folded(name): name for name in theirs}
    references = offered.keys() & set(map(folded, settings.reference or ROLES["reference"]))
    given = {folded(name) for name in (settings.prediction, settings.score) if name}
    claimed = given | ({*ROLES["prediction"], *ROLES["score"]} - references)
    for name in filter(lambda name: folded(name) in given & references, settings.reference):
        raise InputError(
            f"{name!r} cannot mean a column of both {predictions.name} and {truth.name}. "
            f"Write --reference truth.{name} for the second."
        )
    stale = set(ROLES["reference"]) if references and not settings.reference else set()
    ours = {}
    for name in predictions.schema.names:
        if name in keys or folded(name) not in (offered.keys() | stale) - claimed:
            ours[name] = name
        elif folded(name) not in references | stale:
            ours[OURS + offered[folded(name)]] = name
    if "prediction" not in map(folded, ours) and not given:
        ours |= _prediction_among(predictions.schema.names, references)
    renamed = {THEIRS + name if folded(name) in claimed else name: name for name in theirs}
    if references and references <= claimed:
        renamed["reference"] = next(name for name in theirs if folded(name) in references)
    taken = set(map(folded, [*ours, *renamed]))
    free = [name for name in named if folded(name) not in taken]
    ours |= _prefixed(OURS, free, predictions.schema.names)
    renamed |= _prefixed(THEIRS, free, truth.schema.names)
    return predictions.renamed(ours), truth.renamed({**keys, **renamed})


def without_side(names: Iterable[str], side: str) -> tuple[str, ...]:
    """The names that the user gave, also as one side's files would spell them."""
    return tuple(dict.fromkeys(own for name in names for own in (name, name.removeprefix(side))))


def _prefixed(side: str, named: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    own = {folded(side + column): column for column in columns}
    return {name: own[folded(name)] for name in named if folded(name) in own}


def _prediction_among(names: Names[str], references: Names[str]) -> dict[str, str]:
    """In Kaggle's way, a submission calls its predictions what the solution calls its answers."""
    alike = [name for name in names if folded(name) in references]
    return {"prediction": alike[0]} if len(alike) == 1 else {}
