"""Runs stacked in slots, as `pmap(vmap(...))` over this host's devices. The only user of pmap."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from fairjax.core.batch import PyTree
from fairjax.engine.passes import end_epoch, score_rows
from fairjax.engine.state import Data, Info, State
from fairjax.engine.step import train_block

MOST_SLOTS_PER_DEVICE = 128


def replicate(tree: PyTree, devices: tuple[Any, ...]) -> PyTree:
    return jax.device_put(tree, NamedSharding(Mesh(np.array(devices), ("devices",)), PartitionSpec()))


def slots_per_device(n_runs: int, devices: tuple[Any, ...], bytes_per_run: int) -> int:
    """One on a CPU, where stacking gains nothing. Elsewhere, what fits in half the free memory."""
    if devices[0].platform == "cpu":
        return 1
    memory = devices[0].memory_stats() or {}
    free = memory.get("bytes_limit", 8 << 30) - memory.get("bytes_in_use", 0)
    fitting = min(max(free // 2 // bytes_per_run, 1), MOST_SLOTS_PER_DEVICE)
    per_device = math.ceil(n_runs / len(devices))
    return math.ceil(per_device / math.ceil(per_device / fitting))  # rounds of equal size


def _where(condition: Array, new: PyTree, old: PyTree) -> PyTree:
    return jax.tree.map(partial(jnp.where, condition), new, old)


def _close_epoch(
    data: Data, dev: Array, held: tuple[State, PyTree], train: Array, ended: Array, best: Array
) -> tuple[State, PyTree]:
    state, best_params = held
    method_states = _where(ended, end_epoch(data, dev, state, train), state.method_states)
    return state.replace(method_states=method_states), _where(best, state.params, best_params)


@cache
def _stacked(function: Callable[..., Any], devices: tuple[Any, ...], own: int) -> Any:
    """`function(data, shared, *own arguments)`, for every slot of every device.

    One that takes more than the state returns a new state, which takes the old one's memory.
    """
    axes = (None, None, *[0] * own)
    stacked = jax.vmap(function, in_axes=axes)
    return jax.pmap(stacked, in_axes=axes, devices=devices, donate_argnums=(2,) if own > 1 else ())


@cache
def _movers(devices: tuple[Any, ...]) -> tuple[Any, Any]:
    def put(stack: PyTree, here: Array, slot: Array, one: PyTree) -> PyTree:
        return jax.tree.map(lambda all_, new: all_.at[slot].set(jnp.where(here, new, all_[slot])), stack, one)

    def take(stack: PyTree, slot: Array) -> PyTree:
        return jax.tree.map(lambda all_: all_[slot], stack)

    return (
        jax.pmap(put, in_axes=(0, 0, None, None), devices=devices, donate_argnums=0),
        jax.pmap(take, in_axes=(0, None), devices=devices),
    )


def _by_slot(leaf: Array) -> np.ndarray:
    return np.asarray(leaf).swapaxes(0, 1).reshape(-1, *leaf.shape[2:])


class Slots:
    """A fixed number of places, each with a run's state and its best weights so far.

    Arguments and results have one entry per slot. An idle slot computes too, and is ignored.
    """

    def __init__(self, data: Data, devices: tuple[Any, ...], per_device: int, filler: State):
        self.data, self.devices = data, devices
        self.shape = (len(devices), per_device)
        self._held = jax.tree.map(
            lambda leaf: np.broadcast_to(leaf, self.shape + leaf.shape), (filler, filler.params)
        )
        self.put(0, (filler, filler.params))

    def __len__(self) -> int:
        return math.prod(self.shape)

    def put(self, slot: int, held: tuple[State, PyTree]) -> None:
        place, device = divmod(slot, len(self.devices))
        here = np.arange(len(self.devices)) == device
        self._held = _movers(self.devices)[0](self._held, here, np.int32(place), held)

    def take(self, slot: int) -> tuple[State, PyTree]:
        place, device = divmod(slot, len(self.devices))
        taken = _movers(self.devices)[1](self._held, np.int32(place))
        return jax.tree.map(lambda leaf: np.asarray(leaf)[device], taken)

    def train(self, n_steps: int, order: np.ndarray, lr_scale: np.ndarray) -> Info:
        """Each step's info, [slots, steps]."""
        state, infos = self._call(train_block, np.int32(n_steps), self._held[0], order, lr_scale)
        self._held = (state, self._held[1])
        return jax.tree.map(lambda leaf: _by_slot(leaf)[:, :n_steps], infos)

    def score(self, chunks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return jax.tree.map(_by_slot, self._call(score_rows, chunks, self._held[0]))

    def close_epoch(self, dev: np.ndarray, train: np.ndarray, ended: np.ndarray, best: np.ndarray) -> None:
        self._held = jax.block_until_ready(self._call(_close_epoch, dev, self._held, train, ended, best))

    def _call(self, function: Callable[..., Any], shared: Any, held: PyTree, *per_slot: np.ndarray) -> Any:
        # Slots are dealt to the devices in turn, so that a few runs still use them all.
        dealt = [array.reshape(*self.shape[::-1], *array.shape[1:]).swapaxes(0, 1) for array in per_slot]
        return _stacked(function, self.devices, 1 + len(dealt))(self.data, shared, held, *dealt)
