"""`fairjax.report`: evaluating a result folder again, without training."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairjax import catalog
from fairjax.api.comparing import evaluated
from fairjax.api.planning import says_none
from fairjax.api.rerun import restate_script
from fairjax.api.results import Results
from fairjax.api.studies import MultiLabelResults, Several, Study, finish
from fairjax.catalog.plan import find_row
from fairjax.data.dataset import Dataset
from fairjax.data.loading import check_stored_point
from fairjax.evaluation.imbalance import settled_rule
from fairjax.evaluation.outcomes import Selector
from fairjax.evaluation.selection import Rule
from fairjax.evaluation.study import LABEL
from fairjax.evaluation.user_metrics import UserMetrics
from fairjax.parts.code import Code
from fairjax.reporting.files import check_copy, copy_report_files
from fairjax.store.codec import Plan
from fairjax.store.folder import Store
from fairjax.system.errors import listing
from fairjax.system.progress import Clock, showing

# What follows the first command, in the one that a report quotes.
AGAIN = "\nfairjax report "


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
    baseline: str | None = None,
    code: Any = None,
    out: str | Path | None = None,
    progress: bool = True,
) -> Any:
    """Open a result folder and write its report, tables and models again, under another rule if one is given.

    Nothing is retrained, and the original data is not needed. Under the stored rule, neither is any code.

    Args:
        folder: What was `out` in `compare`.
        select: As in `compare`, and so are `metric`, `tolerance`, `performance`, `at`, `max_gap`,
            `blind` and `baseline`. Those that are left out stay as they were, and `"none"` clears `at` or
            `max_gap`.
        code: A list of your own modules, post-hoc steps and metrics. They are needed to tune steps
            under another rule, and to run a model that has them. A mapping gives metrics by name.
        out: A new folder for a copy of the report, the tables, the plots and the models. It holds no row's
            inputs, label or group, so it is the one to share.
        progress: Show progress on stderr.
    """
    options = {name: value for name, value in locals().items() if name not in ("folder", "out")}
    store, given = Store(Path(folder)), Code.of(code)
    if "tasks" in store.manifest():
        return _report_tasks(store, options, out)
    store.load_plan()  # refuses a folder that is not ours, before the lock is made in it
    changes = _changes(options)
    if out is not None:
        check_copy(Path(out))
    with showing(progress), store.locked():
        plan = store.load_plan()
        dataset = store.planned_dataset(plan)
        if baseline is not None:
            changes["baseline"] = find_row(baseline, [method["name"] for method in plan.methods], "baseline")
        stored = Rule.read(plan.rule)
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
            command = f"{plan.command.partition(AGAIN)[0]}{AGAIN}{folder} {_as_flags(rule, stored)}"
            plan = replace(plan, rule=rule.described(), command=command)
        selector = _selector(store, dataset, plan, given, same_rule)
        results = evaluated(selector, Clock(), saves_plan=True, writes_report=True, notes=_outdated(plan))
        restate_script(store.folder, changes)
        if out is not None:
            copy_report_files(store.folder, Path(out))
        return results


def _changes(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options of the rule that were given, with None for those that are cleared."""
    changes = {
        name: one for name, one in options.items() if one is not None and name not in ("code", "progress")
    }
    return changes | {name: None for name in ("at", "max_gap") if says_none(changes.get(name))}


def _report_tasks(store: Store, options: dict[str, Any], out: str | Path | None) -> Several:
    if out is not None:
        check_copy(Path(out))
    with showing(options["progress"]), store.locked():
        manifest = store.manifest()
        folders = {name: Path(inner).name for name, inner in manifest["tasks"].items()}
        results = {name: report(store.folder / inner, **options) for name, inner in folders.items()}
        first = next(iter(results.values()))
        command = manifest["command"].partition(AGAIN)[0]
        if flags := first.command.partition(AGAIN)[2]:
            command += AGAIN + flags.replace(str(first.folder), str(store.folder), 1)
        record = finish(store, manifest["data"], results, command)
        restate_script(store.folder, _changes(options))
        if out is not None:
            copy_report_files(store.folder, Path(out), folders.values())
    return (MultiLabelResults if record.key == LABEL else Study)(store.folder, results, record)


def stored_results(store: Store, code: Any) -> Results:
    """Return a folder's results under its stored rule, and leave its report files as they are."""
    selector = _selector(store, store.planned_dataset(plan := store.load_plan()), plan, Code.of(code), True)
    return evaluated(selector, Clock(), saves_plan=False, writes_report=False)


def _selector(store: Store, dataset: Dataset, plan: Plan, code: Code, same_rule: bool) -> Selector:
    """Return the selector of stored runs. Under another rule, the user's metrics are measured again."""
    kept = store.load_metrics() if plan.metrics else {}
    kept = {name: values for name, values in kept.items() if same_rule or not code.metric(name)}
    codes = {method["name"]: code for method in plan.methods}
    return Selector(store, dataset, plan, codes, UserMetrics(plan.metrics, code, kept), same_rule)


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


def _as_flags(rule: Rule, before: Rule) -> str:
    """Return the flags of `fairjax report` that give this rule."""
    values = {name: getattr(rule, name) for name in ("select", "metric", "tolerance")}
    if not rule.switched and (rule.performance != "accuracy" or rule.performance != before.performance):
        values["performance"] = rule.performance
    for name in ("at", "max_gap"):
        if getattr(rule, name) or getattr(before, name):
            values[name] = getattr(rule, name) or "none"
    if rule.baseline != "standard" or before.baseline != "standard":
        values["baseline"] = shlex.quote(rule.baseline)
    flags = [f"--{name.replace('_', '-')} {value}" for name, value in values.items()]
    if rule.blind or before.blind:
        flags.append("--blind" if rule.blind else "--no-blind")
    return " ".join(flags)
