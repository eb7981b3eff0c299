"""What a method sees, and the hooks through which it changes training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from fairjax.core.parts import Part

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
        return self.y[:, :, None] * self.g[:, None, :] * self.group_known[:, None, None]

    def mean(self, values: Float[Array, " rows"]) -> Scalar:
        """The weighted mean of one value per row, without the padding."""
        return jnp.sum(self.weight * values) / jnp.maximum(self.valid.sum(), 1)


class Output(struct.PyTreeNode):
    """What the model made of a batch."""

    hidden: Float[Array, "rows hidden"]
    """The last hidden layer, before its dropout."""
    logits: Float[Array, "rows classes"]


def cross_entropy(batch: Batch, output: Output) -> Float[Array, " rows"]:
    """Each row's cross-entropy. `batch.mean` of it is the standard loss."""
    return -jnp.sum(batch.y * jax.nn.log_softmax(output.logits), axis=-1)


@dataclass(frozen=True)
class Rows:
    """The training rows that a run uses, on the host. `g` is -1 where the group is unknown."""

    index: np.ndarray
    weight: np.ndarray
    y: np.ndarray
    g: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    def take(self, which: np.ndarray) -> "Rows":
        return Rows(self.index[which], self.weight[which], self.y[which], self.g[which])


@dataclass(frozen=True)
class Setup:
    """What a method may know before training. It holds no dev or test label."""

    n_rows: int
    """The size of the whole data set: the length of an array that `batch.index` can index."""
    classes: tuple[str, ...]
    groups: tuple[str, ...]
    positive: int | None
    """The advantaged class, if the user named one."""
    hidden: int
    """The width of `Output.hidden`."""
    features: Callable[[], np.ndarray]
    """Fixed features of all rows; under fine-tuning, those of the untouched encoder."""
    warn: Callable[[str], None]
    """Puts a message in the report."""

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_groups(self) -> int:
        return len(self.groups)


@dataclass(frozen=True)
class Step:
    """One method's view of the current step."""

    state: PyTree
    """What its `init`, `update` or `end_epoch` returned last."""
    key: PRNGKeyArray
    """Depends on the seed, the method's name and the step alone. All hooks of a step get the same."""
    variables: PyTree = None
    """What its `variables` returned."""
    fetch: Callable[[Int[Array, " rows"]], Batch] = None  # type: ignore[assignment]
    """Other training rows by their index, for `transform`, `weigh` and `penalty`."""


class Method(Part):
    """A way of training. Its fields are its hyperparameters, and every hook does nothing by default.

    `select_rows`, `init` and `summarise` run on the host, with plain numbers as fields. The other
    hooks are traced, under `jit` and `vmap`. They are listed in the order of their calls.
    """

    def select_rows(self, rows: Rows, setup: Setup, rng: np.random.Generator) -> Rows:
        """Choose and weigh the training rows."""
        return rows

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> PyTree:
        """The first state. Its shapes may depend on static fields, `setup` and `len(rows)` only."""
        return None

    def sample(self, step: Step, index: Int[Array, " rows"]) -> Int[Array, " rows"]:
        """The rows of this batch, in place of the shuffled ones."""
        return index

    def variables(self, step: Step, index: Int[Array, " rows"]) -> PyTree:
        """Values by which the loss is also differentiated. `update` gets their gradient."""
        return None

    def transform(self, step: Step, batch: Batch) -> Batch:
        """Change the batch before the model sees it."""
        return batch

    def weigh(self, step: Step, batch: Batch, output: Output) -> Float[Array, " rows"]:
        """The rows' weights in the task loss."""
        return batch.weight

    def task_loss(self, step: Step, batch: Batch, output: Output, loss: Scalar) -> Scalar:
        """The task loss, in place of `loss`, the weighted cross-entropy."""
        return loss

    def penalty(self, step: Step, batch: Batch, output: Output) -> Scalar | float:
        """A term to add to the loss."""
        return 0.0

    def update(self, step: Step, batch: Batch, output: Output, gradient: PyTree) -> PyTree:
        """The state after this step."""
        return step.state

    @property
    def uses_epochs(self) -> bool:
        """Whether to call `end_epoch`, which costs a pass over the training rows."""
        return type(self).end_epoch is not Method.end_epoch

    def end_epoch(self, step: Step, train: tuple[Batch, Output], dev: tuple[Batch, Output]) -> PyTree:
        """The state after an epoch, given all train and dev rows without dropout. `x` is None."""
        return step.state

    def summarise(self, state: PyTree) -> dict[str, float]:
        """Figures about the last state, which become columns of runs.csv."""
        return {}

    @property
    def only_selects_rows(self) -> bool:
        """Such a method stays out of the compiled step, and so shares the standard model's."""
        traced = ("init", "sample", "variables", "transform", "weigh", "task_loss", "penalty", "update")
        untouched = all(getattr(type(self), hook) is getattr(Method, hook) for hook in traced)
        return untouched and not self.uses_epochs
