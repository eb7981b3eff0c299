"""A generated table in which every column can be misread, and the containers that may hold it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from tests.helpers import reviews

NUMBERS, GROUPS = list("abcdef"), ["site", "shift"]


def _table():
    table, rng = reviews(), np.random.default_rng(1)
    positive = table["label"] == "pos"
    return table.assign(
        **{name: rng.normal(size=400).round(3) for name in NUMBERS[2:]},
        code=np.where(positive, "7.1", "7.10"),
        guess=np.where(table["a"] < 1.5, "7.1", "7.10"),
        # The two groups have the same values, so only their names tell them apart.
        site=np.where(table["gender"] == "F", "08", "8"),
        shift=rng.choice(["08", "8"], 400),
        fee=0.37,
        ward=rng.choice(["031", "31", "5"], 400),
    )


TABLE = _table()
COLUMNS = {
    "list": lambda column: column.tolist(),
    "tuple": tuple,
    "array": lambda column: np.array(column.tolist()),
    "series": lambda column: column,
    "categorical": lambda column: column.astype(pd.CategoricalDtype(sorted(set(column), reverse=True))),
    "polars": lambda column: pl.Series(column.tolist()),
    "arrow": lambda column: pa.array(column.tolist()),
    "frame": pd.DataFrame,
}
TABLES = {
    "pandas": lambda table: table,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "dict": lambda table: table.to_dict("list"),
    "records": lambda table: table.to_dict("records"),
}
