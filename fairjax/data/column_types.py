"""What a column holds in all the pieces of a table, so that each piece is written in the same way."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa

JSON_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.large_string()}
# Past these a record is written as JSON. Parquet gives each key a column, and its readers limit the depth.
MOST_FIELDS, MOST_LEVELS = 1000, 30


@dataclass
class ColumnType:
    leaves: dict[pa.DataType, None] = field(default_factory=dict)
    """The types of the values that are neither lists nor records."""
    items: "ColumnType | None" = None
    fields: "dict[str, ColumnType] | None" = None
    largest: int = 0
    """Of the whole numbers."""
    fits: bool = True

    def add(self, column: pd.Series) -> None:
        if column.dtype == object:
            self._add(column.dropna().tolist(), 0)
        else:
            self.leaves[pa.array(column).type] = None
            if column.dtype.kind in "iu" and column.notna().any():
                self.largest = max(self.largest, int(column.max()), -int(column.min()))

    def _add(self, values: list[Any], level: int) -> None:
        self.fits &= level < MOST_LEVELS
        for kind in set(map(type, values)) - {type(None)} if self.fits else ():
            own: list[Any] = [value for value in values if type(value) is kind]
            if kind is list:
                self.items = self.items or ColumnType()
                self.items._add(list(chain.from_iterable(own)), level + 1)
            elif kind is dict:
                self._add_records(own, level)
            else:
                self.leaves[JSON_TYPES.get(kind) or pa.array(own).type] = None
                self.largest = max(self.largest, max(map(abs, own)) if kind is int else 0)

    def _add_records(self, records: list[dict[str, Any]], level: int) -> None:
        self.fields, by_key = self.fields or {}, defaultdict(list)
        for key, value in chain.from_iterable(map(dict.items, records)):
            by_key[key].append(value)
        self.fits &= len(self.fields.keys() | by_key) <= MOST_FIELDS
        for key, values in by_key.items() if self.fits else ():
            self.fields.setdefault(key, ColumnType())._add(values, level + 1)

    def arrow(self) -> pa.DataType | None:
        """The one type that holds every value exactly, if there is one."""
        inner = {key: one.arrow() for key, one in (self.fields or {}).items()}
        items = self.items.arrow() if self.items else pa.null()
        if not self.fits or self.fields == {} or items is None or any(one is None for one in inner.values()):
            return None
        kinds = [pa.null(), *self.leaves]
        if self.items:
            kinds.append(pa.list_(items))
        if self.fields:
            kinds.append(pa.struct(inner))
        try:
            kind = pa.unify_schemas([pa.schema({"": one}) for one in kinds], promote_options="permissive")[
                0
            ].type
        except pa.ArrowException:
            return None
        exact_up_to = {pa.float64(): 2**53, pa.int64(): 2**63 - 1}.get(kind, self.largest)
        return kind if self.largest <= exact_up_to else None
