"""Checks on the cells of a column: blanks, lists and texts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from fairjax.system.errors import InputError, listing

MOST_CHARACTERS = 1_000_000
# A sentence pair travels as one text, with this noncharacter between its halves.
BETWEEN_PAIR = "\ufdd1"


def is_blank(values: pd.Series) -> np.ndarray:
    if values.dtype.kind == "f":
        return np.isnan(values.to_numpy(float, na_value=np.nan))
    if values.dtype.kind not in "OU" or holds_lists(values):
        return np.asarray(values.isna(), bool)
    return np.asarray(values.isna() | (values.astype(str).str.strip() == ""), bool)


def holds_lists(values: pd.Series) -> bool:
    if isinstance(values.dtype, pd.ArrowDtype):
        return pa.types.is_nested(values.dtype.pyarrow_dtype)
    kinds = set(map(type, values.to_numpy())) if values.dtype == object else ()
    return any(issubclass(kind, list | dict | set | np.ndarray) for kind in kinds)


def whole_characters(text: str) -> str:
    """Replace lone surrogates, which a truncated emoji leaves and no file format can hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def with_whole_characters(column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return column
    cells = [whole_characters(cell) if isinstance(cell, str) else cell for cell in column.to_numpy()]
    return pd.Series(cells, column.index, object, column.name).__finalize__(column)


def texts_of(column: pd.Series) -> list[str]:
    """Return a column's texts, and refuse any that is empty or too long. The index numbers the rows."""
    if holds_lists(column):
        raise InputError(f"Column {column.name!r} holds lists or records, but each row needs one text.")
    refuse_blanks(column)
    text = column.astype(str)
    if len(long := column.index[text.str.len() > MOST_CHARACTERS]):
        raise InputError(
            f"Column {column.name!r} has over {MOST_CHARACTERS:,} characters, which is the limit, in rows "
            f"{listing(long + 1, 5)}. Shorten them: the encoder reads only a text's beginning."
        )
    return text.tolist()


def complete_rows(
    columns: Sequence[pd.Series], missing: str, notes: list[str], optional: Sequence[pd.Series] = ()
) -> np.ndarray:
    """Return a mask of the rows to keep. `missing="keep"` allows blanks only in `optional` columns."""
    kept = np.ones(len(columns[0]), bool)
    for column in columns:
        if not (blank := is_blank(column)).any():
            continue
        finding = f"Column {column.name!r} is empty in {blank.sum():,} rows"
        may_stay = any(column is other for other in optional)
        if missing == "error":
            rows = listing(np.flatnonzero(blank) + 1, 5)
            options = "--missing drop or --missing keep" if may_stay else "--missing drop"
            raise InputError(f"{finding}: {rows}. Fill them in, or pass {options}.")
        if may_stay and missing == "keep":
            notes.append(f"{finding}, which were kept.")
        else:
            notes.append(f"{finding}, which were dropped.")
            kept &= ~blank
    if not kept.any():
        raise InputError(" ".join(["The data has no usable rows.", *notes]))
    return kept


def refuse_blanks(*columns: pd.Series) -> None:
    """Raise an InputError if any cell is empty. This is for callers that cannot drop a row."""
    for column in columns:
        if len(blank := np.flatnonzero(is_blank(column))):
            raise InputError(
                f"Column {column.name!r} is empty in {len(blank):,} rows: {listing(blank + 1, 5)}. "
                "Fill in the missing values, or remove those rows."
            )
