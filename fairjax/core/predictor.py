"""A trained network, with whatever post-hoc steps have done to it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float
from scipy.special import log_softmax

from fairjax.core.method import Output, PyTree
from fairjax.core.network import Network, group_mix

ADJUSTMENTS = ("routing", "prior", "projection", "shift", "offsets")


class Predictor(struct.PyTreeNode):
    """Every adjustment is a plain array, so that a saved model needs no code of any method."""

    network: Network = struct.field(pytree_node=False)
    params: PyTree
    frozen: PyTree = None
    routing: Any = None
    """[groups, groups]: each group's mix of the gated encoders. A single row serves all groups."""
    prior: Any = None
    """[groups]: average the gated model's probabilities over groups, with these weights."""
    projection: Any = None
    """[hidden, hidden]: the head reads `hidden @ projection + shift`."""
    shift: Any = None
    offsets: Any = None
    """[groups, classes]: added to the logits."""

    @property
    def needs_group(self) -> bool:
        same_for_all = self.prior is not None or (self.routing is not None and len(self.routing) == 1)
        return (self.network.gate is not None and not same_for_all) or self.offsets is not None

    def outputs(self, x: np.ndarray, g: np.ndarray, index: np.ndarray) -> Output:
        """Hidden vectors and logits of the rows `index`, on the host."""
        return self._in_chunks(_forward, x, g, index)

    def logits(self, x: np.ndarray, g: np.ndarray, index: np.ndarray) -> np.ndarray:
        return self._in_chunks(_logits, x, g, index)

    def branch_logits(self, x: np.ndarray, g: np.ndarray, index: np.ndarray) -> np.ndarray:
        """[rows, groups, classes]: the logits if a row were sent through each group's encoder."""
        return self._in_chunks(_branch_logits, x, g, index)

    def _in_chunks(
        self, function: Callable[..., Any], x: np.ndarray, g: np.ndarray, index: np.ndarray
    ) -> Any:
        # One fixed size: it compiles once, and a row's result does not depend on its neighbours.
        size = rows_per_chunk(self.network)
        on_device, pieces = jax.device_put(self), []
        for start in range(0, len(index), size):
            rows = np.resize(index[start : start + size], size)
            pieces.append(function(on_device, x[rows], g[rows].astype(np.int32)))
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(index)], *pieces)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Everything but the frozen transformer, under flat names."""
        tree = {"params": self.params} | {name: getattr(self, name) for name in ADJUSTMENTS}
        flat = flatten_dict(tree, sep=".")
        return {name: np.asarray(array) for name, array in flat.items() if array is not None}

    @staticmethod
    def from_arrays(network: Network, arrays: dict[str, np.ndarray], frozen: PyTree) -> "Predictor":
        return Predictor(network, frozen=frozen, **unflatten_dict(arrays, sep="."))


def rows_per_chunk(network: Network) -> int:
    """How many rows to score at a time."""
    return (16 if network.tuning else 512) * (1 if jax.default_backend() == "cpu" else 16)


def score(logits: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's prediction and cross-entropy. The loss of a class that the model lacks is NaN."""
    known = y < logits.shape[1]
    loss = -log_softmax(logits, axis=1)[np.arange(len(y)), np.where(known, y, 0)]
    return logits.argmax(axis=1).astype(np.int16), np.where(known, loss, np.nan).astype(np.float32)


def _through(predictor: Predictor, stemmed: PyTree, mix: Array) -> Output:
    output = predictor.network.apply(predictor.params, predictor.frozen, stemmed, mix)
    if predictor.projection is None:
        return output
    hidden = jnp.matmul(output.hidden, predictor.projection, precision="highest")
    hidden = hidden if predictor.shift is None else hidden + predictor.shift
    head = predictor.params["head"]
    return Output(hidden, jnp.matmul(hidden, head["kernel"].T, precision="highest") + head["bias"])


def _branches(predictor: Predictor, x: Array) -> Output:
    """Outputs with a leading group axis. Only what follows the gate is computed per group."""
    stemmed = predictor.network.stem(predictor.params, predictor.frozen, x)
    mixes = jnp.repeat(jnp.eye(predictor.network.n_groups)[:, None], len(x), axis=1)
    return jax.vmap(lambda mix: _through(predictor, stemmed, mix))(mixes)


@jax.jit
def _forward(predictor: Predictor, x: Array, g: Array) -> Output:
    network = predictor.network
    own = group_mix(g, network.n_groups)
    if predictor.prior is not None:
        branches, prior = _branches(predictor, x), predictor.prior[:, None, None]
        logits = jax.nn.logsumexp(jax.nn.log_softmax(branches.logits), axis=0, b=prior)
        output = Output(jnp.sum(prior * branches.hidden, axis=0), logits)
    else:
        mix = own
        if predictor.routing is not None:
            routing = jnp.broadcast_to(predictor.routing, (network.n_groups, network.n_groups))
            mix = jnp.matmul(own, routing, precision="highest")
        output = _through(predictor, network.stem(predictor.params, predictor.frozen, x), mix)
    if predictor.offsets is None:
        return output
    return output.replace(logits=output.logits + jnp.matmul(own, predictor.offsets, precision="highest"))


@jax.jit
def _logits(predictor: Predictor, x: Array, g: Array) -> Float[Array, "rows classes"]:
    return _forward(predictor, x, g).logits


@jax.jit
def _branch_logits(predictor: Predictor, x: Array, g: Array) -> Float[Array, "rows groups classes"]:
    return _branches(predictor, x).logits.swapaxes(0, 1)
