"""Reading and checking the scores of a user's model, on any scale, and deciding from them.

Scores are an array of [rows] for two classes, where a high one stands for the class `score_of`, or of
[rows, classes].
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from fairjax.intake.class_labels import class_names
from fairjax.intake.containers import as_table, column_of, group_columns, is_table
from fairjax.intake.labels import LOOKS_MISSING, Label, class_by_name, class_in, find_class, spelling_key
from fairjax.intake.names import UNNAMED_GROUP, find_column, has_columns
from fairjax.intake.numbers import finite_numbers
from fairjax.system.errors import InputError, listing

# How far a row of rounded scores may be from adding up.
ROUNDING = 0.02


def score_columns(table: pd.DataFrame | None, score: Any) -> dict[str, pd.Series]:
    """Return the columns for `score=`, keyed by the class that was given or else by the column's name.

    `score` is a column's name or values, a list of names, each of which may be `CLASS=COLUMN`, a mapping
    from classes to names or values, or a table.
    """
    if isinstance(score, Mapping):
        pairs = [(str(name), column_of(table, one, f"score of {name}")) for name, one in score.items()]
    elif is_table(score):
        pairs = [(str(name), column_of(None, one, "score")) for name, one in as_table(score).items()]
    elif table is not None and _are_names(names := [score] if isinstance(score, str) else score):
        pairs = [_named_column(table, name) for name in names]
    elif isinstance(score, str):
        raise InputError(f"score={score!r} names a column, but there is no table.")
    else:
        columns = group_columns(None, score)
        unnamed = [bool(UNNAMED_GROUP.fullmatch(str(column.name))) for column in columns]
        if len(columns) > 1 and any(unnamed):
            raise InputError(
                "A matrix of scores does not say which column is which class. Name them, as in "
                "pandas.DataFrame(scores, columns=model.classes_)."
            )
        pairs = [("score", columns[0].rename("score"))] if unnamed[0] else [(str(c.name), c) for c in columns]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise InputError(f"Name each column of scores once, not {[name for name, _ in pairs]}.")
    return dict(pairs)


def score_names(score: Any) -> list[str]:
    """Return the column names that `score=` may mean, which help a reader to find a file's header."""
    given = score.values() if isinstance(score, Mapping) else score if _are_names(score) else [score]
    names = [name for name in given if isinstance(name, str)]
    return [name.split("=", cuts)[-1] for name in names for cuts in range(name.count("=") + 1)]


def _are_names(given: Any) -> bool:
    return isinstance(given, list | tuple | pd.Index) and all(isinstance(name, str) for name in given)


def _named_column(table: pd.DataFrame, name: str) -> tuple[str, pd.Series]:
    if "=" not in name or has_columns(table, [name]):
        column = find_column(table, name)
        return str(column.name), column
    # A class such as `<=50K` has the sign too.
    cuts = [(name[:at], name[at + 1 :]) for at, sign in enumerate(name) if sign == "="]
    label, title = next((cut for cut in cuts if has_columns(table, cut[1:])), cuts[-1])
    return label, find_column(table, title)


def find_score_class(score_of: Any, classes: Sequence[Label], labels: pd.Series | None = None) -> int | None:
    """Return the code of the class that a high score stands for: `score_of`, 1 or true, or else None."""
    if labels is not None and class_names(labels):
        names = class_names(labels)
        is_default = score_of is None and len(names) == len(classes) == 2
        score_of = names[1] if is_default else class_by_name(score_of, labels)
    if score_of is not None:
        return find_class(score_of, classes, "class for --score-of")
    keys = list(map(spelling_key, classes))
    return keys.index("1") if sorted(keys) == ["0", "1"] else None


def by_class_name(names: Iterable[str], labels: pd.Series) -> list[str]:
    """Return `names`, with any such as `logit_0` replaced by that code's name in a ClassLabel."""
    names, classes = list(names), class_names(labels)
    codes = [class_in(name, range(len(classes))) for name in names]
    if len(names) < 2 or None in codes or all(class_in(name, classes) is not None for name in names):
        return names
    return [classes[code or 0] for code in codes]


def need_score_class(score_of: int | None, classes: Sequence[Label]) -> int:
    if score_of is None:
        raise InputError(f"Say which class a high score stands for, with --score-of: {listing(classes)}.")
    return score_of


