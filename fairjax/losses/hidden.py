"""Losses on hidden vectors, and on the discriminators that read them."""

import itertools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from fairjax.losses.classification import cross_entropy, weighted_mean
from fairjax.losses.inputs import counted, distributions, labels_for, share_of


def adversarial_loss(
    group_logits: Float[Array, "*discriminators rows groups"],
    groups: ArrayLike,
    where: ArrayLike | None = None,
) -> Float[Array, "*discriminators"]:
    """Return each discriminator's mean cross-entropy for the group, over the rows whose group is known.

    The discriminators minimise the sum of these. The model minimises its task loss minus λ times their mean.

    >>> adversarial_loss(jnp.zeros((3, 4, 2)), jnp.array([0, 1, 1, -1])).shape
    (3,)
    """
    g = labels_for(group_logits, groups, "groups")
    return weighted_mean(cross_entropy(group_logits, g), where=counted(where, len(g)) & g.any(axis=1))


def difference_loss(
    hidden: Float[Array, "discriminators rows width"], where: ArrayLike | None = None
) -> Float[Array, ""]:
    """Return DADV's Σ_{i<j} ‖Ĥ_i Ĥ_jᵀ‖²_F / B², which is 0 for discriminators with orthogonal outputs.

    Ĥ has the B rows, each divided by its detached norm. Counting each pair once gives every
    discriminator i the gradient of Σ_{j≠i}.

    >>> float(difference_loss(jnp.array([[[1.0, 0.0]], [[0.0, 5.0]]])))
    0.0
    """
    count, n_rows, width = hidden.shape
    rows = counted(where, n_rows)
    norms = jnp.linalg.norm(jax.lax.stop_gradient(hidden), axis=-1, keepdims=True)
    unit = hidden * (rows[:, None] / (norms + 1e-6))
    pairs = list(itertools.combinations(range(count), 2))
    if len(pairs) * n_rows <= count * width:
        terms = [jnp.sum((unit[i] @ unit[j].T) ** 2) for i, j in pairs]
    else:  # ‖A Bᵀ‖²_F = ⟨AᵀA, BᵀB⟩, which is cheaper for a large batch
        grams = jax.vmap(_gram)(unit)
        terms = [jnp.sum(grams[i] * grams[j]) for i, j in pairs]
    return sum(terms) / jnp.maximum(rows.sum(dtype=unit.dtype), 1) ** 2


@jax.custom_jvp
def _gram(x: Array) -> Array:
    return x.T @ x


@_gram.defjvp
def _gram_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Use the symmetry to take one product, where autodiff would take two."""
    half = primals[0].T @ tangents[0]
    return _gram(primals[0]), half + half.T


def contrastive_loss(
    hidden: Float[Array, "rows width"],
    labels: ArrayLike,
    temperature: ArrayLike = 0.1,
    where: ArrayLike | None = None,
) -> Float[Array, ""]:
    """Return the supervised contrastive loss, which is low when rows with the same label lie together.

    With unit vectors h, and P(i) the other rows that share row i's label, it is the mean over i of

        −1/|P(i)| · Σ_{p ∈ P(i)} log( exp(h_i·h_p / τ) / Σ_{k ≠ i} exp(h_i·h_k / τ) )

    A row with an empty P(i) is left out of the mean. Fair contrastive learning (Shen et al. 2021) adds
    this loss for the classes, and subtracts it for the groups.
    """
    rows, given = counted(where, len(hidden)), jnp.asarray(labels)
    if given.ndim == 1:
        same = (given[:, None] == given) & (given >= 0)
    else:
        same = distributions(given, None, "labels") @ distributions(given, None, "labels").T
    others = rows & ~jnp.eye(len(hidden), dtype=bool)
    unit = hidden * jax.lax.rsqrt(jnp.sum(hidden**2, axis=1, keepdims=True) + 1e-12)
    # Far below any similarity, yet finite, so that a row with no other has a gradient of 0.
    log_probs = jax.nn.log_softmax(jnp.where(others, unit @ unit.T / temperature, -1e9))
    alike = (same * (others & rows[:, None])).astype(log_probs.dtype)
    partners = alike.sum(axis=1)
    return -weighted_mean(share_of(jnp.sum(alike * log_probs, axis=1), partners), where=partners > 0)
