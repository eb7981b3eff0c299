"""Decision offsets per group, tuned on dev (Hardt, Price and Srebro 2016), for any number of classes.

A row of group g is given the class argmax_y (logit_y + o_gy). With two classes, that is a threshold
per group. Predictions are never randomised, so the recalls come close rather than equal.

Counts are steps in o, on which a search sticks or follows the noise. So the argmax is softened, and

    error + μ · mean_y Σ_g (recall_yg − mean_g recall_yg)²

is minimised for a rising series of μ. The selection rule then picks, by the true counts, among
these solutions and the unchanged model.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from fairjax import Adjustment, Candidates, Dev, PostHoc, Trained, setting

PRESSURES = (0, 0.3, 1, 3, 10, 30, 100)
# Keeps offsets that no dev row speaks against, such as those of an empty cell, near 0.
RIDGE = 1e-5


def soft_cost(
    flat: np.ndarray, scores: np.ndarray, y: np.ndarray, g: np.ndarray, pressure: np.ndarray
) -> tuple[float, np.ndarray]:
    """The cost of the offsets [groups, classes], flattened, and its gradient. `pressure` is μ per class."""
    offsets = flat.reshape(-1, scores.shape[1])
    shape = offsets.shape[::-1]
    chances = softmax(scores + offsets[g], axis=1)
    hits, cells = chances[np.arange(len(y)), y], y * shape[1] + g
    counts = np.bincount(cells, minlength=offsets.size).reshape(shape)
    sizes, filled = np.maximum(counts, 1), counts > 0
    recall = np.bincount(cells, hits, counts.size).reshape(shape) / sizes
    excess = filled * (recall - recall.sum(axis=1, keepdims=True) / filled.sum(axis=1, keepdims=True).clip(1))
    cost = 1 - hits.mean() + pressure @ np.sum(excess**2, axis=1) + RIDGE * flat @ flat

    by_hit = (2 * pressure[:, None] * excess / sizes - 1 / len(y))[y, g]
    by_score = (by_hit * hits)[:, None] * (np.eye(shape[0])[y] - chances)
    return cost, (np.eye(shape[1])[g].T @ by_score).ravel() + 2 * RIDGE * flat


def offset_path(
    scores: np.ndarray, y: np.ndarray, g: np.ndarray, n_groups: int, classes: np.ndarray
) -> Iterator[np.ndarray]:
    """Offsets from the most accurate to the fairest in the `classes` that a mask marks."""
    flat = np.zeros(n_groups * scores.shape[1])
    for pressure in PRESSURES:
        arguments = (scores, y, g, pressure * classes / classes.sum())
        flat = minimize(soft_cost, flat, arguments, "L-BFGS-B", jac=True, options={"maxiter": 40}).x
        yield flat.reshape(n_groups, -1)


class Thresholds(PostHoc):
    rank = 120

    softness: float = setting(
        0.15, "of the argmax during the search, as a share of the usual winning margin", low=1e-3, high=10
    )

    def candidates(self, model: Trained, fitted: None, dev: Dev) -> Candidates:
        n_classes, n_groups, rows = model.setup.n_classes, model.setup.n_groups, dev.rows
        logits, used = (
            np.asarray(model.outputs(rows.index).logits),
            (rows.y < n_classes) & (rows.g < n_groups),
        )
        aims = [np.ones(n_classes, bool)]
        if model.setup.positive in range(n_classes):
            aims.append(np.arange(n_classes) == model.setup.positive)
        found = [np.zeros((n_groups, n_classes))]
        if used.any():
            unit = self.softness * max(float(np.median(np.diff(np.sort(logits[used])[:, -2:]))), 1e-6)
            for aim in aims:
                path = offset_path(logits[used] / unit, rows.y[used], rows.g[used], n_groups, aim)
                found += [unit * offsets for offsets in path]
        # A group that training never saw gets the mean of the others' offsets.
        return Candidates(
            len(found),
            lambda n: Adjustment(offsets=found[n], details={"largest_offset": abs(found[n]).max()}),
            lambda n: logits + np.vstack([found[n], found[n].mean(axis=0)])[np.minimum(rows.g, n_groups)],
        )
