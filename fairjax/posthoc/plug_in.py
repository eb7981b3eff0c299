"""The plug-in rule: equal rates without the group at prediction (Xian and Zhao 2024).

The most accurate classifier under a limit on recall gaps needs only the joint p(y, g | x). It predicts

    argmax_y  p(y | x) + Σ_g λ_yg · p(y, g | x) / p(y, g),    with Σ_g λ_yg = 0.

A cell's expected recall is the mean of [predicts y] · p(y, g | x) / p(y, g) over any texts. That needs no
label, so all training texts estimate it, which is far less noisy than a small dev cell. λ minimises the dual

    mean_x max_y (that score) + μ/2 · ‖λ‖²,

whose gradient is each expected recall less its mean over the groups, plus μλ. Each μ gives a candidate.
False-positive and selection rates have multipliers of their own in the same way.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize

from fairjax import Adjustment, Candidates, Dev, PostHoc, Trained
from fairjax.metrics import Tally
from fairjax.nn import expected_gain
from fairjax.posthoc.aims import aim_of, by_rate, centred

SLACKS = (100, 30, 10, 5, 3, 2, 1, 0.5, 0.3, 0.1)
# The maximum is softened by this much, which makes the dual smooth.
TEMPERATURE = 0.02
ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Texts:
    """What a model believes about some rows. Rows come last, where NumPy is quickest."""

    chances: np.ndarray
    """p(y, g | x), [classes, groups, rows]."""
    share: np.ndarray
    """Each row's part of the total weight."""
    filled: np.ndarray
    """[classes, groups]: the cells that have training rows."""
    paths: dict[tuple[str, bytes], list[tuple[np.ndarray, Tally]]] = field(default_factory=dict)
    """What has been solved. All rounds of cross-fitting ask for the same."""


def fair_gains(texts: Texts, aim: np.ndarray, worth: np.ndarray) -> Iterator[tuple[np.ndarray, Tally]]:
    """For each μ, from the most accurate rule to the fairest: its gains, and the counts that it expects."""
    chances, of_group = texts.chances, texts.chances.sum(axis=0)
    prior = (chances @ texts.share).astype(float)
    sizes = by_rate(prior, prior.sum(axis=0)).clip(1e-12)
    counted = aim[..., None] & (by_rate(1 * texts.filled, texts.filled.sum(axis=0)) > 0)
    # A small cell's multiplier acts strongly. In these units all act alike, and the search is short.
    unit, worth = np.sqrt(TEMPERATURE * sizes), worth / (worth @ prior.sum(axis=1))

    def gains_of(multipliers: np.ndarray) -> np.ndarray:
        recall, false_positives, selection = multipliers / sizes
        return np.stack([worth[:, None] + recall - false_positives, false_positives + selection])

    def scores_of(multipliers: np.ndarray) -> np.ndarray:
        right, any_way = gains_of(multipliers).astype(np.float32)
        return (right[:, None] @ chances)[:, 0] + any_way @ of_group

    def counts_of(decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weighted = decisions * texts.share
        return (chances @ weighted[..., None])[..., 0], weighted @ of_group.T

    def dual(flat: np.ndarray, slack: float) -> tuple[float, np.ndarray]:
        multipliers = centred(flat.reshape(unit.shape) * unit, counted)
        scores = scores_of(multipliers)
        best = scores.max(axis=0)
        odds = np.exp(((scores - best) / TEMPERATURE).clip(-50))
        value = (best + TEMPERATURE * np.log(odds.sum(axis=0))).astype(float) @ texts.share
        rates = by_rate(*counts_of(odds / odds.sum(axis=0))) / sizes
        slope = centred(rates + slack * multipliers, counted) * unit
        return value + slack / 2 * np.sum(multipliers**2), slope.ravel()

    flat = np.zeros(unit.size)
    for slack in SLACKS:
        options = {"maxiter": 100, "ftol": 1e-8, "gtol": 1e-5}
        flat = minimize(dual, flat, (slack,), "L-BFGS-B", jac=True, options=options).x
        multipliers = centred(flat.reshape(unit.shape) * unit, counted)
        decisions = np.eye(len(prior), dtype=np.float32)[:, scores_of(multipliers).argmax(axis=0)]
        yield gains_of(multipliers), Tally(prior * texts.filled, *counts_of(decisions))


class PlugIn(PostHoc):
    rank = 118
    excludes: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("rw", "ds", "group-dro", "fairbatch", "arl", "jtt", "afr", "dfr"),
        "plug-in needs the true probabilities of the cells, which reweighting changes",
    )

    def fit(self, model: Trained) -> Texts:
        rows, setup = model.rows, model.setup
        pieces = np.array_split(rows.index, -(-len(rows) // ROWS_AT_ONCE))
        cells = np.concatenate([model.outputs(piece).cells for piece in pieces])
        filled = np.zeros((setup.n_classes, setup.n_groups), bool)
        known = rows.take((rows.g >= 0) & (rows.weight > 0))
        filled[known.y, known.g] = True
        share = (rows.weight / rows.weight.sum()).astype(np.float32)
        return Texts(np.ascontiguousarray(np.exp(cells).transpose(1, 2, 0)), share, filled)

    def candidates(self, model: Trained, fitted: Texts, dev: Dev) -> Candidates:
        worth = np.ones(model.setup.n_classes) if dev.worth is None else dev.worth
        if (key := (dev.metric, worth.tobytes())) not in fitted.paths:
            aim = aim_of(dev.metric, model.setup.positive, len(worth))
            fitted.paths[key] = list(fair_gains(fitted, aim, worth))
        gains, expected = zip(*fitted.paths[key], strict=True)
        cells = model.outputs(dev.rows.index).cells
        counts = (
            np.stack([getattr(one, name) for one in expected]) for name in ("rows", "hits", "predicted")
        )
        return Candidates(
            len(gains),
            lambda n: Adjustment(gains=gains[n], details={"slack": SLACKS[n]}),
            lambda n: expected_gain(cells, gains[n].astype(np.float32)),
            expected=Tally(*counts),
        )
