"""What the catalogue says of a method."""

from dataclasses import dataclass

from fairjax.core.parts import Combination, Part


@dataclass(frozen=True)
class Entry:
    method: Part | Combination
    """Its parts, with its default grid: `Mine().over(strength=(0.1, 1))`."""
    summary: str
    citation: str
    needs_group: bool = False
    """At prediction."""
