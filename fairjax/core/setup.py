"""What code on the host is told: about the data, and about a model that is already trained."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np

from fairjax.core.batch import Output, Rows
from fairjax.core.chunks import Inputs
from fairjax.core.predictor import Predictor
from fairjax.system import hardware
from fairjax.system.errors import InputError


@dataclass(frozen=True)
class Setup:
    """What a method may know before training. It holds no dev or test label."""

    n_rows: int
    """The size of the whole data set: the length of an array that `batch.index` can index."""
    classes: tuple[str, ...]
    groups: tuple[str, ...]
    positive: int | None
    """The advantaged class, if the user named one."""
    hidden: int
    """The width of `Output.hidden`."""
    features: Callable[[], np.ndarray]
    """Fixed features of all rows; under fine-tuning, those of the untouched encoder."""
    warn: Callable[[str], None]
    """Puts a message in the report."""
    first: "Trained | None" = None
    """The run that the method's `first_stage` asked for."""
    identities: tuple[str, ...] = ()
    """The names of the overlapping identities, if the user gave any."""
    membership: np.ndarray | None = None
    """[all rows, identities] of booleans. A row may be in several identities, or in none."""
    has_groups: bool = True
    """False where the data has identities alone. All rows are then in one group."""
    _shared: dict[str, tuple[Hashable, Any]] = field(default_factory=dict, repr=False, compare=False)

    def shared(self, name: str, key: Hashable, compute: Callable[[], Any]) -> Any:
        """`compute()`, or what an earlier run on this fold got under the same name and key.

        `key` must hold all that the result depends on. Only the latest result of each name is kept.
        """
        if name not in self._shared or self._shared[name][0] != key:
            self._shared.pop(name, None)  # frees its memory first
            self._shared[name] = key, compute()
        return self._shared[name][1]

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_groups(self) -> int:
        return len(self.groups)


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """One seed's model, as a post-hoc step or a second stage sees it. It holds no dev or test label."""

    seed: int
    rows: Rows
    """The rows and weights that it was trained on."""
    setup: Setup
    _predictor: Predictor
    _x: Inputs
    _g: np.ndarray
    _dev: np.ndarray
    _kept: dict[str, Any] = field(default_factory=dict)

    @property
    def head(self) -> dict[str, np.ndarray]:
        """The linear head: `kernel`, [classes, hidden], and `bias`."""
        if self._predictor.members or self._predictor.network.given:
            raise InputError("An ensemble, or a model that is given as scores, has no one head.")
        return jax.tree.map(np.array, self._predictor.params["head"])

    def outputs(self, index: np.ndarray, on_device: bool = False) -> Output:
        """The hidden vectors and logits of the rows at these positions in the data set, without dropout.

        They are NumPy arrays. With `on_device`, what an accelerator computed stays there, as JAX arrays.
        """
        return self._of_rows("outputs", np.asarray(index), on_device)

    def branch_logits(self, index: np.ndarray, on_device: bool = False) -> Any:
        """[rows, groups, classes]: a gated model's logits if a row went through each group's encoder."""
        return self._of_rows("branch_logits", np.asarray(index), on_device)

    def _of_rows(self, what: str, index: np.ndarray, on_device: bool) -> Any:
        """Cross-fitting asks for most of the dev rows again and again, so those are computed once."""
        compute = getattr(self._predictor, what)
        if on_device and hardware.is_accelerator():
            return compute(self._x, self._g, index, on_device)
        if not np.isin(index, self._dev).all():
            return compute(self._x, self._g, index)
        if what not in self._kept:
            self._kept[what] = compute(self._x, self._g, self._dev)
        return jax.tree.map(lambda array: array[np.searchsorted(self._dev, index)], self._kept[what])


def predictor_of(model: Trained) -> Predictor:
    """For the library: what a step may do to a model is what an `Adjustment` can say."""
    return model._predictor


def with_predictor(model: Trained, predictor: Predictor) -> Trained:
    setup = replace(model.setup, hidden=predictor.network.hidden * max(predictor.members, 1))
    return replace(model, setup=setup, _predictor=predictor, _kept={})
