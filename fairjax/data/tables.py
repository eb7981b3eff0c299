"""Reading and writing tables, and finding columns in them. Every command's input enters here."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fairjax.data.readers.sheets import column_key
from fairjax.data.sources import open_source
from fairjax.system.errors import InputError, unknown
from fairjax.system.files import atomic

FORMULA_START = r"\s*[=+\-@]"
HARMLESS = r"\s*[+\-]+\s*|\s*[+\-][\d.,]+(?:[eE][+\-]?\d+)?%?\s*"


def read_table(source: Any, wanted: Sequence[Any] = (), allow_pickle: bool = False) -> pd.DataFrame:
    """The table of a file, a named data set or a DataFrame. Text files are read as text.

    The strings among `wanted` are columns that the caller will ask for. They help to find the header.
    """
    return open_source(source, wanted, allow_pickle).table


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, or failing that the one that differs only in letter case and spaces."""
    names = list(table.columns)
    matches = [i for i, column in enumerate(names) if column == name] or [
        i for i, column in enumerate(names) if column_key(column) == column_key(name)
    ]
    if not matches:
        raise unknown("column", name, [repr(column)[1:-1][:60] for column in map(str, names)])
    if len(matches) > 1:
        raise InputError(f"{len(matches)} columns are called {name!r}. Rename all but one.")
    return table.iloc[:, matches[0]].rename(str(names[matches[0]]))


def output_format(path: Path) -> str:
    """The format that a file's name asks for. A name that asks for none gets CSV."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".npy"):
        raise InputError(f"fairjax does not write {suffix} tables. Use .csv, .tsv, .jsonl or .parquet.")
    return suffix


def write_table(table: pd.DataFrame, path: Path) -> None:
    """In CSV and TSV, a text that a spreadsheet would run as a formula gets an apostrophe before it."""
    suffix = output_format(path)
    with atomic(path) as scratch:
        if suffix == ".parquet":
            mixed = [name for name, column in table.items() if _is_mixed(column)]
            table.astype(dict.fromkeys(mixed, str)).to_parquet(scratch, index=False)
        elif suffix == ".jsonl":
            options = {"force_ascii": False, "date_format": "iso", "double_precision": 15}
            table.to_json(scratch, orient="records", lines=True, **options)
        else:
            columns = [_inert(table.iloc[:, i]) for i in range(table.shape[1])]
            # The writer quotes a carriage return only if line ends have one too.
            returns = any(c.dtype == "str" and c.str.contains("\r", regex=False).any() for c in columns)
            pd.concat(columns, axis=1).to_csv(
                scratch,
                sep="\t" if suffix == ".tsv" else ",",
                header=_inert(pd.Series(map(str, table.columns))).tolist(),
                index=False,
                lineterminator="\r\n" if returns else "\n",
            )


def _is_mixed(column: pd.Series) -> bool:
    return column.dtype == object and column.dropna().map(type).nunique() > 1


def _inert(column: pd.Series) -> pd.Series:
    if column.dtype.kind != "O":
        return column
    text = column.astype(str)
    return text.mask(text.str.match(FORMULA_START) & ~text.str.fullmatch(HARMLESS), "'" + text)
