"""Runs stacked in slots, as `shard_map(vmap(vmap(...)))` over this host's devices, lanes and seats."""

from collections.abc import Callable, Hashable
from concurrent.futures import Executor, Future
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from fairjax.core.batch import PyTree
from fairjax.data.folds import Fold
from fairjax.engine.blocks import Call
from fairjax.engine.epochs import DevRows, close_epoch, tally_dev
from fairjax.engine.layouts import Layout
from fairjax.engine.state import Data, Info, State
from fairjax.engine.step import train_block
from fairjax.engine.streaming import Streamed
from fairjax.system import hardware, progress
from fairjax.system.compiled import TUNED, UNTUNED

# What an argument belongs to, which is also how many leading axes it has.
ALL, LANE, SLOT = range(3)
WHOLE, BY_LANE = PartitionSpec(), PartitionSpec("lanes")

Slot = tuple[int, int]
"""A lane and a seat."""


def _mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), ("lanes",))


def replicate(tree: PyTree) -> PyTree:
    return jax.device_put(tree, NamedSharding(_mesh(), WHOLE))


def shared_data(fold: Fold) -> Data:
    """A copy on each device, but for inputs that do not fit."""

    def placed(x: Any) -> Any:
        if x is None or isinstance(x, jax.Array) or hardware.has_room(x.nbytes):
            return replicate(x)
        progress.say(f"The device has no room for {x.nbytes / 1e9:,.1f} GB of inputs, so they are streamed.")
        return Streamed(x)

    data = Data.of(fold)
    return replicate(data.replace(x=placed(fold.near_x), swapped=placed(data.swapped)))


def _on_each_device(
    function: Callable[..., Any], mesh: Mesh, split: list[bool], donated: Any = (), is_tuned: bool = False
) -> Any:
    specs = tuple(BY_LANE if one else WHOLE for one in split)
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=BY_LANE, check_vma=False),
        in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs),
        out_shardings=NamedSharding(mesh, BY_LANE),
        donate_argnums=donated,
        compiler_options=TUNED if is_tuned else UNTUNED,
    )


@cache
def stacked(
    function: Callable[..., Any],
    mesh: Mesh,
    owners: tuple[int, ...],
    donated: Any = (),
    is_tuned: bool = False,
) -> Any:
    """`function` of one run, for every slot of every device."""
    for level in (SLOT, LANE):
        function = jax.vmap(function, tuple(0 if owner >= level else None for owner in owners))
    return _on_each_device(function, mesh, [owner != ALL for owner in owners], donated, is_tuned)


@cache
def _movers(mesh: Mesh, lanes: int, seats: int) -> tuple[Any, Any, Any]:
    def fill(one: PyTree) -> PyTree:
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (lanes, seats, *leaf.shape)), one)

    # Indexing with jax.numpy would take longer to trace, over all leaves, than the training step does.
    def corner(at: tuple[Array, ...], all_: Array) -> list[Any]:
        return [*at, *[np.int32(0)] * (all_.ndim - 2)]

    def seat(at: tuple[Array, ...], all_: Array) -> Array:
        return lax.dynamic_slice(
            all_, corner(at, all_), (1, 1, *all_.shape[2:]), allow_negative_indices=False
        )

    def put(stack: PyTree, here: Array, at: Array, one: PyTree) -> PyTree:
        is_here, place = here[0], tuple(at)

        def placed(all_: Array, new: Array) -> Array:
            kept = lax.select(is_here, lax.expand_dims(new, (0, 1)), seat(place, all_))
            return lax.dynamic_update_slice(all_, kept, corner(place, all_), allow_negative_indices=False)

        return jax.tree.map(placed, stack, one)

    def take(stack: PyTree, at: Array) -> PyTree:
        place = tuple(at)
        return jax.tree.map(lambda all_: lax.squeeze(seat(place, all_), [0]), stack)

    return (
        _on_each_device(fill, mesh, [False]),
        _on_each_device(put, mesh, [True, True, False, False], 0),
        _on_each_device(take, mesh, [True, False]),
    )


