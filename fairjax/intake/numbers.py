"""Numbers as people write them: 1234.5, 1,234.5, 1234,5, 1.234,5 and 1 234,5."""

import numpy as np
import pandas as pd

from fairjax.intake.cells import holds_lists, is_blank
from fairjax.intake.labels import TRUTH
from fairjax.system.errors import InputError, listing


def parse_numbers(values: pd.Series) -> np.ndarray:
    """NaN wherever the value is not a number. The whole column has one decimal mark."""
    if values.dtype.kind in "biuf":
        return values.to_numpy(float, na_value=np.nan)
    text = values.astype(str).fillna("").str.strip().str.lower().replace(TRUTH)
    if not text.str.isascii().all():
        text = text.str.normalize("NFKC").str.replace("−", "-")
    with_point = _read(text, decimal=".", thousands=",")
    has_comma = text.str.contains(",", regex=False)
    semicolons = values.attrs.get("separator") == ";"
    if not has_comma.any() and not semicolons:
        return with_point
    with_comma = _read(text, decimal=",", thousands=".")
    points, commas = (np.isfinite(numbers).sum() for numbers in (with_point, with_comma))
    if points != commas:
        return with_point if points > commas else with_comma
    # Every value can be read in both ways, as 1,234 can.
    if not len(differing := np.flatnonzero(np.isfinite(with_point) & (with_point != with_comma))):
        return with_point
    if semicolons and has_comma.any():
        return with_comma
    if semicolons and len(differing) == points:  # three decimals throughout
        return with_point
    raise InputError(
        f"In column {values.name!r}, row {values.index[differing[0]] + 1} has {values.iloc[differing[0]]!r}, "
        "whose mark may stand for decimals or for thousands. Save the column without thousands separators, "
        "and with a decimal point."
    )


def _read(text: pd.Series, decimal: str, thousands: str) -> np.ndarray:
    marks = f"[{thousands} '’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{marks}\d{{3}})+)"
    valid = text.str.fullmatch(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?")
    plain = text.str.replace(marks, "", regex=True).str.replace(decimal, ".", regex=False)
    return plain.where(valid, "nan").astype(float).to_numpy()


def finite_numbers(column: pd.Series, what: str) -> np.ndarray:
    """For a column in which each row needs a number: its `what`, such as a weight."""
    if holds_lists(column):
        raise InputError(f"Column {column.name!r} holds lists, but each row needs one {what}.")
    numbers = parse_numbers(column)
    if (bad := ~np.isfinite(numbers)).any():
        raise InputError(
            f"Each {what} must be a finite number, but column {column.name!r} has {cells_at(column, bad)}. "
            "Fill in or remove those rows."
        )
    return numbers


def cells_at(column: pd.Series, chosen: np.ndarray) -> str:
    """For messages, such as `'-1' in row 4, NaN or nothing in row 9 and 12 more`."""
    rows = column.index[chosen] if column.index.dtype.kind in "iu" else np.flatnonzero(chosen)
    first = column[chosen].iloc[:3]
    shown = [
        f"{'NaN or nothing' if blank else repr(str(cell)[:40])} in row {row + 1:,}"
        for cell, blank, row in zip(first, is_blank(first), rows, strict=False)
    ]
    return listing(shown + [""] * (len(rows) - len(shown)), len(shown))
