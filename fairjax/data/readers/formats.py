"""One file to one table, whole or in pieces. The content shows the format, because names are often wrong."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import python_calamine as calamine

from fairjax.data.memory import within_memory
from fairjax.data.readers.columnar import ARROW_FILE, ARROW_STREAM, PARQUET, read_columnar
from fairjax.data.readers.content import ZIP, Content, Text
from fairjax.data.readers.delimited import read_delimited
from fairjax.data.readers.pieces import Options, Pieces
from fairjax.data.readers.records import read_json
from fairjax.data.readers.sheets import Sheet, filled, has_names, header_position, read_rows
from fairjax.intake.class_labels import stacked
from fairjax.system.errors import InputError, listing
from fairjax.system.files import reading
from fairjax.system.progress import say

OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
NOT_TABLES = {
    rb"\x93NUMPY": "a NumPy array. Pass it as --features, beside a table of labels and groups",
    rb"%PDF": "a PDF document, not a table",
    rb"\x80[\2-\5]": "a pickle, which can run code. Save the table as Parquet",
}


def read_file(path: Path, wanted: Sequence[str] = (), **options: Any) -> pd.DataFrame:
    return stacked(list(within_memory(open_file(path, Options(wanted, **options))(), str(path))))


def open_file(path: Path, options: Options) -> Pieces:
    """Settle the format, the encoding, the dialect and the columns, once for all pieces."""
    with reading(path):
        pieces = _reader(Content(path), options)

    def guarded() -> Iterator[pd.DataFrame]:
        with reading(path):
            yield from pieces()

    return guarded


def _reader(content: Content, options: Options) -> Pieces:
    if content.start.startswith((PARQUET, ARROW_FILE, ARROW_STREAM)):
        return partial(read_columnar, content, options)
    if content.start.startswith((ZIP, OLD_WORKBOOK)):
        return _read_workbook(content, options)
    if what := next((what for start, what in NOT_TABLES.items() if re.match(start, content.start)), None):
        raise InputError(f"{content.path} is {what}.")
    file, endings = Text(content, options.encoding), set(map(str.lower, content.path.suffixes))
    if re.match(r'\s*(\[\s*)?\{\s*"', head := file.head()) or {".json", ".jsonl"} & endings:
        return read_json(file, options)
    return read_delimited(file, head, options)


def _read_workbook(content: Content, options: Options) -> Pieces:
    name, wanted = str(content.path), options.wanted
    if (raw := content.whole()).startswith(ZIP):
        content.check_size(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist()))
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
    except calamine.PasswordError:
        raise InputError(f"{name} is protected by a password. Save a copy without one.") from None
    shown = [one.name for one in workbook.sheets_metadata if one.visible == calamine.SheetVisibleEnum.Visible]
    sheets = {title: _as_text(workbook.get_sheet_by_name(title).to_python()) for title in shown}
    sheets = {title: rows for title, rows in sheets.items() if any(map(filled, rows))}
    if not sheets:
        raise InputError(f"{name} is empty.")
    named = {title: has_names(rows[header_position(rows, wanted)], wanted) for title, rows in sheets.items()}
    chosen = max(sheets, key=lambda title: (named[title], 0 if named[title] else len(sheets[title])))
    if others := [title for title in sheets if title != chosen]:
        say(f"Read the sheet {chosen!r} of {name}, and not {listing(map(repr, others))}.")
    return read_rows(sheets[chosen].__iter__, options, name)


def _as_text(cells: Sequence[Sequence[object]]) -> Sheet:
    return [[str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in row] for row in cells]
