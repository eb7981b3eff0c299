"""Training runs of one structure: blocks of steps on the device, decisions on the host between them."""

import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from fairjax.core.batch import PyTree, Rows
from fairjax.core.predictor import rows_per_chunk
from fairjax.engine.checkpoints import Checkpoints
from fairjax.engine.devices import Slots, slots_per_device
from fairjax.engine.monitor import Monitor
from fairjax.engine.runs import Run
from fairjax.engine.state import Data, State
from fairjax.system.clock import Clock
from fairjax.system.files import digest

SECONDS_PER_BLOCK = 10


@dataclass
class Active:
    """A run that has a slot."""

    run: Run
    rows: Rows
    monitor: Monitor
    reported: float = 0.0

    @cached_property
    def stream(self) -> tuple[int, str]:
        """Equal for runs whose batches are the same in every epoch."""
        return self.run.seed, digest(self.rows.index)

    def new_progress(self) -> float:
        """The share of the run done since the last call, if it stops as early as it still can."""
        epochs = len(self.monitor.history) + self.monitor.step / self.run.steps_per_epoch
        share = epochs / self.monitor.last_epoch(self.run.recipe.training)
        gained, self.reported = max(share - self.reported, 0.0), max(share, self.reported)
        return gained


class Fit:
    """Iterate to train. Yields each run as it stops, with its last state and its best weights."""

    def __init__(
        self,
        runs: Sequence[Run],
        data: Data,
        devices: tuple[Any, ...],
        slots: int | None,
        checkpoints: Checkpoints,
        clock: Clock,
        advance: Callable[[Run, float], None],
        on_epoch: Callable[[Run, Monitor], None],
    ):
        self.waiting, self.checkpoints, self.clock, self.advance = deque(runs), checkpoints, clock, advance
        self.on_epoch = on_epoch
        first, blueprint, split = runs[0], runs[0].blueprint, runs[0].fold.split
        self.dataset, self.dev, self.steps = first.fold.dataset, split.dev, first.steps_per_epoch
        self.dev_weight = None if self.dataset.weight is None else self.dataset.weight[split.dev]
        # Sized for all training rows, so that down-sampled runs reuse the compiled programs.
        self.order_shape = (
            max(math.ceil(len(split.train) / blueprint.batch_size), self.steps),
            blueprint.batch_size,
        )
        self.chunk = rows_per_chunk(blueprint.network)
        self.uses_epochs = any(method.uses_epochs for method in blueprint.traced_methods)
        self.dev_chunks = _in_chunks(split.dev, self.chunk)
        self.no_train_chunks = _in_chunks(np.full(first.n_rows if self.uses_epochs else 1, -1), self.chunk)
        self.block = 4  # grows once a step has been timed

        with clock.timing("setting up"):
            active, held = self._start(self.waiting.popleft())
        with clock.timing("compiling"):
            per_device = slots or slots_per_device(len(runs), devices, _bytes_per_run(first, held[0]))
            self.slots = Slots(data, devices, per_device, held[0])
            self.active: dict[int, Active] = {}
            self._train(0)
            self._close_epochs([])
        self.slots.put(0, held)
        self.active[0] = active

    def __iter__(self) -> Iterator[tuple[Active, State, PyTree]]:
        while self.active or self.waiting:
            with self.clock.timing("setting up"):
                self._fill_slots()
            started = time.perf_counter()
            with self.clock.timing("training"):
                n_steps = min(self.block, *(self.steps - one.monitor.step for one in self.active.values()))
                self._train(n_steps)
            self.block = max(1, int(SECONDS_PER_BLOCK * n_steps / (time.perf_counter() - started)))
            if ended := [slot for slot, one in self.active.items() if one.monitor.step == self.steps]:
                self._close_epochs(ended)
            share = (time.perf_counter() - started) / len(self.active)
            for slot, one in list(self.active.items()):
                one.monitor.seconds += share
                self.advance(one.run, one.new_progress())
                if one.monitor.is_done(one.run.recipe.training):
                    yield self.active.pop(slot), *self.slots.take(slot)
            if self.active and self.checkpoints.is_due():
                with self.clock.timing("saving"):
                    self.checkpoints.save(
                        {
                            one.run.key: (one.monitor, self.slots.take(slot))
                            for slot, one in self.active.items()
                        }
                    )

    def _start(self, run: Run) -> tuple[Active, tuple[State, PyTree]]:
        rows = run.rows()
        state = run.first_state(rows)
        monitor, held = self.checkpoints.restore(run.key, (state, state.params))
        return Active(run, rows, monitor), held

    def _fill_slots(self) -> None:
        for slot in range(len(self.slots)):
            if self.waiting and slot not in self.active:
                self.active[slot], held = self._start(self.waiting.popleft())
                self.slots.put(slot, held)

    def _train(self, n_steps: int) -> None:
        order = np.full((len(self.slots), *self.order_shape), -1, np.int32)
        lr_scale = np.zeros(len(self.slots), np.float32)
        shuffled: dict[Hashable, np.ndarray] = {}  # the settings of one seed often step together
        for slot, one in self.active.items():
            monitor, epoch = one.monitor, len(one.monitor.history)
            if (one.stream, epoch) not in shuffled:
                shuffled[one.stream, epoch] = one.run.batches(one.rows, epoch)
            order[slot, :n_steps] = shuffled[one.stream, epoch][monitor.step : monitor.step + n_steps]
            lr_scale[slot] = monitor.lr_scale
        infos = self.slots.train(n_steps, order, lr_scale)
        for slot, one in self.active.items():
            one.monitor.count(jax.tree.map(itemgetter(slot), infos))

    def _close_epochs(self, ended: list[int]) -> None:
        """Score the dev rows for the slots at the end of an epoch. With none, this only compiles."""
        has_ended, is_best = np.zeros((2, len(self.slots)), bool)
        train = np.stack([self.no_train_chunks] * len(self.slots))
        with self.clock.timing("scoring"):
            predictions, losses = self.slots.score(self.dev_chunks)
            for slot in ended:
                one, size = self.active[slot], len(self.dev)
                tally = self.dataset.tally(self.dev, predictions[slot, :size])
                # A class that the model lacks has a loss of 0 in every epoch, so it favours none.
                loss = np.average(losses[slot, :size], weights=self.dev_weight)
                loss, accuracy, gap = map(float, (loss, tally.accuracy, tally.gap))
                has_ended[slot], halves = True, one.run.blueprint.optimizer is None
                is_best[slot] = one.monitor.observe(one.run.recipe.training, loss, accuracy, gap, halves)
                if (optimizer := one.run.blueprint.optimizer) and not optimizer.rate_name:
                    one.monitor.history[-1]["lr"] = math.nan
                self.on_epoch(one.run, one.monitor)
                if self.uses_epochs:
                    train[slot] = _in_chunks(one.rows.index, self.chunk)
        with self.clock.timing("training"):
            self.slots.close_epoch(self.dev_chunks, train, has_ended, is_best)


