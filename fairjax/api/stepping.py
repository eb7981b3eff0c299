"""The single jitted step, for ideas that fit no hook."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fairjax.catalog.plan import apply_settings, first_stages, plan_method, seeds_of
from fairjax.data.dataset import Dataset, Fold
from fairjax.data.splits import TRAIN
from fairjax.model.batch import Output, Scalar
from fairjax.model.predictor import Predictor, rows_per_chunk
from fairjax.parts.posthoc import PostHoc
from fairjax.parts.settings import Combination, Joinable
from fairjax.store.saved_model import Model, model_of
from fairjax.system.compiled import new_revision
from fairjax.system.errors import InputError
from fairjax.train import checks
from fairjax.train.epochs import in_chunks
from fairjax.train.optimizers import evaluation_params, training_params
from fairjax.train.spec import RunSpec
from fairjax.train.state import Data, TrainState
from fairjax.train.step import end_epoch, train_step


@jax.jit
def _step(
    data: Data, state: TrainState, index: Any, lr_scale: Scalar, epoch: Any
) -> tuple[TrainState, Scalar, Any]:
    """Take one step. If a method has `end_epoch`, `epoch` has its length and the dev and training chunks."""
    state, info = train_step(data, state.replace(params=training_params(state)), index, lr_scale)
    if epoch is not None:
        steps, dev, train = epoch
        ended = partial(end_epoch, data, dev, state, train)
        method_states = jax.lax.cond(state.count % steps == 0, ended, lambda: state.method_states)
        state = state.replace(method_states=method_states)
    # Under a trace no error can be raised, so the loss shows that other rows were trained on.
    has_strayed = jnp.any((index >= 0) & ~data.trains_on(index)) + sum(info.strays.values())
    return (
        state.replace(params=evaluation_params(state)),
        jnp.where(has_strayed, jnp.nan, info.loss),
        info.strays,
    )


class Stepper:
    """One run, with the loop left to you.

    >>> import fairjax
    >>> run = fairjax.stepper(fairjax.generate(600, 200, 200, width=8), "rw-eo", settings={"width": 16})
    >>> state = run.init()
    >>> for index in run.batches(epoch=0):
    ...     state, loss = run.step(state, index)
    >>> int(state.count)
    5

    A state is a pytree with the model's `params` and `method_states`, and `state.replace(...)` changes it.
    """

    def __init__(self, run: RunSpec):
        self._run, self._rows, self._blocks = run, run.rows(), set[str]()
        self._data, self._epoch = jax.device_put(Data.of(run.fold)), None
        if run.uses_epochs:
            size = rows_per_chunk(bool(run.network.finetuning))
            chunks = (in_chunks(index, size) for index in (run.fold.split.dev, self._rows.index))
            self._epoch = jax.device_put((run.steps_per_epoch, *chunks))

    def init(self) -> TrainState:
        """Return the initial state."""
        state = self._run.initial_state(self._rows)
        self._blocks = set(state.params)
        return jax.device_put(state)

    def batches(self, epoch: int) -> np.ndarray:
        """Return the rows that `compare` would use in this epoch: [steps, batch size], padded with -1."""
        return self._run.batches(self._rows, epoch)

    def step(self, state: TrainState, index: Any, lr_scale: float = 1.0) -> tuple[TrainState, Scalar]:
        """Return the state after training on these training rows, and their loss.

        The step that completes an epoch's number of steps also runs the methods' `end_epoch`.
        """
        self._check(state)
        index, parts = self._positions(index), self._run.fold.dataset.parts[0]
        if not _is_traced(index) and (parts[index[index >= 0]] != TRAIN).any():
            raise InputError("step takes the positions of training rows, as in run.batches(epoch).")
        if (own := self._run.optimizer) and (_is_traced(lr_scale) or lr_scale != 1):
            raise InputError(f"The optimiser {own.name} sets its own rate, so lr_scale cannot act.")
        state, loss, strays = _step(self._data, state, index, lr_scale, self._epoch)
        if not _is_traced(loss):
            checks.sampled_rows(strays)
        return state, loss

    def outputs(self, state: TrainState, index: Any) -> Output:
        """Return the hidden vectors and logits of any rows, without dropout."""
        fold = self._run.fold
        return self._predictor(state).outputs(fold.x, fold.dataset.g, self._positions(index))

    def model(self, state: TrainState) -> Model:
        """Return the model at this state, to predict with, save, export or evaluate."""
        name, setting = self._run.label["method"], self._run.label["setting"]
        return model_of(name, setting, self._run.fold, jax.device_get(self._predictor(state)).sealed())

    def _predictor(self, state: TrainState) -> Predictor:
        self._check(state)
        return Predictor(self._run.network, state.params, frozen=self._run.fold.frozen)

    def _check(self, state: TrainState) -> None:
        if not isinstance(state, TrainState):
            raise InputError("Pass a whole state. For other parameters, that is state.replace(params=...).")
        if lacking := sorted(self._blocks - set(state.params)):
            raise InputError(
                f"state.params lacks {lacking[0]!r}. To change a block, take state.params | {{...}}."
            )

    def _positions(self, index: Any) -> Any:
        index, size = index if _is_traced(index) else np.asarray(index), len(self._run.fold.dataset.y)
        is_list = index.ndim == 1 and index.dtype.kind in "iu"
        if not is_list or (not _is_traced(index) and ((index < -1) | (index >= size)).any()):
            raise InputError(
                f"index must list the positions of rows, from 0 to {size - 1:,}, or -1 for padding. "
                "For a mask, pass np.flatnonzero(mask)."
            )
        return index


def _is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def stepper(
    data: Dataset,
    method: str | Joinable = "standard",
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Stepper:
    """Set up one run on the first fold. Where an axis has several values, it takes the first."""
    if not isinstance(data, Dataset):
        raise InputError("stepper takes the result of fairjax.load, with one label.")
    row = plan_method(Combination.of(method).name, Combination.of(method), data.inputs.finetune)
    apply_settings([row], settings or {})
    recipe = row.recipe.with_values(setting := row.points(None)[0])
    if staged := list(first_stages(recipe)):
        raise InputError(f"{staged[0]} has a first stage, which stepper does not train. Use compare.")
    if steps := recipe.all(PostHoc):
        raise InputError(
            f"{steps[0].name} is a post-hoc step, and stepper only trains. Leave it out, or use compare."
        )
    if recipe.swaps_terms:
        raise InputError("stepper has no swapped or masked texts, which cda and mask need. Use compare.")
    [seed], label = seeds_of([seed]), {"method": row.name, "setting": setting}
    return Stepper(RunSpec(recipe, Fold(data, 0), seed, new_revision(), label, is_exposed=True))
