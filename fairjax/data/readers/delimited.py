"""CSV and its relatives. The whole file settles the dialect, and then `csv` streams every cell as text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

from fairjax.data.readers.content import Text
from fairjax.data.readers.pieces import Options, Pieces, check_limit
from fairjax.data.readers.sheets import HEADER_WITHIN, Rows, filled, has_names, header_position, read_rows
from fairjax.intake.cells import MOST_CHARACTERS
from fairjax.system.errors import InputError

SEPARATORS = ",\t;|"
MOST_COLUMNS, LONGEST_LINE = 100_000, 20_000_000
DECLARED = re.compile(r'\A"?sep=(.)"?[ \t,;]*[\r\n]+')
FROM_R = re.compile(r'"[^"\r\n]+"(?:([ \t,;])"[^"\r\n]+")+[\r\n]')
TOO_LONG = f"begins a cell of over {MOST_CHARACTERS:,} characters. Shorten it, or close its quotes."
BAD_QUOTE = 'has a quote that is not closed, or text after one. Quote the whole cell, with "" for each quote.'


def read_delimited(file: Text, head: str, options: Options) -> Pieces:
    """`csv.Sniffer` is misled by prose and titles, so each separator is tried on the `head` of the text."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CHARACTERS))
    declared, wanted = DECLARED.match(head), options.wanted
    stated, fit = declared or FROM_R.match(head), partial(_fit, head, wanted)
    separator = options.delimiter or (stated[1] if stated else max(SEPARATORS, key=fit))
    top = _top(head := DECLARED.sub("", head), separator)
    header = top[header_position(top, wanted)]
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    parse = partial(_rows, file, int(bool(declared)), delimiter=separator, skipinitialspace=spaced)
    rows = _quoting(file, parse, separator == "\t")
    if (separator == "\t" or head.startswith('"')) and _has_row_names(rows):
        rows = partial(_with_untitled_column, rows)
    return read_rows(rows, options, file.name, separator)


def _top(head: str, separator: str, **dialect: Any) -> list[list[str]]:
    rows, reader = list[Any](), csv.reader(io.StringIO(head, newline=""), delimiter=separator, **dialect)
    with suppress(csv.Error):  # `_rows` reports it
        rows.extend(islice(filter(filled, reader), HEADER_WITHIN))
    return rows or [[]]


def _fit(head: str, wanted: Sequence[str], separator: str) -> tuple[int, ...]:
    """Highest for the separator that shows the wanted names and makes the rows as wide as the header."""
    rows = _top(head, separator, skipinitialspace=True)
    position = header_position(rows, wanted)
    header, body = rows[position], rows[position:]
    regular = 2 * sum(len(row) == len(header) for row in body) > len(body)
    too_wide = any(len(row) > len(header) for row in body)
    return has_names(header, wanted), regular and len(header) > 1, not too_wide, -position, len(header)


def _rows(file: Text, skip: int, lone_backslashes: bool = False, **dialect: Any) -> Iterator[list[str]]:
    def lines() -> Iterator[str]:
        for line in islice(file.lines(LONGEST_LINE + 1), skip, None):
            check_limit(len(line), LONGEST_LINE, "characters in a line", name)
            yield re.sub(r'\\(?!")', r"\\\\", line) if lone_backslashes else line

    reader, done, name = csv.reader(lines(), strict=True, **dialect), 0, file.name
    try:
        for row in reader:
            check_limit(len(row), MOST_COLUMNS, "columns", name)
            yield row
            done = reader.line_num
    except csv.Error as error:
        cause = TOO_LONG if "field limit" in str(error) else BAD_QUOTE
        raise InputError(f"Line {skip + done + 1:,} of {name} {cause}") from None


def _quoting(file: Text, rows: Any, has_tabs: bool) -> Rows:
    """The rules under which the whole file parses. If there are none, the usual ones give the message."""
    if not file.has_quotes or not (file.has_backslashes or has_tabs):
        return rows
    count = _count(rows)
    if not count and any('\\"' in line for line in file.lines()):  # as R and databases write a quote
        lone = any("\\" in re.sub(r'\\[\\"]', "", line) for line in file.lines())
        if count := _count(escaped := partial(rows, lone_backslashes=lone, escapechar="\\")):
            rows = escaped
    # Many TSV files know no quoting: each line is a row, and a quote is a character like any other.
    plain = partial(rows, quoting=csv.QUOTE_NONE, escapechar=None, lone_backslashes=False)
    if has_tabs and _count(plain) > count:
        widths = {len(row) for row in plain() if row}
        if (len(widths) == 1 and widths != {1}) or _has_row_names(plain):
            return plain
    return rows


def _count(rows: Rows) -> int:
    try:
        return sum(map(bool, rows()))
    except InputError:
        return 0


def _has_row_names(rows: Rows) -> bool:
    """R's write.table begins each row with a name of its own, and gives those no title."""
    body = filter(any, rows())
    width, top = len(next(body, ())) + 1, list(islice(body, HEADER_WITHIN))
    if len({row[0] for row in top}) < len(top) or not all(len(row) == width > 2 for row in chain(top, body)):
        return False
    return any(row[-1].strip() for row in rows() if len(row) == width)  # or each row ends with a separator


def _with_untitled_column(rows: Rows) -> Iterator[list[str]]:
    body = filter(any, rows())
    return chain([["", *next(body)]], body)
