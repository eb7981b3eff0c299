"""The default encoder, a multilayer perceptron."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax.nn.layers import Dense, dropout
from fairjax.system.errors import unknown

ACTIVATIONS = {"tanh": jnp.tanh, "gelu": jax.nn.gelu, "relu": jax.nn.relu}


class MLP(nn.Module):
    """Dense layers with dropout between them. The last dropout belongs to the head.

    >>> hidden, variables = MLP(width=8).init_with_output(jax.random.key(0), jnp.ones((5, 3)))
    >>> hidden.shape
    (5, 8)
    """

    width: int = 300
    depth: int = 2
    dropout: Array | float = 0.0
    """The rate, which may be traced."""
    precision: str = "float32"
    activation: str = "tanh"
    """`tanh`, `gelu` or `relu`."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows inputs"], train: bool = False, key: PRNGKeyArray | None = None
    ) -> Float[Array, "rows width"]:
        """Return the hidden vectors. A `key` takes the place of the `"dropout"` stream."""
        if self.activation not in ACTIVATIONS:
            raise unknown("activation", self.activation, ACTIVATIONS)
        if train and key is None and self.depth > 1:
            key = self.make_rng("dropout")
        for layer in range(self.depth):
            if layer and train:
                x = dropout(x, self.dropout, key, site=layer)
            x = ACTIVATIONS[self.activation](Dense(self.width, self.precision, name=f"layer_{layer}")(x))
        return x
