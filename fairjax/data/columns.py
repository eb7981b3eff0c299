"""Encoding a table's columns as features, with statistics from the training rows alone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.cells import holds_lists, is_blank
from fairjax.intake.class_labels import as_codes
from fairjax.intake.labels import are_codes, lookalike_notes, loose_key, spelling_key
from fairjax.intake.numbers import parse_numbers
from fairjax.system.errors import InputError, listing

MOST_CATEGORIES = 1000
SUSPICIOUS_CATEGORIES = 20
# A standard deviation below this share of the mean is rounding error.
ROUNDING = 1e-12
LEADING_ZERO = r"0\d+"


def loose_category(spelling: str) -> str:
    """Return a category's name for a featurizer that takes equal numbers for one category."""
    is_text, key = loose_key(spelling)
    return key if is_text else str(key.normalize())


def _spellings(values: pd.Series) -> pd.Series:
    return values.astype(str).fillna("")


def _categories(values: pd.Series, name: Callable[[str], str]) -> pd.Series:
    text = _spellings(values)
    return text.map({spelling: name(spelling) for spelling in text.unique()})


def _padded(column: pd.Series) -> set[str]:
    """Return the cells that have a leading zero, such as 0420."""
    if column.dtype.kind in "biuf":
        return set()
    text = _spellings(column).str.strip()
    return set(text[text.str.fullmatch(LEADING_ZERO)])


def _holds_codes(column: pd.Series) -> bool:
    """Return whether two values differ only by a leading zero, which amounts never do."""
    numbers = [code.lstrip("0") or "0" for code in _padded(column)]
    if not numbers:
        return False
    return len(set(numbers)) < len(numbers) or bool(_spellings(column).str.strip().isin(numbers).any())


def _is_constant(fit: dict[str, Any]) -> bool:
    return fit["std"] <= ROUNDING * abs(fit["mean"])


def _fit_numbers(column: pd.Series, train: np.ndarray) -> dict[str, Any] | None:
    """Return a column's mean and standard deviation, or None unless most filled cells are numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    numbers = parse_numbers(column)[train]
    finite = numbers[np.isfinite(numbers)]
    if 2 * len(finite) <= (~is_blank(column.iloc[train])).sum():
        return None
    return {"name": column.name, "mean": float(finite.mean()), "std": float(finite.std())}


def fit_column(column: pd.Series, train: np.ndarray) -> dict[str, Any]:
    if holds_lists(column):
        raise InputError(f"Column {column.name!r} holds lists. If they are vectors, pass it as --features.")
    training = column.iloc[train]
    if (fit := _fit_numbers(column, train)) and not _holds_codes(training):
        return fit | {"std": 1.0, "constant": True} if _is_constant(fit) else fit
    # This order is part of the features, so changing it would change the trained model.
    categories = sorted(_categories(training, spelling_key).unique(), key=lambda c: (loose_category(c), c))
    if len(categories) > MOST_CATEGORIES:
        raise InputError(
            f"Column {column.name!r} has {len(categories):,} different values, and the limit for a "
            f"category is {MOST_CATEGORIES:,}. If it holds texts, pass it as --text; if it holds amounts, "
            "write them as plain numbers."
        )
    return {"name": column.name, "categories": categories}


def was_misread(column: pd.Series, train: np.ndarray) -> bool:
    """Return whether a featurizer that `matches_numbers` misreads this column, so that no run is shared.

    Such a one merges codes such as 0420 and 420, and scales a constant column by its rounding error.
    """
    if fit := _fit_numbers(column, train):
        return _holds_codes(column.iloc[train]) or (fit["std"] > 0 and _is_constant(fit))
    return _categories(column, spelling_key).nunique() > _categories(column, loose_category).nunique()


def column_notes(column: pd.Series, fit: dict[str, Any]) -> list[str]:
    """Return notes on surprising encodings, such as $12 as a category or 0420 as an amount."""
    start = f"Column {column.name!r} has"
    if fit.get("constant"):
        return [f"{start} the same number in every training row, so the model ignores it."]
    if "categories" not in fit:
        advice = "and is used as numbers. If they are codes, put a letter before each."
        return [f"{start} values such as {code!r}, {advice}" for code in sorted(_padded(column))[:1]]
    amounts = [name for name in fit["categories"] if any(map(str.isdigit, name))]
    if len(amounts) <= SUSPICIOUS_CATEGORIES:
        return lookalike_notes(column.name, fit["categories"])
    example = min(amounts, key=lambda name: -loose_key(name)[0])
    return [
        f"{start} values such as {example[:40]!r}, which are not plain numbers, "
        f"so it is used as {len(fit['categories']):,} categories."
    ]


def unseen_notes(column: pd.Series, fit: dict[str, Any], loose: bool) -> list[str]:
    """Return a note on categories unseen in training, such as a code that lost its leading zero."""
    if "categories" not in fit or (seen := _category_codes(column, fit, loose) >= 0).all():
        return []
    values = listing(map(repr, _spellings(column)[~seen].unique()), 5)
    return [f"In {(~seen).sum():,} rows the model ignores {column.name!r}, as training never saw {values}."]


def _category_codes(values: pd.Series, fit: dict[str, Any], loose: bool) -> np.ndarray:
    values = as_codes(values) if are_codes(filter(None, fit["categories"]), values) else values
    categories = _categories(values, loose_category if loose else spelling_key)
    return pd.Index(fit["categories"]).get_indexer(categories)


def encode_column(values: pd.Series, fit: dict[str, Any], loose: bool) -> np.ndarray:
    """Return standardised numbers or one-hot categories. An unseen category is all zeros."""
    if "categories" in fit:
        codes = _category_codes(values, fit, loose)
        return (codes[:, None] == np.arange(len(fit["categories"]))).astype(np.float32)
    with np.errstate(over="ignore"):
        scaled = ((parse_numbers(values) - fit["mean"]) / fit["std"]).astype(np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(scaled))):
        raise InputError(
            f"Column {values.name!r} holds numbers, but row {values.index[bad[0]] + 1} has "
            f"{str(values.iloc[bad[0]])!r} ({len(bad):,} such rows). Fill in or remove those rows."
        )
    if fit.get("constant"):  # its weights are untrained, so any other value would only add noise
        return np.zeros((len(values), 1), np.float32)
    if loose and _is_constant(fit) and (abs(scaled) > 10).any():
        raise InputError(
            f"Column {values.name!r} was {fit['mean']:g} in every training row, and this model "
            "cannot take another value. Train it again."
        )
    return scaled[:, None]
