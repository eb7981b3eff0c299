"""Training methods: what they are given, and the hooks through which they change training."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fairjax.model.batch import Batch, Output, PyTree, Rows, Scalar
from fairjax.model.predictor import AllRows, Predictor
from fairjax.model.scores import NetworkOnScores
from fairjax.parts.settings import Joinable, Part, overrides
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
        """Return `compute()`, or what an earlier run on this fold got under the same name and key.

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
    _x: AllRows
    _g: np.ndarray
    _dev: np.ndarray
    _kept: dict[str, Any] = field(default_factory=dict)

    @property
    def head(self) -> dict[str, np.ndarray]:
        """The linear head: `kernel`, [classes, hidden], and `bias`."""
        if "head" not in self._predictor.params or isinstance(self._predictor.base, NetworkOnScores):
            raise InputError("An ensemble, or a model that is given as scores, has no one head.")
        return jax.tree.map(np.array, self._predictor.params["head"])

    def outputs(self, index: np.ndarray, on_device: bool = False, hidden: bool = True) -> Output:
        """Return the hidden vectors and logits of the rows at these positions, without dropout.

        They are NumPy arrays. With `on_device`, what an accelerator computed stays there, as JAX arrays.
        `hidden=False` leaves out the hidden vectors, and saves copying them.
        """
        part = (lambda output: output) if hidden else (lambda output: output.replace(hidden=None))
        return self._of_rows("outputs", np.asarray(index), on_device, part)

    def branch_logits(self, index: np.ndarray, on_device: bool = False) -> Any:
        """Return a gated model's logits through each group's encoder, [rows, groups, classes]."""
        return self._of_rows("branch_logits", np.asarray(index), on_device)

    def _of_rows(
        self, what: str, index: np.ndarray, on_device: bool, part: Callable[[Any], Any] = lambda whole: whole
    ) -> Any:
        """Compute a result for some rows. The dev rows' is cached, since cross-fitting repeats it."""
        compute = getattr(self._predictor, what)
        if on_device and hardware.is_accelerator():
            return part(compute(self._x, self._g, index, on_device))
        if not np.isin(index, self._dev).all():
            return part(compute(self._x, self._g, index))
        if what not in self._kept:
            self._kept[what] = compute(self._x, self._g, self._dev)
        places = np.searchsorted(self._dev, index)
        return jax.tree.map(lambda array: array.take(places, axis=0), part(self._kept[what]))


def predictor_of(model: Trained) -> Predictor:
    """Return a model's predictor. It is for the library, since a step may only return an `Adjustment`."""
    return model._predictor


def with_predictor(model: Trained, predictor: Predictor) -> Trained:
    setup = replace(model.setup, hidden=predictor.base.hidden)
    return replace(model, setup=setup, _predictor=predictor, _kept={})


STEP_HOOKS = ("init", "sample", "variables", "transform", "weigh", "task_loss", "penalty", "update")

Term = Scalar | float | tuple[Scalar, Mapping[str, Scalar]]
"""A term of the loss, or a term and values to log beside it."""


@dataclass(frozen=True)
class Step:
    """What one method may read of the current step."""

    state: PyTree
    """What its `init`, `update` or `end_epoch` returned last."""
    key: PRNGKeyArray
    """Depends on the seed, the method's name and the step alone. All hooks of a step get the same."""
    variables: PyTree = None
    """What its `variables` returned."""
    fetch: Callable[..., Batch] = None  # type: ignore[assignment]
    """`fetch(index, swapped=False)` gives training rows, if asked with the terms of `--swap` swapped.

    `index` holds positions in the data set. Other rows come as padding, but for dev rows in `end_epoch`.
    """
    count: Int[Array, ""] = None  # type: ignore[assignment]
    """The steps taken before this one."""
    params: PyTree = None
    """The model's weights: `encoder`, `head` and, under fine-tuning, `transformer`."""
    own_params: PyTree = None
    """The method's own parameters, which began as `init_own_params` returned them."""
    apply: Callable[..., Output] = None  # type: ignore[assignment]
    """`apply(batch, key=None, params=None)` runs the model again, on `batch.x` and `batch.g`.

    With a key it runs as in training, and without one as in prediction. `params` are other weights
    to run it with, such as a teacher's. A loss made from the result is differentiated through it.
    """


