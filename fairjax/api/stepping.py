"""The single jitted step, for ideas that fit no hook."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fairjax.catalog.plan import plan_methods
from fairjax.core.method import Output, Scalar
from fairjax.core.network import Network
from fairjax.core.parts import Joinable
from fairjax.core.predictor import Predictor
from fairjax.data.dataset import Dataset
from fairjax.data.folds import Fold
from fairjax.engine.runs import Run
from fairjax.engine.step import Data, State, train_step


class Stepper:
    """One run, with the loop left to you.

        run = fairjax.stepper(data, "rw-eo", settings={"lr": 1e-3})
        state = run.init()
        for index in run.batches(epoch=0):
            state, loss = run.step(state, index)

    A state is a pytree with `params` and `method_states`, and `state.replace(...)` changes it.
    """

    def __init__(self, run: Run):
        self._run, self._rows = run, run.rows()
        self._data = jax.device_put(Data.of(run.fold))

    def init(self) -> State:
        return jax.device_put(self._run.first_state(self._rows))

    def batches(self, epoch: int) -> np.ndarray:
        """The row indexes that `compare` would use in this epoch: [steps, batch size], padded with -1."""
        return self._run.batches(self._rows, epoch)

    def step(self, state: State, index: Any, lr_scale: float = 1.0) -> tuple[State, Scalar]:
        """The state after training on these rows, and their loss."""
        return _step(self._run.network, self._data, state, index, lr_scale)

    def outputs(self, state: State, index: Any) -> Output:
        """Hidden vectors and logits of any rows, without dropout."""
        fold = self._run.fold
        predictor = Predictor(self._run.network, state.params, fold.frozen)
        return predictor.outputs(fold.x, fold.dataset.g, np.asarray(index))


def stepper(
    data: Dataset,
    method: str | Joinable = "standard",
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Stepper:
    """Set up one run on the first fold. Where an axis has several values, it takes the first."""
    row = plan_methods({"standard": method}, settings or {}, data.inputs.finetune)[0]
    return Stepper(Run("", row.recipe.with_values(row.points(None)[0]), seed, Fold(data, 0)))


@partial(jax.jit, static_argnums=0)
def _step(network: Network, data: Data, state: State, index: Any, lr_scale: Any) -> tuple[State, Scalar]:
    state = train_step(network, data, state.replace(loss_sum=jnp.zeros(())), index, lr_scale)
    return state, state.loss_sum
