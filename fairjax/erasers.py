"""Linear concept erasure on plain arrays. The post-hoc steps `leace` and `inlp` use the same fits.

>>> import numpy as np
>>> group = np.arange(1000) % 2
>>> x = np.random.default_rng(0).normal(size=(1000, 4)) + group[:, None]
>>> erased = leace(x, group)(x)
>>> bool(np.allclose(erased[group == 0].mean(axis=0), erased[group == 1].mean(axis=0), atol=1e-5))
True
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from fairjax.intake.containers import check_aligned
from fairjax.intake.matrices import as_matrix
from fairjax.intake.roles import ColumnSpec
from fairjax.metrics.arguments import group_codes, needed, read_arrays, weights
from fairjax.posthoc.inlp import pose_each, removals
from fairjax.posthoc.leace import eraser, group_concept
from fairjax.system.errors import InputError

__all__ = ["Eraser", "inlp", "leace"]


class Eraser(NamedTuple):
    """The affine map `x @ projection + shift`. It is a pytree, and works under any JAX transformation."""

    projection: np.ndarray
    shift: np.ndarray

    def __call__(self, x: Any) -> Any:
        return x @ self.projection + self.shift

    @property
    def rank(self) -> int:
        """The number of directions that it removes."""
        return round(len(self.shift) - float(np.trace(self.projection)))


def leace(
    x: ArrayLike,
    group: ArrayLike,
    *,
    within: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    shrink: bool = True,
    cutoff: float = 0.01,
) -> Eraser:
    """Fit the least change to `x` that gives all groups the same mean (Belrose et al. 2023).

    Args:
        x: [rows, width] vectors.
        group: Each row's group, or a table whose rows stand for intersections.
        within: Each row's class. With it, only what tells the groups apart within a class is erased.
        sample_weight: How much each row counts.
        shrink: Whiten with a shrunk covariance, which is steadier on few rows.
        cutoff: Leave the directions whose whitened covariance with the group is less than this.
    """
    matrix, g, strata, weight = _read(x, group, within, sample_weight)
    projection, shift = eraser(matrix, group_concept(g, strata, weight), weight, shrink, cutoff)
    return Eraser(projection.astype(np.float32), shift.astype(np.float32))


def inlp(
    x: ArrayLike,
    group: ArrayLike,
    *,
    within: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    max_rank: int = 300,
    ridge: float = 1.0,
) -> Eraser:
    """Fit an orthogonal projection by iterative nullspace projection (Ravfogel et al. 2020).

    Each round fits a logistic regression for the group and removes its direction, until one finds nothing.

    Args:
        x: As for `leace`, and so are `group`, `within` and `sample_weight`.
        max_rank: The most directions to remove.
        ridge: The regressions' L2 penalty, which is scikit-learn's 1/C.
    """
    if max_rank < 1 or not ridge > 0:
        raise InputError(f"max_rank and ridge must be above 0, not {max_rank} and {ridge}.")
    matrix, g, strata, weight = _read(x, group, within, sample_weight)
    hidden, projection = jnp.asarray(matrix[None]), np.eye(matrix.shape[1], dtype=np.float32)
    scopes = ((weight * (strata == stratum)).astype(np.float32)[None] for stratum in np.unique(strata))
    probing = [pose_each(hidden, g[None], scope, int(g.max()) + 1, ridge) for scope in scopes]
    for _, after in removals(hidden, probing, max_rank):
        projection = after[0]
    return Eraser(projection, np.zeros(len(projection), np.float32))


def _read(x: Any, group: Any, within: Any, sample_weight: Any) -> tuple[np.ndarray, ...]:
    """Return the vectors, groups, classes and weights of the rows that have any weight."""
    matrix = as_matrix(x, "The vectors")
    check_aligned([x, group, within, sample_weight], [])

    def roles(column: Any) -> Any:
        spec = ColumnSpec(label=range(len(matrix)), group=column, sample_weight=sample_weight)
        return read_arrays(spec, "x")

    (g, groups), weight = group_codes(read := roles(needed(group))), weights(read)
    weight = np.ones(len(g)) if weight is None else weight
    for values in map(set, zip(*(groups[code] for code in np.unique(g[weight > 0])), strict=True)):
        if -1 in values and -2 not in values and values != {-1, 1}:
            raise InputError(
                "group has -1 beside codes from 0. If it means unknown, fit the eraser without those rows. "
                "If it is a group, give it another name."
            )
    strata = 0 * g if within is None else group_codes(roles(within))[0]
    return tuple(array[weight > 0] for array in (matrix, g, strata, weight))
