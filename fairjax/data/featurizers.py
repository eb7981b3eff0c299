"""Fitted featurizers, one for each kind of input. Each serves training and prediction alike.

`transform` turns a kind's raw values into a model's input. `encode` finds those values among new rows first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairjax.data.calibration import Calibration
from fairjax.data.columns import encode_column, unseen_notes
from fairjax.intake.cells import texts_of
from fairjax.intake.containers import group_columns, text_column, text_table
from fairjax.intake.labels import Label
from fairjax.intake.matrices import check_memory, in_trained_order, read_features
from fairjax.intake.names import are_named, find_column, has_columns, positions_of
from fairjax.intake.numbers import parse_numbers
from fairjax.intake.scores import class_order, finite_scores
from fairjax.model.scores import ScoredRows
from fairjax.system import hardware
from fairjax.system.errors import InputError, listing
from fairjax.text.batches import padded_lengths
from fairjax.text.embedding import Embedder
from fairjax.text.languages import Groups, Reading
from fairjax.text.pretrained import Encoder, pad
from fairjax.text.terms import TermMask

# New scores are far off if they lie this share of the known range beyond it, or fill less than the second.
FAR, NARROW = 0.5, 0.02
TELLING_ROWS = 30


class Encoded(NamedTuple):
    x: Any
    """Features, token ids for fine-tuning, or `ScoredRows`."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Featurizer:
    matches_numbers: bool = False
    """Whether codes that are equal as numbers, such as 0420 and 420, are one category, class or group."""
    reads_identity: bool = False
    """Whether an identity is among the inputs."""

    @property
    def main(self) -> "Featurizer":
        """The featurizer of the texts, features or columns, also where they stand beside scores."""
        return self

    @property
    def encoder(self) -> Encoder | None:
        return None

    @property
    def column_names(self) -> list[str]:
        """The table's columns that it takes as numbers or categories."""
        return []

    @property
    def wanted(self) -> list[Any]:
        """Every column that it may read."""
        return self.column_names

    def reads_group(self, group_columns: Sequence[str]) -> bool:
        """Return whether a group or an identity is among the inputs."""
        return self.main.reads_identity or not set(self.column_names).isdisjoint(group_columns)

    def as_table(self, values: Any) -> Any:
        """Return bare values, such as a list of texts, as a table with the columns that it knows."""
        return values

    def encode(self, table: pd.DataFrame | None, features: Any, groups: Groups | None = None) -> Encoded:
        """Return new rows as a model's input. `groups` only serve to word the notes."""
        raise NotImplementedError


@dataclass(frozen=True)
class MatrixFeaturizer(Featurizer):
    """Features that the user computed."""

    width: int
    pooling: str = "mean"
    """Which of a named data set's own features these are."""
    names: list[str] | None = None
    """The names of the columns, if the features came as a table."""
    column: str | None = None
    """The table's column of vectors, if they came from one."""

    @property
    def column_names(self) -> list[str]:
        return self.names or []

    @property
    def wanted(self) -> list[Any]:
        return [self.column, *self.column_names]

    def encode(self, table: pd.DataFrame | None, features: Any, groups: Groups | None = None) -> Encoded:
        features = in_trained_order(self._found_in(table) if features is None else features, self.names)
        x = read_features(features, table, None if table is None else len(table))
        if x.shape[1] != self.width:
            raise InputError(f"The model takes {self.width} features per row, not {x.shape[1]}.")
        return Encoded(x)

    def _found_in(self, table: pd.DataFrame | None) -> Any:
        names = self.column_names if self.column is None else [self.column]
        if table is None or not are_named(names) or not has_columns(table, names):
            hint = f", or bring the columns {listing(map(repr, names))}" if are_named(names) else ""
            raise InputError(
                f"This model was trained on precomputed features. Pass them as --features{hint}."
            )
        found = table.iloc[:, positions_of(list(map(str, table.columns)), names)]
        if self.width != len(names) or self.column is not None:
            return found
        return np.column_stack([parse_numbers(column) for _, column in found.reset_index(drop=True).items()])


