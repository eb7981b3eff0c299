"""`fairjax.compare`: plan the runs, train those that the folder lacks, and evaluate them."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairjax.api.planning import planned, train
from fairjax.api.rerun import write_script
from fairjax.api.results import Results
from fairjax.api.studies import MultiLabelResults, Study, run_tasks
from fairjax.catalog.plan import Methods
from fairjax.data.dataset import Dataset, MultiLabel
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.imbalance import settled_rule
from fairjax.evaluation.outcomes import Selector
from fairjax.evaluation.selection import Rule
from fairjax.evaluation.study import DATA, LABEL
from fairjax.evaluation.tables import history_row
from fairjax.evaluation.user_metrics import UserMetric
from fairjax.parts.code import Code
from fairjax.reporting.files import write_report_files
from fairjax.store.folder import Store
from fairjax.system import hardware
from fairjax.system.compiled import collecting_seldom, keeping_programs
from fairjax.system.errors import InputError, unknown
from fairjax.system.files import remove, temporary_folder, write_json
from fairjax.system.progress import Clock, say, showing
from fairjax.train import hosts
from fairjax.train.keys import RunKeys
from fairjax.train.monitor import Monitor
from fairjax.train.spec import RunSpec
from fairjax.train.sweep import Sweep

UNUSED_GPU = (
    "Warning: this machine has an NVIDIA card, but JAX is running on the CPU. Install fairjax with the extra "
    "`cuda`, or `cuda12` for an older card or driver. JAX_PLATFORMS=cpu hides this warning."
)


@hosts.together()
@keeping_programs()
@collecting_seldom()
def compare(
    data: Dataset | MultiLabel,
    methods: Methods | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    search: int | None = None,
    seeds: int | Iterable[int] = 5,
    select: str = "constrained",
    metric: str | None = None,
    tolerance: float = 0.02,
    performance: str | None = None,
    at: str | None = None,
    max_gap: float | None = None,
    blind: bool | None = None,
    baseline: str = "standard",
    test: bool = True,
    swap: Any = None,
    metrics: Mapping[str, UserMetric] | None = None,
    out: str | Path | None = None,
    retrain: bool = False,
    slots: int | None = None,
    encoder_precision: str = "auto",
    progress: bool = True,
    on_epoch: Callable[[dict[str, Any]], object] | None = None,
    command: str | None = None,
) -> Any:
    """Train each method over its settings and seeds, select on dev, and score on test.

    It returns `Results`, or for several labels `MultiLabelResults`.

    Args:
        data: From `fairjax.load`.
        methods: Names such as `"gate+rw-eo"`, your own parts, or sums of both. The keys of a
            mapping name the rows. The row `standard` is the reference, and is added if it is missing.
        settings: Replaces axes of the grids, as in `{"lr": [1e-4, 1e-3], "rw-eo:dropout": 0.1}`.
        search: Draw this many random settings per method, in place of the grids.
        seeds: A list of seeds, or a count, which stands for the seeds 0, 1, ...
        select: The selection rule: `constrained`, `paper`, `dto` (the least raw DTO) or `accuracy`.
        metric: What the rule makes fair. It may name one of `metrics`. By default it is `gap`, or
            `worst_identity_recall` where the data has identities and no group.
        tolerance: The performance that the rule may give up.
        performance: What must be kept: `accuracy`, `balanced_accuracy`, `macro_f1`, `auc`,
            `average_precision` or `mean_absolute_error`. By default it is accuracy, or balanced accuracy
            where the standard model does not clearly beat the majority class on dev.
        at: Every model's operating point, set on dev: `"fpr=0.05"`, `"recall=0.9"` or `"precision=0.9"`.
        max_gap: Ask for the best performance among the models whose `metric` is at most this.
        blind: Recommend only a model that needs no group at prediction. By default that holds if no
            methods are named.
        baseline: The row that the paired changes are taken from. Selection and the verdict still refer to
            `standard`.
        test: If false, no test metric is computed, and the tables show the dev rows. A later call without
            it trains nothing again.
        swap: Identity terms to swap in the texts: a file of two columns, `"he:she,muslim:christian"`, a
            list of pairs, or `"gender"` for the built-in English list, which `cda` and `mask` take
            by default. Every method then shows how often a swap flips its prediction, and the default
            methods gain one that masks the terms. They take `"gender"` unasked where its terms are common
            and tied to the group, unless this is `"none"`.
        metrics: Your own, by name. Each is called as `metric(y, probabilities, group)` with integer
            codes, and returns a number of which lower is better. An argument `sample_weight` gets the
            rows' weights. Each metric gets columns and intervals.
        out: The result folder. If it holds results for the same data, only what is new is trained.
            Without it, results go to a temporary folder and no report is written.
        retrain: Train every run and fit every post-hoc step again, even if the folder has it.
        slots: Runs stacked on each device. By default 1 on a CPU, and otherwise what fits.
        encoder_precision: Of the products that turn texts into features: `float32` or `bfloat16`. `auto`
            takes the folder's, and in a new folder whichever is faster here.
        progress: Show progress on stderr.
        on_epoch: Called with a row of `Results.history`, as a dictionary, whenever a run ends an epoch.
        command: What the report quotes as the way to reproduce it.
    """
    seeds = list(seeds) if isinstance(seeds, Iterable) else seeds
    options = {name: value for name, value in locals().items() if name not in ("data", "out")}
    if isinstance(data, MultiLabel):
        return MultiLabelResults(*_each(LABEL, data.tasks, options, out))
    request = planned(data, options, out)

    store, clock, leads = Store(temporary_folder() if out is None else Path(out)), Clock(), hosts.is_leader()
    hosts.check_same_data(request.fingerprint)
    store.check_usable(request.fingerprint)
    hosts.wait_for_all()
    with showing(progress and leads), store.locked() if leads else nullcontext():
        if hardware.has_unused_gpu():
            say(UNUSED_GPU)
        sweep = Sweep(store, RunKeys(request.fingerprint), clock, slots, retrain, _reporter(on_epoch))
        plan, stored = train(request, store, sweep)

        plan = replace(plan, rule=settled_rule(request.rule, store, plan, stored).described())
        codes = {method.name: Code.of(method.recipe.parts) for method in request.methods}
        selector = Selector(store, stored, plan, codes, request.metrics, refit=retrain and leads)
        if not leads:
            hosts.wait_for_all()  # for the leader to tune the post-hoc steps
            return evaluated(selector, clock, saves_plan=False, writes_report=False)
        results = evaluated(selector, clock, saves_plan=True, writes_report=out is not None)
        remove(store.retraining)
        if out is not None:
            write_script(store.folder, "compare", data, _given(options))
        write_json(store.root / "timings.json", results.timings)
        hosts.wait_for_all()
        return results


DEFAULTS = {
    name: one.default
    for name, one in inspect.signature(compare).parameters.items()
    if name not in ("data", "out")
}


def study(
    data: Mapping[str, Dataset | MultiLabel],
    methods: Methods | None = None,
    *,
    out: str | Path | None = None,
    **options: Any,
) -> Study:
    """Compare the methods on each of several data sets, and rank them across those.

    Args:
        data: Maps each data set's name to the result of `fairjax.load`. Each of several labels counts as one.
        methods: As in `fairjax.compare`, and so are the other keywords.
        out: The study's folder, which gets a result folder for each data set. Only what is new is trained.
    """
    for name in options.keys() - DEFAULTS.keys():
        raise unknown("option of a study", name, [*DEFAULTS, "out"])
    if not isinstance(data, Mapping) or not data:
        raise InputError('study takes data sets by name, as in {"bios": fairjax.load(...)}.')
    tasks: dict[str, Any] = {}
    for name, one in data.items():
        new: dict[str, Any] = {str(name): one}
        if isinstance(one, MultiLabel):
            new = {f"{name} {label}": task for label, task in one.tasks.items()}
        for taken in tasks.keys() & new.keys():
            raise InputError(f"Two data sets or labels would both be called {taken!r}. Rename one.")
        tasks |= new
    options = DEFAULTS | options | {"methods": methods}
    options["seeds"] = list(options["seeds"]) if isinstance(options["seeds"], Iterable) else options["seeds"]
    return Study(*_each(DATA, tasks, options, out))


@hosts.together()
def _each(key: str, tasks: Mapping[str, Dataset], options: dict[str, Any], out: str | Path | None) -> Any:
    found = run_tasks(key, tasks, options, folder := None if out is None else Path(out), compare)
    if folder and hosts.is_leader():
        function, data = ("compare", None) if key == LABEL else ("study", tasks)
        write_script(folder, function, data, _given(options))
    return found


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that decide the results, but for those at their defaults."""
    idle = ("retrain", "slots", "progress", "on_epoch", "command")
    return {
        name: value
        for name, value in options.items()
        if name not in idle and not (type(value) is type(DEFAULTS[name]) and value == DEFAULTS[name])
    }


