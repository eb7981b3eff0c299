"""The compiled pass of a `Predictor`: its network, and then the arrays that post-hoc steps have left."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fairjax.core.batch import Output, PyTree
from fairjax.core.network import joint
from fairjax.nn import bayes_average, expected_gain, gate_mix
from fairjax.system.compiled import brief_jit

# What each member of an ensemble has of its own.
OF_MEMBER = ("params", "routing", "prior", "projection", "shift")


def forward(predictor: Any, x: Array, g: Array) -> Output:
    network = predictor.network
    output = (_averaged if predictor.members else _alone)(predictor, x, g)
    if predictor.gains is not None:
        output = output.replace(logits=expected_gain(output.cells, predictor.gains))
    if predictor.offsets is None:
        return output
    by_group = jnp.broadcast_to(predictor.offsets, (network.n_groups, network.n_classes))
    offsets = jnp.matmul(gate_mix(g, network.n_groups), by_group, precision="highest")
    return output.replace(logits=output.logits + offsets)


outputs_of = brief_jit(forward)


@brief_jit
def logits_of(predictor: Any, x: Array, g: Array) -> Float[Array, "rows classes"]:
    return forward(predictor, x, g).logits


@brief_jit
def branch_logits_of(predictor: Any, x: Array, g: Array) -> Float[Array, "rows groups classes"]:
    return _branches(predictor, x, g).logits.swapaxes(0, 1)


def _averaged(predictor: Any, x: Array, g: Array) -> Output:
    """The members' mean probabilities, with their hidden vectors side by side."""
    stacked = {name: getattr(predictor, name) for name in OF_MEMBER}
    each = jax.lax.map(lambda own: _alone(predictor.replace(**own), x, g), stacked)

    def mean(logs: Array) -> Array:
        return jax.nn.logsumexp(logs, axis=0, b=1 / predictor.members)

    cells = None if each.cells is None else mean(each.cells)
    return Output(jnp.hstack(each.hidden), mean(jax.nn.log_softmax(each.logits)), cells)


def _alone(predictor: Any, x: Array, g: Array) -> Output:
    network = predictor.network
    if predictor.prior is None:
        mix = gate_mix(g, network.n_groups, predictor.routing)
        return _through(predictor, network.stem(predictor.params, predictor.frozen, x), mix, g)
    branches = _branches(predictor, x, g)
    hidden = jnp.sum(predictor.prior[:, None, None] * branches.hidden, axis=0)
    return Output(hidden, bayes_average(branches.logits, predictor.prior))


def _branches(predictor: Any, x: Array, g: Array) -> Output:
    """Outputs with a leading group axis. Only what follows the gate is computed per group."""
    stemmed = predictor.network.stem(predictor.params, predictor.frozen, x)
    mixes = jnp.eye(predictor.network.n_groups, dtype=jnp.float32)[:, None].repeat(x.shape[0], axis=1)
    return jax.vmap(lambda mix: _through(predictor, stemmed, mix, g))(mixes)


def _through(predictor: Any, stemmed: PyTree, mix: Array, g: Array) -> Output:
    network = predictor.network
    output = network.apply(predictor.params, predictor.frozen, stemmed, mix)
    if predictor.projection is None:
        return output
    hidden = jnp.matmul(output.hidden, predictor.projection, precision="highest")
    hidden = hidden if predictor.shift is None else hidden + predictor.shift[..., None, :]
    if hidden.ndim == 3:
        hidden = jnp.einsum("rg,grh->rh", gate_mix(g, network.n_groups), hidden, precision="highest")

    def read(name: str) -> Array:
        head = predictor.params[name]
        return jnp.matmul(hidden, head["kernel"].T, precision="highest") + head["bias"]

    return Output(hidden, read("head"), joint(read("head"), read("group_head")) if network.cells else None)
