"""A run's key in the store. Two runs have one key only if they compute the same."""

from typing import Any

from fairjax.parts.posthoc import PostHoc
from fairjax.parts.recipe import Recipe
from fairjax.parts.settings import Part, member, stated_values
from fairjax.parts.wrappers import Wrapped
from fairjax.system.files import digest


def is_user_part(part: Part) -> bool:
    """Whether a part runs a user's code."""
    return isinstance(part, Wrapped) or not type(part).__module__.startswith("fairjax.")


def run_key(data: str, recipe: Recipe, seed: int, fold: int, *computed: Any) -> str:
    """Hash all that decides a run's weights.

    Built-in parts count by their names, versions and values, which outlast any upgrade of JAX. A user's code
    cannot be known by its name, so `computed` says what it computes. Post-hoc steps leave the trained
    weights alone, and do not count.
    """
    parts = [
        [part.name, [member(part, "version") or None, sorted(stated_values(part).items())]]
        for part in recipe.parts
        if not isinstance(part, PostHoc)
    ]
    return digest(data, digest(parts), seed, fold, *computed)
