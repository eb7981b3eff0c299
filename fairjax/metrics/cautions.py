"""What a figure leaves out, in words."""

from collections.abc import Sequence

import numpy as np

from fairjax.intake.labels import Label, group_name
from fairjax.system.errors import listing


def empty_cell_notes(
    rows: np.ndarray, classes: Sequence[Label], groups: Sequence[Sequence[Label]]
) -> list[str]:
    """From the rows of each cell, [classes, groups]. A class that is only predicted has no cells."""
    occurs = rows.any(axis=1, keepdims=True)
    notes = []
    if len(groups) == 1:
        notes.append(f"There is one group only, {group_name(groups[0])}, so GAP is undefined.")
    elif np.count_nonzero(rows, axis=1).max() < 2:
        notes.append("No class has rows in two groups, so GAP is undefined.")
    if empty := [f"{classes[y]} / {group_name(groups[g])}" for y, g in np.argwhere((rows == 0) & occurs)]:
        notes.append(
            f"Cells with no rows: {listing(empty)}. Their recall is undefined, and GAP leaves it out."
        )
    return notes


def empty_identity_notes(rows: np.ndarray, classes: Sequence[Label], names: Sequence[str]) -> list[str]:
    """From the rows of each class within each identity, [classes, identities]."""
    lacking = np.argwhere((rows == 0) & rows.any(axis=1, keepdims=True))
    empty = [f"{classes[y]} / {names[k]}" for y, k in lacking]
    return [f"Identities that lack a class: {listing(empty)}. That recall is undefined."] if empty else []
