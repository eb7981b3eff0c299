"""What the catalogue says of a method."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fairjax.core.parts import Combination, Part


@dataclass(frozen=True)
class Entry:
    method: Part | Combination
    """Its parts, with its default grid: `Mine().over(strength=(0.1, 1))`."""
    summary: str
    citation: str
    needs_group: bool = False
    """At prediction."""
    uses_groups: bool = False
    """Whether it cannot work without disjoint groups, and so not on identities alone."""
    newer: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    """Better defaults, as axes of its grid. A folder that was begun in format 1 goes on without them."""
