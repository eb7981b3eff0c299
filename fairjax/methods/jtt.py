"""Just Train Twice (Liu et al. 2021). Only the dev rows need groups, to pick the epoch.

A standard model is trained briefly. A second model is then trained from scratch, with the first model's
misclassified rows repeated. The first stage must be short, or it would misclassify no row.
"""

import numpy as np

from fairjax import Method, Rows, Setup, Space, Stage, setting
from fairjax.methods.cells import ON_WORST_CELL
from fairjax.parts.settings import Entry


class Jtt(Method):
    first_epochs: int = setting(1, "T, the epochs of the first model", low=1, search=Space(1, 5))
    repeats: int = setting(
        3, "λ, how often a misclassified row appears", low=1, high=1000, search=Space(2, 100, log=True)
    )

    def first_stage(self) -> Stage:
        return Stage("standard", {"epochs": self.first_epochs, "stop_on": "last"})

    def select_rows(self, rows: Rows, setup: Setup, rng: np.random.Generator) -> Rows:
        assert setup.first
        wrong = np.asarray(setup.first.outputs(rows.index).logits).argmax(axis=1) != rows.y
        if not wrong.any():
            setup.warn(
                f"With jtt.first_epochs={self.first_epochs}, the first model gets every training row right, "
                "so jtt repeats none."
            )
        return rows.take(np.repeat(np.arange(len(rows)), np.where(wrong, self.repeats, 1)))


ENTRIES = {
    "jtt": Entry(
        Jtt().over(repeats=(2, 5, 20, 50, 100)) + ON_WORST_CELL,
        "Trains twice, repeating the rows that a short first run gets wrong, without training groups",
        "Liu et al. 2021",
        trains_on_groups=False,
    ),
}
