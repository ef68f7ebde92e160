"""Importing this loads the libraries that every task needs, and Numba's runtime.

The processes of a local cluster do so side by side as it starts. Otherwise each would pause at
its first task, one after another.
"""

import numpy as np

import saiten.flows.pipeline  # noqa: F401
from saiten.metrics.base.sums import Cells, add_up

add_up(np.zeros(2), Cells(np.arange(2), np.arange(2)))
