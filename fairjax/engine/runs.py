"""Setting up one run on the host: its network, its rows, its first state and its batches."""

import math
import zlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

import jax
import numpy as np
import optax

from fairjax.core.method import Method, Rows, Setup
from fairjax.core.network import Network, Tuning
from fairjax.core.recipe import Finetune, Gate, Recipe
from fairjax.data.dataset import Dataset
from fairjax.data.folds import Fold
from fairjax.engine.step import Rates, State, stream
from fairjax.system.errors import InputError


def build_tuning(dataset: Dataset, finetune: Finetune | None) -> Tuning | None:
    if finetune is None or dataset.inputs.encoder is None:
        return None
    config = dataset.inputs.encoder.config
    if finetune.mix_layer > config.depth:
        raise InputError(
            f"finetune.mix_layer is {finetune.mix_layer}, but the encoder has {config.depth} layers."
        )
    trained = min(finetune.layers, config.depth)
    mix_layer = config.depth - trained if finetune.mix_layer < 0 else finetune.mix_layer
    return Tuning(config, dataset.inputs.pooling, trained, mix_layer)


@dataclass(eq=False)
class Run:
    key: str
    recipe: Recipe
    seed: int
    fold: Fold
    notes: list[str] = field(default_factory=list)

    @cached_property
    def network(self) -> Network:
        training, gate, dataset = self.recipe.training, self.recipe.one(Gate), self.fold.dataset
        tuning = build_tuning(dataset, self.recipe.one(Finetune))
        return Network(
            tuning.config.width if tuning else self.fold.x.shape[1],
            *dataset.trained_shape,
            width=training.width,
            depth=training.depth,
            gate=gate.combine if gate else None,
            precision=training.precision,
            tuning=tuning,
        )

    @cached_property
    def setup(self) -> Setup:
        dataset, network = self.fold.dataset, self.network
        return Setup(
            n_rows=len(dataset.y),
            classes=dataset.class_names[: network.n_classes],
            groups=dataset.group_names[: network.n_groups],
            positive=dataset.positive,
            hidden=network.hidden,
            features=lambda: dataset.inputs.fixed_features(self.fold.split.train),
            warn=lambda note: None if note in self.notes else self.notes.append(note),
        )

    def rows(self) -> Rows:
        """Computed again when needed: the rows of thousands of waiting runs would fill the memory."""
        train = self.fold.split.train
        rows = self.fold.rows(train, np.ones(len(train), np.float32))
        for method in self.recipe.all(Method):
            rng = np.random.default_rng([self.seed, zlib.crc32(method.name.encode())])
            rows = method.select_rows(rows, self.setup, rng)
            if len(rows) == 0:
                raise InputError(f"The method {method.name} left no training rows.")
        return rows

    @cached_property
    def n_rows(self) -> int:
        return len(self.rows())

    @property
    def batch_size(self) -> int:
        return min(self.recipe.training.batch_size, len(self.fold.split.train))

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.n_rows / self.batch_size)

    @property
    def traced_methods(self) -> tuple[Method, ...]:
        return tuple(method for method in self.recipe.all(Method) if not method.only_selects_rows)

    @property
    def structure(self) -> Hashable:
        """Runs that agree in this are stacked, and step together."""
        return self.network, self.batch_size, self.n_rows, jax.tree.structure(self.traced_methods)

    def first_state(self, rows: Rows) -> State:
        training, finetune = self.recipe.training, self.recipe.one(Finetune)
        rates = Rates(training.lr, training.dropout)
        if finetune:
            warmup_steps = finetune.warmup * self.steps_per_epoch
            rates = Rates(training.lr, training.dropout, finetune.lr, finetune.weight_decay, warmup_steps)
        weight = np.zeros(self.setup.n_rows, np.float32)
        weight[rows.index] = rows.weight
        params = self.network.init(stream(self.seed, "weights"), self.fold.frozen)
        zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), params)
        methods = self.traced_methods
        state = State(
            params=params,
            moments=optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros),
            method_states=tuple(
                m.init(rows, self.setup, stream(self.seed, f"{m.name} init")) for m in methods
            ),
            count=np.zeros((), np.int32),
            loss_sum=np.zeros((), np.float32),
            methods=jax.tree.map(np.float32, methods),
            rates=jax.tree.map(np.float32, rates),
            weight=weight,
            seed=np.asarray(self.seed, np.uint32),
        )
        return jax.tree.map(lambda leaf: np.asarray(leaf, jax.dtypes.result_type(leaf)), state)

    def batches(self, rows: Rows, epoch: int) -> np.ndarray:
        """[steps, batch size] row indexes. The padding is spread out, so no batch is a lone row."""
        order = np.full(self.batch_size * self.steps_per_epoch, -1, np.int32)
        order[: len(rows)] = np.random.default_rng([self.seed, epoch]).permutation(rows.index)
        return np.ascontiguousarray(order.reshape(self.batch_size, -1).T)
