"""A whole model in three parts: a stem, an encoder and a head.

Methods that mix rows act between the stem and the encoder. With fixed features the stem does
nothing; under fine-tuning it is the transformer up to the mixing layer.
"""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float, PRNGKeyArray

from fairjax.model import many_groups
from fairjax.model.batch import Output, PyTree
from fairjax.model.finetune import Begun, Finetuning
from fairjax.nn.gated import Gated
from fairjax.nn.layers import Dense, dropout
from fairjax.nn.mlp import MLP
from fairjax.parts.wrappers import Body
from fairjax.system.compiled import under_revision

HEADED = ("encoder", "head", "group_head")
INPUT_SITE = 100  # beyond any hidden layer's


@dataclass(frozen=True)
class Network:
    """The shapes of a model. Its weights come in two trees.

    `params` is what one run trains. `frozen` is the pretrained transformer, which all runs share,
    and whose blocks are used wherever `params` has none of its own. `params["buffers"]` holds what no
    gradient changes: the `inputs`' mean and scale, and a module's traced `numbers` and `collections`.
    """

    n_inputs: int
    n_classes: int
    n_groups: int
    width: int = 300
    depth: int = 2
    gate: str | None = None
    precision: str = "float32"
    finetuning: Finetuning | None = None
    body: Body | None = None
    """A user's module, in place of the MLP."""
    activation: str = "tanh"
    standardises: bool = False
    drops_inputs: bool = False
    cells: int = 0
    """Among how many groups a second head, if any, shares out each class's probability."""
    given: bool = False
    """Whether the inputs begin with the logits of a user's model, and then its calibrated ones.

    Those are the result. Only the second head, if any, is trained.
    """
    refines: bool = False
    """Whether the first head is trained too, as a correction to the calibrated logits."""
    knows_groups: bool = False
    """Whether the gate is promised one known group for each row. Only training makes that promise."""

    @property
    def has_many_groups(self) -> bool:
        return bool(self.gate) and self.n_groups >= many_groups.MANY and self.depth > 0 and not self.body

    @property
    def is_linear(self) -> bool:
        return self.depth == 0 and self.body is None

    @property
    def reads_scores_alone(self) -> bool:
        return self.given and not self.cells

    @property
    def hidden(self) -> int:
        if self.reads_scores_alone:
            return self.n_classes
        if self.is_linear:
            return self.n_inputs * (1 + self.n_groups if self.gate else 1)
        return (self.body.width if self.body else self.width) * (2 if self.gate == "concat" else 1)

    def calibrated(self, x: Array) -> Array:
        """The log-probabilities of a model that is `given` as scores."""
        return x[:, self.n_classes : 2 * self.n_classes]

    def under(self, revision: str | None) -> "Network":
        return replace(self, body=replace(self.body, revision=revision)) if self.body else self

    def init(self, key: PRNGKeyArray, frozen: PyTree = None, numbers: PyTree = None) -> PyTree:
        x, mix = (jnp.zeros((2, size), jnp.float32) for size in (self.n_inputs, self.n_groups))
        rngs = {"params": key, "dropout": key}
        collections = nn.meta.unbox(_Classifier(self).init(rngs, x, x, mix, numbers or {}, 0.0, key))
        params = dict(collections.pop("params", {}))
        collections = {
            name: tree for name, tree in collections.items() if name != "losses" and not _is_sown(tree)
        }
        unscaled = self.standardises and {"mean": jnp.zeros_like(x[0]), "scale": jnp.ones_like(x[0])}
        kinds = {"inputs": unscaled, "numbers": numbers, "collections": collections}
        if buffers := {name: own for name, own in kinds.items() if own}:
            params["buffers"] = buffers
        if self.finetuning:
            params["transformer"] = self.finetuning.initial_params(frozen, key)
        return params

    def stem(self, params: PyTree, frozen: PyTree, x: Any, key: PRNGKeyArray | None = None) -> PyTree:
        """Under fine-tuning `x` is token ids, or texts that have `Begun`. A key stands for training."""
        if (finetuning := self.finetuning) is None:
            return x
        own = params["transformer"]
        x = x if isinstance(x, Begun) else finetuning.begin(own, frozen, x, key)
        x = finetuning.run(own, frozen, x, finetuning.mix_layer, self.precision, key)
        return {"states": x.states, "mask": x.mask}

    def apply(self, params: PyTree, frozen: PyTree, x: PyTree, mix: Float[Array, "rows groups"]) -> Output:
        """The encoder and the head on the stem's output, as in prediction."""
        return self.classify(params, self.features(params, frozen, x), mix)[0]

    def features(
        self, params: PyTree, frozen: PyTree, x: PyTree, key: PRNGKeyArray | None = None
    ) -> Float[Array, "rows inputs"]:
        """From the stem's output to the encoder's input."""
        if (finetuning := self.finetuning) is None:
            return x
        x = Begun(x["states"], x["mask"], finetuning.mix_layer)
        x = finetuning.run(params["transformer"], frozen, x, finetuning.config.depth, self.precision, key)
        return finetuning.pooled(frozen, x)

    def classify(
        self,
        params: PyTree,
        x: Float[Array, "rows inputs"],
        mix: Float[Array, "rows groups"],
        rate: Array | float = 0.0,
        key: PRNGKeyArray | None = None,
        input_rate: Array | float = 0.0,
    ) -> tuple[Output, dict[str, PyTree]]:
        """With a key, as in training: the second result then has the sown losses and the new collections."""
        buffers = params.get("buffers", {})
        collections = buffers.get("collections", {})
        variables = {"params": {name: params[name] for name in HEADED if name in params}}
        inputs = (x - buffers["inputs"]["mean"]) * buffers["inputs"]["scale"] if self.standardises else x
        if self.drops_inputs:
            inputs = dropout(inputs, input_rate, key, site=INPUT_SITE)
        hidden = None
        if self.gate and self.has_many_groups:
            gate = self.mlp(rate), self.gate, params["encoder"]
            hidden = many_groups.gated(*gate, inputs, mix, key, self.knows_groups)
        rngs, mutable = ({}, []) if key is None else ({"dropout": key}, ["losses", *collections])
        with under_revision(self.body.revision) if self.body else nullcontext():
            result: Any = _Classifier(self).apply(
                variables | collections,
                x,
                inputs,
                mix,
                buffers.get("numbers", {}),
                rate,
                key,
                hidden,
                rngs=rngs,
                mutable=mutable,
            )
        return result

    def mlp(self, rate: Array | float) -> MLP:
        return MLP(self.width, self.depth, rate, self.precision, self.activation, parent=None)


