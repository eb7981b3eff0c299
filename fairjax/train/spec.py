"""One run on the host: its network, its rows, its initial state and its batches."""

import math
import zlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from fairjax.data.dataset import Dataset, Fold
from fairjax.model import many_groups
from fairjax.model.batch import PyTree, Rows
from fairjax.model.finetune import Finetuning
from fairjax.model.network import Network
from fairjax.nn.transformer import Dropouts
from fairjax.parts.identity import is_user_part
from fairjax.parts.method import Method, Setup, Trained
from fairjax.parts.posthoc import PostHoc
from fairjax.parts.recipe import Cells, Finetune, Gate, Recipe
from fairjax.parts.settings import overrides
from fairjax.parts.wrappers import Module, Optimizer
from fairjax.system import hardware
from fairjax.system.compiled import under_revision
from fairjax.system.errors import InputError
from fairjax.system.files import digest
from fairjax.train import checks
from fairjax.train.optimizers import initial_params
from fairjax.train.state import Program, Rates, TrainState, stream

ROWS_AT_ONCE = 4096


def build_finetuning(dataset: Dataset, finetune: Finetune | None) -> Finetuning | None:
    if finetune is None or dataset.inputs.encoder is None:
        return None
    config = dataset.inputs.encoder.config
    if finetune.mix_layer > config.depth:
        raise InputError(
            f"finetune.mix_layer is {finetune.mix_layer}, but the encoder has {config.depth} layers."
        )
    trained = min(finetune.layers, config.depth)
    mix_layer = config.depth - trained if finetune.mix_layer < 0 else finetune.mix_layer
    dropouts = dataset.inputs.encoder.dropouts if finetune.dropout else Dropouts()
    return Finetuning(config, dataset.inputs.pooling, trained, mix_layer, finetune.lora, dropouts)


@dataclass(frozen=True, eq=False)
class Blueprint:
    recipe: Recipe
    fold: Fold
    revision: str
    """New for each call of `compare`, so that the user's code runs as it is now."""
    label: Mapping[str, Any] = field(default_factory=dict)
    """The method and the setting, as the tables name them."""
    is_exposed: bool = False
    """Whether the user steps it, and so may read or change anything."""

    @cached_property
    def uses_user_code(self) -> bool:
        return any(is_user_part(part) for part in self.recipe.parts if not isinstance(part, PostHoc))

    @cached_property
    def _plain_network(self) -> Network:
        training, gate, dataset = self.recipe.training, self.recipe.one(Gate), self.fold.dataset
        finetuning, cells = build_finetuning(dataset, self.recipe.one(Finetune)), self.recipe.one(Cells)
        encoder = dataset.inputs.encoder
        columns = dataset.trained_shape[1] if dataset.has_groups else len(dataset.identities) + 1
        return Network(
            encoder.width(finetuning.pooling) if finetuning and encoder else self.fold.x.shape[1],
            *dataset.trained_shape,
            width=training.width,
            depth=training.depth,
            gate=gate.combine if gate else None,
            precision=training.precision,
            finetuning=finetuning,
            activation=training.activation,
            standardises=training.standardise,
            drops_inputs=training.input_dropout > 0,
            cells=columns if cells else 0,
            given=dataset.has_scores,
            refines=bool(dataset.has_scores and cells and cells.refine),
        )

    @cached_property
    def scaling(self) -> dict[str, np.ndarray]:
        """The training rows' mean and inverse spread. Under fine-tuning, those of the untouched encoder."""
        train = self.fold.split.train
        x = self.fold.dataset.inputs.fixed_features(train)
        pieces = np.array_split(train, math.ceil(len(train) / ROWS_AT_ONCE))
        mean = sum(x[rows].sum(axis=0, dtype=float) for rows in pieces) / len(train)
        spread = np.sqrt(sum(((x[rows] - mean) ** 2).sum(axis=0) for rows in pieces) / len(train))
        # What varies by rounding alone is constant.
        scale = 1 / np.where(spread > 1e-6 * np.abs(mean) + 1e-30, spread, np.inf)
        return {"mean": np.asarray(mean, np.float32), "scale": scale.astype(np.float32)}

    @cached_property
    def module(self) -> Module | None:
        with under_revision(self.revision):
            return (given := self.recipe.one(Module)) and given.usable(self._plain_network.n_inputs)

    @cached_property
    def network(self) -> Network:
        if self.module is None:
            return self._plain_network
        with under_revision(self.revision):
            body = self.module.body(self._plain_network.n_inputs)
        return replace(self._plain_network, body=body).under(self.revision)

    @property
    def stacks_groups(self) -> bool:
        """Whether the gate's weights may be trained as a stack, since no code of a user's sees them."""
        return self.network.has_many_groups and not (self.uses_user_code or self.is_exposed)

    @property
    def keeps_batches(self) -> bool:
        """Whether a step is sure to read the rows that it is given, as they are, and no others."""
        hooks = (
            overrides(one, Method, hook) for one in self.traced_methods for hook in ("sample", "transform")
        )
        return not (self.uses_user_code or self.is_exposed or any(hooks))

    @property
    def batches_by_length(self) -> bool:
        finetune = self.recipe.one(Finetune)
        return bool(finetune and finetune.batches == "by-length")

    @cached_property
    def trained_network(self) -> Network:
        """With what may be assumed of the data's own rows."""
        if not self.stacks_groups or not self.keeps_batches:
            return self.network
        g = self.fold.dataset.g
        return replace(self.network, knows_groups=bool(g.min() >= 0 and g.max() < self.network.n_groups))

    @cached_property
    def optimizer(self) -> Optimizer | None:
        training = self.recipe.training
        steps = training.epochs * math.ceil(len(self.fold.split.train) / self.batch_size)
        with under_revision(self.revision):
            return (given := self.recipe.one(Optimizer)) and given.usable(training.lr, steps)

    @property
    def batch_size(self) -> int:
        return min(self.recipe.training.batch_size, len(self.fold.split.train))

    @property
    def traced_methods(self) -> tuple[Method, ...]:
        return tuple(method for method in self.recipe.all(Method) if not method.only_selects_rows)


