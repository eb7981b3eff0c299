"""The ways in which a row becomes a model's input.

Each kind gives an array and a description in JSON. A saved model keeps the description, from
which `apply_description` treats new rows in the same way. Nothing slow happens until `encode`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.columns import column_notes, encode_columns, fit_column, was_misread
from fairjax.data.features import check_memory
from fairjax.data.splits import Split
from fairjax.intake.cells import texts_of
from fairjax.system.files import digest
from fairjax.text.embedding import Embedder
from fairjax.text.pretrained import Encoder, pad
from fairjax.text.reading import Groups, Reading
from fairjax.text.terms import TermMask

# In a description: codes such as 0420 and 420 are different categories, classes and groups.
MATCHING = {"matching": "spelling"}


def main_input(description: dict[str, Any]) -> dict[str, Any]:
    """What describes the texts, features or columns, also where they stand beside scores."""
    return description.get("other") or description


def columns_read(description: dict[str, Any]) -> list[str]:
    """The table's columns that a model takes as numbers or categories."""
    main = main_input(description)
    return [*(fit["name"] for fit in main.get("columns", ())), *main.get("names", ())]


def _marks(reads_identity: bool) -> dict[str, Any]:
    """A saved model knows its group columns, but only this tells it of an identity among its inputs."""
    return MATCHING | ({"reads_identity": True} if reads_identity else {})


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
    has_scores: bool = False

    @property
    def column_names(self) -> Sequence[str]:
        """The table's columns that a model takes as numbers or categories."""
        return ()

    def fingerprint(self) -> str:
        raise NotImplementedError

    def encode(self, train: np.ndarray) -> Encoded:
        raise NotImplementedError

    def fixed_features(self, train: np.ndarray) -> np.ndarray:
        return self.encode(train).x

    def in_precision(self, precision: str) -> "Inputs | None":
        """The same inputs with the encoder's products in this precision. None if it cannot act on them."""
        return self if precision == "float32" else None


@dataclass
class Features(Inputs):
    array: np.ndarray
    pooling: str = "mean"
    """Which of a data set's own features these are."""
    names: list[str] | None = None
    """Those of its columns, if it came as a table."""
    column: str | None = None
    """The table's column of vectors that it came from."""
    reads_identity: bool = False

    @property
    def column_names(self) -> Sequence[str]:
        return self.names or ()

    def fingerprint(self) -> str:
        return digest(self.array)

    def encode(self, train: np.ndarray) -> Encoded:
        description = {"kind": "features", "width": self.array.shape[1], "pooling": self.pooling}
        origin = {key: value for key in ("names", "column") if (value := getattr(self, key)) is not None}
        return Encoded(self.array, description | origin | _marks(self.reads_identity))


@dataclass
class Columns(Inputs):
    columns: Sequence[pd.Series]
    splits: Sequence[Split]
    depends_on_split: bool = True
    reads_identity: bool = False

    @property
    def column_names(self) -> Sequence[str]:
        return [str(column.name) for column in self.columns]

    def fingerprint(self) -> str:
        cells = [[column.name, column.astype(str).tolist()] for column in self.columns]
        misread = any(was_misread(column, split.train) for column in self.columns for split in self.splits)
        return digest(cells, MATCHING) if misread else digest(cells)

    def encode(self, train: np.ndarray) -> Encoded:
        fitted = [fit_column(column, train) for column in self.columns]
        x = encode_columns(self.columns, fitted, loose=False)
        return Encoded(x, {"kind": "columns", "columns": fitted} | _marks(self.reads_identity))

    def notes(self) -> list[str]:
        """Encoding is quick, and finds bad cells before any training."""
        fitted = self.encode(self.splits[0].train).description["columns"]
        return [note for pair in zip(self.columns, fitted, strict=True) for note in column_notes(*pair)]


class TextInputs(Inputs):
    encoder: Encoder

    def __init__(self, column: pd.Series, embedder: Embedder, finetune: bool, groups: Groups | None):
        self.texts, self.groups, self.embedder = texts_of(column), groups, embedder
        self.encoder, self.pooling, self.finetune = embedder.encoder, embedder.pooling, finetune
        self._column, self._twins = column, dict[str, TextInputs]()
        kind = {"kind": "text", "column": column.name, "finetune": finetune}
        self.description = kind | embedder.description()

    def in_precision(self, precision: str) -> "TextInputs | None":
        if precision == self.embedder.precision:
            return self
        if not self.finetune and precision not in self._twins:
            embedder = replace(self.embedder, precision=precision)
            self._twins[precision] = TextInputs(self._column, embedder, False, self.groups)
        return self._twins.get(precision)

    def fingerprint(self) -> str:
        return digest(self.texts, self.encoder.fingerprint, self.description)

    def encode(self, train: np.ndarray) -> Encoded:
        x, reading = self._tokens if self.finetune else self._vectors
        origin = {"encoder": self.encoder.origin} if self.encoder.origin else {}
        return Encoded(x, self.description | origin | MATCHING, tuple(reading.notes(self.groups)))

    def fixed_features(self, train: np.ndarray) -> np.ndarray:
        return self._vectors[0]

    def encode_others(self, texts: Sequence[str], same_width: bool) -> np.ndarray:
        """Other texts as inputs. Under fine-tuning, a longer one is cut if they need the `same_width`."""
        if not self.finetune:
            return self.embedder.cached(texts)[0]
        width = self._tokens[0].shape[1]
        tokens = (replace(self.embedder, max_length=width) if same_width else self.embedder).tokens(texts)[0]
        return pad(tokens, len(tokens), max(width, *map(len, tokens)))

    @cached_property
    def _vectors(self) -> tuple[np.ndarray, Reading]:
        check_memory(len(self.texts), self.embedder.width)
        return self.embedder.cached(self.texts)

    @cached_property
    def _tokens(self) -> tuple[np.ndarray, Reading]:
        tokens, reading = self.embedder.tokens(self.texts)
        return pad(tokens, len(tokens), max(map(len, tokens))), reading


@dataclass
class Masked(Inputs):
    """Texts with their identity terms masked, already encoded."""

    unmasked: Inputs
    mask: TermMask
    x: np.ndarray

    def __post_init__(self) -> None:
        source = self.unmasked
        self.encoder, self.finetune, self.pooling = source.encoder, source.finetune, source.pooling

    def encode(self, train: np.ndarray) -> Encoded:
        return Encoded(self.x, self.unmasked.encode(train).description | {"mask": self.mask.terms})

    def fixed_features(self, train: np.ndarray) -> np.ndarray:
        return self._vectors

    @cached_property
    def _vectors(self) -> np.ndarray:
        if isinstance(self.unmasked, TextInputs) and self.finetune:
            return self.unmasked.embedder.cached(self.mask.apply(self.unmasked.texts))[0]
        return self.x


@dataclass
class Stored(Inputs):
    """Inputs that a result folder holds, already encoded."""

    read: Callable[[np.ndarray], Encoded]
    description: dict[str, Any]
    """That of the first fold."""
    encoder: Encoder | None

    def __post_init__(self) -> None:
        self.has_scores = self.description["kind"] == "scores"

    @property
    def column_names(self) -> Sequence[str]:
        return columns_read(self.description)

    def encode(self, train: np.ndarray) -> Encoded:
        return self.read(train)
