"""Parsing numbers as people write them: 1234.5, 1,234.5, 1234,5, 1.234,5 and 1 234,5."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from fairjax.intake.cells import holds_lists, is_blank
from fairjax.intake.class_labels import as_codes
from fairjax.intake.labels import TRUTH
from fairjax.system.errors import InputError


def parse_numbers(values: pd.Series) -> np.ndarray:
    """Return the values as floats, with NaN for any non-number. A column has one decimal mark.

    For a piece of a table, `attrs["count_marks"]` gives the counts of the whole column, by its name.
    """
    if (values := as_codes(values)).dtype.kind in "biuf":
        return values.to_numpy(float, na_value=np.nan)
    semicolons = values.attrs.get("separator") == ";"
    counts = values.attrs["count_marks"](values.name) if "count_marks" in values.attrs else None
    if not semicolons and not counts and (numbers := plain_numbers(values)) is not None:
        return numbers
    text = _cleaned(values)
    has_comma = counts["with a comma"] if counts else text.str.contains(",", regex=False).any()
    if not has_comma and not semicolons:
        return _read(text, decimal=".", thousands=",")
    with_point, with_comma, piece_counts = _both_ways(text)
    counts = counts or piece_counts
    if counts["points"] > counts["commas"]:
        return with_point
    if counts["points"] < counts["commas"]:
        return with_comma
    # Every value can be read in both ways, as 1,234 can.
    if not len(differing := np.flatnonzero(np.isfinite(with_point) & (with_point != with_comma))):
        return with_point
    if semicolons and has_comma:
        return with_comma
    if semicolons and counts["differing"] == counts["points"]:  # three decimals throughout
        return with_point
    raise InputError(
        f"In column {values.name!r}, row {values.index[differing[0]] + 1} has {values.iloc[differing[0]]!r}, "
        "whose mark may stand for decimals or for thousands. Save the column without thousands separators, "
        "and with a decimal point."
    )


def plain_numbers(values: pd.Series) -> np.ndarray | None:
    """Return the values if all are plain finite numbers, or else None. This is the fast path."""
    from_json = values.dtype == object and set(map(type, values.to_numpy())) <= {int, float}
    if from_json or values.dtype == "str":
        with suppress(pa.ArrowInvalid, OverflowError):
            numbers = np.array(values if from_json else pa.array(values).cast(pa.float64()), float)
            return numbers if np.isfinite(numbers).all() else None
    return None


def may_have_decimal_comma(values: pd.Series) -> bool:
    if values.dtype.kind in "biuf":
        return False
    if values.attrs.get("separator") == ";":
        return True
    return plain_numbers(values) is None and bool(_cleaned(values).str.contains(",", regex=False).any())


def count_marks(values: pd.Series) -> Counter[str]:
    """Count the evidence for each decimal mark. The counts of a column's pieces can be added up."""
    return Counter() if values.dtype.kind in "biuf" else _both_ways(_cleaned(values))[2]


def _cleaned(values: pd.Series) -> pd.Series:
    text = values.astype(str).fillna("").str.strip().str.lower().replace(TRUTH)
    return text if text.str.isascii().all() else text.str.normalize("NFKC").str.replace("−", "-")


def _both_ways(text: pd.Series) -> tuple[np.ndarray, np.ndarray, Counter[str]]:
    with_point = _read(text, decimal=".", thousands=",")
    with_comma = _read(text, decimal=",", thousands=".")
    marked = {
        "points": np.isfinite(with_point),
        "commas": np.isfinite(with_comma),
        "differing": np.isfinite(with_point) & (with_point != with_comma),
        "with a comma": text.str.contains(",", regex=False),
    }
    return with_point, with_comma, Counter({kind: int(rows.sum()) for kind, rows in marked.items()})


def _read(text: pd.Series, decimal: str, thousands: str) -> np.ndarray:
    marks = f"[{thousands} '’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{marks}\d{{3}})+)"
    valid = text.str.fullmatch(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?")
    plain = text.str.replace(marks, "", regex=True).str.replace(decimal, ".", regex=False)
    return plain.where(valid, "nan").astype(float).to_numpy()


def finite_numbers(column: pd.Series, what: str) -> np.ndarray:
    """Return a finite number per row, or raise an InputError that calls them `what`, such as "weight"."""
    if holds_lists(column):
        raise InputError(f"Column {column.name!r} holds lists, but each row needs one {what}.")
    numbers = parse_numbers(column)
    if (bad := ~np.isfinite(numbers)).any():
        are_percentages = str(column[bad].iloc[0]).rstrip().endswith("%")
        advice = (
            "Save the column without percent signs." if are_percentages else "Fill in or remove those rows."
        )
        found = f"column {column.name!r} has {cells_at(column, bad)}"
        raise InputError(f"Each {what} must be a finite number, but {found}. {advice}")
    return numbers


def cells_at(column: pd.Series, chosen: np.ndarray) -> str:
    """Describe the chosen cells, as in `'-1' in row 4, NaN or nothing in row 9 and 12 more`."""
    rows = column.index[chosen] if column.index.dtype.kind in "iu" else np.flatnonzero(chosen)
    first = column[chosen].iloc[:3]
    shown = [
        f"{'NaN or nothing' if blank else repr(str(cell)[:40])} in row {row + 1:,}"
        for cell, blank, row in zip(first, is_blank(first), rows, strict=False)
    ]
    rest = f" and {len(rows) - len(shown):,} more" if len(rows) > len(shown) else ""
    return ", ".join(shown) + rest
