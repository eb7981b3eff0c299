"""Scores and thresholds that are not what they are given as."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fairjax.intake.labels import Label
from fairjax.intake.scores import are_logits, is_flagged, per_class
from fairjax.system.errors import InputError

# Scores clearly run the wrong way with an AUC below the first, and that many standard errors below a half.
WRONG_AUC, WRONG_ERRORS = 0.45, 3.0
# Scores with this AUC for the predicted class are that class's own, whatever rule cut them.
AGREEMENT = 0.9
TELLING_ROWS = 30
# Fewer scores than this share do not show a scale.
OUTLIERS = 0.01
CONFIDENCE = "the confidence in whichever class was predicted"


def _auc(scores: np.ndarray, own: np.ndarray) -> tuple[float, float]:
    """With its standard error for scores that say nothing. Both are NaN if all rows are of one kind."""
    if not (pairs := int(own.sum()) * int((~own).sum())):
        return math.nan, math.nan
    auc = (pd.Series(scores).rank().to_numpy()[own].mean() - (own.sum() + 1) / 2) / (~own).sum()
    return float(auc), math.sqrt((len(own) + 1) / (12 * pairs))


def _upper_half_of(scores: np.ndarray) -> int | None:
    """1 or 100, if the scores fill only the upper half of that scale, as the larger of two shares does."""
    if scores.ndim == 2 or len(scores) < TELLING_ROWS:
        return None
    return next((top for top in (1, 100) if top / 2 <= scores.min() < scores.max() <= top), None)


def own_class_scores(
    scores: np.ndarray, y: np.ndarray, prediction: np.ndarray, score_of: int | None, notes: list[str]
) -> np.ndarray:
    """The scores of the class `score_of`, where those given may be the winning class's confidence.

    A text-classification pipeline gives those. Among the rows that it does not flag, they run backwards.
    """
    top, flagged = _upper_half_of(scores), prediction == score_of
    if not top or flagged.all() or not flagged.any() or scores[flagged].min() >= scores[~flagged].max():
        return scores
    auc, error = _auc(scores[~flagged], y[~flagged] == score_of)
    if auc < 0.5 - 2 * error:
        notes.append(f"The scores are {CONFIDENCE}, so for the other class they were subtracted from {top}.")
        return np.where(flagged, scores, top - scores)
    if _auc(scores, flagged)[0] < AGREEMENT:
        raise InputError(
            f"No score is below {top / 2:g}, and both predicted classes have high ones, so they look like "
            f"{CONFIDENCE}. Give one class's score: {top} minus the confidence where the other was predicted."
        )
    return scores


def check_confidence(scores: np.ndarray, y: np.ndarray, score_of: int | None, notes: list[str]) -> None:
    """Without predictions, a winning class's confidence cannot be turned back into one class's score."""
    if not (top := _upper_half_of(scores)):
        return
    fill_the_half = scores.min() <= 0.6 * top and scores.max() >= 0.9 * top
    crowd_the_top = np.median(scores) >= 0.9 * top and scores.max() >= 0.99 * top  # as a sure model's do
    if not fill_the_half and not crowd_the_top:
        return
    finding = f"The scores run from {scores.min():g} to {scores.max():g}"
    advice = "give one class's probability, or audit them beside the --prediction."
    auc, error = _auc(scores, y == score_of)
    if auc < 0.5 + WRONG_ERRORS * error:
        raise InputError(
            f"{finding} and do not clearly rank the rows (AUC {auc:.2f}), so they look like {CONFIDENCE}. "
            f"If so, {advice}"
        )
    notes.append(f"{finding}. If they are {CONFIDENCE}, {advice}")


def check_direction(
    scores: np.ndarray, y: np.ndarray, classes: Sequence[Label], score_of: int | None, notes: list[str]
) -> None:
    """Refuse scores that are clearly lower for their own class. If that may be chance, add a note."""
    columns = {score_of or 0: scores} if scores.ndim == 1 else dict(enumerate(per_class(scores, score_of).T))
    for code, column in columns.items():
        auc, error = _auc(column, y == code)
        finding = f"Rows of the class {classes[code]!r} get lower scores for it than others (AUC {auc:.2f})"
        advice = (
            f"If a high score stands for {classes[1 - code]!r}, pass --score-of {classes[1 - code]}."
            if scores.ndim == 1
            else "Check which column is which class, and that a higher score means likelier."
        )
        if auc < min(WRONG_AUC, 0.5 - WRONG_ERRORS * error):
            raise InputError(f"The scores run the wrong way. {finding}. {advice}")
        if auc < WRONG_AUC:
            notes.append(f"The scores may run the wrong way. {finding}. {advice}")


def check_threshold(scores: np.ndarray, threshold: Any, score_of: int | None, notes: list[str]) -> None:
    """One column needs a threshold within its range. With a column per class the highest score decides."""
    if threshold is None and scores.ndim == 2:
        return
    if scores.ndim == 2 and scores.shape[1] > 2:
        raise InputError("With more than two classes the highest score decides. Leave --threshold out.")
    if are_logits(scores):
        raise InputError(
            "The two columns of scores look like logits, of which only the difference counts, so a threshold "
            "on one means nothing. Leave --threshold out for the highest to decide, use --at, or give "
            "probabilities."
        )
    if score_of is None:
        raise InputError("Say which class a score at or above the threshold stands for, with --score-of.")
    column = scores if scores.ndim == 1 else scores[:, score_of]
    extent = f"from {column.min():g} to {column.max():g}"
    if threshold is None:
        raise InputError(f"Give the --threshold at which a row is flagged. The scores run {extent}.")
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise InputError(f"The threshold must be a finite number, not {threshold!r}.")
    flagged = is_flagged(column, cut := float(threshold))
    if not flagged.any() or cut < column.min():
        raise InputError(
            f"The threshold {cut:g} is outside the range of the scores, which run {extent}, so "
            f"{'every' if flagged.any() else 'no'} row would be flagged. Give it on the scores' own scale."
        )
    if 0 < cut < 1 and (top := _scale_of(column, cut)):
        raise InputError(
            f"The scores run {extent}, as on a scale up to {top:,}, but the threshold {cut:g} looks like a "
            f"probability. Give it on the scores' scale, as {cut * top:g}. If you do mean {cut:g}, divide "
            f"both by {top:,}."
        )
    if flagged.all():
        notes.append(f"The threshold {cut:g} is the lowest score, so every row is flagged.")


def _scale_of(scores: np.ndarray, cut: float) -> int | None:
    """The top of a scale of points or percentages. Only percentages are taken to stay far below theirs."""
    if 10 < scores.max() < 100 * cut and np.mean(scores > 10) < OUTLIERS:
        return None  # the tail of counts, odds or losses: as a percentage, the threshold would flag no row
    reached = {10: 9, 100: 10, 1000: 900}
    return next(
        (top for top, least in reached.items() if scores.min() >= 0 and least < scores.max() <= top), None
    )
