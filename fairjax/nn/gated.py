"""The gated encoder of Han, Baldwin and Cohn (2022), section 3, and its soft gates."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fairjax.system.arrays import namespace
from fairjax.system.errors import InputError, unknown

COMBINATIONS = ("concat", "sum")


class Gated(nn.Module):
    """A shared encoder E(x), joined with Σ_j m_j·E_j(x) over one encoder per group.

    >>> from fairjax.nn import MLP
    >>> mix = gate_mix(jnp.array([0, 1, 1]), n_groups=2)
    >>> hidden, variables = Gated(MLP(width=8)).init_with_output(jax.random.key(0), jnp.ones((3, 4)), mix)
    >>> hidden.shape, sorted(variables["params"])
    ((3, 16), ['group_0', 'group_1', 'shared'])
    """

    encoder: nn.Module
    """Any module that maps `(x, train)` to hidden vectors. Each copy has separate parameters."""
    combine: str = "concat"
    """`concat` or `sum`."""

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows inputs"],
        mix: Float[Array, "rows groups"],
        train: bool = False,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "rows hidden"]:
        """Encode `x` under a `mix` from `gate_mix`. Each copy gets a key derived from any `key`."""
        if self.combine not in COMBINATIONS:
            raise unknown("way to combine", self.combine, COMBINATIONS)
        if jnp.ndim(mix) != 2:
            raise InputError("The gate takes a distribution over the groups for each row: see gate_mix.")

        def encode(name: str, number: int) -> Array:
            keys = () if key is None else (jax.random.fold_in(key, number),)
            return self.encoder.copy(parent=self, name=name)(x, train, *keys)

        shared = encode("shared", 0)
        specific = jnp.zeros_like(shared)
        for group in range(mix.shape[-1]):
            specific += mix[:, group, None] * encode(f"group_{group}", group + 1)
        return shared + specific if self.combine == "sum" else jnp.concatenate([shared, specific], axis=-1)


def gate_mix(
    groups: Int[Array, " rows"], n_groups: int, routing: Float[Array, "groups groups"] | None = None
) -> Float[Array, "rows groups"]:
    """Return each row's mix of the gated encoders: one-hot, or uniform for a code that is out of range.

    With `routing`, the gate is soft: a row takes its group's row of that matrix.

    >>> gate_mix(jnp.array([1, -1]), n_groups=2).tolist()
    [[0.0, 1.0], [0.5, 0.5]]
    """
    known = (groups >= 0) & (groups < n_groups)
    mix = jnp.where(known[:, None], jax.nn.one_hot(groups, n_groups, dtype=jnp.float32), 1 / n_groups)
    if routing is None:
        return mix
    return jnp.matmul(mix, jnp.broadcast_to(routing, (n_groups, n_groups)), precision="highest")


def soft_routing(shares: Any) -> Any:
    """Return the routing in which each group hands its share evenly to the other groups' encoders.

    With two groups the shares are the paper's α and β, and shares of 0 are the hard gate.

    >>> soft_routing([0.25, 0.0]).tolist()
    [[0.75, 0.25], [0.0, 1.0]]
    """
    xp = namespace(shares)
    diagonal, shares = xp.eye(len(shares), dtype=bool), xp.asarray(shares)[:, None]
    return xp.where(diagonal, 1 - shares, shares / (len(diagonal) - 1)).astype(xp.float32)


def bayes_average(
    logits: Float[Array, "groups rows classes"], prior: Float[Array, " groups"]
) -> Float[Array, "rows classes"]:
    """Return log Σ_g p(g)·p(y | x, g), from the logits that each group's encoder gives for the rows."""
    return jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=0, b=prior[:, None, None])