def evaluated(
    selector: Selector, clock: Clock, saves_plan: bool, writes_report: bool, notes: Sequence[str] = ()
) -> Results:
    """Select on dev, and score on test."""
    store, plan, metrics = selector.store, selector.plan, selector.metrics
    with clock.timing("selecting"):
        rule, notes = Rule.read(plan.rule), [*plan.notes, *notes]
        outcomes, dataset = selector.outcomes(), selector.dataset
        comparison = Comparison.of(store.folder, plan.command, dataset, rule, outcomes, metrics, notes)
        if plan.metrics:  # they are measured now, while their code is what it was
            _ = comparison.summary, comparison.runs
    if saves_plan:
        store.restate(selector.dataset)
        store.save_plan(plan, metrics.kept)
    if writes_report:
        with clock.timing("reporting"):
            further = filter(None, (plan.hides_test, plan.swapped, plan.metrics))
            write_report_files(comparison, [plan.methods, plan.rule, *further])
    return Results(comparison, store.folder, plan.command, clock.seconds)


def _reporter(on_epoch: Callable[[dict[str, Any]], object] | None) -> Callable[[RunSpec, Monitor], None]:
    def report_epoch(run: RunSpec, monitor: Monitor) -> None:
        if on_epoch:
            names = {**run.label, "seed": run.seed, "fold": run.fold.number}
            on_epoch(names | history_row(len(monitor.history), monitor.history[-1]))

    return report_epoch
