"""How text is quoted, or numbers spelled, can show in any row of any file of a table.

A reader assumes the usual until a row shows otherwise. It then stops, and all files are read again
in the light of that clue. So the order of the rows never matters, and usual files take one pass.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self, TypeVar

from saiten.infra.errors import InputError
from saiten.infra.executor import Executor

WHOLE = "must be read in one piece"
"""This clue voids the others that come with it: a piece may have begun in the middle of a row."""


class NewClues(Exception):
    """Its arguments are what a file has shown, and its reader did not know."""


@dataclass(frozen=True)
class Clues:
    own: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    """Those of all the table's files."""

    def note(self, *shown: str) -> None:
        if new := set(shown).difference(self.own):
            raise NewClues(*new)


class Piece(Protocol):
    def knowing(self, clues: Clues) -> Self: ...


P = TypeVar("P", bound=Piece)
R = TypeVar("R")


def read_pieces(
    read: Callable[[P], R], pieces: Sequence[P], files: Sequence[str], executor: Executor
) -> list[tuple[P, R]]:
    """Each piece as it was last read, with what that gave. `files` names the file of each."""
    known: dict[str, set[str]] = {file: set() for file in files}
    while True:
        outcomes = executor.map("Reading", partial(_attempt, read), pieces)
        new = [(f, o.args) for f, o in zip(files, outcomes, strict=True) if isinstance(o, NewClues)]
        if not new:
            return [(piece, _or_raise(o)) for piece, o in zip(pieces, outcomes, strict=True)]
        for file, shown in [pair for pair in new if WHOLE in pair[1]] or new:
            known[file].update(shown)
        shared = tuple(sorted(set[str]().union(*known.values())))
        clues = (Clues(tuple(sorted(known[file])), shared) for file in files)
        pieces = [piece.knowing(own) for piece, own in zip(pieces, clues, strict=True)]


def _attempt(read: Callable[[P], R], piece: P) -> R | NewClues | InputError:
    """An error waits, as a clue from another piece may clear it up."""
    try:
        return read(piece)
    except (NewClues, InputError) as stop:
        return stop.with_traceback(None)


def _or_raise(outcome: R | NewClues | InputError) -> R:
    if isinstance(outcome, NewClues | InputError):
        raise outcome
    return outcome


def patiently(makers: Iterable[Callable[[], R]]) -> Iterator[R]:
    """What each makes. After an error the others are still run, for a clue that clears it up."""
    errors: list[InputError] = []
    for make in makers:
        try:
            yield make()
        except InputError as error:
            errors = errors or [error]
    if errors:
        raise errors[0]
