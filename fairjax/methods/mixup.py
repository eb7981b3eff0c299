"""Mixup (Zhang et al. 2018), and the blending of two batches that DMix shares with it.

    x̃ = (1 − M)·x_i + M·x_j        loss = (1 − M)·w_i·CE(y_i) + M·w_j·CE(y_j)

Mixing the labels and the row weights w separately would lend a rare row's weight to its partner's
label, and so undo balanced training.
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax.core.method import Batch, Method, PyTree, Rows, Setup, Step
from fairjax.core.parts import Space, setting

MIXING = "mix rows"


def blend(own: Batch, other: Batch, ratio: Float[Array, " rows"]) -> Batch:
    """Each row of `own` with the share `ratio` of the same row of `other`. Padding stays padding."""

    def between(first: Array, second: Array, share: Array = ratio) -> Array:
        share = share.reshape(-1, *[1] * (first.ndim - 1))
        return (1 - share) * first + share * second

    x: PyTree
    if isinstance(own.x, dict):
        # The union of the masks exposes the shorter text's padding, whose states mean nothing.
        first, second = (batch.x["states"] * batch.x["mask"][..., None] for batch in (own, other))
        x = {"states": between(first, second), "mask": own.x["mask"] | other.x["mask"]}
    else:
        x = between(own.x, other.x)
    weight = between(own.weight, other.weight)
    # CE is linear in the labels, so this weight and these labels give the loss above.
    label_share = jnp.where(weight > 0, ratio * other.weight / jnp.where(weight > 0, weight, 1), ratio)
    return own.replace(
        x=x,
        y=between(own.y, other.y, label_share),
        g=between(own.g, other.g),
        weight=weight * own.valid,
        group_known=own.group_known & other.group_known,
    )


class Mixup(Method):
    """The partner is any training row, and M is drawn from Beta(α, α)."""

    role: ClassVar[str] = MIXING

    alpha: float = setting(0.4, "α of the ratios' Beta(α, α)", low=0.01, search=Space(0.1, 4, log=True))

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> PyTree:
        return rows.index

    def transform(self, step: Step, batch: Batch) -> Batch:
        partner_key, ratio_key = jax.random.split(step.key)
        partners = jax.random.choice(partner_key, step.state, batch.index.shape)
        ratio = jax.random.beta(ratio_key, self.alpha, self.alpha, batch.index.shape)
        return blend(batch, step.fetch(partners), ratio)
