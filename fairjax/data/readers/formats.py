"""One file to one table. The content shows the format, because names are often wrong."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fairjax.data.readers.decoding import decode, whole_characters
from fairjax.data.readers.delimited import read_delimited
from fairjax.data.readers.sheets import Sheet, filled, has_names, header_position, to_table
from fairjax.system.errors import InputError, listing
from fairjax.system.files import reading
from fairjax.system.progress import say

COMPRESSIONS = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ": lzma}
ZIP, OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
NOT_TABLES = {
    b"\x93NUMPY": "a NumPy array. Pass it as --features, beside a table of labels and groups",
    b"%PDF": "a PDF document, not a table",
    **{
        bytes([0x80, protocol]): "a pickle, which can run code. Save the table as Parquet"
        for protocol in (2, 3, 4, 5)
    },
}


def read_file(path: Path, wanted: Sequence[str] = ()) -> pd.DataFrame:
    """`wanted` are columns that the caller will ask for. They help to find the header and the sheet."""
    name, raw = str(path), path.read_bytes()
    with reading(path):
        raw = _unpack(raw, name)
        if raw.startswith(b"PAR1"):
            table = pd.read_parquet(io.BytesIO(raw), dtype_backend="numpy_nullable")
            return table.reset_index(drop=not any(table.index.names))
        if raw.startswith((ZIP, OLD_WORKBOOK)):
            return _read_workbook(raw, wanted, name)
    for start, what in NOT_TABLES.items():
        if raw.startswith(start):
            raise InputError(f"{name} is {what}.")
    text = decode(raw, name)
    del raw
    if re.match(r'\s*(\[\s*)?\{\s*"', text) or {".json", ".jsonl"} & set(map(str.lower, path.suffixes)):
        return _read_json(text, name)
    return read_delimited(text, wanted, name)


def _unpack(raw: bytes, name: str) -> bytes:
    for start, module in COMPRESSIONS.items():
        if raw.startswith(start):
            return module.decompress(raw)
    if not raw.startswith(ZIP):
        return raw
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        members = [member for member in archive.namelist() if not re.search(r"^__MACOSX/|/$", member)]
        if {"[Content_Types].xml", "mimetype"} & set(members):  # a workbook is a zip file too
            return raw
        if len(members) != 1:
            raise InputError(
                f"{name} holds {len(members)} files: {listing(members)}. Unpack it and name one."
            )
        return archive.read(members[0])


def _read_workbook(raw: bytes, wanted: Sequence[str], name: str) -> pd.DataFrame:
    import python_calamine as calamine

    try:
        workbook = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
    except calamine.PasswordError:
        raise InputError(f"{name} is protected by a password. Save a copy without one.") from None
    sheets: dict[str, Sheet] = {}
    for sheet in workbook.sheets_metadata:
        if sheet.visible == calamine.SheetVisibleEnum.Visible:
            cells = workbook.get_sheet_by_name(sheet.name).to_python()
            sheets[sheet.name] = [[_cell_text(cell) for cell in row] for row in cells]
    sheets = {title: rows for title, rows in sheets.items() if any(map(filled, rows))}
    if not sheets:
        raise InputError(f"{name} is empty.")

    def fit(title: str) -> tuple[int, int]:
        rows = sheets[title]
        found = has_names(rows[header_position(rows, wanted)], wanted)
        return found, 0 if found else len(rows)

    chosen = max(sheets, key=fit)
    if others := [title for title in sheets if title != chosen]:
        say(f"Read the sheet {chosen!r} of {name}, and not {listing(map(repr, others))}.")
    return to_table(sheets[chosen], wanted, name)


def _cell_text(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _read_json(text: str, name: str) -> pd.DataFrame:
    """One object a line, or one array of objects."""
    is_array = re.match(r"\s*\[\s*\{", text)
    records: list[Any] = []
    for number, piece in enumerate([text] if is_array else re.split(r"\r\n|\r|\n", text)):
        if not piece.strip():
            continue
        try:
            content = json.loads(piece)
        except json.JSONDecodeError as error:
            raise InputError(
                f"Line {number + error.lineno:,} of {name} is not JSON ({error.msg}). "
                "Write one object on each line."
            ) from None
        records += content if is_array else [content]
    if not records:
        raise InputError(f"{name} is empty.")
    if strange := [number for number, record in enumerate(records, 1) if not isinstance(record, dict)]:
        raise InputError(f"Row {strange[0]:,} of {name} is not a JSON object. Write one on each line.")
    if re.search(r"\\u[dD][89a-fA-F]", text):
        for record in records:
            record.update({key: whole_characters(v) for key, v in record.items() if isinstance(v, str)})
    return pd.DataFrame(records, dtype=object)
