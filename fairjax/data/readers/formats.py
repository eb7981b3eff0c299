"""One file to one table. The content shows the format, because names are often wrong."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import chardet
import pandas as pd
import python_calamine as calamine
from pyarrow import feather, ipc, parquet

from fairjax.data.readers.columnar import to_frame
from fairjax.data.readers.decoding import decode
from fairjax.data.readers.delimited import read_delimited
from fairjax.data.readers.records import read_json
from fairjax.data.readers.sheets import Sheet, filled, has_names, header_position, to_table
from fairjax.system.errors import InputError, listing
from fairjax.system.files import reading
from fairjax.system.progress import say

PACKED = {"application/gzip": gzip, "application/x-bzip2": bz2, "application/x-xz": lzma}
PARQUET = "application/vnd.apache.parquet"
COLUMNAR = {PARQUET: parquet, "application/vnd.apache.arrow.file": feather}
ARROW_STREAM, OLD_WORKBOOK = b"\xff\xff\xff\xff", b"\xd0\xcf\x11\xe0"  # which chardet does not know
NOT_TABLES = {
    rb"\x93NUMPY": "a NumPy array. Pass it as --features, beside a table of labels and groups",
    rb"%PDF": "a PDF document, not a table",
    rb"\x80[\2-\5]": "a pickle, which can run code. Save the table as Parquet",
}


def read_file(path: Path, wanted: Sequence[str] = (), encoding: str | None = None) -> pd.DataFrame:
    """`wanted` are columns that the caller will ask for. They help to find the header and the sheet."""
    name, raw = str(path), path.read_bytes()
    with reading(path):
        raw = _unpack(raw, name)
        if (kind := kind_of(raw)) in COLUMNAR:
            return to_frame(COLUMNAR[kind].read_table(io.BytesIO(raw)))
        if raw.startswith(ARROW_STREAM):
            return to_frame(ipc.open_stream(raw).read_all())
        if kind == "application/zip" or raw.startswith(OLD_WORKBOOK):
            return _read_workbook(raw, wanted, name)
        if what := next((what for start, what in NOT_TABLES.items() if re.match(start, raw)), None):
            raise InputError(f"{name} is {what}.")
        text = decode(raw, name, encoding)[0]
        del raw
        if is_json(text, path):
            return read_json(text, name)
    return read_delimited(text, wanted, name)


def is_text(raw: bytes) -> bool:
    """Whether `read_file` would decode a file that begins so."""
    starts = (*NOT_TABLES, ARROW_STREAM, OLD_WORKBOOK)
    return kind_of(raw) not in (*COLUMNAR, "application/zip") and not any(
        re.match(one, raw) for one in starts
    )


def is_json(text: str, path: Path) -> bool:
    return bool(
        re.match(r'\s*(\[\s*)?\{\s*"', text) or {".json", ".jsonl"} & set(map(str.lower, path.suffixes))
    )


def kind_of(raw: bytes) -> str:
    return chardet.detect(raw, max_bytes=8)["mime_type"] or ""  # more than the signature may pass for UTF-16


def _unpack(raw: bytes, name: str) -> bytes:
    if (kind := kind_of(raw)) != "application/zip":
        return PACKED[kind].decompress(raw) if kind in PACKED else raw
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        members = [member for member in archive.namelist() if not re.search(r"^__MACOSX/|/$", member)]
        if {"[Content_Types].xml", "mimetype"} & set(members):  # a workbook is a zip file too
            return raw
        if len(members) != 1:
            raise InputError(f"{name} holds {len(members)} files: {listing(members)}. Unpack one.")
        return archive.read(members[0])


def _read_workbook(raw: bytes, wanted: Sequence[str], name: str) -> pd.DataFrame:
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
    return to_table(sheets[chosen], wanted, name)


def _as_text(cells: Sequence[Sequence[object]]) -> Sheet:
    return [[str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in row] for row in cells]
