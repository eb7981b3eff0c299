"""From methods and settings as the user wrote them to the recipes to train."""

import itertools
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fairjax import catalog
from fairjax.catalog.defaults import preference, terms_of
from fairjax.parts.method import Method, Stage
from fairjax.parts.posthoc import PostHoc
from fairjax.parts.recipe import Finetune, GivenModel, Recipe, Training
from fairjax.parts.settings import (
    Combination,
    Joinable,
    Part,
    Setting,
    Space,
    as_axis,
    key_of,
    overrides,
    settings_of,
)
from fairjax.parts.wrappers import Module, Optimizer
from fairjax.system.errors import InputError, listing, unknown

Methods = str | Joinable | Sequence[Any] | Mapping[str, Any]
# From 5e-5 to 4e-4, the usual rate of Hu et al. (2022).
ADAPTER_RATE_FACTOR = 8


@dataclass
class Planned:
    """One row of the table: a method and the axes of its grid."""

    name: str
    recipe: Recipe
    grid: dict[str, tuple[Any, ...]]
    aliases: dict[str, str]
    """Keys by the name of a method in the sum: `dadv.strength` for `adv.strength`."""
    fixed: set[str]
    """Keys whose values the user gave, and which a random search therefore keeps to."""
    notes: list[str] = field(default_factory=list)
    terms: Sequence[str] = ()
    """The catalogue's names in its sum. A part of the user's stands as an empty one."""
    spaces: dict[str, Space] = field(default_factory=dict)
    """The ranges that the user gave in place of values."""

    @property
    def unused(self) -> dict[str, str]:
        """The training settings that a user's part takes the place of, each with the reason."""
        unused, optimizer = {}, self.recipe.one(Optimizer)
        if module := self.recipe.one(Module):
            keys = ["width", "depth", "activation", *([] if self.recipe.one(Finetune) else ["precision"])]
            unused = dict.fromkeys(keys, f"the module {module.name} takes the place of the MLP")
        if optimizer:
            unused["schedule"] = f"the optimiser {optimizer.name} sets its own rate"
        if optimizer and not optimizer.rate_name:
            reason = f"the optimiser {optimizer.name} has no argument lr"
            unused |= {"lr": reason, "weight_decay": reason}
        return unused

    @property
    def settings(self) -> dict[str, Setting]:
        each = {
            key_of(part, name): one for part in self.recipe.parts for name, one in settings_of(part).items()
        }
        return {key: one for key, one in each.items() if key not in self.unused}

    def meanings(self, key: str) -> set[str]:
        """Return the settings that a key may stand for."""
        if key in self.unused:  # the user's part may have such a setting, but an adversary's is not meant
            replacing = (*self.recipe.all(Module), *self.recipe.all(Optimizer))
            return {key_of(part, key) for part in replacing if key in settings_of(part)}
        spellings = (key, self.aliases.get(key))
        return {one for one in self.settings if one in spellings or one.endswith(f".{key}")}

    def set_axis(self, key: str, values: Any) -> None:
        values, one = as_axis(values), self.settings[key]
        self.spaces.pop(key, None)
        if len(values) == 1 and isinstance(values[0], Space):
            self.spaces[key], values = values[0], values[0].grid(whole=one.kind is int)
        axis = tuple(dict.fromkeys(one.parse(key, value) for value in values))
        if any(map(callable, values)) and len(axis) < len(values):
            raise InputError(
                f"The functions of {key} need different names, by which the tables tell them apart."
            )
        if not axis:
            raise InputError(f"{key} has no values.")
        self.grid[key] = axis

    def points(self, search: int | None) -> list[dict[str, Any]]:
        """Return the settings to try, each with its keys in sorted order."""
        if search is None:
            keys = sorted(self.grid)
            axes = [self.grid[key] for key in keys]
            points = [dict(zip(keys, values, strict=True)) for values in itertools.product(*axes)]
        else:
            spaces = {
                key: one.search for key, one in self.settings.items() if one.search and key not in self.fixed
            }
            spaces |= self.spaces
            keys = sorted(spaces.keys() | self.grid.keys())
            drawn = [tuple((key, self._draw(key, spaces.get(key), n)) for key in keys) for n in range(search)]
            points = [dict(point) for point in dict.fromkeys(drawn)]
        return list(map(self._with_adapter_rate, points))

    def _with_adapter_rate(self, point: dict[str, Any]) -> dict[str, Any]:
        """Raise the transformer's learning rate where LoRA's adapters train, unless the user gave it."""
        if not point.get("finetune.lora") or "finetune.lr" in self.fixed:
            return point
        rate = float(f"{ADAPTER_RATE_FACTOR * point.get('finetune.lr', Finetune().lr):.3g}")
        return dict(sorted((point | {"finetune.lr": rate}).items()))

    def _draw(self, key: str, space: Space | None, number: int) -> Any:
        # Seeded by the key alone: methods get the same draws, and a longer search extends a shorter.
        rng, one = np.random.default_rng([zlib.crc32(key.encode()), number]), self.settings[key]
        if space:
            return space.draw(rng, whole=one.kind is int)
        return self.grid[key][rng.integers(len(self.grid[key]))]


