"""What the compiled programs take and return."""

import zlib
from dataclasses import dataclass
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
from fairjax.parts.wrappers import Optimizer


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
        return Data(fold.x, dataset.y, dataset.g, fold.frozen, is_train, shares, swapped)


@dataclass(frozen=True)
class Program:
    """The static side of a run. JAX finds compiled code by it, since it is part of the state's structure."""

    network: Network
    steps: int | None = None
    """The most that the run can take, if its optimiser asks."""
    revision: str | None = None
    """What the user's code in it computes. The run's key in the store holds the same."""
    schedule: str = "plateau"


class Rates(struct.PyTreeNode):
    """The optimiser's numbers. The last three matter under fine-tuning only."""

    lr: float
    dropout: float
    weight_decay: float
    input_dropout: float
    last_step: float
    transformer_lr: float = 0.0
    transformer_decay: float = 0.0
    warmup_steps: float = 0.0


class TrainState(struct.PyTreeNode):
    """All that differs between the runs of one structure, so that `vmap` can stack them."""

    program: Program = struct.field(pytree_node=False)
    params: PyTree
    opt_state: PyTree
    method_states: tuple[PyTree, ...]
    own_params: tuple[PyTree, ...]
    method_opt_states: tuple[PyTree, ...]
    count: Any
    """Steps taken."""
    methods: tuple[Method, ...]
    optimizer: Optimizer | None
    rates: Rates
    weight: Any
    """Of every row in the data set: 0 for those that this run does not train on."""
    seed: Any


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


def stream(seed: Array | int, name: str) -> PRNGKeyArray:
    """A key of its own for each name, so that adding a method changes no other's draws."""
    return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), zlib.crc32(name.encode()))
