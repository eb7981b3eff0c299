"""The encoder that BERT, DistilBERT and RoBERTa share, in blocks that can be run or trained apart.

Token ids are padded with -1, so one array holds both the tokens and their mask.
"""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from fairjax.nn.layers import Dense

States = Float[Array, "rows tokens width"]
Mask = Bool[Array, "rows tokens"]


@dataclass(frozen=True)
class TransformerConfig:
    vocabulary: int
    positions: int
    width: int
    inner_width: int
    heads: int
    depth: int
    epsilon: float
    padding_id: int | None
    """RoBERTa counts positions from one past this id. None for the families that count from 0."""


def _norm(config: TransformerConfig, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=config.epsilon, use_fast_variance=False, name=name)


class Embeddings(nn.Module):
    """Token plus position. The one token type in use is folded into the positions on loading."""

    config: TransformerConfig

    @nn.compact
    def __call__(self, ids: Int[Array, "rows tokens"]) -> States:
        config = self.config
        positions = jnp.arange(ids.shape[1])
        if config.padding_id is not None:
            counted = (ids >= 0) & (ids != config.padding_id)
            positions = jnp.cumsum(counted, axis=1) * counted + config.padding_id
        tokens = nn.Embed(config.vocabulary, config.width, name="tokens")(jnp.maximum(ids, 0))
        return _norm(config, "norm")(
            tokens + nn.Embed(config.positions, config.width, name="positions")(positions)
        )


class Layer(nn.Module):
    """Self-attention and a feed-forward block, each followed by a residual and a layer norm."""

    config: TransformerConfig
    precision: str = "float32"

    @nn.compact
    def __call__(self, states: States, mask: Mask) -> States:
        config = self.config

        def dense(name: str, features: int, x: Array) -> Array:
            return Dense(features, self.precision, name=name)(x)

        def heads(name: str) -> Array:
            return dense(name, config.width, x).reshape(*mask.shape, config.heads, -1).swapaxes(1, 2)

        x = states.reshape(-1, config.width)
        query, key, value = heads("query"), heads("key"), heads("value")
        scores = jnp.einsum("bhqd,bhkd->bhqk", query * query.shape[-1] ** -0.5, key)
        attention = jax.nn.softmax(scores + jnp.where(mask, 0.0, -1e30)[:, None, None, :])
        attended = jnp.einsum("bhqk,bhkd->bhqd", attention, value).swapaxes(1, 2).reshape(x.shape)
        x = _norm(config, "attention_norm")(x + dense("attention_out", config.width, attended))
        inner = dense("inner", config.inner_width, x)
        inner = inner * 0.5 * (1 + jax.lax.erf(inner * 0.5**0.5))  # the exact GELU
        return _norm(config, "output_norm")(x + dense("output", config.width, inner)).reshape(states.shape)


def pool(states: States, mask: Mask, pooling: str) -> Float[Array, "rows width"]:
    """The first token's state, or the mean over the real tokens."""
    if pooling == "cls":
        return states[:, 0]
    return jnp.sum(states * mask[..., None], axis=1) / jnp.maximum(mask.sum(axis=1, keepdims=True), 1)
