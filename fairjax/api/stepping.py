"""The single jitted step, for ideas that fit no hook."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from fairjax.catalog.plan import first_stage, plan_methods
from fairjax.data.dataset import Dataset, Fold
from fairjax.model.batch import Output, Scalar
from fairjax.model.predictor import Predictor, rows_per_chunk
from fairjax.parts.method import Method
from fairjax.parts.posthoc import PostHoc
from fairjax.parts.settings import Combination, Joinable
from fairjax.store.saved_model import Model, model_of
from fairjax.system.compiled import new_revision
from fairjax.system.errors import InputError
from fairjax.train.epochs import in_chunks
from fairjax.train.optimizers import evaluation_params
from fairjax.train.spec import RunSpec
from fairjax.train.state import Data, TrainState
from fairjax.train.step import end_epoch, train_step


@jax.jit
def _step(
    data: Data, state: TrainState, index: Any, lr_scale: Scalar, epoch: Any
) -> tuple[TrainState, Scalar]:
    """Take one step. If a method has `end_epoch`, `epoch` has its length and the dev and training chunks."""
    state, info = train_step(data, state, index, lr_scale)
    if epoch is None:
        return state, info.loss
    steps, dev, train = epoch
    method_states = jax.lax.cond(
        state.count % steps == 0, lambda: end_epoch(data, dev, state, train), lambda: state.method_states
    )
    return state.replace(method_states=method_states), info.loss


class Stepper:
    """One run, with the loop left to you.

    >>> import fairjax
    >>> run = fairjax.stepper(fairjax.generate(600, 200, 200, width=8), "rw-eo", settings={"width": 16})
    >>> state = run.init()
    >>> for index in run.batches(epoch=0):
    ...     state, loss = run.step(state, index)
    >>> int(state.count)
    5

    A state is a pytree with `params` and `method_states`, and `state.replace(...)` changes it.
    """

    def __init__(self, run: RunSpec):
        self._run, self._rows = run, run.rows()
        self._data, self._epoch = jax.device_put(Data.of(run.fold)), None
        if run.uses_epochs:
            size = rows_per_chunk(bool(run.network.finetuning))
            chunks = (in_chunks(index, size) for index in (run.fold.split.dev, self._rows.index))
            self._epoch = jax.device_put((run.steps_per_epoch, *chunks))

    def init(self) -> TrainState:
        """Return the initial state."""
        return jax.device_put(self._run.initial_state(self._rows))

    def batches(self, epoch: int) -> np.ndarray:
        """Return the rows that `compare` would use in this epoch: [steps, batch size], padded with -1."""
        return self._run.batches(self._rows, epoch)

    def step(self, state: TrainState, index: Any, lr_scale: float = 1.0) -> tuple[TrainState, Scalar]:
        """Return the state after training on these rows, and their loss.

        The step that completes an epoch's number of steps also runs the methods' `end_epoch`.
        """
        return _step(self._data, state, index, lr_scale, self._epoch)

    def outputs(self, state: TrainState, index: Any) -> Output:
        """Return the hidden vectors and logits of any rows, without dropout."""
        fold = self._run.fold
        return self._predictor(state).outputs(fold.x, fold.dataset.g, np.asarray(index))

    def model(self, state: TrainState) -> Model:
        """Return the model at this state, to predict with, save, export or evaluate."""
        name, setting = self._run.label["method"], self._run.label["setting"]
        return model_of(name, setting, self._run.fold, jax.device_get(self._predictor(state)).sealed())

    def _predictor(self, state: TrainState) -> Predictor:
        return Predictor(self._run.network, evaluation_params(state), frozen=self._run.fold.frozen)


def stepper(
    data: Dataset,
    method: str | Joinable = "standard",
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Stepper:
    """Set up one run on the first fold. Where an axis has several values, it takes the first."""
    row = plan_methods({"standard": method}, settings or {}, data.inputs.finetune)[0]
    recipe = row.recipe.with_values(setting := row.points(None)[0])
    if staged := [one.name for one in recipe.all(Method) if first_stage(recipe, one)]:
        raise InputError(f"{staged[0]} has a first stage, which stepper does not train. Use compare.")
    if steps := recipe.all(PostHoc):
        raise InputError(
            f"{steps[0].name} is a post-hoc step, and stepper only trains. Leave it out, or use compare."
        )
    if recipe.swaps_terms:
        raise InputError("stepper has no swapped or masked texts, which cda and mask need. Use compare.")
    label = {"method": Combination.of(method).name, "setting": setting}
    return Stepper(RunSpec(recipe, Fold(data, 0), seed, new_revision(), label, is_exposed=True))
