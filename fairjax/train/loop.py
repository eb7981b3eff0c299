"""The training loop for runs of one structure: blocks of steps on the device, and decisions between them."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from operator import itemgetter

import jax
import numpy as np

from fairjax.model.batch import PyTree, Rows
from fairjax.model.predictor import rows_per_chunk
from fairjax.system import hardware
from fairjax.system.compiled import is_eager
from fairjax.system.progress import Clock
from fairjax.train.checkpoints import Checkpoints
from fairjax.train.epochs import DevRows, dev_metrics, in_chunks, longest
from fairjax.train.monitor import Monitor
from fairjax.train.placing import local_mesh
from fairjax.train.sharding import Call, Slot, Slots, lay_out, most_slots
from fairjax.train.spec import RunSpec
from fairjax.train.state import Data, TrainState

SECONDS_PER_BLOCK = 10
MOST_STEPS = 2048


class Blocks:
    """On an accelerator a block's length is compiled in, and is a whole epoch unless that is very long.

    A CPU loses nothing by a traced length. Its blocks follow the clock, and all share one program. Under
    fine-tuning they follow the clock everywhere, and each step is a call, since it has a length of its own.
    """

    def __init__(self, run: RunSpec):
        self.steps, self._fold, size = run.steps_per_epoch, run.fold, run.batch_size
        self._tunes, self._trims = bool(run.network.finetuning), run.keeps_batches
        self._is_fixed = (hardware.is_accelerator() or is_eager()) and not self._tunes
        # Room for all training rows, so that down-sampled runs share the program too.
        self._room = max(math.ceil(len(run.fold.split.train) / size), self.steps)
        self.length = math.ceil(self.steps / math.ceil(self.steps / MOST_STEPS)) if self._is_fixed else 4

    def calls(self, order: np.ndarray) -> list[Call]:
        """Return the calls for a block's batches, [streams, steps, rows]."""
        if self._tunes:
            steps = np.split(order, order.shape[1], axis=1)
            return [
                Call(one, None, int(longest(self._fold, one).max()) if self._trims else None) for one in steps
            ]
        if self._is_fixed:
            return [Call(order)]
        spare = [(0, 0), (0, self._room - order.shape[1]), (0, 0)]
        return [Call(np.pad(order, spare, constant_values=-1), order.shape[1])]

    def usual(self, epoch: np.ndarray) -> list[Call]:
        """Return the calls of an epoch that is not resumed."""
        starts = range(self.length, self.steps, self.length) if self._is_fixed else []
        return [call for block in np.split(epoch, starts, axis=1) for call in self.calls(block)]

    def took(self, n_steps: int, seconds: float) -> None:
        if not self._is_fixed:
            self.length = max(1, int(SECONDS_PER_BLOCK * n_steps / seconds))


MOST_ROWS_KEPT = 50_000_000