class Slots:
    """A fixed number of places, each with a run's state and its best weights so far.

    Making it starts the compiling, in other threads. It takes no memory until it is opened. An idle slot
    computes too, and is ignored.
    """

    def __init__(self, data: Data, dev: DevRows, layout: Layout, filler: State, compiler: Executor):
        self.data, self.dev, self.layout, self._compiler = data, replicate(dev), layout, compiler
        self._filler, self._mesh, self.shape = (filler, filler.params), _mesh(), (layout.lanes, layout.seats)
        self._programs: dict[Hashable, Future[Any]] = {}
        self._held = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(self.shape + leaf.shape, leaf.dtype), self._filler
        )

    def prepare(self, calls: list[Call], train: np.ndarray) -> None:
        """Start on the programs for arguments of these shapes."""
        for call in calls:
            self._training(call, np.zeros(self.shape, np.float32))
        self._tallying()
        self._closing(train, *np.zeros((2, *self.shape), bool))
        if not self._is_single:
            self._moving(0, self._filler)
            self._putting((0, 0), self._filler)
            self._moving(2, self._held, self._place((0, 0))[1])

    def open(self) -> None:
        for program in self._programs.values():
            program.result()
        self._held = self._alone(self._filler) if self._is_single else self._moving(0, self._filler)()

    def close(self) -> None:
        self._held = None

    def put(self, slot: Slot, held: tuple[State, PyTree]) -> None:
        self._held = self._alone(held) if self._is_single else self._putting(slot, held)()

    def take(self, slot: Slot, part: Callable[[State, PyTree], PyTree]) -> PyTree:
        """What `part` picks of a slot's state and best weights, on the host."""
        if self._is_single:  # copied, since the next block writes over it
            return jax.tree.map(lambda leaf: np.array(leaf)[0, 0, ...], part(*self._held))
        device, at = self._place(slot)
        taken = jax.device_get(part(*self._moving(2, self._held, at)()))
        return jax.tree.map(lambda leaf: leaf[device, ...], taken)

    def train(self, call: Call, lr_scale: np.ndarray) -> Info:
        """Each step's info, [lanes, seats, steps]. Like `tally`, it does not wait for the device."""
        if isinstance(self.data.x, Streamed):
            self.data.x.expect(call.order[:, : call.n_steps].swapaxes(0, 1).reshape(-1, call.order.shape[-1]))
        state, infos = self._training(call, lr_scale)()
        self._held = (state, self._held[1])
        return infos

    def tally(self) -> tuple[Array, Array]:
        return self._tallying()()

    def close_epoch(self, train: np.ndarray, ended: np.ndarray, best: np.ndarray) -> None:
        self._held = self._closing(train, ended, best)()

    @property
    def _is_single(self) -> bool:
        """As on a CPU. The host then moves whole arrays, and three programs need no compiling."""
        return self.shape == (1, 1)

    def _alone(self, held: tuple[State, PyTree]) -> PyTree:
        return self._dealt(*jax.tree.map(lambda leaf: np.array(leaf)[None, None], held))

    def _place(self, slot: Slot) -> tuple[int, np.ndarray]:
        device, lane = divmod(slot[0], self.layout.lanes_per_device)
        return device, np.array([lane, slot[1]], np.int32)

    def _dealt(self, *arrays: np.ndarray) -> tuple[Array, ...]:
        """Each device's lanes to it. Among several hosts, a program will not do that with NumPy arrays."""
        return jax.device_put(arrays, NamedSharding(self._mesh, BY_LANE))

    def _training(self, call: Call, lr_scale: np.ndarray) -> Callable[[], Any]:
        is_tuned = self._held[0].program.network.tuning is None  # fine-tuning has too many shapes for that
        program = stacked(train_block, self._mesh, (ALL, ALL, LANE, SLOT, SLOT), 3, is_tuned)
        data, count = (
            self.data.replace(tokens=call.tokens),
            None if call.n_steps is None else np.int32(call.n_steps),
        )
        order, scale = self._dealt(call.order, lr_scale)
        return self._bound((order.shape, call.tokens), program, data, count, order, self._held[0], scale)

    def _tallying(self) -> Callable[[], Any]:
        program = stacked(tally_dev, self._mesh, (ALL, ALL, SLOT))
        return self._bound("tally", program, self.data, self.dev, self._held[0])

    def _closing(self, train: np.ndarray, ended: np.ndarray, best: np.ndarray) -> Callable[[], Any]:
        program = stacked(close_epoch, self._mesh, (ALL, ALL, LANE, SLOT, SLOT, SLOT), 3)
        rows, *flags = self._dealt(train, ended, best)
        return self._bound("close", program, self.data, self.dev, rows, self._held, *flags)

    def _putting(self, slot: Slot, held: tuple[State, PyTree]) -> Callable[[], Any]:
        device, at = self._place(slot)
        return self._moving(1, self._held, *self._dealt(np.arange(self.layout.devices) == device), at, held)

    def _moving(self, which: int, *arguments: Any) -> Callable[[], Any]:
        movers = _movers(self._mesh, self.layout.lanes_per_device, self.layout.seats)
        return self._bound(which, movers[which], *arguments)

    def _bound(self, name: Hashable, program: Any, *arguments: Any) -> Callable[[], Any]:
        if name not in self._programs:
            # Traced in this thread, whose settings of JAX a user's code expects.
            self._programs[name] = self._compiler.submit(program.lower(*arguments).compile)
        return lambda: self._programs[name].result()(*arguments)
