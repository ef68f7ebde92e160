"""Pairs the propositions of a prediction with those of its references."""

from collections import deque
from collections.abc import Sequence

from saiten.metrics.spice.graph import Concept, Proposition


def match(predicted: Sequence[Proposition], true: Sequence[Proposition]) -> dict[int, int]:
    """As many one-to-one pairs as there can be, from places in `true` to places in `predicted`."""
    options = [
        [place for place, other in enumerate(true) if _agree(proposition, other)]
        for proposition in predicted
    ]
    pairs: dict[int, int] = {}
    for newcomer in range(len(predicted)):
        _make_room(newcomer, options, pairs)
    return pairs


def _agree(one: Proposition, other: Proposition) -> bool:
    return len(one) == len(other) and all(map(Concept.resembles, one, other))


def _make_room(newcomer: int, options: Sequence[Sequence[int]], pairs: dict[int, int]) -> None:
    """Find an augmenting path, breadth first: a chain of moves that ends at a free place."""
    seen: set[int] = set()
    chains: deque[tuple[int, dict[int, int]]] = deque([(newcomer, {})])
    while chains:
        mover, moves = chains.popleft()
        for place in options[mover]:
            if place not in pairs:
                pairs.update({**moves, place: mover})
                return
            if place not in seen:
                seen.add(place)
                chains.append((pairs[place], {**moves, place: mover}))
