"""What a method sees, and the hooks through which it changes training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fairjax.core.batch import Batch, Output, PyTree, Rows, Scalar
from fairjax.core.parts import Joinable, Part, overrides
from fairjax.core.setup import Setup
from fairjax.system.errors import InputError

STEP_HOOKS = ("init", "sample", "variables", "transform", "weigh", "task_loss", "penalty", "update")

Term = Scalar | float | tuple[Scalar, Mapping[str, Scalar]]
"""A term of the loss, or a term and figures to log beside it."""


@dataclass(frozen=True)
class Step:
    """One method's view of the current step."""

    state: PyTree
    """What its `init`, `update` or `end_epoch` returned last."""
    key: PRNGKeyArray
    """Depends on the seed, the method's name and the step alone. All hooks of a step get the same."""
    variables: PyTree = None
    """What its `variables` returned."""
    fetch: Callable[..., Batch] = None  # type: ignore[assignment]
    """`fetch(index, swapped=False)` gives training rows, if asked with the terms of `--swap` swapped."""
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
        for taken in {one.name for one in fields(cls)} & {
            "select_rows",
            "summarise",
            "end_epoch",
            *STEP_HOOKS,
        }:
            raise InputError(
                f"{cls.__name__} has a field {taken}, which is the name of a hook. Give it another."
            )

    def first_stage(self) -> Stage | None:
        """A run to train before this one. The hooks on the host then find it in `setup.first`."""
        return None

    def select_rows(self, rows: Rows, setup: Setup, rng: np.random.Generator) -> Rows:
        """Choose and weigh the training rows. A row may be repeated."""
        return rows

    def init(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> PyTree:
        """The first state. Its shapes may depend on static fields, `setup` and `len(rows)` only."""
        return None

    def init_own_params(self, rows: Rows, setup: Setup, key: PRNGKeyArray) -> PyTree:
        """Parameters for the engine to optimise, such as an adversary's. `init` gets the same `key`."""
        return None

    def sample(self, step: Step, index: Int[Array, " rows"]) -> Int[Array, " rows"]:
        """The rows of this batch, in place of the shuffled ones."""
        return index

    def variables(self, step: Step, index: Int[Array, " rows"]) -> PyTree:
        """Values by which the loss is also differentiated. `update` gets their gradient."""
        return None

    def transform(self, step: Step, batch: Batch) -> Batch:
        """Change the batch that the model sees. It acts in training only: not on dev, test or new rows."""
        return batch

    def weigh(self, step: Step, batch: Batch, output: Output) -> Float[Array, " rows"]:
        """The rows' weights in the task loss."""
        return batch.weight

    def task_loss(self, step: Step, batch: Batch, output: Output, loss: Scalar) -> Term:
        """The task loss, in place of `loss`, the weighted cross-entropy."""
        return loss

    def penalty(self, step: Step, batch: Batch, output: Output) -> Term:
        """A term to add to the loss. Return `(term, {"name": figure})` to log figures in the history."""
        return 0.0

    def own_loss(self, step: Step, batch: Batch, output: Output) -> Scalar | None:
        """What `step.own_params` minimise. By default, they minimise the model's whole loss."""
        return None

    def own_optimizer(self) -> optax.GradientTransformation | None:
        """The optimiser of `step.own_params`. By default, it is like the model's."""
        return None

    def update(self, step: Step, batch: Batch, output: Output, gradient: PyTree) -> PyTree:
        """The state after this step."""
        return step.state

    @property
    def uses_epochs(self) -> bool:
        """Whether to call `end_epoch`, which costs a pass over the training rows."""
        return type(self).end_epoch is not Method.end_epoch

    def end_epoch(self, step: Step, train: tuple[Batch, Output], dev: tuple[Batch, Output]) -> PyTree:
        """The state after an epoch, given all train and dev rows without dropout. `x` is None."""
        return step.state

    def summarise(self, state: PyTree) -> dict[str, float]:
        """Figures about the last state, which become columns of runs.csv."""
        return {}

    @property
    def only_selects_rows(self) -> bool:
        """Such a method stays out of the compiled step, and so shares the standard model's."""
        hooks = (*STEP_HOOKS, "init_own_params")
        return not any(overrides(self, Method, hook) for hook in hooks) and not self.uses_epochs
