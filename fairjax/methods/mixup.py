"""Mixup (Zhang et al. 2018), and the blending of two batches that DMix shares with it."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax import Batch, Method, Rows, Setup, Space, Step, setting
from fairjax.losses import mix, mixed_targets
from fairjax.parts.entry import Entry

MIXING = "mix rows"


def blend(own: Batch, other: Batch, ratio: Float[Array, " rows"]) -> Batch:
    """Each row of `own` with the share `ratio` of the same row of `other`. Padding stays padding."""
    x: Any
    if isinstance(own.x, dict):
        # The union of the masks exposes the shorter text's padding, whose states mean nothing.
        first, second = (batch.x["states"] * batch.x["mask"][..., None] for batch in (own, other))
        x = {"states": mix(first, second, ratio), "mask": own.x["mask"] | other.x["mask"]}
    else:
        x = mix(own.x, other.x, ratio)
    y, weight = mixed_targets(own.y, other.y, ratio, own.weight, other.weight)
    return own.replace(
        x=x,
        y=y,
        g=mix(own.g, other.g, ratio),
        weight=weight * own.valid,
        group_known=own.group_known & other.group_known,
    )


class Mixup(Method):
    """The partner is any training row, and M is drawn from Beta(α, α)."""

    role: ClassVar[str] = MIXING

    alpha: float = setting(0.4, "α of the ratios' Beta(α, α)", low=0.01, search=Space(0.1, 4, log=True))

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Any:
        return rows.index

    def transform(self, step: Step, batch: Batch) -> Batch:
        partner_key, ratio_key = jax.random.split(step.key)
        partners = step.state[
            jax.random.randint(partner_key, batch.index.shape, 0, len(step.state), jnp.int32)
        ]
        ratio = jax.random.beta(ratio_key, self.alpha, self.alpha, batch.index.shape, jnp.float32)
        return blend(batch, step.fetch(partners), ratio)


ENTRIES = {
    "mixup": Entry(Mixup().over(alpha=(0.2, 0.4, 1.0)), "Mixup with random rows", "Zhang et al. 2018"),
}
