"""Deep feature reweighting (Kirichenko, Izmailov and Wilson 2023): a new head from balanced dev rows.

The hidden vectors are standardised. Subsets of the dev rows are drawn with equally many rows from each
class-by-group cell, a logistic regression with an L1 penalty is fitted to each, and their weights are
averaged. Each strength of the penalty is a candidate.

A head would look best on its own rows with the weakest penalty. So the candidates are compared by heads
that are fitted to one half of the dev rows and score the other.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import ClassVar

import numpy as np

from fairjax import Adjustment, Candidates, Dev, PostHoc, Rows, Trained, setting
from fairjax.parts.entry import Entry
from fairjax.posthoc.descent import Losses, Models, as_head, lasso, logits_of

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


ENTRIES = {
    "dfr": Entry(
        Dfr(),
        "A new head, fitted to dev rows with equally many from each cell",
        "Kirichenko, Izmailov and Wilson 2023",
        uses_groups=True,
        trains_on_groups=False,
    ),
}
