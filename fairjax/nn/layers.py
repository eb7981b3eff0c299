"""A dense layer and a dropout, each built for the inner loop of a sweep."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, PRNGKeyArray


class Dense(nn.Module):
    """x Wᵀ + b, with float32 weights and results whatever the precision of the product.

    The kernel is [outputs, inputs], as in PyTorch, so pretrained weights load as they are.
    """

    features: int
    precision: str = "float32"

    @nn.compact
    def __call__(self, x: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
        # Uniform within ±1/√inputs, as in the papers' models.
        init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform", in_axis=-1, out_axis=-2)
        kernel = self.param("kernel", init, (self.features, x.shape[-1]), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        return product(x, kernel, self.precision) + bias


def product(x: Array, kernel: Array, precision: str) -> Array:
    """x Wᵀ, as float32."""
    x, kernel = x.astype(precision), kernel.astype(precision)
    return (_coarse_product if precision == "bfloat16" else _product)(x, kernel)


def _product(x: Array, kernel: Array, result: Any = jnp.float32) -> Array:
    return jnp.einsum("...i,oi->...o", x, kernel, preferred_element_type=result)


@jax.custom_jvp
def _coarse_product(x: Array, kernel: Array) -> Array:
    return _product(x, kernel)


@partial(_coarse_product.defjvp, symbolic_zeros=True)
def _coarse_slope(at: tuple[Array, Array], by: tuple[Any, Any]) -> tuple[Array, Array]:
    """In bfloat16. With a float32 result, the backward pass would widen both factors again."""
    pairs = [pair for pair in ((by[0], at[1]), (at[0], by[1])) if SymbolicZero not in map(type, pair)]
    slopes = [_product(x, kernel, jnp.bfloat16).astype(jnp.float32) for x, kernel in pairs]
    return _coarse_product(*at), sum(slopes[1:], slopes[0])


def dropout(x: Array, rate: Array | float, key: PRNGKeyArray | None, site: int = 0) -> Array:
    """Dropout with a traced rate, or nothing without a key. Each `site` gets its own mask.

    The bits are a keyed integer hash of each element's position. That fuses with the activation,
    where Threefry would be a separate and far slower pass over every element.

    >>> sorted(set(dropout(jnp.ones(100), 0.5, jax.random.key(0)).tolist()))
    [0.0, 2.0]
    """
    if key is None:
        return x
    return dropout_at(x, rate, key, site, jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape))


def dropout_at(x: Array, rate: Array | float, key: PRNGKeyArray, site: int, places: Array) -> Array:
    """`places` numbers the elements, so that a mask can stay the same when they are moved or padded."""
    first, second = jax.random.key_data(key)[-2:] * jnp.uint32((2 * site + 1) * 0x9E3779B9 % 2**32)
    bits = places.astype(jnp.uint32) * jnp.uint32(0x9E3779B9) + first
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x7FEB352D) + second
    bits = (bits ^ (bits >> 15)) * jnp.uint32(0x846CA68B)
    keep = (bits >> 8).astype(jnp.int32) >= jnp.asarray(rate * 2**24).astype(jnp.int32)
    return jnp.where(keep, x * (1 / (1 - rate)), 0.0)


class Dropout(nn.Module):
    """Takes the place of `flax.linen.Dropout`, which refuses a traced rate.

    Call it as you would that one: `Dropout(rate)(x, deterministic=not train)`.
    """

    rate: float
    deterministic: bool | None = None

    @nn.compact
    def __call__(self, x: Array, deterministic: bool | None = None) -> Array:
        if nn.merge_param("deterministic", self.deterministic, deterministic):
            return x
        return dropout(x, self.rate, self.make_rng("dropout"))