class Orders:
    def __init__(self, threads: Executor):
        self._threads = threads
        self._kept: dict[Hashable, Future[np.ndarray]] = {}

    def of(self, run: RunSpec, rows: Rows, epoch: int) -> np.ndarray:
        now = self.prepare(run, rows, epoch)
        self.prepare(run, rows, epoch + 1)
        return now.result()

    def prepare(self, run: RunSpec, rows: Rows, epoch: int) -> Future[np.ndarray]:
        key = run.stream, epoch
        self._kept[key] = order = self._kept.pop(key, None) or self._threads.submit(run.batches, rows, epoch)
        while len(self._kept) > max(MOST_ROWS_KEPT // len(rows), 2):
            del self._kept[next(iter(self._kept))]  # the one that was asked for longest ago
        return order


@dataclass
class Active:
    """A run that has a slot."""

    run: RunSpec
    rows: Rows
    monitor: Monitor

    @property
    def progress(self) -> float:
        """The share of the run that is done, if it stops as early as it still can."""
        epochs = len(self.monitor.history) + self.monitor.step / self.run.steps_per_epoch
        return epochs / self.monitor.last_epoch(self.run.recipe.training)


@dataclass(frozen=True)
class Shared:
    """What the fits of one sweep have in common."""

    checkpoints: Checkpoints
    orders: Orders
    compiler: Executor
    clock: Clock
    on_progress: Callable[[RunSpec, float], None]
    on_epoch: Callable[[RunSpec, Monitor], None]


def _results(state: TrainState, best: PyTree) -> PyTree:
    return (state.method_states, state.own_params), best


class Fit:
    """Making it starts the compiling, and iterating trains.

    Yields each run as it stops, with its methods' last states and parameters, and its best weights.
    """

    def __init__(self, runs: Sequence[RunSpec], data: Data, slots: int | None, shared: Shared):
        self.waiting, self.shared, self.clock = list(runs), shared, shared.clock
        self.active: dict[Slot, Active] = {}
        first, fold = runs[0], runs[0].fold
        self.blocks, self.chunk = Blocks(first), rows_per_chunk(bool(first.network.finetuning))
        self.batch_size = first.batch_size
        with self.clock.timing("setting up"):
            self.perfect = fold.dataset.tally(fold.split.dev, fold.dataset.y[fold.split.dev])
            rows = first.rows()
            self.ready = {first: (rows, state := first.initial_state(rows))}
            self.form = state, state.params
            # Eager runs go one at a time, since a user's code sees no values under `vmap`.
            most = 1 if is_eager() else slots or most_slots(state)
            self.layout = lay_out([run.stream for run in runs], local_mesh().size, most)
        self.train_chunks: np.ndarray | None = None
        if first.uses_epochs:
            no_rows = in_chunks(np.full(first.n_rows, -1), self.chunk)
            self.train_chunks = np.stack([no_rows] * self.layout.streams)
        with self.clock.timing("compiling"):
            dev = DevRows.of(fold, self.chunk, by_length=bool(first.network.finetuning))
            self.slots = Slots(data, dev, self.layout, state, shared.compiler)
            epoch = shared.orders.of(first, rows, 0)
            self.slots.prepare(self.blocks.usual(np.stack([epoch] * self.layout.streams)), self.train_chunks)

    def fitting_slots(self) -> int:
        """Return its slots per device, or fewer if those would not fit."""
        with self.clock.timing("compiling"):
            return 1 if self.layout.per_device == 1 else min(self.slots.fitting(), self.layout.per_device)

    def __iter__(self) -> Iterator[tuple[Active, PyTree, PyTree]]:
        with self.clock.timing("compiling"):
            self.slots.open()
        while self.active or self.waiting:
            with self.clock.timing("setting up"):
                self._fill_streams()
            started = time.perf_counter()
            with self.clock.timing("training"):
                self._train()
            share = (time.perf_counter() - started) / len(self.active)
            for slot, one in list(self.active.items()):
                one.monitor.seconds += share
                self.shared.on_progress(one.run, one.progress)
                if one.monitor.is_done(one.run.recipe.training):
                    with self.clock.timing("saving"):
                        states, weights = self.slots.take(slot, _results)
                    yield self.active.pop(slot), states, weights
            if self.active and self.shared.checkpoints.is_due():
                with self.clock.timing("saving"):
                    runs = {
                        one.run.key: (one.monitor, self.slots.take(at)) for at, one in self.active.items()
                    }
                    self.shared.checkpoints.save(runs)
        self.slots.close()

    def _start(self, run: RunSpec) -> tuple[Active, tuple[TrainState, PyTree]]:
        if run in self.ready:
            rows, state = self.ready.pop(run)
        else:
            rows = run.rows()
            state = run.initial_state(rows)
        monitor, held = self.shared.checkpoints.restore(run.key, (state, state.params))
        return Active(run, rows, monitor), held

    def _fill_streams(self) -> None:
        """Give waiting runs that share their batches to each stream whose runs have all stopped."""
        busy, position = {stream for stream, _ in self.active}, self.shared.checkpoints.position
        for stream in range(self.layout.streams):
            if stream in busy or not self.waiting:
                continue
            head = self.waiting[0]
            alike = [run for run in self.waiting if run.stream == head.stream]
            alike = [run for run in alike if position(run.key, self.form) == position(head.key, self.form)]
            for place, run in enumerate(alike[: self.layout.runs_per_stream]):
                one, held = self._start(run)
                self.waiting.remove(run)
                self.active[stream, place] = one
                self.slots.put((stream, place), held)
                self.shared.orders.prepare(run, one.rows, len(one.monitor.history))
            if self.train_chunks is not None:
                self.train_chunks = self.train_chunks.copy()  # the device may still be reading it
                self.train_chunks[stream] = in_chunks(self.active[stream, 0].rows.index, self.chunk)

    def _train(self) -> None:
        """Train one block, and end the epoch if it reaches that. The host hears from the device once."""
        streams = {stream: one for (stream, _), one in self.active.items()}
        left = min(self.blocks.steps - one.monitor.step for one in streams.values())
        n_steps = min(self.blocks.length, left)
        order = np.full((self.layout.streams, n_steps, self.batch_size), -1, np.int32)
        for stream, one in streams.items():
            epoch, step = one.monitor.position
            order[stream] = self.shared.orders.of(one.run, one.rows, epoch)[step : step + n_steps]
        lr_scale = np.zeros(self.slots.shape, np.float32)
        for slot, one in self.active.items():
            lr_scale[slot] = one.monitor.lr_scale

        started = time.perf_counter()
        infos = [self.slots.train(call, lr_scale) for call in self.blocks.calls(order)]
        infos, tallies = jax.device_get((infos, self.slots.tally() if n_steps == left else None))
        self.blocks.took(n_steps, time.perf_counter() - started)
        leaves, form = jax.tree.flatten(jax.tree.map(lambda *each: np.concatenate(each, axis=2), *infos))
        for slot, one in self.active.items():
            one.monitor.count(jax.tree.unflatten(form, map(itemgetter((*slot, slice(n_steps))), leaves)))
        if tallies:
            self._close_epochs(*tallies)

    def _close_epochs(self, losses: np.ndarray, hits: np.ndarray) -> None:
        has_ended, is_best = np.zeros((2, *self.slots.shape), bool)
        metrics = np.stack([losses, *dev_metrics(self.perfect, hits)], axis=-1)
        for slot, one in self.active.items():
            if one.monitor.step == self.blocks.steps:
                optimizer, (loss, accuracy, gap, worst) = one.run.optimizer, metrics[slot].tolist()
                has_ended[slot], halves = True, optimizer is None
                training = one.run.recipe.training
                is_best[slot] = one.monitor.observe(training, loss, accuracy, gap, halves, worst)
                if optimizer and not optimizer.rate_name:
                    one.monitor.history[-1]["lr"] = math.nan
                self.shared.on_epoch(one.run, one.monitor)
        self.slots.keep_best(is_best)
        if self.train_chunks is not None:
            self.slots.close_epoch(self.train_chunks, has_ended)
