"""The plug-in rule: equal rates without the group at prediction (Xian and Zhao 2024).

The most accurate classifier under a limit on recall gaps needs only the joint p(y, g | x). It predicts

    argmax_y  p(y | x) + Σ_g λ_yg · p(y, g | x) / p(y, g),    with Σ_g λ_yg = 0.

A cell's expected recall is the mean of [predicts y] · p(y, g | x) / p(y, g) over any texts. That needs no
label, so all training texts estimate it, which is far less noisy than a small dev cell. λ minimises the dual

    mean_x max_y (that score) + μ/2 · ‖λ‖²,

whose gradient is each expected recall less its mean over the groups, plus μλ. Each μ gives a candidate.
False-positive and selection rates have multipliers of their own in the same way.

To raise the worst cell instead, the multipliers are at least 0 and the dual loses r · Σ λ. That asks for
a recall of at least r in every cell, and each r gives a candidate.

The expected rates are only as good as the model's probabilities. So the training rows' are first made like
those of new rows, and each rate is moved towards what the labels say as its cell grows: see `evidence.py`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from fairjax import Adjustment, Candidates, Dev, PostHoc, Trained
from fairjax.metrics import METRICS, Tally
from fairjax.nn import expected_gain
from fairjax.parts.recipe import Cells
from fairjax.parts.settings import Entry
from fairjax.posthoc.aims import RATES, RECALL, aim_of, by_rate, centred
from fairjax.posthoc.evidence import Evidence, TrainingRows

SLACKS = (100, 30, 10, 5, 3, 2, 1, 0.5, 0.3, 0.2, 0.1, 0.03, 0.003)
NOISE_DRAWS = 64
# The floors r, as shares of the way from the worst cell's recall to the model's accuracy.
FLOORS = np.linspace(0, 1, 11)
FLOOR_SLACK = 0.1  # keeps λ finite where a floor cannot be reached
# The metrics that are the lowest recall of any cell.
RAISES_THE_WORST = [
    name
    for name, one in METRICS.items()
    if one.role == "fairness" and hasattr(one, "rate") and one.rate.name == RATES[RECALL]
]
# The maximum is softened by this much, which makes the dual smooth.
TEMPERATURE = 0.02
SEARCH = {"maxiter": 100, "ftol": 1e-8, "gtol": 1e-5}


class Solution(NamedTuple):
    gains: np.ndarray
    counts: Tally
    """On the rows that it was solved on."""
    details: dict[str, float]


class Dual:
    """Multipliers are [rates, classes, groups]. Those outside the `aim` stay 0."""

    def __init__(self, texts: Evidence, aim: np.ndarray, class_weight: np.ndarray):
        self.texts, self.of_group = texts, texts.joint.sum(axis=0)
        self.prior = (texts.joint @ texts.share).astype(float)
        self.sizes = by_rate(self.prior, self.prior.sum(axis=0)).clip(1e-12)
        self.counted = aim[..., None] & (by_rate(1 * texts.filled, texts.filled.sum(axis=0)) > 0)
        self.class_weight = class_weight / (class_weight @ self.prior.sum(axis=1))
        # A small cell's multiplier acts strongly. In these units all act alike, and the search is short.
        self.unit = np.sqrt(TEMPERATURE * self.sizes)
        self.bias = np.zeros_like(self.unit)
        """What the labels add to the expected rates, at the latest solution."""

    def equal_rates(self) -> Iterator[Solution]:
        """Solve for the rules from the most accurate to the fairest."""
        self._solution(0 * self.unit, {})  # for its `bias`
        return self._path((slack, None) for slack in SLACKS)

    def raised_floors(self) -> Iterator[Solution]:
        start = self._solution(0 * self.unit, {}).counts
        worst = start.tpr[self.counted[RECALL]].min()
        return self._path((FLOOR_SLACK, floor) for floor in worst + FLOORS * (start.accuracy - worst))

    def value_and_gradient(
        self, flat: np.ndarray, slack: float, floor: float | None
    ) -> tuple[float, np.ndarray]:
        multipliers = self._multipliers(flat, floor)
        scores = self._scores(multipliers)
        best = scores.max(axis=0)
        odds = np.exp(((scores - best) / TEMPERATURE).clip(-50))
        value = (best + TEMPERATURE * np.log(odds.sum(axis=0))).astype(float) @ self.texts.share
        gradient = by_rate(*self._counts(odds / odds.sum(axis=0))) / self.sizes + self.bias
        gradient += slack * multipliers
        gradient = centred(gradient, self.counted) if floor is None else (gradient - floor) * self.counted
        value += slack / 2 * np.sum(multipliers**2) + np.sum((self.bias - (floor or 0)) * multipliers)
        return value, (gradient * self.unit).ravel()

    def _path(self, points: Iterable[tuple[float, float | None]]) -> Iterator[Solution]:
        """Solve for each slack and floor in turn, from the solution before."""
        flat = np.zeros(self.unit.size)
        search = partial(minimize, self.value_and_gradient, method="L-BFGS-B", jac=True, options=SEARCH)
        for slack, floor in points:
            flat = search(flat, (slack, floor), bounds=None if floor is None else Bounds(0)).x
            details = {"slack": slack} if floor is None else {"floor": floor}
            yield self._solution(self._multipliers(flat, floor), details)

    def _multipliers(self, flat: np.ndarray, floor: float | None) -> np.ndarray:
        free = flat.reshape(self.unit.shape) * self.unit
        return centred(free, self.counted) if floor is None else free * self.counted

    def _gains(self, multipliers: np.ndarray) -> np.ndarray:
        recall, false_positives, selection = multipliers / self.sizes
        right = self.class_weight[:, None] + recall - false_positives
        return np.stack([right, false_positives + selection], dtype=np.float32)

    def _scores(self, multipliers: np.ndarray) -> np.ndarray:
        right, any_way = self._gains(multipliers)
        return (right[:, None] @ self.texts.joint)[:, 0] + any_way @ self.of_group

    def _counts(self, decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weighted = decisions * self.texts.share
        return (self.texts.joint @ weighted[..., None])[..., 0], weighted @ self.of_group.T

    def _solution(self, multipliers: np.ndarray, details: dict[str, float]) -> Solution:
        decisions = np.eye(len(self.prior), dtype=np.float32)[:, self._scores(multipliers).argmax(axis=0)]
        counts = self.texts.tally(decisions)
        sizes = by_rate(counts.rows, counts.group_rows)
        measured = by_rate(counts.hits, counts.predicted) / np.where(sizes > 0, sizes, np.nan)
        self.bias = np.nan_to_num(measured - by_rate(*self._counts(decisions)) / self.sizes)
        return Solution(self._gains(multipliers), counts, details)


class PlugIn(PostHoc):
    rank = 118
    version = 2
    excludes: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("rw", "ds", "group-dro", "fair-batch", "fairbatch", "arl", "jtt", "afr", "dfr"),
        "plug-in needs the true probabilities of the cells, which reweighting changes",
    )

    def fit(self, model: Trained) -> TrainingRows:
        return TrainingRows(model)

    def candidates(self, model: Trained, fitted: TrainingRows, dev: Dev) -> Candidates:
        class_weight = np.ones(model.setup.n_classes) if dev.worth is None else dev.worth
        seen = fitted.beside(dev.rows)
        if (key := (seen.key, dev.metric, class_weight.tobytes())) not in fitted.solved:
            aim = aim_of(dev.metric, model.setup.positive, len(class_weight))
            dual = Dual(seen.to_solve(), aim, class_weight)
            path = dual.raised_floors() if dev.metric in RAISES_THE_WORST else dual.equal_rates()
            fitted.solved[key] = list(path)
        solutions = fitted.solved[key]
        scores = [np.asarray(expected_gain(seen.dev_cells, one.gains)) for one in solutions]
        counts = seen.with_dev([one.counts for one in solutions], np.argmax(scores, axis=-1))
        count = _worthwhile(counts, seen.dev_shares, dev.metric, model.setup.positive)
        return Candidates(
            count,
            lambda n: Adjustment(
                gains=solutions[n].gains, transform=seen.guess, details=solutions[n].details
            ),
            scores.__getitem__,
            expected=Tally(counts.rows, counts.hits[:count], counts.predicted[:count]),
            probabilities=np.exp(seen.dev_cells).sum(axis=-1),
        )


def _worthwhile(counts: Tally, dev_shares: np.ndarray, metric: str, positive: int | None) -> int:
    """Count the candidates up to where a point of fairness starts to cost more than a point of accuracy.

    The metric is averaged over the noise of the counts. A gap within that noise then gains little by closing.
    """
    if metric not in METRICS or (positive or 0) >= len(counts.rows):
        return len(counts.hits)
    noise = np.random.default_rng(0).normal(size=(2, NOISE_DRAWS, 1, *counts.rows.shape))

    def drawn(count: np.ndarray, rows: np.ndarray, noise: np.ndarray) -> np.ndarray:
        variance = (count * (1 - count / rows.clip(1e-12))).clip(0)
        return (count + noise * np.sqrt(variance)).clip(0, rows)

    hits = drawn(counts.hits, counts.rows, noise[0])
    false_positives = drawn(counts.predicted - counts.hits, counts.group_rows - counts.rows, noise[1])
    noisy = Tally(counts.rows, hits, hits + false_positives)
    values = METRICS[metric].of_tally(replace(noisy, identities=noisy), positive).mean(axis=0)
    cost = -values if METRICS[metric].higher_is_better else values
    accuracy = np.nansum(counts.tpr * dev_shares, axis=(-2, -1))
    return int(np.argmin(cost - accuracy)) + 1


ENTRIES = {
    "plug-in": Entry(
        Cells() + PlugIn(),
        "Equal rates from a head over the class-by-group cells",
        "Xian and Zhao 2024",
        effect="shifts close decisions to even out the groups",
        trains_on_groups=False,
    ),
}
