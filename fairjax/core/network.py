"""A whole model in three parts: a stem, an encoder and a head.

Methods that mix rows act between the stem and the encoder. With fixed features the stem does
nothing; under fine-tuning it is the transformer up to the mixing layer.
"""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax.core.method import Output, PyTree
from fairjax.nn.gated import Gated
from fairjax.nn.layers import Dense, dropout
from fairjax.nn.mlp import MLP
from fairjax.nn.transformer import Embeddings, Layer, TransformerConfig, pool


@dataclass(frozen=True)
class Tuning:
    """How a transformer sits below the classifier."""

    config: TransformerConfig
    pooling: str
    trained_layers: int
    mix_layer: int

    def trains(self, block: str) -> bool:
        lowest = self.config.depth - self.trained_layers
        return lowest <= (0 if block == "embeddings" else int(block.removeprefix("layer_")))


@dataclass(frozen=True)
class Network:
    """The shapes of a model. Its weights come in two trees.

    `params` is what one run trains. `frozen` is the pretrained transformer, which all runs share,
    and whose blocks are used wherever `params` has none of its own.
    """

    n_inputs: int
    n_classes: int
    n_groups: int
    width: int = 300
    depth: int = 2
    gate: str | None = None
    precision: str = "float32"
    tuning: Tuning | None = None

    @property
    def hidden(self) -> int:
        return self.width * (2 if self.gate == "concat" else 1)

    def init(self, key: PRNGKeyArray, frozen: PyTree = None) -> PyTree:
        params = dict(_init_classifier(self, key))
        if self.tuning:
            params["transformer"] = {
                name: block for name, block in frozen.items() if self.tuning.trains(name)
            }
        return params

    def stem(self, params: PyTree, frozen: PyTree, x: Array) -> PyTree:
        if self.tuning is None:
            return x
        blocks = frozen | params["transformer"]
        states = Embeddings(self.tuning.config).apply({"params": blocks["embeddings"]}, x)
        return self._run_layers(blocks, {"states": states, "mask": x >= 0}, range(self.tuning.mix_layer))

    def apply(
        self,
        params: PyTree,
        frozen: PyTree,
        x: PyTree,
        mix: Float[Array, "rows groups"],
        rate: Array | float = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> Output:
        """The encoder and the head on the stem's output. Dropout needs a key."""
        if self.tuning:
            upper = range(self.tuning.mix_layer, self.tuning.config.depth)
            x = self._run_layers(frozen | params["transformer"], x, upper)
            x = pool(x["states"], x["mask"], self.tuning.pooling)
        own = {"encoder": params["encoder"], "head": params["head"]}
        output: Any = _Classifier(self).apply({"params": own}, x, mix, rate, key)
        return output

    def _run_layers(self, blocks: PyTree, x: PyTree, layers: range) -> PyTree:
        assert self.tuning
        layer, states = Layer(self.tuning.config, self.precision), x["states"]
        for number in layers:
            states = layer.apply({"params": blocks[f"layer_{number}"]}, states, x["mask"])
        return {"states": states, "mask": x["mask"]}

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "Network":
        tuning = saved["tuning"]
        tuning = tuning and Tuning(**{**tuning, "config": TransformerConfig(**tuning["config"])})
        return Network(**{**saved, "tuning": tuning})


class _Classifier(nn.Module):
    network: Network

    @nn.compact
    def __call__(self, x: Array, mix: Array, rate: Array | float, key: PRNGKeyArray | None) -> Output:
        net = self.network
        if net.gate:
            hidden = Gated(net.width, net.depth, net.precision, net.gate, name="encoder")(x, mix, rate, key)
        else:
            hidden = MLP(net.width, net.depth, net.precision, name="encoder")(x, rate, key)
        return Output(hidden, Dense(net.n_classes, name="head")(dropout(hidden, rate, key, site=0)))


@partial(jax.jit, static_argnums=0)
def _init_classifier(network: Network, key: PRNGKeyArray) -> PyTree:
    x, mix = jnp.zeros((1, network.n_inputs)), jnp.zeros((1, network.n_groups))
    return _Classifier(network).init(key, x, mix, 0.0, None)["params"]


def group_mix(g: Array, n_groups: int) -> Float[Array, "rows groups"]:
    """Group codes as distributions: one-hot, or uniform for a group that training did not see."""
    known = (g >= 0) & (g < n_groups)
    return jnp.where(known[:, None], jax.nn.one_hot(g, n_groups), 1 / n_groups)
