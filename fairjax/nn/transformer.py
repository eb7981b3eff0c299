"""The transformer that all families of encoders share, in blocks that can be run or trained apart.

Token ids are padded with -1, and those of a pair's second segment have `SECOND_SEGMENT` added. So one array
holds the tokens, their mask and their segments. A block does what it has
weights for: a norm, a bias, a gate or a table of positions that a family lacks is left out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from fairjax.nn.layers import dropout_at, product
from fairjax.system.arrays import namespace

States = Float[Array, "rows tokens width"]
Mask = Bool[Array, "rows tokens"]
Weights = Mapping[str, Any]

SECOND_SEGMENT = 2**24
ACTIVATIONS = {"gelu": lambda x: x * 0.5 * (1 + jax.lax.erf(x * 0.5**0.5)), "silu": jax.nn.silu}
# What may follow a pooling's name, each after a `+`, besides an activation of `DENSE_ACTIVATIONS`.
UNIT, DENSE, FIRST = "unit", "dense", "first"
DENSE_ACTIVATIONS = ACTIVATIONS | {"tanh": jnp.tanh, "relu": jax.nn.relu, "sigmoid": jax.nn.sigmoid}
# Attention holds at most this many scores at once (512 MB). Their number grows with the squared length.
MOST_SCORES = 2**27
ADAPTER_SCALE = 2.0  # LoRA's α / r
# Large and unrelated, so that the elements of an array get all but distinct numbers in 32 bits.
STRIDES = np.array([0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 1], np.uint32)


@dataclass(frozen=True)
class Attention:
    """The window and the rotary positions of a layer's attention."""

    frequencies: tuple[float, ...] = ()
    """The rotary position frequencies, if the layer has any."""
    before: int | None = None
    after: int | None = None
    """How many tokens a token attends to on each side. None stands for all."""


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
    """RoBERTa and MPNet count positions from one past this id. None for the families that count from 0."""
    activation: str = "gelu"
    norms_first: bool = False
    """Whether a norm comes before each half of a layer, and not after its residual."""
    rms_norm: bool = False
    attentions: tuple[Attention, ...] = (Attention(),)
    """The layers take these in turn."""

    def attention(self, layer: int) -> Attention:
        return self.attentions[layer % len(self.attentions)]


@dataclass(frozen=True)
class Dropouts:
    """The dropout rate at each place where some family applies dropout."""

    embeddings: float = 0.0
    attention: float = 0.0
    attention_out: float = 0.0
    inner: float = 0.0
    output: float = 0.0


def dropped(x: Array, rate: float, key: PRNGKeyArray, site: int = 0, start: Array | int = 0) -> Array:
    """Apply dropout whose mask does not depend on the padding. `start` is the first token's position."""
    if not rate:
        return x
    places: Any = sum(
        jax.lax.broadcasted_iota(jnp.uint32, x.shape, x.ndim + axis) * STRIDES[axis]
        for axis in range(-x.ndim, 0)
    )
    return dropout_at(x, rate, key, site, places + jnp.asarray(start, jnp.uint32) * STRIDES[-2])


def embeddings(
    config: TransformerConfig, weights: Weights, ids: Int[Array | np.ndarray, "rows tokens"]
) -> States:
    """Embed token ids, in NumPy for NumPy ids. The positions hold the first segment's embedding."""
    xp = namespace(ids)
    ids = xp.where(is_second := ids >= SECOND_SEGMENT, ids - SECOND_SEGMENT, ids)
    states = xp.asarray(weights["tokens"]["embedding"])[xp.maximum(ids, 0)]
    if "second_segment" in weights:
        states += xp.where(is_second[..., None], xp.asarray(weights["second_segment"]), 0)
    if "positions" in weights:
        positions = xp.arange(ids.shape[1])
        if config.padding_id is not None:
            counted = (ids >= 0) & (ids != config.padding_id)
            positions = xp.cumsum(counted, axis=1) * counted + config.padding_id
        states += xp.asarray(weights["positions"]["embedding"])[positions]
    return _norm(config, weights.get("norm"), states)


def layer(
    config: TransformerConfig,
    attention: Attention,
    weights: Weights,
    states: States,
    mask: Mask,
    precision: str = "float32",
    noise: tuple[Dropouts, PRNGKeyArray] | None = None,
) -> States:
    """Apply self-attention and a feed-forward block, each with a residual connection and a norm."""

    def dense(name: str, x: Array) -> Array:
        module = weights[name]
        y = product(x, module["kernel"], precision)
        if "down" in module:  # kept apart from the kernel, which all runs can then share
            y += ADAPTER_SCALE * product(product(x, module["down"], precision), module["up"], precision)
        return y + module["bias"] if "bias" in module else y

    def drop(place: str, x: Array, start: Array | int = 0) -> Array:
        if noise is None:
            return x
        by_text = x if x.ndim > 2 else x.reshape(*mask.shape, -1)
        site = list(vars(noise[0])).index(place)
        return dropped(by_text, getattr(noise[0], place), noise[1], site, start).reshape(x.shape)

    def attend(x: Array) -> Array:
        size = len(weights["query"]["kernel"]) // config.heads
        query, key, value = (
            dense(name, x).reshape(*mask.shape, -1, size).swapaxes(1, 2) for name in ("query", "key", "value")
        )
        query = _norm(config, weights.get("query_norm"), query)
        key = _norm(config, weights.get("key_norm"), key)
        attended = _attended(attention, weights.get("distances"), query, key, value, mask, drop)
        return drop("attention_out", dense("attention_out", attended.swapaxes(1, 2).reshape(mask.size, -1)))

    def feed_forward(x: Array) -> Array:
        inner = ACTIVATIONS[config.activation](dense("inner", x))
        inner = inner * dense("gate", x) if "gate" in weights else inner
        return drop("output", dense("output", drop("inner", inner)))

    x = states.reshape(-1, config.width)
    for half, norm in ((attend, weights.get("attention_norm")), (feed_forward, weights.get("output_norm"))):
        x = x + half(_norm(config, norm, x)) if config.norms_first else _norm(config, norm, x + half(x))
    return _norm(config, weights.get("final_norm"), x).reshape(states.shape)


