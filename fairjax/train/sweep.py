"""Training every run that the store lacks, grouped by structure, and recording it."""

import os
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from fairjax.data.dataset import Fold
from fairjax.model import many_groups
from fairjax.model.batch import PyTree, Rows
from fairjax.model.finetune import FrozenStates
from fairjax.model.predictor import Predictor
from fairjax.model.scores import GivenScores
from fairjax.parts.method import Method
from fairjax.parts.recipe import GivenModel
from fairjax.parts.settings import key_of, overrides
from fairjax.parts.wrappers import is_user_part
from fairjax.store.folder import Store
from fairjax.store.records import Record, scored, state_arrays
from fairjax.system import hardware, progress
from fairjax.system.compiled import is_eager, under_revision
from fairjax.system.errors import blaming
from fairjax.system.progress import Clock
from fairjax.train import hosts
from fairjax.train.checkpoints import Checkpoints
from fairjax.train.keys import RunKeys
from fairjax.train.loop import Active, Fit, Orders, Shared
from fairjax.train.monitor import Monitor
from fairjax.train.placing import frozen_states, shared_data
from fairjax.train.spec import RunSpec

# In bytes. A larger array in a method's last state, such as one with entries for every row, is not stored.
LARGEST_KEPT = 2**24


@dataclass
class Sweep:
    store: Store
    identities: RunKeys
    clock: Clock
    slots: int | None = None
    retrain: bool = False
    on_epoch: Callable[[RunSpec, Monitor], None] = lambda run, monitor: None
    _seen: set[str] = field(default_factory=set)
    _stale: set[str] = field(default_factory=set)
    """The keys of runs whose stored result and checkpoint cannot be trusted."""

    def train(self, runs: Sequence[RunSpec]) -> None:
        """Give the runs their keys, and leave each in the store, after any first stage that it reads."""
        if first_stages := [stage for run in runs for stage in run.first_stages.values()]:
            self.train(first_stages)
        with self.clock.timing("setting up"):
            for run in runs:
                self.identities.identify(run)
        distinct = {run.key: run for run in reversed(runs) if run.key not in self._seen}
        self._seen |= distinct.keys()
        self._train_local(hosts.local_share([run for run in runs if distinct.get(run.key) is run], _cost))
        hosts.wait_for_all()

    def _train_local(self, runs: Sequence[RunSpec]) -> None:
        store = self.store
        self._stale |= {run.key for run in runs if run.is_opaque}
        if any(store.has_run(run.key) for run in runs if run.is_opaque):
            kind = "under disable_jit" if is_eager() else "that call back into Python"
            progress.say(f"Runs {kind} are always trained again: no trace shows what they compute.")
        missing = [run for run in runs if not self._is_done(run.key)]
        if len(missing) < len(runs):
            state = "retrained" if self.retrain else f"in {store.folder}"
            progress.say(f"{len(runs) - len(missing)} of {len(runs)} runs are already {state}.")
        for run in set(runs) - set(missing):
            summarise_again(run, store)
        folder = store.checkpoint_folder(jax.process_index(), self.retrain)
        checkpoints = Checkpoints(folder, lambda key: key in self._stale or self._is_done(key))
        groups: dict[Fold, dict[Hashable, list[RunSpec]]] = {}
        for run in missing:
            if run.recipe.one(GivenModel):
                record_given_model(run, store)
                self._mark_done(run.key)
            else:
                groups.setdefault(run.fold, {}).setdefault(run.structure, []).append(run)
        missing = [run for run in missing if not run.recipe.one(GivenModel)]

        if missing:
            progress.say(f"Device: {hardware.device_name()}.")
        title, cost = f"Training {len(missing)} runs", sum(map(_cost, missing))
        with (
            progress.bar(title, cost, bool(missing), self._seconds_preparing) as advance,
            _threads(2) as shuffler,
            _threads(_compilers()) as compiler,
        ):
            reported: dict[RunSpec, float] = {}

            def report(run: RunSpec, share: float) -> None:
                if (gained := share - reported.get(run, 0.0)) > 0:
                    reported[run] = share
                    advance(gained * _cost(run))

            shared = Shared(checkpoints, Orders(shuffler), compiler, self.clock, report, self.on_epoch)
            for fold, structures in groups.items():
                self._train_fold(fold, deque(structures.values()), shared)
        checkpoints.clear()

    def _is_done(self, key: str) -> bool:
        """Return whether a run is finished. One to be retrained stays in the store until it is replaced."""
        is_replaced = not self.retrain or (self.store.retraining / key).exists()
        return is_replaced and key not in self._stale and self.store.has_run(key)

    def _mark_done(self, key: str) -> None:
        self._stale.discard(key)
        if self.retrain:
            self.store.retraining.mkdir(exist_ok=True)
            (self.store.retraining / key).touch()

    def _seconds_preparing(self) -> float:
        """Return the seconds that are spent only once, as on frozen layers and DMix's distances."""
        return sum(self.clock.seconds.get(one, 0.0) for one in ("setting up", "computing frozen layers"))

    def _train_fold(self, fold: Fold, structures: deque[list[RunSpec]], shared: Shared) -> None:
        with self.clock.timing("setting up"):
            data = shared_data(fold)

        @lru_cache(maxsize=1)
        def begun(depth: int, precision: str) -> FrozenStates | None:
            with self.clock.timing("computing frozen layers"):
                return frozen_states(fold, depth, precision)

        def prepared(runs: list[RunSpec]) -> Fit:
            network = runs[0].network
            frozen = begun(network.finetuning.shared_depth, network.precision) if network.finetuning else None
            return Fit(runs, data.replace(begun=frozen), self.slots, shared)

        ahead: deque[Fit] = deque()
        while ahead or structures:
            while structures and len(ahead) < _compilers():  # these compile while the first trains
                ahead.append(prepared(structures.popleft()))
            fit: Fit | None = ahead.popleft()
            while fit:
                fit = self._finish(fit, shared)

    def _finish(self, fit: Fit, shared: Shared) -> Fit | None:
        """Train a fit's runs.

        If its slots do not fit, or the memory runs out, return a fit with fewer and the runs that are left.
        """
        runs, data = list(fit.waiting), fit.slots.data
        try:
            if self.slots is None and (fitting := fit.fitting_slots()) < fit.layout.per_device:
                return Fit(runs, data, fitting, shared)
            for finished in fit:
                record_run(*finished, data.begun, self.store, self.clock)
                self._mark_done(finished[0].run.key)
            return None
        except Exception as error:
            if not hardware.is_out_of_memory(error):
                raise
            if fit.layout.per_device == 1:
                raise MemoryError("One run does not fit in the device's memory.") from error
        fit.slots.close()
        half = fit.layout.per_device // 2
        progress.say(f"The device ran out of memory. Going on with --slots {half}.")
        shared.checkpoints.read()
        return Fit([run for run in runs if not self._is_done(run.key)], data, half, shared)


