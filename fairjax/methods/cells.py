"""Class-by-group cells, for the methods that treat them one by one.

With overlapping identities, *sets* replace the groups: each identity, the rows in no
identity, and each group if the data has groups too. A row in k sets counts 1/k in each.
"""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from jaxtyping import Array, Float

from fairjax import Method, Rows, Setup
from fairjax.parts.settings import Combination

PerCell = Float[Array, "classes groups"]

# What Sagawa et al. (2020) and Liu et al. (2021) call early stopping on worst-group accuracy.
ON_WORST_CELL = Combination(grid={"stop_on": ("worst_cell_recall",)})


class LearnsShares(Method):
    role: ClassVar[str] = "decide each cell's share of the loss"
    excludes: ClassVar[Mapping[str, str]] = {
        "rw": "fixed weights would distort the shares that are learnt for the cells"
    }


def training_counts(rows: Rows, setup: Setup, weighted: bool = False) -> np.ndarray:
    """Count the rows of known group in each cell, as [classes, groups]."""
    known = rows.g >= 0
    cells = (rows.y.astype(int) * setup.n_groups + rows.g)[known]
    counts = np.bincount(cells, rows.weight[known] if weighted else None, setup.n_classes * setup.n_groups)
    return counts.reshape(setup.n_classes, -1)


def set_names(setup: Setup) -> tuple[str, ...]:
    if setup.membership is None:
        return setup.groups
    return (*setup.identities, "no identity", *(setup.groups if setup.has_groups else ()))


def set_members(rows: Rows, setup: Setup) -> np.ndarray:
    """Return whether each row is in each set, as [rows, sets]. The data must have identities."""
    assert setup.membership is not None
    identities = setup.membership[rows.index]
    groups = rows.g[:, None] == np.arange(setup.n_groups if setup.has_groups else 0)
    return np.hstack([identities, ~identities.any(axis=1, keepdims=True), groups])


def set_counts(rows: Rows, setup: Setup, weighted: bool = True) -> np.ndarray:
    """Count the rows in each cell, as [classes, sets]. Without identities, the sets are the groups."""
    if setup.membership is None:
        return training_counts(rows, setup, weighted)
    members = set_members(rows, setup)
    each = (rows.weight if weighted else 1) / members.sum(axis=1)
    return np.transpose([np.bincount(rows.y, each * inside, setup.n_classes) for inside in members.T])


def of_each_row(values: np.ndarray, rows: Rows, setup: Setup, unknown: float) -> np.ndarray:
    """Average `values`, [classes, sets], over each row's cells. A row in no cell gets `unknown`."""
    if setup.membership is None:
        return np.where(rows.g >= 0, values[rows.y, rows.g], unknown)
    return values[rows.y].mean(axis=1, where=set_members(rows, setup))


def advantaged(setup: Setup) -> np.ndarray:
    """Return a mask of the class that `--positive` names, or of all classes if it names none."""
    return (np.arange(setup.n_classes) == setup.positive) | (setup.positive is None)
