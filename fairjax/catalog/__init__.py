"""The map from the names of methods to their parts and default grids. Each entry stands beside its class."""

import importlib
import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any

from fairjax import methods, posthoc
from fairjax.parts.code import Code
from fairjax.parts.posthoc import PostHoc, is_tuned
from fairjax.parts.recipe import Cells, Gate
from fairjax.parts.settings import (
    Combination,
    Entry,
    Part,
    implied_values,
    member,
    plain_values,
    stated_values,
)
from fairjax.parts.wrappers import is_user_part
from fairjax.system.errors import InputError, unknown

# The grid that every method shares.
BASE_GRID: dict[str, tuple[Any, ...]] = {"lr": (3e-4, 1e-3)}
FINETUNING_GRID: dict[str, tuple[Any, ...]] = {"epochs": (4,), "patience": (2,), "batch_size": (32,)}


def _entries() -> dict[str, Entry]:
    found = (pkgutil.iter_modules(one.__path__, f"{one.__name__}.") for one in (methods, posthoc))
    names = ["fairjax.parts.recipe", "fairjax.parts.posthoc", *(one.name for some in found for one in some)]
    each = (getattr(importlib.import_module(name), "ENTRIES", {}) for name in names)
    return {name: entry for entries in each for name, entry in entries.items()}


CATALOG = _entries()


def resolve(method: Combination) -> list[tuple[str, Combination]]:
    """Return each term's name, with its parts and its grid."""
    terms = []
    for term in method.terms:
        if isinstance(term, str) and term.lower() not in CATALOG:
            raise unknown("method", term, CATALOG)
        entry = CATALOG[term.lower()].method if isinstance(term, str) else term
        terms.append((term.lower() if isinstance(term, str) else term.name, Combination.of(entry)))
    return terms


def join(name: str, parts: Iterable[Part]) -> tuple[Part, ...]:
    """Return the parts in the order in which they apply, or raise an InputError if they conflict."""
    joined: list[Part] = []
    for part in parts:
        if isinstance(part, Gate | Cells) and part in joined:  # some steps bring their own
            continue
        for other in joined:
            reason = part.excludes.get(other.name) or other.excludes.get(part.name)
            if part.role and part.role == other.role:
                reason = f"two of its parts both {part.role}"
            elif part.name == other.name:
                reason = f"it has {part.name} twice"
            if reason:
                raise InputError(f"{name} makes no sense: {reason}.")
        joined.append(part)
    return tuple(sorted(joined, key=lambda part: (member(part, "rank"), part.name)))


def describe_step(step: PostHoc, method: str) -> dict[str, Any]:
    """Describe a step for the plan. A user's is opaque, so its results belong to one method."""
    if is_user_part(step):
        facts = {"class": type(step).__name__, "tuned": is_tuned(step), "method": method}
        return {"name": step.name, "values": plain_values(step)} | facts
    return with_current_version({"name": step.name, "values": stated_values(step)})


def with_current_version(described: Mapping[str, Any]) -> dict[str, Any]:
    """Return a step of a stored plan, as this release would fit it."""
    version = 0 if "class" in described else _built_in_step(described["name"]).version
    return {**described, "version": version} if version else dict(described)


def find_step(described: Mapping[str, Any], code: Code) -> PostHoc:
    if "class" in described:
        return code.step(described["name"], described["class"], described["values"])
    step = _built_in_step(described["name"])
    return step.with_values(implied_values(step) | described["values"])


def _built_in_step(name: str) -> PostHoc:
    parts = (part for entry in CATALOG.values() for part in Combination.of(entry.method).parts)
    return next(part for part in parts if isinstance(part, PostHoc) and part.name == name)
