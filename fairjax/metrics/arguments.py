"""A caller's labels, predictions, groups and losses as codes and numbers.

They are read as `fairjax.audit` reads them, without its limits on classes and groups. What an audit
lists among its warnings is a Python warning here.
"""

import math
import sys
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.cells import refuse_blanks
from fairjax.intake.containers import column_of, group_columns
from fairjax.intake.labels import (
    MOST_GROUPS,
    Label,
    checked_labels,
    class_by_name,
    encode_groups,
    find_class,
    group_name,
    order_of,
    scale_of,
    shared_codes,
    unit_codes,
)
from fairjax.intake.people import read_identities, read_weights
from fairjax.intake.roles import ColumnSpec, Roles, read_columns
from fairjax.metrics.resampling import Sample
from fairjax.system.errors import InputError, listing

Group = tuple[Label, ...]


def warn(notes: Iterable[str]) -> None:
    """Issue warnings that point at the line that called fairjax."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fairjax."):
        level, frame = level + 1, frame.f_back
    for note in dict.fromkeys(notes):
        warnings.warn(note, stacklevel=level)


def class_column(given: Any, role: str) -> pd.Series:
    if getattr(given, "shape", ())[1:] > (1,):
        raise InputError("Labels and predictions must be one class per row, not scores or one-hot rows.")
    return column_of(None, given, role)


@dataclass(frozen=True)
class Labelled:
    """A caller's arrays as codes, with the names behind them."""

    sample: Sample
    predictions: list[np.ndarray]
    classes: list[Label]
    groups: list[Group]
    roles: Roles

    @property
    def identities(self) -> list[str]:
        return [str(column.name) for column in self.roles.identities]


def read_arrays(spec: ColumnSpec, first: str = "y", beside: Sequence[tuple[Any, pd.Series]] = ()) -> Roles:
    """Return the columns of arguments that hold their values. `first` is what the label is called."""
    roles = read_columns(None, spec, {"label": first, "weight": "sample_weight"}, beside)
    if not len(roles.label):
        raise InputError("The arrays are empty.")
    if spec.identity is not None and not roles.identities:
        raise InputError("Give at least one identity: a table with a column of 0 and 1 for each.")
    return roles


def labelled(
    spec: ColumnSpec,
    predictions: Sequence[tuple[Any, pd.Series]] = (),
    *,
    positive: Any = None,
    units: Any = None,
    beside: Sequence[tuple[Any, pd.Series]] = (),
) -> Labelled:
    """Read a metric's arguments. Each prediction, and each array `beside`, comes as given and as a column."""
    class_column(spec.label, "y")
    predicted = [column for _, column in predictions]
    authors = [] if units is None else group_columns(None, units)
    roles = read_arrays(spec, "y", [*predictions, *beside, *((units, one) for one in authors)])
    notes = list[str]()
    refuse_blanks(roles.label, *predicted, *authors)
    checked_labels(roles.label, None, notes, predicted, list(roles.scores))
    y, codes, classes = shared_codes(roles.label, predicted, math.inf, notes)
    warn(notes)
    g, groups = group_codes(roles) if roles.groups else (None, [])
    by_author = np.stack([unit_codes(one) for one in authors] or [np.arange(len(y))])
    sample = Sample(
        y,
        g,
        (len(classes), len(groups) or 1),
        np.unique(by_author, axis=1, return_inverse=True)[1] if authors else by_author[0],
        weights(roles),
        read_identities(roles.identities) if roles.identities else None,
        find_class(class_by_name(positive, roles.label), classes),
        scale=scale_of(classes, order_of(roles.label)),
    )
    return Labelled(sample, codes, classes, groups, roles)


def needed(group: Any) -> Any:
    if group is None:
        raise InputError("group must be one value per row, not None.")
    return group


def group_codes(roles: Roles) -> tuple[np.ndarray, list[Group]]:
    notes: list[str] = []
    refuse_blanks(*roles.groups)
    # More groups than half the rows are ids.
    found = encode_groups(roles.groups, max(MOST_GROUPS, len(roles.label) // 2), notes, numbered=True)
    warn(notes)
    return found


def weights(roles: Roles) -> np.ndarray | None:
    return None if roles.weight is None else read_weights(roles.weight)


def as_losses(given: Any) -> np.ndarray:
    try:
        losses = np.asarray(given, float)
    except (ValueError, TypeError) as error:
        raise InputError(f"The losses are not all numbers: {error}") from error
    if lacking := int((~np.isfinite(losses)).sum()):
        warn([f"{lacking:,} losses are NaN or infinite, so the metrics do not speak for every row."])
    return losses


def empty_cell_notes(
    rows: np.ndarray, classes: Sequence[Label], groups: Sequence[Sequence[Label]]
) -> list[str]:
    """Return notes on `rows`, [classes, groups]. A class that is only predicted has no cells."""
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
    """Return a note on `rows`, [classes, identities]."""
    lacking = np.argwhere((rows == 0) & rows.any(axis=1, keepdims=True))
    empty = [f"{classes[y]} / {names[k]}" for y, k in lacking]
    return [f"Identities that lack a class: {listing(empty)}. That recall is undefined."] if empty else []
