"""A penalty on the difference between the groups within each class.

The loss is CE + λ · (the mean of D_y over the classes, or D_y of the advantaged one), with either

    loss  D_y = Σ_g |L_yg − L_y|, of mean cross-entropies (Shen, Han, Cohn, Baldwin and Frermann 2022)
    mmd   D_y = the mean, over pairs of groups, of the squared maximum mean discrepancy between the
          probabilities that they get for class y, under the kernel exp(−(a − b)² / ℓ²)
          (MinDiff: Prost, Qian, Chen, Chi, Chen and Beutel 2019)

Shen et al. sum over the classes. The mean lets one λ serve any number of them. Cells that a batch
lacks are left out.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax.core.method import Batch, Method, Output, Rows, Scalar, Setup, Step, cross_entropy
from fairjax.core.parts import Space, setting
from fairjax.methods.cells import advantaged, cell_means, share_of


def loss_differences(batch: Batch, output: Output) -> Float[Array, " classes"]:
    means, present = cell_means(batch, cross_entropy(batch, output))
    sizes = batch.cells.sum(axis=0)
    class_means = share_of(jnp.sum(sizes * means, axis=1), sizes.sum(axis=1))
    return jnp.sum(present * jnp.abs(means - class_means[:, None]), axis=1)


def score_discrepancies(batch: Batch, output: Output, length: float) -> Float[Array, " classes"]:
    scores = jnp.sum(batch.y * jax.nn.softmax(output.logits), axis=1)
    kernel = jnp.exp(-jnp.square((scores[:, None] - scores) / length))
    sizes = batch.cells.sum(axis=0)
    members = share_of(batch.cells, sizes)
    between = jnp.einsum("ryg,rs,syh->ygh", members, kernel, members)
    within = jnp.einsum("ygg->yg", between)
    pairs = (sizes[:, :, None] * sizes[:, None] > 0) & ~jnp.eye(sizes.shape[1], dtype=bool)
    squared = within[:, :, None] + within[:, None] - 2 * between
    return share_of(jnp.sum(pairs * squared, axis=(1, 2)), pairs.sum(axis=(1, 2)))


class GapPenalty(Method):
    strength: float = setting(0.3, "λ, the penalty's weight", low=0, search=Space(0.01, 10, log=True))
    measure: str = setting("loss", "what should be alike: mean losses, or scores", choices=("loss", "mmd"))
    kernel_length: float = setting(0.1, "ℓ, the scale on which mmd compares probabilities", low=1e-3)

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> np.ndarray:
        """Each class's weight in the penalty."""
        return advantaged(setup) / advantaged(setup).sum()

    def penalty(self, step: Step, batch: Batch, output: Output) -> Scalar:
        if self.measure == "mmd":
            return self.strength * step.state @ score_discrepancies(batch, output, self.kernel_length)
        return self.strength * step.state @ loss_differences(batch, output)
