"""Features that the user computed."""

from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.memory import check_memory
from fairjax.system.errors import InputError


def read_features(source: Any, n_rows: int | None = None) -> np.ndarray:
    """A finite float32 matrix from an .npy file or an array."""
    name = "The features"
    if isinstance(source, str | Path):
        if not Path(source).is_file():
            raise InputError(f"There is no file {source}.")
        name = f"The features in {source}"
        try:
            source = np.lib.format.open_memmap(source, mode="r")
        except (ValueError, OSError, EOFError) as error:
            raise InputError(
                f"{source} is not a whole .npy file of numbers ({error}). Save the matrix with numpy.save."
            ) from error
    if len(shape := getattr(source, "shape", ())) == 2:
        check_memory(*shape)
    try:
        with np.errstate(over="ignore"):
            features = np.array(source.toarray() if hasattr(source, "toarray") else source, np.float32)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} are not all numbers: {error}") from error
    if features.ndim != 2 or 0 in features.shape:
        raise InputError(f"{name} must be a matrix of rows by features, not of shape {features.shape}.")
    if n_rows is not None and len(features) != n_rows:
        raise InputError(f"{name} have {len(features):,} rows, but the table has {n_rows:,}.")
    if len(bad := np.flatnonzero(~np.isfinite(features.sum(axis=1, dtype=np.float64)))):
        raise InputError(f"{name} hold NaN or infinity in row {bad[0] + 1} ({len(bad):,} such rows).")
    return features
