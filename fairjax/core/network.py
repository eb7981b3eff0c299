"""A whole model in three parts: a stem, an encoder and a head.

Methods that mix rows act between the stem and the encoder. With fixed features the stem does
nothing; under fine-tuning it is the transformer up to the mixing layer.
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax.core.batch import Output, PyTree
from fairjax.core.module import Body
from fairjax.core.revisions import under_revision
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
    and whose blocks are used wherever `params` has none of its own. With a user's module,
    `params["buffers"]` holds what no gradient changes: its traced `numbers`, and its `collections`.
    """

    n_inputs: int
    n_classes: int
    n_groups: int
    width: int = 300
    depth: int = 2
    gate: str | None = None
    precision: str = "float32"
    tuning: Tuning | None = None
    body: Body | None = None
    """A user's module, in place of the MLP."""

    @property
    def is_linear(self) -> bool:
        return self.depth == 0 and self.body is None

    @property
    def hidden(self) -> int:
        if self.is_linear:
            return self.n_inputs * (1 + self.n_groups if self.gate else 1)
        return (self.body.width if self.body else self.width) * (2 if self.gate == "concat" else 1)

    def under(self, revision: str | None) -> "Network":
        return replace(self, body=replace(self.body, revision=revision)) if self.body else self

    def init(self, key: PRNGKeyArray, frozen: PyTree = None, numbers: PyTree = None) -> PyTree:
        x, mix = (jnp.zeros((2, size), jnp.float32) for size in (self.n_inputs, self.n_groups))
        rngs = {"params": key, "dropout": key}
        collections = nn.meta.unbox(_Classifier(self).init(rngs, x, mix, numbers or {}, 0.0, key))
        params = dict(collections.pop("params"))
        collections = {
            name: tree for name, tree in collections.items() if name != "losses" and not _is_sown(tree)
        }
        if buffers := {
            name: own for name, own in (("numbers", numbers), ("collections", collections)) if own
        }:
            params["buffers"] = buffers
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

    def apply(self, params: PyTree, frozen: PyTree, x: PyTree, mix: Float[Array, "rows groups"]) -> Output:
        """The encoder and the head on the stem's output, as in prediction."""
        return self.classify(params, self.features(params, frozen, x), mix)[0]

    def features(self, params: PyTree, frozen: PyTree, x: PyTree) -> Float[Array, "rows inputs"]:
        """From the stem's output to the encoder's input."""
        if self.tuning is None:
            return x
        upper = range(self.tuning.mix_layer, self.tuning.config.depth)
        x = self._run_layers(frozen | params["transformer"], x, upper)
        return pool(x["states"], x["mask"], self.tuning.pooling)

    def classify(
        self,
        params: PyTree,
        x: Float[Array, "rows inputs"],
        mix: Float[Array, "rows groups"],
        rate: Array | float = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> tuple[Output, dict[str, PyTree]]:
        """With a key, as in training: the second result then has the sown losses and the new collections."""
        buffers = params.get("buffers", {})
        collections = buffers.get("collections", {})
        variables = {"params": {name: params[name] for name in ("encoder", "head") if name in params}}
        rngs, mutable = ({}, []) if key is None else ({"dropout": key}, ["losses", *collections])
        with under_revision(self.body.revision) if self.body else nullcontext():
            result: Any = _Classifier(self).apply(
                variables | collections,
                x,
                mix,
                buffers.get("numbers", {}),
                rate,
                key,
                rngs=rngs,
                mutable=mutable,
            )
        return result

    def _run_layers(self, blocks: PyTree, x: PyTree, layers: range) -> PyTree:
        assert self.tuning
        layer, states = Layer(self.tuning.config, self.precision), x["states"]
        for number in layers:
            states = layer.apply({"params": blocks[f"layer_{number}"]}, states, x["mask"])
        return {"states": states, "mask": x["mask"]}


class _Classifier(nn.Module):
    network: Network

    @nn.compact
    def __call__(
        self, x: Array, mix: Array, numbers: dict[str, Any], rate: Array | float, key: PRNGKeyArray | None
    ) -> Output:
        net, train, head = self.network, key is not None, Dense(self.network.n_classes, name="head")
        if net.is_linear:
            # Under the gate, each group gets a copy of the features, and so a linear model of its own.
            hidden = jnp.hstack([x, *(share[:, None] * x for share in mix.T)]) if net.gate else x
            return Output(hidden, head(hidden))
        # Our MLP takes the step's key itself. A user's module draws from the stream.
        own_key = () if net.body else (key,)
        encoder = (
            net.body.build(numbers)
            if net.body
            else MLP(net.width, net.depth, rate, net.precision, parent=None)
        )
        if net.gate:
            hidden = Gated(encoder, net.gate, name="encoder")(x, mix, train, *own_key)
        else:
            hidden = encoder.copy(parent=self, name="encoder")(x, train, *own_key)
        hidden = hidden.astype(jnp.float32)
        return Output(hidden, head(dropout(hidden, rate, key)))


def _is_sown(collection: PyTree) -> bool:
    return any(isinstance(leaf, tuple) for leaf in flatten_dict(collection).values())


def trained(params: PyTree) -> PyTree:
    """What gradients change."""
    return {name: tree for name, tree in params.items() if name != "buffers"}
