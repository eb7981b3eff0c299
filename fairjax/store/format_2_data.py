"""Writing and reading a data set's rows and names in formats 2 and 3.

It adds weights, identities and the class of a high score to format 1. A folder that was begun in format 1
keeps its files, so each of these may be absent.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.store import format_1
from fairjax.store.format_1 import Json

ROW_ARRAYS = ("y", "g", "parts", "units", "source_rows", "weight", "membership")
NAMES = ("title", "classes", "groups", "label_column", "group_columns", "positive", "identities", "score_of")


def describe_dataset(data: Dataset) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its names and its rows, without its notes and inputs."""
    rows = {name: array for name in ROW_ARRAYS if (array := getattr(data, name)) is not None}
    return {name: getattr(data, name) for name in NAMES}, rows


def dataset(names: Json, rows: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The fields of a `Dataset`, but for its inputs."""
    fields = format_1.dataset(names, rows)
    return fields | {
        "weight": rows.get("weight"),
        "membership": rows.get("membership"),
        "identities": tuple(names.get("identities", ())),
        "score_of": names.get("score_of", fields["score_of"]),
    }
