"""Training under `jax.disable_jit`: one run at a time, without `vmap`, so that a user's code sees values."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fairjax.model.batch import PyTree
from fairjax.train.epochs import DevRows, close_epoch, keep_best, tally_dev
from fairjax.train.sharding import Call, Slot
from fairjax.train.state import Data, Info, TrainState
from fairjax.train.step import looped_step


class EagerSlots:
    """It stands in for `Slots`, with a single slot and no program to compile."""

    shape = (1, 1)

    def __init__(self, data: Data, dev: DevRows, *_: Any):
        self.data, self._dev = data, dev
        self._held: Any = None

    def prepare(self, calls: list[Call], train: np.ndarray | None) -> None:
        pass

    def open(self) -> None:
        pass

    def close(self) -> None:
        self._held = None

    def put(self, slot: Slot, held: tuple[TrainState, PyTree]) -> None:
        self._held = jax.tree.map(jnp.asarray, held)

    def take(self, slot: Slot, part: Callable[[TrainState, PyTree], PyTree]) -> PyTree:
        return jax.tree.map(np.array, part(*self._held))

    def train(self, call: Call, lr_scale: np.ndarray) -> Info:
        (state, best), data, infos = self._held, self.data.replace(tokens=call.tokens), []
        for index in call.order[0, : call.n_steps]:
            state, info = looped_step(data, state, jnp.asarray(index), jnp.asarray(lr_scale[0, 0]))
            infos.append(info)
        self._held = state, best
        return jax.tree.map(lambda *steps: np.stack(steps)[None, None], *infos)

    def tally(self) -> PyTree:
        return jax.tree.map(lambda one: one[None, None], tally_dev(self.data, self._dev, self._held[0]))

    def keep_best(self, is_best: np.ndarray) -> None:
        state, best = self._held
        self._held = state, keep_best(state, best, is_best[0, 0])

    def close_epoch(self, train: np.ndarray, ended: np.ndarray) -> None:
        state, best = self._held
        self._held = close_epoch(self.data, self._dev, jnp.asarray(train[0]), state, ended[0, 0]), best
