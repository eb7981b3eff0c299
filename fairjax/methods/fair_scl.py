"""Fair supervised contrastive learning (Shen, Han, Cohn, Baldwin and Frermann 2021).

The loss is CE + β · (L(class) − L(group)), with L the `contrastive_loss`. It draws each class together
and spreads each group out.
"""

from jaxtyping import Array

from fairjax import Batch, Method, Output, Space, Step, setting
from fairjax.losses import contrastive_loss


class FairScl(Method):
    strength: float = setting(0.3, "β, the weight of both terms", low=0, search=Space(1e-3, 3, log=True))
    temperature: float = setting(0.1, "τ, which divides the similarities", low=1e-3)

    def penalty(self, step: Step, batch: Batch, output: Output) -> Array:
        by_class, by_group = (
            contrastive_loss(output.hidden, labels, self.temperature, batch.valid)
            for labels in (batch.y, batch.g * batch.group_known[:, None])
        )
        return self.strength * (by_class - by_group)
