"""DMix's partners: a few draws from each row's set of distant rows, at any number of rows.

    M_ij = d_ij / max_k d_ik        S_i = {k ≠ i : M_ik ≥ T}, narrowed by group

Rows are taken a tile at a time. Above `pool` rows, each tile is compared with a random pool in
place of all rows, so time grows linearly. Every tile draws a new pool, because a shared pool would
make a few thousand rows the only partners.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fairjax import InputError, Rows, geometry
from fairjax.system.errors import blaming

TILE = 1024
ROUNDING = 1e-4
# All distances are kept if they cost no more than so many runs' pools, and take at most a gigabyte.
POOLS_KEPT, MOST_ROWS_KEPT = 4, 16384

DISTANCES: dict[str, Callable[..., Array]] = {
    "hyperbolic": geometry.hyperbolic_distance,
    "euclidean": geometry.euclidean_distance,
    "cosine": geometry.cosine_distance,
}


@dataclass(frozen=True)
class Distance:
    """One of `DISTANCES` by its name, or a user's function of two vectors."""

    kind: str | Callable[[Array, Array], Array] = "hyperbolic"
    curvature: float = 1.0

    def to_each(self, point: Array, others: Array) -> Array:
        if callable(self.kind):
            return jax.vmap(self.kind, (None, 0))(point, others)
        curved = (self.curvature,) if self.kind == "hyperbolic" else ()
        return DISTANCES[self.kind](point, others, *curved)

    def matrix(self, points: Array, others: Array) -> Array:
        if not callable(self.kind):
            return geometry.distance_matrix(points, others, self.kind, c=self.curvature, fast=True)
        with blaming("The function of dmix.distance, called with two vectors,"):
            matrix = _pair_by_pair(points, others, self)
        if matrix.ndim != 2 or not jnp.all(jnp.isfinite(matrix) & (matrix > -ROUNDING)):
            raise InputError(
                "The function of dmix.distance must return one finite number of at least 0 for two vectors."
            )
        return matrix


@partial(jax.jit, static_argnames="distance")
def _pair_by_pair(points: Array, others: Array, distance: Distance) -> Array:
    return jax.lax.map(lambda point: distance.to_each(point, others), points, batch_size=16)


@dataclass(frozen=True)
class Criteria:
    """The conditions that put a row into S_i."""

    threshold: float
    rule: str = "max"
    among: str = "any"


@dataclass(frozen=True)
class Partners:
    """[rows, draws] arrays in the order of `Rows`. A row whose S_i is empty has itself, at ratio 0."""

    index: np.ndarray
    """Positions in the data set."""
    ratio: np.ndarray
    kept_share: float
    """The share of the eligible pairs that pass the threshold, or NaN if no pair is eligible."""
    farthest: np.ndarray
    """[rows]: the position in the data set of the row whose distance divides the others."""


