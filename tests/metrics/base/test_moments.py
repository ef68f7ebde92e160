import numpy as np
import pyarrow as pa
import pytest

from saiten.metrics.base.sums import PRODUCTS, find_cells, moments_by_cell, scatter


@pytest.mark.parametrize("variables", [1, 2, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_cell_has_numpys_covariance_far_from_zero(variables, weighted):
    random = np.random.default_rng(0)
    values, keys = 1e9 + random.normal(size=(variables, 3000)), np.arange(3000) % 58
    values[:, 1] += 1e4  # the first row of a cell from which no row is sampled
    weights = random.random(3000) if weighted else np.ones(3000)
    cells = find_cells([pa.array(keys)], len(keys))
    found = moments_by_cell(tuple(values), cells, weights if weighted else None)
    for key, centred in enumerate(scatter(found[PRODUCTS])):
        own = keys == key
        covariance = np.cov(values[:, own] - 1e9, aweights=weights[own], bias=True)
        assert centred == pytest.approx(np.atleast_2d(covariance) * weights[own].sum(), rel=1e-9)
