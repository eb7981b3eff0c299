"""One run on the host: its network, its rows, its initial state and its batches."""

import math
import zlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, wraps
from typing import Any, TypeVar, cast

import jax
import numpy as np

from fairjax.data.dataset import Dataset, Fold
from fairjax.data.featurizers import TextFeaturizer
from fairjax.model import many_groups
from fairjax.model.batch import PyTree, Rows
from fairjax.model.finetune import Finetuning
from fairjax.model.network import Network
from fairjax.model.scores import NetworkOnScores
from fairjax.nn.transformer import Dropouts
from fairjax.parts.method import Method, Setup, Trained
from fairjax.parts.posthoc import PostHoc
from fairjax.parts.recipe import Cells, Finetune, Gate, Recipe
from fairjax.parts.settings import overrides
from fairjax.parts.wrappers import Module, Optimizer, is_user_part
from fairjax.system import hardware
from fairjax.system.compiled import setup_jit, under_revision
from fairjax.system.errors import InputError
from fairjax.system.files import digest
from fairjax.train import checks
from fairjax.train.optimizers import initial_params, method_opt_states
from fairjax.train.state import MODEL_STREAMS, TrainState, stream

T = TypeVar("T")
ROWS_AT_ONCE = 4096
_initial_params, _method_opt_states = setup_jit(initial_params), setup_jit(method_opt_states)


def build_finetuning(dataset: Dataset, finetune: Finetune | None) -> Finetuning | None:
    if finetune is None or not isinstance(featurizer := dataset.inputs.featurizer, TextFeaturizer):
        return None
    config = featurizer.encoder.config
    if finetune.mix_layer > config.depth:
        raise InputError(
            f"finetune.mix_layer is {finetune.mix_layer}, but the encoder has {config.depth} layers."
        )
    trained = min(finetune.layers, config.depth)
    mix_layer = config.depth - trained if finetune.mix_layer < 0 else finetune.mix_layer
    dropouts = featurizer.encoder.dropouts if finetune.dropout else Dropouts()
    return Finetuning(config, featurizer.embedder.pooling, trained, mix_layer, finetune.lora, dropouts)


def shared_by_seeds(compute: Callable[["RunSpec"], T]) -> T:
    """Make a property that is computed once for all seeds of a setting."""

    @wraps(compute)
    def cached(run: "RunSpec") -> T:
        if compute.__name__ not in run.shared:
            run.shared[compute.__name__] = compute(run)
        return run.shared[compute.__name__]

    return cast(T, property(cached))


