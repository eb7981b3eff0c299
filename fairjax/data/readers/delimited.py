"""CSV and its relatives. `csv.Sniffer` is misled by prose and titles, so each separator is tried."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pandas as pd

from fairjax.data.readers.sheets import HEADER_WITHIN, Sheet, filled, has_names, header_position, to_table
from fairjax.intake.cells import MOST_CHARACTERS
from fairjax.system.errors import InputError

SEPARATORS = ",\t;|"
DECLARED = re.compile(r'\A"?sep=(.)"?[ \t,;]*[\r\n]+')
TOO_LONG = f"begins a cell of over {MOST_CHARACTERS:,} characters. Shorten it, or close its quotes."
BAD_QUOTE = 'has a quote that is not closed, or text after one. Quote the whole cell, with "" for each quote.'


def read_delimited(text: str, wanted: Sequence[str], name: str, separator: str | None = None) -> pd.DataFrame:
    """Every cell as text: nothing is guessed to be a number or a missing value."""
    separator, text = separator or _separator(text, wanted), DECLARED.sub("", text)
    rows = _parse(text, separator, wanted, name)
    if (separator == "\t" or text.startswith('"')) and _has_row_names(rows):
        rows[0].insert(0, "")
    table = to_table(rows, wanted, name)
    table.attrs["separator"] = separator  # semicolons hint at decimal commas
    return table


def heading(text: str, wanted: Sequence[str]) -> tuple[str, int]:
    """The separator, and how many rows stand above the header."""
    separator = _separator(text, wanted)
    rows = list(
        islice(_reader(text[: text.rfind("\n", 0, MOST_CHARACTERS) + 1 or None], separator), HEADER_WITHIN)
    )
    return separator, header_position(rows, wanted)


def _separator(text: str, wanted: Sequence[str]) -> str:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CHARACTERS))
    if declared := DECLARED.match(text):
        return declared[1]
    if from_r := re.match(r'"[^"\r\n]+"(?:([ \t,;])"[^"\r\n]+")+[\r\n]', text):  # R's write.table
        return from_r[1]
    return max(SEPARATORS, key=lambda separator: _fit(text, separator, wanted))


def _reader(text: str, separator: str, **dialect: Any) -> Any:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # a quarter of StringIO's size
    return csv.reader(lines, delimiter=separator, **dialect)


def _top(text: str, separator: str, **dialect: Any) -> Sheet:
    rows, reader = Sheet(), _reader(text[: 2 * MOST_CHARACTERS], separator, **dialect)
    with suppress(csv.Error):  # `_parse` reports it
        rows.extend(islice(filter(filled, reader), HEADER_WITHIN))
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
    top = _top(text, separator)
    header = top[header_position(top, wanted)]
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    unquoted = _unquoted_rows(text) if separator == "\t" and '"' in text else None
    failure = ""
    for escape in (None, "\\") if '\\"' in text else (None,):  # R and databases write \" for a quote
        if escape and "\\" in re.sub(r'\\[\\"]', "", text):  # not every backslash is escaped, so none is
            text = re.sub(r'\\(?!")', r"\\\\", text)
        reader = _reader(text, separator, skipinitialspace=spaced, escapechar=escape, strict=True)
        rows, line = Sheet(), 0
        try:
            for row in reader:
                rows.append(row)
                line = reader.line_num
            return unquoted if unquoted and sum(map(bool, rows)) < len(unquoted) else rows
        except csv.Error as error:
            cause = TOO_LONG if "field limit" in str(error) else BAD_QUOTE
            failure = failure or f"Line {line + 1:,} of {name} {cause}"
    if not unquoted:
        raise InputError(failure)
    return unquoted


def _has_row_names(rows: Sheet) -> bool:
    """R's write.table begins each row with a name of its own, and gives those no title."""
    body = list(filter(None, rows[1:]))
    wider = all(len(row) == len(rows[0]) + 1 > 2 for row in body)
    return wider and len({row[0] for row in body}) == len(body) and any(row[-1].strip() for row in body)


def _unquoted_rows(text: str) -> Sheet | None:
    """Many TSV files know no quoting: each line is a row, and a quote is a character like any other."""
    rows = [line.split("\t") for line in re.split(r"[\r\n]+", text) if line]
    return rows if all(len(row) == len(rows[0]) > 1 for row in rows) or _has_row_names(rows) else None
