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

from fairjax.data.columns import column_notes, encode_columns, fit_column, unseen_notes, was_misread
from fairjax.data.features import read_features
from fairjax.data.memory import check_memory
from fairjax.data.splits import Split
from fairjax.intake.cells import texts_of
from fairjax.intake.matrices import in_trained_order
from fairjax.intake.names import are_named, find_column, has_columns, positions_of
from fairjax.intake.numbers import parse_numbers
from fairjax.system.errors import InputError, listing
from fairjax.system.files import digest
from fairjax.text.embedding import embed_cached
from fairjax.text.pretrained import Encoder, pad
from fairjax.text.reading import Groups, Reading

# In a description: codes such as 0420 and 420 are different categories, classes and groups.
MATCHING = {"matching": "spelling"}


def matches_loosely(description: dict[str, Any]) -> bool:
    """Whether equal numbers are one value, as in the models of format 1."""
    return "matching" not in description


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
    names: list[str] | None = None
    """Those of its columns, if it came as a table."""
    column: str | None = None
    """The table's column of vectors that it came from."""

    def fingerprint(self) -> str:
        return digest(self.array)

    def encode(self, train: np.ndarray) -> Encoded:
        description = {"kind": "features", "width": self.array.shape[1], "pooling": self.pooling}
        origin = {key: value for key in ("names", "column") if (value := getattr(self, key)) is not None}
        return Encoded(self.array, description | origin | MATCHING)


@dataclass
class Columns(Inputs):
    columns: Sequence[pd.Series]
    splits: Sequence[Split]
    depends_on_split: bool = True

    def fingerprint(self) -> str:
        cells = [[column.name, column.astype(str).tolist()] for column in self.columns]
        misread = any(was_misread(column, split.train) for column in self.columns for split in self.splits)
        return digest(cells, MATCHING) if misread else digest(cells)

    def encode(self, train: np.ndarray) -> Encoded:
        fitted = [fit_column(column, train) for column in self.columns]
        x = encode_columns(self.columns, fitted, loose=False)
        return Encoded(x, {"kind": "columns", "columns": fitted} | MATCHING)

    def notes(self) -> list[str]:
        """Encoding is quick, and finds bad cells before any training."""
        fitted = self.encode(self.splits[0].train).description["columns"]
        return [note for pair in zip(self.columns, fitted, strict=True) for note in column_notes(*pair)]


class Texts(Inputs):
    encoder: Encoder

    def __init__(
        self,
        column: pd.Series,
        encoder: Encoder,
        pooling: str,
        max_length: int,
        finetune: bool,
        groups: Groups | None,
    ):
        self.texts, self.groups = texts_of(column), groups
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
        x, reading = self._tokens if self.finetune else self._vectors
        return Encoded(x, self.description | MATCHING, tuple(reading.notes(self.groups)))

    def fixed_features(self, train: np.ndarray) -> np.ndarray:
        return self._vectors[0]

    @cached_property
    def _vectors(self) -> tuple[np.ndarray, Reading]:
        check_memory(len(self.texts), self.encoder.config.width)
        return embed_cached(self.texts, self.encoder, self.pooling, self.max_length)

    @cached_property
    def _tokens(self) -> tuple[np.ndarray, Reading]:
        tokens, cut = self.encoder.tokenize(self.texts, self.max_length)
        return pad(tokens, len(tokens), max(map(len, tokens))), Reading(
            cut, self.encoder.unknown_tokens(tokens)
        )


@dataclass
class Stored(Inputs):
    """Inputs that a result folder holds, already encoded."""

    read: Callable[[np.ndarray], Encoded]
    encoder: Encoder | None

    def encode(self, train: np.ndarray) -> Encoded:
        return self.read(train)


def apply_description(
    description: dict[str, Any],
    table: pd.DataFrame | None,
    features: Any,
    encoder: Encoder | None,
    groups: Groups | None = None,
) -> Encoded:
    """New rows as input to a model that was trained on inputs of this description."""
    if description["kind"] == "features":
        if features is None:
            features = _features_in(table, description)
        features = in_trained_order(features, description.get("names"))
        x = read_features(features, table, None if table is None else len(table))
        if x.shape[1] != description["width"]:
            raise InputError(f"The model takes {description['width']} features per row, not {x.shape[1]}.")
        return Encoded(x, description)
    if features is not None or table is None:
        raise InputError("This model computes its own features from the table. Leave --features out.")
    table = table.reset_index(drop=True)
    if description["kind"] == "columns":
        fitted, loose = description["columns"], matches_loosely(description)
        columns = [find_column(table, fit["name"]) for fit in fitted]
        notes = (note for pair in zip(columns, fitted, strict=True) for note in unseen_notes(*pair, loose))
        return Encoded(encode_columns(columns, fitted, loose), description, tuple(notes))
    column = find_column(table, description["column"])
    assert encoder is not None
    pooling, max_length, finetune = (description[key] for key in ("pooling", "max_length", "finetune"))
    return Texts(column, encoder, pooling, max_length, finetune, groups).encode(np.arange(0))


def _features_in(table: pd.DataFrame | None, description: dict[str, Any]) -> Any:
    """The table's own columns, if it has those that the features came from."""
    names = [description["column"]] if "column" in description else description.get("names", [])
    if table is None or not are_named(names) or not has_columns(table, names):
        columns = f", or bring the columns {listing(map(repr, names))}" if are_named(names) else ""
        raise InputError(f"This model was trained on precomputed features. Pass them as --features{columns}.")
    own = table.iloc[:, positions_of(list(map(str, table.columns)), names)]
    if description["width"] != len(names) or "column" in description:
        return own
    return np.column_stack([parse_numbers(column) for _, column in own.reset_index(drop=True).items()])
