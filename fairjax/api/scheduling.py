"""From the planned methods to their runs, and from those to the plan that the store keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from fairjax import catalog
from fairjax.catalog.plan import Planned, first_stage
from fairjax.data.dataset import Dataset, Fold
from fairjax.evaluation.tables import setting_text
from fairjax.parts.code import Code
from fairjax.parts.method import Method, Trained
from fairjax.parts.posthoc import PostHoc
from fairjax.parts.recipe import Finetune, Mask, Recipe
from fairjax.store.folder import Store
from fairjax.store.records import Record
from fairjax.system.compiled import new_revision
from fairjax.system.errors import InputError
from fairjax.train.spec import RunSpec, build_finetuning

MOST_STAGES = 8


@dataclass(frozen=True)
class Point:
    """One setting of one method."""

    method: str
    setting: dict[str, Any]
    stages: tuple[Recipe, dict[str, Any]]
    """Its recipe, and in the same form the first stage of each method that has one."""


def points_of(data: Dataset, methods: Sequence[Planned], search: int | None) -> list[Point]:
    """This needs no inputs, so its mistakes show before any text is embedded."""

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
        """As `Plan.methods`, once the runs have their keys."""
        by_name: dict[str, list[dict[str, Any]]] = {}
        for point, runs in zip(self._points, self._runs, strict=True):
            steps = [catalog.describe_step(step, point.method) for step in point.stages[0].all(PostHoc)]
            keys = [[run.key for run in of_fold] for of_fold in runs]
            by_name.setdefault(point.method, []).append(
                {"setting": point.setting, "post_hoc": steps, "runs": keys}
            )
        marks = {point.method: {"masks": True} for point in self._points if point.stages[0].one(Mask)}
        return [{"name": name, "points": points} | marks.get(name, {}) for name, points in by_name.items()]

    def _of_seeds(
        self, stages: tuple[Recipe, dict[str, Any]], fold: int, method: str, setting: str
    ) -> list[RunSpec]:
        rows = self._fold(bool(stages[0].one(Mask)), fold)
        label, shared = {"method": method, "setting": setting}, dict[str, Any]()
        firsts = {
            name: self._of_seeds(own, fold, f"{method} (first stage)", setting)
            for name, own in stages[1].items()
        }
        return [
            RunSpec(stages[0], rows, seed, self._revision, label, shared, {name: runs[n] for name, runs in firsts.items()}, self._read)
            for n, seed in enumerate(self._seeds)
        ]

    def _trained(self, run: RunSpec) -> Trained:
        record = Record.load(self._store.run_path(run.key))
        return record.trained(run.seed, run.fold, Code(run.recipe.parts, self._revision))