def _only_table(table: pd.DataFrame | None, features: Any) -> pd.DataFrame:
    if features is not None or table is None:
        raise InputError("This model computes its own features from the table. Leave --features out.")
    return table.reset_index(drop=True)


@dataclass(frozen=True)
class ColumnFeaturizer(Featurizer):
    """Numbers and categories from a table's columns."""

    fitted: list[dict[str, Any]]
    """What `fit_column` learnt of each from the training rows."""

    @property
    def column_names(self) -> list[str]:
        return [fit["name"] for fit in self.fitted]

    @property
    def width(self) -> int:
        """A column of numbers gives one feature, and any other gives one per category."""
        return sum(len(fit.get("categories", [0])) for fit in self.fitted)

    def transform(self, columns: Sequence[pd.Series]) -> np.ndarray:
        check_memory(len(columns[0]), self.width)
        pairs = zip(columns, self.fitted, strict=True)
        return np.hstack([encode_column(*pair, self.matches_numbers) for pair in pairs])

    def encode(self, table: pd.DataFrame | None, features: Any, groups: Groups | None = None) -> Encoded:
        table = _only_table(table, features)
        columns = [find_column(table, name) for name in self.column_names]
        pairs = zip(columns, self.fitted, strict=True)
        notes = [note for pair in pairs for note in unseen_notes(*pair, self.matches_numbers)]
        return Encoded(self.transform(columns), tuple(notes))


@dataclass(frozen=True)
class TextFeaturizer(Featurizer):
    """Texts as vectors or, for fine-tuning, as token ids."""

    column: Any
    """Its name, or for sentence pairs a tuple of both."""
    embedder: Embedder
    finetune: bool = False
    origin: str | None = None
    """The encoder's NAME@COMMIT, if it came from the Hub."""
    mask: TermMask | None = None

    @property
    def encoder(self) -> Encoder:
        return self.embedder.encoder

    @property
    def wanted(self) -> list[Any]:
        return list(self.column) if self.embedder.pairs else [self.column]

    def as_table(self, values: Any) -> pd.DataFrame:
        return text_table(text_column(None, values), self.column)

    def texts_in(self, table: pd.DataFrame) -> list[str]:
        return texts_of(text_column(None, [find_column(table, name) for name in self.wanted]))

    def in_precision(self, precision: str) -> "TextFeaturizer":
        return replace(self, embedder=replace(self.embedder, precision=precision))

    def transform(self, texts: Sequence[str], for_training: bool) -> tuple[np.ndarray, Reading]:
        """Return the inputs, and how much of each text they hold. Prediction leaves no text in the cache."""
        texts = self.mask.apply(texts) if self.mask else texts
        if not self.finetune:
            return self.embedder.cached(texts) if for_training else self.embedder.fresh(texts)
        tokens, reading = self.embedder.tokens(texts)
        # Prediction rounds the width up, so that few shapes are compiled.
        width = max(map(len, tokens)) if for_training else padded_lengths(tokens, self.encoder.config).max()
        return pad(tokens, len(tokens), width), reading

    def encode(self, table: pd.DataFrame | None, features: Any, groups: Groups | None = None) -> Encoded:
        texts = self.texts_in(_only_table(table, features))
        quick = self if hardware.has_bfloat16() else self.in_precision("float32")
        x, reading = quick.transform(texts, for_training=False)
        return Encoded(x, tuple(reading.notes(groups)))


