"""Intervals that cover both the seeds and the sampling of test rows.

Rows are dealt into blocks, with each unit whole. A replicate gives every block's residuals a sign,
as in a wild bootstrap. The signs are the rows of a Hadamard matrix, so a few hundred replicates
have exactly the covariance of the blocks. All seeds and methods get the same signs, which pairs them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import hadamard
from scipy.special import chdtri, stdtrit

from fairjax.metrics.tally import ratio
from fairjax.system.threads import one_blas_thread

ALPHA = 0.05
# For a question with one side, an interval at this level errs 5% of the time.
ONE_SIDED = 2 * ALPHA
REPLICATES = 512


ENDS = ("", "_low", "_high")
"""What follows a metric's name in the columns of its value and its two limits."""


class Interval(NamedTuple):
    """Of numbers, or of arrays of one shape."""

    value: Any
    low: Any
    high: Any

    def columns(self, name: str) -> dict[str, Any]:
        return {name + end: one for end, one in zip(ENDS, self, strict=True)}

    @property
    def verdict(self) -> str:
        """For a difference: on which side of 0 it lies."""
        return "lower" if self.high < 0 else "higher" if self.low > 0 else "unclear"


@dataclass(frozen=True)
class Estimate:
    """A metric's mean over seeds, with what is known about its noise."""

    by_seed: np.ndarray
    replicates: np.ndarray
    """The mean, up to a constant, on each replicate of the rows."""
    n_units: int
    limits: tuple[float, float]
    skewed_margins: Callable[[float], tuple[float, float]] | None = None
    bias: tuple[float, float] | None = None
    """For a gap: how much noise adds to it if the groups differ as measured, and at the worst."""

    def margins(self, critical: float) -> tuple[float, float]:
        """Return the margins below and above the mean, for this many standard errors of the rows."""
        if self.skewed_margins:
            return self.skewed_margins(critical)
        return critical * self.replicates.std(), critical * self.replicates.std()

    def interval(self, alpha: float = ALPHA) -> Interval:
        value, seed_error = self.by_seed.mean(), _standard_error(self.by_seed)
        of_seeds, of_rows, pooled = stdtrit(_degrees_of_freedom(self), 1 - alpha / 2)
        # Giving each part its own t is always safe (Banerjee 1960), and at times narrower.
        below, above = np.minimum(
            np.hypot(self.margins(pooled), pooled * seed_error),
            np.hypot(self.margins(of_rows), of_seeds * seed_error),
        )
        return Interval(float(value), *np.clip([value - below, value + above], *self.limits).tolist())

    def over_rows(self) -> "Estimate":
        """Drop the variance over seeds, for models that are trained already."""
        return replace(self, by_seed=self.by_seed.mean(keepdims=True))

    def minus(self, other: "Estimate") -> "Estimate":
        """Return the difference on the same rows, with the seeds paired too if there are as many.

        Each limit combines the two margins that push it, and their correlation (Zou and Donner 2008).
        Those of two gaps each allow for the worst bias, though the biases mostly cancel. So the paired noise,
        with an allowance for the difference in bias, serves where it is narrower.
        """
        scale = self.replicates.std() * other.replicates.std()
        covariance = np.cov(self.replicates, other.replicates, ddof=0)[0, 1]
        correlation = covariance / scale if scale > 0 else 0.0

        def margins(critical: float) -> tuple[float, float]:
            mine, others = np.array(self.margins(critical)), np.array(other.margins(critical))[::-1]
            below, above = np.sqrt((mine**2 + others**2 - 2 * correlation * mine * others).clip(0))
            if self.bias is None or other.bias is None:
                return below, above
            noise = critical * (self.replicates - other.replicates).std()
            down, up = noise + _excess(self.bias, other.bias), noise + _excess(other.bias, self.bias)
            return min(below, down), min(above, up)

        span = self.limits[1] - self.limits[0]
        difference = _seed_differences(self.by_seed, other.by_seed), self.replicates - other.replicates
        return Estimate(*difference, self.n_units, (-span, span), margins)


