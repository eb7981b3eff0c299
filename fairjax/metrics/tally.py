"""Counts per class-by-group cell, from which every rate follows.

An undefined rate is NaN, never 0. Leading axes are kept, so one `Tally` can hold many candidates.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

# A cell with fewer rows gets a warning.
FEW_ROWS = 30
CODES_AT_ONCE = 1 << 15


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, or NaN where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def spread(rates: np.ndarray) -> np.ndarray:
    """Return the range of the defined rates along the last axis, or NaN with fewer than two."""
    width = np.fmax.reduce(rates, axis=-1) - np.fmin.reduce(rates, axis=-1)
    return np.where(np.isfinite(rates).sum(axis=-1) >= 2, width, np.nan)


def defined_mean(values: np.ndarray) -> np.ndarray:
    """Return the mean of the defined values along the last axis; NaN if there is none."""
    return ratio(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1))


def rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(defined_mean(values**2))


def count_cells(
    y: np.ndarray, g: np.ndarray, shape: tuple[int, int], weight: np.ndarray | None = None
) -> np.ndarray:
    """Count the rows per cell, [..., classes, groups], for class codes [..., rows] and group codes [rows].

    A row of group -1 is in no cell.
    """
    if not (known := g >= 0).all():
        y, g, weight = y[..., known], g[known], None if weight is None else weight[known]
    leading, size = y.shape[:-1], shape[0] * shape[1]
    copies = int(np.prod(leading))
    codes = (y.astype(np.int64) * shape[1] + g).reshape(copies, len(g)) + size * np.arange(copies)[:, None]
    weights = None if weight is None else np.tile(weight, copies)
    return np.bincount(codes.ravel(), weights, copies * size).reshape(*leading, *shape)


def _count_hits(
    y: np.ndarray, prediction: np.ndarray, g: np.ndarray, shape: tuple[int, int], weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Count the correct and all predictions per cell, in one pass over pieces that fit the cache."""
    leading, (classes, groups) = prediction.shape[:-1], shape
    flat = prediction.reshape(math.prod(leading), len(y))
    at_once = max(CODES_AT_ONCE // max(len(y), 1), 1)
    # Each group has a column for its misses and one for its hits. One more class takes the code of none.
    columns, wide = np.where(g >= 0, 2 * g, 2 * groups), (classes + 1, groups + 1, 2)
    pieces = []
    for piece in np.split(flat, range(at_once, len(flat), at_once)):
        codes = np.multiply(piece, 2 * wide[1], dtype=np.int64)
        codes += columns + math.prod(wide) * np.arange(len(piece))[:, None]
        codes += piece == y
        weights = None if weight is None else np.tile(weight, len(piece))
        pieces.append(np.bincount(codes.ravel(), weights, len(piece) * math.prod(wide)))
    counts = np.concatenate(pieces).reshape(*leading, *wide)[..., :classes, :groups, :]
    return counts[..., 1].copy(), counts[..., 0] + counts[..., 1]


@dataclass(frozen=True)
class Tally:
    """Three arrays of shape [..., classes, groups], which broadcast against each other."""

    rows: np.ndarray
    """Rows of that class and group."""
    hits: np.ndarray
    """Those of them that were predicted correctly."""
    predicted: np.ndarray
    """Rows of that group that were predicted as that class."""
    whole: "Tally | None" = None
    """All rows in one column, if some are in no group or in several."""
    identities: "Tally | None" = None
    """A column for each identity."""
    overlapping: bool = False
    """Whether a row may be in several columns."""
    row_weight: float = 1.0
    """The weight that holds as much evidence as one unweighted row (Kish 1965)."""

    @staticmethod
    def of(
        y: np.ndarray,
        prediction: np.ndarray,
        g: np.ndarray | None,
        shape: tuple[int, int],
        weight: np.ndarray | None = None,
        identities: np.ndarray | None = None,
    ) -> "Tally":
        """Count codes. `prediction` may have leading axes; `shape` is (classes, groups).

        Rows of group -1 count for the task, and for no group. `identities` is [rows, k] and boolean.
        Without `g`, they take the groups' place.
        """
        weight = None if weight is None else np.asarray(weight, float)
        row_weight = 1.0 if weight is None or not weight.any() else float(weight @ weight / weight.sum())

        def count(columns: np.ndarray, width: int) -> list[np.ndarray]:
            cells = (shape[0], width)
            return [
                count_cells(y, columns, cells, weight),
                *_count_hits(y, prediction, columns, cells, weight),
            ]

        def tally(arrays: list[np.ndarray]) -> Tally:
            return Tally(arrays[0], arrays[1], arrays[2], row_weight=row_weight)

        whole = tally(count(np.zeros(len(y), int), 1)) if g is None or (g < 0).any() else None
        named = None
        if identities is not None and identities.shape[1]:
            each = (count(np.where(members, 0, -1), 1) for members in identities.T)
            named = tally([np.concatenate(arrays, axis=-1) for arrays in zip(*each, strict=True)])
            if g is None:
                return replace(named, whole=whole, identities=named, overlapping=True)
        counts = count(np.full(len(y), -1) if g is None else g, max(shape[1], 1))
        return replace(tally(counts), whole=whole, identities=named)

    @property
    def _task(self) -> "Tally":
        """Counts that hold every row once."""
        return self.whole or self

    @property
    def pooled(self) -> "Tally":
        """All rows in one column."""
        counts = self._task.rows, self._task.hits, self._task.predicted
        rows, hits, predicted = (one.sum(axis=-1, keepdims=True) for one in counts)
        return Tally(rows, hits, predicted)

    @property
    def accuracy(self) -> np.ndarray:
        return ratio(self._task.hits.sum(axis=(-2, -1)), self._task.rows.sum(axis=(-2, -1)))

    @property
    def majority_rate(self) -> np.ndarray:
        """The accuracy of always predicting the commonest class."""
        return ratio(self._task.rows.sum(axis=-1).max(axis=-1), self._task.rows.sum(axis=(-2, -1)))

    @property
    def tpr(self) -> np.ndarray:
        return ratio(self.hits, self.rows)

    @property
    def class_gaps(self) -> np.ndarray:
        return spread(self.tpr)

    @property
    def gap(self) -> np.ndarray:
        return rms(self.class_gaps)

    @property
    def group_rows(self) -> np.ndarray:
        """[..., 1, groups]."""
        return self.rows.sum(axis=-2, keepdims=True)

    @property
    def fpr(self) -> np.ndarray:
        """How often a group's rows of the other classes are predicted as this class."""
        return ratio(self.predicted - self.hits, self.group_rows - self.rows)

    @property
    def selection_rate(self) -> np.ndarray:
        return ratio(self.predicted, self.group_rows)

    @property
    def group_accuracy(self) -> np.ndarray:
        return ratio(self.hits.sum(axis=-2), self.rows.sum(axis=-2))

    @property
    def macro_f1(self) -> np.ndarray:
        """The mean F1 of the classes that occur or are predicted."""
        pooled = self.pooled
        return defined_mean(ratio(2 * pooled.hits, pooled.rows + pooled.predicted)[..., 0])


def group_losses(
    loss: np.ndarray, g: np.ndarray, n_groups: int, weight: np.ndarray | None = None
) -> np.ndarray:
    """Return the mean of the defined losses [..., rows] in each group: [..., groups]."""

    def mean(rows: np.ndarray) -> np.ndarray:
        of_group = loss[..., rows]
        if weight is None:
            return defined_mean(of_group)
        return ratio(np.nansum(of_group * weight[rows], axis=-1), np.isfinite(of_group) @ weight[rows])

    return np.stack([mean(g == group) for group in range(n_groups)], axis=-1)


def signed_loss_gap(means: np.ndarray) -> np.ndarray:
    """Return the first group's mean loss minus the second's. Undefined unless there are two groups."""
    return means[..., 0] - means[..., 1] if means.shape[-1] == 2 else np.full(means.shape[:-1], np.nan)
