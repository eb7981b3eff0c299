"""FairBatch (Roh, Lee, Whang and Suh 2021): batches that favour the group with the higher loss.

Within class y, a row of a batch comes from group g with probability λ_yg, which starts at
n_yg / n_y. After each epoch, the share α moves from the group with the lowest mean training loss
to the one with the highest. For two groups, that is the paper's

    λ_y ← clip(λ_y + α · sign(L_y0 − L_y1), 0, 1)

Only the advantaged class moves, if there is one. Otherwise all do, or with `moves=widest`, the authors'
rule, the one whose groups differ most. The classes keep their sizes, and α is a share of the class.

For parity, L_yg is the loss that the cell's rows would have if they were positive, summed and divided
by the size of the *group*. The positive class moves towards the group with the highest L_yg, and any
other class towards that with the lowest.
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from fairjax import Batch, InputError, Output, Rows, Setup, Space, Step, cross_entropy, setting
from fairjax.losses import cell_means, share_of
from fairjax.methods.cells import LearnsShares, PerCell, advantaged, training_counts
from fairjax.parts.settings import Combination, Entry


class Sampler(struct.PyTreeNode):
    moved: PerCell
    """λ minus its initial value."""
    advantaged: Bool[Array, " classes"]
    counts: Int[Array, "classes groups"]
    cell_of_row: Int[Array, " all_rows"]
    """y·G + g, or -1 where the group is unknown."""
    rows_by_cell: Int[Array, " train_rows"]

    @property
    def natural(self) -> PerCell:
        return share_of(self.counts, self.counts.sum(axis=1, keepdims=True))


class FairBatch(LearnsShares):
    name: ClassVar[str] = "fairbatch"

    step_size: float = setting(
        0.1, "α, the share of a class that moves per epoch", low=0, high=1, search=Space(0.01, 0.5, log=True)
    )
    moves: str = setting(
        "widest",
        "the classes that move per epoch: all, or that with the widest gap",
        choices=("all", "widest"),
        implied="all",
    )
    aim: str = setting(
        "odds", "equal losses within each class, or parity", choices=("odds", "parity"), implied="odds"
    )

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Sampler:
        counts, favoured = training_counts(rows, setup), advantaged(setup)
        if self.aim == "parity" and setup.positive is None:
            if setup.n_classes > 2:
                raise InputError("With more than two classes, fairbatch.aim=parity needs --positive.")
            favoured = np.arange(setup.n_classes) == 1
        cell_of_row = np.full(setup.n_rows, -1)
        cell_of_row[rows.index] = np.where(rows.g >= 0, rows.y * setup.n_groups + rows.g, -1)
        order = np.lexsort((cell_of_row[rows.index], rows.g < 0))
        arrays = np.zeros(counts.shape, np.float32), favoured, counts, cell_of_row, rows.index[order]
        return Sampler(*map(jnp.asarray, arrays))

    def sample(self, step: Step, index: Int[Array, " rows"]) -> Int[Array, " rows"]:
        """Replace just enough shuffled rows of shrinking cells with rows of growing cells.

        That gives the shares λ with less noise than resampling all rows, and α = 0 replaces none.
        """
        state, (swap_key, group_key, row_key) = step.state, jax.random.split(step.key, 3)
        n_groups, sizes, cell = state.counts.shape[1], state.counts.ravel(), state.cell_of_row[index]
        surplus = share_of(-state.moved, state.natural).ravel()
        y = cell // n_groups
        growth = jnp.maximum(state.moved, 0)[y]
        is_surplus = jax.random.uniform(swap_key, index.shape, jnp.float32) < surplus[cell]
        swap = (cell >= 0) & is_surplus & growth.any(axis=1)
        new_cell = y * n_groups + jax.random.categorical(group_key, jnp.log(growth))
        place = jax.random.randint(row_key, index.shape, 0, sizes[new_cell], jnp.int32)
        return jnp.where(swap, state.rows_by_cell[(sizes.cumsum() - sizes)[new_cell] + place], index)

    def end_epoch(self, step: Step, train: tuple[Batch, Output], dev: tuple[Batch, Output]) -> Sampler:
        state = step.state
        losses, present = self._losses(state, *train)
        shares = state.natural + state.moved
        # A group with no share left cannot give, so with many groups the next best one does.
        giver = jax.nn.one_hot(jnp.where(shares > 1e-6, losses, jnp.inf).argmin(axis=1), losses.shape[1])
        taker = jax.nn.one_hot(jnp.where(present, losses, -jnp.inf).argmax(axis=1), losses.shape[1])
        moving = (state.advantaged | (self.aim == "parity")) & present.any(axis=1)
        if self.moves == "widest":
            gaps = jnp.sum(taker * losses, axis=1) - jnp.where(present, losses, jnp.inf).min(axis=1)
            moving &= jnp.arange(len(gaps)) == jnp.where(moving, gaps, -1).argmax()
        amount = jnp.minimum(self.step_size, jnp.sum(giver * shares, axis=1)) * moving
        return state.replace(moved=state.moved + amount[:, None] * (taker - giver))

    def _losses(self, state: Sampler, batch: Batch, output: Output) -> tuple[PerCell, Array]:
        """Return each cell's loss, signed so that shares move to the highest, and whether it has rows."""
        cells = batch.cells * batch.weight[:, None, None]
        if self.aim == "odds":
            return cell_means(cross_entropy(batch, output), cells)
        as_positive = -jnp.sum(jax.nn.log_softmax(output.logits) * state.advantaged, axis=1)
        losses = share_of(jnp.einsum("ryg,r->yg", cells, as_positive), cells.sum(axis=(0, 1)))
        return jnp.where(state.advantaged[:, None], losses, -losses), cells.sum(axis=0) > 0

    def summarise(self, state: Sampler) -> dict[str, float]:
        return {"largest_move": float(np.abs(state.moved).max())}


ENTRIES = {
    "fairbatch": Entry(
        # Its first epoch is the standard model's, and often has the lowest dev loss of all.
        FairBatch().over(step_size=(0.03, 0.1, 0.3)) + Combination(grid={"stop_on": ("dto",)}),
        "Batches favour each class's group with the highest loss; sets stop_on=dto",
        "Roh et al. 2021",
        uses_groups=True,
    ),
}
