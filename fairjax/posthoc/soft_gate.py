"""Soft gating (Han, Baldwin and Cohn 2022, section 4.7): other mixes of a trained gated model.

Each group hands a share of its rows' weight evenly to the other groups' encoders. With two groups
the shares are α and β, the mixes are [1 − α, α] and [β, 1 − β], and α = β = 0 is the plain gate.

The head is linear, so the logits are linear in the mix, and a group's predictions depend on its
own share alone. One forward pass therefore scores every combination of shares.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from fairjax import Adjustment, Candidates, Dev, PostHoc, Trained, setting
from fairjax.metrics import Tally
from fairjax.nn import soft_routing
from fairjax.parts.recipe import Gate
from fairjax.parts.settings import Entry
from fairjax.posthoc.memo import Predictions

SHARES = np.linspace(0, 1, 101)
MOST_SWEEPS = 10


class Routing(PostHoc):
    role: ClassVar[str] = "choose the gate's mix"
    rank = 100


class SoftGate(Routing):
    """The shares that the selection rule prefers: over the whole grid, or by coordinate descent."""

    name: ClassVar[str] = "soft-gate"

    def fit(self, model: Trained) -> Predictions:
        return Predictions()

    def candidates(self, model: Trained, fitted: Predictions, dev: Dev) -> Candidates:
        return _search(model, fitted, dev, dev.choose)


class AccurateGate(SoftGate):
    """The most accurate shares, whatever the selection rule."""

    name: ClassVar[str] = "soft-gate-acc"

    def candidates(self, model: Trained, fitted: Predictions, dev: Dev) -> Candidates:
        def most_accurate(offered: Candidates) -> int:
            assert offered.tally
            return int(offered.tally.accuracy.argmax())

        offered = _search(model, fitted, dev, most_accurate)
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


def _search(model: Trained, known: Predictions, dev: Dev, choose: Callable[[Candidates], int]) -> Candidates:
    """Search the whole grid for two groups. For more, return the last round of a coordinate descent."""
    n_groups, rows, branches = model.setup.n_groups, dev.rows, model.branch_logits(dev.rows.index)
    seen, unknown = rows.g < n_groups, rows.g < 0  # a group that training never saw has no share
    g, has_share = rows.g.clip(0, n_groups - 1), seen & ~unknown

    def by_shares() -> Iterator[Any]:
        routed, others = _own_and_others(model.branch_logits(rows.index, on_device=True), g)
        return ((1 - share) * routed + share * others for share in SHARES)

    predictions = known.of(rows.index, by_shares)

    def count(which: np.ndarray, predicted: np.ndarray) -> Tally:
        return replace(dev, rows=rows.take(which)).tally(predicted)

    by_share = count(has_share, predictions.compress(has_share, axis=1))

    def tally_of(positions: np.ndarray) -> Tally:
        tally = _combine(by_share, positions)
        if not unknown.any():
            return tally
        # They count for the task alone. Far fewer mixes reach them than there are candidates.
        mixes, at = np.unique(_mean_mix(SHARES[positions]).round(9), axis=0, return_inverse=True)
        rest = count(unknown, np.stack([(mix @ branches[unknown]).argmax(axis=1) for mix in mixes])).pooled
        known = tally.pooled
        counts = known.rows + rest.rows, known.hits + rest.hits[at], known.predicted + rest.predicted[at]
        return replace(tally, whole=Tally(*counts, row_weight=tally.row_weight))

    def offer(positions: np.ndarray) -> Candidates:
        tally, square = tally_of(positions), (len(SHARES), len(SHARES))

        def adjustment(n: int) -> Adjustment:
            names = ("alpha", "beta") if n_groups == 2 else [f"share_{group}" for group in range(n_groups)]
            details = {
                f"soft-gate.{name}": share for name, share in zip(names, SHARES[positions[n]], strict=True)
            }
            metrics = ("accuracy", "gap") if n_groups == 2 else ()
            grids = {f"soft_gate_{name}": getattr(tally, name).reshape(square) for name in metrics}
            return Adjustment(routing=soft_routing(SHARES[positions[n]]), details=details, arrays=grids)

        def logits(n: int) -> np.ndarray:
            shares, (routed, others) = SHARES[positions[n]], _own_and_others(branches, g)
            mixed = (1 - shares[g, None]) * routed + shares[g, None] * others
            return np.where(has_share[:, None], mixed, _mean_mix(shares) @ branches)

        return Candidates(len(positions), adjustment, logits, tally)

    if n_groups == 2:
        return offer(np.indices((len(SHARES), len(SHARES))).reshape(2, -1).T)
    return offer(_descend(by_share, n_groups, lambda positions: choose(offer(positions))))


def _own_and_others(branches: Any, g: np.ndarray) -> tuple[Any, Any]:
    """Return each row's logits through its group's encoder, and their mean through the others."""
    routed = branches[np.arange(len(g)), g]
    return routed, (branches.sum(axis=1) - routed) / (branches.shape[1] - 1)


def _combine(by_share: Tally, candidates: np.ndarray) -> Tally:
    """Return the counts of [candidates, groups], which hold each group's position in SHARES."""
    unseen = by_share.rows.shape[1] - candidates.shape[1]
    positions = np.pad(candidates, ((0, 0), (0, unseen)))[:, None, :]
    hits, predicted = (np.take_along_axis(c, positions, axis=0) for c in (by_share.hits, by_share.predicted))
    return replace(by_share, hits=hits, predicted=predicted)


def _mean_mix(shares: np.ndarray) -> np.ndarray:
    """Return the mean of the groups' mixes, [..., groups], which a row of unknown group gets."""
    n_groups = shares.shape[-1]
    return (1 - shares + (shares.sum(axis=-1, keepdims=True) - shares) / (n_groups - 1)) / n_groups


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
            moved = np.where(np.arange(n_groups) == group, positions, best)
            offered = np.vstack([best, moved, most_accurate])
            best = offered[choose(offered)]
        if (best == before).all():
            break
    return np.vstack([best, offered])


def _entry(step: Routing, what: str) -> Entry:
    summary, needs_group = f"The gate, with its {what}", isinstance(step, SoftGate)
    return Entry(Gate() + step, summary, "Han, Baldwin and Cohn 2022", needs_group, uses_groups=True)


ENTRIES = {
    "soft-gate": _entry(SoftGate(), "encoders' mix tuned on dev"),
    "soft-gate-acc": _entry(AccurateGate(), "mix tuned for accuracy"),
    "uniform-gate": _entry(UniformGate(), "encoders averaged"),
    "bayes-gate": _entry(BayesGate(), "probabilities averaged"),
}
