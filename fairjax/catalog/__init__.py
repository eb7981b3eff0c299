"""The only map from the names of methods to their parts and default grids."""

from collections.abc import Iterable
from typing import Any

from fairjax.catalog import balancing, mixing, penalties, post_hoc, reweighting
from fairjax.catalog.entry import Entry
from fairjax.core.parts import Combination, Part
from fairjax.core.recipe import Gate
from fairjax.posthoc.base import PostHoc
from fairjax.system.errors import InputError, unknown

DEFAULT_METHODS = ("standard", "rw-eo", "leace", "thresholds", "gate+rw-eo")

# The grid that every method shares.
BASE_GRID: dict[str, tuple[Any, ...]] = {"lr": (3e-4, 1e-3)}
FINETUNING_GRID: dict[str, tuple[Any, ...]] = {"epochs": (4,), "patience": (2,), "batch_size": (32,)}

CATALOG: dict[str, Entry] = {
    "standard": Entry(Combination(), "No debiasing", ""),
    **balancing.ENTRIES,
    **mixing.ENTRIES,
    **post_hoc.ENTRIES,
    **reweighting.ENTRIES,
    **penalties.ENTRIES,
}


def resolve(method: Combination) -> list[tuple[str, Combination]]:
    """Each term's name, with its parts and its grid."""
    terms = []
    for term in method.terms:
        if isinstance(term, str) and term.lower() not in CATALOG:
            raise unknown("method", term, CATALOG)
        entry = CATALOG[term.lower()].method if isinstance(term, str) else term
        terms.append((term.lower() if isinstance(term, str) else term.name, Combination.of(entry)))
    return terms


def parts_of(method: Part | Combination) -> list[Part]:
    return [term for term in Combination.of(method).terms if isinstance(term, Part)]


def join(name: str, parts: Iterable[Part]) -> tuple[Part, ...]:
    """The parts in the order in which they apply, or the reason why they do not go together."""
    joined: list[Part] = []
    for part in parts:
        if isinstance(part, Gate) and part in joined:  # soft gating brings its own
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
    return tuple(sorted(joined, key=lambda part: (part.rank, part.name)))


def post_hoc_from_json(saved: dict[str, Any]) -> PostHoc:
    steps = (
        part for entry in CATALOG.values() for part in parts_of(entry.method) if isinstance(part, PostHoc)
    )
    return next(step for step in steps if step.name == saved["name"]).with_values(saved["values"])
