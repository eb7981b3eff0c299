"""CSV and its relatives. `csv.Sniffer` is misled by prose and titles, so each separator is tried."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import pandas as pd

from fairjax.data.readers.sheets import HEADER_WITHIN, Sheet, filled, has_names, header_position, to_table
from fairjax.system.errors import InputError

SEPARATORS = ",\t;|"
MOST_CHARACTERS = 1_000_000


def read_delimited(text: str, wanted: Sequence[str], name: str) -> pd.DataFrame:
    """Every cell as text: nothing is guessed to be a number or a missing value."""
    with _field_limit():
        if declared := re.match(r'"?sep=(.)"?[ \t,;]*[\r\n]+', text):
            separator, text = declared[1], text[declared.end() :]
        else:
            start = text[: 2 * MOST_CHARACTERS]
            separator = max(SEPARATORS, key=lambda separator: _fit(start, separator, wanted))
        table = to_table(_parse(text, separator, wanted, name), wanted, name)
    table.attrs["separator"] = separator  # semicolons hint at decimal commas
    return table


@contextmanager
def _field_limit() -> Iterator[None]:
    before = csv.field_size_limit(MOST_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _reader(text: str, separator: str, **dialect: Any) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # a quarter of StringIO's size
    return csv.reader(lines, delimiter=separator, **dialect)


def _top(text: str, separator: str, **dialect: Any) -> Sheet:
    rows: Sheet = []
    with suppress(csv.Error):  # `_parse` reports it
        rows.extend(islice(filter(filled, _reader(text, separator, **dialect)), HEADER_WITHIN))
    return rows or [[]]


def _fit(text: str, separator: str, wanted: Sequence[str]) -> tuple[int, ...]:
    """Highest for the separator that shows the wanted names and makes the rows as wide as the header."""
    rows = _top(text, separator, skipinitialspace=True)
    position = header_position(rows, wanted)
    header, body = rows[position], rows[position:]
    regular = 2 * sum(len(row) == len(header) for row in body) > len(body)
    too_wide = any(len(row) > len(header) for row in body)
    return has_names(header, wanted), regular and len(header) > 1, not too_wide, -position, len(header)


def _parse(text: str, separator: str, wanted: Sequence[str], name: str) -> Sheet:
    top = _top(text[: 2 * MOST_CHARACTERS], separator)
    header = top[header_position(top, wanted)]
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    unquoted = _unquoted_rows(text, len(header)) if separator == "\t" else None
    failures = []
    for escape in (None, "\\"):  # databases write \" where spreadsheets write ""
        reader = _reader(text, separator, skipinitialspace=spaced, escapechar=escape, strict=True)
        rows: Sheet = []
        line = 0
        try:
            for row in reader:
                rows.append(row)
                line = reader.line_num
        except csv.Error as error:
            failures.append((line + 1, str(error)))
            continue
        return unquoted if unquoted and sum(map(bool, rows)) < len(unquoted) else rows
    if unquoted:
        return unquoted
    line, cause = failures[0]
    if "field limit" in cause:
        raise InputError(
            f"Line {line:,} of {name} begins a cell of over {MOST_CHARACTERS:,} characters, which is the "
            "limit. Shorten it, or close its quotes."
        )
    raise InputError(
        f"Line {line:,} of {name} has a quote that is not closed, or text after a closing quote. "
        'Put quotes around the whole cell, and write each quote inside it as "".'
    )


def _unquoted_rows(text: str, width: int) -> Sheet | None:
    """Many TSV files know no quoting: each line is a row, and a quote is a character like any other."""
    if '"' not in text or width < 2:
        return None
    rows = [line.split("\t") for line in re.split(r"[\r\n]+", text) if line]
    return rows if all(len(row) == width for row in rows) else None
