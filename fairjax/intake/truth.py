"""Detecting labels that are not classes: raters' shares, and the -1 that marks an unlabelled row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairjax.intake.cells import holds_lists, is_blank
from fairjax.intake.labels import (
    MOST_CLASSES,
    MOST_NUMBERS,
    TELLING_ROWS,
    Label,
    is_fraction,
    is_number,
    loose_key,
    spelling_key,
)
from fairjax.intake.multilabel import refuse_joined_tags
from fairjax.intake.scores import class_in
from fairjax.system.errors import InputError, listing

NO_LABEL = "-1"


def checked_labels(
    labels: pd.Series,
    missing: str | None,
    notes: list[str],
    predictions: Sequence[pd.Series] = (),
    score_names: Sequence[str] = (),
    parts: np.ndarray | None = None,
) -> pd.Series:
    """Return the labels, with each -1 that means "no label" blanked if `missing` allows, or else refused.

    -1 can also be a real class, as in sentiment or -1/+1 labels. The evidence is a model's `predictions`,
    the names of its scores, and the `parts` of a given split (0 for training).
    """
    values = _distinct(labels)
    # A categorical also lists the classes that its model can predict, and did not.
    predictions = [pd.Series(one.cat.categories) if one.dtype == "category" else one for one in predictions]
    predicted = {spelling_key(value) for column in predictions for value in _distinct(column)}
    if len(score_names) > 2:
        scored = (class_in(name, values) for name in score_names)
        predicted |= {spelling_key(values[code]) for code in scored if code is not None}
    _refuse_shares(labels.name, values, predicted)
    refuse_joined_tags(labels.name, values)
    marks = [value for value in values if spelling_key(value) == NO_LABEL]
    others = {spelling_key(value) for value in values} - {NO_LABEL}
    if not marks or len(others) < 2 or NO_LABEL in predicted or any(key.startswith("-") for key in others):
        return labels
    marked = labels.isin(marks).to_numpy()
    by_part = [] if parts is None else [marked[parts == part] for part in np.unique(parts)]
    fills_a_part = any(rows.all() and len(rows) >= TELLING_ROWS for rows in by_part)
    if others != {"0", "1"}:
        reason = f"beside the classes {listing(sorted(others), 5)}"
    elif len(score_names) in (1, 2) or (len(predicted) > 1 and marked.sum() >= TELLING_ROWS):
        reason = "which the model never predicts"
    elif parts is not None and (not marked[parts == 0].any() or fills_a_part):
        reason = "which fills the dev or test rows, or occurs only there"
    else:
        notes.append(
            f"In column {labels.name!r}, -1 counts as a class. If it means no label, empty those cells."
        )
        return labels
    finding = f"Column {labels.name!r} has -1 in {marked.sum():,} rows, {reason}"
    if missing not in ("drop", "keep"):
        remedy = "pass --missing drop" if missing else "remove those rows"
        raise InputError(
            f"{finding}. If it means no label, {remedy}. If it is a class, give it another name."
        )
    notes.append(f"{finding}. Those cells count as empty.")
    return (labels.astype("Int64") if labels.dtype.kind == "i" else labels).mask(marked)


def _distinct(column: pd.Series) -> list[Label]:
    """Return the distinct values that are not blank, or [] for a column that `encode` will refuse."""
    if holds_lists(column) or len(values := column.drop_duplicates()) > 10 * MOST_CLASSES:
        return []
    return values[~is_blank(values)].tolist()


def _refuse_shares(name: object, values: Sequence[Label], predicted: set[str]) -> None:
    """Raise an InputError if the labels are fractions in [0, 1] that no model predicts."""
    values = [value for value in values if spelling_key(value) != NO_LABEL]
    if not all(map(is_number, values)) or len(numbers := {loose_key(value)[1] for value in values}) < 3:
        return
    fractions = {spelling_key(value) for value in values if is_fraction(value)}
    if len(fractions) > MOST_NUMBERS:  # a measurement, which `encode` reports
        return
    if min(numbers) >= 0 and max(numbers) <= 1 and fractions.isdisjoint(predicted):
        raise InputError(
            f"Column {name!r} holds {len(numbers):,} different numbers between 0 and 1, such as "
            f"{min(fractions)}, and each would be a class. If they are shares of raters or scores, cut them "
            "first: 1 from 0.5 up, and 0 below. If they are classes, give them names."
        )
