"""LEACE (Belrose et al. 2023): the least change to the hidden layer that hides the group from linear models.

With W the whitening matrix of the hidden vectors h, and Π the orthogonal projection onto the
columns of W·Cov(h, z),

    r(h) = h − W⁺ Π W (h − mean h)

has Cov(r(h), z) = 0. Plainly, z is the one-hot group, and all groups get the same mean. That also
erases the part of the class that goes with the group. With `by_class`, z_yg = [y]·([g] − p(g | y)),
and the groups get the same mean within each class. Either way r is one affine map, so it needs
neither class nor group at prediction. The head stays as it was trained.

The authors' library whitens with a shrunk covariance, and leaves out of Π the directions whose singular
value is below 0.01. Those are `shrink` and `cutoff`. Only the second leaves any correlation behind.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from fairjax import Adjustment, PostHoc, Trained, setting
from fairjax.parts.settings import Entry
from fairjax.system.doubles import in_float64

# Directions with less than this share of the largest variance hold only float32's rounding.
NEGLIGIBLE = 1e-10


def group_concept(g: np.ndarray, strata: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return z: a column per stratum and group, with each row's one-hot group less its stratum's mean."""
    groups = g[:, None] == np.unique(g)
    columns = []
    for inside in (strata == stratum for stratum in np.unique(strata)):
        columns.append(
            inside[:, None] * (groups - np.average(groups[inside], axis=0, weights=weight[inside]))
        )
    return np.hstack(columns)


def shrunk(variances: np.ndarray, n_rows: float) -> np.ndarray:
    """Return a sample covariance's eigenvalues, drawn to their mean by the optimal linear shrinkage."""
    spread = np.sum((variances - variances.mean()) ** 2)
    noise = min(variances.sum() ** 2 / n_rows / spread, 1) if spread > 0 else 0
    return (1 - noise) * variances + noise * variances.mean()


def _moments(hidden: Any, concept: Any, share: Any) -> tuple[Any, Any, Any]:
    mean = share @ hidden
    centred = hidden - mean
    weighted = centred.T * share
    return mean, weighted @ centred, weighted @ concept


def eraser(
    hidden: Any, concept: np.ndarray, weight: np.ndarray, shrink: bool = False, cutoff: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the projection and shift for which r(h) = h @ projection + shift."""
    share = weight / weight.sum(dtype=float)
    mean, covariance, with_concept = in_float64(_moments, hidden, concept, share)
    variances, axes = np.linalg.eigh(covariance)
    if shrink:
        variances = shrunk(variances, n_rows=1 / (share @ share))  # unequal weights leave fewer in effect
    kept = variances > NEGLIGIBLE * variances.max()
    axes, scales = axes[:, kept], np.sqrt(variances[kept])
    directions, sizes, _ = np.linalg.svd((axes / scales).T @ with_concept, full_matrices=False)
    erased = directions[:, sizes > max(cutoff, 1e-8 * sizes.max(initial=0))]
    removal = (axes / scales) @ erased @ erased.T @ (axes * scales).T
    return np.eye(len(mean)) - removal, mean @ removal


class Leace(PostHoc):
    rank = 110
    role: ClassVar[str] = "erase the group"
    excludes: ClassVar[Mapping[str, str]] = {
        "bayes-gate": "bayes-gate averages probabilities, which leaves no one hidden layer to erase from"
    }

    by_class: bool = setting(True, "erase only what tells the groups apart within a class")
    shrink: bool = setting(True, "shrink the hidden layer's covariance before whitening", implied=False)
    cutoff: float = setting(
        0.01, "leave directions whose whitened covariance with the group is less", low=0, implied=0.0
    )

    def fit(self, model: Trained) -> Adjustment:
        rows = model.rows.take((model.rows.g >= 0) & (model.rows.weight > 0))
        concept = group_concept(rows.g, rows.y * self.by_class, rows.weight)
        hidden = model.outputs(rows.index, on_device=True).hidden
        projection, shift = eraser(hidden, concept, rows.weight, self.shrink, self.cutoff)
        rank = round(len(shift) - float(np.trace(projection)))
        return Adjustment(projection=projection, shift=shift, details={"rank": rank})


ENTRIES = {
    "leace": Entry(
        Leace().over(by_class=(False, True)),
        "Closed-form linear erasure of the group from the hidden layer",
        "Belrose et al. 2023",
        effect="erases traces of the group from what the network has learnt",
        uses_groups=True,
    ),
}
