"""A model under audit: its decisions, from a column of predictions or from scores and a threshold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake import score_checks as checks
from fairjax.intake import scores as reader
from fairjax.intake.labels import Label, are_codes, label_key
from fairjax.intake.numbers import parse_numbers
from fairjax.metrics.operating import check_reach, threshold_at
from fairjax.system.errors import InputError


@dataclass(frozen=True)
class Model:
    name: str
    prediction: np.ndarray
    """[1, rows], as for one seed."""
    scores: np.ndarray | None = None
    """[1, rows, classes]."""
    threshold: float | None = None

    def in_order(self, order: np.ndarray) -> "Model":
        scores = None if self.scores is None else self.scores[:, order]
        return replace(self, prediction=self.prediction[:, order], scores=scores)


@dataclass(frozen=True)
class Task:
    """What scores are read against."""

    labels: pd.Series
    y: np.ndarray
    classes: list[Label]
    score_of: int | None
    weight: np.ndarray | None

    def scores(
        self,
        named: Mapping[str, pd.Series],
        notes: list[str],
        threshold: Any = None,
        prediction: np.ndarray | None = None,
    ) -> np.ndarray:
        if len(self.classes) < 2:
            raise InputError(f"Every row has the label {self.classes[0]!r}, but scores need two classes.")
        names = reader.by_class_name(named, self.labels)
        scores = reader.read_scores(named.values(), self.classes, self.score_of, names, threshold)
        if prediction is None:
            checks.check_confidence(scores, self.y, self.score_of, notes)
        else:
            scores = checks.own_class_scores(scores, self.y, prediction, self.score_of, notes)
        counted = slice(None) if self.weight is None else self.weight > 0
        checks.check_direction(scores[counted], self.y[counted], self.classes, self.score_of, notes)
        return scores

    def per_class(self, scores: np.ndarray) -> np.ndarray:
        return reader.per_class(scores, self.score_of)[None]

    def model(
        self,
        named: Mapping[str, pd.Series],
        threshold: Any,
        point: tuple[str, float] | None,
        notes: list[str],
    ) -> Model:
        """It decides by the threshold, or else at the operating point, or else by its highest score."""
        scores = self.scores(named, notes, threshold)
        if threshold is None and point:
            if len(self.classes) > 2:
                raise InputError("With more than two classes the highest score decides. Leave --at out.")
            code = reader.need_score_class(self.score_of, self.classes)
            own = self.per_class(scores)[0, :, code]
            check_reach(*point, own, self.y == code, self.weight, notes)
            threshold = threshold_at(*point, own, self.y == code, self.weight)
            prediction = np.where(own >= threshold, code, 1 - code)
        else:
            checks.check_threshold(scores, threshold, self.score_of, notes)
            prediction = reader.decide(scores, threshold, self.score_of)
        name = ", ".join(str(column.name) for column in named.values())
        return Model(name, prediction[None], self.per_class(scores), threshold)

    def holds_scores(self, column: pd.Series) -> bool:
        """Numbers that are not all labels."""
        distinct, labels = column.drop_duplicates(), set(map(label_key, self.classes))
        if all(label_key(value) in labels for value in distinct) or are_codes(distinct, self.labels):
            return False
        return len(self.classes) == 2 and bool(np.isfinite(parse_numbers(column)).mean() > 0.5)
