"""The tokens of many texts in one array, so that no step after tokenising loops over texts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saiten.infra.buffers import Array, offsets_of


@dataclass(frozen=True, eq=False)
class TokenIds:
    texts: Array
    lengths: Array
    long: Array
    """Whether each text has more tokens than the model takes at once."""
    ids: Array
    """Those of one text after those of another, with the model's special tokens."""
    segments: Array | None = None
    """For pairs, which of the two texts each token belongs to: BERT's `token_type_ids`."""

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> Array:
        return offsets_of(self.lengths)[:-1]

    def take(self, texts: Array) -> "TokenIds":
        tokens = spans(self.starts[texts], self.lengths[texts])
        segments = None if self.segments is None else self.segments[tokens]
        return TokenIds(
            self.texts[texts], self.lengths[texts], self.long[texts], self.ids[tokens], segments
        )

    def split(self) -> list[Array]:
        """Each text's ids."""
        return np.split(self.ids, self.starts[1:])

    @cached_property
    def mask(self) -> Array:
        """Which cells hold a token, in a table with a line for each text."""
        return np.arange(self.lengths.max()) < self.lengths[:, None]

    def padded(self, values: Array, padding: int = 0) -> Array:
        """Such a table, from a value for each token."""
        table = np.full(self.mask.shape, padding, values.dtype)
        table[self.mask] = values
        return table


def spans(starts: Array, lengths: Array) -> Array:
    """The indices in some ranges, one range after another.

    >>> spans(np.array([7, 0]), np.array([2, 3])).tolist()
    [7, 8, 0, 1, 2]
    """
    return np.repeat(starts - offsets_of(lengths)[:-1], lengths) + np.arange(lengths.sum())
