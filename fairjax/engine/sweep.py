"""Training every run that the store lacks, grouped by structure."""

from collections.abc import Hashable, Sequence

import jax
import numpy as np

from fairjax.core.method import PyTree
from fairjax.core.predictor import Predictor
from fairjax.data.folds import Fold
from fairjax.engine import hosts
from fairjax.engine.checkpoints import Checkpoints
from fairjax.engine.devices import replicate
from fairjax.engine.fit import Active, Fit
from fairjax.engine.runs import Run
from fairjax.engine.step import Data, State
from fairjax.store.folder import Store
from fairjax.store.records import Record, score_split
from fairjax.system import progress
from fairjax.system.clock import Clock


def sweep(runs: Sequence[Run], store: Store, clock: Clock, slots: int | None = None) -> None:
    distinct = hosts.own_share(list({run.key: run for run in runs}.values()))
    missing = [run for run in distinct if not store.has_run(run.key)]
    if len(missing) < len(distinct):
        progress.say(f"{len(distinct) - len(missing)} of {len(distinct)} runs are already in {store.folder}.")
    checkpoints = Checkpoints(store.checkpoint_folder(jax.process_index()), store.has_run)
    groups: dict[Fold, dict[Hashable, list[Run]]] = {}
    for run in missing:
        groups.setdefault(run.fold, {}).setdefault(run.structure, []).append(run)

    devices = tuple(jax.local_devices())
    with progress.bar(f"Training {len(missing)} runs", sum(map(_cost, missing)), bool(missing)) as advance:

        def report(run: Run, share: float) -> None:
            advance(share * _cost(run))

        for fold, structures in groups.items():
            with clock.timing("setting up"):
                data = replicate(Data.of(fold), devices)
            for alike in structures.values():
                for finished in Fit(alike, data, devices, slots, checkpoints, clock, report):
                    _record(*finished, store, clock)
    checkpoints.clear()


def _cost(run: Run) -> float:
    """A rough guide for the time left."""
    encoders = 1 + run.network.n_groups if run.network.gate else 1
    return run.n_rows * (encoders + len(run.traced_methods))


def _record(active: Active, state: State, best_params: PyTree, store: Store, clock: Clock) -> None:
    run, monitor, fold = active.run, active.monitor, active.run.fold
    predictor = Predictor(run.network, best_params, fold.frozen)
    with clock.timing("scoring"):
        scores = score_split(predictor, fold.x, fold.dataset, fold.split)
    record = Record(
        store.run_path(run.key),
        run.network,
        **scores,
        failed=monitor.failed,
        needs_group=predictor.needs_group,
        epoch=monitor.best_epoch,
        seconds=monitor.seconds,
        n_rows=run.n_rows,
        history=monitor.history,
        details={
            method.key(name): float(value)
            for method, own in zip(run.traced_methods, state.method_states, strict=True)
            for name, value in method.summarise(own).items()
        },
        notes=run.notes,
    )
    with clock.timing("saving"):
        record.save(predictor, row_index=active.rows.index.astype(np.int32), row_weight=active.rows.weight)