def read_scores(
    columns: Iterable[pd.Series],
    classes: Sequence[Label],
    score_of: int | None,
    names: Iterable[str],
    threshold: Any = None,
) -> np.ndarray:
    """Return finite float64 scores: [rows] from one column, or else [rows, classes] in class order.

    `names` are the keys of `score_columns`.
    """
    columns, names = list(columns), list(names)
    if len(columns) > 1 or len(classes) > 2:
        return np.column_stack([finite_scores(columns[i], threshold) for i in class_order(names, classes)])
    code, (column,), (name,) = need_score_class(score_of, classes), columns, names
    if name != column.name and (stated := class_in(name, classes)) not in (None, code):
        raise InputError(
            f"Column {column.name!r} is given as the score of {name!r}, but a high score stands for "
            f"{classes[code]!r}. Pass --score-of {classes[stated or 0]}."
        )
    return finite_scores(column, threshold)


def finite_scores(column: pd.Series, threshold: Any) -> np.ndarray:
    """Return the scores. One that is the threshold rounded down to half precision is raised to it."""
    scores = finite_numbers(column, "score")
    kind = getattr(column.dtype, "numpy_dtype", column.dtype)
    if isinstance(threshold, Real) and kind.name in ("float16", "bfloat16"):
        with np.errstate(over="ignore"):
            stored = float(kind.type(threshold))
        return np.where(scores == stored, max(stored, float(threshold)), scores)
    return scores


def class_order(names: Sequence[str], classes: Sequence[Label]) -> list[int]:
    """Return the position of each class's column, which is named like `cat`, `p_cat` or `cat_score`."""
    found = [class_in(name, classes) for name in names]
    advice = "Give each class one column, as in --score CLASS=COLUMN."
    if lacking := [repr(label) for code, label in enumerate(classes) if code not in found]:
        if marks := [label for label in classes if spelling_key(label) in LOOKS_MISSING]:
            advice += f" If the label {marks[0]!r} means unknown, empty those cells and pass --missing drop."
        raise InputError(
            f"With {len(classes)} classes, each needs its own scores, but among {listing(map(repr, names))} "
            f"no name says {listing(lacking)}. {advice}"
        )
    if spare := [repr(names[i]) for i, code in enumerate(found) if code is None or found.count(code) > 1]:
        raise InputError(f"The scores {listing(spare)} do not each name one of {listing(classes)}. {advice}")
    return [found.index(code) for code in range(len(classes))]


def are_logits(scores: np.ndarray) -> bool:
    """Return whether the scores are logits, which may be shifted by a different constant in each row.

    Probabilities, their logarithms, percentages and counts of votes can be compared down a column.
    """
    if scores.ndim == 1 or (scores.min() >= 0 and (scores.max() <= 1 + 1e-6 or (scores % 1 == 0).all())):
        return False
    if 0 <= scores.min() < 10 and 90 < scores.max() <= 100:  # percentages, of one class against the rest too
        return False
    constant_sum = np.ptp(scores.sum(axis=1)) <= ROUNDING * abs(scores).max()
    if constant_sum and (scores.min() >= 0 or scores.shape[1] == 2):
        return False
    return bool(abs(logsumexp(scores, axis=1)).max() > ROUNDING)


def per_class(scores: np.ndarray, score_of: int | None) -> np.ndarray:
    """Return scores [rows, classes] in which each column ranks the rows for its class.

    With one column, the other class gets its negative. Logits become each class's log-odds, which rank
    the rows as the softmax does, and do not round to 1.
    """
    if scores.ndim == 1:
        return np.column_stack([-scores, scores] if score_of == 1 else [scores, -scores])
    if not are_logits(scores):
        return scores
    none = np.full((len(scores), 1), -np.inf)
    before = np.logaddexp.accumulate(np.hstack([none, scores[:, :-1]]), axis=1)
    after = np.logaddexp.accumulate(np.hstack([none, scores[:, :0:-1]]), axis=1)[:, ::-1]
    return scores - np.logaddexp(before, after)


def is_flagged(scores: np.ndarray, threshold: float) -> np.ndarray:
    """Return whether each score reaches the threshold. A float32 0.7, just under 0.7, counts as equal."""
    with np.errstate(over="ignore"):
        single = np.float32(threshold)
    return scores >= (min(threshold, float(single)) if float(str(single)) == threshold else threshold)


def decide(scores: np.ndarray, threshold: float | None, score_of: int | None) -> np.ndarray:
    """Return each row's class code: by the threshold on `score_of`, or else by the highest score."""
    if threshold is None:
        return scores.argmax(axis=1)
    assert score_of is not None
    flagged = is_flagged(scores if scores.ndim == 1 else scores[:, score_of], float(threshold))
    return 1 * (flagged if score_of else ~flagged)


