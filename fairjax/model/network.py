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
from fairjax.model.body import Body, call
from fairjax.model.finetune import Begun, Finetuning
from fairjax.model.transforms import Context, Forward, Prediction
from fairjax.nn.gated import Gated
from fairjax.nn.layers import Dense, dropout
from fairjax.nn.mlp import MLP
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
    knows_groups: bool = False
    """Whether the gate is promised one known group for each row. Only training makes that promise."""
    room: tuple[int, ...] = ()
    """With few groups, training may also promise that a batch has no more rows of each than this."""

    @property
    def has_many_groups(self) -> bool:
        return bool(self.gate) and self.n_groups >= many_groups.MANY and self.depth > 0 and not self.body

    @property
    def is_linear(self) -> bool:
        return self.depth == 0 and self.body is None

    @property
    def hidden(self) -> int:
        if self.is_linear:
            return self.n_inputs * (1 + self.n_groups if self.gate else 1)
        return (self.body.width if self.body else self.width) * (2 if self.gate == "concat" else 1)

    def bind(self, params: PyTree, frozen: PyTree, x: Any, g: Array) -> tuple[Forward, Context]:
        """Return the model on these rows, as in prediction, and what its transforms may read."""
        stemmed = self.stem(params, frozen, x)

        def forward(mix: Array) -> Prediction:
            output = self.classify(params, self.features(params, frozen, stemmed), mix)[0]
            return Prediction(output.hidden, output.logits, output.cells)

        def read_head(hidden: Array) -> Prediction:
            def read(head: PyTree) -> Array:
                return jnp.matmul(hidden, head["kernel"].T, precision="highest") + head["bias"]

            logits = read(params["head"])
            return Prediction(
                hidden, logits, joint(logits, read(params["group_head"])) if self.cells else None
            )

        return forward, Context(g, self.n_groups, read_head)

    def under(self, revision: str | None) -> "Network":
        return replace(self, body=replace(self.body, revision=revision)) if self.body else self

    def init(self, key: PRNGKeyArray, frozen: PyTree = None, numbers: PyTree = None) -> PyTree:
        example, mix = self.example(), jnp.zeros((2, self.n_groups), jnp.float32)
        x = self.encoder_input(example)
        rngs = {"params": key, "dropout": key}
        collections = nn.meta.unbox(_Classifier(self).init(rngs, example, x, mix, numbers or {}, 0.0, key))
        params = dict(collections.pop("params", {}))
        collections = {
            name: tree for name, tree in collections.items() if name != "losses" and not _is_sown(tree)
        }
        unscaled = self.standardises and {"mean": jnp.zeros_like(x[0]), "scale": jnp.ones_like(x[0])}
        kinds = {"inputs": unscaled, "numbers": numbers, "collections": collections}
        if buffers := {name: buffer for name, buffer in kinds.items() if buffer}:
            params["buffers"] = buffers
        if self.finetuning:
            params["transformer"] = self.finetuning.initial_params(frozen, key)
        return params

    def stem(self, params: PyTree, frozen: PyTree, x: Any, key: PRNGKeyArray | None = None) -> PyTree:
        """Run the layers below the point of mixing, on token ids or `Begun` texts. A key means training."""
        if (finetuning := self.finetuning) is None:
            return x
        transformer = params["transformer"]
        x = x if isinstance(x, Begun) else finetuning.begin(transformer, frozen, x, key)
        x = finetuning.run(transformer, frozen, x, finetuning.mix_layer, self.precision, key)
        return {"states": x.states, "mask": x.mask}

    def features(
        self, params: PyTree, frozen: PyTree, x: PyTree, key: PRNGKeyArray | None = None
    ) -> Float[Array, "rows inputs"]:
        """Map the stem's output to the encoder's input."""
        if (finetuning := self.finetuning) is None:
            return x
        x = Begun(x["states"], x["mask"], finetuning.mix_layer)
        x = finetuning.run(params["transformer"], frozen, x, finetuning.config.depth, self.precision, key)
        return finetuning.pooled(frozen, x)

    def classify(
        self,
        params: PyTree,
        x: Any,
        mix: Float[Array, "rows groups"],
        rate: Array | float = 0.0,
        key: PRNGKeyArray | None = None,
        input_rate: Array | float = 0.0,
    ) -> tuple[Output, dict[str, PyTree]]:
        """Return the output and, with a key as in training, the sown losses and the new collections."""
        buffers = params.get("buffers", {})
        collections = buffers.get("collections", {})
        variables = {"params": {name: params[name] for name in HEADED if name in params}}
        inputs = self.encoder_input(x)
        if self.standardises:
            inputs = (inputs - buffers["inputs"]["mean"]) * buffers["inputs"]["scale"]
        if self.drops_inputs:
            inputs = dropout(inputs, input_rate, key, site=INPUT_SITE)
        hidden = None
        if self.gate and (self.has_many_groups or (self.room and key is not None)):
            gate = self.mlp(rate), self.gate, params["encoder"]
            hidden = many_groups.gated(*gate, inputs, mix, key, self.knows_groups, self.room)
        rngs = {} if key is None else {"dropout": key}
        mutable = nn.DenyList(["params", *(collections if key is None else ())])
        with under_revision(self.body.revision) if self.body else nullcontext():
            arguments = x, inputs, mix, buffers.get("numbers", {}), rate, key, hidden
            result: Any = _Classifier(self).apply(
                variables | collections, *arguments, rngs=rngs, mutable=mutable
            )
        output, changed = result
        kept = {name: tree for name, tree in changed.items() if name in ("losses", *collections)}
        sown = {
            ".".join(path[2:]): values[0] if isinstance(values, tuple) and len(values) == 1 else values
            for path, values in flatten_dict(changed).items()
            if path[0] not in kept
        }
        return output.replace(sown=sown) if self.body else output, {} if key is None else kept

    def mlp(self, rate: Array | float) -> MLP:
        return MLP(self.width, self.depth, rate, self.precision, self.activation, parent=None)

    def example(self) -> Any:
        """Return two rows of input, from which the parameters take their shapes."""
        return jnp.zeros((2, self.n_inputs), jnp.float32)

    def encoder_input(self, x: Any) -> Float[Array, "rows inputs"]:
        return x

    def class_logits(self, x: Any, hidden: Array) -> tuple[Array, Array]:
        """Return the logits that decide, and those that the head over the cells shares out."""
        logits = Dense(self.n_classes, name="head")(hidden)
        return logits, logits


