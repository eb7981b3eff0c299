"""Converting lists, arrays, mappings and other libraries' tables to pandas columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairjax.intake.cells import BETWEEN_PAIR, is_blank, texts_of, with_whole_characters
from fairjax.intake.class_labels import names_in_table, with_class_names
from fairjax.intake.names import file_columns, find_column, has_columns
from fairjax.system.errors import InputError, listing


def is_table(given: Any) -> bool:
    """Return whether `given` has named columns, in which case iterating may not give its rows."""
    if isinstance(given, list | tuple):
        return bool(given) and all(isinstance(record, Mapping) for record in given)
    if isinstance(given, np.ndarray):
        return given.dtype.names is not None
    kind = type(given)  # on a Series, `hasattr` would also find a row labelled `columns`
    has_names = hasattr(kind, "columns") or hasattr(kind, "column_names")
    return isinstance(given, Mapping | pd.DataFrame) or (has_names and hasattr(kind, "to_pandas"))


def as_table(given: Any) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    if hasattr(given, "to_pandas"):  # Arrow, Polars and Hugging Face tables
        return with_class_names(pd.DataFrame(given.to_pandas()), names_in_table(given))
    if not is_table(given) and not (isinstance(given, list) and not given):
        raise InputError(
            f"The data must be a file, a data set's name or a DataFrame, not {type(given).__name__}. "
            "Pass arrays by keyword, as in label=..., group=..., features=..."
        )
    try:
        return pd.DataFrame(dict(given) if isinstance(given, Mapping) else given)
    except UnicodeEncodeError:  # a lone surrogate, which is replaced when its column is used
        return pd.DataFrame(given, dtype=object)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"The data does not form a table ({error}). A mapping needs a list of values for each column."
        ) from error


def column_of(table: pd.DataFrame | None, given: Any, role: str) -> pd.Series:
    """Return the column that `given` names, or its values as a column. `role` is the default name."""
    if isinstance(given, str):
        if table is None:
            raise InputError(f"{role}={given!r} names a column, but there is no table.")
        return find_column(table, given)
    if is_table(given):
        frame = as_table(given)
        if frame.shape[1] != 1:
            found = f"{frame.shape[1]}: {listing(frame.columns)}"
            raise InputError(f"{role} must be one column, not a table of {found}. Pass one.")
        given = frame.iloc[:, 0].rename(frame.columns[0] if isinstance(given, pd.DataFrame) else role)
    is_enum = type(getattr(given, "dtype", None)).__name__ == "Enum"
    is_ordered = isinstance(given, pa.Array | pa.ChunkedArray) and getattr(given.type, "ordered", False)
    if isinstance(given, pd.Categorical) or is_enum or is_ordered:  # NumPy would lose the categories' order
        given = pd.Series(given.to_pandas() if hasattr(given, "to_pandas") else given, name=role)
    if not isinstance(given, pd.Series):
        values = _as_array(given)
        if values.shape[1:] == (1,):
            values = values[:, 0]
        if values.ndim != 1:
            raise InputError(
                f"{role} must be a column's name or one value per row, not of shape {values.shape}."
            )
        given = pd.Series(values, dtype=object if values.dtype.kind in "OUST" else None)
    return with_whole_characters(given.rename(role if given.name is None else str(given.name)))


def _as_array(given: Any) -> np.ndarray:
    """Convert to an array. A list gives objects, since NumPy would make strings of a mixed list."""
    if isinstance(given, np.ma.MaskedArray):
        return np.array(given.tolist(), object)
    return np.asarray(given, dtype=None if hasattr(given, "dtype") else object)


def group_columns(table: pd.DataFrame | None, group: Any) -> list[pd.Series]:
    """Return a column per attribute, given names, a table, a list of Series, a matrix or row values."""
    if is_table(group):
        frame = as_table(group)
        if not frame.shape[1]:
            raise InputError("The table of groups has no columns.")
        if frame.shape[1] == 1 and hasattr(group, "to_pandas"):  # result folders store it under this name
            frame.columns = ["group_1"]
        return [column_of(None, frame.iloc[:, i], str(name)) for i, name in enumerate(frame.columns)]
    if isinstance(group, list | tuple) and group:
        if all(map(_is_series, group)):
            names = (getattr(item, "name", None) or f"group_{i + 1}" for i, item in enumerate(group))
            return [column_of(None, item, name) for item, name in zip(group, names, strict=True)]
        if table is not None and are_column_names(table, group):
            return list({c.name: c for c in (find_column(table, name) for name in group)}.values())
    if not isinstance(group, str | pd.Series) and (matrix := _as_array(group)).ndim == 2:
        return [column_of(None, values, f"group_{i + 1}") for i, values in enumerate(matrix.T)]
    return [column_of(table, group, "group")]


def text_columns(table: pd.DataFrame | None, given: Any) -> list[pd.Series]:
    """Return the column of texts, or the two of sentence pairs: by name, as a table, or as rows of two."""
    is_list = isinstance(given, list | tuple) and len(given) > 0
    are_names = is_list and table is not None and are_column_names(table, given)
    if are_names and table is not None and (has_columns(table, given) or len(given) != len(table)):
        columns = [find_column(table, name) for name in given]
    elif is_table(given) or (is_list and all(map(_is_series, given))):
        columns = group_columns(None, given) if is_list or as_table(given).shape[1] > 1 else []
    else:
        is_matrix = not isinstance(given, str | pd.Series) and _as_array(given).shape[1:] == (2,)
        halves = _as_array(given).T if is_matrix else ()
        columns = [column_of(None, one, f"text_{n + 1}") for n, one in enumerate(halves)]
    if len(columns) > 2 or len({column.name for column in columns}) < len(columns):
        names = listing(one.name for one in columns)
        raise InputError(f"The texts are one column, or two for sentence pairs, not {names}.")
    return columns or [column_of(table, given, "text")]


def text_column(table: pd.DataFrame | None, given: Any) -> pd.Series:
    """Return a text for each row. Pairs are joined, and their column's name is the tuple of both names."""
    first, *second = columns = text_columns(table, given)
    if not second:
        return first
    check_aligned(columns, columns)
    is_whole = ~np.any(list(map(is_blank, columns)), axis=0)
    halves = ([text.replace(BETWEEN_PAIR, " ") for text in texts_of(one[is_whole])] for one in columns)
    joined = np.full(len(first), None, object)
    joined[is_whole] = list(map(BETWEEN_PAIR.join, zip(*halves, strict=True)))
    return pd.Series(joined, first.index, object, tuple(one.name for one in columns))


