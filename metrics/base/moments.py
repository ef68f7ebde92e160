"""Second moments that keep their precision far from zero.

Raw squares cancel: at an offset of 1e9 nothing is left of a variance of 1. So each cell keeps
an origin near its own mean, and the sums of the products of u = (1, x₁ − origin₁, x₂ − origin₂,
...). That matrix holds the count, the first and the second moments, and the matrices of cells
with the same origin simply add up.
"""

from itertools import combinations

import numpy as np

from saiten.infra.buffers import Array, read_only
from saiten.infra.jit import kernel
from saiten.metrics.base.cells import Cells, find_cells

ORIGIN = "_origin"
PRODUCTS = "_products"

_SAMPLED = 29
"""An origin is the mean of one row in so many, which is near enough to the mean of all."""
_ORIGIN_X, _ORIGIN_Y, _WEIGHT, _U, _V, _UU, _UV, _VV = range(8)
_MATRIX = np.array([[_WEIGHT, _U, _V], [_U, _UU, _UV], [_V, _UV, _VV]])


def of_rows(
    variables: tuple[Array, ...], cells: Cells, weights: Array | None = None
) -> dict[str, Array]:
    """The origin and the products of each cell."""
    values, size = [read_only(np.asarray(x, np.float64)) for x in variables], len(variables)
    origin, products = np.empty((len(cells), size)), np.empty((len(cells), size + 1, size + 1))
    for i, j in list(combinations(range(size), 2)) or [(0, 0)]:
        sums = _of_pair(values[i], values[j], cells.of_row, cells.first_rows, weights)
        places = np.array([0, i + 1, j + 1])
        origin[:, [i, j]], products[:, places[:, None], places] = sums[:, :2], sums[:, _MATRIX]
    return {ORIGIN: origin, PRODUCTS: products}


def align(origin: Array, products: Array, cells: Cells) -> tuple[Array, Array]:
    """One origin for each cell, and every entry's products about the origin of its cell."""
    counts = products[:, 0, :1]
    anchor = origin[cells.first_rows]
    drift, total = np.zeros_like(anchor), np.zeros((len(cells), 1))
    np.add.at(drift, cells.of_row, counts * (origin - anchor[cells.of_row]) + products[:, 1:, 0])
    np.add.at(total, cells.of_row, counts)
    common = anchor + drift / np.where(total > 0, total, 1)
    # u about the common origin is shift @ u.
    shift = np.tile(np.eye(products.shape[1]), (len(origin), 1, 1))
    shift[:, 1:, 0] = origin - common[cells.of_row]
    return common, shift @ products @ shift.mT


def standardised(origin: Array, products: Array) -> dict[str, Array]:
    """The same entries, had each variable been given mean 0 and variance 1 over them all."""
    _, products = align(origin, products, find_cells([], len(origin)))
    total = products.sum(axis=0)
    rescale = np.diag([1, *(scatter(total).diagonal() / total[0, 0]) ** -0.5])
    rescale[1:, 0] = -total[1:, 0] / total[0, 0] * rescale.diagonal()[1:]
    return {ORIGIN: np.zeros_like(origin), PRODUCTS: rescale @ products @ rescale.T}


def scatter(products: Array) -> Array:
    """Sums of products about the mean. What is only rounding error becomes exactly 0."""
    count, first, second = products[..., :1, :1], products[..., 1:, :1], products[..., 1:, 1:]
    centred = second - first * first.mT / count
    return np.where(np.abs(centred) < 1e-14 * np.abs(second), 0.0, centred)


@kernel
def _of_pair(
    x: Array, y: Array, cell_of_row: Array, first_rows: Array, weights: Array | None
) -> Array:
    """For each cell, the origins of x and y, and the sums of their distances u and v from them."""
    sums = np.zeros((len(first_rows), 8))
    # Measured from one of the cell's own values, the mean of a constant is exact.
    for own, first in enumerate(first_rows):
        sums[own, _ORIGIN_X], sums[own, _ORIGIN_Y] = x[first], y[first]
    for row in range(0, len(x), _SAMPLED if weights is None else 1):
        cell, weight = np.uint64(cell_of_row[row]), 1.0 if weights is None else weights[row]
        u, v = x[row] - sums[cell, _ORIGIN_X], y[row] - sums[cell, _ORIGIN_Y]
        sums[cell, _WEIGHT] += weight
        sums[cell, _U] += weight * u
        sums[cell, _V] += weight * v
    for own in range(len(sums)):
        if sums[own, _WEIGHT] > 0:
            sums[own, _ORIGIN_X] += sums[own, _U] / sums[own, _WEIGHT]
            sums[own, _ORIGIN_Y] += sums[own, _V] / sums[own, _WEIGHT]
        sums[own, _WEIGHT] = sums[own, _U] = sums[own, _V] = 0
    for row in range(np.uint64(len(x))):
        cell, weight = np.uint64(cell_of_row[row]), 1.0 if weights is None else weights[row]
        u, v = x[row] - sums[cell, _ORIGIN_X], y[row] - sums[cell, _ORIGIN_Y]
        sums[cell, _WEIGHT] += weight
        sums[cell, _U] += weight * u
        sums[cell, _V] += weight * v
        sums[cell, _UU] += weight * u * u
        sums[cell, _UV] += weight * u * v
        sums[cell, _VV] += weight * v * v
    return sums
