"""Counterfactual data augmentation (Lu et al. 2020): each text trains beside its copy with terms swapped.

The copy keeps the row's label, group and weight, and is in the same batch. A text with no such term is
copied unchanged, so every row counts the same.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from fairjax import Batch, Method, Output, Step, cross_entropy, setting
from fairjax.parts.settings import Entry


class Cda(Method):
    swaps_terms: ClassVar[bool] = True
    excludes: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("mixup", "dmix"), "a mix of two texts has no swapped copy"
    )

    share: float = setting(0.5, "the copies' share of the loss", low=0, high=1)

    def task_loss(self, step: Step, batch: Batch, output: Output, loss: Any) -> Any:
        copies = batch.replace(x=step.fetch(batch.index, swapped=True).x)
        copies_loss = batch.mean(cross_entropy(copies, step.apply(copies, step.key)))
        return (1 - self.share) * loss + self.share * copies_loss


ENTRIES = {
    "cda": Entry(
        Cda(),
        "Each text beside its copy with the terms of --swap swapped",
        "Lu et al. 2020",
        effect="also trains on each text with its identity terms swapped",
        trains_on_groups=False,
    ),
}
