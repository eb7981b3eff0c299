"""The discriminators of `Adversary`, and their two losses."""

import itertools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from fairjax.core.method import Batch, Output, PyTree, Scalar
from fairjax.nn.layers import Dense


class Evidence(struct.PyTreeNode):
    """What discriminators are given. They learn from, and judge, only the rows of known group."""

    hidden: Float[Array, "rows hidden"]
    y: Float[Array, "rows classes"]
    g: Float[Array, "rows groups"]
    known: Bool[Array, " rows"]

    @staticmethod
    def of(batch: Batch, output: Output) -> "Evidence":
        return Evidence(output.hidden, batch.y, batch.g, batch.group_known)

    def mean(self, values: Float[Array, "count rows"]) -> Float[Array, " count"]:
        return jnp.sum(values * self.known, axis=-1) / jnp.maximum(self.known.sum(), 1)


class Discriminator(nn.Module):
    """Two ReLU layers, then the groups' logits. Returns the last layer too."""

    width: int
    sees_class: str

    @nn.compact
    def __call__(self, seen: Evidence) -> tuple[Float[Array, "rows width"], Float[Array, "rows groups"]]:
        first = Dense(self.width, name="first")(seen.hidden)
        if self.sees_class == "input":
            first += Dense(self.width, name="class")(seen.y)
        if self.sees_class == "projectors":
            own = Dense(seen.y.shape[1] * self.width, name="projectors")(seen.hidden)
            first += jnp.sum(seen.y[:, :, None] * own.reshape(*seen.y.shape, self.width), axis=1)
        last = nn.relu(Dense(self.width, name="second")(nn.relu(first)))
        return last, Dense(seen.g.shape[1], name="head")(last)

    @nn.nowrap
    def init_all(self, key: PRNGKeyArray, count: int, seen: Evidence) -> PyTree:
        return jax.vmap(self.init, in_axes=(0, None))(jax.random.split(key, count), seen)

    @nn.nowrap
    def apply_all(self, params: PyTree, seen: Evidence) -> Any:
        """The results of `__call__`, with a leading axis of discriminators."""
        return jax.vmap(self.apply, in_axes=(0, None))(params, seen)


def group_loss(seen: Evidence, logits: Float[Array, "count rows groups"]) -> Float[Array, " count"]:
    """Each discriminator's mean cross-entropy. Row weights play no part."""
    return seen.mean(-jnp.sum(seen.g * jax.nn.log_softmax(logits), axis=-1))


def difference_loss(last: Float[Array, "count rows width"], known: Bool[Array, " rows"]) -> Scalar:
    """Σ_{i<j} ‖Ĥ_i Ĥ_jᵀ‖²_F / B², where Ĥ has the B known rows, divided by their detached norms."""
    count, n_rows, width = last.shape
    norms = jnp.linalg.norm(jax.lax.stop_gradient(last), axis=-1, keepdims=True)
    unit = last * (known[:, None] / (norms + 1e-6))
    pairs = list(itertools.combinations(range(count), 2))
    if len(pairs) * n_rows <= count * width:
        terms = [jnp.sum((unit[i] @ unit[j].T) ** 2) for i, j in pairs]
    else:  # ‖A Bᵀ‖²_F = ⟨AᵀA, BᵀB⟩, which is cheaper for a large batch
        grams = [_gram(one) for one in unit]
        terms = [jnp.sum(grams[i] * grams[j]) for i, j in pairs]
    return sum(terms) / jnp.maximum(known.sum(), 1.0) ** 2


@jax.custom_jvp
def _gram(x: Array) -> Array:
    return x.T @ x


@_gram.defjvp
def _gram_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """By symmetry one product does, where autodiff would take two."""
    half = primals[0].T @ tangents[0]
    return _gram(primals[0]), half + half.T
