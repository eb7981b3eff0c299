"""Reading features from a matrix, a table of numeric columns, or a column of vectors."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.cells import holds_lists, refuse_blanks
from fairjax.intake.containers import as_table, is_table
from fairjax.intake.names import trained_order
from fairjax.system.errors import InputError


def column_names(features: Any) -> list[str] | None:
    return list(map(str, as_table(features).columns)) if is_table(features) else None


def in_trained_order(features: Any, trained: Sequence[str] | None) -> Any:
    """Select a table's `trained` columns, in that order. Any other input is returned unchanged."""
    if trained is None or not is_table(features):
        return features
    table = as_table(features)
    return table.iloc[:, trained_order(list(map(str, table.columns)), trained, "features")]


def with_vectors_stacked(features: Any, name: str = "The features") -> Any:
    """Stack a column of vectors into a matrix. Any other input is returned unchanged."""
    column = features
    if is_table(column):
        features = as_table(column)
        column = features.iloc[:, 0] if features.shape[1] == 1 else None
    elif hasattr(column, "to_pandas"):
        column = column.to_pandas()
    elif isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype == object:
        column = pd.Series(column, dtype=object, name="features")
    if not isinstance(column, pd.Series) or not len(column):
        return features
    in_brackets = str(column.iloc[0]).startswith("[")  # as a CSV file holds a vector
    if not in_brackets and not holds_lists(column):
        return features
    refuse_blanks(column)
    cells = column.array.__arrow_array__().to_numpy() if isinstance(column.dtype, pd.ArrowDtype) else column
    vectors = []
    for row, cell in enumerate(cells, 1):
        try:
            vectors.append(np.asarray(json.loads(cell) if isinstance(cell, str) else cell, np.float32))
        except (ValueError, TypeError):
            raise InputError(f"{name} are not a list of numbers, such as [0.5, 1], in row {row:,}.") from None
        if vectors[-1].shape != vectors[0].shape:
            sizes = f"{vectors[-1].size:,} numbers in row {row:,}, and {vectors[0].size:,} in row 1"
            raise InputError(f"{name} have {sizes}.")
    return np.stack(vectors)


def as_matrix(features: Any, name: str = "The features", copy: bool = True) -> np.ndarray:
    """Return the features as a float32 matrix, and raise an InputError unless all are finite."""
    with np.errstate(over="ignore"):
        features = with_vectors_stacked(features, name)
        try:
            dense = features.toarray() if hasattr(features, "toarray") else features
            matrix = np.array(dense, np.float32, copy=copy)
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} are not all numbers: {error}") from error
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"{name} must be a matrix of rows by features, not of shape {matrix.shape}.")
    if len(bad := np.flatnonzero(~np.isfinite(matrix.sum(axis=1, dtype=np.float64)))):
        raise InputError(
            f"{name} hold NaN or infinity in row {bad[0] + 1} ({len(bad):,} such rows), and must be finite."
        )
    return matrix