@dataclass(frozen=True)
class Task:
    """What a model's scores are read against, in an audit and in a repair."""

    labels: pd.Series
    y: np.ndarray
    classes: Sequence[Label]
    score_of: int | None
    weight: np.ndarray | None

    def scores(
        self, named: Mapping[str, pd.Series], notes: list[str], threshold: Any = None, prediction: Any = None
    ) -> np.ndarray:
        """Read the result of `score_columns`, and check that the scores run the right way."""
        if len(self.classes) < 2:
            raise InputError(f"Every row has the label {self.classes[0]!r}, but scores need two classes.")
        names = by_class_name(named, self.labels)
        scores = read_scores(named.values(), self.classes, self.score_of, names, threshold)
        if prediction is None:
            check_confidence(scores, self.y, self.score_of, notes)
        else:
            scores = own_class_scores(scores, self.y, prediction, self.score_of, notes)
        counted = slice(None) if self.weight is None else self.weight > 0
        check_direction(scores[counted], self.y[counted], self.classes, self.score_of, notes)
        return scores


# Scores are reversed if their AUC is below WRONG_AUC, and WRONG_ERRORS standard errors below a half.
WRONG_AUC, WRONG_ERRORS = 0.45, 3.0
# Scores with this AUC against the predictions belong to the flagged class, whatever the decision rule.
AGREEMENT = 0.9
TELLING_ROWS = 30
# A smaller share of the scores than this is no evidence of a scale.
OUTLIERS = 0.01
CONFIDENCE = "the confidence in whichever class was predicted"


def _auc(scores: np.ndarray, positive: np.ndarray) -> tuple[float, float]:
    """Return the AUC and its standard error under the null, or NaNs if all rows are of one class."""
    if not (pairs := int(positive.sum()) * int((~positive).sum())):
        return math.nan, math.nan
    mean_rank = pd.Series(scores).rank().to_numpy()[positive].mean()
    auc = (mean_rank - (positive.sum() + 1) / 2) / (~positive).sum()
    return float(auc), math.sqrt((len(positive) + 1) / (12 * pairs))


def _upper_half_of(scores: np.ndarray) -> int | None:
    """Return 1 or 100 if the scores lie in the upper half of that scale, as a top probability does."""
    if scores.ndim == 2 or len(scores) < TELLING_ROWS:
        return None
    return next((top for top in (1, 100) if top / 2 <= scores.min() < scores.max() <= top), None)


def own_class_scores(
    scores: np.ndarray, y: np.ndarray, prediction: np.ndarray, score_of: int | None, notes: list[str]
) -> np.ndarray:
    """Return the scores of the class `score_of`, undoing any confidence in the predicted class.

    A text-classification pipeline gives such confidences, which run backwards among the unflagged rows.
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
    """Refuse or note scores that look like the predicted class's confidence, given no predictions."""
    if not (top := _upper_half_of(scores)):
        return
    fill_the_half = scores.min() <= 0.6 * top and scores.max() >= 0.9 * top
    crowd_the_top = np.median(scores) >= 0.9 * top and scores.max() >= 0.99 * top  # as a confident model's do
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
    """Refuse scores that are significantly lower for their class, and note any that are only lower."""
    columns = {score_of or 0: scores} if scores.ndim == 1 else dict(enumerate(per_class(scores, score_of).T))
    for code, column in columns.items():
        auc, error = _auc(column, y == code)
        finding = f"Rows of the class {classes[code]!r} get lower scores for it than others (AUC {auc:.2f})"
        if scores.ndim == 1:
            advice = f"If a high score stands for {classes[1 - code]!r}, pass --score-of {classes[1 - code]}."
        else:
            advice = "Check which column is which class, and that a higher score means likelier."
        if auc < min(WRONG_AUC, 0.5 - WRONG_ERRORS * error):
            raise InputError(f"The scores run the wrong way. {finding}. {advice}")
        if auc < WRONG_AUC:
            notes.append(f"The scores may run the wrong way. {finding}. {advice}")


def check_threshold(scores: np.ndarray, threshold: Any, score_of: int | None, notes: list[str]) -> None:
    """Raise an InputError unless the threshold suits the scores. A column per class needs none."""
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
    """Return 10, 100 or 1000 if the scores look like points or percentages on that scale, or else None."""
    if 10 < scores.max() < 100 * cut and np.mean(scores > 10) < OUTLIERS:
        return None  # the tail of counts, odds or losses: as a percentage, the threshold would flag no row
    reached = {10: 9, 100: 10, 1000: 900}  # only percentages may stay far below the top of their scale
    scales = (top for top, least in reached.items() if least < scores.max() <= top)
    return next(scales, None) if scores.min() >= 0 else None
