"""The one reader of columns: which plays which role, whether it came by name or as an array."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairjax.intake.containers import check_aligned, column_of, group_columns, is_table, text_column
from fairjax.intake.labels import unit_codes
from fairjax.intake.people import identity_columns
from fairjax.intake.scores import score_columns, score_names
from fairjax.system.errors import InputError, unknown

MISSING = ("error", "drop", "keep")


@dataclass(frozen=True, eq=False, kw_only=True)
class ColumnSpec:
    """A caller's arguments that name columns, or hold them. Each is None where it was not given."""

    label: Any = None
    group: Any = None
    identity: Any = None
    sample_weight: Any = None
    split: Any = None
    split_by: Any = None
    text: Any = None
    features: Any = None
    columns: Sequence[str] | None = None
    score: Any = None
    prediction: Any = None
    baseline: Any = None
    missing: str | None = None

    @classmethod
    def among(cls, arguments: dict[str, Any]) -> Self:
        """Return the spec that some of a function's or a command's arguments make up."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})

    def __post_init__(self) -> None:
        if self.missing not in (None, *MISSING):
            raise unknown("choice for --missing", self.missing, MISSING)

    @property
    def column_names(self) -> list[str] | None:
        if isinstance(self.columns, str):
            return [name for name in self.columns.split(",") if name]
        return None if self.columns is None else list(self.columns)

    @property
    def wanted(self) -> list[Any]:
        """All that may be names in a file's header."""
        people = [self.label, self.group, self.identity, self.sample_weight]
        inputs = [self.text, self.features, *map(str, self.column_names or ())]
        models = [self.prediction, *score_names(self.score), *score_names(self.baseline)]
        return [*people, *inputs, *models, self.split, self.split_by]


@dataclass(frozen=True)
class Roles:
    """Named columns of one length, indexed by their rows' positions in the user's table."""

    label: pd.Series
    groups: list[pd.Series]
    identities: list[pd.Series]
    columns: list[pd.Series]
    scores: dict[str, pd.Series]
    """By what says each score's class."""
    baseline: dict[str, pd.Series]
    """Another model's scores, or its one column of predictions."""
    prediction: pd.Series | None
    weight: pd.Series | None
    text: pd.Series | None
    split: pd.Series | None
    split_by: pd.Series | None

    def of(self, *roles: str) -> list[pd.Series]:
        """Return the columns that play these roles, or any."""
        found = []
        for item in (getattr(self, role) for role in roles or [field.name for field in fields(self)]):
            several = item.values() if isinstance(item, dict) else item if isinstance(item, list) else [item]
            found += [column for column in several if column is not None]
        return found

    @property
    def group_table(self) -> pd.DataFrame | None:
        return pd.concat(self.groups, axis=1) if self.groups else None

    def units(self, sort: bool = False) -> np.ndarray:
        """Return codes that are equal for the rows that are not independent."""
        return np.arange(len(self.label)) if self.split_by is None else unit_codes(self.split_by, sort)

    def take(self, rows: np.ndarray) -> "Roles":
        return self._map(lambda column: column.iloc[rows])

    def _map(self, change: Any) -> "Roles":
        def changed(item: Any) -> Any:
            if isinstance(item, dict):
                return {name: change(column) for name, column in item.items()}
            if isinstance(item, list):
                return list(map(change, item))
            return None if item is None else change(item)

        return Roles(**{field.name: changed(getattr(self, field.name)) for field in fields(self)})


def read_columns(
    table: pd.DataFrame | None,
    spec: ColumnSpec,
    names: Mapping[str, str] | None = None,
    beside: Sequence[tuple[Any, pd.Series]] = (),
) -> Roles:
    """Return the columns that the arguments stand for, after checking that they speak of the same rows.

    Args:
        table: Holds the columns that are given by name.
        spec: The caller's arguments.
        names: What messages call an argument, where that is not its role.
        beside: Further arguments of the same rows, each as it came and as a column.
    """

    def single(role: str, given: Any) -> Any:
        return None if given is None else column_of(table, given, (names or {}).get(role, role))

    if spec.column_names == []:
        raise InputError("--columns names no column.")
    roles = Roles(
        label=single("label", spec.label),
        groups=[] if spec.group is None else group_columns(table, spec.group),
        identities=identity_columns(table, spec.identity),
        columns=[column_of(table, str(name), "columns") for name in spec.column_names or ()],
        scores={} if spec.score is None else score_columns(table, spec.score),
        baseline={} if spec.baseline is None else _baseline_columns(table, spec.baseline),
        prediction=single("prediction", spec.prediction),
        weight=single("weight", spec.sample_weight),
        text=None if spec.text is None else text_column(table, spec.text),
        split=single("split", spec.split),
        split_by=single("split_by", spec.split_by),
    )
    given = [getattr(spec, field.name) for field in fields(ColumnSpec) if field.name != "columns"]
    check_aligned([table, *given, *(one for one, _ in beside)], [*roles.of(), *(one for _, one in beside)])
    if spec.label is None:  # an audit needs none, and every other caller has refused that
        roles = replace(roles, label=pd.Series(0, roles.of()[0].index, name="label"))
    # Messages give a row's position, whatever the table's index.
    return roles._map(lambda column: column.reset_index(drop=True))


def _baseline_columns(table: pd.DataFrame | None, given: Any) -> dict[str, pd.Series]:
    """Read it like `score=`, except that one value per row may be a class's name."""
    is_names = isinstance(given, list | tuple) and all(isinstance(item, str) for item in given)
    is_names = is_names and table is not None and len(set(given)) == len(given)
    if is_names or is_table(given) or np.ndim(given) != 1:
        return score_columns(table, given)
    column = column_of(None, given, "baseline")
    return {str(column.name): column}
