"""The entities that IOB tags mark, found for all the tokens of a batch at once.

Without a scheme, tags are read as by CoNLL's conlleval and seqeval's default mode: any tag but O
that does not continue an entity begins one. A scheme keeps only the entities that are well formed
in it, as seqeval's strict mode does.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.classification.kinds import names_of

Scheme: TypeAlias = Literal["iob2", "ioe2", "iobes", "bilou"]

UNTYPED = "_"
"""seqeval's name for the type of bare tags, such as B and I."""

_ROLES = {"O": "O", "B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}
"""BMES and BILOU have letters of their own for inside, end and single."""
_LETTER_FIRST = re.compile(r"(?P<letter>[BIMELSU])(?:[-_](?P<type>\S.*))?", re.IGNORECASE)
_LETTER_LAST = re.compile(r"(?P<type>.*\S)-(?P<letter>[BIMELSU])")


class Tag(NamedTuple):
    letter: str
    type: str

    @property
    def role(self) -> str:
        """The letter that IOBES has for it."""
        return _ROLES[self.letter]


OUTSIDE = Tag("O", UNTYPED)


class _Grammar(NamedTuple):
    letters: str
    first: str
    """The roles with which an entity may begin."""
    last: str


_GRAMMARS: dict[Scheme, _Grammar] = {
    "iob2": _Grammar("OBI", first="B", last="BI"),
    "ioe2": _Grammar("OIE", first="IE", last="E"),
    "iobes": _Grammar("OBIES", first="BS", last="ES"),
    "bilou": _Grammar("OBILU", first="BS", last="ES"),
}


@lru_cache(maxsize=1024)
def parse_tag(label: str) -> Tag | None:
    """
    >>> parse_tag("B-creative-work"), parse_tag("PER-I"), parse_tag("rock")
    (Tag(letter='B', type='creative-work'), Tag(letter='I', type='PER'), None)
    """
    if label in ("O", "o"):
        return OUTSIDE
    match = _LETTER_FIRST.fullmatch(label) or _LETTER_LAST.fullmatch(label)
    return Tag(match["letter"].upper(), match["type"] or UNTYPED) if match else None


def is_tag_of(scheme: Scheme | None, label: str) -> bool:
    tag = parse_tag(label)
    return tag is not None and (scheme is None or tag.letter in _GRAMMARS[scheme].letters)


def mark_entities(labels: Collection[str]) -> bool:
    """Whether these are the tags of a tagging scheme, and do not merely look like them.

    >>> [mark_entities(labels) for labels in (["O", "B-PER"], ["S", "M"], ["B-side", "B-movie"])]
    [True, False, False]
    """
    tags = {tag for label in labels if (tag := parse_tag(label))}
    if not all(map(parse_tag, labels)):
        return False
    if OUTSIDE in tags:
        return all(tag.type != UNTYPED or tag.letter in "OBIES" for tag in tags)
    begun = {tag.type for tag in tags if tag.role == "B"}
    return any(tag.role in "IE" and tag.type in begun - {UNTYPED} for tag in tags)


def entity_types(labels: Sequence[str]) -> tuple[str, ...]:
    """The types that some tags name. Labels that are not all tags are the types themselves."""
    tags = [tag for label in labels if (tag := parse_tag(label))]
    if len(tags) < len(labels):
        return tuple(labels)
    return tuple(dict.fromkeys(tag.type for tag in tags if tag != OUTSIDE))


@dataclass(frozen=True)
class Entities:
    """In the order of their tokens, which are numbered through all the rows."""

    starts: Array
    ends: Array
    types: Array
    """Indices into the types that `find_entities` was given."""

    def found_in(self, others: "Entities") -> Array:
        """A mask of those that `others` have too, with the same tokens and type."""
        if not len(others.starts):
            return np.zeros(len(self.starts), bool)
        nearest = np.searchsorted(others.starts, self.starts).clip(max=len(others.starts) - 1)
        same_span = (others.starts[nearest] == self.starts) & (others.ends[nearest] == self.ends)
        return same_span & (others.types[nearest] == self.types)


def tags_of(labels: pa.DictionaryArray) -> list[Tag]:
    """The tag for each name of the dictionary. Any other label is outside all entities."""
    return [parse_tag(name) or OUTSIDE for name in names_of(labels)]


def find_entities(
    labels: pa.DictionaryArray, offsets: Array, types: Sequence[str], scheme: Scheme | None
) -> Entities:
    """Row i has the tags `labels[offsets[i]:offsets[i + 1]]`, whose types are all in `types`."""
    tags, indices = tags_of(labels), {name: index for index, name in enumerate(types)}

    def has_role(roles: str, codes: Array) -> Array:
        return np.array([tag.role in roles for tag in tags], bool).take(codes)

    # Most tokens are O, and only the others are looked at.
    codes = to_numpy(labels.indices)
    tokens = np.flatnonzero(codes != (tags.index(OUTSIDE) if OUTSIDE in tags else -1))
    tokens = tokens[has_role("BIES", codes[tokens])]
    codes = codes[tokens]
    token_types = np.array([indices.get(tag.type, -1) for tag in tags], np.int32)[codes]
    begins_row = np.zeros(len(labels) + 1, bool)
    begins_row[offsets] = True

    continues = np.zeros(len(tokens) + 1, bool)
    adjacent = (np.diff(tokens) == 1) & ~begins_row[tokens[1:]]
    in_sequence = has_role("BI", codes[:-1]) & has_role("IE", codes[1:])
    continues[1:-1] = adjacent & in_sequence & (np.diff(token_types) == 0)
    first, last = np.flatnonzero(~continues[:-1]), np.flatnonzero(~continues[1:])
    if scheme:
        grammar = _GRAMMARS[scheme]
        well_formed = has_role(grammar.first, codes[first]) & has_role(grammar.last, codes[last])
        first, last = first[well_formed], last[well_formed]
    return Entities(tokens[first], tokens[last], token_types[first])
