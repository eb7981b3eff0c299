"""Stacking runs in slots, as `shard_map(vmap(vmap(...)))` over this host's devices."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Array

from fairjax.model.batch import PyTree
from fairjax.system import hardware
from fairjax.system.compiled import TUNED, UNOPTIMISED, UNTUNED, is_eager
from fairjax.train.epochs import DevRows, close_epoch, keep_best, tally_dev
from fairjax.train.placing import BY_STREAM, WHOLE, Streamed, local_mesh, replicate
from fairjax.train.rows_last import rows_last
from fairjax.train.state import Data, Info, TrainState
from fairjax.train.step import looped_step, repeat_step

MOST_SLOTS_PER_DEVICE = 128
# The rest of the free memory is for scoring finished runs, and for gaps between allocations.
USABLE_MEMORY = 0.75
PIECE_BYTES = 2**26
# In runs: what it costs a stream to gather its batch, and a round to launch its kernels.
STREAM_COST, ROUND_COST = 0.7, 2


@dataclass(frozen=True)
class Layout:
    """Slots in streams. The runs of a stream take the same batches, so their rows are gathered once."""

    devices: int
    streams_per_device: int
    runs_per_stream: int

    @property
    def streams(self) -> int:
        return self.devices * self.streams_per_device

    @property
    def per_device(self) -> int:
        return self.streams_per_device * self.runs_per_stream


def lay_out(streams: Sequence[object], devices: int, most_per_device: int) -> Layout:
    """Return the cheapest layout for runs with these streams of batches, in rounds of equal size."""
    sizes = Counter(streams).values()

    def with_runs(runs_per_stream: int) -> tuple[float, int, Layout]:
        needed = math.ceil(sum(math.ceil(size / runs_per_stream) for size in sizes) / devices)
        rounds = math.ceil(needed / (most_per_device // runs_per_stream))
        streams = math.ceil(needed / rounds)
        cost = rounds * (ROUND_COST + streams * (STREAM_COST + runs_per_stream))
        return cost, runs_per_stream, Layout(devices, streams, runs_per_stream)

    return min(map(with_runs, range(1, min(max(sizes), most_per_device) + 1)))[2]


def most_slots(state: TrainState) -> int:
    """Return the slots per device to try: one on a CPU, and elsewhere what their states alone allow."""
    if not hardware.is_accelerator():
        return 1
    size = sum(leaf.nbytes for leaf in jax.tree.leaves((state, state.params)))
    return min(max(_usable_bytes() // size, 1), MOST_SLOTS_PER_DEVICE)


def _usable_bytes() -> int:
    return int(USABLE_MEMORY * hardware.free_device_bytes())


# What an argument belongs to, which is also how many leading axes it has.
ALL, STREAM, SLOT = range(3)


FILL, PUT, TAKE = range(3)

Slot = tuple[int, int]
"""A batch stream, and a position among its runs."""


class Call(NamedTuple):
    """The arguments of one `train_block`."""

    order: np.ndarray
    """[streams, steps, rows]."""
    n_steps: int | None = None
    tokens: int | None = None


def _on_each_device(
    function: Callable[..., Any], mesh: Mesh, split: list[bool], donated: Any, compiling: Any
) -> Any:
    options: Any = {"donate_argnums": donated, "compiler_options": compiling}
    if mesh.size == 1:
        return jax.jit(function, **options)
    specs = tuple(BY_STREAM if one else WHOLE for one in split)
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=BY_STREAM, check_vma=False),
        in_shardings=tuple(NamedSharding(mesh, spec) for spec in specs),
        out_shardings=NamedSharding(mesh, BY_STREAM),
        **options,
    )


def _is_single(state: TrainState) -> bool:
    return state.count.shape == (1, 1)


def _over_slots(function: Callable[..., Any], owners: tuple[int, ...]) -> Callable[..., Any]:
    """Map a `function` of one run over a device's slots. A single one needs no `vmap`, and traces faster."""

    @wraps(function)
    def mapped(*arguments: Any) -> Any:
        if _is_single(arguments[owners.index(SLOT)]):
            alone = (
                jax.tree.map(partial(lax.squeeze, dimensions=range(owner)), argument) if owner else argument
                for owner, argument in zip(owners, arguments, strict=True)
            )
            return jax.tree.map(partial(lax.expand_dims, dimensions=range(SLOT)), function(*alone))
        over_runs = jax.vmap(function, tuple(0 if owner == SLOT else None for owner in owners))
        return jax.vmap(over_runs, tuple(0 if owner else None for owner in owners))(*arguments)

    return mapped


