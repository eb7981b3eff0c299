"""How a mean over rows would move with another sample of them.

Rows are dealt into blocks, with each unit whole. A replicate gives every block's residuals a sign,
as in a wild bootstrap. The signs are the rows of a Hadamard matrix, so a few hundred replicates
have exactly the covariance of the blocks. All seeds and methods get the same signs, which pairs them.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import hadamard

from fairjax.metrics.tally import ratio
from fairjax.metrics.uncertainty import REPLICATES

BLOCKS = REPLICATES - 1


@cache
def _signs() -> np.ndarray:
    return hadamard(REPLICATES, np.float32)[:, 1:]


def deal(units: np.ndarray) -> np.ndarray:
    """Each row's block, from its unit's code."""
    return np.random.default_rng(0).permutation(max(units.max() + 1, BLOCKS))[units] % BLOCKS


def replicate(residuals: np.ndarray) -> np.ndarray:
    """From what each block adds to a figure, [..., blocks], to the figure's noise, [..., replicates]."""
    noise = residuals.astype(np.float32).reshape(-1, BLOCKS) @ _signs().T
    return noise.reshape(*residuals.shape[:-1], REPLICATES)


def block_means(sums: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From [..., blocks] sums and the rows behind them: the means, and their noise [..., replicates]."""
    totals = rows.sum(axis=-1, keepdims=True)
    means = ratio(sums.sum(axis=-1, keepdims=True), totals)
    # A block that is a large part of its cell pulls the mean towards itself. Undo that.
    scale = np.sqrt(totals * (totals - rows))
    return means[..., 0], replicate((sums - rows * np.nan_to_num(means)) / np.where(scale > 0, scale, 1))


@dataclass(frozen=True)
class Scored:
    """Rows as the figures of scores need them."""

    y: np.ndarray
    weight: np.ndarray
    blocks: np.ndarray
    n_units: int
    independence: float
    """Units per row."""

    def worth(self, rows: np.ndarray) -> float:
        """How many independent, unweighted rows hold as much evidence as these."""
        weight = self.weight[rows]
        kish = float(ratio(weight.sum() ** 2, np.square(weight).sum()))  # not BLAS, whose threads then spin
        blocks = float(np.count_nonzero(np.bincount(self.blocks[rows])))
        return max(kish * self.independence, min(kish, blocks))
