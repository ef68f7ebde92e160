"""Rows that cannot be scored."""

from dataclasses import dataclass

from saiten.infra.buffers import Array


@dataclass(frozen=True)
class Invalid:
    """Rows that cannot be scored. They stop the run or, with `--on-invalid skip`, are counted.

    The message reads: FILE, ROW: column 'NAME' holds VALUE, `problem`. `remedy`, or pass ...
    """

    input: str
    rows: Array
    """A boolean mask."""
    problem: str
    remedy: str = "Correct the data"
