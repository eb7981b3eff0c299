"""Several labels for each row: a column of 0 and 1 for each, or one column of lists."""

import ast
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.cells import holds_lists, is_blank
from fairjax.intake.class_labels import class_names
from fairjax.intake.containers import are_column_names, column_of, is_table
from fairjax.intake.labels import class_in, encode, spelling_key
from fairjax.intake.names import column_key, find_column, has_columns
from fairjax.intake.numbers import cells_at
from fairjax.intake.people import as_flags
from fairjax.intake.scores import score_columns
from fairjax.system.errors import InputError, listing

MOST_LABELS = 100


def only(given: Any) -> Any:
    """Return the name itself for a list of one name, as a flag that may be repeated gives it."""
    is_one = isinstance(given, list | tuple) and len(given) == 1 and isinstance(given[0], str)
    return given[0] if is_one else given


def label_columns(table: pd.DataFrame | None, label: Any) -> dict[str, pd.Series] | None:
    """Return a column of 0 and 1 for each label, or None if `label` is one class for each row."""
    if isinstance(label, list | tuple) and table is not None and label and are_column_names(table, label):
        columns = [find_column(table, name) for name in label]
    elif isinstance(label, pd.DataFrame | Mapping) and is_table(label):
        columns = [column_of(None, values, str(name)).rename(str(name)) for name, values in label.items()]
    else:
        return _tagged(find_column(table, label) if table is not None and isinstance(label, str) else label)
    if len(columns) < 2:
        return _tagged(columns[0]) if columns else None
    if twice := [name for name, count in Counter(column.name for column in columns).items() if count > 1]:
        raise InputError(f"The label {twice[0]!r} is named twice. Name each one once.")
    _check_count(len(columns))
    return {str(column.name): flags(column) for column in columns}


def flags(column: pd.Series) -> pd.Series:
    """Return one of several labels, or its predictions, as 0 and 1. An empty cell stays empty."""
    numbers = as_flags(column)
    if (invalid := ~np.isin(numbers, (0, 1)) & ~is_blank(column)).any():
        raise InputError(
            f"With several labels, each is 0 or 1, true or false, or yes or no. But {column.name!r} has "
            f"{cells_at(column.reset_index(drop=True), invalid)}. Cut shares at 0.5, or give that label a "
            "command of its own."
        )
    return pd.Series(numbers, column.index, name=column.name).astype("Int64")


def _check_count(count: int) -> None:
    if count > MOST_LABELS:
        raise InputError(f"There are {count:,} labels, and the limit is {MOST_LABELS}. Keep the commonest.")


def _lists(given: Any) -> pd.Series | None:
    """Return a column whose cells are lists of tags, or None if it is none. A CSV file has them as texts."""
    if isinstance(given, list | tuple) and any(isinstance(row, list | tuple | set) for row in given):
        with suppress(ValueError):  # lists of different lengths
            if np.array(given).dtype.kind in "biuf":
                return None  # a matrix, which may as well be one-hot classes
        given = pd.Series(given, dtype=object, name="label")
    if not isinstance(given, pd.Series) or not len(given) or class_names(given):
        return None
    filled = given[is_filled := ~is_blank(given)]
    if holds_lists(given) or (len(filled) and isinstance(filled.iloc[0], tuple)):
        cells = given.tolist()
    elif given.dtype.kind in "OU" and (spelt := _written_lists(given, is_filled)):
        cells = [spelt.get(text) for text in given.tolist()]
    else:
        return None
    if any(isinstance(cell, Mapping) for cell in cells):
        return None
    rows = [
        list(cell) if pd.api.types.is_list_like(cell) else None if pd.isna(cell) else [cell] for cell in cells
    ]
    return pd.Series(rows, given.index, object, given.name)


def _written_lists(column: pd.Series, is_filled: np.ndarray) -> dict[Any, list[Any]]:
    """Return the list that each text stands for, or nothing if the texts are classes."""
    bracketed = column[is_filled & column.astype(str).str.fullmatch(r"(?s)\s*\[.*\]\s*")]
    spelt = {text: tags for text in bracketed.unique() if (tags := _parsed(str(text))) is not None}
    if not (others := np.asarray(is_filled & ~column.isin(list(spelt)))).any():
        return spelt
    # One such text proves nothing: R names the first band of a cut "[0,10]", and the next "(10,20]".
    if len(spelt) > 1 and 2 * others.sum() < is_filled.sum():
        found = cells_at(column.reset_index(drop=True), others)
        raise InputError(
            f"Column {column.name!r} holds lists of labels, but it has {found}. Write each cell as a list "
            'such as ["a", "b"].'
        )
    return {}


