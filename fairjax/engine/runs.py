"""Setting up one run on the host: its rows, its first state and its batches."""

import math
import zlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from fairjax.core import many_groups
from fairjax.core.batch import PyTree, Rows
from fairjax.core.identity import is_own
from fairjax.core.method import Method
from fairjax.core.parts import overrides
from fairjax.core.recipe import Finetune, Recipe
from fairjax.core.revisions import under_revision
from fairjax.core.setup import Setup, Trained
from fairjax.data.folds import Fold
from fairjax.engine import checks
from fairjax.engine.blueprints import Blueprint
from fairjax.engine.optimising import first_weights
from fairjax.engine.state import Program, Rates, State, stream
from fairjax.system import hardware
from fairjax.system.files import digest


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
        with under_revision(self.blueprint.revision if is_own(method) else None):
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
        revision = self.revision or (blueprint.revision if blueprint.uses_own_code else None)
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

    def without_weights(self, rows: Rows, starts: list[tuple[PyTree, PyTree]]) -> State:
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
        return State(
            program=self.program,
            params=None,
            moments=None,
            method_states=tuple(state for state, _ in starts),
            own_params=tuple(own for _, own in starts),
            own_moments=(),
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

    def first_state(self, rows: Rows) -> State:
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
            params, moments, own_moments = first_weights(light, self.module_numbers, self.fold.frozen)
        if self.blueprint.network.standardises:
            params["buffers"]["inputs"] = self.blueprint.scaling
        state = state.replace(
            params=params, moments=moments, own_moments=own_moments or (None,) * len(owners)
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
