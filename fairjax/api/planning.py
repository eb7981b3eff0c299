"""From the arguments of `compare` to its runs, and to the plan that the store keeps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from typing import Any

import numpy as np

from fairjax import catalog
from fairjax.catalog.defaults import default_methods
from fairjax.catalog.plan import (
    Planned,
    check_groups,
    check_size,
    check_training_groups,
    find_row,
    first_stage,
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
from fairjax.store.codec import Plan
from fairjax.store.folder import Store
from fairjax.store.records import Record
from fairjax.system.compiled import new_revision
from fairjax.system.errors import InputError
from fairjax.text.terms import Pairs
from fairjax.train.spec import RunSpec, build_finetuning

MOST_STAGES = 8


@dataclass(frozen=True)
class Point:
    """One setting of one method."""

    method: str
    setting: dict[str, Any]
    stages: tuple[Recipe, dict[str, Any]]
    """Its recipe, and in the same form the first stage of each method that has one."""


@dataclass(frozen=True)
class Request:
    """A comparison that has passed every check which needs no training."""

    data: Dataset
    methods: list[Planned]
    points: list[Point]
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

    @property
    def masks(self) -> bool:
        return any(method.recipe.one(Mask) for method in self.methods)

    @property
    def trains_on_swapped(self) -> bool:
        """Whether a method may read the swapped copies of the training texts."""
        parts = [part for method in self.methods for part in method.recipe.all(Method)]
        return any(is_user_part(part) or getattr(part, "swaps_terms", False) for part in parts)

    def plan(self, schedule: "Schedule", swapped: str | None, masked: str | None) -> Plan:
        """Return what the store keeps, once the runs have their keys."""
        notes = [note for method in self.methods for note in method.notes]
        asked = self.rule.described(), self.command, self.seeds, list(self.metrics.names)
        terms = swapped, masked
        return Plan(schedule.methods(), *asked, notes, *terms, self.chooses_measure, self.data.hides_test)


def planned(data: Dataset, options: dict[str, Any]) -> Request:
    """Check the arguments of `compare`, and fill in its default methods, rule and terms."""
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
    if not data.has_groups:
        check_groups(rows)
    if not data.has_training_groups:
        check_training_groups(rows, bool(data.identities))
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
    points, chooses_measure = _points(data, rows, search), options["performance"] is None
    return Request(data, rows, points, seeds, rule, chooses_measure, pairs, user_metrics, command)


def says_none(option: Any) -> bool:
    return option is False or (isinstance(option, str) and option.strip().lower() == "none")


def _points(data: Dataset, methods: Sequence[Planned], search: int | None) -> list[Point]:
    """List every setting of every method. Mistakes show here, before any text is embedded."""

    def stages(recipe: Recipe, depth: int = 1) -> tuple[Recipe, dict[str, Any]]:
        if depth > MOST_STAGES:
            raise InputError("Each first stage asks for another, without end. One must be a plain method.")
        build_finetuning(data, recipe.one(Finetune))  # refuses a layer that the encoder lacks
        firsts = {method.name: first_stage(recipe, method) for method in recipe.all(Method)}
        return recipe, {name: stages(first, depth + 1) for name, first in firsts.items() if first}

    return [
        Point(method.name, setting, stages(method.recipe.with_values(setting)))
        for method in methods
        for setting in method.points(search)
    ]


class Schedule:
    """Every run of a comparison. Methods that share a base model get the same keys, once keys are given."""

    def __init__(self, data: Dataset, points: Sequence[Point], seeds: Sequence[int], store: Store):
        self._points, self._seeds, self._store, self._revision = points, seeds, store, new_revision()
        self._read = lru_cache(maxsize=2)(self._trained)
        self._fold = cache(lambda masks, number: Fold(data.as_read(masks), number))
        folds = range(len(data.splits))
        self._runs = [
            [self._of_seeds(point.stages, fold, point.method, setting_text(point.setting)) for fold in folds]
            for point in points
        ]

    @property
    def runs(self) -> list[RunSpec]:
        return [run for of_point in self._runs for of_fold in of_point for run in of_fold]

    def methods(self) -> list[dict[str, Any]]:
        """Return `Plan.methods`, once the runs have their keys."""
        by_name: dict[str, list[dict[str, Any]]] = {}
        for point, runs in zip(self._points, self._runs, strict=True):
            steps = [catalog.describe_step(step, point.method) for step in point.stages[0].all(PostHoc)]
            keys = [[run.key for run in of_fold] for of_fold in runs]
            described = {"setting": point.setting, "post_hoc": steps, "runs": keys}
            by_name.setdefault(point.method, []).append(described)
        marks = {point.method: {"masks": True} for point in self._points if point.stages[0].one(Mask)}
        return [{"name": name, "points": points} | marks.get(name, {}) for name, points in by_name.items()]

    def _of_seeds(
        self, stages: tuple[Recipe, dict[str, Any]], fold: int, method: str, setting: str
    ) -> list[RunSpec]:
        rows = self._fold(bool(stages[0].one(Mask)), fold)
        label, shared = {"method": method, "setting": setting}, dict[str, Any]()
        first = partial(self._of_seeds, fold=fold, method=f"{method} (first stage)", setting=setting)
        firsts, runs = {name: first(staged) for name, staged in stages[1].items()}, []
        for n, seed in enumerate(self._seeds):
            of_seed = {name: each[n] for name, each in firsts.items()}
            runs.append(RunSpec(stages[0], rows, seed, self._revision, label, shared, of_seed, self._read))
        return runs

    def _trained(self, run: RunSpec) -> Trained:
        record = Record.load(self._store.run_path(run.key))
        return record.trained(run.seed, run.fold, Code(run.recipe.parts, self._revision))
