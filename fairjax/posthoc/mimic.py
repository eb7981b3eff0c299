"""MiMiC (Singh, Ravfogel, Herzig, Aharoni, Cotterell and Kumaraguru 2024): steering by moment matching.

The hidden vectors h of each group are moved so that they get the mean μ and covariance Σ of the largest:

    r(h) = μ + (h − μ_g)·A,    A = Σ_g^(−½) (Σ_g^½ Σ Σ_g^½)^½ Σ_g^(−½)

Of all affine maps that do so, this moves the rows least. The head is then refitted to the steered rows.

Matching the groups as they are also removes the part of the class that goes with the group. With
`same_classes`, each group's moments are taken as if it had the classes' overall shares.
"""

from collections.abc import Mapping
from typing import ClassVar

import jax.numpy as jnp
import numpy as np

from fairjax import Adjustment, PostHoc, Rows, Trained, setting
from fairjax.nn import gate_mix
from fairjax.parts.settings import Entry
from fairjax.posthoc.linear import Linear, fit, pose

Moments = tuple[np.ndarray, np.ndarray]


def moments(hidden: np.ndarray, weight: np.ndarray) -> Moments:
    share = weight / weight.sum(dtype=float)
    centred = hidden - (mean := share @ hidden)
    return mean, (centred.T * share) @ centred


def steering(source: Moments, target: Moments, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrix and shift that take one mean and covariance to the other."""
    floor = ridge * (np.trace(target[1]) / len(target[1]) or 1) * np.eye(len(target[1]))
    root, inverse_root = _powers(source[1] + floor, 0.5, -0.5)
    (middle,) = _powers(root @ (target[1] + floor) @ root, 0.5)
    matrix = inverse_root @ middle @ inverse_root
    return matrix, target[0] - source[0] @ matrix


def _powers(matrix: np.ndarray, *exponents: float) -> list[np.ndarray]:
    values, axes = np.linalg.eigh(matrix)
    return [(axes * values.clip(np.finfo(float).tiny) ** exponent) @ axes.T for exponent in exponents]


def with_overall_classes(rows: Rows) -> np.ndarray:
    """Return weights under which each cell has its class's total. The rows' groups must be known."""
    cells = rows.g.astype(int) * (rows.y.max() + 1) + rows.y
    return rows.weight * np.bincount(rows.y, rows.weight)[rows.y] / np.bincount(cells, rows.weight)[cells]


class Mimic(PostHoc):
    rank = 110
    role: ClassVar[str] = "erase the group"
    excludes: ClassVar[Mapping[str, str]] = {
        "bayes-gate": "bayes-gate averages probabilities, which leaves no one hidden layer to steer"
    }

    covariance: bool = setting(True, "match the groups' covariances as well as their means")
    same_classes: bool = setting(False, "take each group's moments at the classes' overall shares")
    smoothing: float = setting(
        0.01,
        "added to each covariance's diagonal, as a share of the mean variance",
        low=1e-9,
        acts_if=("mimic.covariance", bool),
    )

    def fit(self, model: Trained) -> Adjustment:
        rows, setup = model.rows, model.setup
        hidden, known = np.asarray(model.outputs(rows.index).hidden), (rows.g >= 0) & (rows.weight > 0)
        projection, shift = self.maps(hidden[known], rows.take(known), setup.n_groups)
        steered = np.zeros_like(hidden)
        # A row of unknown group gets the mean of the groups' maps, as it will at prediction.
        for group, share in enumerate(np.asarray(gate_mix(jnp.asarray(rows.g), setup.n_groups)).T):
            inside = share > 0
            steered[inside] += share[inside, None] * (hidden[inside] @ projection[group] + shift[group])
        problem = pose(steered, rows.y, rows.weight.astype(np.float32), setup.n_classes)
        start = Linear(jnp.asarray(model.head["kernel"]), jnp.asarray(model.head["bias"]))
        head, _ = fit(steered, problem, np.eye(hidden.shape[1], dtype=np.float32), start)
        return Adjustment(projection=projection, shift=shift, head={"kernel": head.kernel, "bias": head.bias})

    def maps(self, hidden: np.ndarray, rows: Rows, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each group's matrix and shift.

        The largest group stays as it is, and so does one without rows.
        """
        weight, size = with_overall_classes(rows) if self.same_classes else rows.weight, hidden.shape[1]
        each = {group: moments(hidden[rows.g == group], weight[rows.g == group]) for group in set(rows.g)}
        projection = np.tile(np.eye(size, dtype=np.float32), (n_groups, 1, 1))
        shift, largest = np.zeros((n_groups, size), np.float32), np.bincount(rows.g).argmax()
        for group in each.keys() - {largest}:
            if self.covariance:
                projection[group], shift[group] = steering(each[group], each[largest], self.smoothing)
            else:
                shift[group] = each[largest][0] - each[group][0]
        return projection, shift


ENTRIES = {
    "mimic": Entry(
        Mimic().over(same_classes=(False, True)),
        "Steers each group's hidden vectors to the mean and covariance of the largest",
        "Singh et al. 2024",
        needs_group=True,
        uses_groups=True,
    ),
}
