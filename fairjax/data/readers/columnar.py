"""Parquet, Arrow and Feather."""

import pandas as pd
import pyarrow as pa


def to_frame(table: pa.Table) -> pd.DataFrame:
    """A saved index becomes a column, unless it only numbers the rows or repeats a column."""
    frame = table.to_pandas(types_mapper=_exact_type)
    names = [name for name in frame.index.names if name is not None and name not in frame]
    return (frame.reset_index(names) if names else frame).reset_index(drop=True)


def _exact_type(kind: pa.DataType) -> object:
    """Left to itself, pandas makes floats of whole numbers that have gaps, inside lists too."""
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).replace("u", "U").replace("i", "I"))
    if pa.types.is_float32(kind):  # whose text, and so the data's fingerprint, depends on the type
        return pd.Float32Dtype()
    return pd.ArrowDtype(kind) if pa.types.is_nested(kind) or pa.types.is_time(kind) else None
