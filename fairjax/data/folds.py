"""One split of a data set, ready to train on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np

from fairjax.core.batch import PyTree, Rows
from fairjax.core.chunks import Inputs
from fairjax.core.setup import Setup
from fairjax.core.tuning import padded_lengths
from fairjax.data.dataset import Dataset
from fairjax.data.splits import Split
from fairjax.system import hardware

_uploaded: WeakKeyDictionary["Fold", jax.Array] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of a data set, with its inputs encoded."""

    dataset: Dataset
    number: int
    shared: dict[str, Any] = field(default_factory=dict, repr=False)
    """See `Setup.shared`."""

    @property
    def split(self) -> Split:
        return self.dataset.splits[self.number]

    @cached_property
    def x(self) -> np.ndarray:
        return self.dataset.inputs.encode(self.split.train).x

    @property
    def near_x(self) -> Inputs:
        """`x`, on an accelerator if it is features that fit there. Only the latest fold's stay."""
        if self not in _uploaded:
            _uploaded.clear()
            if (
                self.x.dtype.kind == "i"
                or not hardware.is_accelerator()
                or not hardware.has_room(self.x.nbytes)
            ):
                return self.x
            _uploaded[self] = jax.device_put(self.x)
        return _uploaded[self]

    @cached_property
    def padded_lengths(self) -> np.ndarray:
        """Under fine-tuning: how many tokens a batch needs if each text is its longest."""
        return padded_lengths(self.x)

    @cached_property
    def frozen(self) -> PyTree:
        """The transformer's weights, if the inputs are tokens."""
        encoder = self.dataset.inputs.encoder
        return encoder.weights if encoder and self.x.dtype.kind == "i" else None

    def rows(self, index: np.ndarray, weight: np.ndarray | None = None) -> Rows:
        """By default they have the data's own weights."""
        if weight is None:
            own = self.dataset.weight
            weight = np.ones(len(index), np.float32) if own is None else own[index].astype(np.float32)
        return Rows(index, weight, self.dataset.y[index], self.dataset.g[index])

    def setup(self, hidden: int, notes: list[str]) -> Setup:
        """Warnings are added to `notes`."""
        dataset, (n_classes, n_groups) = self.dataset, self.dataset.trained_shape
        return Setup(
            n_rows=len(dataset.y),
            classes=dataset.class_names[:n_classes],
            groups=dataset.group_names[:n_groups],
            positive=dataset.positive,
            hidden=hidden,
            features=lambda: _read_only(dataset.inputs.fixed_features(self.split.train)),
            warn=lambda note: None if note in notes else notes.append(note),
            identities=dataset.identities,
            membership=None if dataset.membership is None else _read_only(dataset.membership),
            has_groups=dataset.has_groups,
            _shared=self.shared,
        )


def _read_only(array: np.ndarray) -> np.ndarray:
    """All runs share the array, so one hook's change in place would reach the others."""
    view = array.view()
    view.flags.writeable = False
    return view
