"""The ways in which a row becomes a model's input.

Each kind gives an array and a description in JSON. A saved model keeps the description, from
which `apply_description` treats new rows in the same way. Nothing slow happens until `encode`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.columns import category_notes, encode_columns, fit_column
from fairjax.data.features import read_features
from fairjax.data.labels import is_blank
from fairjax.data.memory import check_memory
from fairjax.data.readers.delimited import MOST_CHARACTERS
from fairjax.data.tables import find_column
from fairjax.system.errors import InputError, listing
from fairjax.system.files import digest
from fairjax.text.embedding import embed_cached, truncation_notes
from fairjax.text.pretrained import Encoder, pad


@dataclass(frozen=True)
class Encoded:
    x: np.ndarray
    """Features, or token ids for fine-tuning."""
    description: dict[str, Any]
    notes: tuple[str, ...] = ()


class Inputs:
    encoder: Encoder | None = None
    finetune: bool = False
    pooling: str = "mean"
    depends_on_split: bool = False

    def fingerprint(self) -> str:
        raise NotImplementedError

    def encode(self, train: np.ndarray) -> Encoded:
        raise NotImplementedError

    def fixed_features(self, train: np.ndarray) -> np.ndarray:
        return self.encode(train).x


@dataclass
class Features(Inputs):
    array: np.ndarray
    pooling: str = "mean"
    """Which of a data set's own features these are."""

    def fingerprint(self) -> str:
        return digest(self.array)

    def encode(self, train: np.ndarray) -> Encoded:
        return Encoded(
            self.array, {"kind": "features", "width": self.array.shape[1], "pooling": self.pooling}
        )


@dataclass
class Columns(Inputs):
    columns: Sequence[pd.Series]
    depends_on_split: bool = True

    def fingerprint(self) -> str:
        return digest([[column.name, column.astype(str).tolist()] for column in self.columns])

    def encode(self, train: np.ndarray) -> Encoded:
        fitted = [fit_column(column, train) for column in self.columns]
        return Encoded(encode_columns(self.columns, fitted), {"kind": "columns", "columns": fitted})

    def notes(self, train: np.ndarray) -> list[str]:
        """Encoding is quick, and finds bad cells before any training."""
        return category_notes(self.encode(train).description["columns"])


def texts_of(column: pd.Series) -> list[str]:
    """A column's texts, none of them empty or over the limit."""
    if len(blank := column.index[is_blank(column)]):
        raise InputError(
            f"Column {column.name!r} is empty in {len(blank):,} rows: {listing(blank + 1, 5)}. "
            "Fill in or remove those rows."
        )
    text = column.astype(str)
    if len(long := column.index[text.str.len() > MOST_CHARACTERS]):
        raise InputError(
            f"Column {column.name!r} has over {MOST_CHARACTERS:,} characters, which is the limit, in rows "
            f"{listing(long + 1, 5)}. Shorten them: the encoder reads only a text's beginning."
        )
    return text.tolist()


class Texts(Inputs):
    encoder: Encoder

    def __init__(self, column: pd.Series, encoder: Encoder, pooling: str, max_length: int, finetune: bool):
        self.texts = texts_of(column)
        self.encoder, self.pooling, self.max_length, self.finetune = encoder, pooling, max_length, finetune
        self.description = {
            "kind": "text",
            "column": column.name,
            "pooling": pooling,
            "max_length": max_length,
            "finetune": finetune,
        }

    def fingerprint(self) -> str:
        return digest(self.texts, self.encoder.fingerprint, self.description)

    def encode(self, train: np.ndarray) -> Encoded:
        x, cut = self._tokens if self.finetune else self._vectors
        return Encoded(x, self.description, tuple(truncation_notes(cut)))

    def fixed_features(self, train: np.ndarray) -> np.ndarray:
        return self._vectors[0]

    @cached_property
    def _vectors(self) -> tuple[np.ndarray, np.ndarray]:
        check_memory(len(self.texts), self.encoder.config.width)
        return embed_cached(self.texts, self.encoder, self.pooling, self.max_length)

    @cached_property
    def _tokens(self) -> tuple[np.ndarray, np.ndarray]:
        tokens, cut = self.encoder.tokenize(self.texts, self.max_length)
        return pad(tokens, len(tokens), max(map(len, tokens))), cut


@dataclass
class Stored(Inputs):
    """Inputs that a result folder holds, already encoded."""

    read: Callable[[np.ndarray], Encoded]
    encoder: Encoder | None

    def encode(self, train: np.ndarray) -> Encoded:
        return self.read(train)


def apply_description(
    description: dict[str, Any], table: pd.DataFrame | None, features: Any, encoder: Encoder | None
) -> Encoded:
    """New rows as input to a model that was trained on inputs of this description."""
    if description["kind"] == "features":
        if features is None:
            raise InputError("This model was trained on precomputed features. Pass them as --features.")
        x = read_features(features, None if table is None else len(table))
        if x.shape[1] != description["width"]:
            raise InputError(f"The model takes {description['width']} features per row, not {x.shape[1]}.")
        return Encoded(x, description)
    if features is not None or table is None:
        raise InputError("This model computes its own features from the table. Leave --features out.")
    table = table.reset_index(drop=True)
    if description["kind"] == "columns":
        columns = [find_column(table, fit["name"]) for fit in description["columns"]]
        return Encoded(encode_columns(columns, description["columns"]), description)
    column = find_column(table, description["column"])
    assert encoder is not None
    options = (description[option] for option in ("pooling", "max_length", "finetune"))
    return Texts(column, encoder, *options).encode(np.arange(0))
