"""From the arguments of `compare` to its runs, and to the plan that the store keeps."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from fairjax import catalog
from fairjax.catalog.defaults import default_methods
from fairjax.catalog.plan import (
    Planned,
    check_groups,
    check_size,
    find_row,
    first_stages,
    plan_methods,
    preferred_order,
    seeds_of,
)
from fairjax.data.dataset import Dataset, Fold
from fairjax.data.pairs import BUILT_IN, gendered_terms_matter, read_pairs, swapped_texts
from fairjax.evaluation.selection import Rule
from fairjax.evaluation.tables import setting_text
from fairjax.evaluation.user_metrics import UserMetrics
from fairjax.parts.code import Code
from fairjax.parts.method import Method, Trained
from fairjax.parts.posthoc import PostHoc
from fairjax.parts.recipe import Finetune, Mask, Recipe
from fairjax.parts.wrappers import is_user_part
from fairjax.store.codec import RESTATED, Plan
from fairjax.store.folder import Store
from fairjax.store.records import Record
from fairjax.system import hardware
from fairjax.system.compiled import new_revision
from fairjax.system.errors import InputError
from fairjax.text.embedding import precisions
from fairjax.text.terms import Pairs
from fairjax.train import hosts
from fairjax.train.spec import RunSpec, build_finetuning
from fairjax.train.sweep import Sweep

MOST_STAGES = 8


@dataclass(frozen=True)
class Request:
    """A comparison that has passed every check which needs no training."""

    data: Dataset
    methods: list[Planned]
    search: int | None
    seeds: list[int]
    rule: Rule
    chooses_measure: bool
    """Whether the user named no measure of performance."""
    pairs: Pairs | None
    metrics: UserMetrics
    command: str

    @cached_property
    def fingerprint(self) -> str:
        return self.data.fingerprint()


def planned(data: Dataset, options: dict[str, Any], out: str | Path | None) -> Request:
    """Check the arguments of `compare`, and fill in its default methods, rule and terms."""
    if not isinstance(data, Dataset):
        raise InputError("compare takes the result of fairjax.load(table, label=..., group=..., text=...).")
    if options["slots"] is not None and options["slots"] < 1:
        raise InputError(f"--slots must be at least 1, not {options['slots']}.")
    if out is None and not hosts.is_alone():
        raise InputError("Several hosts need `out`, a folder that they all can write to.")
    data = _in_precision(data, options["encoder_precision"], out)
    data = data if options["test"] else replace(data, hides_test=True)
    methods, search, swap, blind = (options[name] for name in ("methods", "search", "swap", "blind"))
    user_metrics, seeds = UserMetrics.of(options["metrics"]), seeds_of(options["seeds"])
    is_default = methods is None
    if blind is None:
        blind = is_default and not data.reads_group
    rule = Rule.asked(data, options | {"blind": blind})
    rule.check(data, user_metrics.names)
    user_metrics.try_out(data)
    if is_default and swap is None and (data.swapped or gendered_terms_matter(data)):
        swap = BUILT_IN
    has_terms = swap is not None and not says_none(swap)
    if methods is None:
        methods = default_methods(data.has_groups, bool(data.identities), has_terms, data.has_training_groups)
    rows = plan_methods(methods, options["settings"] or {}, data.inputs.finetune)
    check_groups(rows, data.has_groups, data.has_training_groups, bool(data.identities))
    if not has_terms and (needing := [row.name for row in rows if row.recipe.swaps_terms]):
        if says_none(swap):
            raise InputError(f"{needing[0]} needs terms to swap. Leave out --swap none.")
        swap, has_terms = BUILT_IN, True
    if (pairs := read_pairs(swap) if has_terms else None) and not data.swapped:
        swapped_texts(data, pairs)  # refuses pairs that change nothing, before any text is embedded
    check_size(rows, search, len(seeds), len(data.splits))

    quoted = {"settings": options["settings"], "search": search}
    quoted |= {"seeds": len(seeds) if np.ndim(options["seeds"]) == 0 else seeds} | rule.described()
    quoted |= {"performance": options["performance"], "swap": swap if isinstance(swap, str) else None}
    quoted["test"] = False if data.hides_test else None
    names = [row.name for row in rows]
    given = ", ".join(f"{name}={value!r}" for name, value in quoted.items() if value is not None)
    command = options["command"] or f"fairjax.compare(data, {None if is_default else names}, {given})"
    baseline = find_row(str(rule.baseline), names, "baseline")
    rule = replace(
        rule, order=preferred_order(rows), counts_flips=is_default and has_terms, baseline=baseline
    )
    for row in rows:  # so that mistakes show before any text is embedded
        for setting in row.points(search):
            _check_stages(data, row.recipe.with_values(setting))
    chooses_measure = options["performance"] is None
    return Request(data, rows, search, seeds, rule, chooses_measure, pairs, user_metrics, command)


def says_none(option: Any) -> bool:
    return option is False or (isinstance(option, str) and option.strip().lower() == "none")


def _in_precision(data: Dataset, asked: str, out: str | Path | None) -> Dataset:
    wanted = precisions(asked, all(hosts.gathered(hardware.has_bfloat16())))  # the hosts must agree
    offered = [inputs for one in wanted if (inputs := data.inputs.in_precision(one))]
    if not offered:
        raise InputError(
            "--encoder-precision acts where texts become fixed features. To train in bfloat16, take "
            "--set precision=bfloat16."
        )
    each = [data if inputs is data.inputs else replace(data, inputs=inputs) for inputs in offered]
    if out is None or len(each) == 1 or not (store := Store(Path(out))).manifest_path.is_file():
        return each[0]
    begun = store.manifest().get("data")
    return next((one for one in each if one.fingerprint() == begun), each[0])


def _check_stages(data: Dataset, recipe: Recipe, depth: int = 1) -> None:
    if depth > MOST_STAGES:
        raise InputError("Each first stage asks for another, without end. One must be a plain method.")
    build_finetuning(data, recipe.one(Finetune))  # refuses a layer that the encoder lacks
    for first in first_stages(recipe).values():
        _check_stages(data, first, depth + 1)


def train(request: Request, store: Store, sweep: Sweep) -> tuple[Plan, Dataset]:
    """Keep the data, and train the runs that the store lacks. Return the plan, and the data as stored."""
    data, rows = request.data, request.methods
    with sweep.clock.timing("preparing data"):
        if hosts.is_leader():
            store.claim(request.fingerprint, request.command)
            store.save_dataset(data)
        hosts.wait_for_all()
        parts = [part for row in rows for part in row.recipe.all(Method)]
        trains_on_swapped = any(is_user_part(part) or getattr(part, "swaps_terms", False) for part in parts)
        terms = store.save_terms(
            data, request.pairs, trains_on_swapped, any(row.recipe.one(Mask) for row in rows)
        )
    stored = replace(store.load_dataset(), hides_test=data.hides_test, **RESTATED.read(RESTATED.write(data)))
    bare = (replace(one, swapped=None, masked=None) for one in (stored, data))
    stored, data = (store.with_terms(one, *terms) for one in bare)
    if data.inputs.depends_on_split:  # a release may encode columns anew, and a folder's runs must agree
        data = replace(data, inputs=stored.inputs)

    methods = _with_runs(request, data, store)
    points = [point for method in methods for point in method["points"]]
    sweep.train([run for point in points for of_fold in point["runs"] for run in of_fold])
    for point in points:  # methods that share a base model have got the same keys
        point["runs"] = [[run.key for run in of_fold] for of_fold in point["runs"]]
    asked = request.rule.described(), request.command, request.seeds, list(request.metrics.names)
    notes = [note for row in rows for note in row.notes]
    return Plan(methods, *asked, notes, *terms, request.chooses_measure, data.hides_test), stored


def _with_runs(request: Request, data: Dataset, store: Store) -> list[dict[str, Any]]:
    """Return `Plan.methods`, with the runs in the place of their keys."""
    revision, fold_of = new_revision(), cache(lambda masks, number: Fold(data.as_read(masks), number))

    @lru_cache(maxsize=2)
    def read(run: RunSpec) -> Trained:
        return Record.load(store.run_path(run.key)).trained(
            run.seed, run.fold, Code(run.recipe.parts, revision)
        )

    def of_seeds(recipe: Recipe, number: int, method: str, setting: str) -> list[RunSpec]:
        fold, label = fold_of(bool(recipe.one(Mask)), number), {"method": method, "setting": setting}
        shared: dict[str, Any] = {}
        runs = [RunSpec(recipe, fold, seed, revision, label, shared, read=read) for seed in request.seeds]
        for name, first in first_stages(recipe).items():
            stages = of_seeds(first, number, f"{method} (first stage)", setting)
            for run, stage in zip(runs, stages, strict=True):
                run.first_stages[name] = stage
        return runs

    def point(row: Planned, setting: dict[str, Any]) -> dict[str, Any]:
        recipe = row.recipe.with_values(setting)
        steps = [catalog.describe_step(step, row.name) for step in recipe.all(PostHoc)]
        runs = [
            of_seeds(recipe, number, row.name, setting_text(setting)) for number in range(len(data.splits))
        ]
        return {"setting": setting, "post_hoc": steps, "runs": runs}

    return [
        {"name": row.name, "points": [point(row, setting) for setting in row.points(request.search)]}
        | ({"masks": True} if row.recipe.one(Mask) else {})
        for row in request.methods
    ]
