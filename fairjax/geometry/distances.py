"""Hyperbolic, Euclidean and cosine distances that are accurate in float32."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from fairjax.system.errors import InputError, unknown

# Smaller numbers count as 0, so that the derivatives of their roots and logarithms stay finite.
_TINY = 1e-30
# What rounding can leave of h, or of a relative difference in norms, when a Gram product meets duplicates.
_GRAM_NOISE = 1e-6


@jax.jit
def exp0(u: ArrayLike, c: ArrayLike = 1.0) -> Array:
    """Map u into the ball by the exponential map at the origin, tanh(√c‖u‖) · u / (√c‖u‖).

    In float32 the result lands on the boundary from about √c‖u‖ = 9. `hyperbolic_distance` avoids that.
    """
    u = _floats(u)
    length = jnp.sqrt(c) * _norm(u)[..., None]
    return u * jnp.where(length > 0, jnp.tanh(length) / _or_one(length), 1)


@jax.jit
def poincare_distance(x: ArrayLike, y: ArrayLike, c: ArrayLike = 1.0) -> Array:
    """Return the distance between points of the ball, or NaN if one lies on the boundary or beyond.

    d = (2/√c) · asinh(√c‖x − y‖ / √((1 − c‖x‖²)(1 − c‖y‖²)))
    """
    x, y = _floats(x), _floats(y)
    room_x, room_y = 1 - c * jnp.sum(x * x, axis=-1), 1 - c * jnp.sum(y * y, axis=-1)
    room = jnp.where((room_x > 0) & (room_y > 0), room_x * room_y, jnp.nan)
    return 2 / jnp.sqrt(c) * jnp.arcsinh(_norm(x - y) * jnp.sqrt(c / room))


@jax.jit
def hyperbolic_distance(u: ArrayLike, v: ArrayLike, c: ArrayLike = 1.0) -> Array:
    """Return `poincare_distance(exp0(u), exp0(v))` for vectors of any norm, without entering the ball.

    With a = 2√c‖u‖, b = 2√c‖v‖ and h = (1 − cos θ)/2 for the angle θ between them,

        d = (2/√c) · asinh √(sinh²((a − b)/2) + h · sinh a · sinh b)

    >>> round(float(hyperbolic_distance(jnp.array([50.0, 0]), jnp.array([-50.0, 0]))), 2)
    200.0
    """
    return _hyperbolic(_pair(u, v), c)


@jax.jit
def euclidean_distance(u: ArrayLike, v: ArrayLike) -> Array:
    """Return ‖u − v‖."""
    return _norm(_floats(u) - _floats(v))


@jax.jit
def cosine_distance(u: ArrayLike, v: ArrayLike) -> Array:
    """Return 1 − cos θ. A zero vector is at distance 1 from every other vector."""
    return _cosine(_pair(u, v))


@partial(jax.jit, static_argnames=("distance", "fast"))
def distance_matrix(
    us: ArrayLike, vs: ArrayLike, distance: str = "hyperbolic", *, c: ArrayLike = 1.0, fast: bool = False
) -> Float[Array, "us vs"]:
    """Return the distance from each row of `us` to each row of `vs`.

    Args:
        us, vs: Two matrices of the same width.
        distance: `hyperbolic`, `euclidean` or `cosine`.
        c: The curvature of the hyperbolic distance.
        fast: Whether to take all angles from one matrix product, and not pair by pair. That loses accuracy
            at small angles, and counts those under 0.002 radians as 0.
    """
    formulas: dict[str, Callable[[_Triangle], Array]] = {
        "hyperbolic": partial(_hyperbolic, c=c),
        "euclidean": _euclidean,
        "cosine": _cosine,
    }
    if distance not in formulas:
        raise unknown("distance", distance, formulas)
    us, vs, formula = _floats(us), _floats(vs), formulas[distance]
    if us.ndim != 2 or vs.ndim != 2 or us.shape[1] != vs.shape[1]:
        raise InputError(f"distance_matrix takes two matrices of one width, not {us.shape} and {vs.shape}.")
    if fast:
        return formula(_gram(us, vs))
    # Vmapped 16 rows at a time, so that the differences of all pairs are never held at once.
    return jax.lax.map(lambda u: formula(_pair(u, vs)), us, batch_size=16)


class _Triangle(NamedTuple):
    """The triangle of the origin, u and v, which determines each distance."""

    norm_u: Array
    norm_v: Array
    gap: Array
    """‖u‖ − ‖v‖."""
    h: Array
    """(1 − cos θ)/2 = ‖û − v̂‖²/4."""


def _pair(u: ArrayLike, v: ArrayLike) -> _Triangle:
    u, v = _floats(u), _floats(v)
    norm_u, norm_v, difference = _norm(u), _norm(v), u - v
    unit_u, unit_v = u / _or_one(norm_u)[..., None], v / _or_one(norm_v)[..., None]
    # Between close vectors u − v is exact, while differences of norms or of units would cancel.
    gap = jnp.sum(difference * (u + v), axis=-1) / _or_one(norm_u + norm_v)
    from_difference = (difference - unit_v * gap[..., None]) / _or_one(norm_u)[..., None]
    close = _norm(difference) < 0.1 * norm_u
    chord = jnp.where(close[..., None], from_difference, unit_u - unit_v)
    return _Triangle(norm_u, norm_v, gap, jnp.sum(chord * chord, axis=-1) / 4)


def _gram(us: Array, vs: Array) -> _Triangle:
    norm_u, norm_v = _norm(us)[:, None], _norm(vs)[None, :]
    cos = jnp.matmul(us, vs.T, precision="highest") / (_or_one(norm_u) * _or_one(norm_v))
    h, gap = (1 - cos) / 2, norm_u - norm_v
    gap = jnp.where(jnp.abs(gap) < _GRAM_NOISE * norm_u, 0, gap)
    return _Triangle(norm_u, norm_v, gap, jnp.where(h < _GRAM_NOISE, 0, h))


def _hyperbolic(sides: _Triangle, c: ArrayLike) -> Array:
    """Compute in log space, because a product of two sinh overflows float32 from norms of 23."""
    root_c = jnp.sqrt(c)
    radial = 2 * _log_sinh(root_c * jnp.abs(sides.gap))
    angular = _log(sides.h) + _log_sinh(2 * root_c * sides.norm_u) + _log_sinh(2 * root_c * sides.norm_v)
    log_root = jnp.logaddexp(radial, angular) / 2
    # From e²⁰ on, asinh grows as the logarithm does.
    capped = jnp.where(log_root > 20, 20, log_root)
    return 2 / root_c * (jnp.arcsinh(jnp.exp(capped)) + jnp.where(log_root > 20, log_root - 20, 0))


def _euclidean(sides: _Triangle) -> Array:
    return _sqrt(sides.gap**2 + 4 * sides.norm_u * sides.norm_v * sides.h)


def _cosine(sides: _Triangle) -> Array:
    zero_u, zero_v = sides.norm_u == 0, sides.norm_v == 0
    return jnp.where(zero_u | zero_v, zero_u ^ zero_v, 2 * sides.h)


def _floats(values: ArrayLike) -> Array:
    array = jnp.asarray(values)
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def _or_one(x: Array) -> Array:
    """Replace tiny values by 1, because the branch that `where` discards still gets a gradient."""
    return jnp.where(x < _TINY, 1, x)


def _sqrt(x: Array) -> Array:
    return jnp.where(x < _TINY, 0, jnp.sqrt(_or_one(x)))


def _norm(u: Array) -> Array:
    return _sqrt(jnp.sum(u * u, axis=-1))


def _log(x: Array) -> Array:
    """Return log x, with a finite stand-in for log 0."""
    return jnp.where(x < _TINY, -1 / _TINY, jnp.log(_or_one(x)))


def _log_sinh(x: Array) -> Array:
    return x + _log(-jnp.expm1(-2 * x)) - math.log(2)
