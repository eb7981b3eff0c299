"""Rates with their noise, and intervals for the gaps and worst cells among them.

The replicates of all cells would take gigabytes, so the noise comes one group at a time.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fairjax.metrics.tally import Tally, ratio, rms, spread
from fairjax.metrics.uncertainty import REPLICATES, Estimate, block_means, share_margins, undefined

# A cell's noise is at least what it would be with this many more hits and as many more misses
# (Agresti and Coull 1998). Otherwise five hits in five rows would count as certain.
PSEUDO_ROWS = 2

Counts = tuple[np.ndarray, np.ndarray]
Kind = Callable[[Tally], Counts]


class Rates(NamedTuple):
    values: np.ndarray
    """[seeds, rates]."""
    noise: np.ndarray
    """[seeds, rates, replicates]."""


@dataclass(frozen=True)
class Rate:
    """A share of some rows, for each class and group."""

    name: str
    counts: Kind
    """Returns its numerator and its denominator."""
    higher_is_better: bool | None = True
    """For the group. None if that depends on whether the class is an advantage."""

    def of(self, tally: Tally) -> np.ndarray:
        return ratio(*self.counts(tally))


RECALL = Rate("recall", lambda n: (n.hits, n.rows))
FALSE_POSITIVES = Rate("false positives", lambda n: (n.predicted - n.hits, n.group_rows - n.rows), False)
SELECTION = Rate("selection", lambda n: (n.predicted, np.broadcast_to(n.group_rows, n.rows.shape)), None)
PRECISION = Rate("precision", lambda n: (n.hits, n.predicted))
ACCURACY = Rate("accuracy", lambda n: (n.hits.sum(axis=-2, keepdims=True), n.group_rows))
JACCARD = Rate("Jaccard's index", lambda n: (n.hits, n.rows + n.predicted - n.hits))


def of_classes(classes: slice, rates: Iterable[Rate]) -> Kind:
    """Return the counts of these classes, for one rate after the other."""

    def counts(tally: Tally) -> Counts:
        each = ([one[..., classes, :] for one in rate.counts(tally)] for rate in rates)
        above, below = zip(*each, strict=True)
        return np.concatenate(above, axis=-2), np.concatenate(below, axis=-2)

    return counts


def noisy_rates(
    kind: Kind, by_block: Tally, squared: Tally | None, independence: float, generator: np.random.Generator
) -> Rates:
    """Return rates with their noise. `by_block` has a column per block; `squared` has squared weights."""
    sums, sizes = kind(by_block)
    rates, noise = block_means(sums, sizes)
    rows = sizes.sum(axis=-1)
    if squared is not None:
        rows = np.nan_to_num(ratio(rows**2, kind(squared)[1][..., 0]))
    # Blocks stand for independent rows only while there are more of them than units.
    rows = np.maximum(rows * independence, np.minimum(np.count_nonzero(sizes, axis=-1), rows)).clip(1)
    rate = np.nan_to_num(rates.mean(axis=0))
    cautious = (rate * rows + PSEUDO_ROWS) / (rows + 2 * PSEUDO_ROWS)
    lacking = np.sqrt((cautious * (1 - cautious) - rate * (1 - rate)).clip(0) / rows)
    draws = generator.standard_normal((len(rate), REPLICATES))
    return Rates(rates, noise + (lacking[..., None] * draws).astype(np.float32))


# The true differences between groups are tried at these shares of the measured ones.
SHARES = np.linspace(0, 1, 9)
# Differences this many times as large make a gap linear in the noise.
MAGNIFIED = 100


def largest(gaps: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(gaps, axis=-1)


def gap_estimate(
    rates: np.ndarray, noises: Iterable[np.ndarray], combine: Callable[[np.ndarray], np.ndarray], n_units: int
) -> Estimate:
    """Estimate a gap from `rates` [seeds, groups, classes]. `combine` is `rms` or `largest`.

    Noise can only add to a true gap of 0, so the lower limit comes from inverting a test. It is the
    least gap, among shrunken copies of the measured differences, from which noise could have led to
    the measured value. A gap is convex, so its tangent gives a safe upper limit.
    """
    by_seed = combine(spread(rates.transpose(0, 2, 1)))
    if np.isnan(by_seed).any():
        return undefined(len(rates))
    polarised = _polarised(rates, None if combine is rms else by_seed[:, None, None])
    truths = np.stack([rates, MAGNIFIED * rates, *(share * polarised for share in SHARES)], dtype=np.float32)
    variances = []

    def replicated() -> Iterator[np.ndarray]:
        for group, noise in enumerate(noises):
            variances.append(noise.mean(axis=0).var(axis=-1))
            yield truths[:, :, group, :, None] + noise

    gaps = gaps_of(replicated(), np.isfinite(rates[0]).sum(axis=0) > 1, combine).mean(axis=1)
    measured, tangent, shrunken = gaps[0], gaps[1] - MAGNIFIED * by_seed.mean(), gaps[2:]

    def margins(critical: float) -> tuple[float, float]:
        reached = np.maximum.accumulate(shrunken.mean(axis=1) + critical * shrunken.std(axis=1))
        share = np.interp(by_seed.mean(), reached, SHARES)
        above = max(tangent.mean(), 0) + critical * tangent.std()
        if combine is not rms:  # the truly widest pair may be a noisy one that looks narrow
            mean, variance = rates.mean(axis=0), np.stack(variances)
            pairs = mean[:, None] - mean + critical * np.sqrt(variance[:, None] + variance)
            above = max(above, np.fmax.reduce(pairs[~np.eye(len(mean), dtype=bool)], None) - by_seed.mean())
        return (1 - share) * by_seed.mean(), above

    share = np.interp(by_seed.mean(), np.maximum.accumulate(shrunken.mean(axis=1)), SHARES)
    bias = max(measured.mean() - by_seed.mean(), 0), by_seed.mean() - share * by_seed.mean()
    return Estimate(by_seed, measured, n_units, (0, 1), margins, bias)


def gaps_of(
    rates: Iterator[np.ndarray], compared: np.ndarray, combine: Callable[[np.ndarray], np.ndarray] = rms
) -> np.ndarray:
    """Return the `compared` classes' gap [..., replicates], from each group's [..., classes, replicates]."""
    low = next(rates)
    high = low.copy()
    for of_group in rates:
        np.fmin(low, of_group, out=low)
        np.fmax(high, of_group, out=high)
    return combine((high - low)[..., compared, :].swapaxes(-1, -2)).astype(float)


def _polarised(rates: np.ndarray, width: np.ndarray | None) -> np.ndarray:
    """Return rates with the same gap, placed where noise inflates it most.

    Each rate moves to its class's nearer extreme. With `width`, every class's extremes are that far apart.
    """
    low, high = (extreme.reduce(rates, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
    top = high if width is None else low + width
    return np.where(np.isnan(rates), np.nan, np.where(rates > (low + high) / 2, top, low))


def least_ratio(rates: np.ndarray) -> np.ndarray:
    """Return the lowest rate over the highest along the last axis, or NaN with fewer than two or all 0."""
    quotient = ratio(np.fmin.reduce(rates, axis=-1), np.fmax.reduce(rates, axis=-1))
    return np.where(np.isfinite(rates).sum(axis=-1) >= 2, quotient, np.nan)


def ratio_estimate(groups: Iterable[Rates], n_units: int) -> Estimate:
    """Estimate the least ratio between two groups' rates, in any class.

    Each pair's limits combine the two rates' Wilson limits on the log scale (Zou and Donner 2008). As in
    `worst_estimate`, only the upper limit needs Bonferroni's correction, over the contending pairs.
    """
    values, errors, low, high = [], [], np.array(np.nan), np.array(np.nan)
    for of_group in groups:
        values.append(of_group.values)
        errors.append(of_group.noise.std(axis=-1))
        noisy = (of_group.values[..., None] + of_group.noise).clip(0, 1)
        low, high = np.fmin(low, noisy), np.fmax(high, noisy)
    rates, error = np.stack(values, axis=-1), np.stack(errors, axis=-1)
    by_seed = np.fmin.reduce(least_ratio(rates), axis=-1)
    first, second = np.nonzero(~np.eye(rates.shape[-1], dtype=bool))

    def limits(critical: Any) -> tuple[np.ndarray, np.ndarray]:
        below, above = share_margins(rates, error, critical)
        with np.errstate(divide="ignore", invalid="ignore"):
            logs, top = np.log(rates), np.log(rates + above)
            down, up = logs - np.log((rates - below).clip(0)), top - logs
            centre = logs[..., first] - logs[..., second]
            lower = centre - np.hypot(down[..., first], up[..., second])
            lower = np.where(rates[..., first] == 0, -np.inf, lower)
            # A rate of 0 has no logarithm, so its upper limit stands in.
            stand_in = top[..., first] - (logs - down)[..., second]
            upper = np.fmin(centre + np.hypot(up[..., first], down[..., second]), stand_in)
        return np.exp(lower).reshape(len(rates), -1), np.exp(upper).reshape(len(rates), -1)

    def margins(critical: float) -> tuple[float, float]:
        lower, upper = limits(critical)
        contenders = (lower <= np.fmin.reduce(upper, axis=1, keepdims=True, initial=1)).sum(axis=1)
        upper = limits(_corrected(critical, contenders)[:, None, None])[1]
        least, most = (np.fmin.reduce(one, axis=1, initial=1) for one in (lower, upper))
        return (by_seed - least).mean(), (most - by_seed).mean()

    replicates = np.nan_to_num(np.fmin.reduce(ratio(low, high), axis=1), nan=1).mean(axis=0)
    return Estimate(by_seed, replicates.astype(float), n_units, (0, 1), margins)


def _corrected(critical: float, tests: np.ndarray) -> np.ndarray:
    """Return the critical value after Bonferroni's correction."""
    return np.fmax(-ndtri(ndtr(-min(critical, 30)) / tests.clip(1)), critical)


