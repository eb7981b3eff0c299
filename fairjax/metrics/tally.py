"""Counts per class-by-group cell, from which every rate follows.

An undefined rate is NaN, never 0. Leading axes are kept, so one `Tally` can hold many candidates.
"""

from dataclasses import dataclass

import numpy as np

# A cell with fewer rows gets a warning.
FEW_ROWS = 30


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, or NaN where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def spread(rates: np.ndarray) -> np.ndarray:
    """Largest minus smallest defined rate along the last axis; NaN with fewer than two."""
    width = np.fmax.reduce(rates, axis=-1) - np.fmin.reduce(rates, axis=-1)
    return np.where(np.isfinite(rates).sum(axis=-1) >= 2, width, np.nan)


def defined_mean(values: np.ndarray) -> np.ndarray:
    """The mean of the defined values along the last axis; NaN if there is none."""
    return ratio(np.nansum(values, axis=-1), np.isfinite(values).sum(axis=-1))


def rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(defined_mean(values**2))


def count_cells(y: np.ndarray, g: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Rows per cell, [..., classes, groups], for class codes [..., rows] and group codes [rows]."""
    leading, size = y.shape[:-1], shape[0] * shape[1]
    copies = int(np.prod(leading))
    codes = (y.astype(np.int64) * shape[1] + g).reshape(copies, -1) + size * np.arange(copies)[:, None]
    return np.bincount(codes.ravel(), minlength=copies * size).reshape(*leading, *shape)


@dataclass(frozen=True)
class Tally:
    """Three arrays of shape [..., classes, groups], which broadcast against each other."""

    rows: np.ndarray
    """Rows of that class and group."""
    hits: np.ndarray
    """Those of them that were predicted correctly."""
    predicted: np.ndarray
    """Rows of that group that were predicted as that class."""

    @staticmethod
    def of(y: np.ndarray, prediction: np.ndarray, g: np.ndarray, shape: tuple[int, int]) -> "Tally":
        """Count codes. `prediction` may have leading axes; `shape` is (classes, groups)."""
        # Misses go to one extra class, which is then dropped.
        hits = count_cells(np.where(prediction == y, y, shape[0]), g, (shape[0] + 1, shape[1]))[..., :-1, :]
        return Tally(count_cells(y, g, shape), hits, count_cells(prediction, g, shape))

    @property
    def accuracy(self) -> np.ndarray:
        return ratio(self.hits.sum(axis=(-2, -1)), self.rows.sum(axis=(-2, -1)))

    @property
    def majority_rate(self) -> np.ndarray:
        """The accuracy of always predicting the commonest class."""
        return ratio(self.rows.sum(axis=-1).max(axis=-1), self.rows.sum(axis=(-2, -1)))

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
    def worst_group_accuracy(self) -> np.ndarray:
        return np.fmin.reduce(self.group_accuracy, axis=-1)

    @property
    def macro_f1(self) -> np.ndarray:
        """The mean F1 of the classes that occur or are predicted."""
        return defined_mean(ratio(2 * self.hits.sum(axis=-1), (self.rows + self.predicted).sum(axis=-1)))

    # With `positive`, each of these is that class's own figure.

    def tpr_gap(self, positive: int | None) -> np.ndarray:
        return self.gap if positive is None else self.class_gaps[..., positive]

    def fpr_gap(self, positive: int | None) -> np.ndarray:
        gaps = spread(self.fpr)
        return rms(gaps) if positive is None else gaps[..., positive]

    def equalised_odds(self, positive: int | None) -> np.ndarray:
        """One gap alone is only a lower limit, and a small one would pass for fair."""
        gaps = self.class_gaps, spread(self.fpr)
        return np.where(
            np.isnan(_worst(np.maximum(*gaps), positive)), np.nan, _worst(np.fmax(*gaps), positive)
        )

    def demographic_parity(self, positive: int | None) -> np.ndarray:
        return _worst(spread(self.selection_rate), positive)

    def further_figures(self, positive: int | None) -> dict[str, np.ndarray]:
        """What summaries and audits give besides accuracy and GAP."""
        return {
            "macro_f1": self.macro_f1,
            "worst_group_accuracy": self.worst_group_accuracy,
            "fpr_gap": self.fpr_gap(positive),
            "equalised_odds": self.equalised_odds(positive),
            "demographic_parity": self.demographic_parity(positive),
        } | ({} if positive is None else {"eo_gap": self.tpr_gap(positive)})


def _worst(gaps: np.ndarray, positive: int | None) -> np.ndarray:
    return np.fmax.reduce(gaps, axis=-1) if positive is None else gaps[..., positive]


def group_losses(loss: np.ndarray, g: np.ndarray, n_groups: int) -> np.ndarray:
    """The mean of the defined losses [..., rows] in each group: [..., groups]."""
    return np.stack([defined_mean(loss[..., g == group]) for group in range(n_groups)], axis=-1)


def signed_loss_gap(means: np.ndarray) -> np.ndarray:
    """The first group's mean loss minus the second's. Undefined unless there are two groups."""
    return means[..., 0] - means[..., 1] if means.shape[-1] == 2 else np.full(means.shape[:-1], np.nan)
