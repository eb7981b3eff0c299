"""CSV files and workbooks: from rows of cells, all of them text, to a table with a header.

`csv` does the parsing. pandas and pyarrow drop a stray quote without a word, and pyarrow refuses short rows.
"""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, compress, islice
from typing import Any

import pandas as pd
import python_calamine as calamine

from fairjax.data.readers.content import ZIP, File, Pieces, batches
from fairjax.intake.cells import MOST_CHARACTERS
from fairjax.intake.names import column_key, with_file_columns
from fairjax.system.errors import InputError, listing
from fairjax.system.progress import say

Sheet = list[list[str]]
Rows = Callable[..., Iterator[list[str]]]

SEPARATORS, HEADER_WITHIN, CELL_BYTES = ",\t;|", 100, 16
MOST_COLUMNS, LONGEST_LINE = 100_000, 20_000_000
DECLARED = re.compile(r'\A"?sep=(.)"?[ \t,;]*[\r\n]+')
FROM_R = re.compile(r'"[^"\r\n]+"(?:([ \t,;])"[^"\r\n]+")+[\r\n]')
TOO_LONG = f"begins a cell of over {MOST_CHARACTERS:,} characters. Shorten it, or close its quotes."
BAD_QUOTE = 'has a quote that is not closed, or text after one. Quote the whole cell, with "" for each quote.'


def read_workbook(file: File) -> Pieces:
    """Read the first visible sheet with the most of the wanted names, or else the longest sheet."""
    if (raw := file.whole()).startswith(ZIP):
        file.check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist()))
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
    except calamine.PasswordError:
        raise InputError(f"{file.path} is protected by a password. Save a copy without one.") from None
    shown = [one.name for one in workbook.sheets_metadata if one.visible == calamine.SheetVisibleEnum.Visible]
    sheets = {title: _cells(workbook.get_sheet_by_name(title)) for title in shown}
    if not (used := [title for title in sheets if any(map(_filled, sheets[title]))]):
        raise InputError(f"{file.path} is empty.")
    named = {title: _header(sheets[title], file.wanted)[1] for title in used}
    chosen = max(used, key=lambda title: (named[title], 0 if named[title] else len(sheets[title])))
    if others := [title for title in used if title != chosen]:
        say(f"Read the sheet {chosen!r} of {file.path}, and not {listing(map(repr, others))}.")
    return _table(file, sheets[chosen].__iter__)


def _cells(sheet: calamine.CalamineSheet) -> Sheet:
    """Return the values as text. A cell that is merged down a column holds for each of its rows."""
    cells, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
        if column == last_column and first >= top and 0 <= (place := column - left) < sheet.width:
            for row in cells[first - top + 1 : last - top + 1]:
                row[place] = cells[first - top][place]
    return [[str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in row] for row in cells]


def read_delimited(file: File, head: str) -> Pieces:
    """Read delimited text. Each separator is tried on `head`, since prose misleads `csv.Sniffer`."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CHARACTERS))
    stated = (declared := DECLARED.match(head)) or FROM_R.match(head)
    separator = file.delimiter or (stated[1] if stated else max(SEPARATORS, key=partial(_fit, file, head)))
    top = _top(head := DECLARED.sub("", head), delimiter=separator)
    header = top[_header(top, file.wanted)[0]]
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    parse = partial(_parse, file, 1 if declared else 0, delimiter=separator, skipinitialspace=spaced)
    rows = _quoting(file, parse, separator == "\t")
    return _table(file, rows, separator, (separator == "\t" or head.startswith('"')) and _has_row_names(rows))


def _top(head: str, **dialect: Any) -> Sheet:
    rows, reader = Sheet(), csv.reader(io.StringIO(head, newline=""), **dialect)
    with suppress(csv.Error):  # `_parse` reports it
        rows.extend(islice(filter(_filled, reader), HEADER_WITHIN))
    return rows or [[]]


def _fit(file: File, head: str, separator: str) -> tuple[int, ...]:
    """Score a separator by the wanted names that it shows, and by rows as wide as the header."""
    rows = _top(head, delimiter=separator, skipinitialspace=True)
    position, names = _header(rows, file.wanted)
    width, widths = len(rows[position]), list(map(len, rows[position:]))
    return names, width > 1 and 2 * widths.count(width) > len(widths), max(widths) == width, -position, width


def _parse(file: File, skip: int, lone_backslashes: bool = False, **dialect: Any) -> Iterator[list[str]]:
    def lines() -> Iterator[str]:
        for line in islice(file.lines(LONGEST_LINE + 1), skip, None):
            file.check_limit(len(line), LONGEST_LINE, "characters in a line")
            yield re.sub(r'\\(?!")', r"\\\\", line) if lone_backslashes else line

    reader, done = csv.reader(lines(), strict=True, **dialect), 0
    try:
        for row in reader:
            file.check_limit(len(row), MOST_COLUMNS, "columns")
            yield row
            done = reader.line_num
    except csv.Error as error:
        cause = TOO_LONG if "field limit" in str(error) else BAD_QUOTE
        raise InputError(f"Line {skip + done + 1:,} of {file.path} {cause}") from None


def _quoting(file: File, rows: Rows, has_tabs: bool) -> Rows:
    """Return `rows` with the quoting rules under which the whole file parses, or else the usual rules."""
    lines = partial(file.lines, LONGEST_LINE)
    plain = partial(rows, quoting=csv.QUOTE_NONE)
    if any('\\"' in line for line in lines()) and not _widths(rows):  # as R and databases write a quote
        lone = any("\\" in re.sub(r'\\[\\"]', "", line) for line in lines())
        escaped = partial(rows, lone_backslashes=lone, escapechar="\\")
        rows = escaped if _widths(escaped) else rows
    if not has_tabs or not any('"' in line for line in lines()):
        return rows
    # Many TSV files know no quoting: each line is a row, and a quote is a character like any other.
    widths = _widths(plain)
    is_table = (len(widths) == 1 and 1 not in widths) or _has_row_names(plain)
    return plain if is_table and widths.total() > _widths(rows).total() else rows


def _widths(rows: Rows) -> Counter[int]:
    """Count the rows by their number of cells. The result is empty if the rows cannot be parsed."""
    with suppress(InputError):
        return Counter(filter(None, map(len, rows())))
    return Counter()


def _has_row_names(rows: Rows) -> bool:
    """Return whether each row starts with a name that has no header, as R's write.table writes it."""
    body = filter(any, rows())
    width, top = len(next(body, ())) + 1, list(islice(body, HEADER_WITHIN))
    if len({row[0] for row in top}) < len(top) or not all(len(row) == width > 2 for row in chain(top, body)):
        return False
    return any(row[-1].strip() for row in rows() if len(row) == width)  # or each row ends with a separator


