"""From methods and settings as the user wrote them to the recipes to train."""

import itertools
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairjax import catalog
from fairjax.core.parts import Combination, Joinable, Part, Setting, as_axis
from fairjax.core.recipe import Finetune, Recipe, Training
from fairjax.system.errors import InputError, listing, unknown

MOST_RUNS = 20_000

Methods = str | Joinable | Sequence[Any] | Mapping[str, Any]


@dataclass
class Planned:
    """One row of the table: a method and the axes of its grid."""

    name: str
    recipe: Recipe
    grid: dict[str, tuple[Any, ...]]
    aliases: dict[str, str]
    """The other ways to write each key: `dadv.strength` and `strength` for `adv.strength`."""
    fixed: set[str]
    """Keys whose values the user gave, and which a random search therefore keeps to."""

    @property
    def settings(self) -> dict[str, Setting]:
        return {part.key(field): one for part in self.recipe.parts for field, one in part.settings().items()}

    def set(self, key: str, values: Any) -> None:
        axis = tuple(dict.fromkeys(self.settings[key].parse(key, value) for value in as_axis(values)))
        if not axis:
            raise InputError(f"{key} has no values.")
        self.grid[key] = axis

    def points(self, search: int | None) -> list[dict[str, Any]]:
        """The settings to try, each with its keys in sorted order."""
        if search is None:
            keys = sorted(self.grid)
            axes = [self.grid[key] for key in keys]
            return [dict(zip(keys, values, strict=True)) for values in itertools.product(*axes)]
        searched = {key for key, one in self.settings.items() if one.search and key not in self.fixed}
        keys = sorted(searched | self.grid.keys())
        drawn = [tuple((key, self._draw(key, key in searched, n)) for key in keys) for n in range(search)]
        return [dict(point) for point in dict.fromkeys(drawn)]

    def _draw(self, key: str, searched: bool, number: int) -> Any:
        # Seeded by the key alone: methods get the same draws, and a longer search extends a shorter.
        rng, one = np.random.default_rng([zlib.crc32(key.encode()), number]), self.settings[key]
        if searched and one.search:
            return one.search.draw(rng, whole=one.kind is int)
        return self.grid[key][rng.integers(len(self.grid[key]))]


def plan_methods(methods: Methods | None, settings: Mapping[str, Any], finetune: bool) -> list[Planned]:
    """`standard` is always there, because every selection refers to it."""
    named = _named(catalog.DEFAULT_METHODS if methods is None else methods)
    if "standard" not in named:
        named = {"standard": Combination.of("standard"), **named}
    rows = [_row(name, method, finetune) for name, method in named.items()]
    # What is set for one row wins over what is set for all.
    for key in sorted(settings, key=lambda key: ":" in key):
        _apply(rows, key, settings[key])
    return rows


def check_size(rows: Sequence[Planned], search: int | None, seeds: int, folds: int) -> None:
    for name, count in (("--seeds", seeds), ("--search", search)):
        if count is not None and (not isinstance(count, int | np.integer) or count < 1):
            raise InputError(f"{name} must be a whole number of at least 1, not {count!r}.")
    runs = sum(search or math.prod(map(len, row.grid.values())) for row in rows) * seeds * folds
    if runs > MOST_RUNS:
        raise InputError(
            f"That is {runs:,} runs, and the limit is {MOST_RUNS:,}. Use fewer values, seeds or folds, "
            "or draw from the grid with --search."
        )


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


def _row(name: str, method: Combination, finetune: bool) -> Planned:
    terms = catalog.resolve(method)
    base: list[Part] = [Training(), Finetune()] if finetune else [Training()]
    parts = catalog.join(name, base + [part for _, entry in terms for part in catalog.parts_of(entry)])
    aliases = {
        alias: part.key(field)
        for term, entry in terms
        for part in catalog.parts_of(entry)
        for field in part.settings()
        for alias in (f"{term}.{field}", field)
    }
    row = Planned(name, Recipe(parts), {}, aliases, set(method.grid))
    row.aliases |= {key: key for key in row.settings}
    shared = catalog.FINETUNING_GRID if finetune else catalog.BASE_GRID
    row.fixed |= set(shared) if finetune else set()
    for grid in (shared, *(entry.grid for _, entry in terms), method.grid):
        for key, values in grid.items():
            row.set(key, values)
    return row


def _apply(rows: list[Planned], given: str, values: Any) -> None:
    name, _, key = (part.strip() for part in given.rpartition(":"))
    chosen = [row for row in rows if not name or _terms(row.name) == _terms(name)]
    if not chosen:
        raise unknown("method in --set", name, [row.name for row in rows])
    meanings = {
        meaning
        for row in chosen
        for meaning in row.settings
        if meaning == row.aliases.get(key) or (key not in row.settings and meaning.endswith(f".{key}"))
    }
    if not meanings:
        raise unknown("setting", key, dict.fromkeys(key for row in chosen for key in row.settings))
    if len(meanings) > 1:
        raise InputError(f"The setting {key!r} is ambiguous. Write one of {listing(sorted(meanings))}.")
    for row in chosen:
        if key in row.aliases:
            row.set(row.aliases[key], values)
            row.fixed.add(row.aliases[key])


def _terms(name: str) -> list[str]:
    return sorted(term.strip().lower() for term in name.split("+"))
