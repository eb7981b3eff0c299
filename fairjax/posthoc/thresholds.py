"""Decision offsets per group, tuned on dev (Hardt, Price and Srebro 2016), for any number of classes.

A row of group g is given the class argmax_y (logit_y + o_gy). With two classes, that is a threshold
per group. Predictions are never randomised, so the recalls come close rather than equal. The offsets
move the decisions, and not the probabilities.

Counts are steps in o, on which a search sticks or follows the noise. So the argmax is softened, and

    error + μ · mean_y Σ_g (recall_yg − mean_g recall_yg)²

is minimised for a rising series of μ. The selection rule then picks, by the true counts, among
these solutions and the unchanged model. Where its metric is a gap in another rate, that rate takes
the place of recall.
"""

from collections.abc import Iterator
from dataclasses import astuple
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from fairjax import Adjustment, Candidates, Dev, PostHoc, Rows, Trained, setting
from fairjax.parts.entry import Entry
from fairjax.posthoc.aims import aim_of, by_rate, centred
from fairjax.posthoc.doubles import has_doubles, in_float64, near

PRESSURES = (0, 0.3, 1, 3, 10, 30, 100)
PART_WAY = (0.25, 0.5, 0.75)
# Keeps offsets that no dev row speaks against, such as those of an empty cell, near 0.
RIDGE = 1e-5


def soft_cost(
    flat: Any, scores: Any, right: Any, group: Any, weight: Any, class_weight: Any, pressure: Any
) -> Any:
    """Return the cost of the offsets [groups, classes], flattened, and its gradient.

    `right` and `group` are one-hot, and μ is [rates, classes]. Rows are the last axis, since NumPy is slow
    to sum along a short one.
    """
    xp, member = scores.__array_namespace__(), group * weight
    shifted = scores + flat.reshape(-1, len(scores)).T @ group
    soft = xp.exp(shifted - shifted.max(axis=0))
    soft, counts = soft / soft.sum(axis=0), right @ member.T
    sizes = by_rate(counts, counts.sum(axis=0))
    filled, sizes = sizes > 1e-9, sizes.clip(1e-9)
    hits = (soft * right) @ member.T
    excess = centred(by_rate(hits, soft @ member.T) / sizes, filled)
    stake = class_weight / (class_weight @ counts.sum(axis=1))
    cost = 1 - stake @ hits.sum(axis=1) + xp.sum(pressure[..., None] * excess**2) + RIDGE * flat @ flat

    recall, false_positives, selection = 2 * pressure[..., None] * excess / sizes
    by_soft = right * ((recall - false_positives - stake[:, None]) @ member)
    by_soft += (false_positives + selection) @ member
    by_score = soft * (by_soft - xp.sum(by_soft * soft, axis=0))
    return cost, (group @ by_score.T).ravel() + 2 * RIDGE * flat


def offset_path(
    scores: np.ndarray, rows: Rows, n_groups: int, aim: np.ndarray, class_weight: np.ndarray
) -> Iterator[np.ndarray]:
    """Return offsets from the most accurate to the fairest in the rates that `aim` marks."""
    by_row = [scores, np.eye(scores.shape[1])[rows.y], np.eye(n_groups)[rows.g], rows.weight]
    arrays = [np.ascontiguousarray(one.T) for one in by_row]
    if has_doubles():  # rows that weigh nothing let the rounds of cross-fitting share a compiled program
        extra = 2 ** len(rows).bit_length() - len(rows)
        arrays = near([np.pad(one, [(0, 0)] * (one.ndim - 1) + [(0, extra)]) for one in arrays])

    def cost(flat: np.ndarray, pressure: np.ndarray) -> Any:
        return in_float64(soft_cost, flat, *arrays, class_weight, pressure)

    flat = np.zeros(n_groups * scores.shape[1])
    for pressure in PRESSURES:
        pressures = (pressure * aim / aim.any(axis=0).sum(),)
        flat = minimize(cost, flat, pressures, "L-BFGS-B", jac=True, options={"maxiter": 40}).x
        yield flat.reshape(n_groups, -1)


class Thresholds(PostHoc):
    rank = 120
    version = 1

    softness: float = setting(
        0.15, "of the argmax during the search, as a share of the usual winning margin", low=1e-3, high=10
    )
    aim: str = setting(
        "metric", "equalise recall, or what --metric measures", choices=("recall", "metric"), implied="recall"
    )
    rows: str = setting(
        "dev",
        "fit on these; all adds the training rows, on which a model is too sure",
        choices=("dev", "all"),
        implied="dev",
    )

    def candidates(self, model: Trained, fitted: None, dev: Dev) -> Candidates:
        n_classes, n_groups, positive = model.setup.n_classes, model.setup.n_groups, model.setup.positive
        rows, logits = dev.rows, np.asarray(model.outputs(dev.rows.index).logits)
        seen = logits
        if self.rows == "all":
            rows = Rows(*map(np.concatenate, zip(astuple(rows), astuple(model.rows), strict=True)))
            seen = np.vstack([logits, model.outputs(model.rows.index).logits])
        used = (rows.y < n_classes) & (rows.g >= 0) & (rows.g < n_groups) & (rows.weight > 0)
        found = [np.zeros((n_groups, n_classes))]
        if used.any():
            unit = self.softness * max(float(np.median(np.diff(np.sort(seen[used])[:, -2:]))), 1e-6)
            class_weight = np.ones(n_classes) if dev.worth is None else dev.worth
            for metric in self._metrics(dev.metric, positive in range(n_classes)):
                aim = aim_of(metric, positive, n_classes)
                path = offset_path(seen[used] / unit, rows.take(used), n_groups, aim, class_weight)
                found += [unit * offsets for offsets in path]
            if self.aim == "metric":
                # The tolerance may end between two solutions, or before the first.
                ends = [*pairwise(found), (found[0], found[-1])]
                found += [start + share * (end - start) for start, end in ends for share in PART_WAY]
        # A group that is unknown, or that training never saw, gets the mean of the others' offsets.
        g = np.minimum(dev.rows.g, n_groups)
        return Candidates(
            len(found),
            lambda n: Adjustment(thresholds=found[n], details={"largest_offset": abs(found[n]).max()}),
            lambda n: logits + np.vstack([found[n], found[n].mean(axis=0)])[g],
            probabilities=softmax(logits, axis=1),
        )

    def _metrics(self, selecting: str, has_positive: bool) -> list[str]:
        return [selecting] if self.aim == "metric" else ["gap", *["eo_gap"] * has_positive]


ENTRIES = {
    "thresholds": Entry(
        Thresholds(),
        "Decision offsets per group, tuned on dev",
        "Hardt, Price and Srebro 2016",
        effect="gives each group a threshold of its own",
        needs_group=True,
        uses_groups=True,
        trains_on_groups=False,
    ),
}
