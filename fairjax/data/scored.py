"""A user's scores as a model's input, for `repair`.

For C classes, a row is `[decision logits (C) | calibrated log-probabilities (C) | other inputs]`.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairjax.data.calibration import Calibration, calibrate
from fairjax.data.features import check_memory
from fairjax.data.inputs import MATCHING, Encoded, Inputs
from fairjax.intake.containers import group_columns
from fairjax.intake.labels import Label
from fairjax.intake.names import are_named, find_column, has_columns
from fairjax.intake.scores import class_order, finite_scores
from fairjax.system.errors import InputError, listing
from fairjax.system.files import digest

# New scores are far off if they lie this share of the known range beyond it, or fill less than the second.
FAR, NARROW = 0.5, 0.02
TELLING_ROWS = 30


@dataclass
class Scores(Inputs):
    scores: np.ndarray
    """[rows], or [rows, classes]."""
    names: list[str]
    """Of the table's columns, in the order of `scores`."""
    given_in_order: bool
    threshold: float | None
    score_of: int | None
    classes: Sequence[Label]
    y: np.ndarray
    weight: np.ndarray | None
    other: Inputs | None
    depends_on_split: bool = True
    has_scores: bool = True

    def __post_init__(self) -> None:
        self.encoder = self.other.encoder if self.other else None

    @property
    def column_names(self) -> Sequence[str]:
        return self.other.column_names if self.other else ()

    def fingerprint(self) -> str:
        other = self.other and self.other.fingerprint()
        return digest("scores", self.scores, self.names, self.threshold, self.score_of, other)

    def encode(self, train: np.ndarray) -> Encoded:
        return joined(self.encode_scores(train), self.other.encode(train) if self.other else None)

    def encode_scores(self, train: np.ndarray) -> Encoded:
        weight = None if self.weight is None else self.weight[train]
        description = MATCHING | {
            "kind": "scores",
            "scores": self.names,
            "given_in_order": self.given_in_order,
            "classes": list(self.classes),
            "threshold": self.threshold,
            "score_of": self.score_of,
            "range": [float(self.scores.min()), float(self.scores.max())],
            "calibration": asdict(calibrate(self.scores[train], self.y[train], weight, self.score_of)),
            "other": None,
        }
        return Encoded(_logits(self.scores, description), description)


def joined(scores: Encoded, other: Encoded | None) -> Encoded:
    if other is None:
        return scores
    check_memory(*other.x.shape)
    description = scores.description | {"other": other.description}
    return Encoded(np.hstack([scores.x, other.x]), description, scores.notes + other.notes)


def scores_only(description: dict[str, Any]) -> dict[str, Any]:
    """For a model that reads only the first 2C columns. It needs no encoder, and x is just those."""
    return description | {"other": None}


def _logits(scores: np.ndarray, description: dict[str, Any]) -> np.ndarray:
    calibration, score_of = Calibration(**description["calibration"]), description["score_of"]
    decision = calibration.decision_logits(scores, description["threshold"], score_of)
    return np.hstack([decision, calibration.log_probabilities(scores, score_of)]).astype(np.float32)


def table_of_scores(given: Any, description: dict[str, Any]) -> pd.DataFrame:
    """A plain array of scores, under the names that the model knows."""
    names = description["scores"]
    columns = group_columns(None, given)
    if len(columns) != len(names):
        raise InputError(
            f"The model takes {len(names)} scores per row, not {len(columns)}: {listing(map(repr, names))}."
        )
    if not description["given_in_order"]:
        raise InputError(
            f"A matrix does not say which column is which class. Name them {listing(map(repr, names))}."
        )
    return pd.concat(columns, axis=1, keys=names)


def encode_new_scores(table: pd.DataFrame, description: dict[str, Any]) -> Encoded:
    """The first 2C columns for new rows."""
    columns = [
        finite_scores(column, description["threshold"]) for column in _score_columns(table, description)
    ]
    scores = columns[0] if len(columns) == 1 else np.column_stack(columns)
    return Encoded(_logits(scores, description), description, tuple(_scale_notes(scores, description)))


def _score_columns(table: pd.DataFrame, description: dict[str, Any]) -> list[pd.Series]:
    names, found = description["scores"], list(map(str, table.columns))
    if not has_columns(table, names) and len(found) == len(names):
        if not are_named(found):
            table = table_of_scores(table.to_numpy(), description)
        elif len(names) > 1:
            names = [found[position] for position in class_order(found, description["classes"])]
    return [find_column(table, name) for name in names]


def _scale_notes(scores: np.ndarray, description: dict[str, Any]) -> list[str]:
    """Scores on another scale give confident nonsense. Where that is beyond doubt, they are refused."""
    low, high = description["range"]
    if (
        low >= 0
        and high <= 1
        and description["calibration"]["link"] != "none"
        and (abs(scores - 0.5) > 0.5 + FAR).any()
    ):
        raise InputError(
            f"The model was fitted on scores between 0 and 1, but these run from {scores.min():g} to "
            f"{scores.max():g}. Give them on the same scale, and not as percentages or logits."
        )
    floor, ceiling = low - FAR * (high - low), high + FAR * (high - low)
    if description["calibration"]["link"] != "none":
        floor, ceiling = max(floor, min(low, 0)), min(ceiling, max(high, 1))
    outside = (scores < low) | (scores > high)
    narrow = 0 < np.ptp(scores) < NARROW * (high - low) and description["calibration"]["link"] == "none"
    suspect = len(scores) >= TELLING_ROWS and (outside.mean() > 0.5 or (narrow and abs(scores).max() <= 1))
    if not suspect and floor <= scores.min() and scores.max() <= ceiling:
        return []
    return [
        f"These scores run from {scores.min():g} to {scores.max():g}, but the model was fitted on scores "
        f"from {low:g} to {high:g}. Check that they come from the same model, on the same scale."
    ]