def train_block(
    data: Data, n_steps: Array | None, order: Array, state: TrainState, lr_scale: Array
) -> tuple[TrainState, Info]:
    """Train a device's slots. The loop is outside `vmap`, which would trace its body several times."""
    owners = (ALL, SLOT, STREAM, SLOT)
    if _is_single(state):
        alone = _over_slots(partial(repeat_step, looped_step), (*owners, ALL))
        return alone(data, state, order, lr_scale, n_steps)
    step = _over_slots(looped_step, owners)
    if not state.network.finetuning:
        room = state.network.room
        step = rows_last(step, [order.shape[-1], *room, sum(room)], state.network.n_inputs)
    state, infos = repeat_step(step, data, state, order.swapaxes(0, 1), lr_scale, n_steps)
    return state, jax.tree.map(lambda leaf: jnp.moveaxis(leaf, 0, SLOT), infos)


@cache
def _training_program(mesh: Mesh, is_tuned: bool) -> Any:
    return _on_each_device(
        train_block, mesh, [False, False, True, True, True], 3, TUNED if is_tuned else UNTUNED
    )


@cache
def _stacked(function: Callable[..., Any], mesh: Mesh, owners: tuple[int, ...], donated: Any = ()) -> Any:
    """Map a `function` of one run over every slot of every device."""
    compiling = UNTUNED if ALL in owners else UNOPTIMISED  # a program that reads no data only copies
    return _on_each_device(
        _over_slots(function, owners), mesh, [owner != ALL for owner in owners], donated, compiling
    )


@cache
def _slot_operations(mesh: Mesh, streams: int, runs_per_stream: int) -> tuple[Any, Any, Any]:
    def fill(one: PyTree) -> PyTree:
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (streams, runs_per_stream, *leaf.shape)), one)

    # Indexing with jax.numpy would take longer to trace, over all leaves, than the training step does.
    def corner(at: tuple[Array, ...], all_: Array) -> list[Any]:
        return [*at, *[np.int32(0)] * (all_.ndim - 2)]

    def slot_at(at: tuple[Array, ...], all_: Array) -> Array:
        return lax.dynamic_slice(
            all_, corner(at, all_), (1, 1, *all_.shape[2:]), allow_negative_indices=False
        )

    def put(stack: PyTree, here: Array, at: Array, one: PyTree) -> PyTree:
        is_here, place = here[0], tuple(at)

        def placed(all_: Array, new: Array) -> Array:
            kept = lax.select(is_here, lax.expand_dims(new, (0, 1)), slot_at(place, all_))
            return lax.dynamic_update_slice(all_, kept, corner(place, all_), allow_negative_indices=False)

        return jax.tree.map(placed, stack, one)

    def take(stack: PyTree, at: Array) -> PyTree:
        place = tuple(at)
        return jax.tree.map(lambda all_: lax.squeeze(slot_at(place, all_), [0]), stack)

    return (
        _on_each_device(fill, mesh, [False], (), UNOPTIMISED),
        _on_each_device(put, mesh, [True, True, False, False], 0, UNOPTIMISED),
        _on_each_device(take, mesh, [True, False], (), UNOPTIMISED),
    )


