"""Balanced training (Han, Baldwin and Cohn 2022, section 2).

An objective is a target distribution p over the class-by-group cells. With n rows, of which n_y
are in class y, n_g in group g and n_yg in both, and G groups:

    bd    p_yg = n_yg / (G·n_g)      groups are equally likely
    cb    p_yg = (n_y / n) / G       groups are equally likely within each class
    jb    p_yg = 1 / cells           cells are equally likely
    eo    as cb for the advantaged class, and n_yg / n for the others; without one, as cb
    skew  within each class, the largest group gets a chosen share and the others split the rest

An empty cell gets no mass: its share goes to the cells that it would be balanced with.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from flax import struct

from fairjax.core.method import Method, Rows, Setup
from fairjax.core.parts import Setting, setting
from fairjax.metrics.tally import count_cells
from fairjax.system.errors import listing

# Warn when down-sampling keeps less than this share of the rows.
DRASTIC = 0.1


def _normalised(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    total = values.sum(axis=axis, keepdims=True)
    return values / np.where(total > 0, total, 1)


def target(counts: np.ndarray, objective: str, positive: int | None = None, skew: float = 0.5) -> np.ndarray:
    """p for counts of shape [classes, groups].

    >>> target(np.array([[400, 100], [100, 400]]), "eo", positive=1).tolist()
    [[0.4, 0.1], [0.25, 0.25]]
    """
    filled = counts > 0
    if objective == "bd":
        return _normalised(_normalised(counts, axis=0))
    if objective == "jb":
        return _normalised(filled)
    shares = _normalised(filled, axis=1)
    if objective == "eo" and positive is not None:
        shares = np.where(np.arange(len(counts))[:, None] == positive, shares, _normalised(counts, axis=1))
    if objective == "skew":
        largest = np.arange(counts.shape[1]) == counts.argmax(axis=1, keepdims=True)
        skewed = skew * largest + (1 - skew) * _normalised(filled & ~largest, axis=1)
        shares = np.where(filled.sum(axis=1, keepdims=True) > 1, skewed, shares)
    return _normalised(counts.sum(axis=1, keepdims=True)) * shares


def subset_sizes(counts: np.ndarray, p: np.ndarray, by_class: bool = False) -> np.ndarray:
    """Rows per cell in the largest subset distributed as p, overall or within each class."""
    room = np.where(p > 0, counts / np.where(p > 0, p, 1), np.inf)
    total = np.minimum(room.min(axis=1 if by_class else None, keepdims=True), np.finfo(np.float32).max)
    return np.where(counts > 0, np.maximum(np.floor(p * total + 1e-6), 1), 0).astype(int)


class Balance(Method):
    role: ClassVar[str] = "balance the training rows"
    rank: ClassVar[int] = -10

    objective: str = struct.field(pytree_node=False, default="eo")
    skew: float = setting(0.4, "the share of each class's largest group", low=0, high=1)

    def settings(self) -> dict[str, Setting]:
        applies = {"skew": self.objective == "skew", "keep_prior": self.objective in ("cb", "eo")}
        return {field: described for field, described in super().settings().items() if applies[field]}

    def counts_and_target(self, rows: Rows, setup: Setup) -> tuple[np.ndarray, np.ndarray]:
        known = rows.g >= 0
        counts = count_cells(rows.y[known], rows.g[known], (setup.n_classes, setup.n_groups))
        if empty := [f"{setup.classes[y]} / {setup.groups[g]}" for y, g in np.argwhere(counts == 0)]:
            setup.warn(f"Cells without training rows cannot be balanced: {listing(empty)}.")
        return counts, target(counts, self.objective, setup.positive, self.skew)


class Reweight(Balance):
    """A row weighs p_yg / (n_yg / n), which is 1 on average. A row of unknown group weighs 1."""

    name: ClassVar[str] = "rw"

    def select_rows(self, rows: Rows, setup: Setup, rng: np.random.Generator) -> Rows:
        counts, p = self.counts_and_target(rows, setup)
        weights = p * counts.sum() / np.maximum(counts, 1)
        return replace(rows, weight=rows.weight * np.where(rows.g >= 0, weights[rows.y, rows.g], 1))


class Downsample(Balance):
    """Train on the largest subset that is distributed as p, drawn anew for each seed.

    Classes that `eo` does not balance stay whole, and so do rows of unknown group.
    """

    name: ClassVar[str] = "ds"

    keep_prior: bool = setting(True, "keep the classes' shares; false cuts each to its own smallest cell")

    def select_rows(self, rows: Rows, setup: Setup, rng: np.random.Generator) -> Rows:
        counts, p = self.counts_and_target(rows, setup)
        one_class = self.objective == "eo" and setup.positive is not None
        sizes = subset_sizes(counts, p, by_class=one_class or not self.keep_prior)
        if sizes.sum() < DRASTIC * counts.sum():
            y, g = np.unravel_index(np.argmax(p / np.maximum(counts, 1)), counts.shape)
            setup.warn(
                f"Down-sampling keeps {sizes.sum():,} of {counts.sum():,} rows, because the cell "
                f"{setup.classes[y]} / {setup.groups[g]} has only {counts[y, g]}. Reweighting keeps them all."
            )
        cells = np.where(rows.g >= 0, rows.y * setup.n_groups + rows.g, counts.size)
        order = np.lexsort((rng.random(len(rows)), cells))
        place_in_cell = np.arange(len(rows)) - np.searchsorted(cells[order], cells[order])
        return rows.take(np.sort(order[place_in_cell < np.append(sizes, len(rows))[cells[order]]]))
