"""Class-by-group cells, for the methods that treat them one by one."""

import numpy as np
from jaxtyping import Array, Float

from fairjax import Rows, Setup

PerCell = Float[Array, "classes groups"]

SETS_SHARES = "decide each cell's share of the loss"
AGAINST_REWEIGHTING = {"rw": "fixed weights would distort the shares that are learnt for the cells"}


def training_counts(rows: Rows, setup: Setup) -> np.ndarray:
    """[classes, groups], of the rows whose group is known."""
    cells = (rows.y.astype(int) * setup.n_groups + rows.g)[rows.g >= 0]
    return np.bincount(cells, minlength=setup.n_classes * setup.n_groups).reshape(setup.n_classes, -1)


def advantaged(setup: Setup) -> np.ndarray:
    """[classes]: true for the class that `--positive` names, and without one for all."""
    return (np.arange(setup.n_classes) == setup.positive) | (setup.positive is None)
