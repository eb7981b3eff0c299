"""Decision offsets per group, tuned on dev (Hardt, Price and Srebro 2016), for any number of classes.

A row of group g is given the class argmax_y (logit_y + o_gy). With two classes, that is a threshold
per group. Predictions are never randomised, so the recalls come close rather than equal.

Counts are steps in o, on which a search sticks or follows the noise. So the argmax is softened, and

    error + μ · mean_y Σ_g (recall_yg − mean_g recall_yg)²

is minimised for a rising series of μ. The selection rule then picks, by the true counts, among
these solutions and the unchanged model.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from fairjax.core.network import group_mix
from fairjax.core.parts import setting
from fairjax.metrics.tally import count_cells
from fairjax.posthoc.base import Choose, PostHoc, Trained, Tune, Tuned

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
    hits, counts = chances[np.arange(len(y)), y], count_cells(y, g, shape)
    sizes, filled = np.maximum(counts, 1), counts > 0
    recall = np.bincount(y * shape[1] + g, hits, counts.size).reshape(shape) / sizes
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
    rank: ClassVar[int] = 120

    softness: float = setting(
        0.15, "of the argmax during the search, as a share of the usual winning margin", low=1e-3, high=10
    )

    def prepare(self, models: Sequence[Trained]) -> list[Tune]:
        return [self._tuner(model) for model in models]

    def _tuner(self, model: Trained) -> Tune:
        dataset, network = model.dataset, model.predictor.network
        logits = model.predictor.logits(model.x, dataset.g, model.dev)
        y, g = dataset.y[model.dev], dataset.g[model.dev]
        mix = np.asarray(group_mix(g, network.n_groups))
        trained = (y < network.n_classes) & (g < network.n_groups)
        aims = [np.ones(network.n_classes, bool)]
        if dataset.positive in range(network.n_classes):
            aims.append(np.arange(network.n_classes) == dataset.positive)

        def tune(rows: np.ndarray, choose: Choose) -> Tuned:
            candidates, used = [np.zeros((network.n_groups, network.n_classes))], rows & trained
            if used.any():
                margins = np.diff(np.sort(logits[used])[:, -2:])
                unit = self.softness * max(float(np.median(margins)), 1e-6)
                for aim in aims:
                    path = offset_path(logits[used] / unit, y[used], g[used], network.n_groups, aim)
                    candidates += [unit * offsets for offsets in path]
            predictions = np.stack([(logits + mix @ offsets)[rows].argmax(axis=1) for offsets in candidates])
            best = candidates[choose(dataset.tally(model.dev[rows], predictions))].astype(np.float32)
            return Tuned(model.predictor.replace(offsets=best), {self.key("largest_offset"): abs(best).max()})

        return tune
