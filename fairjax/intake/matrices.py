"""Reading features from a matrix, a file, numeric columns or a column of vectors, if they fit in memory."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.cells import holds_lists, refuse_blanks
from fairjax.intake.containers import as_table, is_table
from fairjax.intake.names import find_column, has_columns, trained_order
from fairjax.system.errors import InputError

SMALL_BYTES = 50 * 10**6
# The matrix as loaded, the result folder's mapped file, and the device's copy.
COPIES = 3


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


def _free_bytes() -> int:
    from fairjax.system import hardware  # late, so that an audit of a small file does not import JAX

    return hardware.free_host_bytes()


def within_memory(pieces: Iterable[pd.DataFrame], name: str) -> Iterator[pd.DataFrame]:
    """Yield the pieces, and raise an InputError once keeping them all would exhaust the memory."""
    rows = size = 0
    for piece in pieces:
        rows, size = rows + len(piece), size + piece.memory_usage().sum()
        if size > SMALL_BYTES and COPIES * size > _free_bytes():
            raise InputError(
                f"{name} does not fit in memory: its first {rows:,} rows fill it. Use fewer rows."
            )
        yield piece


def fits_in_memory(rows: int, width: int) -> bool:
    return COPIES * 4 * rows * width <= _free_bytes()


def check_memory(rows: int, width: int) -> None:
    if not fits_in_memory(rows, width):
        raise InputError(
            f"{rows:,} rows of {width:,} features need about {COPIES * 4 * rows * width / 1e9:,.1f} GB of "
            f"memory, and {_free_bytes() / 1e9:,.1f} GB is free. Use fewer rows or narrower "
            "features, or give --features an .npy file of float32 with no row to drop, which is streamed."
        )


def vector_column(table: pd.DataFrame | None, features: Any) -> pd.Series | None:
    """Return the column that `features` names, or None. A file of that name takes precedence."""
    if table is None or not isinstance(features, str | Path) or Path(features).is_file():
        return None
    return find_column(table, str(features)) if has_columns(table, [features]) else None


def mapped_features(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OSError, EOFError) as error:
        raise InputError(
            f"{path} is not a whole .npy file of numbers ({error}). Save the matrix with numpy.save."
        ) from error


def read_features(source: Any, table: pd.DataFrame | None, n_rows: int | None) -> np.ndarray:
    """Read a finite float32 matrix from an .npy file, an array, or a column of vectors."""
    name = "The features"
    if (column := vector_column(table, source)) is not None:
        source, name = column.reset_index(drop=True), f"The features in column {column.name!r}"
    elif isinstance(source, str | Path):
        if not Path(source).is_file():
            raise InputError(f"There is no file {source}{'' if table is None else ', and no such column'}.")
        name = f"The features in {source}"
        source = mapped_features(Path(source))
    is_large = len(shape := getattr(source, "shape", ())) == 2 and not fits_in_memory(*shape)
    can_stream = isinstance(source, np.memmap) and source.dtype == np.float32 and source.flags.c_contiguous
    if is_large and not can_stream:
        check_memory(*shape)
    features = as_matrix(source, name, copy=not (is_large and can_stream))
    if n_rows is not None and len(features) != n_rows:
        raise InputError(f"{name} have {len(features):,} rows, but the table has {n_rows:,}.")
    return features