class _Classifier(nn.Module):
    network: Network

    @nn.compact
    def __call__(
        self,
        x: Array,
        inputs: Array,
        mix: Array,
        numbers: dict[str, Any],
        rate: Array | float,
        key: PRNGKeyArray | None,
        hidden: Array | None = None,
    ) -> Output:
        """`inputs` is `x` after any scaling and dropout. `hidden` takes the encoder's place."""
        net, classes = self.network, self.network.n_classes
        if net.reads_scores_alone:
            return Output(x[:, :classes], x[:, :classes])
        hidden = self._encode(inputs, mix, numbers, rate, key) if hidden is None else hidden
        read = hidden if net.is_linear else dropout(hidden, rate, key)
        calibrated = net.calibrated(x)
        if net.given and not net.refines:
            logits, believed = x[:, :classes], calibrated
        else:
            logits = Dense(classes, name="head")(read)
            logits = believed = logits + calibrated if net.given else logits
        if not net.cells:
            return Output(hidden, logits)
        return Output(hidden, logits, joint(believed, Dense(classes * net.cells, name="group_head")(read)))

    @nn.nowrap
    def _encode(
        self, x: Array, mix: Array, numbers: dict[str, Any], rate: Array | float, key: PRNGKeyArray | None
    ) -> Array:
        net, train = self.network, key is not None
        if net.is_linear:
            # Under the gate, each group gets a copy of the features, and so a linear model of its own.
            return jnp.hstack([x, *(share[:, None] * x for share in mix.T)]) if net.gate else x
        # Our MLP takes the step's key itself. A user's module draws from the stream.
        own_key = () if net.body else (key,)
        encoder = net.body.build(numbers) if net.body else net.mlp(rate)
        if net.gate:
            hidden = Gated(encoder, net.gate, name="encoder")(x, mix, train, *own_key)
        else:
            hidden = encoder.copy(parent=self, name="encoder")(x, train, *own_key)
        return hidden.astype(jnp.float32)


def joint(logits: Float[Array, "rows classes"], groups: Array) -> Float[Array, "rows classes groups"]:
    """log p(class, group | x), from the two heads' logits."""
    return jax.nn.log_softmax(logits)[..., None] + jax.nn.log_softmax(groups.reshape(*logits.shape, -1))


def _is_sown(collection: PyTree) -> bool:
    return any(isinstance(leaf, tuple) for leaf in flatten_dict(collection).values())


def trained(params: PyTree) -> PyTree:
    """What gradients change."""
    return {name: tree for name, tree in params.items() if name != "buffers"}
