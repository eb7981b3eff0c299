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

from fairjax import geometry
from fairjax.core.method import Rows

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
        eligible = (tile[:, None] != others) & _allowed(rows.g[tile, None], rows.g[others], criteria.among)
        kept = eligible & (distances >= _cutoffs(distances, eligible, criteria))
        columns, found = _draw(kept, draws, rng)
        exact = _ratios(own, candidates, columns, distances.argmax(axis=1), criteria.distance)
        index[tile] = rows.index[np.where(found, others[columns], tile[:, None])]
        ratio[tile] = np.where(found, exact, 0)
        n_kept += int(np.count_nonzero(kept))
        n_eligible += int(np.count_nonzero(eligible))
    return Partners(index, ratio, float(n_kept / n_eligible) if n_eligible else np.nan)


def _centre_and_scale(features: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.float32]:
    """The mean, and the RMS norm about it. In pieces, so that the features are never copied whole."""
    pieces = np.split(index, range(TILE, len(index), TILE))
    centre = np.sum([features[piece].sum(axis=0, dtype=np.float64) for piece in pieces], axis=0) / len(index)
    squares = sum(np.square(features[piece] - centre).sum() for piece in pieces)
    return centre.astype(np.float32), np.float32(np.sqrt(squares / len(index)) or 1)


def _allowed(own: np.ndarray, other: np.ndarray, among: str) -> np.ndarray:
    """By group. An unknown group is neither the same as another nor different from it."""
    if among == "any":
        return np.array(True)
    return (own == other if among == "same" else own != other) & (own >= 0) & (other >= 0)


def _cutoffs(distances: np.ndarray, eligible: np.ndarray, criteria: Criteria) -> np.ndarray:
    """Each row's least distance to a partner."""
    if criteria.rule == "max":
        return criteria.threshold * distances.max(axis=1, keepdims=True)
    ordered = np.sort(np.where(eligible, distances, np.inf), axis=1)
    counts = eligible.sum(axis=1, keepdims=True)
    dropped = np.minimum((criteria.threshold * counts + 1e-9).astype(int), np.maximum(counts - 1, 0))
    return np.take_along_axis(ordered, dropped, axis=1)


def _draw(kept: np.ndarray, draws: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Uniform draws of each row's true columns, and whether it has any."""
    n_rows, n_columns = kept.shape
    flat = np.flatnonzero(kept)
    bounds = np.searchsorted(flat, np.arange(n_rows + 1) * n_columns)[:, None]
    counts = np.diff(bounds, axis=0)
    places = bounds[:-1] + rng.integers(np.maximum(counts, 1), size=(n_rows, draws))
    return (flat.take(places, mode="clip") if len(flat) else places) % n_columns, counts > 0


@partial(jax.jit, static_argnames="distance")
def _ratios(own: Array, candidates: Array, columns: Array, farthest: Array, distance: str) -> Array:
    """M for the chosen pairs, from the formula for pairs, which is accurate at small angles too."""

    def of_row(row: tuple[Array, Array]) -> Array:
        distances = DISTANCES[distance](row[0], candidates[row[1]])
        return distances[1:] / jnp.maximum(distances.max(), 1e-30)

    return jax.lax.map(of_row, (own, jnp.column_stack([farthest, columns])))
