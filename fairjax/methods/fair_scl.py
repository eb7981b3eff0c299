"""Fair supervised contrastive learning (Shen, Han, Cohn, Baldwin and Frermann 2021).

The loss is CE + β · (L(class) − L(group)), with L the `contrastive_loss`. It draws each class together
and spreads each group out. For equal opportunity, L(group) is taken within each class of the batch, and
averaged over those classes.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from fairjax import Batch, Method, Output, Space, Step, setting
from fairjax.losses import contrastive_loss, weighted_mean
from fairjax.parts.settings import Entry


class FairScl(Method):
    strength: float = setting(0.3, "β, the weight of both terms", low=0, search=Space(1e-3, 3, log=True))
    temperature: float = setting(0.1, "τ, which divides the similarities", low=1e-3)
    within_class: bool = setting(
        True, "spread the groups out within each class, for equal opportunity", implied=False
    )

    def penalty(self, step: Step, batch: Batch, output: Output) -> Array:
        def group_loss(where: Array) -> Array:
            groups = batch.g * batch.group_known[:, None]
            return contrastive_loss(output.hidden, groups, self.temperature, where)

        by_class = contrastive_loss(output.hidden, batch.y, self.temperature, batch.valid)
        if not self.within_class:
            return self.strength * (by_class - group_loss(batch.valid))
        classes = (batch.y.argmax(axis=1) == jnp.arange(batch.y.shape[1])[:, None]) & batch.valid
        by_group = weighted_mean(jax.vmap(group_loss)(classes), where=classes.any(axis=1))
        return self.strength * (by_class - by_group)


ENTRIES = {
    "fair-scl": Entry(
        FairScl().over(strength=(0.1, 0.3, 1.0)),
        "A contrastive loss that gathers classes and scatters groups",
        "Shen et al. 2021",
        uses_groups=True,
    ),
}
