"""Losses, weights and gaps as plain functions, for use under your own `jit`, `vmap` and `grad`.

`labels` are integer codes, [rows], or distributions over the classes, [rows, classes]. `groups` are
likewise codes, which need `n_groups`, or distributions. A code of -1, or a row of zeros, is unknown,
and a code that is too large makes the result NaN.
`where` is false for rows to leave out, such as padding.
"""

from fairjax.losses.balancing import balancing_weights, cell_weights, target_distribution
from fairjax.losses.classification import (
    cross_entropy,
    mix,
    mixed_cross_entropy,
    mixed_targets,
    weighted_cross_entropy,
    weighted_mean,
)
from fairjax.losses.gaps import cell_means, cell_members, gap, gap_penalty, mmd_penalty, smooth_gap
from fairjax.losses.hidden import adversarial_loss, contrastive_loss, difference_loss
from fairjax.losses.inputs import share_of

__all__ = [
    "adversarial_loss",
    "balancing_weights",
    "cell_means",
    "cell_members",
    "cell_weights",
    "contrastive_loss",
    "cross_entropy",
    "difference_loss",
    "gap",
    "gap_penalty",
    "mix",
    "mixed_cross_entropy",
    "mixed_targets",
    "mmd_penalty",
    "share_of",
    "smooth_gap",
    "target_distribution",
    "weighted_cross_entropy",
    "weighted_mean",
]
