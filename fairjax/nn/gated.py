"""The gated encoder of Han, Baldwin and Cohn (2022), section 3."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax.nn.mlp import MLP


class Gated(nn.Module):
    """A shared encoder E(x), joined with Σ_j m_j·E_j(x) over one encoder per group."""

    width: int
    depth: int
    precision: str
    combine: str

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows inputs"],
        mix: Float[Array, "rows groups"],
        rate: Array | float,
        key: PRNGKeyArray | None,
    ) -> Float[Array, "rows hidden"]:
        def encode(name: str, number: int) -> Array:
            own_key = None if key is None else jax.random.fold_in(key, number)
            return MLP(self.width, self.depth, self.precision, name=name)(x, rate, own_key)

        shared = encode("shared", 0)
        specific = jnp.zeros_like(shared)
        for group in range(mix.shape[-1]):
            specific += mix[:, group, None] * encode(f"group_{group}", group + 1)
        return shared + specific if self.combine == "sum" else jnp.concatenate([shared, specific], axis=-1)