class RowSpace:
    """Some rows' centred and scaled features, and their distances. Seeds and thresholds can share it."""

    def __init__(self, features: np.ndarray, index: np.ndarray, distance: Distance, pool: int):
        self._features, self._index, self.distance = features, index, distance
        self._centre, self._scale = _centre_and_scale(features, index)
        self._points: Array | None = None
        self._matrix: Any = None
        memory, everyone = jax.local_devices()[0].memory_stats() or {}, np.arange(len(index))
        free = memory.get("bytes_limit", 0) - memory.get("bytes_in_use", 0)
        is_small = len(index) <= min(POOLS_KEPT * pool, MOST_ROWS_KEPT)
        if is_small or 4 * len(index) * features.shape[1] < free // 8:
            self._points = self.points(everyone)
        if is_small:
            strips = [self.distances(tile, everyone) for tile in _tiles(everyone)]
            self._matrix = strips[0].__array_namespace__().concatenate(strips)

    def points(self, which: np.ndarray) -> Array:
        if self._points is not None:
            return _take(self._points, which)
        features = self._features[self._index[which]].astype(np.float32, copy=False)
        return jax.device_put((features - self._centre) / self._scale)

    def planes(self, others: np.ndarray) -> np.ndarray:
        """Return each row, and then its `others`, as points in a plane: [rows, 1 + others, 2].

        Lengths and angles to the row are kept, and those settle every hyperbolic distance from it.
        """
        order = np.argsort(self._index, kind="stable")
        both = np.column_stack([np.arange(len(order)), order[np.searchsorted(self._index[order], others)]])
        pieces = []
        for piece in np.array_split(both, -(-len(both) // TILE)):
            points = np.asarray(self.points(piece), float)
            lengths = np.linalg.norm(points, axis=-1)
            along = np.einsum("rkd,rd->rk", points, points[:, 0]) / lengths[:, :1].clip(1e-30)
            pieces.append(np.stack([along, np.sqrt((lengths**2 - along**2).clip(0))], axis=-1))
        return np.concatenate(pieces, dtype=np.float32)

    def distances(self, tile: np.ndarray, others: np.ndarray) -> Any:
        """Return the distance matrix: on the accelerator, or in NumPy, which beats XLA on a CPU."""
        if self._matrix is not None:
            return self._matrix.take(tile, axis=0).take(others, axis=1)
        matrix = self.distance.matrix(self.points(tile), self.points(others))
        return np.asarray(matrix) if jax.default_backend() == "cpu" else matrix


def find_partners(
    space: RowSpace, rows: Rows, criteria: Criteria, draws: int, pool: int, rng: np.random.Generator
) -> Partners:
    """Draw partners independently and uniformly from each row's S_i."""
    n = len(rows)
    index, ratio = np.empty((n, draws), np.int32), np.empty((n, draws), np.float32)
    n_kept, n_eligible, farthest = 0, 0, np.empty(n, np.int32)
    for tile in _tiles(rng.permutation(n)):
        others = rng.choice(n, min(pool, n), replace=False)
        distances = space.distances(tile, others)
        near = distances.__array_namespace__().asarray
        eligible = geometry.allowed_pairs(near(rows.g[tile]), criteria.among, near(rows.g[others]))
        eligible &= near(tile[:, None]) != near(others)
        kept = geometry.eligible_partners(distances, criteria.threshold, eligible, criteria.rule)
        columns, found = geometry.sample_partners(rng, kept, draws)
        ends = space.points(tile), space.points(others)
        exact = _ratios(*ends, columns, far := np.asarray(distances.argmax(axis=1)), space.distance)
        farthest[tile] = rows.index[others[far]]
        index[tile] = rows.index[np.where(found, others[columns], tile[:, None])]
        ratio[tile] = np.where(found, exact, 0).clip(0, 1)  # a GPU's x / x may exceed 1
        n_kept, n_eligible = n_kept + int(kept.sum()), n_eligible + int(eligible.sum())
    return Partners(index, ratio, float(n_kept / n_eligible) if n_eligible else np.nan, farthest)


def _tiles(order: np.ndarray) -> np.ndarray:
    """Cut `order` into equal tiles, which share one compiled program. The last tile wraps round."""
    n_tiles = -(-len(order) // TILE)
    return np.resize(order, (n_tiles, -(-len(order) // n_tiles)))


@jax.jit
def _take(points: Array, which: np.ndarray) -> Array:
    return points[which]


def _centre_and_scale(features: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.float32]:
    """Compute the features' mean and RMS norm in pieces, so that they are never copied whole."""
    pieces = np.split(index, range(TILE, len(index), TILE))
    each = (geometry.centre_and_scale(features[piece].astype(float)) for piece in pieces)
    centres, scales = zip(*each, strict=True)
    sizes = list(map(len, pieces))
    centre = np.average(centres, axis=0, weights=sizes)
    squares = np.square(scales) + np.square(centres - centre).sum(axis=1)
    return centre.astype(np.float32), np.float32(np.sqrt(np.average(squares, weights=sizes)) or 1)


@partial(jax.jit, static_argnames="distance")
def _ratios(points: Array, candidates: Array, columns: Array, farthest: Array, distance: Distance) -> Array:
    """Compute M for the chosen pairs by the pairwise formula, which is accurate at small angles too."""

    def of_row(row: tuple[Array, Array]) -> Array:
        return geometry.ratio_matrix(distance.to_each(row[0], candidates[row[1]]))[1:]

    at_once = None if jax.default_backend() == "cpu" else TILE
    return jax.lax.map(of_row, (points, jnp.column_stack([farthest, columns])), batch_size=at_once)
