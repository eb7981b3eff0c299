"""From a finished run to its record in the store."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from fairjax.core import many_groups
from fairjax.core.batch import PyTree
from fairjax.core.identity import is_own
from fairjax.core.method import Method
from fairjax.core.parts import key_of, overrides
from fairjax.core.predictor import Predictor
from fairjax.core.revisions import under_revision
from fairjax.core.tuning import FrozenStates
from fairjax.engine.fit import Active
from fairjax.engine.runs import Run
from fairjax.store.folder import Store
from fairjax.store.records import Record, scored
from fairjax.system.clock import Clock
from fairjax.system.errors import blaming


def record_run(
    active: Active,
    method_states: PyTree,
    best_params: PyTree,
    begun: FrozenStates | None,
    store: Store,
    clock: Clock,
) -> None:
    run, monitor, fold = active.run, active.monitor, active.run.fold
    if run.blueprint.stacks_groups:
        best_params = best_params | {"encoder": many_groups.unstacked(best_params["encoder"])}
    with clock.timing("scoring"):
        predictor = Predictor(run.blueprint.network, best_params, fold.frozen).sealed()
        scores, arrays = scored(predictor, fold, inputs=None if begun is None else (fold.x, begun))
    arrays |= {"row_index": active.rows.index.astype(np.int32), "row_weight": np.asarray(active.rows.weight)}
    details: dict[str, float] = {}
    for method, own in zip(run.blueprint.traced_methods, method_states, strict=True):
        details |= _summary(run, method, own)
        if _may_change(method):
            arrays |= {f"state:{method.name}:{i}": leaf for i, leaf in enumerate(jax.tree.leaves(own))}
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
    )
    with clock.timing("saving"):
        record.save(predictor, arrays)


def summarise_again(run: Run, store: Store) -> None:
    """A user's `summarise` changes no weight, so an edit to it is met from the stored last state."""
    if not (methods := list(filter(_may_change, run.blueprint.traced_methods))):
        return
    record = Record.load(store.run_path(run.key))
    prefixes = tuple(key_of(method, "") for method in methods)
    details = {name: value for name, value in record.details.items() if not name.startswith(prefixes)}
    for method in methods:
        form: Any = jax.tree.structure(run.start_of(method, run.rows())[0])
        leaves = [record.extra(f"state:{method.name}:{i}") for i in range(form.num_leaves)]
        details |= _summary(run, method, jax.tree.unflatten(form, leaves))
    if details != record.details:
        replace(record, details=details).save_facts()


def _may_change(method: Method) -> bool:
    return is_own(method) and overrides(method, Method, "summarise")


def _summary(run: Run, method: Method, state: PyTree) -> dict[str, float]:
    with under_revision(run.blueprint.revision if is_own(method) else None):
        figures = method.summarise(state)
    with blaming(f"summarise of {method.name} must return a dictionary of single numbers, and reading it"):
        return {key_of(method, name): float(value) for name, value in figures.items()}
