"""Reading the user's precomputed features, and checking that they fit in memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.matrices import as_matrix
from fairjax.intake.names import find_column, has_columns
from fairjax.system.errors import InputError

SMALL_BYTES = 50 * 10**6
# The matrix as loaded, the result folder's mapped file, and the device's copy.
COPIES = 3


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
