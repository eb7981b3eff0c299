"""Automatic feature reweighting (Qiu, Potapczynski, Izmailov and Wilson 2023). It never reads the group.

The model trains on most of the rows. On the others, where it gives the right class the probability p_i,
its head φ goes on by full-batch gradient descent on

    Σ μ_i·CE_i + λ·‖φ − φ₀‖²,    μ_i ∝ exp(−γ·p_i) / (the number of those rows in class y_i)

Each γ and each point at which to stop is a candidate.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from fairjax import Adjustment, Candidates, Dev, Method, Rows, Setup, Trained, setting
from fairjax.parts.entry import Entry
from fairjax.posthoc.descent import Losses, as_head, descend, logits_of
from fairjax.posthoc.dfr import Refit

GAMMAS = np.array([0, 1, 2, 4, 8, 16])
STOPS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
# The part hold-out leaves its rows a weight far below this share of the others'.
HELD_OUT = 1e-12

Heads = dict[tuple[float, int], np.ndarray]
"""By γ and the number of steps."""


def row_weights(
    logits: np.ndarray, y: np.ndarray, weight: np.ndarray, gammas: np.ndarray, by_class: bool
) -> np.ndarray:
    """Return the weights μ, [gammas, rows]."""
    right = softmax(logits, axis=1)[np.arange(len(y)), y]
    weights = np.exp(-np.outer(gammas, right)) * weight / (np.bincount(y, weight)[y] if by_class else 1)
    return weights / weights.sum(axis=1, keepdims=True)


class Afr(Refit):
    anchor: float = setting(0.0, "λ, how firmly the head is tied to the trained one", low=0)
    level_classes: bool = setting(True, "divide a row's weight by the size of its class")

    def fit(self, model: Trained) -> Heads:
        weight = model.rows.weight
        rows = model.rows.take((weight > 0) & (weight < HELD_OUT * weight.max()))
        start = np.column_stack([model.head["kernel"], model.head["bias"]])
        heads: Heads = {(0, 0): start}
        if not len(rows):
            model.setup.warn("It keeps the old head, since no training row was held out.")
            return heads
        output = model.outputs(rows.index)
        weights = row_weights(np.asarray(output.logits), rows.y, rows.weight, GAMMAS, self.level_classes)
        path = descend(Losses(np.asarray(output.hidden), rows.y, weights, len(start)), start, self.anchor)
        for steps, models in enumerate(islice(path, STOPS[-1]), start=1):
            if steps in STOPS:
                heads |= {(gamma, steps): one for gamma, one in zip(GAMMAS, models, strict=True)}
        return heads

    def candidates(self, model: Trained, fitted: Heads, dev: Dev) -> Candidates:
        hidden, choices = np.asarray(model.outputs(dev.rows.index).hidden), list(fitted)

        def adjustment(n: int) -> Adjustment:
            gamma, steps = choices[n]
            return Adjustment(head=as_head(fitted[gamma, steps]), details={"gamma": gamma, "steps": steps})

        return Candidates(len(choices), adjustment, lambda n: logits_of(fitted[choices[n]], hidden))


# A step sees only the rows that a model was given. So the held-out rows stay, with their weights scaled
# until they vanish in any float32 sum. Unlike 0, that keeps the weights' ratios for the step.
VANISHING = 2.0**-60


class HoldOut(Method):
    """Each class gives the same share of its rows, and keeps at least one."""

    rank = 20  # after all that choose or weigh rows
    excludes: ClassVar[Mapping[str, str]] = {
        "group-dro": "a mean within a cell could consist of held-out rows alone"
    }

    share: float = setting(0.2, "of the training rows, kept for the new head", low=0.01, high=0.9)

    def select_rows(self, rows: Rows, setup: Setup, rng: np.random.Generator) -> Rows:
        held = np.zeros(setup.n_rows, bool)
        for label in range(setup.n_classes):
            members = np.unique(rows.index[(rows.y == label) & (rows.weight > 0)])
            held[
                rng.permutation(members)[: min(round(self.share * len(members)), max(len(members) - 1, 0))]
            ] = True
        aside = held[rows.index]
        scale = rows.weight.sum() / rows.weight[~aside].sum()
        return replace(rows, weight=rows.weight * np.where(aside, VANISHING, scale))


ENTRIES = {
    "afr": Entry(
        HoldOut() + Afr(),
        "Trains the head further on held-out rows, weighted by its mistakes, without seeing groups",
        "Qiu et al. 2023",
        trains_on_groups=False,
    ),
}
