"""A penalty on the difference between the groups within each class.

The loss is CE + λ · (the mean of D_y over the classes, or D_y of the advantaged one), with either

    loss  D_y = Σ_g |L_yg − L_y|, of mean cross-entropies (Shen, Han, Cohn, Baldwin and Frermann 2022)
    mmd   D_y = the mean, over pairs of groups, of the squared maximum mean discrepancy between the
          probabilities that they get for class y, under the kernel exp(−(a − b)² / ℓ²)
          (MinDiff: Prost, Qian, Chen, Chi, Chen and Beutel 2019)

Shen et al. sum over the classes. The mean lets one λ serve any number of them. Cells that a batch
lacks are left out.
"""

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from fairjax import Batch, Method, Output, Rows, Setup, Space, Step, losses, setting
from fairjax.methods.cells import advantaged
from fairjax.parts.settings import Entry


class GapPenalty(Method):
    strength: float = setting(0.3, "λ, the penalty's weight", low=0, search=Space(0.01, 10, log=True))
    measure: str = setting(
        "loss", "what to equalise: mean losses, or predicted probabilities", choices=("loss", "mmd")
    )
    kernel_length: float = setting(
        0.1,
        "ℓ, the scale on which mmd compares probabilities",
        low=1e-3,
        acts_if=("gap-penalty.measure", "mmd".__eq__),
    )

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> np.ndarray:
        """Return each class's weight in the penalty."""
        return (advantaged(setup) / advantaged(setup).sum()).astype(np.float32)

    def penalty(self, step: Step, batch: Batch, output: Output) -> Array:
        rows = output.logits, batch.y, batch.g
        options = {"class_weights": step.state, "where": batch.group_known}
        if self.measure == "mmd":
            return self.strength * losses.mmd_penalty(*rows, kernel_length=self.kernel_length, **options)
        return self.strength * losses.gap_penalty(*rows, **options)


ENTRIES = {
    "gap-penalty": Entry(
        GapPenalty().over(strength=(0.1, 0.3, 1.0)),
        "A penalty on the groups' difference in loss within each class",
        "Shen et al. 2022",
        uses_groups=True,
    ),
    "mindiff": Entry(
        GapPenalty(measure="mmd").over(strength=(0.1, 0.3, 1.0)),
        "gap-penalty on the distributions of scores, by MMD",
        "Prost et al. 2019",
        uses_groups=True,
    ),
}