def _excess(bias: tuple[float, float], other: tuple[float, float]) -> float:
    """Return by how much one gap's bias may exceed another's. experiments/coverage.py checks the factors."""
    return max(0, max(bias) / 2 - other[0], 1.5 * (max(bias) - max(other)))


def undefined(n_seeds: int) -> Estimate:
    return Estimate(np.full(n_seeds, np.nan), np.full(REPLICATES, np.nan), 1, (0, 1))


def share_margins(share: Any, error: Any, critical: Any) -> tuple[Any, Any]:
    """Return Wilson's (1927) margins for a share, on as many rows as would give this standard error."""
    inside = np.maximum(np.minimum(share, 1 - share), np.minimum(error, 0.5)).clip(1e-12)
    pull = critical**2 * error**2 / (inside * (1 - inside))
    shift = pull * (0.5 - share) / (1 + pull)
    half = np.sqrt((pull * share * (1 - share) + pull**2 / 4).clip(0)) / (1 + pull)
    return half - shift, half + shift


def share_estimate(by_seed: np.ndarray, noise: np.ndarray, n_units: int) -> Estimate:
    """Estimate a metric between 0 and 1 that is smooth in the rows."""
    return Estimate(by_seed, noise, n_units, (0, 1), partial(share_margins, by_seed.mean(), noise.std()))


def _standard_error(by_seed: np.ndarray) -> float:
    """Return the standard error over seeds. With one seed it is 0, and the interval is about that model."""
    return float(by_seed.std(ddof=1) / np.sqrt(len(by_seed))) if len(by_seed) > 1 else 0.0


def _seed_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Subtract paired seeds. Unpaired ones give as many stand-ins as the fewer, with Welch's error."""
    if (n := min(len(first), len(second))) == 1 or len(first) == len(second):
        return first - second
    error, steps = np.hypot(_standard_error(first), _standard_error(second)), np.linspace(-1, 1, n)
    return first.mean() - second.mean() + error * steps / _standard_error(steps)


def _degrees_of_freedom(estimate: Estimate) -> np.ndarray:
    """Return the degrees of freedom of the seeds, of the units, and Welch and Satterthwaite's for both."""
    degrees = np.array([max(len(estimate.by_seed) - 1, 1), estimate.n_units - 1 or np.nan])
    # A few seeds may agree by chance, so their share is judged by their variance's upper quartile.
    of_seeds = _standard_error(estimate.by_seed) ** 2 * degrees[0] / chdtri(degrees[0], 0.75)
    variances = np.array([of_seeds, estimate.replicates.var()])
    pooled = variances.sum() ** 2 / (variances**2 / degrees).sum() if variances.sum() > 0 else np.inf
    return np.append(degrees, pooled)


BLOCKS = REPLICATES - 1


@cache
def _signs() -> np.ndarray:
    return hadamard(REPLICATES, np.float32)[:, 1:]


def replicate(residuals: np.ndarray) -> np.ndarray:
    """Turn each block's contribution to a metric, [..., blocks], into its noise, [..., replicates]."""
    with one_blas_thread():
        noise = residuals.astype(np.float32).reshape(-1, BLOCKS) @ _signs().T
    return noise.reshape(*residuals.shape[:-1], REPLICATES)


def block_means(sums: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means of [..., blocks] sums over their rows, and their noise, [..., replicates]."""
    totals = rows.sum(axis=-1, keepdims=True)
    means = ratio(sums.sum(axis=-1, keepdims=True), totals)
    # A block that is a large part of its cell pulls the mean towards itself. Undo that.
    scale = np.sqrt(totals * (totals - rows))
    return means[..., 0], replicate((sums - rows * np.nan_to_num(means)) / np.where(scale > 0, scale, 1))
