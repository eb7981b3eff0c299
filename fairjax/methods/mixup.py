"""Mixup (Zhang et al. 2018), and the blending of two batches that DMix shares with it."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import betaincinv

from fairjax import Batch, Method, Rows, Setup, Space, Step, setting
from fairjax.losses import mix, mixed_targets
from fairjax.parts.entry import Entry

MIXING = "mix rows"
QUANTILES = 2**14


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
    version = 1

    alpha: float = setting(0.4, "α of the ratios' Beta(α, α)", low=0.01, search=Space(0.1, 4, log=True))

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> Any:
        """Return the partners, and the ratios' quantiles. Rejection sampling would stall an accelerator."""
        levels = (np.arange(QUANTILES) + 0.5) / QUANTILES
        return rows.index, setup.shared(
            "mixup ratios", self.alpha, lambda: betaincinv(self.alpha, self.alpha, levels)
        )

    def transform(self, step: Step, batch: Batch) -> Batch:
        partners, ratio = (
            choices[jax.random.randint(key, batch.index.shape, 0, len(choices), jnp.int32)]
            for choices, key in zip(step.state, jax.random.split(step.key), strict=True)
        )
        return blend(batch, step.fetch(partners), ratio)


ENTRIES = {
    "mixup": Entry(
        Mixup().over(alpha=(0.2, 0.4, 1.0)),
        "Mixup with random rows",
        "Zhang et al. 2018",
        trains_on_groups=False,
    ),
}
