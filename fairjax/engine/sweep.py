"""Training every run that the store lacks, grouped by structure."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import jax

from fairjax.data.folds import Fold
from fairjax.engine import hosts
from fairjax.engine.checkpoints import Checkpoints
from fairjax.engine.devices import replicate
from fairjax.engine.fit import Fit
from fairjax.engine.identities import Identities
from fairjax.engine.monitor import Monitor
from fairjax.engine.recording import record_run, summarise_again
from fairjax.engine.runs import Run
from fairjax.engine.state import Data
from fairjax.store.folder import Store
from fairjax.system import progress
from fairjax.system.clock import Clock


@dataclass
class Sweep:
    store: Store
    identities: Identities
    clock: Clock
    slots: int | None = None
    retrain: bool = False
    on_epoch: Callable[[Run, Monitor], None] = lambda run, monitor: None
    _seen: set[str] = field(default_factory=set)

    def train(self, runs: Sequence[Run]) -> None:
        """Give the runs their keys, and leave each in the store, after any first stage that it reads."""
        if first_stages := [stage for run in runs for stage in run.first_stages.values()]:
            self.train(first_stages)
        with self.clock.timing("setting up"):
            for run in runs:
                self.identities.identify(run)
        distinct = {run.key: run for run in reversed(runs) if run.key not in self._seen}
        self._seen |= distinct.keys()
        self._train_own(hosts.own_share([run for run in runs if distinct.get(run.key) is run]))
        hosts.wait_for_all()

    def _train_own(self, runs: Sequence[Run]) -> None:
        store = self.store
        opaque = {run.key for run in runs if run.is_opaque}
        void = {run.key for run in runs} if self.retrain else opaque
        if any(map(store.has_run, opaque)):
            progress.say(
                "Runs that call back into Python are always trained again: no trace shows what they compute."
            )
        for key in void:
            store.run_path(key).unlink(missing_ok=True)
        missing = [run for run in runs if not store.has_run(run.key)]
        if len(missing) < len(runs):
            progress.say(f"{len(runs) - len(missing)} of {len(runs)} runs are already in {store.folder}.")
        for run in set(runs) - set(missing):
            summarise_again(run, store)
        folder = store.checkpoint_folder(jax.process_index())
        checkpoints = Checkpoints(folder, lambda key: key in void or store.has_run(key))
        groups: dict[Fold, dict[Hashable, list[Run]]] = {}
        for run in missing:
            groups.setdefault(run.fold, {}).setdefault(run.structure, []).append(run)

        devices = tuple(jax.local_devices())
        with progress.bar(
            f"Training {len(missing)} runs", sum(map(_cost, missing)), bool(missing)
        ) as advance:

            def report(run: Run, share: float) -> None:
                advance(share * _cost(run))

            for fold, structures in groups.items():
                with self.clock.timing("setting up"):
                    data = replicate(Data.of(fold), devices)
                for alike in structures.values():
                    for finished in Fit(
                        alike, data, devices, self.slots, checkpoints, self.clock, report, self.on_epoch
                    ):
                        record_run(*finished, store, self.clock)
        checkpoints.clear()


def _cost(run: Run) -> float:
    """A rough guide for the time left."""
    network = run.blueprint.network
    return run.n_rows * ((1 + network.n_groups if network.gate else 1) + len(run.blueprint.traced_methods))