def text_table(texts: pd.Series, name: Any) -> pd.DataFrame:
    """Return what `text_column` would turn into these texts, under a name or a pair of names."""
    if isinstance(name, tuple) != isinstance(texts.name, tuple):
        pairs = "sentence pairs, as two columns or rows of two texts"
        raise InputError(f"The model takes {pairs if isinstance(name, tuple) else 'one text for each row'}.")
    if not isinstance(name, tuple):
        return texts.to_frame(name)
    return texts.str.split(BETWEEN_PAIR, expand=True).reindex(columns=[0, 1]).set_axis(list(name), axis=1)


def _is_series(item: Any) -> bool:
    return isinstance(item, pd.Series) or hasattr(item, "to_pandas")


def are_column_names(table: pd.DataFrame, items: Sequence[Any]) -> bool:
    """Return whether strings name columns, not each row's group. In doubt they do, so typos are caught."""
    if not all(isinstance(item, str) for item in items):
        return False
    if len(items) == len(table) and len(set(items)) < len(items):
        return False
    return len(items) <= len(file_columns(table)) or has_columns(table, items)


def check_aligned(given: Sequence[Any], columns: Sequence[pd.Series]) -> None:
    """Refuse columns of different lengths, and pandas objects among `given` whose indexes differ."""
    for column in columns:
        if len(column) != len(columns[0]):
            raise InputError(
                f"The inputs differ in length: {column.name!r} has {len(column):,} rows, "
                f"but {columns[0].name!r} has {len(columns[0]):,}."
            )
    members = [member for item in given for member in _members(item)]
    indexes = [member.index for member in members if isinstance(member, pd.Series | pd.DataFrame)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError("The pandas inputs have different indexes. Align them, or pass plain arrays.")


def _members(item: Any) -> Any:
    if isinstance(item, Mapping):
        return item.values()
    return item if isinstance(item, list | tuple) else [item]
