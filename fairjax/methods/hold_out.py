"""Keeping a share of the training rows out of the loss, for a post-hoc step that needs unseen rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from fairjax import Method, Rows, Setup, setting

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
            own = np.unique(rows.index[(rows.y == label) & (rows.weight > 0)])
            held[rng.permutation(own)[: min(round(self.share * len(own)), max(len(own) - 1, 0))]] = True
        aside = held[rows.index]
        scale = rows.weight.sum() / rows.weight[~aside].sum()
        return replace(rows, weight=rows.weight * np.where(aside, VANISHING, scale))
