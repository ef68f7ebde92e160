"""Scene graphs, in which words that share a WordNet synset are one concept, and their matching."""

from collections import deque
from collections.abc import Iterable, Sequence
from functools import lru_cache

from saiten.metrics.spice.notation import Fact
from saiten.metrics.wordnet.lexicon import wordnet


class Concept:
    """The words that a graph uses for one thing, and all their meanings."""

    __slots__ = ("meanings", "words")

    def __init__(self, word: str) -> None:
        self.words, self.meanings = [word], _meanings(word)

    def __str__(self) -> str:
        return "/".join(self.words)

    def resembles(self, other: "Concept") -> bool:
        return not self.meanings.isdisjoint(other.meanings)

    def overlap(self, other: "Concept") -> float:
        return len(self.meanings & other.meanings) / len(self.meanings | other.meanings)

    def absorb(self, other: "Concept") -> None:
        self.words += [word for word in other.words if word not in self.words]
        self.meanings |= other.meanings


Proposition = tuple[Concept, ...]
"""A fact about concepts instead of words."""


class SceneGraph:
    """What some facts say, with each thing said once.

    A word joins an earlier concept that it resembles, so the order of facts can matter, as it
    does in the official scorer.

    >>> graph = SceneGraph([("sofa", "red"), ("cat", "on", "couch"), ("couch", "crimson")])
    >>> [" ".join(map(str, proposition)) for proposition in graph.propositions()]
    ['sofa/couch', 'cat', 'sofa/couch red/crimson', 'cat on sofa/couch']
    """

    def __init__(self, facts: Iterable[Fact]) -> None:
        self._objects: dict[str, Concept] = {}
        self._predicates: dict[tuple[Concept, ...], list[Concept]] = {}
        for subject, *rest in facts:
            about = tuple(map(self._object, [subject, *rest[1:]]))
            if rest:
                self._say(about, Concept(rest[0].removeprefix("be ") if rest[1:] else rest[0]))

    def propositions(self) -> list[Proposition]:
        objects = [(concept,) for concept in dict.fromkeys(self._objects.values())]
        return objects + [
            (subject, predicate, *target)
            for (subject, *target), predicates in self._predicates.items()
            for predicate in predicates
        ]

    def _object(self, word: str) -> Concept:
        if word not in self._objects:
            concept = Concept(word)
            if alike := [known for known in self._objects.values() if known.resembles(concept)]:
                nearest = max(alike, key=concept.overlap)
                nearest.absorb(concept)
                concept = nearest
            self._objects[word] = concept
        return self._objects[word]

    def _say(self, about: tuple[Concept, ...], predicate: Concept) -> None:
        said = self._predicates.setdefault(about, [])
        same = [known for known in said if predicate.words[0] in known.words]
        if alike := same or [known for known in said if known.resembles(predicate)]:
            alike[0].absorb(predicate)
        else:
            said.append(predicate)


@lru_cache(maxsize=1 << 16)
def _meanings(word: str) -> frozenset[int | str]:
    """A word's synsets. One that WordNet lacks means only itself."""
    synsets = wordnet().loose_synsets(word.replace(" ", "_"))
    return frozenset(synsets) if synsets else frozenset([word])


def match(predicted: Sequence[Proposition], true: Sequence[Proposition]) -> dict[int, int]:
    """As many one-to-one pairs as there can be, from indices in `true` to those in `predicted`."""
    options = [
        [index for index, other in enumerate(true) if _agree(proposition, other)]
        for proposition in predicted
    ]
    pairs: dict[int, int] = {}
    for newcomer in range(len(predicted)):
        _make_room(newcomer, options, pairs)
    return pairs


def _agree(one: Proposition, other: Proposition) -> bool:
    return len(one) == len(other) and all(map(Concept.resembles, one, other))


def _make_room(newcomer: int, options: Sequence[Sequence[int]], pairs: dict[int, int]) -> None:
    """Find an augmenting path, breadth first: a chain of moves that ends at an unpaired index."""
    seen: set[int] = set()
    chains: deque[tuple[int, dict[int, int]]] = deque([(newcomer, {})])
    while chains:
        mover, moves = chains.popleft()
        for index in options[mover]:
            if index not in pairs:
                pairs.update({**moves, index: mover})
                return
            if index not in seen:
                seen.add(index)
                chains.append((pairs[index], {**moves, index: mover}))
