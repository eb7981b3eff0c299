"""Features from a table's own columns. What is learnt about them comes from training rows alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.labels import is_blank, label_key
from fairjax.data.memory import check_memory
from fairjax.data.numbers import parse_numbers
from fairjax.system.errors import InputError

MOST_CATEGORIES = 1000
SUSPICIOUS_CATEGORIES = 20


def _categories(values: pd.Series) -> pd.Series:
    text = values.astype(str).fillna("")

    def name(spelling: str) -> str:
        is_text, key = label_key(spelling)
        return key if is_text else str(key.normalize())

    return text.map({spelling: name(spelling) for spelling in text.unique()})


def fit_column(column: pd.Series, train: np.ndarray) -> dict[str, Any]:
    """A column is numeric if most of its filled cells are numbers, and categorical otherwise."""
    training = column.iloc[train]
    if not isinstance(column.dtype, pd.CategoricalDtype):
        numbers = parse_numbers(column)[train]
        finite = numbers[np.isfinite(numbers)]
        if 2 * len(finite) > (~is_blank(training)).sum():
            return {"name": column.name, "mean": float(finite.mean()), "std": float(finite.std()) or 1.0}
    categories = sorted(_categories(training).unique())
    if len(categories) > MOST_CATEGORIES:
        raise InputError(
            f"Column {column.name!r} has {len(categories):,} different values, and the limit for a "
            f"category is {MOST_CATEGORIES:,}. If it holds texts, pass it as --text; if it holds amounts, "
            "write them as plain numbers."
        )
    return {"name": column.name, "categories": categories}


def category_notes(fitted: Sequence[dict[str, Any]]) -> list[str]:
    """Amounts such as $12 or 12% are not numbers, and would become categories unnoticed."""
    notes = []
    for fit in fitted:
        amounts = [name for name in fit.get("categories", ()) if any(map(str.isdigit, name))]
        if len(amounts) > SUSPICIOUS_CATEGORIES:
            example = min(amounts, key=lambda name: -label_key(name)[0])
            notes.append(
                f"Column {fit['name']!r} has values such as {example[:40]!r}, which are not plain numbers, "
                f"so it is used as {len(fit['categories']):,} categories."
            )
    return notes


def encode_columns(columns: Sequence[pd.Series], fitted: Sequence[dict[str, Any]]) -> np.ndarray:
    """Standardised numbers, and one-hot categories, where an unseen category is all zeros."""
    check_memory(len(columns[0]), sum(len(fit.get("categories", [0])) for fit in fitted))
    return np.hstack([_encode(*pair) for pair in zip(columns, fitted, strict=True)])


def _encode(values: pd.Series, fitted: dict[str, Any]) -> np.ndarray:
    if "categories" in fitted:
        codes = pd.Index(fitted["categories"]).get_indexer(_categories(values))
        return (codes[:, None] == np.arange(len(fitted["categories"]))).astype(np.float32)
    with np.errstate(over="ignore"):
        scaled = ((parse_numbers(values) - fitted["mean"]) / fitted["std"]).astype(np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(scaled))):
        raise InputError(
            f"Column {values.name!r} holds numbers, but row {values.index[bad[0]] + 1} has "
            f"{str(values.iloc[bad[0]])!r} ({len(bad):,} such rows). Fill in or remove those rows."
        )
    return scaled[:, None]
