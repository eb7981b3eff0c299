"""Predictions as codes of the labels' classes. What is no label would count as wrong, and so look fair."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairjax.intake.cells import holds_lists
from fairjax.intake.class_labels import class_names
from fairjax.intake.labels import Label, are_codes, encode, is_fraction, is_number, label_key, spelling_key
from fairjax.system.errors import InputError, listing

# With fewer rows than this, predictions may miss every label by chance.
TELLING_ROWS = 10
TELLING_SHARE = 0.25


def shared_codes(
    labels: pd.Series, predictions: Sequence[pd.Series], most: float, notes: list[str]
) -> tuple[np.ndarray, list[np.ndarray], list[Label]]:
    """The codes of the labels and of each prediction, and the classes. No cell may be empty.

    Two spellings of a label get one code, whichever column they are in. Classes that are only
    predicted come last.
    """
    y, classes = encode(labels, most, notes)
    predictions = [_as_names(column, labels) for column in predictions]
    known = {label_key(name): code for code, name in enumerate(classes)}
    codes, names, coded = dict(known), list(classes), []
    for column in predictions:
        predicted, spoken = encode(column, most, notes)
        keys = list(map(label_key, spoken))
        is_strange = np.array([key not in known for key in keys])
        strange = [name for name, unknown in zip(spoken, is_strange, strict=True) if unknown]
        if finding := _why_not_classes(classes, spoken, strange, is_strange[predicted]):
            raise InputError(
                f"{finding}: {column.name!r} holds {listing(spoken, 5)}, and {labels.name!r} holds "
                f"{listing(classes, 5)}. Give the predictions as classes, named alike. "
                "A score needs a threshold first."
            )
        if strange:
            notes.append(f"No row has the label {listing(strange)}. Those predictions count as wrong.")
        for key, name in zip(keys, spoken, strict=True):
            if codes.setdefault(key, len(names)) == len(names):
                names.append(name)
        coded.append(np.array([codes[key] for key in keys])[predicted])
    return y, coded, names


def _as_names(column: pd.Series, labels: pd.Series) -> pd.Series:
    """A model that was trained on a ClassLabel predicts its codes."""
    if not class_names(labels) or holds_lists(column):
        return column
    keys = column.astype(object).map(spelling_key)
    if not are_codes(keys.unique(), labels):
        return column
    return keys.map({"-1": "-1"} | {str(code): name for code, name in enumerate(class_names(labels))})


def _why_not_classes(
    classes: list[Label], spoken: list[Label], strange: list[Label], strange_rows: np.ndarray
) -> str | None:
    """A stray prediction is a mistake of the model. Scores, bands and other names are one of the caller."""
    many = strange_rows.sum() >= TELLING_ROWS
    other_kind = not set(map(is_number, classes)) & set(map(is_number, spoken))
    if strange_rows.all() and (other_kind or (len(classes) > 1 and (len(spoken) > 1 or many))):
        return "No prediction is one of the labels"
    if any(map(is_fraction, strange)) and not any(map(is_fraction, classes)):
        return "The predictions look like scores"
    if many and len(classes) > 2 and set(map(spelling_key, spoken)) == {"0", "1"}:
        return "The predictions are 0 or 1, but the labels are on another scale"
    if many and strange_rows.mean() > TELLING_SHARE and 1 < len(classes) <= len(strange):
        return f"{strange_rows.mean():.0%} of the predictions are no label"
    return None
