"""The steps that refit the head, DFR and AFR, and the first-order solvers that they share.

Each step fits many softmax regressions on the same rows at once, each with its own row weights. A model is
[classes, inputs + 1], with its bias last. All fits share each product with the rows, which is where the time
goes.
"""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from typing import ClassVar

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from fairjax import Adjustment, Candidates, Dev, Method, PostHoc, Rows, Setup, Trained, setting
from fairjax.parts.settings import Entry

Models = Float[np.ndarray, "fits classes inputs+1"]

LASSO_STEPS = 300


def logits_of(models: np.ndarray, x: np.ndarray) -> Float[np.ndarray, "*fits rows classes"]:
    return x @ models[..., :-1].swapaxes(-1, -2) + models[..., None, :, -1]


def as_head(model: np.ndarray) -> dict[str, np.ndarray]:
    return {"kernel": model[:, :-1], "bias": model[:, -1]}


class Losses:
    """Each fit's weighted mean cross-entropy. `weights` are [fits, rows]."""

    def __init__(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, n_classes: int) -> None:
        used = weights.any(axis=0)
        self.x = np.hstack([x[used], np.ones((used.sum(), 1))]).astype(np.float32)
        self.targets = (y[used] == np.arange(n_classes)[:, None]).astype(np.float32)
        self.shares = (weights[:, used] / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        self.shape = (len(weights), n_classes, self.x.shape[1])

    def gradient(self, models: Models) -> Models:
        logits = (models.reshape(-1, self.shape[2]) @ self.x.T).reshape(*self.shape[:2], -1)
        errors = (softmax(logits, axis=1) - self.targets) * self.shares[:, None]
        return (errors.reshape(-1, len(self.x)) @ self.x).reshape(self.shape)

    def curvature(self) -> Float[np.ndarray, "fits 1 1"]:
        """Return a bound: half the largest eigenvalue of the inputs' second moment, by power iteration."""
        vectors = np.random.default_rng(0).standard_normal(self.shape[::2], np.float32)
        for _ in range(20):
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            vectors = (vectors @ self.x.T * self.shares) @ self.x
        return 0.55 * np.linalg.norm(vectors, axis=1)[:, None, None]


def lasso(losses: Losses, penalties: Float[np.ndarray, " fits"]) -> Models:
    """Return the minima of loss + penalty·‖kernel‖₁, by FISTA."""
    size = 1 / losses.curvature()
    is_kernel = np.arange(losses.shape[2]) < losses.shape[2] - 1
    reach = (size * penalties[:, None, None] * is_kernel).astype(np.float32)
    models = ahead = np.zeros(losses.shape, np.float32)
    for step in range(LASSO_STEPS):
        moved = ahead - size * losses.gradient(ahead)
        before, models = models, moved - np.clip(moved, -reach, reach)
        ahead = models + step / (step + 3) * (models - before)
    return models


def descend(losses: Losses, start: np.ndarray, anchor: float) -> Iterator[Models]:
    """Yield the models after each step of gradient descent on loss + anchor·‖model − start‖²."""
    size = 1 / (losses.curvature() + 2 * anchor)
    models = np.broadcast_to(start, losses.shape).astype(np.float32)
    while True:
        models = models - size * (losses.gradient(models) + 2 * anchor * (models - start))
        yield models


# Of the penalty, as scikit-learn's C.
INVERSE_STRENGTHS = np.array([1, 0.3, 0.1, 0.03, 0.01])
SUBSETS_TO_COMPARE = 2
FEW_ROWS = 10

Scaling = tuple[np.ndarray, np.ndarray]


class Refit(PostHoc):
    rank = 112  # after erasure, and before an ensemble
    role: ClassVar[str] = "refit the head"
    excludes: ClassVar[Mapping[str, str]] = {
        "bayes-gate": "bayes-gate averages probabilities, which leaves no one head to refit"
    }


class Dfr(Refit):
    """Deep feature reweighting (Kirichenko, Izmailov and Wilson 2023): a new head from balanced dev rows.

    The hidden vectors are standardised. Subsets of the dev rows are drawn with equally many rows from each
    class-by-group cell, a logistic regression with an L1 penalty is fitted to each, and their weights are
    averaged. Each strength of the penalty is a candidate.

    A head would look best on its own rows with the weakest penalty. So the candidates are compared by heads
    that are fitted to one half of the dev rows and score the other.
    """

    subsets: int = setting(10, "balanced subsets whose heads are averaged", low=1, high=1000)
    offer_prior: bool = setting(True, "also offer each head with the classes' shares put back")

    def fit(self, model: Trained) -> Scaling:
        hidden = np.asarray(model.outputs(model.rows.index).hidden)
        spread = hidden.std(axis=0)
        return hidden.mean(axis=0), np.where(spread > 1e-6 * spread.max(), spread, 1)

    def candidates(self, model: Trained, fitted: Scaling, dev: Dev) -> Candidates | list[Adjustment]:
        rows, n_classes, (mean, spread) = dev.rows, model.setup.n_classes, fitted
        rng = np.random.default_rng(model.seed)
        x = (np.asarray(model.outputs(rows.index).hidden) - mean) / spread
        cells = [rng.permutation(cell) for cell in _cells(rows, n_classes)]
        halves = [[cell[start::2] for cell in cells if len(cell) > 1] for start in (0, 1)]
        if len({rows.y[cell[0]] for cell in halves[0]}) < n_classes:
            model.setup.warn("It keeps the old head, since a class has too few dev rows of known group.")
            return [Adjustment()]
        if min(map(len, cells)) < FEW_ROWS:
            model.setup.warn(
                f"The new head is fitted to fewer than {FEW_ROWS} rows per cell, since the smallest "
                "cell of the dev rows has no more."
            )

        def heads(
            cells: list[np.ndarray], inverse_strengths: np.ndarray, subsets: int, draws: np.random.Generator
        ) -> Models:
            weights = np.stack([balanced_subset(cells, rows.weight, draws) for _ in range(subsets)])
            losses = Losses(x, rows.y, np.tile(weights, (len(inverse_strengths), 1)), n_classes)
            found = lasso(losses, 1 / (inverse_strengths.repeat(subsets) * weights[0].sum()))
            return found.reshape(-1, subsets, *found.shape[1:]).mean(axis=1)

        first, second = (
            logits_of(heads(half, INVERSE_STRENGTHS, SUBSETS_TO_COMPARE, rng), x) for half in halves
        )
        unseen = np.where(np.isin(np.arange(len(rows)), np.concatenate(halves[0]))[:, None], second, first)
        offsets = [np.zeros(n_classes), _to_prior(rows, cells, n_classes)][: 1 + self.offer_prior]

        def adjustment(n: int) -> Adjustment:
            prior, strength = divmod(n, len(INVERSE_STRENGTHS))
            # A copy, so that a candidate is the same whichever were asked for before it.
            head = as_head(heads(cells, INVERSE_STRENGTHS[[strength]], self.subsets, deepcopy(rng))[0])
            kernel = head["kernel"] / spread
            return Adjustment(
                head={"kernel": kernel, "bias": head["bias"] - kernel @ mean + offsets[prior]},
                details={"c": INVERSE_STRENGTHS[strength], "prior": prior},
            )

        offered = [logits + offset for offset in offsets for logits in unseen]
        return Candidates(len(offered), adjustment, offered.__getitem__)


def balanced_subset(cells: list[np.ndarray], weight: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return row weights that pick equally many rows from each cell. Within a cell, they average 1."""
    size, picked = min(map(len, cells)), np.zeros(len(weight))
    for cell in cells:
        drawn = rng.choice(cell, size, replace=False)
        picked[drawn] = weight[drawn] / weight[drawn].mean()
    return picked


def _cells(rows: Rows, n_classes: int) -> list[np.ndarray]:
    """Return the positions of each filled cell's rows."""
    usable = (rows.y < n_classes) & (rows.g >= 0) & (rows.weight > 0)
    codes = rows.g.astype(int) * n_classes + rows.y
    return [np.flatnonzero(usable & (codes == code)) for code in np.unique(codes[usable])]


def _to_prior(rows: Rows, cells: list[np.ndarray], n_classes: int) -> np.ndarray:
    """Return offsets from the classes' shares in a subset to those among the dev rows."""
    in_subset = np.bincount([rows.y[cell[0]] for cell in cells])
    return np.log(np.bincount(rows.y, rows.weight)[:n_classes] / rows.weight.sum() / in_subset)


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
    """Automatic feature reweighting (Qiu, Potapczynski, Izmailov and Wilson 2023). It never reads the group.

    The model trains on most of the rows. On the others, where it gives the right class the probability p_i,
    its head φ goes on by full-batch gradient descent on

        Σ μ_i·CE_i + λ·‖φ − φ₀‖²,    μ_i ∝ exp(−γ·p_i) / (the number of those rows in class y_i)

    Each γ and each point at which to stop is a candidate.
    """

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
            count = min(round(self.share * len(members)), max(len(members) - 1, 0))
            held[rng.permutation(members)[:count]] = True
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
    "dfr": Entry(
        Dfr(),
        "A new head, fitted to dev rows with equally many from each cell",
        "Kirichenko, Izmailov and Wilson 2023",
        uses_groups=True,
        trains_on_groups=False,
    ),
}
