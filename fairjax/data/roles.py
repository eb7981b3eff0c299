"""Which column plays which part, whether it came by name or as an array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.labels import is_blank
from fairjax.data.tables import find_column
from fairjax.metrics.scores import check_same_index
from fairjax.system.errors import InputError, listing


@dataclass(frozen=True)
class Roles:
    """Named columns of one length, indexed by their rows' positions in the user's table."""

    label: pd.Series
    groups: tuple[pd.Series, ...]
    columns: tuple[pd.Series, ...]
    text: pd.Series | None
    split: pd.Series | None
    split_by: pd.Series | None

    @property
    def never_empty(self) -> list[pd.Series]:
        """The columns that need a value in every row."""
        columns = (self.label, *self.groups, self.text, self.split, self.split_by)
        return [column for column in columns if column is not None]

    def units(self) -> np.ndarray:
        """Codes that are equal for the rows that must stay together."""
        if self.split_by is None:
            return np.arange(len(self.label))
        return pd.factorize(self.split_by.astype(str).str.strip())[0]

    def take(self, rows: np.ndarray) -> "Roles":
        def cut(item: Any) -> Any:
            if isinstance(item, tuple):
                return tuple(map(cut, item))
            return None if item is None else item.iloc[rows]

        return Roles(**{role: cut(item) for role, item in vars(self).items()})


def column_of(table: pd.DataFrame | None, given: Any, role: str) -> pd.Series:
    """A table's column by name, or an array as a column named after its role."""
    if isinstance(given, str):
        if table is None:
            raise InputError(f"{role}={given!r} names a column, but there is no table.")
        return find_column(table, given)
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if isinstance(given, pd.Series):
        return given.rename(role if given.name is None else str(given.name))
    values = np.asarray(given, dtype=None if hasattr(given, "dtype") else object)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(f"{role} must be a column's name or one value per row, not of shape {values.shape}.")
    return pd.Series(values, name=role)


def group_columns(table: pd.DataFrame | None, group: Any) -> list[pd.Series]:
    """One attribute or several: names, a DataFrame, a matrix, or one value per row."""
    if isinstance(group, pd.DataFrame):
        return [group.iloc[:, i].rename(str(name)) for i, name in enumerate(group.columns)]
    if isinstance(group, list | tuple) and group:
        if all(isinstance(item, pd.Series) for item in group):
            return [column_of(table, item, f"group_{i + 1}") for i, item in enumerate(group)]
        names = table is not None and all(isinstance(item, str) for item in group)
        if names and _are_names(table, group):
            return list({c.name: c for c in (find_column(table, name) for name in group)}.values())
    if not isinstance(group, str | pd.Series) and (matrix := np.asarray(group, object)).ndim == 2:
        return [pd.Series(values, name=f"group_{i + 1}") for i, values in enumerate(matrix.T)]
    return [column_of(table, group, "group")]


def _are_names(table: pd.DataFrame, items: Sequence[str]) -> bool:
    """A list of strings may name columns, or give each row's group."""
    return all(item in table.columns for item in items) or len(table) != len(items) <= table.shape[1]


def check_aligned(given: Sequence[Any], columns: Sequence[pd.Series]) -> None:
    """Refuse columns of different lengths, and pandas objects among `given` whose indexes differ."""
    for column in columns:
        if len(column) != len(columns[0]):
            raise InputError(
                f"{column.name!r} has {len(column):,} rows, but {columns[0].name!r} has {len(columns[0]):,}."
            )
    given = [one for item in given for one in (item if isinstance(item, list | tuple) else [item])]
    check_same_index(*given)


def complete_rows(
    columns: Sequence[pd.Series], missing: str, notes: list[str], optional: Sequence[pd.Series] = ()
) -> np.ndarray:
    """Which rows to keep. An empty cell is refused, or else costs its row unless its column is optional."""
    kept = np.ones(len(columns[0]), bool)
    for column in columns:
        if not (blank := is_blank(column)).any():
            continue
        finding = f"Column {column.name!r} is empty in {blank.sum():,} rows"
        if missing == "error":
            rows = listing(np.flatnonzero(blank) + 1, 5)
            raise InputError(f"{finding}: {rows}. Fill them in, or pass --missing drop.")
        if any(column is other for other in optional):
            notes.append(f"{finding}, which are used for training only.")
        else:
            notes.append(f"{finding}, which were dropped.")
            kept &= ~blank
    if not kept.any():
        raise InputError(" ".join(["The data has no usable rows.", *notes]))
    return kept


def gather(
    table: pd.DataFrame | None,
    label: Any,
    group: Any,
    text: Any,
    columns: Sequence[str] | None,
    split: Any,
    split_by: Any,
    features: Any,
) -> Roles:
    if label is None or group is None:
        choices = "" if table is None else f" The columns are {listing(table.columns, 20)}."
        raise InputError(f"Name the classes with --label and the protected attribute with --group.{choices}")
    labels, groups = column_of(table, label, "label"), group_columns(table, group)
    inputs = [column_of(table, str(name), "columns") for name in columns or ()]
    if columns is not None and not inputs:
        raise InputError("--columns names no column.")
    given = {"text": text, "split": split, "split_by": split_by}
    others = {role: column_of(table, item, role) for role, item in given.items() if item is not None}
    check_aligned(
        [table, label, group, features, *given.values()], [labels, *groups, *inputs, *others.values()]
    )
    if isinstance(label, str) and any(
        column.name == labels.name for column in [*groups, *inputs, *others.values()]
    ):
        raise InputError(f"Column {labels.name!r} is the label, so it cannot play another part too.")

    def numbered(column: pd.Series | None) -> Any:
        return None if column is None else column.reset_index(drop=True)

    return Roles(
        numbered(labels),
        tuple(map(numbered, groups)),
        tuple(map(numbered, inputs)),
        *(numbered(others.get(role)) for role in given),
    )
