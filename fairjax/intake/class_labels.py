"""Hugging Face's `ClassLabel`: a column of codes whose names are in the table's metadata.

Such a column becomes an ordered categorical of the names, in which the code -1 is an empty cell.
`as_codes` recovers the codes, for models and predictions that use them.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairjax.system.errors import InputError, listing

MARK = "ClassLabel"


def names_in_schema(schema: pa.Schema) -> dict[str, list[str]]:
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info") or {}
    features = {name: one for name, one in (info.get("features") or {}).items() if isinstance(one, dict)}
    return {
        name: one["names"] for name, one in features.items() if one.get("_type") == MARK and one.get("names")
    }


def names_in_table(table: Any) -> dict[str, list[str]]:
    """Return the class names of each ClassLabel column in an Arrow table or a `datasets.Dataset`."""
    if isinstance(table, pa.Table):
        return names_in_schema(table.schema)
    features = getattr(table, "features", None) or {}
    return {name: one.names for name, one in features.items() if type(one).__name__ == MARK}


def with_class_names(table: pd.DataFrame, names: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    for title, classes in names.items():
        if title in table and table[title].dtype.kind in "iuf" and len(set(classes)) == len(classes):
            table = table.assign(**{title: named(table[title], classes)})
    return table


def named(codes: pd.Series, names: Sequence[str]) -> pd.Series:
    numbers = codes.to_numpy(float, na_value=-1)
    if len(strange := np.setdiff1d(numbers, np.arange(-1, len(names)))):
        raise InputError(
            f"{codes.name!r} has the code {strange[0]:g}, but the metadata names only {listing(names)}."
        )
    values = pd.Categorical.from_codes(numbers.astype(int), pd.Index(names, name=MARK), ordered=True)
    return pd.Series(values, codes.index, name=codes.name)


def class_names(column: pd.Series) -> list[str]:
    """Return a ClassLabel column's names in the order of their codes, or [] for any other column."""
    categories = getattr(column.dtype, "categories", None)
    return list(categories) if categories is not None and categories.name == MARK else []


def as_codes(column: pd.Series) -> pd.Series:
    return column.cat.codes.astype("Int64").rename(column.name) if class_names(column) else column


def stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables. Categories are matched by name, since files may number them differently."""
    tables = [table.copy(deep=False) for table in tables]
    for title in {title for table in tables for title in table.select_dtypes("category")}:
        orders = {tuple(names) for table in tables if (names := class_names(table[title]))}
        unnamed = [table for table in tables if orders and table[title].dtype.kind in "iuf"]
        if unnamed and len(orders) > 1:
            raise InputError(f"The files number the classes of {title!r} differently, and one names none.")
        for table in unnamed:
            table[title] = named(table[title], *orders)
        if all(table[title].dtype == "category" for table in tables):
            first, *others = (table[title].cat.categories for table in tables)
            union = first.append(others).unique()
            for table in tables:
                table[title] = table[title].cat.set_categories(union)
    whole = pd.concat(tables, ignore_index=True)
    whole.attrs = tables[0].attrs
    return whole
