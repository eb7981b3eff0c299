"""Differences between the groups within each class."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from fairjax.losses.classification import cross_entropy
from fairjax.losses.inputs import counted, distributions, labels_for, share_of
from fairjax.system.errors import InputError

Logits = Float[Array, "rows classes"]
Members = Float[Array, "rows classes groups"]
Scalar = Float[Array, ""]


def cell_members(
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    n_classes: int | None = None,
    n_groups: int | None = None,
    where: ArrayLike | None = None,
) -> Members:
    """Return each row's share in each class-by-group cell. The sum over rows gives the cells' sizes."""
    if n_classes is None and jnp.ndim(labels) == 1:
        raise InputError("labels are codes, so say how many classes there are with n_classes=.")
    y = distributions(labels, n_classes, "labels")
    g = distributions(groups, n_groups, "groups", len(y))
    return y[:, :, None] * g[:, None, :] * counted(where, len(y))[:, None, None]


def cell_means(
    values: Float[Array, " rows"], members: Members
) -> tuple[Float[Array, "classes groups"], Bool[Array, "classes groups"]]:
    """Return each cell's mean of `values`, which is 0 for an empty cell, and whether it has any rows."""
    sizes = members.sum(axis=0)
    return share_of(jnp.einsum("ryg,r->yg", members, values), sizes), sizes > 0


def gap(
    logits: Logits,
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    n_groups: int | None = None,
    where: ArrayLike | None = None,
) -> Scalar:
    """Return `fairjax.metrics.gap` of the argmax, under `jit`. It is NaN if no class has two groups.

    >>> logits = jnp.array([[1.0, 0], [1, 0], [1, 0], [0, 1]])
    >>> float(gap(logits, jnp.array([0, 0, 0, 0]), jnp.array([0, 0, 1, 1]), n_groups=2))
    0.5
    """
    y, members = _labelled(logits, labels, groups, n_groups, where)
    squares, n_defined = _squared_gaps(jax.nn.one_hot(logits.argmax(axis=1), y.shape[1]), y, members)
    return jnp.sqrt(squares / n_defined)


def smooth_gap(
    logits: Logits,
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    temperature: ArrayLike = 1.0,
    n_groups: int | None = None,
    where: ArrayLike | None = None,
) -> Scalar:
    """Return a differentiable GAP, in which a row is correct by its softmax(logits / temperature).

    It tends to `gap` as the temperature falls. It is 0 for a batch in which no class has two groups.

    >>> y, g = jnp.array([0, 0]), jnp.array([0, 1])
    >>> round(float(smooth_gap(jnp.log(jnp.array([[0.9, 0.1], [0.6, 0.4]])), y, g, n_groups=2)), 3)
    0.3
    """
    y, members = _labelled(logits, labels, groups, n_groups, where)
    mean = share_of(*_squared_gaps(jax.nn.softmax(logits / temperature), y, members))
    return jnp.where(mean > 0, jnp.sqrt(jnp.where(mean > 0, mean, 1)), mean)


def gap_penalty(
    logits: Logits,
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    class_weights: ArrayLike | None = None,
    n_groups: int | None = None,
    where: ArrayLike | None = None,
) -> Scalar:
    """Return Σ_g |L_yg − L_y| of mean cross-entropies (Shen et al. 2022), averaged over the classes.

    `class_weights` take the place of that average: a one-hot vector picks one class. Cells that the
    rows lack are left out.
    """
    y, members = _labelled(logits, labels, groups, n_groups, where)
    means, present = cell_means(cross_entropy(logits, y), members)
    sizes = members.sum(axis=0)
    class_means = share_of(jnp.sum(sizes * means, axis=1), sizes.sum(axis=1))
    return _over_classes(jnp.sum(present * jnp.abs(means - class_means[:, None]), axis=1), class_weights)


def mmd_penalty(
    logits: Logits,
    labels: ArrayLike,
    groups: ArrayLike,
    *,
    kernel_length: ArrayLike = 0.1,
    class_weights: ArrayLike | None = None,
    n_groups: int | None = None,
    where: ArrayLike | None = None,
) -> Scalar:
    """Return MinDiff's penalty (Prost et al. 2019), averaged over group pairs, then as in `gap_penalty`.

    It is the squared maximum mean discrepancy between the probabilities that two groups' rows get for
    their true class, under the kernel exp(−(a − b)² / kernel_length²).
    """
    y, members = _labelled(logits, labels, groups, n_groups, where)
    scores = jnp.sum(y * jax.nn.softmax(logits), axis=1)
    kernel = jnp.exp(-jnp.square((scores[:, None] - scores) / kernel_length))
    sizes = members.sum(axis=0)
    shares = share_of(members, sizes)
    between = jnp.einsum("ryg,rs,syh->ygh", shares, kernel, shares)
    within = jnp.einsum("ygg->yg", between)
    pairs = (sizes[:, :, None] * sizes[:, None] > 0) & ~jnp.eye(sizes.shape[1], dtype=bool)
    squared = within[:, :, None] + within[:, None] - 2 * between
    by_class = share_of(jnp.sum(pairs * squared, axis=(1, 2)), pairs.sum(axis=(1, 2)))
    return _over_classes(by_class, class_weights)


def _labelled(
    logits: Logits, labels: ArrayLike, groups: ArrayLike, n_groups: int | None, where: ArrayLike | None
) -> tuple[Float[Array, "rows classes"], Members]:
    y = labels_for(logits, labels)
    return y, cell_members(y, groups, n_groups=n_groups, where=where)


def _squared_gaps(predicted: Array, y: Array, members: Members) -> tuple[Scalar, Scalar]:
    """Return the sum of the classes' squared gaps in recall, and the number of classes that have a gap."""
    recall, present = cell_means(jnp.sum(y * predicted, axis=1), members)
    highest, lowest = jnp.where(present, recall, 0).max(axis=1), jnp.where(present, recall, 1).min(axis=1)
    defined = present.sum(axis=1) > 1
    out_of_range = 0 * members.sum()  # carries the NaN of an invalid code, which `present` would hide
    return jnp.sum(defined * (highest - lowest) ** 2) + out_of_range, defined.sum()


def _over_classes(values: Float[Array, " classes"], weights: ArrayLike | None) -> Scalar:
    return values.mean() if weights is None else jnp.asarray(weights) @ values
