"""Which column plays which part, whether it came by name or as an array."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.spec import Request
from fairjax.intake.containers import check_aligned, column_of, group_columns
from fairjax.intake.labels import unit_codes
from fairjax.intake.names import file_columns
from fairjax.intake.people import identity_columns
from fairjax.intake.scores import score_columns
from fairjax.system.errors import InputError, listing


@dataclass(frozen=True)
class Roles:
    """Named columns of one length, indexed by their rows' positions in the user's table."""

    label: pd.Series
    groups: tuple[pd.Series, ...]
    identities: tuple[pd.Series, ...]
    columns: tuple[pd.Series, ...]
    scores: tuple[pd.Series, ...]
    score_names: tuple[str, ...]
    """What says each score's class."""
    weight: pd.Series | None
    text: pd.Series | None
    split: pd.Series | None
    split_by: pd.Series | None

    @property
    def never_empty(self) -> list[pd.Series]:
        """The columns that need a value in every row."""
        people = (self.label, *self.groups, *self.identities, self.weight)
        columns = (*people, *self.scores, self.text, self.split, self.split_by)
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
            return item.iloc[rows] if isinstance(item, pd.Series) else item

        return Roles(**{role: cut(item) for role, item in vars(self).items()})


def gather(table: pd.DataFrame | None, request: Request) -> Roles:
    identities = identity_columns(table, request.identity)
    if request.label is None or (request.group is None and not identities):
        choices = "" if table is None else f" The columns are {listing(file_columns(table), 20)}."
        raise InputError(
            f"Name the classes with --label and the protected attribute with --group or --identity.{choices}"
        )
    labels = column_of(table, request.label, "label")
    scores = {} if request.score is None else score_columns(table, request.score)
    several = {
        "groups": [] if request.group is None else group_columns(table, request.group),
        "identities": identities,
        "columns": [column_of(table, str(name), "columns") for name in request.column_names or ()],
        "scores": list(scores.values()),
    }
    if request.columns is not None and not several["columns"]:
        raise InputError("--columns names no column.")
    given = {role: getattr(request, role) for role in ("text", "split", "split_by", "weight")}
    single = {role: column_of(table, item, role) for role, item in given.items() if item is not None}
    others = [*chain(*several.values()), *single.values()]
    arguments = [request.label, request.group, request.identity, request.score, request.features]
    check_aligned([table, *arguments, *given.values()], [labels, *others])
    # Weights that were computed from the labels, as for balancing the classes, inherit their name.
    inherited = None if isinstance(request.weight, str) else single.get("weight")
    if isinstance(request.label, str) and any(c.name == labels.name and c is not inherited for c in others):
        raise InputError(f"Column {labels.name!r} is the label, so it cannot play another part too.")

    def numbered(column: pd.Series | None) -> Any:
        return None if column is None else column.reset_index(drop=True)

    columns: dict[str, Any] = {role: tuple(map(numbered, own)) for role, own in several.items()}
    columns |= {role: numbered(single.get(role)) for role in given}
    return Roles(label=numbered(labels), score_names=tuple(scores), **columns)
