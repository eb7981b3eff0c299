"""Rows as a method sees them, on the device and on the host, and what a model makes of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from fairjax import losses
from fairjax.system.errors import InputError

PyTree = Any
Scalar = Float[Array, ""]


class Batch(struct.PyTreeNode):
    """Rows for one step. Every batch has the same size, so some rows may be padding."""

    x: PyTree
    """Features, or `{"states": ..., "mask": ...}` from the lower layers of a fine-tuned transformer."""
    y: Float[Array, "rows classes"]
    """A distribution over the classes: one-hot, unless a method mixed rows."""
    g: Float[Array, "rows groups"]
    """A distribution over the groups: uniform where the group is unknown."""
    weight: Float[Array, " rows"]
    """Each row's weight in the task loss: 1 on average, and 0 on padding."""
    valid: Bool[Array, " rows"]
    group_known: Bool[Array, " rows"]
    """False on padding too."""
    index: Int[Array, " rows"]
    """Each row's position in the data set."""

    @property
    def cells(self) -> Float[Array, "rows classes groups"]:
        """Each row's share in each class-by-group cell: zero for padding and unknown groups."""
        return losses.cell_members(self.y, self.g, where=self.group_known)

    def mean(self, values: Float[Array, " rows"]) -> Scalar:
        """Return the weighted mean of one value per row, without the padding."""
        if np.shape(values)[-1:] not in ((), self.valid.shape):
            raise InputError(
                f"batch.mean takes one value per row, {self.valid.shape}, not {np.shape(values)}."
            )
        return losses.weighted_mean(self.weight * values, where=self.valid).sum()


class Output(struct.PyTreeNode):
    """What the model made of a batch."""

    hidden: Float[Array, "rows hidden"]
    """The last hidden layer, before its dropout."""
    logits: Float[Array, "rows classes"]
    cells: Float[Array, "rows classes groups"] | None = None
    """log p(class, group | x), from a model with the part `cells`.

    Where the data has identities alone, they take the groups' place: a row is shared evenly among its
    identities, and a last column has the rows that are in none.
    """
    sown: dict[str, Any] | None = None
    """In a training step: what a user's module sowed outside `losses`, by name."""


def cross_entropy(batch: Batch, output: Output) -> Float[Array, " rows"]:
    """Return each row's cross-entropy. `batch.mean` of it is the standard loss."""
    return losses.cross_entropy(output.logits, batch.y)


@dataclass(frozen=True)
class Rows:
    """Rows on the host, as integer codes. `g` is -1 where the group is unknown."""

    index: np.ndarray
    """Each row's position in the data set."""
    weight: np.ndarray
    y: np.ndarray
    g: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    def take(self, which: np.ndarray) -> "Rows":
        """Return the rows at these positions, or under this mask. A position may be repeated."""
        return Rows(self.index[which], self.weight[which], self.y[which], self.g[which])
