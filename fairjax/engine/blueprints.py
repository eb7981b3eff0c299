"""What the seeds of one setting share on one fold: its network, its optimiser and its batch size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairjax.core.identity import is_own
from fairjax.core.method import Method
from fairjax.core.module import Module
from fairjax.core.network import Network
from fairjax.core.optimizer import Optimizer
from fairjax.core.parts import overrides
from fairjax.core.posthoc import PostHoc
from fairjax.core.recipe import Cells, Finetune, Gate, Recipe
from fairjax.core.revisions import under_revision
from fairjax.core.tuning import Tuning
from fairjax.data.dataset import Dataset
from fairjax.data.folds import Fold
from fairjax.nn.transformer import Dropouts
from fairjax.system.errors import InputError

ROWS_AT_ONCE = 4096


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
    dropouts = dataset.inputs.encoder.dropouts if finetune.dropout else Dropouts()
    return Tuning(config, dataset.inputs.pooling, trained, mix_layer, finetune.lora, dropouts)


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
    def uses_own_code(self) -> bool:
        return any(is_own(part) for part in self.recipe.parts if not isinstance(part, PostHoc))

    @cached_property
    def _plain_network(self) -> Network:
        training, gate, dataset = self.recipe.training, self.recipe.one(Gate), self.fold.dataset
        tuning, cells = build_tuning(dataset, self.recipe.one(Finetune)), self.recipe.one(Cells)
        encoder = dataset.inputs.encoder
        columns = dataset.trained_shape[1] if dataset.has_groups else len(dataset.identities) + 1
        return Network(
            encoder.width(tuning.pooling) if tuning and encoder else self.fold.x.shape[1],
            *dataset.trained_shape,
            width=training.width,
            depth=training.depth,
            gate=gate.combine if gate else None,
            precision=training.precision,
            tuning=tuning,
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
        return self.network.has_many_groups and not (self.uses_own_code or self.is_exposed)

    @property
    def keeps_batches(self) -> bool:
        """Whether a step is sure to read the rows that it is given, as they are, and no others."""
        hooks = (
            overrides(one, Method, hook) for one in self.traced_methods for hook in ("sample", "transform")
        )
        return not (self.uses_own_code or self.is_exposed or any(hooks))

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
