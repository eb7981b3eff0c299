"""A run's key in the store. Two runs have one key only if they compute the same."""

from typing import Any

from fairjax.core.later import as_released
from fairjax.core.parts import Part, plain_values, values_of
from fairjax.core.posthoc import PostHoc
from fairjax.core.recipe import Recipe
from fairjax.core.wrapped import Wrapped
from fairjax.system.files import digest


def is_own(part: Part) -> bool:
    """Whether a part runs a user's code."""
    return isinstance(part, Wrapped) or not type(part).__module__.startswith("fairjax.")


def run_key(data: str, recipe: Recipe, seed: int, fold: int, *computed: Any) -> str:
    """Built-in parts count by their names and values, which outlast any upgrade of JAX.

    A change to what one of them trains must therefore come as a new setting. A user's code cannot be
    known by its name, so `computed` says what it computes. Post-hoc steps leave the trained weights
    alone, and do not count.
    """
    parts = [[part.name, [None, _values(part)]] for part in recipe.parts if not isinstance(part, PostHoc)]
    return digest(data, digest(parts), seed, fold, *computed)


def _values(part: Part) -> list[tuple[str, Any]]:
    return sorted((plain_values(part) if is_own(part) else as_released(part, values_of(part))).items())
