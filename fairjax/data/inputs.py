"""A data set's inputs, as the user gave them. Nothing slow happens until they are encoded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairjax.data.calibration import Calibration, calibrate
from fairjax.data.columns import column_notes, fit_column, was_misread
from fairjax.data.featurizers import (
    ColumnFeaturizer,
    Encoded,
    Featurizer,
    ScoreFeaturizer,
    TextFeaturizer,
)
from fairjax.data.splits import Split
from fairjax.intake.matrices import check_memory
from fairjax.model.scores import ScoredRows
from fairjax.system.errors import InputError
from fairjax.system.files import digest
from fairjax.text.languages import Groups, Reading
from fairjax.text.pretrained import Encoder
from fairjax.text.terms import TermMask


class Inputs:
    """`train` holds the positions of a fold's training rows, on which the featurizer is fitted."""

    featurizer: Featurizer
    """That of the first fold."""
    depends_on_split = False

    @property
    def encoder(self) -> Encoder | None:
        return self.featurizer.encoder

    @property
    def finetune(self) -> bool:
        return isinstance(self.featurizer, TextFeaturizer) and self.featurizer.finetune

    def fingerprint(self) -> str:
        raise NotImplementedError

    def fit(self, train: np.ndarray) -> Featurizer:
        return self.featurizer

    def encode(self, train: np.ndarray) -> Encoded:
        """Return the model's input for all rows."""
        raise NotImplementedError

    def fixed_features(self, train: np.ndarray) -> np.ndarray:
        """Return a matrix of features. Under fine-tuning, they are those of the untouched encoder."""
        x = self.encode(train).x
        return x.side_by_side() if isinstance(x, ScoredRows) else x

    def in_precision(self, precision: str) -> "Inputs | None":
        """Return the inputs with the encoder's products in this precision, or None if it cannot act."""
        return self if precision == "float32" else None


class NoInputs(Inputs):
    """Those of rows that are only counted, or whose inputs are yet to be read."""

    featurizer = Featurizer()


@dataclass
class Features(Inputs):
    array: np.ndarray
    featurizer: Featurizer

    def fingerprint(self) -> str:
        return digest(self.array)

    def encode(self, train: np.ndarray) -> Encoded:
        return Encoded(self.array)


class Columns(Inputs):
    depends_on_split = True

    def __init__(self, columns: Sequence[pd.Series], splits: Sequence[Split], reads_identity: bool):
        self.columns, self._splits, self._reads_identity = columns, splits, reads_identity
        self.featurizer = fitted = self.fit(splits[0].train)
        fitted.transform(columns)  # which is quick, and finds bad cells before any training
        self.notes = [note for notes in map(column_notes, columns, fitted.fitted) for note in notes]

    def fingerprint(self) -> str:
        cells = [[column.name, column.astype(str).tolist()] for column in self.columns]
        misread = any(was_misread(column, split.train) for column in self.columns for split in self._splits)
        return digest(cells, {"matching": "spelling"}) if misread else digest(cells)

    def fit(self, train: np.ndarray) -> ColumnFeaturizer:
        fitted = [fit_column(column, train) for column in self.columns]
        return ColumnFeaturizer(fitted, reads_identity=self._reads_identity)

    def encode(self, train: np.ndarray) -> Encoded:
        return Encoded(self.fit(train).transform(self.columns))


