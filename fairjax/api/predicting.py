"""Predictions for a file of any size. Its columns are surveyed first, and then it is predicted in pieces."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.featurizers import ScoreFeaturizer
from fairjax.data.readers.content import Pieces
from fairjax.data.sources import file_pieces
from fairjax.data.tables import Writer
from fairjax.intake.class_labels import as_codes
from fairjax.intake.labels import are_codes
from fairjax.intake.matrices import mapped_features
from fairjax.intake.names import column_key
from fairjax.intake.numbers import count_marks, may_have_decimal_comma
from fairjax.store.saved_model import AnyModel, Model
from fairjax.system import progress
from fairjax.system.errors import InputError


@dataclass
class Survey:
    """What only the whole table can settle."""

    rows: int = 0
    pieces: int = 0
    column_keys: set[str] = field(default_factory=set)
    marks: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By column, the evidence for its decimal mark."""


def predict_file(
    model: AnyModel,
    data: str,
    features: Any,
    out: Path,
    allow_pickle: bool,
    encoding: str | None,
    delimiter: str | None,
) -> int:
    """Write the table with its predictions, and return the number of rows."""
    if (pieces := file_pieces(data, _wanted(model), encoding, delimiter)) is None:
        whole, features = model._members[0]._open(data, features, allow_pickle, encoding)
        pieces = [whole].__iter__
    writer, done = Writer(out), 0
    with progress.showing(False):  # the second pass has the same things to say
        survey = _survey(model, pieces, writer)
    if not survey.rows:
        raise InputError("There are no rows to predict.")
    example = np.eye(len(model.classes if isinstance(model, Model) else model.models))
    names = _new_names(list(model._output_columns(example)), survey.column_keys)

    def added(probabilities: np.ndarray, index: pd.Index | None = None) -> pd.DataFrame:
        columns = model._output_columns(probabilities).values()
        return pd.DataFrame(dict(zip(names, columns, strict=True)), index)

    def predicted() -> Generator[pd.DataFrame, None, None]:
        nonlocal done
        with progress.bar("Predicting", survey.rows, shown=survey.pieces > 1) as advance:
            for table, of_piece in _with_features(filter(len, pieces()), features, survey.rows):
                table.attrs["count_marks"] = survey.marks.get
                probabilities = model.predict_proba(table, features=of_piece)
                yield pd.concat([_copied(model, table), added(probabilities, table.index)], axis=1)
                done += len(table)
                advance(len(table))

    writer.survey(added(example))
    try:
        with closing(predicted()) as tables:
            writer.write(tables)
    except InputError as error:
        if not done:
            raise
        where = f"This came after the first {done:,} rows, and any rows named count from there."
        raise InputError(f"{error} {where}") from error
    return done


def _wanted(model: AnyModel) -> list[Any]:
    return list(dict.fromkeys(name for member in model._members for name in member._wanted))


def _survey(model: AnyModel, pieces: Pieces, writer: Writer) -> Survey:
    found, featurizer, in_doubt = Survey(), model._members[0]._featurizer, set[str]()
    n_scores = len(featurizer.names) if isinstance(featurizer, ScoreFeaturizer) else 0
    numeric = set(map(column_key, _wanted(model))) - {column_key(getattr(featurizer.main, "column", None))}
    for table in filter(len, pieces()):
        found.rows, found.pieces = found.rows + len(table), found.pieces + 1
        found.column_keys |= set(map(column_key, table.columns))
        writer.survey(_copied(model, table))
        only_scores = table.shape[1] == n_scores  # which may have other names
        read = (column for name, column in table.items() if only_scores or column_key(name) in numeric)
        in_doubt |= {column.name for column in read if may_have_decimal_comma(column)}
    for table in pieces() if in_doubt and found.pieces > 1 else ():
        for name, column in table.items():
            if name in in_doubt:
                found.marks[str(name)].update(count_marks(column))
    return found


def _copied(model: AnyModel, table: pd.DataFrame) -> pd.DataFrame:
    """Return the columns to copy. A ClassLabel stays codes beside a model that predicts them."""
    categories, classes = table.select_dtypes("category").items(), model._members[0].classes
    return table.assign(**{name: as_codes(one) for name, one in categories if are_codes(classes, one)})


def _with_features(
    tables: Iterator[pd.DataFrame], features: Any, rows: int
) -> Iterator[tuple[pd.DataFrame, Any]]:
    """Pair each piece with its rows of an .npy file."""
    if not (isinstance(features, Path) and features.is_file()):
        yield from zip(tables, repeat(features))
        return
    matrix = np.atleast_1d(mapped_features(features))
    if rows != len(matrix):
        raise InputError(f"The features in {features} have {len(matrix):,} rows, but the table has {rows:,}.")
    for table in tables:
        yield table, matrix[: len(table)]
        matrix = matrix[len(table) :]


def _new_names(names: list[str], present: set[str]) -> list[str]:
    while taken := [name for name in names if column_key(name) in present]:
        progress.say(f"The input has a column {taken[0]!r}, so the new columns begin with 'fairjax_'.")
        names = [f"fairjax_{name}" for name in names]
    return names