@dataclass(eq=False)
class Run:
    blueprint: Blueprint
    seed: int
    first_stages: dict[str, "Run"] = field(default_factory=dict)
    """By the name of the method that reads each."""
    read: Callable[["Run"], Trained] | None = None
    """Opens one of those, once it is trained."""
    key: str = ""
    revision: str | None = None
    """What its user's code computes, once that is known."""
    is_opaque: bool = False
    """Whether that code calls back into Python."""
    notes: list[str] = field(default_factory=list)

    @property
    def recipe(self) -> Recipe:
        return self.blueprint.recipe

    @property
    def fold(self) -> Fold:
        return self.blueprint.fold

    @property
    def setup(self) -> Setup:
        return self.fold.setup(self.blueprint.network.hidden, self.notes)

    def on_host(self, method: Method, hook: str, rows: Rows, randomness: Any) -> Any:
        """The hook gets a copy of the rows, which it may change in place."""
        stage = self.first_stages.get(method.name)
        setup = replace(self.setup, first=self.read(stage) if stage and self.read else None)
        with under_revision(self.blueprint.revision if is_user_part(method) else None):
            return getattr(method, hook)(rows.take(np.arange(len(rows))), setup, randomness)

    def rows(self) -> Rows:
        """Computed again when needed: the rows of thousands of waiting runs would fill the memory."""
        dataset, train = self.fold.dataset, self.fold.split.train
        rows = self.fold.rows(train)
        for method in self.recipe.all(Method):
            rng = np.random.default_rng([self.seed, zlib.crc32(method.name.encode())])
            rows = checks.training_rows(method, self.on_host(method, "select_rows", rows, rng), train)
            if any(
                (codes[rows.index] != own).any() for codes, own in ((dataset.y, rows.y), (dataset.g, rows.g))
            ):
                self.setup.warn(
                    f"select_rows of {method.name} changes labels or groups. Later hooks on the host see "
                    "that, but batches keep the data's own. Change those in transform."
                )
        return rows

    @cached_property
    def _counted(self) -> tuple[int, str]:
        index = self.rows().index
        return len(index), digest(index)

    @property
    def n_rows(self) -> int:
        return self._counted[0]

    @property
    def stream(self) -> Hashable:
        """Equal for runs whose batches are the same in every epoch."""
        return self.seed, self.blueprint.batch_size, self.blueprint.batches_by_length, self._counted[1]

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.n_rows / self.blueprint.batch_size)

    @property
    def program(self) -> Program:
        blueprint, optimizer = self.blueprint, self.blueprint.optimizer
        steps = (
            self.recipe.training.epochs * self.steps_per_epoch
            if optimizer and optimizer.takes_steps
            else None
        )
        revision = self.revision or (blueprint.revision if blueprint.uses_user_code else None)
        return Program(
            blueprint.trained_network.under(revision), steps, revision, self.recipe.training.schedule
        )

    @property
    def structure(self) -> Hashable:
        """Runs that agree in this are stacked, and step together."""
        parts = self.blueprint.traced_methods, self.blueprint.optimizer, self.blueprint.module
        return (
            self.program,
            self.blueprint.batch_size,
            self.blueprint.batches_by_length,
            self.n_rows,
            jax.tree.structure(parts),
        )

    def start_of(self, method: Method, rows: Rows) -> tuple[PyTree, PyTree]:
        """A method's first state and its first parameters."""
        with hardware.on_host():
            key = stream(self.seed, f"{method.name} init")
        state, own = self.on_host(method, "init", rows, key), None
        if overrides(method, Method, "init_own_params"):
            with hardware.on_host():
                own = self.on_host(method, "init_own_params", rows, key)
        return checks.arrays(method, (state, own))

    def without_weights(self, rows: Rows, starts: list[tuple[PyTree, PyTree]]) -> TrainState:
        """All of the first state that the host makes."""
        training, finetune = self.recipe.training, self.recipe.one(Finetune)
        last_step = training.epochs * self.steps_per_epoch
        rates = Rates(training.lr, training.dropout, training.weight_decay, training.input_dropout, last_step)
        if finetune:
            warmup_steps = finetune.warmup * self.steps_per_epoch
            rates = rates.replace(
                transformer_lr=finetune.lr, transformer_decay=finetune.weight_decay, warmup_steps=warmup_steps
            )
        # The copies of a repeated row share one place, so each gets their mean weight.
        size = len(self.fold.dataset.y)
        weight = np.bincount(rows.index, rows.weight, size) / np.bincount(rows.index, minlength=size).clip(1)
        methods, optimizer, rates = jax.tree.map(
            _float32, (self.blueprint.traced_methods, self.blueprint.optimizer, rates)
        )
        return TrainState(
            program=self.program,
            params=None,
            opt_state=None,
            method_states=tuple(state for state, _ in starts),
            own_params=tuple(own for _, own in starts),
            method_opt_states=(),
            count=np.zeros((), np.int32),
            methods=methods,
            optimizer=optimizer,
            rates=rates,
            weight=weight.astype(np.float32),
            seed=np.asarray(self.seed, np.uint32),
        )

    @property
    def module_numbers(self) -> dict[str, np.ndarray]:
        return jax.tree.map(_float32, self.blueprint.module.numbers) if self.blueprint.module else {}

    def first_state(self, rows: Rows) -> TrainState:
        starts = [self.start_of(method, rows) for method in self.blueprint.traced_methods]
        state = self.without_weights(rows, starts)
        # Methods without parameters are left out, so that they share one compiled program.
        owners = tuple(
            None if own is None else method
            for method, own in zip(state.methods, state.own_params, strict=True)
        )
        light = state.replace(method_states=(), weight=None, methods=owners)
        if not any(owners):
            light = light.replace(methods=(), own_params=())
        with hardware.on_host():
            if self.blueprint.stacks_groups:
                # Outside jit, each copy's weights are drawn by the same small programs.
                key = stream(self.seed, "weights")
                params = jax.device_get(self.blueprint.network.init(key, self.fold.frozen))
                light = light.replace(params=params | {"encoder": many_groups.stacked(params["encoder"])})
            params, opt_state, method_opt_states = initial_params(
                light, self.module_numbers, self.fold.frozen
            )
        if self.blueprint.network.standardises:
            params["buffers"]["inputs"] = self.blueprint.scaling
        state = state.replace(
            params=params, opt_state=opt_state, method_opt_states=method_opt_states or (None,) * len(owners)
        )
        return jax.tree.map(np.asarray, state)

    def batches(self, rows: Rows, epoch: int) -> np.ndarray:
        """[steps, batch size] row indexes. The padding is spread out, so no batch is a lone row."""
        size = self.blueprint.batch_size
        order = np.full(size * self.steps_per_epoch, -1, np.int32)
        order[: len(rows)] = np.random.default_rng([self.seed, epoch]).permutation(rows.index)
        batches = np.ascontiguousarray(order.reshape(size, -1).T)
        if not self.blueprint.batches_by_length:
            return batches
        shuffled = order[: len(rows)]
        batches[batches >= 0] = shuffled[np.argsort(self.fold.padded_lengths[shuffled], kind="stable")]
        # The same for all seeds, so that stacked runs need the same length at the same time.
        return np.random.default_rng(epoch).permutation(batches)


def _float32(value: Any) -> np.ndarray:
    return np.asarray(value, np.float32)
