"""What the compiled programs take and return."""

import zlib
from typing import Any

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from fairjax.data.dataset import Fold
from fairjax.data.splits import TRAIN
from fairjax.model.batch import PyTree, Scalar
from fairjax.model.finetune import FrozenStates
from fairjax.model.network import Network
from fairjax.parts.method import Method
from fairjax.parts.recipe import Finetune, Training
from fairjax.parts.wrappers import Optimizer
from fairjax.system import hardware
from fairjax.system.compiled import setup_jit

GENERATOR = "threefry2x32"
MODEL_STREAMS = ("weights", "dropout")


class Data(struct.PyTreeNode):
    """What all runs share. It is put on the device once."""

    x: Any
    y: Any
    g: Any
    frozen: PyTree
    is_train: Any
    shares: Any = None
    """For the head over the cells, where the data has identities alone: see `Output.cells`."""
    swapped: Any = None
    """`x` with identity terms swapped."""
    dev_weight: Any = None
    """Each row's weight, with a mean of 1 over the dev rows. None if all count the same."""
    begun: FrozenStates | None = None
    tokens: int | None = struct.field(pytree_node=False, default=None)
    """Under fine-tuning: how many tokens of each text to read, if no text in use has more."""

    @staticmethod
    def of(fold: Fold) -> "Data":
        dataset, shares = fold.dataset, None
        if dataset.membership is not None and not dataset.has_groups:
            inside = np.column_stack([dataset.membership, ~dataset.membership.any(axis=1)])
            shares = (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32)
        is_train, swapped = dataset.parts[fold.number] == TRAIN, dataset.swapped and dataset.swapped.x
        if (weight := dataset.weight) is not None:
            weight = (weight / weight[fold.split.dev].mean()).astype(np.float32)
        return Data(fold.x, dataset.y, dataset.g, fold.frozen, is_train, shares, swapped, weight)

    def trains_on(self, index: Array) -> Array:
        """Return which of these positions are those of training rows."""
        return self.is_train.at[index].get(mode="fill", fill_value=False)


class TrainState(struct.PyTreeNode):
    """All that the device knows of a run. Runs with the same static fields are stacked by `vmap`."""

    network: Network = struct.field(pytree_node=False)
    revision: str | None = struct.field(pytree_node=False)
    """A hash of what the user's code computes. JAX finds compiled programs by it, and the store the run."""
    optimizer_steps: int | None = struct.field(pytree_node=False)
    """`last_step` as a plain number, if a user's optimiser asks for it."""
    training: Training
    finetune: Finetune
    methods: tuple[Method, ...]
    optimizer: Optimizer | None
    steps_per_epoch: Any
    last_step: Any
    """The most steps that the run can take."""
    params: PyTree = None
    opt_state: PyTree = None
    method_states: tuple[PyTree, ...] = ()
    own_params: tuple[PyTree, ...] = ()
    method_opt_states: tuple[PyTree, ...] = ()
    count: Any = None
    """The steps taken."""
    weight: Any = None
    """That of every row in the data set: 0 for those that this run does not train on."""
    streams: dict[str, Any] = struct.field(default_factory=dict)
    """The data of each random stream's key, by name. Deriving them on the device would cost every step."""

    def key(self, name: str) -> PRNGKeyArray:
        return jax.random.wrap_key_data(self.streams[name], impl=GENERATOR)

    @property
    def without_methods(self) -> "TrainState":
        """All that evaluation reads. Runs that differ only in their methods share the programs on it."""
        has_user_code = self.network.body or self.optimizer
        light = self.replace(methods=(), method_states=(), own_params=(), method_opt_states=())
        streams = {name: self.streams[name] for name in MODEL_STREAMS}
        return light.replace(streams=streams, revision=self.revision if has_user_code else None)


class Info(struct.PyTreeNode):
    """What a step tells about itself."""

    loss: Scalar
    terms: dict[str, Scalar]
    """What the loss is the sum of."""
    logs: dict[str, Scalar]
    gradients: dict[str, Scalar]
    """For each method, a number that is finite only if the gradient through its hooks is."""
    strays: dict[str, Scalar] = struct.field(default_factory=dict)
    """For each method that samples, whether it took a row that is not for training."""


def stream(seed: int, name: str) -> PRNGKeyArray:
    """Return a key for this name, so that adding a method changes no other's draws."""
    with hardware.on_host():
        return _folded(np.uint32(seed), np.uint32(zlib.crc32(name.encode())))


@setup_jit
def _folded(seed: Array, code: Array) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.key(seed, impl=GENERATOR), code)
