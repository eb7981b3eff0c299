"""Finding columns by name."""

import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

from fairjax.intake.cells import with_whole_characters
from fairjax.system.errors import InputError, listing, unknown

# The placeholder for a column of groups that came without a name.
UNNAMED_GROUP = re.compile(r"group(_\d+)?")


def column_key(name: object) -> str:
    """Return a key that ignores letter case, spacing and the Unicode form of accents."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def has_columns(table: pd.DataFrame, names: Sequence[object]) -> bool:
    return set(map(column_key, names)) <= set(map(column_key, table.columns))


def with_file_columns(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Record the names of unread columns for messages, as one string, which pandas copies cheaply."""
    if len(names) > table.shape[1]:
        table.attrs["file_columns"] = "\0".join(filter(None, names))
    return table


def file_columns(table: pd.DataFrame) -> list[str]:
    unread = table.attrs["file_columns"].split("\0") if "file_columns" in table.attrs else []
    return list(dict.fromkeys([*unread, *map(str, table.columns)]))


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Return the column called `name`, or else the one that differs only in letter case and spacing."""
    names = list(map(str, table.columns))
    if name not in names and not has_columns(table, [name]):
        raise _unknown_column(name, file_columns(table))
    position = positions_of(names, [name])[0]
    return with_whole_characters(table.iloc[:, position].rename(names[position]))


def positions_of(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Return the position of each wanted name. An exact match is preferred to a loose one."""
    exact: dict[str, list[int]] = {}
    alike: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        alike.setdefault(column_key(name), []).append(position)

    def position_of(name: str) -> int:
        matches = exact.get(name) or alike.get(column_key(name))
        if not matches:
            raise _unknown_column(name, names)
        if len(matches) > 1:
            raise InputError(f"{len(matches)} columns are called {name!r}. Rename all but one.")
        return matches[0]

    return list(map(position_of, wanted))


def _unknown_column(name: str, names: Sequence[str]) -> InputError:
    return unknown("column", name, [repr(column)[1:-1][:60] for column in names])


def are_named(names: Sequence[str]) -> bool:
    """Return whether the user gave these names, as against pandas' numbers or our placeholders."""
    return set(names) != set(map(str, range(len(names)))) and not all(map(UNNAMED_GROUP.fullmatch, names))


def trained_order(names: Sequence[str], trained: Sequence[str], what: str) -> list[int]:
    """Return the positions of the columns that a model was trained on. Unnamed ones keep their order."""
    keys = set(map(column_key, names))
    lacking = [name for name in trained if column_key(name) not in keys]
    if lacking and are_named(names) and are_named(trained):
        raise InputError(
            f"The {what} lack {listing(map(repr, lacking))}, which the model was trained on. "
            f"Their columns are {listing(map(repr, names))}. Rename them."
        )
    # A further column without a name may be a mistake, so it stays for the caller to refuse.
    if lacking or list(names) == list(trained) or (len(names) > len(trained) and not are_named(trained)):
        return list(range(len(names)))
    return positions_of(names, trained)
