"""Reading a file as a table, whole or in pieces. The content gives the format, as names are often wrong."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import ipc, parquet

from fairjax.data.features import within_memory
from fairjax.data.readers import content
from fairjax.data.readers.content import ZIP, File, Pieces
from fairjax.data.readers.records import read_json
from fairjax.data.readers.sheets import read_delimited, read_workbook
from fairjax.intake.class_labels import names_in_schema, stacked, with_class_names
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
        return read_json(file)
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
        batches = source.iter_batches(rows, columns=list(compress(schema.names, file.kept(schema.names))))
        for batch in batches if metadata.num_rows else [schema.empty_table()]:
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