@dataclass(eq=False)
class TextInputs(Inputs):
    texts: list[str]
    featurizer: TextFeaturizer
    groups: Groups | None
    _by_precision: dict[str, "TextInputs"] = field(default_factory=dict)

    def in_precision(self, precision: str) -> "TextInputs | None":
        if precision == self.featurizer.embedder.precision:
            return self
        if not self.finetune and precision not in self._by_precision:
            featurizer = self.featurizer.in_precision(precision)
            self._by_precision[precision] = TextInputs(self.texts, featurizer, self.groups)
        return self._by_precision.get(precision)

    def fingerprint(self) -> str:
        embedder = self.featurizer.embedder
        use = {"kind": "text", "column": self.featurizer.column, "finetune": self.finetune}
        return digest(self.texts, embedder.encoder.fingerprint, use | embedder.description())

    def encode(self, train: np.ndarray) -> Encoded:
        x, reading = self._tokens if self.finetune else self._vectors
        return Encoded(x, tuple(reading.notes(self.groups)))

    def fixed_features(self, train: np.ndarray) -> np.ndarray:
        return self._vectors[0]

    def encode_others(self, texts: Sequence[str], same_width: bool) -> np.ndarray:
        """Return other texts as inputs. With `same_width`, none gets more tokens than the longest here."""
        featurizer = self.featurizer
        if self.finetune and same_width:
            embedder = replace(featurizer.embedder, max_length=self._tokens[0].shape[1])
            featurizer = replace(featurizer, embedder=embedder)
        return featurizer.transform(texts, for_training=True)[0]

    @cached_property
    def _vectors(self) -> tuple[np.ndarray, Reading]:
        check_memory(len(self.texts), self.featurizer.embedder.width)
        return replace(self.featurizer, finetune=False).transform(self.texts, for_training=True)

    @cached_property
    def _tokens(self) -> tuple[np.ndarray, Reading]:
        return self.featurizer.transform(self.texts, for_training=True)


class Masked(Inputs):
    """Texts with their identity terms masked, already encoded as `x`."""

    def __init__(self, unmasked: Inputs, mask: TermMask, x: np.ndarray):
        assert isinstance(unmasked.featurizer, TextFeaturizer)
        self.featurizer, self.x = replace(unmasked.featurizer, mask=mask), x
        has_texts = isinstance(unmasked, TextInputs) and self.finetune
        self._texts = TextInputs(unmasked.texts, self.featurizer, None) if has_texts else None  # type: ignore[attr-defined]

    def encode(self, train: np.ndarray) -> Encoded:
        return Encoded(self.x)

    def fixed_features(self, train: np.ndarray) -> np.ndarray:
        return self._texts.fixed_features(train) if self._texts else self.x


@dataclass
class Scores(Inputs):
    """The scores of a user's model, for `repair`. Each fold calibrates the featurizer anew."""

    scores: np.ndarray
    """[rows], or [rows, classes]."""
    y: np.ndarray
    weight: np.ndarray | None
    other: Inputs | None
    featurizer: ScoreFeaturizer
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    """By a hash of what each was fitted to, since a fit takes seconds with many classes."""
    depends_on_split = True

    def fingerprint(self) -> str:
        given, other = self.featurizer, self.other and self.other.fingerprint()
        return digest("scores", self.scores, given.names, given.threshold, given.score_of, other)

    def fit(self, train: np.ndarray) -> ScoreFeaturizer:
        weight = None if self.weight is None else self.weight[train]
        given = self.scores[train], self.y[train], weight, self.featurizer.score_of
        if (key := digest(*given)) not in self.calibrations:
            self.calibrations[key] = calibrate(*given)
        other = self.other.fit(train) if self.other else None
        return replace(self.featurizer, calibration=self.calibrations[key], other=other)

    def encode(self, train: np.ndarray) -> Encoded:
        other = self.other.encode(train) if self.other else Encoded(None)
        return Encoded(self.fit(train).transform(self.scores, other.x), other.notes)


@dataclass(eq=False)
class Stored(Inputs):
    """Inputs that a result folder holds, already encoded. `read` takes a fold's number."""

    featurizers: Sequence[Featurizer]
    splits: Sequence[Split]
    read: Callable[[int], Encoded]
    root: Path
    stored_fingerprint: str | None

    def __post_init__(self) -> None:
        self.featurizer = self.featurizers[0]

    def fingerprint(self) -> str:
        if self.stored_fingerprint is None:
            raise InputError(f"{self.root.parent} is from an earlier release. Run its command again first.")
        return self.stored_fingerprint

    def in_precision(self, precision: str) -> "Stored":
        return self

    def fit(self, train: np.ndarray) -> Featurizer:
        return self.featurizers[self._fold(train)]

    def encode(self, train: np.ndarray) -> Encoded:
        return self.read(self._fold(train))

    def _fold(self, train: np.ndarray) -> int:
        """Return the fold's number. Inputs that do not depend on the split are stored once, as fold 0."""
        fold = next(n for n, split in enumerate(self.splits) if np.array_equal(split.train, train))
        return fold % len(self.featurizers)
