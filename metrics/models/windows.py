"""Cuts a text that is longer than a model takes into windows that it does take."""

import math
import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from saiten.infra.buffers import Array

_OVERLAP = 0.25
"""The least share of a window that it has in common with the next."""


class Window(NamedTuple):
    ids: Array
    """With the model's special tokens."""
    kept: slice
    """The tokens whose vectors are taken from this window. All of those together are the text."""


def token_windows(ids: Array, limit: float, opening: int, closing: int) -> list[Window]:
    """Full windows that overlap. Each token is kept from the one in which it is most central.

    `opening` and `closing` count the special tokens around the text, which every window gets.

    >>> windows = token_windows(np.array([-1, 1, 2, 3, 4, 5, 6, -2]), 6, 1, 1)
    >>> [(window.ids.tolist(), window.ids[window.kept].tolist()) for window in windows]
    [([-1, 1, 2, 3, 4, -2], [-1, 1, 2, 3]), ([-1, 3, 4, 5, 6, -2], [4, 5, 6, -2])]
    """
    if len(ids) <= limit:
        return [Window(ids, slice(None))]
    head, body, tail = np.split(ids, [opening, len(ids) - closing])
    width = int(limit) - opening - closing
    steps = math.ceil((len(body) - width) / math.floor(max(1, width * (1 - _OVERLAP))))
    starts = [step * (len(body) - width) // steps for step in range(steps + 1)]
    # As indices of `ids`: the middle of each overlap, and the two ends.
    seams = [
        0,
        *(opening + (one + width + other) // 2 for one, other in pairwise(starts)),
        len(ids),
    ]
    return [
        Window(np.r_[head, body[start : start + width], tail], slice(first - start, last - start))
        for start, (first, last) in zip(starts, pairwise(seams), strict=True)
    ]


def halves(text: str) -> tuple[str, str]:
    """Cut near the middle: after a sentence if one ends there, else between words, else anywhere.

    >>> halves("It rained all day. So we stayed at home.")
    ('It rained all day.', ' So we stayed at home.')
    """
    middle, margin = len(text) // 2, max(1, len(text) // 3)
    for boundary in (r"[.!?](?=\s)|[。！？\n]", r"\s"):
        matches = re.compile(boundary).finditer(text, margin, len(text) - margin)
        if cuts := [match.end() for match in matches]:
            middle = min(cuts, key=lambda cut: abs(2 * cut - len(text)))
            break
    return text[:middle], text[middle:]
