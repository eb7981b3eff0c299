"""What the catalogue says of a method. A module lists its own in `ENTRIES`, by name."""

from dataclasses import dataclass

from fairjax.parts.settings import Combination, Part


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
    trains_on_groups: bool = True
    """Whether it cannot work unless training rows have groups or identities."""
    effect: str = ""
    """What it does in a layperson's words, as a clause after its name. The report falls back on `summary`."""