def worst_estimate(groups: Iterable[Rates], n_units: int) -> Estimate:
    """Estimate the lowest of all rates.

    The lowest of their lower limits is at most that of the truly worst, so it needs no correction. The
    upper limit must hold for every rate that could be the worst, and gets Bonferroni's.
    """
    values, errors, lowest = [], [], np.full(REPLICATES, np.nan)
    for of_group in groups:
        values.append(of_group.values)
        errors.append(of_group.noise.std(axis=-1))
        lowest = np.fmin(lowest, np.fmin.reduce(of_group.values[..., None] + of_group.noise, axis=1))
    rates, error = np.concatenate(values, axis=1), np.concatenate(errors, axis=1)
    by_seed = np.fmin.reduce(rates, axis=1)

    def margins(critical: float) -> tuple[float, float]:
        below, above = share_margins(rates, error, critical)
        contenders = (rates - below <= np.fmin.reduce(rates + above, axis=1, keepdims=True)).sum(axis=1)
        strict = _corrected(critical, contenders)
        high = np.fmin.reduce(rates + share_margins(rates, error, strict[:, None])[1], axis=1)
        return (by_seed - np.fmin.reduce(rates - below, axis=1)).mean(), (high - by_seed).mean()

    return Estimate(by_seed, lowest.mean(axis=0), n_units, (0, 1), margins)
