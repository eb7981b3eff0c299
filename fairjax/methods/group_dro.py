"""Group DRO (Sagawa, Koh, Hashimoto and Liang 2020), over class-by-group cells.

The model minimises Σ q_yg·L_yg, where L_yg is a cell's mean loss and q is a distribution that
shifts towards the worst cells. It starts uniform, and in each step

    q_yg ∝ q_yg · exp(η · (L_yg + C / √n_yg))

With `batches=even`, the authors' rule, a batch is drawn evenly from the cells, with replacement. L_yg
is the mean over the cell's rows in it, or 0 if there are none, and q moves before the loss is taken.

With `batches=shuffled`, a row weighs q_yg / (n_yg / n), which has the same expectation, and a cell that
a batch lacks keeps its last loss. With η = 0 that is `rw-jb`.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from fairjax import Batch, Output, Rows, Setup, Space, Step, cross_entropy, setting
from fairjax.losses import cell_means, cell_weights, share_of
from fairjax.methods.cells import ON_WORST_CELL, LearnsShares, PerCell, of_each_row, set_counts, set_members
from fairjax.parts.settings import Entry

Cells = Float[Array, "rows classes groups"]


class Lottery(struct.PyTreeNode):
    """Draws training rows so that all cells are equally likely."""

    edges: UInt32[Array, " train_rows"]
    """The cumulative sampling probabilities, as integers, since float32 is too coarse for many rows."""
    index: Int[Array, " train_rows"]
    takes_part: Bool[Array, " all_rows"]
    """False where the group is unknown: such a row keeps its place in the batch."""

    @staticmethod
    def of(rows: Rows, setup: Setup) -> "Lottery":
        counts = set_counts(rows.take(rows.weight > 0), setup, weighted=False)
        mass = of_each_row(1 / np.where(counts > 0, counts, np.inf), rows, setup, 0) * (rows.weight > 0)
        edges = np.round(mass.cumsum() / (mass.sum() or 1) * (2**32 - 1)).astype(np.uint32)
        takes_part = np.zeros(setup.n_rows, bool)
        takes_part[rows.index] = ((rows.g >= 0) | (setup.membership is not None)) & mass.any()
        return Lottery(*map(jnp.asarray, (edges, rows.index, takes_part)))

    def draw(self, key: PRNGKeyArray, index: Int[Array, " rows"]) -> Int[Array, " rows"]:
        draws = jnp.maximum(jax.random.bits(key, index.shape, jnp.uint32), 1)
        drawn = jnp.searchsorted(self.edges, draws, method="scan_unrolled")  # one kernel, and no loop
        return jnp.where(self.takes_part[index], self.index[drawn], index)


class Shares(struct.PyTreeNode):
    counts: PerCell
    losses: PerCell
    """Each cell's mean loss in the last batch that had it."""
    scores: PerCell
    """log q, up to a constant."""
    members: Bool[Array, "all_rows sets"] | None
    """Each row's sets, or None if the data has no identities."""
    lottery: Lottery | None

    @property
    def q(self) -> PerCell:
        return jax.nn.softmax(self.scores, axis=(0, 1), where=self.counts > 0)

    def cells(self, batch: Batch) -> Cells:
        if self.members is None:
            return batch.cells
        members = (self.members[batch.index] & batch.valid[:, None]).astype(jnp.float32)
        return batch.y[:, :, None] * share_of(members, members.sum(axis=1, keepdims=True))[:, None]


class GroupDro(LearnsShares):
    step_size: float = setting(
        0.01, "η, how fast weight moves to the worst cells", low=0, search=Space(1e-4, 0.1, log=True)
    )
    adjustment: float = setting(0.0, "C, extra loss for small cells, which overfit sooner", low=0)
    batches: str = setting(
        "even",
        "weigh shuffled rows, or draw evenly from the cells",
        choices=("shuffled", "even"),
        implied="shuffled",
    )

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Shares:
        counts, members = jnp.asarray(set_counts(rows, setup), jnp.float32), None
        if setup.membership is not None:
            of_all_rows = np.zeros((setup.n_rows, counts.shape[1]), bool)
            of_all_rows[rows.index] = set_members(rows, setup)
            members = jnp.asarray(of_all_rows)
        lottery = Lottery.of(rows, setup) if self.batches == "even" else None
        losses = jnp.full_like(counts, np.log(setup.n_classes))
        return Shares(counts, losses, jnp.zeros_like(counts), members, lottery)

    def sample(self, step: Step, index: Int[Array, " rows"]) -> Int[Array, " rows"]:
        return step.state.lottery.draw(step.key, index) if self.batches == "even" else index

    def weigh(self, step: Step, batch: Batch, output: Output) -> Float[Array, " rows"]:
        state, cells = step.state, step.state.cells(batch)
        if self.batches == "even":
            q = self.update(step, batch, jax.lax.stop_gradient(output), None).q
            weights = share_of(q * cells.sum(), jnp.einsum("ryg,r->yg", cells, batch.weight))
        else:
            weights = cell_weights(state.counts, state.q)
        return batch.weight * jnp.where(cells.any(axis=(1, 2)), jnp.einsum("ryg,yg->r", cells, weights), 1)

    def update(self, step: Step, batch: Batch, output: Output, gradient: Any) -> Shares:
        state = step.state
        weighted = state.cells(batch) * jax.lax.stop_gradient(batch.weight)[:, None, None]
        means, present = cell_means(cross_entropy(batch, output), weighted)
        losses = means if self.batches == "even" else jnp.where(present, means, state.losses)
        scores = state.scores + self.step_size * (losses + share_of(self.adjustment, jnp.sqrt(state.counts)))
        highest = scores.max(where=state.counts > 0, initial=-jnp.inf)
        return state.replace(losses=losses, scores=scores - highest)

    def summarise(self, state: Shares) -> dict[str, float]:
        return {"largest_share": float(state.q.max())}


ENTRIES = {
    "group-dro": Entry(
        GroupDro().over(step_size=(0.001, 0.01, 0.1)) + ON_WORST_CELL,
        "Weight moves to the class-by-group cells with the highest loss",
        "Sagawa et al. 2020",
    ),
}
