"""Fair supervised contrastive learning (Shen, Han, Cohn, Baldwin and Frermann 2021).

With unit hidden vectors h, and P(i) the other rows of the batch that share a label with row i,

    L(label) = mean_i  −1/|P(i)| · Σ_{p ∈ P(i)} log( exp(h_i·h_p / τ) / Σ_{k ≠ i} exp(h_i·h_k / τ) )

The loss is CE + β · (L(class) − L(group)): it draws each class together and spreads each group out.
A row with an empty P(i), such as one of unknown group, is left out of that mean.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fairjax.core.method import Batch, Method, Output, Scalar, Step
from fairjax.core.parts import Space, setting
from fairjax.methods.cells import share_of


def contrastive_loss(log_chances: Float[Array, "rows rows"], labels: Float[Array, "rows labels"]) -> Scalar:
    """L, for labels as distributions. A row of zeros has no label."""
    alike = labels @ labels.T * (1 - jnp.eye(len(labels)))
    partners = alike.sum(axis=1)
    return -share_of(share_of(jnp.sum(alike * log_chances, axis=1), partners).sum(), jnp.sum(partners > 0))


class FairScl(Method):
    strength: float = setting(0.3, "β, the weight of both terms", low=0, search=Space(1e-3, 3, log=True))
    temperature: float = setting(0.1, "τ, which divides the similarities", low=1e-3)

    def penalty(self, step: Step, batch: Batch, output: Output) -> Scalar:
        unit = output.hidden * jax.lax.rsqrt(jnp.sum(output.hidden**2, axis=1, keepdims=True) + 1e-12)
        others = batch.valid & ~jnp.eye(len(unit), dtype=bool)
        # Far below any similarity, yet finite, so that a row with no other has a gradient of 0.
        log_chances = jax.nn.log_softmax(jnp.where(others, unit @ unit.T / self.temperature, -1e9))
        by_class = contrastive_loss(log_chances, batch.y * batch.valid[:, None])
        by_group = contrastive_loss(log_chances, batch.g * batch.group_known[:, None])
        return self.strength * (by_class - by_group)
