"""The compiled pass of a `Predictor`: its network, and then the arrays that post-hoc steps have left."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fairjax.model.batch import Output, PyTree
from fairjax.model.network import joint
from fairjax.nn import bayes_average, expected_gain, gate_mix, nearest_logits
from fairjax.system.compiled import brief_jit

# What each member of an ensemble has of its own.
OF_MEMBER = ("params", "routing", "prior", "projection", "shift")


def forward(predictor: Any, x: Array, g: Array) -> tuple[Output, Array | None]:
    """Return the output, whose logits decide, and the logits of the probabilities if those are others."""
    network, kept = predictor.network, None
    output = (_averaged if predictor.members else _alone)(predictor, x, g)

    def of_rows(offsets: Array) -> Array:
        by_group = jnp.broadcast_to(offsets, (network.n_groups, network.n_classes))
        return jnp.matmul(gate_mix(g, network.n_groups), by_group, precision="highest")

    scores = output.logits
    if predictor.gains is not None:
        assert output.cells is not None
        scores, kept = expected_gain(output.cells, predictor.gains), jax.nn.logsumexp(output.cells, axis=-1)
    if predictor.offsets is not None:
        scores += of_rows(predictor.offsets)
    if predictor.thresholds is not None:
        if kept is None:
            kept = network.calibrated(x) if network.given and not network.refines else scores
        scores += of_rows(predictor.thresholds)
    return output.replace(logits=scores), kept


def reported(scores: Any, kept: Any, point: Any) -> Any:
    """Return logits whose softmax is the model's probabilities, and whose largest is its decision."""
    if kept is None and point is None:
        return scores
    decision = (scores if point is None else scores + point).argmax(axis=-1)
    return nearest_logits(scores if kept is None else kept, decision)


outputs_of = brief_jit(forward)


@brief_jit
def logits_of(predictor: Any, x: Array, g: Array) -> tuple[Array, Array | None]:
    output, kept = forward(predictor, x, g)
    return output.logits, kept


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
