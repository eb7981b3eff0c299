"""Classes and groups: from the user's values to codes, and back."""

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from fairjax.system.errors import InputError, listing, unknown

Label = str | int | float | bool

MOST_CLASSES = 500
MOST_GROUPS = 64
MOST_NUMBERS = 30
"""With more values than this, numbers are a measurement and not names."""
BANDS = "if it is an age or a score, cut it into a few bands"
TRUTH = {"true": "1", "false": "0"}
LOOKS_MISSING = {"na", "n/a", "#n/a", "nan", "none", "null", "\\n"}


def is_blank(values: pd.Series) -> np.ndarray:
    if values.dtype.kind == "f":
        return np.isnan(values.to_numpy(float, na_value=np.nan))
    if values.dtype.kind != "O":
        return np.asarray(values.isna(), bool)
    return np.asarray(values.isna() | (values.astype(str).str.strip() == ""), bool)


def label_key(value: object) -> tuple[int, Any]:
    """Equal for two spellings of one label, such as `F` and `f ` or `1` and `1.0`. Numbers sort first."""
    text = " ".join(unicodedata.normalize("NFKC", str(_plain(value))).casefold().split())
    try:
        number = Decimal(TRUTH.get(text) or re.sub(r"^([+-]?\d+),(\d\d?)$", r"\1.\2", text))
    except InvalidOperation:
        return 1, text
    return (0, number) if number.is_finite() and "_" not in text else (1, text)


def _plain(value: Any) -> Label:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, bool | int) else str(value).strip()


def encode(values: pd.Series, most: int, notes: list[str]) -> tuple[np.ndarray, list[Label]]:
    """Codes in sorted order, -1 for blanks, and each code's label in its commonest spelling."""
    try:
        raw, spellings = pd.factorize(values.astype(object).mask(is_blank(values)))
    except TypeError:
        raise InputError(f"Column {values.name!r} holds lists, but each row needs one value.") from None
    counts = np.bincount(raw[raw >= 0], minlength=len(spellings))
    merged: dict[tuple[int, Any], list[int]] = {}
    for position, spelling in enumerate(spellings):
        merged.setdefault(label_key(spelling), []).append(position)
        if len(merged) > most:
            raise InputError(
                f"Column {values.name!r} has {len(spellings):,} different values, and the limit is {most:,}. "
                f"If it is an id, choose another column; {BANDS}."
            )
    if sum(not is_text and key != key.to_integral_value() for is_text, key in merged) > MOST_NUMBERS:
        raise InputError(f"Column {values.name!r} has {len(merged):,} different numbers: {BANDS}.")
    codes, labels = np.full(len(spellings) + 1, -1, np.int32), []
    for code, key in enumerate(sorted(merged)):
        same = sorted(merged[key], key=lambda position: (-counts[position], str(spellings[position])))
        codes[same] = code
        labels.append(_plain(spellings[same[0]]))
        if len(same) > 1:
            variants = listing(repr(spellings[position]) for position in same)
            notes.append(f"In column {values.name!r}, {variants} were merged into {labels[-1]!r}.")
        if key[1] in LOOKS_MISSING:
            notes.append(
                f"In column {values.name!r}, {labels[-1]!r} counts as a value of its own "
                f"({counts[same].sum():,} rows). If it means unknown, empty those cells."
            )
    for is_text, key in merged:
        if is_text and key.endswith(".") and (1, key[:-1]) in merged:
            notes.append(f"In column {values.name!r}, {key!r} and {key[:-1]!r} count as different values.")
    return codes[raw], labels


def encode_groups(
    columns: Sequence[pd.Series], most: int, notes: list[str]
) -> tuple[np.ndarray, list[tuple[Label, ...]]]:
    """Codes for the combinations that occur, as tuples. A row with any blank gets -1."""
    each = [encode(column, most, notes) for column in columns]
    for column, (_, labels) in zip(columns, each, strict=True):
        if sum(not label_key(label)[0] for label in labels) > MOST_NUMBERS:
            raise InputError(
                f"Column {column.name!r} has {len(labels):,} different values, and the limit for a group of "
                f"numbers is {MOST_NUMBERS}. If they are codes, replace them with names; {BANDS}."
            )
    stacked = np.stack([codes for codes, _ in each], axis=1)
    known = (stacked >= 0).all(axis=1)
    combinations, inverse = np.unique(stacked[known], axis=0, return_inverse=True)
    if len(combinations) > most:
        raise InputError(
            f"The group columns form {len(combinations):,} groups, and the limit is {most:,}. "
            "Use fewer columns, or merge their rare values."
        )
    codes = np.full(len(stacked), -1, np.int32)
    codes[known] = inverse
    return codes, [tuple(each[i][1][code] for i, code in enumerate(row)) for row in combinations]


def find_class(name: Any, classes: Sequence[Label]) -> int | None:
    """The code of the class that --positive names, in any spelling."""
    if name is None:
        return None
    keys = [label_key(label) for label in classes]
    if label_key(name) not in keys:
        raise unknown("class for --positive", name, classes)
    return keys.index(label_key(name))


def group_name(group: Sequence[Label]) -> str:
    """A name to show. A part that holds the separator is quoted, so that no two groups look alike."""
    parts = [str(part) for part in group]
    return " & ".join(repr(part) if len(parts) > 1 and "&" in part else part for part in parts)
