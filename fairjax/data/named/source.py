"""A table with its data set's title, default arguments and features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Source:
    table: pd.DataFrame
    title: str
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Arguments of `load` that the data set supplies."""
    features: Callable[[str], np.ndarray] | None = None
    """Maps a pooling to the features that come with the data set, if any do."""
    notes: tuple[str, ...] = ()


def stack_splits(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the splits into one table, with their names in the column `split`."""
    return pd.concat([table.assign(split=name) for name, table in tables.items()], ignore_index=True)


def of_texts(table: pd.DataFrame, title: str, defaults: Mapping[str, Any]) -> Source:
    """Return a source without the rows that have no text, since users cannot mend a published data set."""
    blank = table[defaults["text"]].fillna("").str.strip().eq("")
    notes = (f"{blank.sum():,} rows have no text, and were dropped.",) if blank.any() else ()
    return Source(table[~blank].reset_index(drop=True), title, defaults, notes=notes)
