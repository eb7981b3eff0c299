"""Rates with their noise. Each kind is a pair of counts: the rows that count, out of which rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairjax.metrics.blocks import block_means
from fairjax.metrics.tally import Tally, ratio
from fairjax.metrics.uncertainty import REPLICATES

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


def recall(tally: Tally) -> Counts:
    return tally.hits, tally.rows


def false_positives(tally: Tally) -> Counts:
    return tally.predicted - tally.hits, tally.group_rows - tally.rows


def selection(tally: Tally) -> Counts:
    return tally.predicted, np.broadcast_to(tally.group_rows, tally.rows.shape)


def accuracy(tally: Tally) -> Counts:
    return tally.hits.sum(axis=-2, keepdims=True), tally.group_rows


def overlap(tally: Tally) -> Counts:
    """Jaccard's index J, from which F1 is 2J / (1 + J)."""
    return tally.hits, tally.rows + tally.predicted - tally.hits


def of_classes(classes: slice, *kinds: Kind) -> Kind:
    """The rates of these classes, one kind after the other."""

    def counts(tally: Tally) -> Counts:
        above, below = zip(*([one[..., classes, :] for one in kind(tally)] for kind in kinds), strict=True)
        return np.concatenate(above, axis=-2), np.concatenate(below, axis=-2)

    return counts


def noisy_rates(
    kind: Kind, by_block: Tally, squared: Tally | None, independence: float, generator: np.random.Generator
) -> Rates:
    """`by_block` has a column for each block. `squared` has one column, counted with squared weights."""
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
