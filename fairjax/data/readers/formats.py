"""Reading a file as a table, whole or in pieces. The content gives the format, as names are often wrong."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import ipc, parquet

from fairjax.data.readers import content
from fairjax.data.readers.content import ZIP, File, Pieces, batches
from fairjax.data.readers.sheets import read_delimited, read_workbook
from fairjax.intake.cells import whole_characters
from fairjax.intake.class_labels import names_in_schema, stacked, with_class_names
from fairjax.intake.matrices import within_memory
from fairjax.intake.names import with_file_columns
from fairjax.system.errors import InputError
from fairjax.system.files import reading

PARQUET, ARROW_FILE, ARROW_STREAM, OLD_WORKBOOK = b"PAR1", b"ARROW1", b"\xff" * 4, b"\xd0\xcf\x11\xe0"
NOT_TABLES = {
    rb"\x93NUMPY": "a NumPy array. Pass it as --features, beside a table of labels and groups",
    rb"(?s).{257}ustar(\x0000|  \0)": "a tar archive. Unpack it first",
    rb"%PDF": "a PDF document, not a table",
    rb"\x80[\2-\5]": "a pickle, which can run code. Save the table as Parquet",
}
IN_LINES = re.compile(r"\s*\{.*\}[ \t]*[\r\n]")
HALF_CHARACTER = re.compile(r"\\u[dD][89a-fA-F]")
MOST_KEYS, MOST_LEVELS, LEVELS = 10_000, 100, "levels of nested lists and objects"


def read_file(path: Path, wanted: Sequence[str] = (), **options: Any) -> pd.DataFrame:
    return stacked(list(within_memory(open_file(File(path, wanted, **options))(), str(path))))


def open_file(file: File) -> Pieces:
    """Settle the format, the encoding, the dialect and the columns, once for all pieces."""
    with reading(file.path):
        pieces = _reader(file)

    def guarded() -> Iterator[pd.DataFrame]:
        with reading(file.path):
            yield from pieces()

    return guarded


def _reader(file: File) -> Pieces:
    start = next(file.blocks(), b"")
    if start.startswith(PARQUET):
        return partial(_read_parquet, file)
    if start.startswith((ARROW_FILE, ARROW_STREAM)):
        return partial(_read_arrow, file, ipc.open_file if start.startswith(ARROW_FILE) else ipc.open_stream)
    if start.startswith((ZIP, OLD_WORKBOOK)):
        return read_workbook(file)
    if what := next((what for pattern, what in NOT_TABLES.items() if re.match(pattern, start)), None):
        raise InputError(f"{file.path} is {what}.")
    head = "".join(islice(file.lines(256), 8192))  # many lines, but at most 2 MB
    if re.match(r'\s*(\[\s*)?\{\s*"', head) or {".json", ".jsonl"} & set(map(str.lower, file.path.suffixes)):
        return _read_json(file)
    return read_delimited(file, head)


def _read_arrow(file: File, reader: Any) -> Iterator[pd.DataFrame]:
    table = reader(file.whole()).read_all()
    kept = list(compress(range(table.num_columns), file.kept(table.column_names)))
    yield _to_frame(table.select(kept), table.schema, 0, len(table))


def _read_parquet(file: File) -> Iterator[pd.DataFrame]:
    with file.open() as stream:
        is_plain = isinstance(getattr(stream, "raw", None), io.FileIO)
        seekable = stream if is_plain else pa.BufferReader(file.whole())
        source = parquet.ParquetFile(seekable, buffer_size=2**20, pre_buffer=False)
        schema, metadata, done = source.schema_arrow, source.metadata, 0
        size = sum(metadata.row_group(number).total_byte_size for number in range(metadata.num_row_groups))
        rows = min(content.PIECE_ROWS, 1 + content.PIECE_BYTES * metadata.num_rows // max(size, 1))
        found = source.iter_batches(rows, columns=list(compress(schema.names, file.kept(schema.names))))
        for batch in found if metadata.num_rows else [schema.empty_table()]:
            yield _to_frame(pa.table(batch), schema, done, metadata.num_rows)
            done += len(batch)


def _to_frame(table: pa.Table, schema: pa.Schema, first: int, total: int) -> pd.DataFrame:
    """Convert to pandas. A saved index becomes a column, unless it has no name or repeats a column."""
    frame = table.replace_schema_metadata(schema.metadata).to_pandas(types_mapper=_exact_type)
    for saved in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(saved, dict):  # a range, of which only the ends are stored
            index = pd.RangeIndex(saved["start"], saved["stop"], saved["step"], name=saved["name"])
            frame.index = (index if len(index) == total else pd.RangeIndex(total))[first:][: len(frame)]
    names = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(names) if names else frame).reset_index(drop=True)
    return with_file_columns(with_class_names(frame, names_in_schema(schema)), schema.names)


def _exact_type(kind: pa.DataType) -> object:
    """Return the pandas type that keeps a column exact. By default, integers with gaps become floats."""
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).replace("u", "U").replace("i", "I"))
    if pa.types.is_float32(kind):  # whose text, and so the data's fingerprint, depends on the type
        return pd.Float32Dtype()
    return pd.ArrowDtype(kind) if pa.types.is_nested(kind) or pa.types.is_time(kind) else None


def _read_json(file: File) -> Pieces:
    """Read one object per line, one array of objects, or one object of columns as pandas writes it.

    `json` does the parsing, because pandas rounds long ids and pyarrow refuses mixed types.
    """
    name, values = str(file.path), partial(_values, file)
    match [value for value, _ in islice(values(), 2)]:
        case []:
            raise InputError(f"{name} is empty.")
        case [list() as rows] | [{"schema": _, "data": list() as rows}]:
            values = partial(zip, rows, [0] * len(rows))
        case [{"columns": list() as names, "data": list() as rows}]:
            return [pd.DataFrame(rows, columns=names, dtype=object)].__iter__
        case [dict() as one] if ".jsonl" not in name and set(map(type, one.values())) in ({dict}, {list}):
            file.check_limit(len(one), MOST_KEYS, "different keys")
            table = pd.DataFrame(one, dtype=object)
            return [table.reset_index(drop=table.index.astype(str).str.isdigit().all())].__iter__

    def records() -> Iterator[tuple[dict[str, Any], int]]:
        for number, (record, size) in enumerate(values(), 1):
            if not isinstance(record, dict):
                raise InputError(f"Row {number:,} of {name} is not a JSON object. Write one on each line.")
            yield record, size + 8 * len(keys)

    keys: dict[str, Any] = {}
    if not file.only_wanted:
        for record, _ in records():  # a key may first appear in the last row
            keys |= record
            file.check_limit(len(keys), MOST_KEYS, "different keys")

    def pieces() -> Iterator[pd.DataFrame]:
        for batch in batches(records()):
            found = list(keys or dict.fromkeys(chain.from_iterable(batch)))
            table = pd.DataFrame(batch, columns=list(compress(found, file.kept(found))), dtype=object)
            yield with_file_columns(table, found)

    return pieces


def _values(file: File) -> Iterator[tuple[Any, int]]:
    """Yield each line's value and length, or else those of the one value that the file holds."""
    name, in_lines = file.path, IN_LINES.match(next(filter(str.strip, file.lines()), ""))
    for number, text in enumerate(map(str.rstrip, file.lines() if in_lines else ["".join(file.lines())])):
        if not text:
            continue
        try:
            value = json.loads(text)
            if text.count("[") + text.count("{") > MOST_LEVELS:
                file.check_limit(_levels([value]), MOST_LEVELS, LEVELS)
        except json.JSONDecodeError as error:
            raise InputError(f"Line {number + error.lineno:,} of {name} is not JSON ({error.msg}).") from None
        except RecursionError:
            file.check_limit(MOST_LEVELS + 1, MOST_LEVELS, LEVELS)
        if HALF_CHARACTER.search(text):
            value = json.loads(whole_characters(json.dumps(value, ensure_ascii=False)))
        yield value, len(text)


def _levels(values: Iterable[Any]) -> int:
    inner = [one.values() if type(one) is dict else one for one in values if type(one) in (dict, list)]
    return 1 + _levels(chain.from_iterable(inner)) if inner else 0
