"""Reads bert-score's baseline files: the scores of unrelated texts, layer by layer."""

import csv
from pathlib import Path

from saiten.infra.errors import InputError

Baseline = tuple[float, float, float]
"""Precision, recall and F."""

_FORMAT = "bert-score's format is the line LAYER,P,R,F and then such a line for each layer."


def read_baseline(path: str, layer: int | None) -> Baseline:
    if layer is None:
        raise InputError(f"bertscore needs layer= to choose a line of the baseline {path}.")
    try:
        lines = Path(path).expanduser().read_text("utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(
            f"The baseline {path} cannot be read: {error.strerror}. "
            f"Set baseline= to a local file. {_FORMAT}"
        ) from error
    for number, cells in enumerate(csv.reader(lines), start=1):
        if cells and cells[0].strip() == str(layer):
            return _numbers(cells[1:], f"{path}, line {number}")
    raise InputError(f"The baseline {path} has no line for layer {layer}. {_FORMAT}")


def _numbers(cells: list[str], location: str) -> Baseline:
    try:
        precision, recall, f = map(float, cells)
    except ValueError:
        raise InputError(f"{location}: three numbers must follow the layer. {_FORMAT}") from None
    if not all(-1 <= number < 1 for number in (precision, recall, f)):
        raise InputError(
            f"{location}: a baseline must be at least -1 and below 1. Correct the file."
        )
    return precision, recall, f
