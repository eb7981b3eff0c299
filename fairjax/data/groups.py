"""The groups of new rows, as a trained model knows them."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.class_labels import as_codes
from fairjax.intake.containers import check_aligned, group_columns
from fairjax.intake.labels import (
    MOST_GROUPS,
    Label,
    are_codes,
    encode_groups,
    group_name,
    label_key,
    loose_key,
)
from fairjax.intake.names import are_named, column_key, find_column, has_columns, trained_order
from fairjax.system.errors import InputError, listing
from fairjax.system.progress import say
from fairjax.text.languages import Groups


@dataclass(frozen=True)
class TrainedGroups:
    """In each method, `group` is the caller's argument, which stands in for the table's own columns."""

    columns: tuple[str, ...]
    groups: tuple[tuple[Label, ...], ...]
    loose: bool
    """Whether equal numbers are one group, and the columns may all have other names."""

    def codes(
        self, table: pd.DataFrame | None, group: Any, given: list[Any], strict: bool = True
    ) -> np.ndarray:
        """Return each row's position in `groups`. `given` are the arguments that must speak of the same rows.

        Unless it is `strict`, some rows may have an empty or an unseen group, and get -1.
        """
        columns = self.columns_of(table, group)
        check_aligned(given, columns)
        for position, column in enumerate(columns):
            if are_codes((labels[position] for labels in self.groups), column):
                columns[position] = as_codes(column)
        name = str(columns[0].name)
        if column_key(name) != column_key(self.columns[0]) and are_named([name]) and are_named(self.columns):
            say(f"The column {name!r} is taken for the model's group {self.columns[0]!r}.")
        codes, found = encode_groups(columns, len(columns[0]), [])
        if len(blank := np.flatnonzero(codes < 0)) and (strict or not found):
            raise InputError(f"It is empty in {len(blank):,} rows: {listing(blank + 1, 5)}.")
        key = loose_key if self.loose else label_key
        known = {tuple(map(key, labels)): code for code, labels in enumerate(self.groups)}
        lookup = np.array([known.get(tuple(map(key, labels)), -1) for labels in found])
        unseen = [group_name(labels) for labels, code in zip(found, lookup, strict=True) if code < 0]
        if unseen and (strict or len(unseen) == len(found)):
            raise InputError(
                f"It was not trained on {listing(map(repr, unseen))}, "
                f"and knows {listing(map(group_name, self.groups))}."
            )
        return np.append(lookup, -1)[codes]

    def as_found(self, table: pd.DataFrame, group: Any) -> Groups | None:
        """Return the rows' groups for warnings, trained on or not, if the rows come with any."""
        with suppress(InputError):
            columns = self.columns_of(table, group)
            if columns and all(len(column) == len(table) for column in columns):
                codes, found = encode_groups(columns, MOST_GROUPS, [])
                return Groups(codes, list(map(group_name, found)))
        return None

    def columns_of(self, table: pd.DataFrame | None, group: Any) -> list[pd.Series]:
        if group is None:
            if table is None:
                raise InputError("Pass it as `group`.")
            return [find_column(table, name) for name in self.columns]
        columns = group_columns(None if self._lists_values(table, group) else table, group)
        names = [str(column.name) for column in columns]
        renamed = set(map(column_key, names)).isdisjoint(map(column_key, self.columns))
        # One column under another name leaves no doubt of the order.
        if not (renamed and (len(names) == 1 or self.loose)):
            columns = [columns[i] for i in trained_order(names, self.columns, "groups")]
        if len(columns) != len(self.columns):
            raise InputError(f"It takes the columns {listing(self.columns)}, and got {len(columns)}.")
        return columns

    def _lists_values(self, table: pd.DataFrame | None, group: Any) -> bool:
        """Return whether `group` holds values. For a table of one row, ["F"] may also name a column."""
        if table is None or not isinstance(group, list | tuple) or len(group) != len(table):
            return False
        is_known = label_key(group[0]) in {label_key(labels[0]) for labels in self.groups}
        return is_known or not has_columns(table, group)