def plan_methods(methods: Methods, settings: Mapping[str, Any], finetune: bool) -> list[Planned]:
    """Return a row for each method. `standard` is always there, because every selection refers to it."""
    named = _named(methods)
    if "standard" not in named:
        named = {"standard": Combination.of("standard"), **named}
    rows = [plan_method(name, method, finetune) for name, method in named.items()]
    apply_settings(rows, settings)
    return rows


def find_row(given: str, names: Sequence[str], role: str) -> str:
    """Return the row that a user names, in any letter case and with the terms of a sum in any order."""
    if alike := [name for name in names if terms_of(name) == terms_of(given)]:
        return given if given in alike else alike[0]
    raise unknown(role, given, names)


def preferred_order(rows: Sequence[Planned]) -> tuple[str, ...]:
    """Return the ranked methods in the order of preference. The baseline has the rank of `standard`."""
    places = {row.name: preference(["standard"] if row.name == "standard" else row.terms) for row in rows}
    ranked = {name: place for name, place in places.items() if place is not None}
    return tuple(sorted(ranked, key=ranked.__getitem__))


def check_groups(rows: Sequence[Planned], disjoint: bool, in_training: bool, has_identities: bool) -> None:
    """Refuse the methods that need `disjoint` groups, or groups `in_training`, for data that lacks them."""

    def check(able: list[str], refusal: str, note: str) -> None:
        for row in rows:
            needing = [term for term in row.terms if term and term not in able]
            needing += [f"The module {part.name}" for part in row.recipe.all(Module) if part.reads_group]
            if needing:
                raise InputError(f"{needing[0]} needs {refusal} {listing(able, 30)}.")
            if "" in row.terms:
                row.notes.append(note.format(row.name))

    on_identities = [name for name, entry in catalog.CATALOG.items() if not entry.uses_groups]
    if not disjoint:
        refusal = "disjoint groups, and identities may overlap. Give --group too, or take one of"
        check(
            on_identities, refusal, "There are identities but no groups, so to {} all rows are in one group."
        )
    if not in_training:
        able = [
            name
            for name, entry in catalog.CATALOG.items()
            if not entry.trains_on_groups or (has_identities and name in on_identities)
        ]
        refusal = "the groups of training rows, and none has one. These methods do without:"
        check(able, refusal, "No training row has a group, so {} finds batch.group_known false in all.")


def _named(methods: Methods) -> dict[str, Combination]:
    if isinstance(methods, Mapping):
        pairs = [(str(name), Combination.of(method)) for name, method in methods.items()]
    else:
        items = methods.split(",") if isinstance(methods, str) else as_axis(methods)
        pairs = [(method.name, method) for method in map(Combination.of, items)]
    names = [name.casefold() for name, _ in pairs]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"Each method needs a name of its own, but {listing(repeated)} appears twice.")
    return {"standard" if name.casefold() == "standard" else name: method for name, method in pairs}


def plan_method(name: str, method: Combination, finetune: bool) -> Planned:
    terms = catalog.resolve(method)
    base: list[Part] = [Training(), Finetune()] if finetune else [Training()]
    is_trained = not any(isinstance(part, GivenModel) for part in method.parts)
    parts = catalog.join(
        name, (base if is_trained else []) + [part for _, entry in terms for part in entry.parts]
    )
    aliases = {
        f"{term}.{field}": key_of(part, field)
        for term, entry in [("training", Combination.of(base[0])), *terms]
        for part in entry.parts
        for field in settings_of(part)
    }
    row = Planned(name, Recipe(parts), {}, aliases, set(method.grid))
    row.terms = [term.lower() if isinstance(term, str) else "" for term in method.terms]
    shared = catalog.FINETUNING_GRID if finetune else catalog.BASE_GRID
    row.fixed |= set(shared) if finetune else set()
    entries = [entry.grid for _, entry in terms]
    # Fine-tuning cannot afford a recipe's epochs.
    for grid in (*entries, shared, method.grid) if finetune else (shared, *entries, method.grid):
        for key, values in grid.items():
            if key not in row.unused and (is_trained or grid is not shared):
                row.set_axis(key, values)
    return row


def apply_settings(rows: list[Planned], settings: Mapping[str, Any]) -> None:
    # What is set for one row wins over what is set for all.
    for key in sorted(settings, key=lambda key: ":" in key):
        apply_setting(rows, key, settings[key])
    _note_idle_settings(rows)


