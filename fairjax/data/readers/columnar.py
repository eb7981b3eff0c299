"""Parquet, Arrow and Feather."""

from collections.abc import Iterator
from itertools import compress

import pandas as pd
import pyarrow as pa
from pyarrow import feather, ipc, parquet

from fairjax.data.readers import pieces
from fairjax.data.readers.content import Content
from fairjax.intake.class_labels import names_in_schema, with_class_names
from fairjax.intake.names import with_file_columns

PARQUET, ARROW_FILE, ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"


def read_columnar(content: Content, options: pieces.Options) -> Iterator[pd.DataFrame]:
    with content.open() as stream:
        file = pa.BufferReader(content.whole()) if content.is_packed else stream  # these readers seek
        if not content.start.startswith(PARQUET):
            is_file = content.start.startswith(ARROW_FILE)
            table = feather.read_table(file) if is_file else ipc.open_stream(file).read_all()
            kept = list(compress(range(table.num_columns), options.kept(table.column_names)))
            yield _to_frame(table.select(kept), table.schema, 0, len(table))
            return
        source = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        schema, facts, done = source.schema_arrow, source.metadata, 0
        size = sum(facts.row_group(number).total_byte_size for number in range(facts.num_row_groups))
        rows = min(pieces.PIECE_ROWS, 1 + pieces.PIECE_BYTES * facts.num_rows // max(size, 1))
        batches = source.iter_batches(rows, columns=list(compress(schema.names, options.kept(schema.names))))
        for batch in batches if facts.num_rows else [schema.empty_table()]:
            yield _to_frame(pa.table(batch), schema, done, facts.num_rows)
            done += len(batch)


def _to_frame(table: pa.Table, schema: pa.Schema, first: int, total: int) -> pd.DataFrame:
    """A saved index becomes a column, unless it has no name or repeats a column."""
    frame = table.replace_schema_metadata(schema.metadata).to_pandas(types_mapper=_exact_type)
    for saved in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(saved, dict):  # a range, of which only the ends are stored
            index = pd.RangeIndex(saved["start"], saved["stop"], saved["step"], name=saved["name"])
            frame.index = (index if len(index) == total else pd.RangeIndex(total))[first:][: len(frame)]
    names = [name for name in frame.index.names if name is not None and name not in frame]
    frame = (frame.reset_index(names) if names else frame).reset_index(drop=True)
    return with_file_columns(with_class_names(frame, names_in_schema(schema)), schema.names)


def _exact_type(kind: pa.DataType) -> object:
    """Left to itself, pandas makes floats of whole numbers that have gaps, inside lists too."""
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).replace("u", "U").replace("i", "I"))
    if pa.types.is_float32(kind):  # whose text, and so the data's fingerprint, depends on the type
        return pd.Float32Dtype()
    return pd.ArrowDtype(kind) if pa.types.is_nested(kind) or pa.types.is_time(kind) else None
