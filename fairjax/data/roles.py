"""Which column plays which part, whether it came by name or as an array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.containers import check_aligned, column_of, group_columns
from fairjax.intake.labels import unit_codes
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
        return unit_codes(self.split_by)

    def take(self, rows: np.ndarray) -> "Roles":
        def cut(item: Any) -> Any:
            if isinstance(item, tuple):
                return tuple(map(cut, item))
            return None if item is None else item.iloc[rows]

        return Roles(**{role: cut(item) for role, item in vars(self).items()})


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
