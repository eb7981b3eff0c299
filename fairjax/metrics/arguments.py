"""A caller's labels, predictions, groups and losses as codes and numbers.

They are read as `fairjax.audit` reads them, without its limits on classes and groups. What an audit
lists among its warnings is a Python warning here.
"""

import math
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.cells import refuse_blanks
from fairjax.intake.containers import check_aligned, column_of, group_columns
from fairjax.intake.labels import MOST_GROUPS, Label, encode_groups, group_name, shared_codes
from fairjax.intake.people import identity_columns, read_identities, read_weights
from fairjax.intake.truth import checked_labels
from fairjax.system.errors import InputError, listing

Group = tuple[Label, ...]


def warn(notes: Iterable[str]) -> None:
    """Each warning points at the line that called fairjax."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fairjax."):
        level, frame = level + 1, frame.f_back
    for note in dict.fromkeys(notes):
        warnings.warn(note, stacklevel=level)


def class_column(given: Any, role: str) -> pd.Series:
    if getattr(given, "shape", ())[1:] > (1,):
        raise InputError("Labels and predictions must be one class per row, not scores or one-hot rows.")
    return column_of(None, given, role)


def class_codes(
    y: Any, predictions: Sequence[pd.Series], given: Sequence[Any], score_names: Sequence[str] = ()
) -> tuple[pd.Series, np.ndarray, list[np.ndarray], list[Label]]:
    """The column of labels, its codes, those of the predictions, and the classes."""
    labels, notes = class_column(y, "y"), list[str]()
    _check_rows([y, *given], [labels, *predictions])
    refuse_blanks(labels, *predictions)
    checked_labels(labels, None, notes, predictions, score_names)
    codes = shared_codes(labels, predictions, math.inf, notes)
    warn(notes)
    return labels, *codes


def group_codes(group: Any, beside: pd.Series, given: Sequence[Any]) -> tuple[np.ndarray, list[Group]]:
    """`beside` is a column of the same rows, and `given` the other arguments as they came."""
    columns, notes = group_columns(None, group), list[str]()
    _check_rows([group, *given], [beside, *columns])
    refuse_blanks(*columns)
    # More groups than half the rows are ids.
    found = encode_groups(columns, max(MOST_GROUPS, len(beside) // 2), notes, numbered=True)
    warn(notes)
    return found


def weights(sample_weight: Any, beside: pd.Series, given: Sequence[Any]) -> np.ndarray | None:
    if sample_weight is None:
        return None
    column = column_of(None, sample_weight, "sample_weight")
    check_aligned([sample_weight, *given], [beside, column])
    return read_weights(column.reset_index(drop=True))


def memberships(identities: Any, beside: pd.Series, given: Sequence[Any]) -> tuple[np.ndarray, list[str]]:
    """[rows, identities] of booleans, and their names."""
    if not (columns := identity_columns(None, identities)):
        raise InputError("Give at least one identity: a table with a column of 0 and 1 for each.")
    check_aligned([identities, *given], [beside, *columns])
    return read_identities([one.reset_index(drop=True) for one in columns]), [
        str(one.name) for one in columns
    ]


def as_losses(given: Any) -> np.ndarray:
    try:
        losses = np.asarray(given, float)
    except (ValueError, TypeError) as error:
        raise InputError(f"The losses are not all numbers: {error}") from error
    if lacking := int((~np.isfinite(losses)).sum()):
        warn([f"{lacking:,} losses are NaN or infinite, so the figures do not speak for every row."])
    return losses


def _check_rows(given: Sequence[Any], columns: Sequence[pd.Series]) -> None:
    check_aligned(given, columns)
    if not len(columns[0]):
        raise InputError("The arrays are empty.")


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