@dataclass(eq=False)
class RunSpec:
    """All that the host knows of a run. `TrainState` is what the device knows."""

    recipe: Recipe
    fold: Fold
    seed: int
    call: str
    """A revision that is new for each call of `compare`, so that the user's code runs as it is now."""
    label: Mapping[str, Any] = field(default_factory=dict)
    """The method and the setting, as the tables name them."""
    shared: dict[str, Any] = field(default_factory=dict)
    """The same dictionary for all seeds of the setting on this fold."""
    first_stages: dict[str, "RunSpec"] = field(default_factory=dict)
    """By the name of the method that reads each."""
    read: Callable[["RunSpec"], Trained] | None = None
    """Opens one of those, once it is trained."""
    is_exposed: bool = False
    """Whether the user steps it, and so may read or change anything."""
    key: str = ""
    revision: str | None = None
    """A hash of what the user's code in it computes, once that is known."""
    is_opaque: bool = False
    """Whether that code calls back into Python."""
    notes: list[str] = field(default_factory=list)

    @shared_by_seeds
    def uses_user_code(self) -> bool:
        return any(is_user_part(part) for part in self.recipe.parts if not isinstance(part, PostHoc))

    @shared_by_seeds
    def traced_methods(self) -> tuple[Method, ...]:
        return tuple(method for method in self.recipe.all(Method) if not method.only_selects_rows)

    @shared_by_seeds
    def _built_in_network(self) -> Network:
        training, gate, dataset = self.recipe.training, self.recipe.one(Gate), self.fold.dataset
        finetuning, cells = build_finetuning(dataset, self.recipe.one(Finetune)), self.recipe.one(Cells)
        encoder = dataset.inputs.encoder
        columns = dataset.trained_shape[1] if dataset.has_groups else len(dataset.identities) + 1
        build = (
            partial(NetworkOnScores, refines=bool(cells and cells.refine)) if dataset.has_scores else Network
        )
        return build(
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
        )

    @shared_by_seeds
    def module(self) -> Module | None:
        network, given = self._built_in_network, self.recipe.one(Module)
        with under_revision(self.call):
            return given and given.usable(network.n_inputs, network.n_groups)

    @shared_by_seeds
    def network(self) -> Network:
        if self.module is None:
            return self._built_in_network
        with under_revision(self.call):
            body = self.module.body(self._built_in_network.n_inputs, self._built_in_network.n_groups)
        return replace(self._built_in_network, body=body).under(self.call)

    @shared_by_seeds
    def optimizer(self) -> Optimizer | None:
        training = self.recipe.training
        steps = training.epochs * math.ceil(len(self.fold.split.train) / self.batch_size)
        with under_revision(self.call):
            return (given := self.recipe.one(Optimizer)) and given.usable(training.lr, steps)

    @shared_by_seeds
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

    @property
    def stacks_groups(self) -> bool:
        """Whether the gate's parameters may be trained as a stack, since no code of a user's sees them."""
        return self.network.has_many_groups and not (self.uses_user_code or self.is_exposed)

    @property
    def keeps_batches(self) -> bool:
        """Whether a step is sure to read the rows that it is given, as they are, and no others."""
        hooks = (
            overrides(one, Method, hook) for one in self.traced_methods for hook in ("sample", "transform")
        )
        return not (self.uses_user_code or self.is_exposed or any(hooks))

    @shared_by_seeds
    def _knows_groups(self) -> bool:
        g = self.fold.dataset.g
        is_gated = bool(self.network.gate and self.network.depth) and self.keeps_batches
        return is_gated and bool(g.min() >= 0 and g.max() < self.network.n_groups)

    @property
    def _room(self) -> tuple[int, ...]:
        if not self._knows_groups or self.network.has_many_groups or self.batches_by_length:
            return ()
        return many_groups.room_for(self._counted[2], self.batch_size)

    @property
    def uses_epochs(self) -> bool:
        return any(method.uses_epochs for method in self.traced_methods)

    @property
    def batch_size(self) -> int:
        return min(self.recipe.training.batch_size, len(self.fold.split.train))

    @property
    def batches_by_length(self) -> bool:
        finetune = self.recipe.one(Finetune)
        return bool(finetune and finetune.batches == "by-length")

    @property
    def setup(self) -> Setup:
        return self.fold.setup(self.network.hidden, self.notes)

    def on_host(self, method: Method, hook: str, rows: Rows, randomness: Any) -> Any:
        """Call a hook with a copy of the rows, which it may change in place."""
        stage = self.first_stages.get(method.name)
        setup = replace(self.setup, first=self.read(stage) if stage and self.read else None)
        with under_revision(self.call if is_user_part(method) else None):
            return getattr(method, hook)(rows.take(np.arange(len(rows))), setup, randomness)

    def rows(self) -> Rows:
        """Select the training rows, without caching: thousands of waiting runs would fill the memory."""
        dataset, train = self.fold.dataset, self.fold.split.train
        rows = self.fold.rows(train)
        for method in self.recipe.all(Method):
            rng = np.random.default_rng([self.seed, zlib.crc32(method.name.encode())])
            rows = checks.training_rows(method, self.on_host(method, "select_rows", rows, rng), train)
            if (dataset.y[rows.index] != rows.y).any() or (dataset.g[rows.index] != rows.g).any():
                self.setup.warn(
                    f"select_rows of {method.name} changes labels or groups. Later hooks on the host see "
                    "that, but batches keep the data's own. Change those in transform."
                )
        return rows

    @cached_property
    def _counted(self) -> tuple[int, str, np.ndarray]:
        """The number of its rows, their hash, and their number in each group."""
        index = self.rows().index
        g = self.fold.dataset.g[index]
        return len(index), digest(index), np.bincount(g[g >= 0], minlength=self.network.n_groups)

    @property
    def n_rows(self) -> int:
        return self._counted[0]

    @property
    def stream(self) -> Hashable:
        """Equal for runs whose batches are the same in every epoch."""
        return self.seed, self.batch_size, self.batches_by_length, self._counted[1]

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.n_rows / self.batch_size)

    @property
    def _settings(self) -> dict[str, Any]:
        """The fields of its `TrainState` that follow from the recipe."""
        revision = self.revision or (self.call if self.uses_user_code else None)
        last_step = self.recipe.training.epochs * self.steps_per_epoch
        network = replace(self.network, knows_groups=self._knows_groups, room=self._room)
        return {
            "network": network.under(revision),
            "revision": revision,
            "optimizer_steps": last_step if self.optimizer and self.optimizer.takes_steps else None,
            "training": self.recipe.training.for_device,
            "finetune": self.recipe.one(Finetune) or Finetune(),
            "methods": self.traced_methods,
            "optimizer": self.optimizer,
            "steps_per_epoch": self.steps_per_epoch,
            "last_step": last_step,
        }

    @property
    def structure(self) -> Hashable:
        """Runs that agree in this are stacked, and step together."""
        static = jax.tree.structure((TrainState(**self._settings), self.module))
        return static, self.batch_size, self.n_rows

    def start_of(self, method: Method, rows: Rows) -> tuple[PyTree, PyTree]:
        """Return a method's initial state and parameters."""
        key = stream(self.seed, f"{method.name} init")
        state, method_params = self.on_host(method, "init", rows, key), None
        if overrides(method, Method, "init_own_params"):
            with hardware.on_host():
                method_params = self.on_host(method, "init_own_params", rows, key)
        return checks.arrays(method, (state, method_params))

    def without_params(self, rows: Rows, starts: list[tuple[PyTree, PyTree]]) -> TrainState:
        """Return all of the initial state that the host makes."""
        # The copies of a repeated row share one place, so each gets their mean weight.
        size = len(self.fold.dataset.y)
        weight = np.bincount(rows.index, rows.weight, size) / np.bincount(rows.index, minlength=size).clip(1)
        names = [*MODEL_STREAMS, *(one.name + end for one in self.traced_methods for end in ("", " epoch"))]
        streams = {name: np.asarray(jax.random.key_data(stream(self.seed, name))) for name in names}
        return jax.tree.map(_float32, TrainState(**self._settings)).replace(
            method_states=tuple(state for state, _ in starts),
            own_params=tuple(params for _, params in starts),
            count=np.zeros((), np.int32),
            weight=weight.astype(np.float32),
            streams=streams,
        )

    @property
    def module_numbers(self) -> dict[str, np.ndarray]:
        return jax.tree.map(_float32, self.module.numbers) if self.module else {}

    def initial_state(self, rows: Rows) -> TrainState:
        starts = [self.start_of(method, rows) for method in self.traced_methods]
        state = self.without_params(rows, starts)
        light, of_methods = state.without_methods.replace(weight=None), (None,) * len(starts)
        with hardware.on_host():
            if self.stacks_groups:
                # Outside jit, each copy's weights are drawn by the same small programs.
                key = stream(self.seed, "weights")
                params = jax.device_get(self.network.init(key, self.fold.frozen))
                light = light.replace(params=params | {"encoder": many_groups.stacked(params["encoder"])})
            params, opt_state = _initial_params(light, self.module_numbers, self.fold.frozen)
            if any(own is not None for own in state.own_params):
                of_methods = _method_opt_states(state.replace(method_states=(), weight=None))
        if self.network.standardises:
            params["buffers"]["inputs"] = self.scaling
        state = state.replace(params=params, opt_state=opt_state, method_opt_states=of_methods)
        return jax.tree.map(np.asarray, state)

    def batches(self, rows: Rows, epoch: int) -> np.ndarray:
        """Return row indexes, [steps, batch size]. The padding is spread out, so no batch is a lone row."""
        size = self.batch_size
        order = np.full(size * self.steps_per_epoch, -1, np.int32)
        order[: len(rows)] = np.random.default_rng([self.seed, epoch]).permutation(rows.index)
        batches = np.ascontiguousarray(order.reshape(size, -1).T)
        if not self.batches_by_length:
            return batches
        shuffled = order[: len(rows)]
        batches[batches >= 0] = shuffled[np.argsort(self.fold.padded_lengths[shuffled], kind="stable")]
        # The same for all seeds, so that stacked runs need the same length at the same time.
        return np.random.default_rng(epoch).permutation(batches)


def _float32(value: Any) -> np.ndarray:
    return np.asarray(value, np.float32)