@dataclass(frozen=True)
class ScoreFeaturizer(Featurizer):
    """The scores of a user's model, calibrated, beside any other inputs."""

    names: list[str]
    """The table's columns of scores: one, or one for each class."""
    given_in_order: bool
    """Whether the user gave them in the order of the classes or labels, as a bare matrix has them."""
    classes: list[Label]
    threshold: float | None
    score_of: int | None
    score_range: tuple[float, float]
    calibration: Calibration = Calibration()
    other: Featurizer | None = None
    source: dict[str, Any] | None = None
    """The `Asker.source` of the model that gave the scores, with the columns `text` and `label`."""

    @property
    def main(self) -> Featurizer:
        return self.other or self

    @property
    def encoder(self) -> Encoder | None:
        return self.other.encoder if self.other else None

    @property
    def column_names(self) -> list[str]:
        return self.other.column_names if self.other else []

    @property
    def wanted(self) -> list[Any]:
        text = [self.source["text"]] if self.source else []
        return [*(self.other.wanted if self.other else ()), *self.names, *text]

    def as_table(self, values: Any) -> pd.DataFrame:
        columns, names = group_columns(None, values), listing(map(repr, self.names))
        if len(columns) != len(self.names):
            raise InputError(
                f"The model takes {len(self.names)} scores per row, not {len(columns)}: {names}."
            )
        if len(columns) > 1 and not self.given_in_order:
            raise InputError(f"A matrix does not say which column is which class. Name them {names}.")
        return pd.concat(columns, axis=1, keys=self.names)

    def transform(self, scores: np.ndarray, other: np.ndarray | None) -> ScoredRows:
        logits = self.calibration.decision_logits(scores, self.threshold, self.score_of)
        calibrated = self.calibration.log_probabilities(scores, self.score_of)
        return ScoredRows.of(logits.astype(np.float32), calibrated.astype(np.float32), other)

    def encode(self, table: pd.DataFrame | None, features: Any, groups: Groups | None = None) -> Encoded:
        if table is None:
            raise InputError(f"This model needs the scores {listing(map(repr, self.names))}.")
        table = table.reset_index(drop=True)
        columns = [finite_scores(one, self.threshold) for one in self.score_columns(table)]
        scores = columns[0] if len(columns) == 1 else np.column_stack(columns)
        notes = self._scale_notes(scores)
        other = self.other.encode(table, features, groups) if self.other else Encoded(None)
        return Encoded(self.transform(scores, other.x), (*notes, *other.notes))

    def score_columns(self, table: pd.DataFrame) -> list[pd.Series]:
        names, found = self.names, list(map(str, table.columns))
        if not has_columns(table, names) and len(found) == len(names):
            if not are_named(found):
                table = self.as_table(table.to_numpy())
            elif len(names) > 1:
                names = [found[position] for position in class_order(found, self.classes)]
        return [find_column(table, name) for name in names]

    def _scale_notes(self, scores: np.ndarray) -> list[str]:
        """Warn of scores on another scale, which give confident nonsense. Beyond doubt, refuse them."""
        (low, high), are_probabilities = self.score_range, self.calibration.link != "none"
        if are_probabilities and low >= 0 and high <= 1 and (abs(scores - 0.5) > 0.5 + FAR).any():
            raise InputError(
                f"The model was fitted on scores between 0 and 1, but these run from {scores.min():g} to "
                f"{scores.max():g}. Give them on the same scale, and not as percentages or logits."
            )
        floor, ceiling = low - FAR * (high - low), high + FAR * (high - low)
        if are_probabilities:
            floor, ceiling = max(floor, min(low, 0)), min(ceiling, max(high, 1))
        are_outside = ((scores < low) | (scores > high)).mean() > 0.5
        are_narrow = (
            0 < np.ptp(scores) < NARROW * (high - low) and not are_probabilities and abs(scores).max() <= 1
        )
        suspect = len(scores) >= TELLING_ROWS and (are_outside or are_narrow)
        if not suspect and floor <= scores.min() and scores.max() <= ceiling:
            return []
        return [
            f"These scores run from {scores.min():g} to {scores.max():g}, but the model was fitted on scores "
            f"from {low:g} to {high:g}. Check that they come from the same model, on the same scale."
        ]