def apply_setting(rows: list[Planned], given: str, values: Any) -> None:
    name, _, key = (part.strip() for part in given.rpartition(":"))
    chosen = [row for row in rows if not name or terms_of(row.name) == terms_of(name)]
    if not chosen:
        raise unknown("method in --set", name, [row.name for row in rows])
    meanings = {meaning for row in chosen for meaning in row.meanings(key)}
    meanings = {key} if key in meanings else meanings
    if len(meanings) > 1:
        raise InputError(f"The setting {key!r} is ambiguous. Write one of {listing(sorted(meanings))}.")
    if not meanings:
        if not (unused := [row for row in chosen if key in row.unused]):
            raise unknown("setting", key, dict.fromkeys(key for row in chosen for key in row.settings))
        unused[0].notes.append(
            f"The setting {key} has no effect on {unused[0].name}: {unused[0].unused[key]}."
        )
    for row, meaning in itertools.product(chosen, meanings):
        if meaning in row.meanings(key):
            row.set_axis(meaning, values)
            row.fixed.add(meaning)


def _note_idle_settings(rows: list[Planned]) -> None:
    """Note each given setting that another switches off in every row."""
    conditions = {key: one.acts_if for row in rows for key, one in row.settings.items() if one.acts_if}
    for key, (other, is_on) in conditions.items():
        having = [row for row in rows if key in row.fixed and other in row.settings]
        values = [value for row in having for value in row.grid.get(other, [row.recipe.values()[other]])]
        if values and len(having) == sum(key in row.fixed for row in rows) and not any(map(is_on, values)):
            having[0].notes.append(f"The setting {key} has no effect while {other} is {values[0]}.")


MOST_RUNS = 20_000


def check_size(rows: Sequence[Planned], search: int | None, seeds: int, folds: int) -> None:
    if search is not None:
        _check_count("--search", search)
    runs = sum(search or math.prod(map(len, row.grid.values())) for row in rows) * seeds * folds
    if runs > MOST_RUNS:
        raise InputError(
            f"That is {runs:,} runs, and the limit is {MOST_RUNS:,}. Use fewer values, seeds or folds, "
            "or draw from the grid with --search."
        )


def seeds_of(seeds: int | Iterable[int]) -> list[int]:
    """Return the list of seeds. A count stands for the seeds 0, 1, ..."""
    if not isinstance(seeds, Iterable):
        _check_count("--seeds", seeds)
        if seeds > MOST_RUNS:
            raise InputError(
                f"--seeds {seeds} asks for that many runs per setting, and the limit is {MOST_RUNS:,}."
            )
        return list(range(seeds))
    listed = list(seeds)
    if not listed or not all(isinstance(seed, int | np.integer) and 0 <= seed < 2**31 for seed in listed):
        raise InputError(
            f"--seeds is a count, or a list of whole numbers from 0 to {2**31 - 1:,}, not {listed}."
        )
    if len(set(listed)) < len(listed):
        raise InputError(f"--seeds has a seed twice, which would count one run as two: {listed}.")
    return list(map(int, listed))


def _check_count(name: str, count: Any) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {count!r}.")


def first_stages(recipe: Recipe) -> dict[str, Recipe]:
    """Return the recipe of the run that each two-stage method reads, by the method's name."""
    stages = ((one, one.first_stage()) for one in recipe.all(Method) if overrides(one, Method, "first_stage"))
    return {method.name: _recipe_of(stage, method, recipe) for method, stage in stages if stage is not None}


def _recipe_of(stage: Stage, method: Method, recipe: Recipe) -> Recipe:
    if not isinstance(stage, Stage):
        raise InputError(
            f"first_stage of {method.name} must return a fairjax.Stage, not {type(stage).__name__}."
        )
    name, wanted = f"the first stage of {method.name}", Combination.of(stage.method)
    planned = plan_method(name, wanted, finetune=False)
    if planned.recipe.all(PostHoc):
        raise InputError(f"A post-hoc step cannot be part of {name}.")
    added = [part for part in planned.recipe.parts if not isinstance(part, Training)]
    kept = [
        part
        for part in recipe.parts
        if not isinstance(part, Method | PostHoc) and not any(type(other) is type(part) for other in added)
    ]
    inherited = catalog.BASE_GRID.keys() - wanted.grid.keys()
    grid = {key: values for key, values in planned.grid.items() if key not in inherited}
    row = replace(planned, recipe=Recipe(catalog.join(name, kept + added)), grid=grid)
    apply_settings([row], stage.settings)
    if several := [key for key, values in row.grid.items() if len(values) > 1]:
        raise InputError(f"One value of {several[0]} is needed for {name}. Give it in the Stage's settings.")
    return row.recipe.with_values(row.points(None)[0])
