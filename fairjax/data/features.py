"""Features that the user computed."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.memory import check_memory, fits_in_memory
from fairjax.intake.matrices import as_matrix
from fairjax.intake.names import find_column, has_columns
from fairjax.system.errors import InputError


def vector_column(table: pd.DataFrame | None, features: Any) -> pd.Series | None:
    """The table's column that `features` names. A file of that name comes first."""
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
    """A finite float32 matrix from an .npy file, an array, or a column of vectors."""
    name = "The features"
    if (column := vector_column(table, source)) is not None:
        source, name = column.reset_index(drop=True), f"The features in column {column.name!r}"
    elif isinstance(source, str | Path):
        if not Path(source).is_file():
            raise InputError(f"There is no file {source}{'' if table is None else ', and no such column'}.")
        name = f"The features in {source}"
        source = mapped_features(Path(source))
    stays_mapped = False
    if len(shape := getattr(source, "shape", ())) == 2 and not fits_in_memory(*shape):
        stays_mapped = (
            isinstance(source, np.memmap) and source.dtype == np.float32 and source.flags.c_contiguous
        )
        if not stays_mapped:
            check_memory(*shape)
    features = as_matrix(source, name, copy=not stays_mapped)
    if n_rows is not None and len(features) != n_rows:
        raise InputError(f"{name} have {len(features):,} rows, but the table has {n_rows:,}.")
    return features
