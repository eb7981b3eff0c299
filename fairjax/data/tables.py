"""Reading and writing tables. Writing changes no value, and does not depend on how the table is cut up."""

import base64
import json
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from xopen import xopen

from fairjax.data.sources import open_source
from fairjax.intake.numbers import plain_numbers
from fairjax.system.errors import InputError, listing
from fairjax.system.files import atomic

FORMULA_START = r"\s*[=+\-@]"
HARMLESS = r"\s*[+\-]+\s*|\s*[+\-][\d.,]+(?:[eE][+\-]?\d+)?%?\s*"
PACKINGS = (".gz", ".bz2", ".xz", ".zst")
NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".json", ".npy", ".arrow", ".feather", ".zip", ".tar")


def read_table(source: Any, *arguments: Any, **options: Any) -> pd.DataFrame:
    """Return the table of `open_source`. The cells of delimited files stay text."""
    return open_source(source, *arguments, **options).table


def output_format(path: Path) -> str:
    """Return the suffix that gives a file's format. Any unknown suffix is written as CSV."""
    suffix = (path.with_suffix("") if path.suffix.lower() in PACKINGS else path).suffix.lower()
    if suffix in NOT_WRITTEN:
        raise InputError(
            f"fairjax does not write {suffix} tables. Use .csv, .csv.gz, .tsv, .jsonl or .parquet."
        )
    return suffix


def write_table(table: pd.DataFrame, path: Path) -> None:
    writer = Writer(path)
    writer.survey(table)
    writer.write([table])


class Writer:
    """Writes one table from its pieces, once it has surveyed all their columns.

    In CSV and TSV, a text that a spreadsheet would run as a formula gets an apostrophe before it.
    """

    def __init__(self, path: Path):
        self.path, self.format = path, output_format(path)
        self._types = defaultdict[str, ColumnType](ColumnType)
        self._time_widths = defaultdict[str, int](int)
        self._has_returns = False

    def survey(self, piece: pd.DataFrame) -> None:
        if self.format in (".parquet", ".jsonl") and len(twice := piece.columns[piece.columns.duplicated()]):
            raise InputError(f"Two columns are called {listing(map(repr, twice))}. Rename one, or write CSV.")
        if self.format == ".jsonl":
            return
        for name, column in piece.items():
            if self.format == ".parquet":
                self._types[name].add(column)
            elif pd.api.types.is_datetime64_dtype(column) and column.notna().any():
                width = int(column.astype(str).str.len().max())
                self._time_widths[name] = max(self._time_widths[name], width)
            elif column.dtype.kind in "OU" and not self._has_returns:
                self._has_returns = _texts(column).str.contains("\r", regex=False).any()

    def write(self, pieces: Iterable[pd.DataFrame]) -> None:
        packing = self.path.suffix.lower()[1:] if self.path.suffix.lower() in PACKINGS else None
        with atomic(self.path) as scratch:
            if self.format == ".parquet":
                self._write_parquet(pieces, scratch)
                return
            with xopen(scratch, "wt", threads=0, newline="", format=packing) as file:
                for number, piece in enumerate(pieces):
                    if number == 0:
                        columns = piece.columns
                    if self.format == ".jsonl":
                        _write_lines(piece, file)
                    else:
                        ordered = piece if piece.columns.equals(columns) else piece[columns]
                        self._write_delimited(ordered, file, with_header=number == 0)

    def _write_delimited(self, table: pd.DataFrame, file: IO[str], with_header: bool) -> None:
        pd.concat([self._as_cells(column) for _, column in table.items()], axis=1).to_csv(
            file,
            sep="\t" if self.format == ".tsv" else ",",
            header=with_header and self._as_cells(pd.Series(map(str, table.columns))).tolist(),
            index=False,
            # The writer quotes a carriage return only if line ends have one too.
            lineterminator="\r\n" if self._has_returns else "\n",
        )

    def _as_cells(self, column: pd.Series) -> pd.Series:
        if pd.api.types.is_datetime64_dtype(column):  # pandas would show as many digits as this piece needs
            text = pd.Series(np.datetime_as_string(column.to_numpy()), column.index).str.replace("T", " ")
            return text.str[: self._time_widths[column.name]].where(column.notna())
        if column.dtype.kind not in "OUSVm" or plain_numbers(column) is not None:
            return column
        column = _texts(column)
        return column.mask(column.str.match(FORMULA_START) & ~column.str.fullmatch(HARMLESS), "'" + column)

    def _write_parquet(self, pieces: Iterable[pd.DataFrame], path: Path) -> None:
        kinds = {name: found.arrow() for name, found in self._types.items()}
        types = {name: pa.large_string() if kind is None else kind for name, kind in kinds.items()}
        schema = pa.schema(types)
        # This metadata keeps pandas from reading whole numbers with gaps as floats.
        integers = [one for one in schema if pa.types.is_integer(one.type)]
        whole = {one.name: str(one.type).replace("u", "U").replace("i", "I") for one in integers}
        noted = pa.Schema.from_pandas(pd.DataFrame(columns=list(whole)).astype(whole), preserve_index=False)
        with pq.ParquetWriter(path, schema.with_metadata(noted.metadata)) as writer:
            for piece in pieces:
                columns = [_as_arrow(piece[name], kind) for name, kind in kinds.items()]
                writer.write_table(pa.table(columns, schema=schema))