def _in_chunks(index: np.ndarray, size: int) -> np.ndarray:
    """Equal chunks of at most `size` rows, padded with -1 at the very end."""
    n_chunks = math.ceil(len(index) / size)
    return (
        np.pad(index, (0, -len(index) % n_chunks), constant_values=-1).astype(np.int32).reshape(n_chunks, -1)
    )


def _bytes_per_run(run: Run, state: State) -> int:
    """A generous estimate: the state, its gradient and best weights, and a step's activations."""
    blueprint, network = run.blueprint, run.blueprint.network
    floats_per_row = 2 * network.n_inputs + 8 * max(network.depth * network.width, network.hidden) * (
        1 + network.n_groups
    )
    if tuning := network.tuning:
        config, tokens = tuning.config, run.fold.x.shape[1]
        per_token = 12 * config.width + 3 * config.inner_width + 3 * config.heads * tokens
        floats_per_row += 2 * (tuning.trained_layers + 1) * tokens * per_token
    activations = floats_per_row * max(blueprint.batch_size, rows_per_chunk(network))
    if any(method.uses_epochs for method in blueprint.traced_methods):
        activations += 3 * network.hidden * len(run.fold.x)
    return 2 * sum(leaf.nbytes for leaf in jax.tree.leaves(state)) + 4 * activations
