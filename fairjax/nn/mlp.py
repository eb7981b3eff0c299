"""The plain encoder."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax.nn.layers import Dense, dropout


class MLP(nn.Module):
    """Layers of tanh with dropout between them. The last dropout belongs to the head.

    >>> import jax
    >>> hidden, variables = MLP(width=8).init_with_output(jax.random.key(0), jnp.ones((5, 3)))
    >>> hidden.shape
    (5, 8)
    """

    width: int = 300
    depth: int = 2
    dropout: Array | float = 0.0
    """The rate, which may be traced."""
    precision: str = "float32"

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows inputs"], train: bool = False, key: PRNGKeyArray | None = None
    ) -> Float[Array, "rows width"]:
        """`key` stands in for the `"dropout"` stream."""
        if train and key is None and self.depth > 1:
            key = self.make_rng("dropout")
        for layer in range(self.depth):
            if layer and train:
                x = dropout(x, self.dropout, key, site=layer)
            x = jnp.tanh(Dense(self.width, self.precision, name=f"layer_{layer}")(x))
        return x
