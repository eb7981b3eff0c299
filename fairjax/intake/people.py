"""Reading each row's sample weight and identities. Messages take row numbers from a column's index."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.cells import is_blank
from fairjax.intake.class_labels import class_names
from fairjax.intake.containers import group_columns, is_table
from fairjax.intake.labels import MOST_GROUPS
from fairjax.intake.names import UNNAMED_GROUP, column_key, find_column
from fairjax.intake.numbers import cells_at, finite_numbers, parse_numbers
from fairjax.system.errors import InputError

ANSWERS = {"yes": "1", "y": "1", "t": "1", "no": "0", "n": "0", "f": "0"}


def read_weights(column: pd.Series) -> np.ndarray:
    """Return finite float64 weights, unnormalised. Some may be 0, but none may be negative."""
    weights = finite_numbers(column, "weight")
    if (negative := weights < 0).any():
        raise InputError(
            f"Column {column.name!r} has negative weights: {cells_at(column, negative)}. "
            "A weight says how much a row counts, so it must be 0 or more."
        )
    if not weights.any():
        raise InputError(f"Every weight in column {column.name!r} is 0, so no row would count.")
    return weights


def identity_columns(table: pd.DataFrame | None, identity: Any) -> list[pd.Series]:
    """Return the columns for `identity=`, given names, a table, a mapping, Series or an array."""
    if identity is None or (isinstance(identity, list | tuple) and not identity):
        return []
    if not is_table(identity) and (names := _as_names(identity)):
        if table is None:
            raise InputError(f"identity={identity!r} names columns, but there is no table.")
        return [find_column(table, name) for name in names]
    if is_table(identity) and hasattr(identity, "to_pandas"):
        identity = pd.DataFrame(identity.to_pandas()).to_dict("series")
    columns = group_columns(None, identity)
    return [
        column.rename(f"identity_{number}") if UNNAMED_GROUP.fullmatch(str(column.name)) else column
        for number, column in enumerate(columns, 1)
    ]


def _as_names(identity: Any) -> list[str]:
    """Return the column names in `identity`. A list of repeated yes or no answers has none."""
    if isinstance(identity, str):
        return [identity]
    if not isinstance(identity, list | tuple | pd.Index) or not all(isinstance(i, str) for i in identity):
        return []
    answers = {*ANSWERS, "0", "1", "true", "false"}
    is_column = len(identity) > len(set(identity)) and set(map(column_key, identity)) <= answers
    return [] if is_column else list(identity)


def read_identities(columns: Sequence[pd.Series]) -> np.ndarray:
    """Return a boolean matrix [rows, identities], from columns of 0/1, true/false or yes/no."""
    if len(columns) > MOST_GROUPS:
        raise InputError(f"There are {len(columns):,} identities, and the limit is {MOST_GROUPS}.")
    names = [str(column.name) for column in columns]
    if twice := [name for position, name in enumerate(names) if name in names[:position]]:
        raise InputError(f"The identity {twice[0]!r} is named twice. Name each one once.")
    return np.column_stack([_members(column) for column in columns])


def as_flags(column: pd.Series) -> np.ndarray:
    """Return a column as numbers, with 1 for true or yes, 0 for false or no, and NaN for other words."""
    if column.dtype.kind in "biuf":
        return parse_numbers(column)
    numbers = parse_numbers(column.astype(str).str.strip().str.lower().replace(ANSWERS))
    # A ClassLabel may have names such as absent and present.
    return parse_numbers(column) if class_names(column) and np.isnan(numbers).all() else numbers


def _members(column: pd.Series) -> np.ndarray:
    if (blank := is_blank(column)).any():
        raise InputError(
            f"The identity {column.name!r} has {cells_at(column, blank)}. "
            "Write 0 where a row does not belong to it, or remove the rows that nobody checked."
        )
    numbers = as_flags(column)
    if (invalid := ~np.isin(numbers, (0, 1))).any():
        if ((numbers >= 0) & (numbers <= 1)).all():
            advice = "If these are shares of raters, cut them first: 1 from 0.5 up, and 0 below."
        else:
            advice = "If the column names each row's group, pass it as --group."
        raise InputError(
            f"The identity {column.name!r} must be 0 or 1, true or false, or yes or no, "
            f"but has {cells_at(column, invalid)}. {advice}"
        )
    if not numbers.any():
        raise InputError(f"No row has the identity {column.name!r}. Leave it out of --identity.")
    return numbers == 1