class _Classifier(nn.Module):
    network: Network

    @nn.compact
    def __call__(
        self,
        x: Any,
        inputs: Array,
        mix: Array,
        numbers: dict[str, Any],
        rate: Array | float,
        key: PRNGKeyArray | None,
        hidden: Array | None = None,
    ) -> Output:
        """Classify `inputs`, which is `x` after any scaling and dropout. `hidden` skips the encoder."""
        net = self.network
        hidden = self._encode(inputs, mix, numbers, rate, key) if hidden is None else hidden
        dropped = hidden if net.is_linear else dropout(hidden, rate, key)
        logits, of_classes = net.class_logits(x, dropped)
        if not net.cells:
            return Output(hidden, logits)
        of_groups = Dense(net.n_classes * net.cells, name="group_head")(dropped)
        return Output(hidden, logits, joint(of_classes, of_groups))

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
            encoder = encoder.copy(parent=self, name="encoder")
            hidden = call(encoder, x, mix, train) if net.body else encoder(x, train, key)
        return hidden.astype(jnp.float32)


def joint(logits: Float[Array, "rows classes"], groups: Array) -> Float[Array, "rows classes groups"]:
    """Return log p(class, group | x), from the two heads' logits."""
    return jax.nn.log_softmax(logits)[..., None] + jax.nn.log_softmax(groups.reshape(*logits.shape, -1))


def _is_sown(collection: PyTree) -> bool:
    return any(isinstance(leaf, tuple) for leaf in flatten_dict(collection).values())


def trained(params: PyTree) -> PyTree:
    """Return the parameters that gradients change."""
    return {name: tree for name, tree in params.items() if name != "buffers"}