@dataclass(frozen=True)
class Stage:
    """The run that a two-stage method trains first.

    It has the second run's seed, module, optimiser and training settings, and none of its methods.
    """

    method: str | Joinable = "standard"
    """What it has in their place. A module or an optimiser in here replaces the second run's."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What else differs, with one value each, as in `{"epochs": 1, "stop_on": "last"}`."""


class Method(Part):
    """A way of training. Its fields are its hyperparameters, and every hook does nothing by default.

    The hooks that take a `Step`, and `own_optimizer`, are traced under `jit` and `vmap`. The others
    run on the host, with plain numbers as fields. They are listed in the order of their calls.

    A field annotated `float` is traced, so that all its values share one compiled program. One
    annotated `int`, `str` or `bool` is static: it may set a shape or choose a branch.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        hooks = {"select_rows", "summarise", "end_epoch", *STEP_HOOKS}
        for taken in {one.name for one in fields(cls)} & hooks:
            raise InputError(f"{cls.__name__} has a field {taken}, which is the name of a hook. Rename it.")

    def first_stage(self) -> Stage | None:
        """Return a run to train before this one. The hooks on the host then find it in `setup.first`."""
        return None

    def select_rows(self, rows: Rows, setup: Setup, rng: np.random.Generator) -> Rows:
        """Choose and weigh the training rows. A row may be repeated."""
        return rows

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> PyTree:
        """Return the initial state. Its shapes may depend on static fields, `setup` and `len(rows)` only."""
        return None

    def init_own_params(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> PyTree:
        """Return parameters for the engine to optimise, such as an adversary's, with `init`'s `key`."""
        return None

    def sample(self, step: Step, index: Int[Array, " rows"]) -> Int[Array, " rows"]:
        """Return the rows of this batch, in place of the shuffled ones."""
        return index

    def variables(self, step: Step, index: Int[Array, " rows"]) -> PyTree:
        """Return values by which the loss is also differentiated. `update` gets their gradient."""
        return None

    def transform(self, step: Step, batch: Batch) -> Batch:
        """Change the batch that the model sees. It acts in training only: not on dev, test or new rows."""
        return batch

    def weigh(self, step: Step, batch: Batch, output: Output) -> Float[Array, " rows"]:
        """Return the rows' weights in the task loss."""
        return batch.weight

    def task_loss(self, step: Step, batch: Batch, output: Output, loss: Scalar) -> Term:
        """Return the task loss, in place of `loss`, the weighted cross-entropy."""
        return loss

    def penalty(self, step: Step, batch: Batch, output: Output) -> Term:
        """Return a term to add to the loss, or `(term, {"name": value})` to log values in the history."""
        return 0.0

    def own_loss(self, step: Step, batch: Batch, output: Output) -> Scalar | None:
        """Return what `step.own_params` minimise. By default, they minimise the model's whole loss."""
        return None

    def own_optimizer(self) -> optax.GradientTransformation | None:
        """Return the optimiser of `step.own_params`. By default, it is like the model's."""
        return None

    def update(self, step: Step, batch: Batch, output: Output, gradient: PyTree) -> PyTree:
        """Return the state after this step."""
        return step.state

    @property
    def uses_epochs(self) -> bool:
        """Whether to call `end_epoch`, which costs a pass over the training rows."""
        return type(self).end_epoch is not Method.end_epoch

    def end_epoch(self, step: Step, train: tuple[Batch, Output], dev: tuple[Batch, Output]) -> PyTree:
        """Return the state after an epoch, given all train and dev rows without dropout. `x` is None."""
        return step.state

    def summarise(self, state: PyTree) -> dict[str, float]:
        """Return numbers about the last state, which become columns of runs.csv."""
        return {}

    @property
    def only_selects_rows(self) -> bool:
        """Such a method stays out of the compiled step, and so shares the standard model's."""
        hooks = (*STEP_HOOKS, "init_own_params")
        return not any(overrides(self, Method, hook) for hook in hooks) and not self.uses_epochs
