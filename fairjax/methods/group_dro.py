"""Group DRO (Sagawa, Koh, Hashimoto and Liang 2020), over class-by-group cells.

The model minimises Σ q_yg·L_yg, where L_yg is a cell's mean loss and q is a distribution that
climbs towards the worst cells. It starts uniform, and after each step

    q_yg ∝ q_yg · exp(η · (L_yg + C / √n_yg))

The paper draws its batches evenly from the cells. Here a row weighs q_yg / (n_yg / n), which has
the same expectation, and a cell that a batch lacks keeps its last loss. With η = 0 this is `rw-jb`.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax import Batch, Method, Output, Rows, Setup, Space, Step, cross_entropy, setting
from fairjax.losses import cell_means, cell_weights, share_of
from fairjax.methods.cells import (
    AGAINST_REWEIGHTING,
    SETS_SHARES,
    PerCell,
    training_counts,
)


class Shares(struct.PyTreeNode):
    counts: PerCell
    losses: PerCell
    """Each cell's mean loss in the last batch that had it."""
    scores: PerCell
    """log q, up to a constant."""

    @property
    def q(self) -> PerCell:
        return jax.nn.softmax(self.scores, axis=(0, 1), where=self.counts > 0)


class GroupDro(Method):
    role: ClassVar[str] = SETS_SHARES
    excludes: ClassVar[Mapping[str, str]] = AGAINST_REWEIGHTING

    step_size: float = setting(
        0.01, "η, how fast weight moves to the worst cells", low=0, search=Space(1e-4, 0.1, log=True)
    )
    adjustment: float = setting(0.0, "C, extra loss for small cells, which overfit sooner", low=0)

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Shares:
        counts = jnp.asarray(training_counts(rows, setup), jnp.float32)
        return Shares(counts, jnp.full_like(counts, np.log(setup.n_classes)), jnp.zeros_like(counts))

    def weigh(self, step: Step, batch: Batch, output: Output) -> Float[Array, " rows"]:
        state = step.state
        weights = cell_weights(state.counts, state.q)
        return batch.weight * jnp.where(batch.group_known, jnp.einsum("ryg,yg->r", batch.cells, weights), 1)

    def update(self, step: Step, batch: Batch, output: Output, gradient: Any) -> Shares:
        state = step.state
        means, present = cell_means(cross_entropy(batch, output), batch.cells)
        losses = jnp.where(present, means, state.losses)
        scores = state.scores + self.step_size * (losses + share_of(self.adjustment, jnp.sqrt(state.counts)))
        return state.replace(
            losses=losses, scores=scores - scores.max(where=state.counts > 0, initial=-jnp.inf)
        )

    def summarise(self, state: Shares) -> dict[str, float]:
        return {"largest_share": float(state.q.max())}
