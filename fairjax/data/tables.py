"""A table in and out. Writing changes no value."""

import base64
import gzip
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from fairjax.data.readers.columnar import to_frame
from fairjax.data.sources import open_source
from fairjax.intake.cells import holds_lists
from fairjax.system.errors import InputError, listing
from fairjax.system.files import atomic

FORMULA_START = r"\s*[=+\-@]"
HARMLESS = r"\s*[+\-]+\s*|\s*[+\-][\d.,]+(?:[eE][+\-]?\d+)?%?\s*"


def read_table(
    source: Any, wanted: Sequence[Any] = (), allow_pickle: bool = False, encoding: str | None = None
) -> pd.DataFrame:
    """The table of a file, a named data set or a DataFrame. Text files are read as text."""
    return open_source(source, wanted, allow_pickle, encoding).table


def output_format(path: Path) -> str:
    """The format that a file's name asks for. A name that asks for none gets CSV."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".npy", ".arrow", ".feather"):
        raise InputError(f"fairjax does not write {suffix} tables. Use .csv, .tsv, .jsonl or .parquet.")
    return suffix


def write_table(table: pd.DataFrame, path: Path) -> None:
    write_pieces([table], path)


def write_pieces(tables: Iterable[pd.DataFrame], path: Path) -> None:
    """One table from its pieces. Except in JSON Lines, the first piece settles the columns.

    In CSV and TSV, a text that a spreadsheet would run as a formula gets an apostrophe before it.
    """
    suffix, pieces = output_format(path), iter(tables)
    first = next(pieces)
    if suffix in (".parquet", ".jsonl") and len(twice := first.columns[first.columns.duplicated()]):
        raise InputError(f"Two columns are called {listing(map(repr, twice))}. Rename one, or write CSV.")
    pieces = chain([first], pieces if suffix == ".jsonl" else (_like(first, piece) for piece in pieces))
    with atomic(path) as scratch:
        if suffix == ".parquet":
            _write_parquet(map(_as_arrow, pieces), scratch)
            return
        for number, piece in enumerate(pieces):
            if number and suffix in (".zip", ".tar"):
                raise InputError(f"A {suffix} file cannot be written in pieces. Write .csv.gz.")
            if suffix == ".jsonl":
                _write_lines(piece, scratch)
            else:
                _write_delimited(piece, scratch, "\t" if suffix == ".tsv" else ",", with_header=not number)


def _like(first: pd.DataFrame, piece: pd.DataFrame) -> pd.DataFrame:
    if piece.columns.equals(first.columns):
        return piece
    if new := [repr(name) for name in piece.columns if name not in first.columns]:
        raise InputError(f"The column {listing(new)} first appears far down in the file. Write .jsonl.")
    return piece.assign(**{name: None for name in first.columns if name not in piece.columns})[first.columns]


def _write_parquet(pieces: Iterator[pa.Table], path: Path) -> None:
    first = next(pieces)
    with pq.ParquetWriter(path, first.schema) as writer:
        for piece in chain([first], pieces):
            try:
                # Promotion tells what fits without a change of kind, and the cast refuses to round.
                pa.unify_schemas([first.schema, piece.schema], promote_options="permissive")
                writer.write_table(piece.cast(first.schema))
            except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
                raise InputError(f"A column changes its type ({error}). Write .jsonl or .csv.") from None


def _plain(value: Any) -> Any:
    """As JSON can hold it. What JSON has no type for becomes text, with all its digits."""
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
    return (
        value if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)) else str(value)
    )


def _as_text(column: pd.Series) -> pd.Series:
    """Texts as they are, and anything else as JSON."""
    plain = map(_plain, column.tolist())
    cells = [one if isinstance(one, str | None) else json.dumps(one, ensure_ascii=False) for one in plain]
    return pd.Series(cells, column.index, "str")


def _write_lines(table: pd.DataFrame, path: Path) -> None:
    names = list(map(str, table.columns))
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "at", encoding="utf-8") as file:
        for row in zip(*(column.tolist() for _, column in table.items()), strict=True):
            record = dict(zip(names, map(_plain, row), strict=True))
            file.write(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n")


def _as_arrow(table: pd.DataFrame) -> pa.Table:
    columns = {str(name): _typed(column) for name, column in table.items()}
    # pandas cannot read its own note of an Arrow list, so such columns go in behind its back.
    unnoted = [name for name, column in columns.items() if isinstance(column.dtype, pd.ArrowDtype)]
    arrow = pa.Table.from_pandas(
        pd.DataFrame(columns | dict.fromkeys(unnoted), table.index), preserve_index=False
    )
    for name in unnoted:
        arrow = arrow.set_column(arrow.schema.get_field_index(name), name, pa.array(columns[name]))
    return arrow


def _typed(column: pd.Series) -> pd.Series:
    """A column of JSON values in the one type that holds them all, which may be text."""
    if column.dtype != object:
        return column
    kinds = set(map(type, column.dropna()))
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return _as_text(column)
    if (len(kinds) > 1 and kinds != {int, float}) or "struct<>" in str(values.type):  # Parquet has no {}
        return _as_text(column)
    return to_frame(pa.table([values], ["values"]))["values"].set_axis(column.index)


def _write_delimited(table: pd.DataFrame, path: Path, separator: str, with_header: bool) -> None:
    columns = [_inert(column) for _, column in table.items()]
    # The writer quotes a carriage return only if line ends have one too.
    returns = any(c.dtype == "str" and c.str.contains("\r", regex=False).any() for c in columns)
    pd.concat(columns, axis=1).to_csv(
        path,
        sep=separator,
        mode="a",
        header=with_header and _inert(pd.Series(map(str, table.columns))).tolist(),
        index=False,
        lineterminator="\r\n" if returns else "\n",
    )


def _inert(column: pd.Series) -> pd.Series:
    if holds_lists(column) or pd.api.types.infer_dtype(column) == "bytes":
        column = _as_text(column)
    if column.dtype.kind not in "OU":
        return column
    text = column.astype(str)
    return text.mask(text.str.match(FORMULA_START) & ~text.str.fullmatch(HARMLESS), "'" + text)
