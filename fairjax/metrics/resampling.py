"""How the figures would move with another sample of test rows.

Rows are dealt into blocks, with each unit whole. A replicate gives every block's residuals a sign,
as in a wild bootstrap. The signs are the rows of a Hadamard matrix, so a few hundred replicates
have exactly the covariance of the blocks. All seeds and methods get the same signs, which pairs them.

The replicates of all cells would take gigabytes, so GAP is worked out one group at a time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from fairjax.metrics.tally import ratio, rms, signed_loss_gap, spread
from fairjax.metrics.uncertainty import Estimate

REPLICATES = 512
# A cell's noise is at least what it would be with this many more hits and as many more misses
# (Agresti and Coull 1998). Otherwise five hits in five rows would count as certain.
PSEUDO_ROWS = 2
# The true differences between groups are tried at these shares of the measured ones.
SHARES = np.linspace(0, 1, 9)
# Differences this many times as large make GAP linear in the noise.
MAGNIFIED = 100


@cache
def _signs() -> np.ndarray:
    return hadamard(REPLICATES, np.float32)[:, 1:]


@dataclass(frozen=True, eq=False)
class Sample:
    """The scored rows, as codes. Methods take [seeds, rows] arrays about them."""

    y: np.ndarray
    g: np.ndarray
    shape: tuple[int, int]
    units: np.ndarray
    """Equal for rows that are not independent."""

    @cached_property
    def _unit_codes(self) -> np.ndarray:
        return np.unique(self.units, return_inverse=True)[1]

    @cached_property
    def _n_units(self) -> int:
        return int(self._unit_codes.max()) + 1

    @cached_property
    def _blocks(self) -> np.ndarray:
        order = np.random.default_rng(0).permutation(max(self._n_units, REPLICATES - 1))
        return order[self._unit_codes] % (REPLICATES - 1)

    @cached_property
    def _cells(self) -> np.ndarray:
        # Groups come first in memory, where NumPy reduces over them quickly.
        return self.g.astype(np.int64) * self.shape[0] + self.y

    @cached_property
    def _unit_cells(self) -> np.ndarray:
        """Equal for the rows of one unit within one cell."""
        return np.unique(self._cells * self._n_units + self._unit_codes, return_inverse=True)[1]

    def accuracy(self, correct: np.ndarray) -> Estimate:
        rates, noise = self._rates(correct, slice(None), np.zeros_like(self._cells), 1, _generator(correct))
        return Estimate(rates[:, 0], noise[:, 0].mean(axis=0), self._n_units, (0, 1))

    def loss_gap(self, loss: np.ndarray) -> Estimate:
        # A class that the model lacks has no loss. Its rows go to one more cell, which is dropped.
        cells = np.where(np.isfinite(loss).all(axis=0), self.g, self.shape[1])
        means, noise, blocks = _means(np.nan_to_num(loss), cells, self._blocks, self.shape[1] + 1)
        # One row, or one author's, shows no noise, which is not to say that there is none.
        moves = signed_loss_gap(np.where(blocks > 1, noise.mean(axis=0).T, np.nan)[:, :-1])
        return Estimate(signed_loss_gap(means[:, :-1]), moves, self._n_units, (-np.inf, np.inf))

    def gap(self, correct: np.ndarray) -> Estimate:
        """Noise can only add to a true GAP of 0, so the lower limit comes from inverting a test.

        It is the least GAP, among shrunken copies of the measured differences, from which noise
        could have led to the measured value. GAP is convex, so its tangent gives a safe upper limit.
        """
        size = self.shape[0] * self.shape[1]
        hits = np.stack([np.bincount(self._cells, one, size) for one in correct])
        rates = ratio(hits, np.bincount(self._cells, minlength=size)).reshape(len(correct), *self.shape[::-1])
        by_seed = rms(spread(rates.transpose(0, 2, 1)))
        polarised = _polarised(rates)
        truths = np.stack(
            [rates, MAGNIFIED * rates, *(share * polarised for share in SHARES)], dtype=np.float32
        )

        def replicated() -> Iterator[np.ndarray]:
            generator = _generator(correct)
            for group in range(self.shape[1]):
                rows = self.g == group
                _, noise = self._rates(correct, rows, self.y[rows], self.shape[0], generator)
                yield truths[:, :, group, :, None] + noise

        figures = self._gap_of(replicated()).mean(axis=1)
        measured, tangent, shrunken = figures[0], figures[1] - MAGNIFIED * by_seed.mean(), figures[2:]

        def margins(critical: float) -> tuple[float, float]:
            reached = np.maximum.accumulate(shrunken.mean(axis=1) + critical * shrunken.std(axis=1))
            share = np.interp(by_seed.mean(), reached, SHARES)
            return (1 - share) * by_seed.mean(), max(tangent.mean(), 0) + critical * tangent.std()

        return Estimate(by_seed, measured, self._n_units, (0, 1), margins)

    def chance_gap(self, correct: np.ndarray) -> float:
        """The mean GAP, on cells of these sizes, of a model with this recall in every group of a class."""
        n_classes, n_groups = self.shape
        right, rows = correct.mean(axis=0), np.bincount(self._cells, minlength=n_classes * n_groups)
        recall = np.bincount(self.y, right, n_classes) / np.bincount(self.y, minlength=n_classes).clip(1)
        rows = np.where(rows > 0, np.rint(rows / self._design_effect(correct[0])).clip(1), 0).astype(int)
        generator, chances = np.random.default_rng(0), recall.clip(0, 1)[:, None]
        rates = (
            ratio(generator.binomial(own, chances, (n_classes, 2 * REPLICATES)), own)
            for own in rows.reshape(n_groups, n_classes, 1)
        )
        return float(self._gap_of(rates).mean())

    def _design_effect(self, correct: np.ndarray) -> float:
        """By how much the dependence within units multiplies a cell's variance."""
        means = ratio(np.bincount(self._cells, correct), np.bincount(self._cells))
        residuals = correct - means[self._cells]
        together = (np.bincount(self._unit_cells, residuals) ** 2).sum()
        return float(np.fmax(ratio(together, (residuals**2).sum()), 1))

    def _gap_of(self, rates: Iterator[np.ndarray]) -> np.ndarray:
        """From each group's [..., classes, replicates] in turn, to [..., replicates]."""
        low = next(rates)
        high = low.copy()
        for own in rates:
            np.fmin(low, own, out=low)
            np.fmax(high, own, out=high)
        groups_of_class = np.bincount(np.unique(self._cells) % self.shape[0], minlength=self.shape[0])
        return rms((high - low)[..., groups_of_class > 1, :].swapaxes(-1, -2)).astype(float)

    def _rates(
        self, correct: np.ndarray, chosen: Any, cells: np.ndarray, size: int, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the `chosen` rows, which lie in `cells`: each cell's rate and its noise."""
        rates, noise, blocks = _means(correct[:, chosen], cells, self._blocks[chosen], size)
        # Blocks stand for independent rows only while there are more of them than units.
        rows = np.bincount(cells, minlength=size) * min(self._n_units / len(self.y), 1)
        rows = np.maximum(rows, blocks).clip(1)
        rate = np.nan_to_num(rates.mean(axis=0))
        cautious = (rate * rows + PSEUDO_ROWS) / (rows + 2 * PSEUDO_ROWS)
        lacking = np.sqrt((cautious * (1 - cautious) - rate * (1 - rate)).clip(0) / rows)
        draws = generator.standard_normal((size, REPLICATES))
        return rates, noise + (lacking[:, None] * draws).astype(np.float32)


def _generator(correct: np.ndarray) -> np.random.Generator:
    """Seeded by the model's own score, so that two models seldom share the noise that it draws."""
    return np.random.default_rng(int(correct.sum()))


def _polarised(rates: np.ndarray) -> np.ndarray:
    """Each rate moved to its class's nearer extreme: the same GAP, where noise inflates it most."""
    low, high = (extreme.reduce(rates, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
    return np.where(np.isnan(rates), np.nan, np.where(rates > (low + high) / 2, high, low))


def _means(values: np.ndarray, cells: np.ndarray, blocks: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Each cell's mean [seeds, cells], its noise [seeds, cells, replicates], and its blocks [cells]."""
    width = REPLICATES - 1
    places = cells.astype(np.int64) * width + blocks
    rows = np.bincount(places, minlength=size * width).reshape(size, width)
    sums = np.stack([np.bincount(places, one, size * width).reshape(size, width) for one in values])
    totals = rows.sum(axis=1)
    means = ratio(sums.sum(axis=2), totals)
    # A block that is a large part of its cell pulls the mean towards itself. Undo that.
    scale = np.sqrt(totals[:, None] * (totals[:, None] - rows)).clip(1)
    residuals = ((sums - rows * np.nan_to_num(means)[..., None]) / scale).astype(np.float32)
    noise = residuals.reshape(-1, width) @ _signs().T
    return means, noise.reshape(len(values), size, REPLICATES), np.count_nonzero(rows, axis=1)
