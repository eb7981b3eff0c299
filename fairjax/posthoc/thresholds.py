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
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import minimize
from scipy.special import softmax

from fairjax import Adjustment, Candidates, Dev, PostHoc, Rows, Trained, setting
from fairjax.parts.settings import Entry
from fairjax.posthoc.aims import aim_of, by_rate, centred
from fairjax.system.arrays import sums_by
from fairjax.system.doubles import in_float64, is_compiled, near, power_of_two

PRESSURES = (0, 0.3, 1, 3, 10, 30, 100)
PART_WAY = (0.25, 0.5, 0.75)
# Keeps offsets that no dev row speaks against, such as those of an empty cell, near 0.
RIDGE = 1e-5
# How far the offsets may move before the odds are computed again, so that float64 loses none that count.
REACH, LEAST_LOG_ODDS = 100, -250
MOST_IN_TILE = 4096


class Tiles(NamedTuple):
    """The rows in order of group and class, in tiles of one group each. The padding weighs nothing.

    exp(score + offset) is exp(score) · exp(offset). So the first factor is computed once, and a softmax over
    all rows is then one product of a matrix with a vector.
    """

    odds: Float[np.ndarray, "tiles classes rows"]
    """At the offsets `base`."""
    base: Float[np.ndarray, "groups classes"]
    of_label: Float[np.ndarray, "tiles rows"]
    """The odds of each row's own class."""
    weight: Float[np.ndarray, "tiles rows"]
    cell: Int[np.ndarray, "tiles rows"]
    """Each row's place in the flattened offsets."""
    counts: Float[np.ndarray, "classes groups"]

    @staticmethod
    def of(scores: np.ndarray, rows: Rows, base: np.ndarray) -> "Tiles":
        n_groups, n_classes = base.shape
        size = min(2 ** (len(rows) // (8 * n_groups)).bit_length(), MOST_IN_TILE)
        cells, in_group = rows.g.astype(int) * n_classes + rows.y, np.bincount(rows.g, minlength=n_groups)
        group_edges, order = np.append(0, np.cumsum(-(-in_group // size))), np.argsort(cells, kind="stable")
        n_tiles = power_of_two(group_edges[-1]) if is_compiled(scores) else group_edges[-1]
        skipped = size * group_edges[:-1] - (np.cumsum(in_group) - in_group)
        place = np.arange(len(rows)) + skipped[rows.g[order]]
        index, weight = np.zeros((n_tiles, size), int), np.zeros((n_tiles, size))
        index.flat[place], weight.flat[place] = order, rows.weight[order]
        shifted = (scores[index] + base[rows.g[index[:, :1]]]).swapaxes(1, 2).copy()
        odds = np.exp((shifted - shifted.max(axis=1, keepdims=True)).clip(LEAST_LOG_ODDS))
        of_label = np.take_along_axis(odds, rows.y[index][:, None], axis=1)[:, 0]
        counts = np.bincount(cells, rows.weight, base.size).reshape(base.shape).T
        return Tiles(odds, base, of_label, weight, cells[index], counts)


def soft_cost(flat: Any, tiles: Tiles, class_weight: Any, pressure: Any) -> Any:
    """Return the cost of the offsets [groups, classes], flattened, and its gradient.

    μ is [rates, classes], or [1, classes] for recall alone, which halves the work.
    """
    xp, n_classes, n_rates = flat.__array_namespace__(), len(class_weight), len(pressure)
    factor, group = xp.exp(flat.reshape(-1, n_classes) - tiles.base), tiles.cell[:, 0] // n_classes

    def by_cell(cells: Any, values: Any) -> Any:
        return sums_by(cells.ravel(), values.ravel(), len(flat)).reshape(-1, n_classes).T

    def over_classes(values: Any) -> Any:
        return ((factor * values)[group, None] @ tiles.odds)[:, 0]

    def over_rows(values: Any) -> Any:
        """Sum each row's soft decision times its value, [classes, groups]."""
        by_tile = factor[group] * (tiles.odds @ (values / total)[..., None])[..., 0]
        return by_cell(group[:, None] * n_classes + xp.arange(n_classes), by_tile)

    total = over_classes(1)
    right = tiles.weight * tiles.of_label * factor.ravel()[tiles.cell] / total
    hits = by_cell(tiles.cell, right)
    predicted = over_rows(tiles.weight) if n_rates > 1 else hits
    sizes = by_rate(tiles.counts, tiles.counts.sum(axis=0))[:n_rates]
    filled, sizes = sizes > 1e-9, sizes.clip(1e-9)
    excess = centred(by_rate(hits, predicted)[:n_rates] / sizes, filled)
    stake = class_weight / (class_weight @ tiles.counts.sum(axis=1))
    cost = 1 - stake @ hits.sum(axis=1) + xp.sum(pressure[..., None] * excess**2) + RIDGE * flat @ flat

    recall, *others = 2 * pressure[..., None] * excess / sizes
    false_positives, selection = others or (0 * recall, 0 * recall)
    by_hit, by_prediction = recall - false_positives - stake[:, None], false_positives + selection
    mean = right * by_hit.T.ravel()[tiles.cell]  # of each row's gradient in its soft decisions
    if others:
        mean += tiles.weight * over_classes(by_prediction.T) / total
    gradient = by_hit * hits + by_prediction * predicted - over_rows(mean)
    return cost, gradient.T.ravel() + 2 * RIDGE * flat


def offset_path(
    scores: np.ndarray, rows: Rows, n_groups: int, aim: np.ndarray, class_weight: np.ndarray
) -> Iterator[np.ndarray]:
    """Return offsets from the most accurate to the fairest in the rates that `aim` marks."""
    flat = base = np.zeros(n_groups * scores.shape[1])
    tiles = near(Tiles.of(scores, rows, base.reshape(n_groups, -1)))

    def cost(flat: np.ndarray, pressure: np.ndarray) -> Any:
        nonlocal base, tiles
        if np.abs(flat - base).max() > REACH:
            base = flat.copy()
            tiles = near(Tiles.of(scores, rows, base.reshape(n_groups, -1)))
        return in_float64(soft_cost, flat, tiles, class_weight, pressure)

    shares = (aim if aim[1:].any() else aim[:1]) / aim.any(axis=0).sum()
    for pressure in PRESSURES:
        flat = minimize(cost, flat, (pressure * shares,), "L-BFGS-B", jac=True, options={"maxiter": 40}).x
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
        rows, logits = dev.rows, np.asarray(model.outputs(dev.rows.index, hidden=False).logits)
        seen = logits
        if self.rows == "all":
            rows = Rows(*map(np.concatenate, zip(astuple(rows), astuple(model.rows), strict=True)))
            seen = np.vstack([logits, model.outputs(model.rows.index).logits])
        used = (rows.y < n_classes) & (rows.g >= 0) & (rows.g < n_groups) & (rows.weight > 0)
        found = [np.zeros((n_groups, n_classes))]
        if used.any():
            unit = self.softness * max(float(np.median(np.diff(np.sort(seen[used])[:, -2:]))), 1e-6)
            class_weight = np.ones(n_classes) if dev.worth is None else dev.worth
            of_recall = ["gap", "eo_gap"] if positive in range(n_classes) else ["gap"]
            for metric in [dev.metric] if self.aim == "metric" else of_recall:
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
            lambda n: logits + np.vstack([found[n], found[n].mean(axis=0)], dtype=np.float32).take(g, axis=0),
            probabilities=softmax(logits, axis=1),
        )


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
