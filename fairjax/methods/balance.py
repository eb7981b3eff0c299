"""Balanced training (Han, Baldwin and Cohn 2022, section 2), for the objectives of `target_distribution`."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from flax import struct

from fairjax import Method, Rows, Setup, setting
from fairjax.losses import cell_weights, target_distribution
from fairjax.methods.cells import advantaged, of_each_row, set_counts, set_names, training_counts
from fairjax.parts.settings import Entry

# Warn when down-sampling keeps less than this share of the rows.
LEAST_KEPT_SHARE = 0.1
MOST_NAMED = 8


def subset_sizes(counts: np.ndarray, mass: np.ndarray, p: np.ndarray, by_class: bool) -> np.ndarray:
    """Return the rows per cell of the largest subset whose weight is distributed as p.

    `mass` is each cell's sum of weights. With `by_class`, p need only hold within each class.
    """
    room = np.where(p > 0, mass / np.where(p > 0, p, 1), np.inf)
    total = np.minimum(room.min(axis=1 if by_class else None, keepdims=True), np.finfo(np.float32).max)
    sizes = p * total * (counts / np.where(mass > 0, mass, 1))
    return np.where(mass > 0, np.maximum(np.floor(sizes + 1e-6), 1), 0).astype(int)


def independent(counts: np.ndarray) -> np.ndarray:
    """Return the distribution that keeps the classes' shares and makes the set independent of the class."""
    sizes = counts.sum(axis=0) * (counts > 0)
    totals = sizes.sum(axis=1, keepdims=True)
    return counts.sum(axis=1, keepdims=True) / counts.sum() * sizes / np.where(totals > 0, totals, 1)


class Balance(Method):
    role: ClassVar[str] = "balance the training rows"
    rank = -10

    objective: str = struct.field(pytree_node=False, default="eo")
    skew: float = setting(0.4, "the share of each class's largest group", low=0, high=1)

    def settings(self) -> dict[str, Any]:
        applies = {"skew": self.objective == "skew", "keep_prior": self.objective in ("cb", "eo")}
        return {field: described for field, described in super().settings().items() if applies[field]}

    def target(self, counts: np.ndarray, names: tuple[str, ...], setup: Setup) -> np.ndarray:
        # Identities that cover all rows leave the set "no identity" empty, which needs no warning.
        empty_cells = np.argwhere((counts == 0) & (counts.any(axis=0) | (setup.membership is None)))
        if empty := [f"{setup.classes[y]} / {names[g]}" for y, g in empty_cells]:
            more = f" and {len(empty) - MOST_NAMED:,} more" if len(empty) > MOST_NAMED else ""
            setup.warn(
                f"Cells without training rows cannot be balanced: {', '.join(empty[:MOST_NAMED])}{more}."
            )
        return target_distribution(counts, self.objective, setup.positive, self.skew)


class Reweight(Balance):
    """Weight each row by p_yg / (n_yg / n), which is 1 on average. A row of unknown group weighs 1.

    A row in several sets of overlapping identities gets the mean of its cells' weights. Under `eo` those sets
    keep their sizes: making them equal would shrink the many rows in no identity, for no gain in fairness.
    """

    name: ClassVar[str] = "rw"

    def select_rows(self, rows: Rows, setup: Setup, rng: np.random.Generator) -> Rows:
        counts = set_counts(rows, setup)
        target = self.target(counts, set_names(setup), setup)
        if self.objective == "eo" and setup.membership is not None:
            target = np.where(advantaged(setup)[:, None], independent(counts), target)
        weights = cell_weights(counts, target)
        return replace(rows, weight=rows.weight * of_each_row(weights, rows, setup, unknown=1))


class Downsample(Balance):
    """Train on the largest subset that is distributed as p, drawn anew for each seed.

    Classes that `eo` does not balance stay whole, and so do rows of unknown group.
    """

    name: ClassVar[str] = "ds"

    keep_prior: bool = setting(True, "keep the classes' shares; false cuts each class to its smallest cell")

    def select_rows(self, rows: Rows, setup: Setup, rng: np.random.Generator) -> Rows:
        counts, mass = training_counts(rows, setup), training_counts(rows, setup, weighted=True)
        p = self.target(mass, setup.groups, setup)
        one_class = self.objective == "eo" and setup.positive is not None
        sizes = subset_sizes(counts, mass, p, by_class=one_class or not self.keep_prior)
        if sizes.sum() < LEAST_KEPT_SHARE * counts.sum():
            y, g = np.unravel_index(np.argmax(p / np.where(mass > 0, mass, 1)), counts.shape)
            setup.warn(
                f"Down-sampling keeps {sizes.sum():,} of {counts.sum():,} rows, because the cell "
                f"{setup.classes[y]} / {setup.groups[g]} has only {counts[y, g]}. Reweighting keeps them all."
            )
        cells = np.where(rows.g >= 0, rows.y * setup.n_groups + rows.g, counts.size)
        order = np.lexsort((rng.random(len(rows)), cells))
        place_in_cell = np.arange(len(rows)) - np.searchsorted(cells[order], cells[order])
        return rows.take(np.sort(order[place_in_cell < np.append(sizes, len(rows))[cells[order]]]))


AIMS = {
    "bd": "equally likely groups",
    "cb": "equally likely groups within each class",
    "jb": "equally likely class-by-group cells",
    "eo": "equal opportunity",
    "skew": "a chosen share for each class's largest group",
}
ENTRIES = {
    f"{kind.name}-{objective}": Entry(
        kind(objective).over(skew=(0.3, 0.4, 0.5)) if objective == "skew" else kind(objective),
        f"{verb} for {aim}",
        "Han, Baldwin and Cohn 2022",
        uses_groups=kind is Downsample,
        effect=f"{'reweights' if kind is Reweight else 'down-samples'} the training rows for {aim}",
    )
    for kind, verb in ((Reweight, "Reweighting"), (Downsample, "Down-sampling"))
    for objective, aim in AIMS.items()
}
