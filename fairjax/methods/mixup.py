"""Mixup (Zhang et al. 2018), and the blending of two batches that DMix shares with it."""

from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax import Batch, Method, Rows, Setup, Space, Step, setting
from fairjax.losses import mix, mixed_targets
from fairjax.parts.settings import Entry

MIXING = "mix rows"
# A round accepts over 95% of its proposals, so under one draw in 10¹⁰ is left at the distribution's centre.
ROUNDS, NORMALS_PER_ROUND = 8, 3


def symmetric_beta(key: PRNGKeyArray, alpha: Array | float, size: int) -> Float[Array, " size"]:
    """Draw from Beta(α, α) as `jax.random.beta` does, but in a fixed number of rounds.

    A loop that runs until all draws are accepted would make an accelerator report to the host in every step.
    """
    keys = jax.vmap(partial(jax.random.split, num=size))(jax.random.split(key))
    first, second = jax.vmap(jax.vmap(partial(_log_gamma, alpha=jnp.float32(alpha))))(keys)
    return jax.nn.sigmoid(first - second)


def _log_gamma(key: PRNGKeyArray, alpha: Array) -> Array:
    """Return the logarithm of a draw from Gamma(α), up to a constant (Marsaglia and Tsang 2000)."""
    d = alpha + (alpha < 1) - 1 / 3

    def propose(key: PRNGKeyArray, _: None) -> tuple[PRNGKeyArray, Array]:
        key, of_normals, of_uniform = jax.random.split(key, 3)
        normals = jax.lax.scan(normal, of_normals, length=NORMALS_PER_ROUND)[1]
        x = normals[jnp.argmax(normals > -jnp.sqrt(9 * d))]
        log_v = 3 * jnp.log1p(x / jnp.sqrt(9 * d))  # NaN if no normal would do, which fails the test
        log_u = jnp.log(jax.random.uniform(of_uniform, dtype=jnp.float32))
        return key, jnp.where(log_u < x**2 / 2 + d * (log_v - jnp.expm1(log_v)), log_v, jnp.nan)

    def normal(key: PRNGKeyArray, _: None) -> tuple[PRNGKeyArray, Array]:
        key, used = jax.random.split(key)
        return key, jax.random.normal(used, dtype=jnp.float32)

    key, of_boost = jax.random.split(key)
    proposals = jax.lax.scan(propose, key, length=ROUNDS)[1]
    accepted = jnp.nan_to_num(proposals[jnp.argmax(~jnp.isnan(proposals))])
    return accepted - (alpha < 1) * jax.random.exponential(of_boost, dtype=jnp.float32) / alpha


def blend(batch: Batch, other: Batch, ratio: Float[Array, " rows"]) -> Batch:
    """Mix the share `ratio` of each row of `other` into the same row of `batch`. Padding stays padding."""
    x: Any
    if isinstance(batch.x, dict):
        # The union of the masks exposes the shorter text's padding, whose states mean nothing.
        first, second = (one.x["states"] * one.x["mask"][..., None] for one in (batch, other))
        x = {"states": mix(first, second, ratio), "mask": batch.x["mask"] | other.x["mask"]}
    else:
        x = mix(batch.x, other.x, ratio)
    y, weight = mixed_targets(batch.y, other.y, ratio, batch.weight, other.weight)
    return batch.replace(
        x=x,
        y=y,
        g=mix(batch.g, other.g, ratio),
        weight=weight * batch.valid,
        group_known=batch.group_known & other.group_known,
    )


class Mixup(Method):
    """Mix each row with a random training row, at a ratio drawn from Beta(α, α)."""

    role: ClassVar[str] = MIXING

    alpha: float = setting(0.4, "α of the ratios' Beta(α, α)", low=0.01, search=Space(0.1, 4, log=True))

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Any:
        return rows.index

    def transform(self, step: Step, batch: Batch) -> Batch:
        partner_key, ratio_key = jax.random.split(step.key)
        place = jax.random.randint(partner_key, batch.index.shape, 0, len(step.state), jnp.int32)
        ratio = symmetric_beta(ratio_key, self.alpha, len(batch.index))
        return blend(batch, step.fetch(step.state[place]), ratio)


ENTRIES = {
    "mixup": Entry(
        Mixup().over(alpha=(0.2, 0.4, 1.0)),
        "Mixup with random rows",
        "Zhang et al. 2018",
        trains_on_groups=False,
    ),
}
