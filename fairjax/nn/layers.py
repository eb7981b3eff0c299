"""A dense layer and a dropout, each built for the inner loop of a sweep."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, PRNGKeyArray


class Dense(nn.Module):
    """A dense layer, x Wᵀ + b, with float32 parameters and outputs at any precision of the product.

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
    """Return x Wᵀ as float32, with both factors cast to `precision`."""
    x, kernel = x.astype(precision), kernel.astype(precision)
    return (_coarse_product if precision == "bfloat16" else _product)(x, kernel)


def _product(x: Array, kernel: Array, result: Any = jnp.float32) -> Array:
    return jnp.einsum("...i,oi->...o", x, kernel, preferred_element_type=result)


@jax.custom_jvp
def _coarse_product(x: Array, kernel: Array) -> Array:
    return _product(x, kernel)


@partial(_coarse_product.defjvp, symbolic_zeros=True)
def _coarse_product_jvp(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    """Keep the tangent products in bfloat16. In float32 the backward pass would widen both factors."""
    (x, kernel), (dx, dkernel) = primals, tangents
    pairs = [pair for pair in ((dx, kernel), (x, dkernel)) if SymbolicZero not in map(type, pair)]
    terms = [_product(left, right, jnp.bfloat16).astype(jnp.float32) for left, right in pairs]
    return _coarse_product(x, kernel), sum(terms[1:], terms[0])


def dropout(x: Array, rate: Array | float, key: PRNGKeyArray | None, site: int = 0) -> Array:
    """Apply dropout at a rate that may be traced, or return `x` if `key` is None. Masks differ by `site`.

    The bits are a keyed integer hash of each element's position. That fuses with the activation,
    where Threefry would be a separate and far slower pass over every element.

    >>> sorted(set(dropout(jnp.ones(100), 0.5, jax.random.key(0)).tolist()))
    [0.0, 2.0]
    """
    if key is None:
        return x
    return dropout_at(x, rate, key, site, jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape))


def dropout_at(x: Array, rate: Array | float, key: PRNGKeyArray, site: int, places: Array) -> Array:
    """Apply dropout with elements numbered by `places`, so a mask survives moving or padding them."""
    of_site = jnp.uint32((2 * site + 1) * 0x9E3779B9 % 2**32)
    first, second = (word * of_site for word in jax.random.key_data(key)[-2:])
    bits = places.astype(jnp.uint32) * jnp.uint32(0x9E3779B9) + first
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x7FEB352D) + second
    bits = (bits ^ (bits >> 15)) * jnp.uint32(0x846CA68B)
    keep = (bits >> 8).astype(jnp.int32) >= jnp.asarray(rate * 2**24).astype(jnp.int32)
    return jnp.where(keep, x * (1 / (1 - rate)), 0.0)


class Dropout(nn.Module):
    """A replacement for `flax.linen.Dropout`, which refuses a traced rate.

    Call it in the same way: `Dropout(rate)(x, deterministic=not train)`.
    """

    rate: float
    deterministic: bool | None = None

    @nn.compact
    def __call__(self, x: Array, deterministic: bool | None = None) -> Array:
        if nn.merge_param("deterministic", self.deterministic, deterministic):
            return x
        return dropout(x, self.rate, self.make_rng("dropout"))
