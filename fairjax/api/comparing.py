"""The main job: plan the runs, train those that the folder lacks, select, and write the views."""

import atexit
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from fairjax.api.results import Results
from fairjax.catalog.plan import Methods, Planned, check_size, plan_methods
from fairjax.core.identity import run_key
from fairjax.core.recipe import Finetune
from fairjax.data.dataset import Dataset
from fairjax.data.folds import Fold
from fairjax.engine import hosts
from fairjax.engine.runs import Run, build_tuning
from fairjax.engine.sweep import sweep
from fairjax.posthoc.base import PostHoc
from fairjax.reporting.views import write_views
from fairjax.results.comparison import Comparison
from fairjax.results.evaluation import evaluate
from fairjax.results.selection import Rule
from fairjax.store.folder import Store
from fairjax.system.clock import Clock
from fairjax.system.errors import InputError
from fairjax.system.files import read_json, reading, write_json
from fairjax.system.progress import showing


def compare(
    data: Dataset,
    methods: Methods | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    search: int | None = None,
    seeds: int = 5,
    select: str = "constrained",
    metric: str = "gap",
    tolerance: float = 0.02,
    out: str | Path | None = None,
    slots: int | None = None,
    progress: bool = True,
    command: str | None = None,
) -> Results:
    """Train each method over its settings and seeds, select on dev, and score on test.

    Args:
        data: From `fairjax.load`.
        methods: Names such as `"gate+rw-eo"`, your own methods, or sums of both. The keys of a
            mapping name the rows. The row `standard` is the reference, and is added if it is missing.
        settings: Replaces axes of the grids, as in `{"lr": [1e-4, 1e-3], "rw-eo:dropout": 0.1}`.
        search: Draw this many random settings per method, in place of the grids.
        seeds: Runs per setting, with the seeds 0, 1, ...
        select, metric, tolerance: The selection rule.
        out: The result folder. If it holds results for the same data, only what is new is trained.
            Without it, results go to a temporary folder and no views are written.
        slots: Runs stacked on each device. By default 1 on a CPU, and otherwise what fits.
        progress: Show progress on stderr.
        command: What the report quotes as the way to reproduce it.
    """
    if not isinstance(data, Dataset):
        raise InputError("compare takes the result of fairjax.load(table, label=..., group=..., text=...).")
    if slots is not None and slots < 1:
        raise InputError(f"--slots must be at least 1, not {slots}.")
    rule = Rule(select, metric, tolerance)
    rule.check(data.positive)
    rows = plan_methods(methods, settings or {}, data.inputs.finetune)
    check_size(rows, search, seeds, len(data.splits))
    fingerprint = data.fingerprint()
    plan, runs = _schedule(data, fingerprint, rows, search, seeds)
    options = {"settings": settings, "search": search, "seeds": seeds, **asdict(rule)}
    command = command or _as_python(rows, options)

    if out is None and not hosts.is_alone():
        raise InputError("Several hosts need `out`, a folder that they all can write to.")
    store, clock = Store(_temporary_folder() if out is None else Path(out)), Clock()
    saved = {"methods": plan, "rule": asdict(rule), "command": command}
    store.check_usable(fingerprint)
    hosts.wait_for_all()
    if not hosts.is_leader():
        with showing(False):
            hosts.wait_for_all()  # for the leader to store the data
            sweep(runs, store, clock, slots)
            hosts.wait_for_all()  # for all runs
            hosts.wait_for_all()  # for the leader to select
            return _conclude(store, store.load_dataset(), saved, clock, views=False)
    with showing(progress), store.locked():
        store.claim(fingerprint, command)
        with clock.timing("preparing data"):
            store.save_dataset(data)
        hosts.wait_for_all()
        sweep(runs, store, clock, slots)
        hosts.wait_for_all()
        write_json(store.root / "plan.json", saved)
        results = _conclude(store, store.load_dataset(), saved, clock, views=out is not None)
        write_json(store.root / "timings.json", results.timings)
        hosts.wait_for_all()
        return results


def report(
    folder: str | Path,
    *,
    select: str | None = None,
    metric: str | None = None,
    tolerance: float | None = None,
    progress: bool = True,
) -> Results:
    """Open a result folder and write its views again, under another rule if one is given.

    Nothing is retrained, and neither the original data nor any method's code is needed.
    """
    store = Store(Path(folder))
    store.manifest()
    path = store.root / "plan.json"
    if not path.exists():
        raise InputError(f"The comparison in {folder} has not finished. Run the same command to carry on.")
    changes: dict[str, Any] = {"select": select, "metric": metric, "tolerance": tolerance}
    changes = {name: value for name, value in changes.items() if value is not None}
    with showing(progress), store.locked():
        saved, dataset = read_json(path), store.load_dataset()
        with reading(path):
            rule = replace(Rule(**saved["rule"]), **changes)
        rule.check(dataset.positive)
        if asdict(rule) != saved["rule"]:
            flags = " ".join(f"--{name} {value}" for name, value in asdict(rule).items())
            first_command = saved["command"].partition("\nfairjax report ")[0]
            saved |= {"rule": asdict(rule), "command": f"{first_command}\nfairjax report {folder} {flags}"}
            write_json(path, saved)
        return _conclude(store, dataset, saved, Clock(), views=True)


def _schedule(
    data: Dataset, fingerprint: str, rows: list[Planned], search: int | None, seeds: int
) -> tuple[list[dict[str, Any]], list[Run]]:
    """The plan as JSON, and its runs. Rows that share a base model get the same keys."""
    folds = [Fold(data, number) for number in range(len(data.splits))]
    plan, runs = [], []
    for row in rows:
        points = []
        for setting in row.points(search):
            recipe = row.recipe.with_values(setting)
            build_tuning(data, recipe.one(Finetune))  # refuses a layer that the encoder lacks
            own = [
                [
                    Run(run_key(fingerprint, recipe, seed, fold.number), recipe, seed, fold)
                    for seed in range(seeds)
                ]
                for fold in folds
            ]
            runs += [run for of_fold in own for run in of_fold]
            steps = [step.to_json() for step in recipe.all(PostHoc)]
            points.append(
                {"setting": setting, "post_hoc": steps, "runs": [[run.key for run in f] for f in own]}
            )
        plan.append({"name": row.name, "points": points})
    return plan, runs


def _conclude(store: Store, dataset: Dataset, saved: dict[str, Any], clock: Clock, views: bool) -> Results:
    rule = Rule(**saved["rule"])
    with clock.timing("selecting"):
        outcomes = evaluate(store, dataset, saved["methods"], rule)
    comparison = Comparison(store.folder, saved["command"], dataset, rule, outcomes)
    if views:
        with clock.timing("reporting"):
            write_views(comparison, [saved["methods"], saved["rule"]])
    return Results(store.folder, saved["command"], clock.seconds, comparison)


def _as_python(rows: list[Planned], options: dict[str, Any]) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
    return f"fairjax.compare(data, {[row.name for row in rows]}, {arguments})"


def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="fairjax-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
