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

The expected rates are only as good as the model's calibration, and it is too sure of its training rows. So
the candidates are judged on the dev rows: by their labels in a large cell, and by the model's probabilities
in a small one.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from fairjax import Adjustment, Candidates, Dev, PostHoc, Rows, Setup, Trained
from fairjax.metrics import METRICS
from fairjax.nn import expected_gain
from fairjax.parts.entry import Entry
from fairjax.parts.recipe import Cells
from fairjax.posthoc.aims import RATES, RECALL, aim_of, by_rate, centred

SLACKS = (100, 30, 10, 5, 3, 2, 1, 0.5, 0.3, 0.2, 0.1, 0.03, 0.003)
# A dev cell's labels count for as much as the model's probabilities when it has this many rows.
TRUSTED_ROWS = 200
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
ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class TrainingRows:
    """A model's predicted probabilities for its training rows. Rows come last, where NumPy is quickest."""

    joint: np.ndarray
    """p(y, g | x), [classes, groups, rows]."""
    share: np.ndarray
    """Each row's part of the total weight."""
    filled: np.ndarray
    """[classes, groups]: the cells that have training rows."""
    solved: dict[tuple[str, bytes], list["Solution"]] = field(default_factory=dict)
    """All rounds of cross-fitting ask for the same."""


class Solution(NamedTuple):
    gains: np.ndarray
    hits: np.ndarray
    """Expected, as shares of all rows."""
    details: dict[str, float]


class Dual:
    """Multipliers are [rates, classes, groups]. Those outside the `aim` stay 0."""

    def __init__(self, texts: TrainingRows, aim: np.ndarray, class_weight: np.ndarray):
        self.texts, self.of_group = texts, texts.joint.sum(axis=0)
        self.prior = (texts.joint @ texts.share).astype(float)
        self.sizes = by_rate(self.prior, self.prior.sum(axis=0)).clip(1e-12)
        self.counted = aim[..., None] & (by_rate(1 * texts.filled, texts.filled.sum(axis=0)) > 0)
        self.class_weight = class_weight / (class_weight @ self.prior.sum(axis=1))
        # A small cell's multiplier acts strongly. In these units all act alike, and the search is short.
        self.unit = np.sqrt(TEMPERATURE * self.sizes)

    def equal_rates(self) -> Iterator[Solution]:
        """Solve for the rules from the most accurate to the fairest."""
        flat = np.zeros(self.unit.size)
        for slack in SLACKS:
            flat = self._minimum(flat, slack, None)
            yield self._solution(self._multipliers(flat, None), {"slack": slack})

    def raised_floors(self) -> Iterator[Solution]:
        flat, start = np.zeros(self.unit.size), self._solution(0 * self.unit, {})
        worst = (start.hits / self.sizes[RECALL])[self.counted[RECALL]].min()
        for floor in worst + FLOORS * (start.hits.sum() - worst):
            flat = self._minimum(flat, FLOOR_SLACK, floor)
            yield self._solution(self._multipliers(flat, floor), {"floor": floor})

    def value_and_slope(
        self, flat: np.ndarray, slack: float, floor: float | None
    ) -> tuple[float, np.ndarray]:
        multipliers = self._multipliers(flat, floor)
        scores = self._scores(multipliers)
        best = scores.max(axis=0)
        odds = np.exp(((scores - best) / TEMPERATURE).clip(-50))
        value = (best + TEMPERATURE * np.log(odds.sum(axis=0))).astype(float) @ self.texts.share
        gradient = by_rate(*self._counts(odds / odds.sum(axis=0))) / self.sizes + slack * multipliers
        gradient = centred(gradient, self.counted) if floor is None else (gradient - floor) * self.counted
        value += slack / 2 * np.sum(multipliers**2) - (floor or 0) * multipliers.sum()
        return value, (gradient * self.unit).ravel()

    def _minimum(self, start: np.ndarray, slack: float, floor: float | None) -> np.ndarray:
        options, bounds = {"maxiter": 100, "ftol": 1e-8, "gtol": 1e-5}, None if floor is None else Bounds(0)
        return minimize(
            self.value_and_slope, start, (slack, floor), "L-BFGS-B", True, bounds=bounds, options=options
        ).x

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
        return Solution(self._gains(multipliers), self._counts(decisions)[0], details)


class PlugIn(PostHoc):
    rank = 118
    version = 1
    excludes: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("rw", "ds", "group-dro", "fair-batch", "fairbatch", "arl", "jtt", "afr", "dfr"),
        "plug-in needs the true probabilities of the cells, which reweighting changes",
    )

    def fit(self, model: Trained) -> TrainingRows:
        rows, setup = model.rows, model.setup
        pieces = np.array_split(rows.index, -(-len(rows) // ROWS_AT_ONCE))
        cells = np.concatenate([model.outputs(piece).cells for piece in pieces])
        filled = _members(rows, setup).sum(axis=0) > 0
        share = (rows.weight / rows.weight.sum()).astype(np.float32)
        return TrainingRows(np.ascontiguousarray(np.exp(cells).transpose(1, 2, 0)), share, filled)

    def candidates(self, model: Trained, fitted: TrainingRows, dev: Dev) -> Candidates:
        class_weight = np.ones(model.setup.n_classes) if dev.worth is None else dev.worth
        if (key := (dev.metric, class_weight.tobytes())) not in fitted.solved:
            dual = Dual(fitted, aim_of(dev.metric, model.setup.positive, len(class_weight)), class_weight)
            fitted.solved[key] = list(
                dual.raised_floors() if dev.metric in RAISES_THE_WORST else dual.equal_rates()
            )
        solutions, cells = fitted.solved[key], np.asarray(model.outputs(dev.rows.index).cells)
        return Candidates(
            len(solutions),
            lambda n: Adjustment(gains=solutions[n].gains, details=solutions[n].details),
            lambda n: expected_gain(cells, solutions[n].gains),
            cells=cell_shares(np.exp(cells), _members(dev.rows, model.setup), dev.rows.weight)
            * fitted.filled,
            probabilities=np.exp(cells).sum(axis=-1),
        )


def cell_shares(joint: np.ndarray, members: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return each row's probability of each cell, moved towards its label as the cell grows."""
    expected, labelled = (weight[:, None, None] * one for one in (joint, members))
    trust = members.sum(axis=0) / (members.sum(axis=0) + TRUSTED_ROWS)
    return (1 - trust) * expected + trust * labelled * expected.sum(axis=0) / labelled.sum(axis=0).clip(1e-12)


def _members(rows: Rows, setup: Setup) -> np.ndarray:
    """Return booleans, [rows, classes, groups]. Rows in no identity have a column, but no aim."""
    inside = rows.g[:, None] == np.arange(setup.n_groups)
    if setup.membership is not None and not setup.has_groups:
        inside = np.pad(setup.membership[rows.index], ((0, 0), (0, 1)))
    of_class = (rows.y[:, None] == np.arange(setup.n_classes)) & (rows.weight[:, None] > 0)
    return of_class[:, :, None] & inside[:, None]


ENTRIES = {
    "plug-in": Entry(
        Cells() + PlugIn(),
        "Equal rates from a head over the class-by-group cells",
        "Xian and Zhao 2024",
        effect="shifts close decisions to even out the groups",
    ),
}
