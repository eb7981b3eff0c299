"""Soft gating (Han, Baldwin and Cohn 2022, section 4.7): other mixes of a trained gated model.

Each group hands a share of its rows' weight evenly to the other groups' encoders. With two groups
the shares are α and β, the mixes are [1 − α, α] and [β, 1 − β], and α = β = 0 is the plain gate.

The head is linear, so the logits are linear in the mix, and a group's predictions depend on its
own share alone. One forward pass therefore scores every combination of shares.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar

import numpy as np

from fairjax.core.parts import setting
from fairjax.core.predictor import Predictor
from fairjax.metrics.tally import Tally
from fairjax.posthoc.base import Choose, PostHoc, Trained, Tune, Tuned

SHARES = np.linspace(0, 1, 101)
MOST_SWEEPS = 10


def routing(shares: np.ndarray) -> np.ndarray:
    """Each group's mix of the encoders.

    >>> routing(np.array([0.25, 0.0])).tolist()
    [[0.75, 0.25], [0.0, 1.0]]
    """
    own, shares = np.eye(len(shares), dtype=bool), shares[:, None]
    return np.where(own, 1 - shares, shares / (len(own) - 1)).astype(np.float32)


class Routing(PostHoc):
    role: ClassVar[str] = "choose the gate's mix"


class SoftGate(Routing):
    """The shares that the selection rule prefers: over the whole grid, or by coordinate descent."""

    name: ClassVar[str] = "soft-gate"

    def prepare(self, models: Sequence[Trained]) -> list[Tune]:
        return [partial(self.tune, model, _predictions_by_share(model)) for model in models]

    def tune(self, model: Trained, predictions: np.ndarray, rows: np.ndarray, choose: Choose) -> Tuned:
        dataset, n_groups = model.dataset, model.predictor.network.n_groups
        rows = rows & (dataset.g[model.dev] < n_groups)  # a group that training never saw has no share
        by_share = dataset.tally(model.dev[rows], predictions[:, rows])
        if n_groups > 2:
            shares = SHARES[_descend(by_share, n_groups, choose)]
            details = {f"soft-gate.share_{group}": share for group, share in enumerate(shares)}
            return Tuned(model.predictor.replace(routing=routing(shares)), details)
        square = (len(SHARES), len(SHARES))
        pairs = np.indices(square).reshape(2, -1).T
        grid = _combine(by_share, pairs)
        shares = SHARES[pairs[choose(grid)]]
        return Tuned(
            model.predictor.replace(routing=routing(shares)),
            {"soft-gate.alpha": shares[0], "soft-gate.beta": shares[1]},
            {"soft_gate_accuracy": grid.accuracy.reshape(square), "soft_gate_gap": grid.gap.reshape(square)},
        )


class AccurateGate(SoftGate):
    """The most accurate shares, whatever the selection rule."""

    name: ClassVar[str] = "soft-gate-acc"

    def tune(self, model: Trained, predictions: np.ndarray, rows: np.ndarray, choose: Choose) -> Tuned:
        return super().tune(model, predictions, rows, lambda tally: int(tally.accuracy.argmax()))


class UniformGate(Routing):
    """Every row gets the mean of the groups' encoders, so its group is not needed."""

    name: ClassVar[str] = "uniform-gate"
    uses_dev: ClassVar[bool] = False

    def prepare(self, models: Sequence[Trained]) -> list[Tune]:
        n_groups = models[0].predictor.network.n_groups
        mix = np.full((1, n_groups), 1 / n_groups, np.float32)
        return [_always(model.predictor.replace(routing=mix)) for model in models]


class BayesGate(Routing):
    """p(y | x) = Σ_g p(g)·p(y | x, g), which `UniformGate` approximates."""

    name: ClassVar[str] = "bayes-gate"
    uses_dev: ClassVar[bool] = False
    excludes: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("inlp", "leace"), "an average of probabilities has no hidden layer to erase from; use uniform-gate"
    )

    prior: str = setting("uniform", "p(g): equal, or as in the training rows", choices=("uniform", "train"))

    def prepare(self, models: Sequence[Trained]) -> list[Tune]:
        return [_always(model.predictor.replace(prior=self._prior(model))) for model in models]

    def _prior(self, model: Trained) -> np.ndarray:
        rows, known = model.rows, model.rows.g >= 0
        mass = np.bincount(rows.g[known], rows.weight[known], model.predictor.network.n_groups)
        mass = mass if self.prior == "train" else np.ones_like(mass)
        return (mass / mass.sum()).astype(np.float32)


def _always(predictor: Predictor) -> Tune:
    return lambda rows, choose: Tuned(predictor)


def _predictions_by_share(model: Trained) -> np.ndarray:
    """[shares, dev rows]: each row's prediction if its group had that share."""
    branches = model.predictor.branch_logits(model.x, model.dataset.g, model.dev)
    n_rows, n_groups, _ = branches.shape
    own = branches[np.arange(n_rows), np.minimum(model.dataset.g[model.dev], n_groups - 1)]
    others = (branches.sum(axis=1) - own) / (n_groups - 1)
    return np.stack([((1 - share) * own + share * others).argmax(axis=1) for share in SHARES])


def _combine(by_share: Tally, candidates: np.ndarray) -> Tally:
    """The counts of candidates, [candidates, groups], each of which is a position in SHARES per group."""
    unseen = by_share.rows.shape[1] - candidates.shape[1]
    positions = np.pad(candidates, ((0, 0), (0, unseen)))[:, None, :]
    hits, predicted = (np.take_along_axis(c, positions, axis=0) for c in (by_share.hits, by_share.predicted))
    return Tally(by_share.rows, hits, predicted)


def _descend(by_share: Tally, n_groups: int, choose: Choose) -> np.ndarray:
    """Start from the best share that is common to all groups, then change one group's at a time."""
    positions = np.arange(len(SHARES))[:, None]
    # Always on offer, so that a rule whose floor is relative to the best accuracy keeps one floor.
    most_accurate = by_share.hits.sum(axis=1).argmax(axis=0)[:n_groups]

    def best_of(*candidates: np.ndarray) -> np.ndarray:
        stacked = np.vstack([*candidates, most_accurate])
        return stacked[choose(_combine(by_share, stacked))]

    best = best_of(positions.repeat(n_groups, axis=1))
    for _ in range(MOST_SWEEPS):
        before = best
        for group in range(n_groups):
            best = best_of(best, np.where(np.arange(n_groups) == group, positions, best))
        if (best == before).all():
            break
    return best