def _filled(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def _header(rows: Sheet, wanted: Sequence[str]) -> tuple[int, int]:
    """Return the position of the first row with the most of the wanted names, and how many it has.

    Among equals, it is the first that is nearly full: a title or export details above the header fill only
    a cell or two. The first column may have no name, as when pandas saves its index.
    """
    top, keys = rows[:HEADER_WITHIN], set(map(column_key, wanted))
    names = [len(keys.intersection(map(column_key, row))) for row in top]
    widths = [_filled(row) + (len(row) > 2 and not row[0].strip() and bool(row[1].strip())) for row in top]
    position = max(range(len(top)), key=lambda i: (names[i], 3 * widths[i] > 2 * max(widths)))
    return position, names[position]


def _table(file: File, rows: Rows, separator: str | None = None, row_names: bool = False) -> Pieces:
    """Return the table without rows above the header, blank rows, and unnamed empty columns."""
    if not any(map(_filled, rows())):
        raise InputError(f"{file.path} is empty.")
    top = list(islice(rows(), HEADER_WITHIN))
    if row_names:
        next(filter(any, top), []).insert(0, "")
    position, _ = _header(top, file.wanted)
    header, names = top[position], [cell.strip() for cell in top[position]]
    if above := sum(map(any, top[:position])):
        say(f"The header of {file.path} is in row {position + 1}. Rows above it that were left out: {above}.")
    kept, body = file.kept(names), islice(rows(), position + 1, None)
    unused = {i for i, title in enumerate(names) if kept[i] and not title}
    while unused and (row := next(body, None)) is not None:
        unused = {i for i in unused if i >= len(row) or not row[i].strip()}
    kept = [keep and i not in unused for i, keep in enumerate(kept)]
    # In a table of one column, a blank row above the last value is an empty cell, which must not vanish.
    end = max(i for i, row in enumerate(rows(), 1) if _filled(row)) if len(header) == 1 else None

    def pieces() -> Iterator[pd.DataFrame]:
        for batch in batches(_body(file, islice(rows(), position + 1, end), header, kept)):
            table = pd.DataFrame(batch, columns=list(compress(names, kept)), dtype=str)
            table.attrs = {"header_was_guessed": True, "separator": separator}  # ";" hints at decimal commas
            yield with_file_columns(table, names)

    return pieces


def _body(file: File, rows: Iterator[list[str]], header: list[str], kept: list[bool]) -> Iterator[tuple]:
    number, repeats, width = 0, 0, len(header)
    for row in filter(None, rows):
        if width > 1 and row == header:
            repeats += 1
        elif (text := "".join(row).strip()) or width == 1:
            number += 1
            if len(row) > width and _filled(row[width:]):
                raise InputError(
                    f"Row {number:,} of {file.path} has {len(row)} cells, but the header has {width}. "
                    "Put quotes around a value that holds the separator, or name the --delimiter."
                )
            yield list(compress(row + [""] * (width - len(row)), kept)), len(text) + CELL_BYTES * width
    if repeats:
        say(f"{file.path} repeats its header further down. Rows that were left out: {repeats:,}.")
