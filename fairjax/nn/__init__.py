"""The networks, as Flax linen modules and plain functions.

An encoder maps `(x, train)` to hidden vectors. In training, its dropout draws from the `"dropout"` stream.
"""

from fairjax.nn.decisions import expected_gain, nearest_logits
from fairjax.nn.discriminator import Discriminator
from fairjax.nn.gated import Gated, bayes_average, gate_mix, soft_routing
from fairjax.nn.layers import Dense, Dropout, dropout
from fairjax.nn.mlp import MLP
from fairjax.nn.transformer import pool

__all__ = [
    "MLP",
    "Dense",
    "Discriminator",
    "Dropout",
    "Gated",
    "bayes_average",
    "dropout",
    "expected_gain",
    "gate_mix",
    "nearest_logits",
    "pool",
    "soft_routing",
]
