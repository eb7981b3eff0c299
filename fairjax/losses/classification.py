"""Cross-entropy: plain, weighted, and of mixed rows."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from fairjax.losses.inputs import counted, labels_for, per_row, share_of
from fairjax.system.errors import InputError


def cross_entropy(logits: Float[Array, "*stacked rows classes"], labels: ArrayLike) -> Array:
    """Return each row's cross-entropy, in nats.

    >>> round(float(cross_entropy(jnp.zeros((1, 2)), jnp.array([1]))[0]), 3)
    0.693
    """
    return -jnp.sum(labels_for(logits, labels) * jax.nn.log_softmax(logits), axis=-1)


def weighted_mean(values: Array, weights: ArrayLike = 1.0, where: ArrayLike | None = None) -> Array:
    """Return Σ w·value / rows along the last axis. The weights are not normalised, and should average 1.

    >>> float(weighted_mean(jnp.array([1.0, 3.0, 9.0]), jnp.array([1.5, 0.5, 1]), jnp.array([1, 1, 0])))
    1.5
    """
    if jnp.ndim(values) == 0:
        raise InputError("A mean needs one value per row, but got a single number.")
    rows = counted(where, values.shape[-1])
    weights = per_row(weights, len(rows), "weights")
    return jnp.sum(jnp.where(rows, weights * values, 0), axis=-1) / jnp.maximum(rows.sum(), 1)


def weighted_cross_entropy(
    logits: Float[Array, "rows classes"],
    labels: ArrayLike,
    weights: ArrayLike = 1.0,
    where: ArrayLike | None = None,
) -> Float[Array, ""]:
    """Return the loss of balanced training, Σ w_i·CE_i / rows, for weights such as `balancing_weights`."""
    return weighted_mean(cross_entropy(logits, labels), weights, where)


def mix(own: Array, partner: Array, ratio: ArrayLike) -> Array:
    """Return (1 − M)·own + M·partner, with one ratio M per row.

    >>> mix(jnp.zeros((2, 1)), jnp.ones((2, 1)), jnp.array([0.25, 1.0])).tolist()
    [[0.25], [1.0]]
    """
    return _mix(own, partner, per_row(ratio, len(own), "ratio"))


@jax.custom_jvp
def _mix(x: Array, partner: Array, ratio: Array) -> Array:
    share = ratio.reshape(-1, *[1] * (x.ndim - 1))
    return (1 - share) * x + share * partner


@_mix.defjvp
def _mix_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """Make the ratios' gradient one product, which a CPU runs far faster than two sums over each row."""
    x, partner, ratio = primals
    dx, dpartner, dratio = (jnp.zeros(t.shape) if t.dtype == jax.dtypes.float0 else t for t in tangents)
    mixed = _mix(x, partner, ratio)
    apart = partner.astype(mixed.dtype) - x
    along = jnp.einsum("r,r...->r...", dratio, apart, precision="highest")
    return mixed, (_mix(dx, dpartner, ratio) + along).astype(mixed.dtype)


def mixed_targets(
    labels: Float[Array, "rows classes"],
    partner_labels: Float[Array, "rows classes"],
    ratio: ArrayLike,
    weights: ArrayLike = 1.0,
    partner_weights: ArrayLike = 1.0,
) -> tuple[Float[Array, "rows classes"], Float[Array, " rows"]]:
    """Return the label distributions and weights whose weighted cross-entropy is `mixed_cross_entropy`.

    Mixing labels and weights separately would lend a rare row's weight to its partner's label, and so
    undo balanced training.
    """
    w_i, w_j = (per_row(one, len(labels), "weights") for one in (weights, partner_weights))
    weight = mix(w_i, w_j, ratio)
    label_share = jnp.where(weight > 0, share_of(ratio * w_j, weight), ratio)
    return mix(labels, partner_labels, label_share), weight


def mixed_cross_entropy(
    logits: Float[Array, "rows classes"],
    labels: ArrayLike,
    partner_labels: ArrayLike,
    ratio: ArrayLike,
    weights: ArrayLike = 1.0,
    partner_weights: ArrayLike = 1.0,
    where: ArrayLike | None = None,
) -> Float[Array, ""]:
    """Return the loss of mixup and DMix, the mean of (1 − M)·w_i·CE(y_i) + M·w_j·CE(y_j).

    Args:
        logits: The model's logits for the mixed rows.
        labels, partner_labels: y_i and y_j.
        ratio: The partner's share M, one for all rows or one per row.
        weights, partner_weights: w_i and w_j.
        where: False for rows to leave out.

    >>> logits = jnp.log(jnp.array([[0.5, 0.5]]))
    >>> round(float(mixed_cross_entropy(logits, jnp.array([0]), jnp.array([1]), 0.5, 1.0, 3.0)), 3)
    1.386
    """
    y_i, y_j = (labels_for(logits, one) for one in (labels, partner_labels))
    return weighted_cross_entropy(logits, *mixed_targets(y_i, y_j, ratio, weights, partner_weights), where)
