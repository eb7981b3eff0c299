"""DMix's partners: a few draws from each row's set of distant rows, without an N×N matrix.

    M_ij = d_ij / max_k d_ik        S_i = {k ≠ i : M_ik ≥ T}, narrowed by group

Rows are taken a tile at a time. Above `pool` rows, each tile meets a random pool in place of all
rows, so time grows linearly. Every tile draws its own pool: with one for all, a few thousand rows
would be the only partners.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fairjax import Rows, geometry

TILE = 1024

DISTANCES: dict[str, Callable[[Array, Array], Array]] = {
    "hyperbolic": geometry.hyperbolic_distance,
    "euclidean": geometry.euclidean_distance,
    "cosine": geometry.cosine_distance,
}


@dataclass(frozen=True)
class Criteria:
    """What puts a row into S_i."""

    threshold: float
    rule: str = "max"
    among: str = "any"
    distance: str = "hyperbolic"


@dataclass(frozen=True)
class Partners:
    """[rows, draws] arrays in the order of `Rows`. A row whose S_i is empty has itself, at ratio 0."""

    index: np.ndarray
    """Positions in the data set."""
    ratio: np.ndarray
    kept_share: float
    """Of the pairs that the groups allow, those that pass the threshold. NaN if they allow none."""


def find_partners(
    features: np.ndarray, rows: Rows, criteria: Criteria, draws: int, pool: int, rng: np.random.Generator
) -> Partners:
    """Independent, uniform draws from each row's S_i. Only the features of `rows` are read."""
    n = len(rows)
    centre, scale = _centre_and_scale(features, rows.index)

    def points(which: np.ndarray) -> Array:
        return jax.device_put((features[rows.index[which]].astype(np.float32, copy=False) - centre) / scale)

    index, ratio = np.empty((n, draws), np.int32), np.empty((n, draws), np.float32)
    n_kept = n_eligible = 0
    n_tiles = -(-n // TILE)
    # Equal tiles share one compiled program, so the last one wraps round by a few rows.
    for tile in np.resize(rng.permutation(n), (n_tiles, -(-n // n_tiles))):
        others = rng.choice(n, min(pool, n), replace=False)
        own, candidates = points(tile), points(others)
        distances = np.asarray(geometry.distance_matrix(own, candidates, criteria.distance, fast=True))
        eligible = (tile[:, None] != others) & geometry.allowed_pairs(
            rows.g[tile], criteria.among, rows.g[others]
        )
        kept = geometry.eligible_partners(distances, criteria.threshold, eligible, criteria.rule)
        columns, found = geometry.sample_partners(rng, kept, draws)
        exact = _ratios(own, candidates, columns, distances.argmax(axis=1), criteria.distance)
        index[tile] = rows.index[np.where(found, others[columns], tile[:, None])]
        ratio[tile] = np.where(found, exact, 0)
        n_kept += int(np.count_nonzero(kept))
        n_eligible += int(np.count_nonzero(eligible))
    return Partners(index, ratio, float(n_kept / n_eligible) if n_eligible else np.nan)


def _centre_and_scale(features: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.float32]:
    """Pooled from pieces, so that the features are never copied whole."""
    pieces = np.split(index, range(TILE, len(index), TILE))
    centres, scales = zip(
        *(geometry.centre_and_scale(features[piece].astype(float)) for piece in pieces), strict=True
    )
    sizes = list(map(len, pieces))
    centre = np.average(centres, axis=0, weights=sizes)
    squares = np.square(scales) + np.square(centres - centre).sum(axis=1)
    return centre.astype(np.float32), np.float32(np.sqrt(np.average(squares, weights=sizes)) or 1)


@partial(jax.jit, static_argnames="distance")
def _ratios(own: Array, candidates: Array, columns: Array, farthest: Array, distance: str) -> Array:
    """M for the chosen pairs, from the formula for pairs, which is accurate at small angles too."""

    def of_row(row: tuple[Array, Array]) -> Array:
        return geometry.ratio_matrix(DISTANCES[distance](row[0], candidates[row[1]]))[1:]

    return jax.lax.map(of_row, (own, jnp.column_stack([farthest, columns])))