def _plain(value: Any) -> Any:
    """Convert a value to a JSON type. A value that has none becomes text, with all its digits."""
    if (kind := type(value)) is str or kind is int or (kind is float and math.isfinite(value)):
        return value  # the common case, for which pandas' checks below are slow
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if pd.api.types.is_list_like(value):
        return list(map(_plain, value))
    if pd.isna(value):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    value = value.item() if hasattr(value, "item") else value
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number else str(value)


def _as_text(value: Any) -> str | None:
    """Return a text unchanged, and any other value as JSON."""
    plain = _plain(value)
    return plain if isinstance(plain, str | None) else json.dumps(plain, ensure_ascii=False)


def _cell(value: Any) -> str | None:
    is_plain = not isinstance(value, bytes) and not pd.api.types.is_list_like(value) and not pd.isna(value)
    return str(value) if is_plain else _as_text(value)


def _texts(column: pd.Series) -> pd.Series:
    return column if column.dtype == "str" else pd.Series(map(_cell, column.tolist()), column.index, "str")


def _write_lines(table: pd.DataFrame, file: IO[str]) -> None:
    names = list(map(str, table.columns))
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
    for row in zip(*(map(_plain, column.tolist()) for _, column in table.items()), strict=True):
        file.write(encoder.encode(dict(zip(names, row, strict=True))) + "\n")


def _as_arrow(column: pd.Series, kind: pa.DataType | None) -> pa.Array:
    """Convert a column to the Arrow type `kind`, or to text if no type holds all its values."""
    if kind is None:
        return pa.array(map(_as_text, column.tolist()), pa.large_string())
    return pa.array(column, kind) if column.dtype == object else pa.array(column).cast(kind)


JSON_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.large_string()}
# A larger record is written as JSON. Parquet gives each key a column, and its readers limit the depth.
MOST_FIELDS, MOST_LEVELS = 1000, 30


@dataclass
class ColumnType:
    leaves: dict[pa.DataType, None] = field(default_factory=dict)
    """The types of the values that are neither lists nor records."""
    items: "ColumnType | None" = None
    fields: "dict[str, ColumnType] | None" = None
    largest: int = 0
    """The largest magnitude among the integers."""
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
            of_kind: list[Any] = [value for value in values if type(value) is kind]
            if kind is list:
                self.items = self.items or ColumnType()
                self.items._add(list(chain.from_iterable(of_kind)), level + 1)
            elif kind is dict:
                self._add_records(of_kind, level)
            else:
                self.leaves[JSON_TYPES.get(kind) or pa.array(of_kind).type] = None
                self.largest = max(self.largest, max(map(abs, of_kind)) if kind is int else 0)

    def _add_records(self, records: list[dict[str, Any]], level: int) -> None:
        self.fields, by_key = self.fields or {}, defaultdict(list)
        for key, value in chain.from_iterable(map(dict.items, records)):
            by_key[key].append(value)
        self.fits &= len(self.fields.keys() | by_key) <= MOST_FIELDS
        for key, values in by_key.items() if self.fits else ():
            self.fields.setdefault(key, ColumnType())._add(values, level + 1)

    def arrow(self) -> pa.DataType | None:
        """Return the Arrow type that holds every value exactly, or None if there is none."""
        inner = {key: one.arrow() for key, one in (self.fields or {}).items()}
        items = self.items.arrow() if self.items else pa.null()
        if not self.fits or self.fields == {} or items is None or any(one is None for one in inner.values()):
            return None
        kinds = [pa.null(), *self.leaves]
        if self.items:
            kinds.append(pa.list_(items))
        if self.fields:
            kinds.append(pa.struct(inner))
        schemas = [pa.schema({"": kind}) for kind in kinds]
        try:
            kind = pa.unify_schemas(schemas, promote_options="permissive")[0].type
        except pa.ArrowException:
            return None
        exact_up_to = {pa.float64(): 2**53, pa.int64(): 2**63 - 1}.get(kind, self.largest)
        return kind if self.largest <= exact_up_to else None