def _norm(config: TransformerConfig, weights: Weights | None, x: Array) -> Any:
    if weights is None:
        return x
    xp = namespace(x)
    x = x if config.rms_norm else x - x.mean(axis=-1, keepdims=True)
    spread = xp.sqrt(xp.square(x).mean(axis=-1, keepdims=True) + config.epsilon)
    x = x * (1 / spread * xp.asarray(weights["scale"]))
    return x + xp.asarray(weights["bias"]) if "bias" in weights else x


def _attended(
    attention: Attention,
    distances: Array | None,
    query: Array,
    key: Array,
    value: Array,
    mask: Mask,
    drop: Callable[[str, Array, Array | int], Array],
) -> Array:
    """Attend over arrays of [rows, heads, tokens, size]. Several query heads may share a key head.

    `distances` is [heads, 2k + 1]: what to add for a key that lies -k to k tokens ahead of the query.
    """
    places = jnp.arange(mask.shape[1])
    if attention.frequencies:
        angles = places[:, None] * jnp.array(attention.frequencies, jnp.float32)
        query, key = _rotated(query, angles), _rotated(key, angles)
    if (sharing := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat(sharing, axis=1), value.repeat(sharing, axis=1)

    def attend(queries: Array, at: Array, start: Array | int) -> Array:
        ahead, seen = places - at[:, None], mask[:, None, None, :]
        scores = jnp.einsum("bhqd,bhkd->bhqk", queries * queries.shape[-1] ** -0.5, key)
        if distances is not None:
            furthest = distances.shape[1] // 2
            scores += jnp.asarray(distances).T[ahead.clip(-furthest, furthest) + furthest].transpose(2, 0, 1)
        for distance, limit in ((-ahead, attention.before), (ahead, attention.after)):
            seen = seen if limit is None else seen & (distance <= limit)
        probabilities = jax.nn.softmax(scores + jnp.where(seen, 0.0, -1e30))
        return jnp.einsum("bhqk,bhkd->bhqd", drop("attention", probabilities, start), value)

    per_query = mask.size * query.shape[1]
    if jax.export.is_symbolic_dim(per_query) or per_query * mask.shape[1] <= MOST_SCORES:
        return attend(query, places, 0)

    @jax.checkpoint  # or the gradient would keep every block's scores
    def attend_from(place: Array) -> Array:
        return attend(query[:, :, place, None], place[None], place)[:, :, 0]

    return jnp.moveaxis(jax.lax.map(attend_from, places, batch_size=max(MOST_SCORES // per_query, 1)), 0, 2)


def _rotated(x: Array, angles: Array) -> Array:
    first, second = x[..., : angles.shape[1]], x[..., angles.shape[1] :]
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def pool(states: States, mask: Mask, pooling: str, head: Weights | None = None) -> Float[Array, "rows width"]:
    """Pool the token states: the first for `cls`, the last unpadded one for `last`, or else the mean.

    Steps may follow, as in `cls+dense0+tanh+unit+first256`: a linear layer of `head`, an activation, scaling
    to length 1, and keeping the first dimensions.
    """
    (kind, *steps), real = pooling.split("+"), states * mask[..., None]
    xp, counts = namespace(real), mask.sum(axis=1, keepdims=True)
    if kind == "cls":
        vectors = states[:, 0]
    elif kind == "last":
        vectors = xp.sum(real * (xp.arange(mask.shape[1]) == counts - 1)[..., None], axis=1)
    else:
        vectors = xp.sum(real, axis=1) / xp.maximum(counts, 1).astype(real.dtype)
    for step in steps:
        if step == UNIT:
            vectors = vectors / xp.sqrt(xp.maximum(xp.sum(vectors**2, axis=1, keepdims=True), 1e-24))
        elif step.startswith(FIRST):
            vectors = vectors[:, : int(step.removeprefix(FIRST))]
        elif step.startswith(DENSE):
            assert head is not None
            vectors = jnp.matmul(vectors, head[step]["kernel"].T, precision="highest") + head[step]["bias"]
        else:
            vectors = DENSE_ACTIVATIONS[step](vectors)
    return vectors
