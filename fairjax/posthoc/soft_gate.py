"""Soft gating (Han, Baldwin and Cohn 2022, section 4.7): other mixes of a trained gated model.

Each group hands a share of its rows' weight evenly to the other groups' encoders. With two groups
the shares are α and β, the mixes are [1 − α, α] and [β, 1 − β], and α = β = 0 is the plain gate.

The head is linear, so the logits are linear in the mix, and a group's predictions depend on its
own share alone. One forward pass therefore scores every combination of shares.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from fairjax import Adjustment, Candidates, Dev, PostHoc, Trained, setting
from fairjax.metrics import Tally
from fairjax.nn import soft_routing

SHARES = np.linspace(0, 1, 101)
MOST_SWEEPS = 10


class Routing(PostHoc):
    role: ClassVar[str] = "choose the gate's mix"
    rank = 100


class SoftGate(Routing):
    """The shares that the selection rule prefers: over the whole grid, or by coordinate descent."""

    name: ClassVar[str] = "soft-gate"

    def candidates(self, model: Trained, fitted: None, dev: Dev) -> Candidates:
        return _search(model, dev, dev.choose)


class AccurateGate(SoftGate):
    """The most accurate shares, whatever the selection rule."""

    name: ClassVar[str] = "soft-gate-acc"

    def candidates(self, model: Trained, fitted: None, dev: Dev) -> Candidates:
        def most_accurate(offered: Candidates) -> int:
            assert offered.tally
            return int(offered.tally.accuracy.argmax())

        offered = _search(model, dev, most_accurate)
        best = most_accurate(offered)
        return Candidates(1, lambda _: offered.adjustment(best), lambda _: offered.logits(best))


class UniformGate(Routing):
    """Every row gets the mean of the groups' encoders, so its group is not needed."""

    name: ClassVar[str] = "uniform-gate"

    def fit(self, model: Trained) -> Adjustment:
        return Adjustment(routing=np.full((1, model.setup.n_groups), 1 / model.setup.n_groups))


class BayesGate(Routing):
    """p(y | x) = Σ_g p(g)·p(y | x, g), which `UniformGate` approximates."""

    name: ClassVar[str] = "bayes-gate"
    excludes: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("inlp", "leace"), "an average of probabilities has no hidden layer to erase from; use uniform-gate"
    )

    prior: str = setting("uniform", "p(g): equal, or as in the training rows", choices=("uniform", "train"))

    def fit(self, model: Trained) -> Adjustment:
        rows, known = model.rows, model.rows.g >= 0
        mass = np.bincount(rows.g[known], rows.weight[known], model.setup.n_groups)
        mass = mass if self.prior == "train" else np.ones_like(mass)
        return Adjustment(prior=mass / mass.sum())


def _search(model: Trained, dev: Dev, choose: Callable[[Candidates], int]) -> Candidates:
    """With two groups, the whole grid. With more, the last round of a coordinate descent."""
    n_groups, rows, branches = model.setup.n_groups, dev.rows, model.branch_logits(dev.rows.index)
    g, seen = (
        np.minimum(rows.g, n_groups - 1),
        rows.g < n_groups,
    )  # a group that training never saw has no share
    own = branches[np.arange(len(rows)), g]
    others = (branches.sum(axis=1) - own) / (n_groups - 1)
    by_share = replace(dev, rows=rows.take(seen)).tally(
        np.stack([((1 - share) * own + share * others)[seen].argmax(axis=1) for share in SHARES])
    )

    def offer(positions: np.ndarray) -> Candidates:
        tally, square = _combine(by_share, positions), (len(SHARES), len(SHARES))

        def adjustment(n: int) -> Adjustment:
            names = ("alpha", "beta") if n_groups == 2 else [f"share_{group}" for group in range(n_groups)]
            details = {
                f"soft-gate.{name}": share for name, share in zip(names, SHARES[positions[n]], strict=True)
            }
            figures = ("accuracy", "gap") if n_groups == 2 else ()
            grids = {f"soft_gate_{name}": getattr(tally, name).reshape(square) for name in figures}
            return Adjustment(routing=soft_routing(SHARES[positions[n]]), details=details, arrays=grids)

        def logits(n: int) -> np.ndarray:
            share = np.where(seen, SHARES[positions[n]][g], 1 - 1 / n_groups)[:, None]
            return (1 - share) * own + share * others

        return Candidates(len(positions), adjustment, logits, tally)

    if n_groups == 2:
        return offer(np.indices((len(SHARES), len(SHARES))).reshape(2, -1).T)
    return offer(_descend(by_share, n_groups, lambda positions: choose(offer(positions))))


def _combine(by_share: Tally, candidates: np.ndarray) -> Tally:
    """The counts of candidates, [candidates, groups], each of which is a position in SHARES per group."""
    unseen = by_share.rows.shape[1] - candidates.shape[1]
    positions = np.pad(candidates, ((0, 0), (0, unseen)))[:, None, :]
    hits, predicted = (np.take_along_axis(c, positions, axis=0) for c in (by_share.hits, by_share.predicted))
    return Tally(by_share.rows, hits, predicted)


def _descend(by_share: Tally, n_groups: int, choose: Callable[[np.ndarray], int]) -> np.ndarray:
    """Start from the best share that is common to all groups, then change one group's at a time.

    The result is the last round's candidates, with the best first.
    """
    positions = np.arange(len(SHARES))[:, None]
    # Always on offer, so that a rule whose floor is relative to the best accuracy keeps one floor.
    most_accurate = by_share.hits.sum(axis=1).argmax(axis=0)[:n_groups]

    common = np.vstack([positions.repeat(n_groups, axis=1), most_accurate])
    best = common[choose(common)]
    for _ in range(MOST_SWEEPS):
        before = best
        for group in range(n_groups):
            offered = np.vstack(
                [best, np.where(np.arange(n_groups) == group, positions, best), most_accurate]
            )
            best = offered[choose(offered)]
        if (best == before).all():
            break
    return np.vstack([best, offered])
