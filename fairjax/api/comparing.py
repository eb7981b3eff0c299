"""The main job: plan the runs, train those that the folder lacks, select, and write the views."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairjax import catalog
from fairjax.api.results import Results
from fairjax.api.scheduling import Schedule, points_of
from fairjax.catalog.defaults import default_methods
from fairjax.catalog.plan import (
    Methods,
    Planned,
    check_groups,
    check_size,
    plan_methods,
    preferred_order,
    seeds_of,
)
from fairjax.data.dataset import Dataset
from fairjax.data.loading import check_stored_point
from fairjax.data.pairs import BUILT_IN, gendered_terms_matter, read_pairs, swapped_texts
from fairjax.evaluation.comparison import Comparison
from fairjax.evaluation.imbalance import settled_rule
from fairjax.evaluation.outcomes import Evaluation
from fairjax.evaluation.selection import Rule
from fairjax.evaluation.tables import history_row
from fairjax.evaluation.user_metrics import UserMetric, UserMetrics, check_metrics
from fairjax.parts.code import Code
from fairjax.parts.identity import is_user_part
from fairjax.parts.method import Method
from fairjax.parts.recipe import Mask
from fairjax.reporting.files import check_copy, copy_report_files, write_report_files
from fairjax.store.folder import Plan, Store
from fairjax.system import hardware
from fairjax.system.compiled import keeping_programs
from fairjax.system.errors import InputError, listing
from fairjax.system.files import remove, temporary_folder, write_json
from fairjax.system.progress import Clock, showing
from fairjax.text.embedding import precisions
from fairjax.text.terms import Pairs
from fairjax.train import hosts
from fairjax.train.keys import RunKeys
from fairjax.train.monitor import Monitor
from fairjax.train.spec import RunSpec
from fairjax.train.sweep import Sweep


@hosts.together()
@keeping_programs()
def compare(
    data: Dataset,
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
    swap: Any = None,
    metrics: Mapping[str, UserMetric] | None = None,
    out: str | Path | None = None,
    retrain: bool = False,
    slots: int | None = None,
    encoder_precision: str = "auto",
    progress: bool = True,
    on_epoch: Callable[[dict[str, Any]], object] | None = None,
    command: str | None = None,
) -> Results:
    """Train each method over its settings and seeds, select on dev, and score on test.

    Args:
        data: From `fairjax.load`.
        methods: Names such as `"gate+rw-eo"`, your own parts, or sums of both. The keys of a
            mapping name the rows. The row `standard` is the reference, and is added if it is missing.
        settings: Replaces axes of the grids, as in `{"lr": [1e-4, 1e-3], "rw-eo:dropout": 0.1}`.
        search: Draw this many random settings per method, in place of the grids.
        seeds: A list of seeds, or a count, which stands for the seeds 0, 1, ...
        select: The selection rule: `constrained`, `paper`, `dto` or `accuracy`.
        metric: What the rule makes fair. It may name one of `metrics`. By default it is `gap`, or
            `worst_identity_recall` where the data has identities and no group.
        tolerance: The performance that the rule may give up.
        performance: What must be kept: `accuracy`, `balanced_accuracy`, `macro_f1`, `auc` or
            `average_precision`. By default it is accuracy, or balanced accuracy where the standard model
            does not clearly beat the majority class on dev.
        at: Every model's operating point, set on dev: `"fpr=0.05"` or `"recall=0.9"`.
        max_gap: Ask for the best performance among the models whose `metric` is at most this.
        blind: Recommend only a model that needs no group at prediction. By default that holds if no
            methods are named.
        swap: Identity terms to swap in the texts: a file of two columns, `"he:she,muslim:christian"`, a
            list of pairs, or `"gender"` for the built-in English list, which `cda` and `mask` take
            by default. Every method then shows how often a swap flips its prediction, and the default
            methods gain one that masks the terms. They take `"gender"` unasked where its terms are common
            and tied to the group, unless this is `"none"`.
        metrics: Your own, by name. Each is called as `metric(y, probabilities, group)` with integer
            codes, and returns a number of which lower is better. An argument `sample_weight` gets the
            rows' weights. Each metric gets columns and intervals.
        out: The result folder. If it holds results for the same data, only what is new is trained.
            Without it, results go to a temporary folder and no views are written.
        retrain: Train every run and fit every post-hoc step again, even if the folder has it.
        slots: Runs stacked on each device. By default 1 on a CPU, and otherwise what fits.
        encoder_precision: Of the products that turn texts into features: `float32` or `bfloat16`. `auto`
            takes the folder's, and in a new folder whichever is faster here.
        progress: Show progress on stderr.
        on_epoch: Called with a row of `Results.history`, as a dictionary, whenever a run ends an epoch.
        command: What the report quotes as the way to reproduce it.
    """
    if not isinstance(data, Dataset):
        raise InputError("compare takes the result of fairjax.load(table, label=..., group=..., text=...).")
    if slots is not None and slots < 1:
        raise InputError(f"--slots must be at least 1, not {slots}.")
    data = _in_precision(data, encoder_precision, out)
    metrics, seed_list = check_metrics(metrics or {}), seeds_of(seeds)
    is_default = methods is None
    if is_default and swap is None and gendered_terms_matter(data):
        swap = BUILT_IN
    swaps_nothing, has_terms = _clears(swap), swap is not None and not _clears(swap)
    rule = Rule(
        select,
        metric or ("gap" if data.has_groups else "worst_identity_recall"),
        tolerance,
        performance or "accuracy",
        at,
        max_gap,
        is_default and not data.reads_group if blind is None else blind,
    )
    rule.check(data, list(metrics))
    user_metrics = UserMetrics(list(metrics), Code.of(metrics))
    user_metrics.try_out(data)
    if methods is None:
        methods = default_methods(data.has_groups, bool(data.identities), has_terms)
    planned = plan_methods(methods, settings or {}, data.inputs.finetune)
    if not data.has_groups:
        check_groups(planned)
    if not has_terms and (needing := [method.name for method in planned if method.recipe.swaps_terms]):
        if swaps_nothing:
            raise InputError(f"{needing[0]} needs terms to swap. Leave out --swap none.")
        swap, has_terms = BUILT_IN, True
    if pairs := read_pairs(swap) if has_terms else None:
        swapped_texts(data, pairs)  # refuses pairs that change nothing, before any text is embedded
    check_size(planned, search, len(seed_list), len(data.splits))
    points, fingerprint = points_of(data, planned, search), data.fingerprint()
    options: dict[str, Any] = {
        "settings": settings,
        "search": search,
        "seeds": seeds if isinstance(seeds, int) else seed_list,
    }
    options |= rule.described() | {
        "performance": performance,
        "swap": swap if isinstance(swap, str) else None,
    }
    command = command or _as_python(None if is_default else [method.name for method in planned], options)
    rule = replace(rule, order=preferred_order(planned), counts_flips=is_default and has_terms)

    if out is None and not hosts.is_alone():
        raise InputError("Several hosts need `out`, a folder that they all can write to.")
    store, clock, leads = Store(temporary_folder() if out is None else Path(out)), Clock(), hosts.is_leader()
    hosts.check_same_data(fingerprint)
    store.check_usable(fingerprint)
    hosts.wait_for_all()
    with showing(progress and leads), store.locked() if leads else nullcontext():
        if leads:
            store.claim(fingerprint, command)
            with clock.timing("preparing data"):
                store.save_dataset(data)
        hosts.wait_for_all()
        with clock.timing("preparing data"):
            swapped, masked = _save_terms(store, data, pairs, planned) if pairs else (None, None)
        stored = store.with_terms(store.load_dataset(), swapped, masked)
        data = store.with_terms(data, swapped, masked)
        # How columns are encoded may change between releases, and all runs of a folder must get the same.
        schedule = Schedule(
            replace(data, inputs=stored.inputs) if data.inputs.depends_on_split else data,
            points,
            seed_list,
            store,
        )
        Sweep(store, RunKeys(fingerprint), clock, slots, retrain, _reporter(on_epoch)).train(schedule.runs)

        notes = [note for method in planned for note in method.notes]
        plan = Plan(
            schedule.methods(),
            rule.described(),
            command,
            seed_list,
            list(metrics),
            notes,
            swapped,
            masked,
            performance is None,
        )
        plan = replace(plan, rule=settled_rule(rule, store, plan, stored).described())
        codes = {method.name: Code.of(method.recipe.parts) for method in planned}
        evaluation = Evaluation(store, stored, plan, codes, user_metrics, refit=retrain and leads)
        if not leads:
            hosts.wait_for_all()  # for the leader to tune the post-hoc steps
            return _conclude(evaluation, clock, writes=False, views=False)
        results = _conclude(evaluation, clock, writes=True, views=out is not None)
        remove(store.retraining)
        write_json(store.root / "timings.json", results.timings)
        hosts.wait_for_all()
        return results


def report(
    folder: str | Path,
    *,
    select: str | None = None,
    metric: str | None = None,
    tolerance: float | None = None,
    performance: str | None = None,
    at: str | None = None,
    max_gap: float | str | None = None,
    blind: bool | None = None,
    code: Any = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> Results:
    """Open a result folder and write its views again, under another rule if one is given.

    Nothing is retrained, and the original data is not needed. Under the stored rule, neither is any code.

    Args:
        folder: What was `out` in `compare`.
        select: As in `compare`, and so are `metric`, `tolerance`, `performance`, `at`, `max_gap` and
            `blind`. Those that are left out stay as they were, and `"none"` clears `at` or `max_gap`.
        code: A list of your own modules, post-hoc steps and metrics. They are needed to tune steps
            under another rule, and to run a model that has them. A mapping gives metrics by name.
        out: A new folder for a copy of the report, the tables, the plots and the models. It holds no row's
            inputs, label or group, so it is the one to share.
        progress: Show progress on stderr.
    """
    store, given = Store(Path(folder)), Code.of(code)
    store.load_plan()  # refuses a folder that is not ours, before the lock is made in it
    changes: dict[str, Any] = {"select": select, "metric": metric, "tolerance": tolerance}
    changes |= {"performance": performance, "at": at, "max_gap": max_gap, "blind": blind}
    changes = {name: value for name, value in changes.items() if value is not None}
    changes |= {name: None for name in ("at", "max_gap") if _clears(changes.get(name))}
    if out is not None:
        check_copy(Path(out))
    with showing(progress), store.locked():
        plan = store.load_plan()
        dataset = store.with_terms(store.load_dataset(), plan.swapped, plan.masked)
        stored = Rule(**plan.rule)
        rule = replace(stored, **changes)
        rule.check(dataset, plan.metrics)
        check_stored_point(dataset, changes.get("at"))
        # Which model is recommended changes no model.
        same_rule = rule.for_models == stored.for_models
        if performance is not None:
            plan = replace(plan, chooses_measure=False)
        if not same_rule:
            rule = settled_rule(rule, store, plan, dataset)
            plan = replace(plan, methods=_with_current_steps(plan.methods))
        if rule != stored:
            first_command = plan.command.partition("\nfairjax report ")[0]
            command = f"{first_command}\nfairjax report {folder} {_as_flags(rule, stored)}"
            plan = replace(plan, rule=rule.described(), command=command)
        codes = {method["name"]: given for method in plan.methods}
        kept = store.load_metrics() if plan.metrics else {}
        kept = {name: values for name, values in kept.items() if same_rule or not given.metric(name)}
        metrics = UserMetrics(plan.metrics, given, kept)
        evaluation = Evaluation(store, dataset, plan, codes, metrics, same_rule)
        results = _conclude(evaluation, Clock(), writes=True, views=True)
        if out is not None:
            copy_report_files(store.folder, Path(out))
        return results


def _clears(option: Any) -> bool:
    return option is False or (isinstance(option, str) and option.strip().lower() == "none")


def _save_terms(store: Store, data: Dataset, pairs: Pairs, planned: list[Planned]) -> tuple[str, str | None]:
    """Keep the swapped texts and, if a method reads them, the masked ones. Returns their keys."""
    parts = [part for method in planned for part in method.recipe.all(Method)]
    trains_on_copies = any(is_user_part(part) or getattr(part, "swaps_terms", False) for part in parts)
    swapped = store.save_swapped(data, pairs, held_out_only=not trains_on_copies)
    return swapped, store.save_masked(data, pairs) if any(one.recipe.one(Mask) for one in planned) else None


def _outdated(plan: Plan) -> list[str]:
    pairs = zip(plan.methods, _with_current_steps(plan.methods), strict=True)
    if names := [stored["name"] for stored, current in pairs if stored != current]:
        return [
            f"These are the stored results of an earlier version of {listing(names)}. Run compare again to "
            "fit the current one, which trains nothing anew."
        ]
    return []


def _with_current_steps(methods: list[dict[str, Any]]) -> list[dict[str, Any]]:
    def current(point: dict[str, Any]) -> dict[str, Any]:
        return point | {"post_hoc": list(map(catalog.with_current_version, point["post_hoc"]))}

    return [method | {"points": list(map(current, method["points"]))} for method in methods]


def _in_precision(data: Dataset, asked: str, out: str | Path | None) -> Dataset:
    wanted = precisions(asked, all(hosts.gathered(hardware.has_bfloat16())))  # the hosts must agree
    offered = [inputs for one in wanted if (inputs := data.inputs.in_precision(one))]
    if not offered:
        raise InputError(
            "--encoder-precision acts where texts become fixed features. To train in bfloat16, take "
            "--set precision=bfloat16."
        )
    each = [data if inputs is data.inputs else replace(data, inputs=inputs) for inputs in offered]
    if out is None or len(each) == 1 or not Store(Path(out)).manifest_path.is_file():
        return each[0]
    begun = Store(Path(out)).manifest().get("data")
    return next((one for one in each if one.fingerprint() == begun), each[0])


def _conclude(evaluation: Evaluation, clock: Clock, writes: bool, views: bool) -> Results:
    store, plan, metrics = evaluation.store, evaluation.plan, evaluation.metrics
    with clock.timing("selecting"):
        outcomes = evaluation.outcomes()
        rule, notes = Rule(**plan.rule), [*plan.notes, *_outdated(plan)]
        comparison = Comparison(
            store.folder, plan.command, evaluation.dataset, rule, outcomes, metrics, notes
        )
        if plan.metrics:  # measured now, while the code is what it was
            _ = comparison.summary, comparison.runs
    if writes:
        store.save_plan(plan, metrics.kept)
    if views:
        with clock.timing("reporting"):
            write_report_files(comparison, [plan.methods, plan.rule])
    return Results(store.folder, plan.command, clock.seconds, comparison)


def _reporter(on_epoch: Callable[[dict[str, Any]], object] | None) -> Callable[[RunSpec, Monitor], None]:
    def report_epoch(run: RunSpec, monitor: Monitor) -> None:
        if on_epoch:
            names = {**run.label, "seed": run.seed, "fold": run.fold.number}
            on_epoch(names | history_row(len(monitor.history), monitor.history[-1]))

    return report_epoch


def _as_python(methods: list[str] | None, options: dict[str, Any]) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
    return f"fairjax.compare(data, {methods}, {arguments})"


def _as_flags(rule: Rule, before: Rule) -> str:
    """The flags of `fairjax report` that give this rule."""
    values = {name: getattr(rule, name) for name in ("select", "metric", "tolerance")}
    if not rule.switched and (rule.performance != "accuracy" or rule.performance != before.performance):
        values["performance"] = rule.performance
    for name in ("at", "max_gap"):
        if getattr(rule, name) or getattr(before, name):
            values[name] = getattr(rule, name) or "none"
    flags = [f"--{name.replace('_', '-')} {value}" for name, value in values.items()]
    if rule.blind or before.blind:
        flags.append("--blind" if rule.blind else "--no-blind")
    return " ".join(flags)
