"""Class-by-group cells, for the methods that treat them one by one."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from fairjax.core.method import Batch, Rows, Setup
from fairjax.metrics.tally import count_cells

PerCell = Float[Array, "classes groups"]

SETS_SHARES = "decide each cell's share of the loss"
AGAINST_REWEIGHTING = {"rw": "fixed weights would distort the shares that are learnt for the cells"}


def training_counts(rows: Rows, setup: Setup) -> np.ndarray:
    """[classes, groups], of the rows whose group is known."""
    known = rows.g >= 0
    return count_cells(rows.y[known], rows.g[known], (setup.n_classes, setup.n_groups))


def advantaged(setup: Setup) -> np.ndarray:
    """[classes]: true for the class that `--positive` names, and without one for all."""
    return (np.arange(setup.n_classes) == setup.positive) | (setup.positive is None)


def share_of(part: Array | float, whole: Array) -> Array:
    """The quotient, where an empty whole gives 0 and a finite gradient."""
    return part / jnp.where(whole > 0, whole, 1)


def cell_means(batch: Batch, values: Float[Array, " rows"]) -> tuple[PerCell, Bool[Array, "classes groups"]]:
    """Each cell's mean of one value per row, and whether the batch has the cell at all."""
    sizes = batch.cells.sum(axis=0)
    return share_of(jnp.einsum("ryg,r->yg", batch.cells, values), sizes), sizes > 0