def _parsed(text: str) -> list[Any] | None:
    if "," not in text:  # NumPy prints a list without commas, and Python would join its strings
        between = r"""(?<=['"])\s+(?=['"])""" if re.search("['\"]", text) else r"(?<=\d)\s+(?=\d)"
        text = re.sub(between, ",", text)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return found if isinstance(found := ast.literal_eval(text.strip()), list) else None
    return None


def _tagged(given: Any) -> dict[str, pd.Series] | None:
    if (lists := _lists(given)) is None:
        return None
    rows = lists.dropna()
    every = pd.Series([tag for tags in rows for tag in tags], dtype=object, name=lists.name)
    if holds_lists(every):
        raise InputError(
            f"Column {lists.name!r} holds lists within lists, but each row needs a list of labels."
        )
    if len(set(map(len, rows))) == 1 and set(map(spelling_key, every.unique())) <= {"0", "1"}:
        raise InputError(
            f"Column {lists.name!r} holds lists of 0 and 1, which do not name their labels. Give each label "
            "a column, and repeat --label. If they are one-hot classes, give each row's class."
        )
    names = list(map(str, encode(every, np.inf, [])[1]))
    _check_count(len(names))
    if len(names) < 2:
        raise InputError(
            f"The lists in column {lists.name!r} hold under two labels. Give a column of 0 and 1."
        )
    return _members(lists, names)


def _members(lists: pd.Series, names: Sequence[str]) -> dict[str, pd.Series]:
    rows = [None if tags is None else set(map(spelling_key, tags)) for tags in lists]
    flagged = (
        [None if tags is None else int(key in tags) for tags in rows] for key in map(spelling_key, names)
    )
    return {
        name: pd.Series(one, lists.index, "Int64", name) for name, one in zip(names, flagged, strict=True)
    }


def by_label(
    table: pd.DataFrame | None, given: Any, labels: Sequence[str], role: str
) -> dict[str, pd.Series]:
    """Return a model's column for each label: from lists of tags, by the columns' names, or else in order."""
    column = given = only(given)
    if table is not None and isinstance(given, str) and has_columns(table, [given]):
        column = find_column(table, given)
    if role != "score" and (lists := _lists(column)) is not None:
        known = set(map(spelling_key, labels))
        if strange := {str(tag) for tags in lists.dropna() for tag in tags if spelling_key(tag) not in known}:
            raise InputError(
                f"The {role} has {listing(sorted(strange))}, but the labels are {listing(labels)}."
            )
        return _members(lists, labels)
    if isinstance(given, np.ndarray) and given.ndim == 2:
        given = {f"{role}#{n}": values for n, values in enumerate(given.T)}
    named = score_columns(table, given)
    codes = [class_in(name, labels) for name in named]
    is_in_order = all(code in (None, position) for position, code in enumerate(codes))
    if len(named) != len(labels) or not (is_in_order or set(codes) == set(range(len(labels)))):
        raise InputError(
            f"Each of the labels {listing(labels)} needs one {role}, but there are "
            f"{listing(map(repr, named))}. Give them in the same order, or as --{role} LABEL=COLUMN."
        )
    columns = list(named.values())
    return {label: columns[n if is_in_order else codes.index(n)] for n, label in enumerate(labels)}


def are_in_order(score: Any, labels: Sequence[str]) -> bool:
    """Return whether the scores are in the labels' order, as far as their names say."""
    names = enumerate(score if isinstance(score, Mapping | pd.DataFrame | list | tuple) else ())
    return all(
        class_in(one.partition("=")[0], labels) in (None, n) for n, one in names if isinstance(one, str)
    )


def thresholds_by_label(given: Any, labels: Sequence[str], score: Any) -> dict[str, Any]:
    """Return each label's threshold, from one for all, a list in their order, or a mapping."""
    if np.ndim(given) and len(set(given)) > 1 and not are_in_order(score, labels):
        raise InputError(
            f"The scores are not in the order of the labels, {listing(labels, MOST_LABELS)}, so it is "
            "unclear which threshold is whose. Give the scores and the thresholds in that order."
        )
    if isinstance(given, Mapping):
        keyed, keys = {column_key(name): one for name, one in given.items()}, list(map(column_key, labels))
        given = [keyed[key] for key in keys] if keyed.keys() == set(keys) else []
    values = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
    if len(values) not in (1, len(labels)):
        raise InputError(f"Give one threshold for all labels, or one for each of {listing(labels)}.")
    return dict(zip(labels, values * len(labels), strict=False))
