"""Predictions for a file of any size, a piece at a time."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.features import mapped_features
from fairjax.data.readers.pieces import Pieces
from fairjax.data.sources import file_pieces
from fairjax.data.tables import write_pieces
from fairjax.intake.names import column_key
from fairjax.store.model import Model
from fairjax.system import progress
from fairjax.system.errors import InputError


def predict_file(
    model: Model, data: str, features: Any, out: Path, allow_pickle: bool, encoding: str | None
) -> int:
    """Write the table with its predictions, and return the number of rows."""
    if (pieces := file_pieces(data, model._wanted, encoding)) is None:
        table, features = model._open(data, features, allow_pickle, encoding)
        pieces = iter([(table, 1.0)])
    rows, names = 0, list[str]()

    def predicted() -> Generator[pd.DataFrame, None, None]:
        nonlocal rows, names
        for table, own in _with_features(_with_progress(pieces), features):
            chances, names = model.predict_proba(table, features=own), names or _new_names(model, table)
            added = dict(zip(names, [model.labels(chances), *chances.T], strict=True))
            yield pd.concat([table, pd.DataFrame(added, table.index)], axis=1)
            rows += len(table)
        if not rows:
            raise InputError("There are no rows to predict.")

    try:
        with closing(predicted()) as tables:
            write_pieces(tables, out)
    except InputError as error:
        where = f" This came after the first {rows:,} rows, and any rows named count from there."
        raise InputError(f"{error}{where * bool(rows)}") from error
    return rows


def _with_progress(pieces: Pieces) -> Iterator[pd.DataFrame]:
    if (first := next(pieces, None)) is None:
        return
    with progress.bar("Predicting", 1, shown=first[1] < 1) as advance:
        done = 0.0
        for table, share in chain([first], pieces):
            yield table
            advance(share - done)
            done = share


def _with_features(tables: Iterator[pd.DataFrame], features: Any) -> Iterator[tuple[pd.DataFrame, Any]]:
    """Each piece gets its own rows of an .npy file."""
    if not (isinstance(features, Path) and features.is_file()):
        yield from zip(tables, repeat(features))
        return
    matrix, rows = np.atleast_1d(mapped_features(features)), 0
    for table in tables:
        if (rows := rows + len(table)) <= len(matrix):
            yield table, matrix[rows - len(table) : rows]
    if rows != len(matrix):
        raise InputError(f"The features in {features} have {len(matrix):,} rows, but the table has {rows:,}.")


def _new_names(model: Model, table: pd.DataFrame) -> list[str]:
    names = ["prediction", *(f"probability_{label}" for label in model.classes)]
    present = set(map(column_key, table.columns))
    while taken := [name for name in names if column_key(name) in present]:
        progress.say(f"The input has a column {taken[0]!r}, so the new columns begin with 'fairjax_'.")
        names = [f"fairjax_{name}" for name in names]
    return names