@contextmanager
def _threads(count: int) -> Iterator[Executor]:
    """Start a pool that drops waiting work at the end, so that Ctrl-C need not wait for it."""
    threads = ThreadPoolExecutor(count)
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)


def _compilers() -> int:
    return min(max((os.cpu_count() or 1) // 2, 2), 8)


def _cost(run: RunSpec) -> float:
    """Estimate roughly how long a run takes, for the time left and for sharing runs among hosts."""
    network = run.network
    passes = (1 + network.n_groups if network.gate else 1) + len(run.traced_methods)
    epochs = min(run.recipe.training.epochs, 20)  # about where runs stop early
    return run.n_rows * epochs * passes * (network.n_inputs + network.width * max(network.depth - 1, 0))


def record_run(
    active: Active,
    last: tuple[PyTree, PyTree],
    best_params: PyTree,
    begun: FrozenStates | None,
    store: Store,
    clock: Clock,
) -> None:
    run, monitor, fold = active.run, active.monitor, active.run.fold
    if run.stacks_groups:
        best_params = best_params | {"encoder": many_groups.unstacked(best_params["encoder"])}
    with clock.timing("scoring"):
        predictor = Predictor(run.network, best_params, frozen=fold.frozen).sealed()
        scores, arrays = scored(predictor, fold, inputs=None if begun is None else (fold.x, begun))
    arrays |= _row_arrays(active.rows)
    details: dict[str, float] = {}
    for method, method_state, own_params in zip(run.traced_methods, *last, strict=True):
        details |= _summary(run, method, method_state)
        kept = state_arrays(method.name, "state", method_state)
        kept |= state_arrays(method.name, "own_params", own_params)
        largest = np.inf if _may_change(method) else LARGEST_KEPT
        arrays |= {name: one for name, one in kept.items() if one.nbytes <= largest}
    stages = [Record.load(store.run_path(stage.key)) for stage in run.first_stages.values()]
    inherited = next((f"in its first stage, {stage.divergence}" for stage in stages if stage.failed), "")
    record = Record(
        store.run_path(run.key),
        **scores,
        failed=bool(inherited or monitor.failed),
        divergence=inherited or monitor.divergence,
        epoch=monitor.best_epoch,
        seconds=monitor.seconds + sum(stage.seconds for stage in stages),
        n_rows=run.n_rows,
        history=monitor.history,
        details=details,
        notes=run.notes,
        device=hardware.device_name(),
    )
    with clock.timing("saving"):
        record.save(predictor, arrays)


def record_given_model(run: RunSpec, store: Store) -> None:
    """Score the user's model in a repair, so that the post-hoc steps find it like any trained run."""
    predictor, rows = Predictor(GivenScores(*run.fold.dataset.trained_shape), {}), run.rows()
    scores, arrays = scored(predictor, run.fold)
    untrained: dict[str, Any] = {"failed": False, "epoch": 0, "seconds": 0.0, "history": []}
    record = Record(store.run_path(run.key), **scores, **untrained, n_rows=len(rows))
    record.save(predictor, arrays | _row_arrays(rows))


def _row_arrays(rows: Rows) -> dict[str, np.ndarray]:
    return {"row_index": rows.index.astype(np.int32), "row_weight": np.asarray(rows.weight)}


def summarise_again(run: RunSpec, store: Store) -> None:
    """Apply a user's `summarise` to the stored last state, since an edit to it changes no parameter."""
    if not (methods := list(filter(_may_change, run.traced_methods))):
        return
    record = Record.load(store.run_path(run.key))
    prefixes = tuple(key_of(method, "") for method in methods)
    details = {name: value for name, value in record.details.items() if not name.startswith(prefixes)}
    for method in methods:
        start = run.start_of(method, run.rows())[0]
        leaves = map(record.extra, state_arrays(method.name, "state", start))
        details |= _summary(run, method, jax.tree.unflatten(jax.tree.structure(start), leaves))
    if details != record.details:
        replace(record, details=details).save_facts()


def _may_change(method: Method) -> bool:
    return is_user_part(method) and overrides(method, Method, "summarise")


def _summary(run: RunSpec, method: Method, state: PyTree) -> dict[str, float]:
    with under_revision(run.call if is_user_part(method) else None):
        summary = method.summarise(state)
    with blaming(f"summarise of {method.name} must return a dictionary of single numbers, and reading it"):
        return {key_of(method, name): float(value) for name, value in summary.items()}
