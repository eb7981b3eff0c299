"""The plain encoder."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax.nn.layers import Dense, dropout


class MLP(nn.Module):
    """Layers of tanh with dropout between them. The last dropout belongs to the head."""

    width: int
    depth: int
    precision: str

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows inputs"], rate: Array | float, key: PRNGKeyArray | None
    ) -> Float[Array, "rows width"]:
        for layer in range(self.depth):
            if layer:
                x = dropout(x, rate, key, site=layer)
            x = jnp.tanh(Dense(self.width, self.precision, name=f"layer_{layer}")(x))
        return x