class Slots:
    """A fixed number of places, each with a run's state and its best weights so far.

    Making it starts the compiling, in other threads. It takes no memory until it is opened. An idle slot
    computes too, and is ignored.
    """

    def __init__(self, data: Data, dev: DevRows, layout: Layout, filler: TrainState, compiler: Executor):
        self.data, self.dev, self.layout, self._compiler = data, replicate(dev), layout, compiler
        self._filler = (filler, filler.params)
        self._mesh = local_mesh()
        self.shape = (layout.streams, layout.runs_per_stream)
        self._programs: dict[Hashable, Future[Any]] = {}
        self._held = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(self.shape + leaf.shape, leaf.dtype), self._filler
        )

    def prepare(self, calls: list[Call], train: np.ndarray | None) -> None:
        """Start on the programs for arguments of these shapes. `train` is for methods with `end_epoch`."""
        for call in calls:
            self._training(call, np.zeros(self.shape, np.float32))
        self._tallying()
        self._keeping(np.zeros(self.shape, bool))
        if train is not None:
            self._closing(train, np.zeros(self.shape, bool))
        if not self._is_single:
            self._moving(FILL, self._filler)
            self._putting((0, 0), self._filler)
            self._moving(TAKE, self._held, self._place((0, 0))[1])

    def fitting(self) -> int:
        """Return the slots per device that fit, by the compiler's analysis of each program's memory."""
        working = max(
            one.temp_size_in_bytes + one.output_size_in_bytes - one.alias_size_in_bytes
            for name, program in self._programs.items()
            if name != FILL and (one := program.result().memory_analysis())  # what FILL makes is `held`
        )
        return max(self.layout.per_device * _usable_bytes() // (self._held_bytes + working), 1)

    @property
    def _held_bytes(self) -> int:
        """On each device."""
        return self.layout.per_device * sum(leaf.nbytes for leaf in jax.tree.leaves(self._filler))

    def open(self) -> None:
        for program in self._programs.values():
            program.result()
        if self._is_single:
            self._held = self._alone(self._filler)
            return
        # If a program's outputs do not fit, XLA never frees those that did, and then no fewer slots fit.
        # So the memory is tried first, in pieces. It may be short despite `fitting` on a shared card.
        whole, pieces = NamedSharding(self._mesh, WHOLE), range(self._held_bytes // PIECE_BYTES)
        trial = [jnp.zeros(PIECE_BYTES, jnp.uint8, device=whole).block_until_ready() for _ in pieces]
        del trial
        self._held = self._moving(FILL, self._filler)()

    def close(self) -> None:
        self._held = None

    def put(self, slot: Slot, held: tuple[TrainState, PyTree]) -> None:
        self._held = self._alone(held) if self._is_single else self._putting(slot, held)()

    def take(self, slot: Slot, part: Callable[..., PyTree] = lambda *both: both) -> PyTree:
        """Return what `part` picks of a slot's state and best weights, on the host."""
        if self._is_single:  # copied, since the next block writes over it
            return jax.tree.map(lambda leaf: np.array(leaf)[0, 0, ...], part(*self._held))
        device, at = self._place(slot)
        taken = jax.device_get(part(*self._moving(TAKE, self._held, at)()))
        return jax.tree.map(lambda leaf: leaf[device, ...], taken)

    def train(self, call: Call, lr_scale: np.ndarray) -> Info:
        """Return each step's info, [streams, runs_per_stream, steps], without waiting for the device."""
        if isinstance(self.data.x, Streamed):
            self.data.x.expect(call.order[:, : call.n_steps].swapaxes(0, 1).reshape(-1, call.order.shape[-1]))
        state, infos = self._training(call, lr_scale)()
        self._held = (state, self._held[1])
        return infos

    def tally(self) -> tuple[Array, Array]:
        return self._tallying()()

    def keep_best(self, is_best: np.ndarray) -> None:
        self._held = self._held[0], self._keeping(is_best)()

    def close_epoch(self, train: np.ndarray, ended: np.ndarray) -> None:
        self._held = self._closing(train, ended)(), self._held[1]

    @property
    def _is_single(self) -> bool:
        """As on a CPU. The host then moves whole arrays, and three programs need no compiling."""
        return self.shape == (1, 1)

    def _alone(self, held: tuple[TrainState, PyTree]) -> PyTree:
        return self._dealt(*jax.tree.map(lambda leaf: np.array(leaf)[None, None], held))

    def _place(self, slot: Slot) -> tuple[int, np.ndarray]:
        device, stream = divmod(slot[0], self.layout.streams_per_device)
        return device, np.array([stream, slot[1]], np.int32)

    def _dealt(self, *arrays: np.ndarray) -> tuple[Array, ...]:
        """Send each device its streams. Among several hosts, a program will not do that with NumPy arrays."""
        return jax.device_put(arrays, NamedSharding(self._mesh, BY_STREAM))

    def _training(self, call: Call, lr_scale: np.ndarray) -> Callable[[], Any]:
        is_tuned = self._held[0].network.finetuning is None  # fine-tuning has too many shapes for that
        program = _training_program(self._mesh, is_tuned)
        data = self.data.replace(tokens=call.tokens)
        count = None if call.n_steps is None else np.int32(call.n_steps)
        order, scale = self._dealt(call.order, lr_scale)
        return self._bound((order.shape, call.tokens), program, data, count, order, self._held[0], scale)

    def _tallying(self) -> Callable[[], Any]:
        program = _stacked(tally_dev, self._mesh, (ALL, ALL, SLOT))
        return self._bound("tally", program, self.data, self.dev, self._held[0].without_methods)

    def _keeping(self, is_best: np.ndarray) -> Callable[[], Any]:
        program, (state, best) = _stacked(keep_best, self._mesh, (SLOT, SLOT, SLOT), 1), self._held
        return self._bound("keep", program, state.without_methods, best, *self._dealt(is_best))

    def _closing(self, train: np.ndarray, ended: np.ndarray) -> Callable[[], Any]:
        program = _stacked(close_epoch, self._mesh, (ALL, ALL, STREAM, SLOT, SLOT), 3)
        rows, flags = self._dealt(train, ended)
        return self._bound("close", program, self.data, self.dev, rows, self._held[0], flags)

    def _putting(self, slot: Slot, held: tuple[TrainState, PyTree]) -> Callable[[], Any]:
        device, at = self._place(slot)
        return self._moving(PUT, self._held, *self._dealt(np.arange(self.layout.devices) == device), at, held)

    def _moving(self, which: int, *arguments: Any) -> Callable[[], Any]:
        operations = _slot_operations(self._mesh, self.layout.streams_per_device, self.layout.runs_per_stream)
        return self._bound(which, operations[which], *arguments)

    def _bound(self, name: Hashable, program: Any, *arguments: Any) -> Callable[[], Any]:
        if is_eager():
            return lambda: program(*arguments)
        if name not in self._programs:
            # Traced in this thread, whose settings of JAX a user's code expects.
            self._programs[name] = self._compiler.submit(program.lower(*arguments).compile)
        return lambda: self._programs[name].result()(*arguments)
